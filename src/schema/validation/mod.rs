//! Validates an object as the API server does for a create or an update with strict field validation.

mod applied;
mod built_in;
mod correlation;
pub mod custom;
mod decode;
pub mod definition;
mod findings;
mod metadata;
mod parse;
mod rules;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use serde_json::Value;

use self::built_in::BuiltInKind;
pub use self::built_in::compare::is_same;
use self::custom::CustomKind;
pub use self::custom::accepts;
pub use self::findings::{Finding, FindingKind, Findings, quoted};
pub use self::parse::{bytes_outside_strings, parse};
use crate::model::api::Api;
use crate::model::builtins::Builtins;
use crate::model::definition::Form;
use crate::model::discovery::{ApiResource, api_version};
use crate::model::embedded::Release;
use crate::openapi::json::{elements, text};
use crate::openapi::names::group_version_path;
use crate::openapi::schema::{GVK, gvk};
use crate::schema::structural::built_in::resolve;
use crate::schema::structural::{FieldCursor, Schema};

/// Loads the built-in kinds, which is slow and only done if an object needs them.
pub type LazyBuiltins = Box<dyn Fn() -> Arc<Builtins> + Send + Sync>;

pub enum Verdict {
    Validated(Findings),
    /// The kind is unknown in this version. Lists the versions that it does have.
    NoSchema(Vec<String>),
}

enum Kind {
    Custom(Box<CustomKind>),
    BuiltIn(BuiltInKind),
    /// A built-in kind in a version that no server of the release has, and the error that says so.
    Unavailable(String),
    Unknown(Vec<String>),
}

pub struct Validator {
    /// By kind.
    custom: HashMap<String, Vec<Arc<Api>>>,
    builtins: LazyBuiltins,
    release: Release,
    /// By `apiVersion` and kind.
    kinds: DashMap<(String, String), Arc<OnceLock<Kind>>>,
}

impl Validator {
    /// If several APIs have the same kind and version, the first is used.
    pub fn new(apis: impl IntoIterator<Item = Arc<Api>>, builtins: LazyBuiltins, release: Release) -> Self {
        let mut custom = HashMap::<String, Vec<Arc<Api>>>::new();
        for api in apis {
            custom.entry(api.names.kind.clone()).or_default().push(api);
        }
        Self { custom, builtins, release, kinds: DashMap::new() }
    }

    /// Validates a create, or an update of `old`.
    pub fn validate(&self, object: &mut Value, old: Option<Value>) -> Verdict {
        let mut findings = Findings::default();
        for field in ["apiVersion", "kind"] {
            match &object[field] {
                Value::String(name) if !name.is_empty() => {}
                Value::String(_) | Value::Null => findings.missing(&FieldCursor::Root.field(field)),
                other => findings.wrong_type(&FieldCursor::Root.field(field), "string", other),
            }
        }
        if findings.is_malformed {
            return Verdict::Validated(findings);
        }
        let [api_version, name] = ["apiVersion", "kind"].map(|field| text(&object[field]).to_owned());
        self.with_kind(&api_version, &name, |kind| {
            match (kind, Form::of(&api_version, &name)) {
                (Kind::Unknown(versions), _) => return Verdict::NoSchema(versions.clone()),
                (Kind::Unavailable(cause), _) => findings.error(&FieldCursor::Root.field("apiVersion"), cause),
                (_, Some(form)) => {
                    old.inspect(|old| definition::check_update(object, old, form, &mut findings));
                    definition::check(object, form, self.release, &mut findings);
                }
                (Kind::Custom(kind), None) => kind.validate(object, old, &mut findings),
                (Kind::BuiltIn(kind), None) => kind.validate(object, old, &mut findings),
            }
            Verdict::Validated(findings)
        })
    }

    pub fn is_cluster_scoped(&self, api_version: &str, name: &str) -> bool {
        self.with_kind(api_version, name, |kind| match kind {
            Kind::Custom(kind) => !kind.is_namespaced,
            Kind::BuiltIn(kind) => !kind.is_namespaced,
            Kind::Unavailable(_) | Kind::Unknown(_) => false,
        })
    }

    fn with_kind<T>(&self, api_version: &str, name: &str, work: impl FnOnce(&Kind) -> T) -> T {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        let known = self.kinds.entry((api_version.to_owned(), name.to_owned())).or_default().clone();
        work(known.get_or_init(|| self.find(group, version, name)))
    }

    fn find(&self, group: &str, version: &str, name: &str) -> Kind {
        let release = self.release;
        let apis = self.custom.get(name).map_or(&[][..], Vec::as_slice);
        let served = || apis.iter().flat_map(|api| api.versions.iter().map(move |served| (api, served)));
        if let Some((api, served)) = served().find(|(api, served)| api.group == group && served.name == version) {
            return Kind::Custom(CustomKind::new(api, served, release).into());
        }
        let builtins = (self.builtins)();
        let mut others: Vec<String> = served().map(|(api, served)| api_version(&api.group, &served.name)).collect();
        let mut replacement = None;
        for listed in &builtins.groups {
            for served in &listed.versions {
                let is_match = |resource: &&ApiResource| resource.kind == name && resource.subresource().is_none();
                let Some(resource) = served.resources.iter().find(is_match) else { continue };
                if listed.name == group && served.version == version {
                    let Some(schema) = built_in_schema(&builtins, group, version, name) else { continue };
                    let is_namespaced = resource.namespaced;
                    return Kind::BuiltIn(BuiltInKind {
                        group: group.into(),
                        name: name.into(),
                        schema,
                        is_namespaced,
                        release,
                    });
                }
                let other = api_version(&listed.name, &served.version);
                // The kinds of `extensions` have moved to other groups.
                if listed.name == group || group == "extensions" {
                    replacement.get_or_insert(other.clone());
                }
                others.push(other);
            }
        }
        if name == "PodSecurityPolicy" && matches!(group, "policy" | "extensions") {
            replacement = Some("Pod Security Admission".into());
        }
        let asked = api_version(group, version);
        match replacement.filter(|_| !release.can_enable(&asked, name)) {
            Some(other) => Kind::Unavailable(format!("Kubernetes {release} has no {name} in {asked}: use {other}")),
            None => Kind::Unknown(others),
        }
    }
}

fn built_in_schema(builtins: &Builtins, group: &str, version: &str, kind: &str) -> Option<Arc<Schema>> {
    let definitions = builtins.documents.get(&group_version_path(group, version))?.parse().0.schemas;
    let wanted = gvk(group, version, kind);
    let (name, _) = definitions.iter().find(|(_, definition)| elements(&definition[GVK]).contains(&wanted))?;
    Some(resolve(&definitions, name))
}

#[cfg(test)]
pub mod tests;
