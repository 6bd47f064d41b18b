//! Reads the `spec` of a CustomResourceDefinition or an APIResourceSchema.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::api::{Api, DefinitionDetails, Names, ScalePaths, Version, VersionDetails};
use super::discovery::{null_as_default, storage_version_hash};
use super::path::is_segment;
use crate::gocompat::pattern;
use crate::openapi::{json, normalise};

/// The limit on any object or schema as compact JSON. It is several times etcd's, and bounds the memory for parsing.
pub const MAX_OBJECT_BYTES: usize = 8 << 20;
/// Kubernetes' own groups without a dot, which kcp allows in a schema.
pub const UNDOTTED_GROUPS: [&str; 6] = ["", "apps", "batch", "extensions", "policy", "autoscaling"];

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Crd,
    /// Has no `openAPIV3Schema` wrapper, and its versions are served by default.
    ResourceSchema,
}

impl Form {
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        match (api_version, kind) {
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition") => Some(Self::Crd),
            ("apis.kcp.io/v1alpha1", "APIResourceSchema") => Some(Self::ResourceSchema),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DefinitionSpec<'a> {
    #[serde(default)]
    group: String,
    pub names: Names,
    scope: ResourceScope,
    #[serde(default, deserialize_with = "null_as_default")]
    preserve_unknown_fields: bool,
    #[serde(default)]
    conversion: Value,
    #[serde(borrow)]
    versions: Vec<VersionSpec<'a>>,
}

#[derive(Deserialize, PartialEq)]
enum ResourceScope {
    Cluster,
    Namespaced,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VersionSpec<'a> {
    name: String,
    served: Option<bool>,
    #[serde(default, deserialize_with = "null_as_default")]
    storage: bool,
    #[serde(default)]
    deprecated: Value,
    #[serde(default)]
    deprecation_warning: Value,
    #[serde(default)]
    additional_printer_columns: Value,
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "null_as_default")]
    subresources: Subresources,
    #[serde(default, deserialize_with = "null_as_default")]
    selectable_fields: Vec<SelectableField>,
}

#[derive(Default, Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
    scale: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SelectableField {
    json_path: String,
}

/// An API, and the reason if one of its schemas was invalid and had to be dropped.
pub struct ParsedDefinition {
    pub api: Api,
    pub schema_error: Option<String>,
}

impl DefinitionSpec<'_> {
    pub fn details(&self, form: Form) -> DefinitionDetails {
        let details = |version: &VersionSpec| VersionDetails {
            name: version.name.clone(),
            is_stored: version.storage,
            is_deprecated: version.deprecated == true,
            deprecation_warning: version.deprecation_warning.clone(),
            scale: version.subresources.scale.as_ref().map(ScalePaths::read),
            printer_columns: version.additional_printer_columns.clone(),
        };
        let versions = self.versions.iter().map(details).collect();
        let unserved = self.versions.iter().find(|version| version.storage && version.served == Some(false));
        let unserved_storage_schema = unserved.and_then(|version| read_schema(version.schema?, form).ok()?);
        DefinitionDetails { versions, conversion: self.conversion.clone(), unserved_storage_schema, approval: None }
    }

    pub fn into_api(self, form: Form) -> anyhow::Result<ParsedDefinition> {
        let mut api = Api {
            group: self.group,
            names: self.names,
            namespaced: self.scope == ResourceScope::Namespaced,
            preserves_unknown_fields: self.preserve_unknown_fields,
            ..Api::default()
        };
        ensure!(!self.versions.is_empty(), "spec.versions is empty");
        let mut schema_error = None;
        for version in self.versions {
            if !version.served.unwrap_or(form == Form::ResourceSchema) {
                continue;
            }
            if version.storage {
                api.storage_version_hash = storage_version_hash(&api.group, &version.name, &api.names.kind);
            }
            let schema = version.schema.map_or(Ok(None), |schema| read_schema(schema, form)).unwrap_or_else(|cause| {
                schema_error.get_or_insert(format!("the schema of version {} {cause}", version.name));
                None
            });
            let field_path = |field: SelectableField| field.json_path.trim_start_matches('.').to_owned();
            api.versions.push(Version {
                name: version.name,
                has_status: version.subresources.status.is_some(),
                has_scale: version.subresources.scale.is_some(),
                selectable_fields: version.selectable_fields.into_iter().map(field_path).collect(),
                schema,
                ..Version::default()
            });
        }
        complete_names(&mut api)?;
        Ok(ParsedDefinition { api, schema_error })
    }
}

fn read_schema(raw: &RawValue, form: Form) -> anyhow::Result<Option<Arc<str>>> {
    ensure!(raw.get().len() <= MAX_OBJECT_BYTES, "is larger than the limit of {} MiB", MAX_OBJECT_BYTES >> 20);
    // The text is valid JSON already, so only its depth or a number's size can fail here.
    let mut schema: Value = serde_json::from_str(raw.get()).map_err(|error| {
        let error = error.to_string();
        let cause = error.split(" at line").next().unwrap_or_default().replace("recursion", "nesting");
        anyhow!("cannot be read: {cause}")
    })?;
    match (form, schema.get_mut("openAPIV3Schema").map(Value::take)) {
        (Form::Crd, Some(inner)) => schema = inner,
        (Form::Crd, None) if json::members(&schema).next().is_none() => return Ok(None),
        (Form::Crd, None) => bail!("must stand under `openAPIV3Schema`"),
        (Form::ResourceSchema, Some(_)) => bail!("must stand directly under `schema`, with no `openAPIV3Schema`"),
        (Form::ResourceSchema, None) => {}
    }
    compact_schema(schema).map(Some)
}

/// Normalises a schema and returns the compact JSON that a [`Version`] stores.
pub fn compact_schema(mut schema: Value) -> anyhow::Result<Arc<str>> {
    normalise::normalise(&mut schema, pattern::syntax_error).map_err(|error| anyhow!("is not structural {error}"))?;
    Ok(json::to_string(&schema).into())
}

/// Fills in default names and validates all names, because they end up in paths, references and file names.
pub fn complete_names(api: &mut Api) -> anyhow::Result<()> {
    let names = &mut api.names;
    if names.singular.is_empty() {
        names.singular = names.kind.to_lowercase();
    }
    if names.list_kind.is_empty() {
        names.list_kind = format!("{}List", names.kind);
    }
    let check = |field: &str, name: &str, folded: &str| {
        let valid = is_segment(folded) && folded.starts_with(|first: char| first.is_ascii_lowercase());
        let rule =
            "letters, digits and inner hyphens, starting with a letter, 63 at most, and lower case unless a kind";
        if valid { Ok(()) } else { Err(anyhow!("{field} {name:?} is not a valid name: {rule}")) }
    };
    for (field, name) in [("spec.names.kind", &names.kind), ("spec.names.listKind", &names.list_kind)] {
        check(field, name, &name.to_ascii_lowercase())?;
    }
    for name in [&names.plural, &names.singular].into_iter().chain(&names.short_names).chain(&names.categories) {
        check("spec.names:", name, name)?;
    }
    ensure!(names.kind != names.list_kind, "spec.names.listKind must differ from the kind");
    let mut seen = HashSet::new();
    for version in &api.versions {
        check("version", &version.name, &version.name)?;
        ensure!(seen.insert(&version.name), "version {} is listed twice", version.name);
    }
    let group = api.group.as_str();
    let is_domain = group.len() <= 253 && group.contains('.') && group.split('.').all(is_segment);
    ensure!(
        is_domain || UNDOTTED_GROUPS.contains(&group),
        "spec.group {group:?} must be a lower-case domain name with a dot, or empty for the core group"
    );
    Ok(())
}
