//! The parameters and schemas that the documents of custom resources take from their server.

use serde::Serialize;
use serde_json::Value;

use super::json::{Object, ObjectExt};
use super::merge::Spec;
use super::parameters::Parameters;
use super::schema::{self, SCALE, meta};

#[derive(Clone, Debug, Serialize)]
pub struct CommonComponents {
    pub parameters: Parameters,
    /// ObjectMeta, Status, Scale and so on, as v3 schemas.
    pub schemas: Object,
    /// Kubernetes publishes `example` and `externalDocs` from 1.36 on.
    pub keeps_examples: bool,
}

fn roots(with_scale: bool) -> Vec<Value> {
    let names = ["ObjectMeta", "ListMeta", "Status", "Patch", "DeleteOptions"].map(meta);
    let names = names.iter().map(String::as_str).chain(with_scale.then_some(SCALE));
    names.map(schema::reference).collect()
}

impl CommonComponents {
    pub fn new(parameters: Parameters, schemas: &Object) -> Self {
        Self { parameters, schemas: schema::closure(&roots(true), schemas), keeps_examples: false }
    }

    /// Returns a copy that uses the server's own version of each component that `spec` has.
    pub fn updated_from(&self, spec: &Spec, minor_version: u32) -> Self {
        let mut schemas = self.schemas.clone();
        schemas.extend(schema::closure(&roots(true), &spec.schemas));
        let parameters = Parameters::published_in(&spec.paths).unwrap_or_else(|| self.parameters.clone());
        Self { keeps_examples: minor_version >= 36, ..Self::new(parameters, &schemas) }
    }

    /// Returns the common schemas that a v3 document of custom resources includes.
    pub fn schemas_for(&self, with_scale: bool) -> Object {
        schema::closure(&roots(with_scale), &self.schemas)
    }

    /// Adds the common schemas that `spec` lacks, then makes it consistent.
    pub fn complete(&self, spec: &mut Spec) {
        for (name, schema) in &self.schemas {
            spec.schemas.entry(name).or_insert_with(|| schema.clone());
        }
        spec.make_consistent();
    }

    /// Returns the server's own schema for the `apiVersion` or `kind` property.
    pub fn type_property(&self, name: &str) -> Value {
        self.schemas.at(&meta("Status"))["properties"][name].clone()
    }
}
