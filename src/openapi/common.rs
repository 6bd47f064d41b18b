//! The parameters and schemas that all resources share. Custom resources take them from their server.

use serde::Serialize;
use serde_json::{Value, json};

use super::json::{Object, ObjectExt, elements};
use super::merge::Spec;
use super::schema::{self, SCALE, meta};

#[derive(Clone, Debug, Serialize)]
pub struct Parameters {
    pub list: Vec<Value>,
    pub write: Vec<Value>,
    pub patch: Vec<Value>,
    pub delete: Vec<Value>,
    pub pretty: Value,
    pub namespace: Value,
}

type Query = (&'static str, &'static str, &'static str);

const LIST: [Query; 10] = [
    ("allowWatchBookmarks", "boolean", "Lets a watch carry BOOKMARK events, which only advance the resource version."),
    ("continue", "string", "The token from `metadata.continue` of the previous page. An expired one gives 410."),
    ("fieldSelector", "string", "Keeps only objects whose fields match, such as `metadata.name=web`."),
    ("labelSelector", "string", "Keeps only objects whose labels match, such as `app=web,tier!=cache`."),
    ("limit", "integer", "The most objects in one page. `metadata.continue` is set when there are more."),
    ("resourceVersion", "string", "How fresh the answer must be, or where a watch resumes. Unset means the newest."),
    ("resourceVersionMatch", "string", "How a list reads `resourceVersion`: `Exact` or `NotOlderThan`."),
    ("sendInitialEvents", "boolean", "Starts a watch with one event for each existing object, then a bookmark."),
    ("timeoutSeconds", "integer", "Ends the list or watch after this many seconds."),
    ("watch", "boolean", "Streams changes as events instead of returning a list."),
];
const DRY_RUN: Query = ("dryRun", "string", "With `All`, the request is checked in full but nothing is stored.");
const WRITE: [Query; 3] = [
    DRY_RUN,
    ("fieldManager", "string", "Who is recorded as setting these fields; at most 128 characters. Apply requires it."),
    ("fieldValidation", "string", "What an unknown or repeated field leads to: `Ignore`, `Warn` or `Strict`."),
];
const FORCE: Query = ("force", "boolean", "For apply only: takes over fields that another manager owns.");
const DELETE: [Query; 5] = [
    DRY_RUN,
    ("gracePeriodSeconds", "integer", "Seconds that the object is given to wind down; 0 removes it at once."),
    (
        "ignoreStoreReadErrorWithClusterBreakingPotential",
        "boolean",
        "Removes an object that storage cannot decode, skipping finalizers and preconditions. Dangerous.",
    ),
    ("orphanDependents", "boolean", "Leaves dependent objects in place. Superseded by `propagationPolicy`."),
    ("propagationPolicy", "string", "What happens to dependent objects: `Orphan`, `Background` or `Foreground`."),
];

fn query((name, kind, description): Query) -> Value {
    json!({"name": name, "in": "query", "description": description, "schema": {"type": kind, "uniqueItems": true}})
}

pub fn in_path(name: &str, description: &str) -> Value {
    let schema = json!({"type": "string", "uniqueItems": true});
    json!({"name": name, "in": "path", "description": description, "required": true, "schema": schema})
}

impl Parameters {
    /// Returns the parameters of Kubernetes 1.34.
    pub fn embedded() -> Self {
        Self {
            list: LIST.map(query).into(),
            write: WRITE.map(query).into(),
            patch: WRITE.into_iter().chain([FORCE]).map(query).collect(),
            delete: DELETE.map(query).into(),
            pretty: query(("pretty", "string", "With `true`, the answer is indented.")),
            namespace: in_path("namespace", "The namespace that holds the object."),
        }
    }

    /// Reads a server's parameters from its paths for ConfigMaps, which every server has.
    pub fn published_in(paths: &Object) -> Option<Self> {
        let collection = paths.get("/api/v1/namespaces/{namespace}/configmaps")?;
        let item = paths.at("/api/v1/namespaces/{namespace}/configmaps/{name}");
        let of = |operation: &Value| operation["parameters"].as_array().cloned();
        let shared = |name: &str| elements(&collection["parameters"]).iter().find(|p| p["name"] == name).cloned();
        Some(Self {
            list: of(&collection["get"])?,
            write: of(&collection["post"])?,
            patch: of(&item["patch"])?,
            delete: of(&item["delete"])?,
            pretty: shared("pretty")?,
            namespace: shared("namespace")?,
        })
    }
}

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
