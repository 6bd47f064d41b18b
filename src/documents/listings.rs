//! Lists the paths below `/openapi/`, in the format of Kubernetes' own path listing.

use super::json_schema::file_of;
use super::kinds::kinds;
use crate::model::api_set::ApiSet;
use crate::openapi::json::{Object, object};

pub fn listing_of_documents() -> Object {
    let names = ["bundle", "crds", "jsonschema/", "jsonschema/all.json", "kustomize", "ui", "v2", "v3"];
    object! {"paths": names.map(|name| format!("/openapi/{name}"))}
}

pub fn listing_of_json_schemas(set: &ApiSet) -> Object {
    let mut files: Vec<String> = kinds(set).iter().map(file_of).collect();
    files.sort_unstable();
    files.insert(0, "all.json".into());
    object! {"paths": Vec::from_iter(files.iter().map(|file| format!("/openapi/jsonschema/{file}")))}
}
