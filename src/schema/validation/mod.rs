//! Validates an object as the API server does for a create with strict field validation.

mod built_in;
pub mod custom;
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

use self::custom::CustomKind;
pub use self::custom::accepts;
pub use self::findings::{Finding, FindingKind, Findings, quoted};
pub use self::parse::{bytes_outside_strings, parse};
use crate::model::api::Api;
use crate::model::builtins::Builtins;
use crate::model::definition::Form;
use crate::model::discovery::{ApiResource, api_version};
use crate::openapi::json::{elements, text};
use crate::openapi::names::group_version_path;
use crate::openapi::schema::{GVK, gvk};
use crate::schema::structural::built_in::{name_rule, resolve};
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
    BuiltIn { schema: Arc<Schema>, is_namespaced: bool },
    Unknown(Vec<String>),
}

pub struct Validator {
    /// By kind.
    custom: HashMap<String, Vec<Arc<Api>>>,
    builtins: LazyBuiltins,
    /// By `apiVersion` and kind.
    kinds: DashMap<(String, String), Arc<OnceLock<Kind>>>,
}

impl Validator {
    /// If several APIs have the same kind and version, the first is used.
    pub fn new(apis: impl IntoIterator<Item = Arc<Api>>, builtins: LazyBuiltins) -> Self {
        let mut custom = HashMap::<String, Vec<Arc<Api>>>::new();
        for api in apis {
            custom.entry(api.names.kind.clone()).or_default().push(api);
        }
        Self { custom, builtins, kinds: DashMap::new() }
    }

    pub fn validate(&self, object: &mut Value) -> Verdict {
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
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", &api_version));
        let known = self.kinds.entry((api_version.clone(), name.clone())).or_default().clone();
        match (known.get_or_init(|| self.find(group, version, &name)), Form::of(&api_version, &name)) {
            (Kind::Unknown(versions), _) => return Verdict::NoSchema(versions.clone()),
            (_, Some(form)) => definition::check(object, form, &mut findings),
            (Kind::Custom(kind), None) => kind.create(object, &mut findings),
            (Kind::BuiltIn { schema, is_namespaced }, None) => {
                built_in::check(object, schema, &FieldCursor::Root, &mut findings);
                if let Some((fields, rule)) = object.as_object_mut().zip(name_rule(group, &name)) {
                    metadata::create(fields, rule, *is_namespaced, &mut findings);
                }
            }
        }
        Verdict::Validated(findings)
    }

    fn find(&self, group: &str, version: &str, name: &str) -> Kind {
        let apis = self.custom.get(name).map_or(&[][..], Vec::as_slice);
        let served = || apis.iter().flat_map(|api| api.versions.iter().map(move |served| (api, served)));
        if let Some((api, served)) = served().find(|(api, served)| api.group == group && served.name == version) {
            return Kind::Custom(CustomKind::new(api, served).into());
        }
        let builtins = (self.builtins)();
        let mut others: Vec<String> = served().map(|(api, served)| api_version(&api.group, &served.name)).collect();
        for listed in &builtins.groups {
            for served in &listed.versions {
                let is_match = |resource: &&ApiResource| resource.kind == name && resource.subresource().is_none();
                let Some(resource) = served.resources.iter().find(is_match) else { continue };
                if listed.name == group && served.version == version {
                    let schema = built_in_schema(&builtins, group, version, name);
                    let is_namespaced = resource.namespaced;
                    return schema.map_or(Kind::Unknown(others), |schema| Kind::BuiltIn { schema, is_namespaced });
                }
                others.push(api_version(&listed.name, &served.version));
            }
        }
        Kind::Unknown(others)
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
