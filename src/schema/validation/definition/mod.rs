//! Validates a CustomResourceDefinition as kube-apiserver does, and an APIResourceSchema as kcp does.

mod budget;
mod compile;
mod conversion;
mod keywords;
pub mod size;
mod structure;
mod version;

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::built_in::compare::is_same;
use super::custom::CustomKind;
use super::findings::{Finding, FindingKind, Findings};
use super::{decode, metadata};
use crate::gocompat::go;
use crate::gocompat::names::NameRule;
use crate::model::api::{APPROVAL, needs_approval};
use crate::model::definition::{Form, UNDOTTED_GROUPS};
use crate::model::embedded::{self, KCP_APIS, Release};
use crate::openapi::json::{Object, elements, members, text};
use crate::openapi::names::group_name;
use crate::schema::structural::built_in::resolve;
use crate::schema::structural::{FieldCursor, Schema, Step};

/// Returns the schema of a Go type in apiextensions.
fn go_type(name: &str) -> Arc<Schema> {
    static DEFINITIONS: LazyLock<Object> = LazyLock::new(embedded::crd_definitions);
    resolve(&DEFINITIONS, &format!("io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.{name}"))
}

pub fn check(definition: &mut Value, form: Form, release: Release, findings: &mut Findings) {
    // The schemas are checked separately, because their type is recursive and kcp stores them as raw JSON.
    let schemas = take_schemas(definition, form);
    decode(definition, form, findings);
    if findings.is_malformed {
        return;
    }
    let root = &FieldCursor::Root;
    let spec = &definition["spec"];
    let in_spec = &root.field("spec");
    check_group(definition, form, findings);
    check_names(&spec["names"], form, &in_spec.field("names"), findings);
    check_metadata_name(definition, form, findings);
    findings.require_one_of(&in_spec.field("scope"), &["Cluster", "Namespaced"], &spec["scope"]);
    if spec["preserveUnknownFields"] == true {
        let cause = "cannot be true: put x-kubernetes-preserve-unknown-fields in the schema";
        findings.error(&in_spec.field("preserveUnknownFields"), cause);
    }
    let versions = elements(&spec["versions"]);
    let in_versions = &in_spec.field("versions");
    check_version_list(versions, in_versions, findings);
    for (index, (version, schema)) in versions.iter().zip(&schemas).enumerate() {
        version::check(version, schema, form, release, &in_versions.index(index), findings);
    }
    if form == Form::Crd {
        check_shared_schema(versions, &schemas, in_versions, findings);
    }
    let in_conversion = &in_spec.field("conversion");
    match (&spec["conversion"], form) {
        (Value::Null, Form::Crd) => {}
        (conversion, Form::Crd) => conversion::check(conversion, in_conversion, findings),
        (conversion, Form::ResourceSchema) => {
            conversion::check_for_kcp(conversion, versions.len(), in_conversion, findings)
        }
    }
}

/// Checks what an update cannot change. Call it before [`check`], which takes the schemas out.
pub fn check_update(definition: &Value, old: &Value, form: Form, findings: &mut Findings) {
    let (spec, old_spec) = (&definition["spec"], &old["spec"]);
    let in_spec = &FieldCursor::Root.field("spec");
    if form == Form::ResourceSchema {
        // The old one may have been read from kcp, with its defaults.
        let is_unchanged = members(spec).all(|(name, value)| is_same(value, &old_spec[name]));
        return findings.require(is_unchanged, in_spec, "cannot be changed: give the new schema a new name");
    }
    findings.require(spec["scope"] == old_spec["scope"], &in_spec.field("scope"), "cannot be changed");
    let is_same_kind = spec["names"]["kind"] == old_spec["names"]["kind"];
    findings.require(is_same_kind, &in_spec.field("names").field("kind"), "cannot be changed");
    let storage = elements(&old_spec["versions"]).iter().filter(|version| version["storage"] == true);
    let stored = storage.map(|version| &version["name"]).chain(elements(&old["status"]["storedVersions"]));
    for name in BTreeSet::from_iter(stored.map(text)) {
        if !elements(&spec["versions"]).iter().any(|version| version["name"] == name) {
            findings.error(&in_spec.field("versions"), format!("must keep {name}, as objects may be stored in it"));
        }
    }
}

fn take_schemas(definition: &mut Value, form: Form) -> Vec<Value> {
    let pointer = if form == Form::Crd { "/schema/openAPIV3Schema" } else { "/schema" };
    let versions = definition.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
    let take = |version: &mut Value| {
        let schema = version.pointer_mut(pointer).filter(|schema| schema.is_object());
        schema.map_or(Value::Null, |schema| std::mem::replace(schema, Object::new().into()))
    };
    versions.into_iter().flatten().map(take).collect()
}

fn decode(definition: &mut Value, form: Form, findings: &mut Findings) {
    static CRD: LazyLock<Arc<Schema>> = LazyLock::new(|| go_type("CustomResourceDefinition"));
    static RESOURCE_SCHEMA: LazyLock<Option<CustomKind>> = LazyLock::new(|| {
        let api = KCP_APIS.iter().find(|api| api.names.kind == "APIResourceSchema")?;
        Some(CustomKind::new(api, api.versions.first()?, Release::EMBEDDED))
    });
    if form == Form::ResourceSchema {
        RESOURCE_SCHEMA.iter().for_each(|kind| kind.validate(definition, None, findings));
        return downgrade_selectable_fields(findings);
    }
    decode::check(definition, &CRD, &FieldCursor::Root, findings);
    if let Some(fields) = definition.as_object_mut() {
        metadata::create(fields, NameRule::Subdomain, false, findings);
    }
}

/// Turns the error for `selectableFields` into a note, because kcp added it after the embedded release.
fn downgrade_selectable_fields(findings: &mut Findings) {
    let is_selectable_fields = |error: &mut Finding| {
        error.kind == FindingKind::UnknownField
            && matches!(&error.path.0[..], [.., Step::Index(_), Step::Field(name)] if name == "selectableFields")
    };
    for Finding { path, .. } in findings.errors.extract_if(.., is_selectable_fields) {
        findings.notes.push(Finding::new(path, "kcp 0.32 drops this field, or refuses it from kubectl"));
    }
}

fn check_group(definition: &Value, form: Form, findings: &mut Findings) {
    let group = text(&definition["spec"]["group"]);
    let is_domain = NameRule::Subdomain.accepts(group) && group.contains('.');
    let may_lack_a_dot = form == Form::ResourceSchema && UNDOTTED_GROUPS.contains(&group);
    if !is_domain && !may_lack_a_dot {
        findings.error_at(FieldCursor::Root.path_to(&["spec", "group"]), "must be a lower-case domain name with a dot");
    }
    let approval = text(&definition["metadata"]["annotations"][APPROVAL]);
    let is_link = go::request_uri(approval).is_some_and(|uri| !uri.scheme.is_empty() && !uri.host.is_empty());
    if needs_approval(group) && !is_link && !approval.starts_with("unapproved") {
        let cause = format!("the group {group} is Kubernetes', so this must be a URL or start with `unapproved`");
        findings.error_at(FieldCursor::Root.path_to(&["metadata", "annotations", APPROVAL]), cause);
    }
}

fn check_names(names: &Value, form: Form, path: &FieldCursor, findings: &mut Findings) {
    let kind = text(&names["kind"]);
    for field in ["plural", "singular", "kind", "listKind"] {
        let is_kind = field == "kind" || field == "listKind";
        let name = match (text(&names[field]), field, form) {
            ("", "singular", Form::Crd) => continue,
            ("", "listKind", Form::Crd) if kind.len() + "List".len() <= 63 => continue,
            ("", ..) => {
                findings.missing(&path.field(field));
                continue;
            }
            (name, ..) if is_kind => name.to_lowercase(),
            (name, ..) => name.to_owned(),
        };
        if !NameRule::Identifier.accepts(&name) {
            let case = if is_kind { "apart from upper case, it  " } else { "" };
            findings.error(&path.field(field), format!("{case}must be {}", NameRule::Identifier.description()));
        }
    }
    let is_distinct = kind.is_empty() || names["listKind"] != kind;
    findings.require(is_distinct, &path.field("listKind"), "must differ from the kind");
    for field in ["shortNames", "categories"] {
        for (index, name) in elements(&names[field]).iter().enumerate() {
            metadata::check_name(text(name), NameRule::Identifier, &path.field(field).index(index), findings);
        }
    }
}

fn check_metadata_name(definition: &Value, form: Form, findings: &mut Findings) {
    let name = text(&definition["metadata"]["name"]);
    let plural = text(&definition["spec"]["names"]["plural"]);
    let group = text(&definition["spec"]["group"]);
    let metadata = FieldCursor::Root.field("metadata");
    let path = &metadata.field("name");
    if form == Form::Crd {
        let expected = format!("{plural}.{group}");
        return findings.require(name == expected, path, &format!("must be the plural and the group: {expected}"));
    }
    let ending = format!(".{plural}.{}", group_name(group));
    let is_prefix =
        |prefix: &str| !prefix.contains('.') && prefix.starts_with(|first: char| first.is_ascii_lowercase());
    if !name.strip_suffix(&ending).is_some_and(is_prefix) {
        findings.error(path, format!("must be one word that starts with a letter, and then {ending}"));
    }
}

/// The server moves a schema that all versions share to the top, and then cannot resolve per-version selectable fields.
fn check_shared_schema(versions: &[Value], schemas: &[Value], path: &FieldCursor, findings: &mut Findings) {
    let selectable = Vec::from_iter(versions.iter().map(|version| elements(&version["selectableFields"])));
    let differ = selectable.windows(2).any(|pair| pair[0] != pair[1]);
    let cause = "versions that all have the same schema must all have the same selectableFields";
    findings.require(!differ || schemas.windows(2).any(|pair| pair[0] != pair[1]), path, cause);
}

fn check_version_list(versions: &[Value], path: &FieldCursor, findings: &mut Findings) {
    let stored = versions.iter().filter(|version| version["storage"] == true).count();
    if stored != 1 {
        findings.error(path, format!("one version must have `storage: true`, and {stored} have"));
    }
    let mut seen = HashSet::new();
    for (index, version) in versions.iter().enumerate() {
        let name = text(&version["name"]);
        let in_version = path.index(index);
        metadata::check_name(name, NameRule::Identifier, &in_version.field("name"), findings);
        findings.require(seen.insert(name), &in_version.field("name"), "an earlier version has the same name");
    }
}
