//! Parses the fields that all Kubernetes objects have, with errors that name the field.

use std::borrow::Cow;

use anyhow::{anyhow, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::discovery::null_as_default;
use crate::model::path::{self, Name, PATH_RULE};

/// An object with `spec` and `status` unparsed, so that its name is known even if they are invalid.
#[derive(Deserialize)]
pub struct Envelope<'a> {
    #[serde(default, borrow, deserialize_with = "null_as_default")]
    pub(super) metadata: Metadata<'a>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    namespace: Option<String>,
    #[serde(borrow)]
    resource_version: Option<&'a RawValue>,
    #[serde(borrow)]
    creation_timestamp: Option<Text<'a>>,
    #[serde(borrow)]
    pub deletion_timestamp: Option<Text<'a>>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    pub annotations: Annotations<'a>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
}

/// Borrows where it can, which a bare `Cow` inside an `Option` does not.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Default, Deserialize)]
pub(super) struct Annotations<'a> {
    #[serde(borrow, rename = "kcp.io/cluster")]
    pub cluster: Option<Text<'a>>,
    #[serde(borrow, rename = "kcp.io/path")]
    pub path: Option<Text<'a>>,
    #[serde(borrow, rename = "core.kcp.io/shard")]
    pub shard: Option<Text<'a>>,
    #[serde(borrow, rename = "apis.v1alpha2.kcp.io/resource-schemas")]
    pub hidden_schemas: Option<Text<'a>>,
    #[serde(borrow, rename = "api-approved.kubernetes.io")]
    pub approval: Option<Text<'a>>,
}

impl<'a> Envelope<'a> {
    pub fn of(json: &'a str) -> anyhow::Result<Self> {
        parse("", json)
    }

    pub fn resource_version(&self) -> Option<String> {
        serde_json::from_str(self.metadata.resource_version?.get()).ok()
    }

    pub fn names_its_workspace(&self) -> bool {
        self.metadata.annotations.cluster.is_some() || self.metadata.annotations.path.is_some()
    }

    /// In seconds since 1970.
    pub(super) fn created(&self) -> Option<u32> {
        let time: Timestamp = self.metadata.creation_timestamp.as_ref()?.0.parse().ok()?;
        u32::try_from(time.as_second()).ok()
    }

    /// `<this object's namespace>/<name>`
    pub(super) fn namespaced(&self, name: &str) -> String {
        format!("{}/{name}", self.metadata.namespace.as_deref().unwrap_or("default"))
    }

    pub(super) fn labels<T: Deserialize<'a>>(&self) -> anyhow::Result<T> {
        parse("metadata.labels", self.metadata.labels.map_or("{}", RawValue::get))
    }

    pub(super) fn spec<T: Deserialize<'a>>(&self) -> anyhow::Result<T> {
        parse("spec", self.spec.map_or("{}", RawValue::get))
    }

    pub(super) fn status<T: Deserialize<'a>>(&self) -> anyhow::Result<T> {
        parse("status", self.status.map_or("{}", RawValue::get))
    }
}

/// Parses `json`, and on failure names the field.
pub(super) fn parse<'a, T: Deserialize<'a>>(field: &str, json: &'a str) -> anyhow::Result<T> {
    // Tracking the path is slower, so only a failure pays for it.
    if let Ok(parsed) = serde_json::from_str(json) {
        return Ok(parsed);
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let inner_field = error.path().to_string();
        let whole_field = [field, inner_field.trim_matches('.')].join(".");
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
        match whole_field.trim_matches('.') {
            "" => anyhow!("{cause}"),
            field => anyhow!("{field}: {cause}"),
        }
    })
}

pub(super) fn valid_path(text: &str, field: &str) -> anyhow::Result<Name> {
    ensure!(path::is_path(text), "{field} {text:?} is not a workspace path: {PATH_RULE}");
    Ok(text.into())
}
