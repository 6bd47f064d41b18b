//! The members of a bundle other than its paths and schemas.

use serde_json::{Value, json};

use super::contents::Contents;
use crate::openapi::json::{Object, object, text};

pub fn head(contents: &Contents) -> Object {
    let options = &contents.options;
    let title = options.title.as_ref().map_or("Workspace API".into(), |title| json!(title));
    object! {
        "openapi": "3.0.3",
        "info": {"title": title, "version": version(contents)},
        "servers": [options.server.as_ref().map_or_else(any_server, |url| json!({"url": url}))],
        "security": [{"BearerToken": []}],
        "components": {"securitySchemes": {"BearerToken": {"type": "http", "scheme": "bearer"}}},
    }
}

fn any_server() -> Value {
    let variables = json!({
        "server": {"default": "https://localhost:8080", "description": "Where specgate is reached, with any path prefix."},
        "workspace": {"default": "root", "description": "A workspace path or a logical cluster name."},
    });
    json!({"url": "{server}/clusters/{workspace}", "variables": variables})
}

/// Generators use this as the package version, so it has a form that npm, Cargo, pip and Maven all accept.
fn version(contents: &Contents) -> String {
    let release = &contents.set.builtins().version;
    let number = |field: &str| text(&release[field]).trim_end_matches('+').parse::<u32>().unwrap_or(0);
    let schemas = contents.schemas_digest().to_string().to_lowercase();
    format!("{}.{}.0+s{}", number("major"), number("minor"), &schemas[..12])
}
