//! All of a bundle that is neither paths nor schemas.

use serde_json::json;

use crate::model::api_set::ApiSet;
use crate::openapi::json::{Object, object, text};

pub fn head(set: &ApiSet) -> Object {
    let variables = json!({
        "server": {"default": "https://localhost:8080", "description": "Where specgate is reached, with any path prefix."},
        "workspace": {"default": "root", "description": "A workspace path or a logical cluster name."},
    });
    let version = &set.builtins().version;
    object! {
        "openapi": "3.0.3",
        "info": {"title": "Workspace API", "version": format!("{}.{}", text(&version["major"]), text(&version["minor"]))},
        "servers": [{"url": "{server}/clusters/{workspace}", "variables": variables}],
        "security": [{"BearerToken": []}],
        "components": {"securitySchemes": {"BearerToken": {"type": "http", "scheme": "bearer"}}},
    }
}
