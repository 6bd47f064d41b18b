//! Collects the schemas of k8s-openapi's types.

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::apimachinery::pkg::version::Info;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::corrections;
use super::row::{Row, STORED};
use crate::openapi::json::{Object, ObjectExt};
use crate::openapi::schema::{self, GVK};

pub struct Types {
    generator: SchemaGenerator,
    kinds: Vec<(String, Value)>,
}

impl Types {
    pub fn new() -> Self {
        let settings =
            SchemaSettings::default().with(|settings| settings.definitions_path = "/components/schemas/".into());
        Self { generator: settings.into_generator(), kinds: Vec::new() }
    }

    pub fn kind<T: k8s_openapi::Resource + JsonSchema>(&mut self) {
        self.generator.subschema_for::<T>();
        self.kinds.push((T::schema_name().into_owned(), schema::gvk(T::GROUP, T::VERSION, T::KIND)));
    }

    pub fn cluster<T: k8s_openapi::Resource + JsonSchema>(&mut self) -> Row {
        self.kind::<T>();
        Row {
            group: T::GROUP,
            version: T::VERSION,
            kind: T::KIND,
            plural: T::URL_PATH_SEGMENT,
            definition: T::schema_name().into_owned(),
            verbs: STORED,
            ..Row::default()
        }
    }

    pub fn namespaced<T: k8s_openapi::Resource + JsonSchema>(&mut self) -> Row {
        Row { namespaced: true, ..self.cluster::<T>() }
    }

    fn take_definitions(&mut self) -> Object {
        let mut definitions = self.generator.take_definitions(false);
        corrections::apply(&mut definitions);
        definitions
    }

    /// Returns the collected schemas, plus those that every server has.
    pub fn into_schemas(mut self, rows: &[Row]) -> Object {
        self.kind::<TokenRequest>();
        self.kind::<Scale>();
        self.kind::<meta::APIGroup>();
        self.kind::<meta::APIGroupList>();
        self.kind::<meta::APIResourceList>();
        self.kind::<meta::APIVersions>();
        self.kind::<meta::Status>();
        self.generator.subschema_for::<meta::DeleteOptions>();
        self.generator.subschema_for::<meta::Patch>();
        self.generator.subschema_for::<meta::WatchEvent<()>>();
        self.generator.subschema_for::<Info>();
        let mut schemas = self.take_definitions();
        let mut versions: Vec<(&str, &str)> = rows.iter().map(|row| (row.group, row.version)).collect();
        versions.sort_unstable();
        versions.dedup();
        let in_every_version = |kind| {
            (schema::meta(kind), versions.iter().map(|(group, version)| schema::gvk(group, version, kind)).collect())
        };
        let kinds = self.kinds.into_iter().map(|(name, kind)| (name, vec![kind]));
        for (name, kinds) in kinds.chain(["DeleteOptions", "WatchEvent"].map(in_every_version)) {
            if let Some(schema) = schemas.child(&name) {
                schema.set(GVK, kinds);
            }
        }
        schemas
    }
}

/// Returns one type and the types that it refers to, which is cheaper than building whole documents.
fn definitions_of<T: JsonSchema>() -> Object {
    let mut types = Types::new();
    types.generator.subschema_for::<T>();
    types.take_definitions()
}

pub fn metadata_definitions() -> Object {
    definitions_of::<meta::ObjectMeta>()
}

pub fn crd_definitions() -> Object {
    definitions_of::<CustomResourceDefinition>()
}
