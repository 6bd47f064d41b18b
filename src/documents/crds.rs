//! A workspace's custom APIs as CustomResourceDefinitions, in a YAML stream with a fragment for each.

use std::io;

use serde_json::{Value, json};

use super::cache::Key;
use super::fragment::{Encoding, Fragment, Piece, Section, yaml};
use super::kinds::{Filter, Kind};
use super::plan::{Layout, Parts};
use super::v3_index::Member;
use crate::model::api::{APPROVAL, needs_approval};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::model::discovery::{storage_version_hash, version_rank};
use crate::openapi::json::{Object, ObjectExt, into_object, object};
use crate::openapi::schema::PRESERVE_UNKNOWN;

/// Groups the chosen versions by resource. If they came from a server's documents, each is a separate [`Api`].
pub fn resources(set: &ApiSet, filter: &Filter) -> anyhow::Result<Vec<Vec<Member>>> {
    let mut members: Vec<Member> = filter.select(set)?.iter().filter_map(Kind::member).collect();
    members.sort_by_cached_key(|member| (member.api.qualified_name(), version_rank(&member.version().name)));
    let is_same_resource = |a: &Member, b: &Member| a.api.is(&b.api.group, &b.api.names.plural);
    Ok(members.chunk_by(is_same_resource).map(<[Member]>::to_vec).collect())
}

pub fn digest(versions: &[Member]) -> Digest {
    Digest::combine(versions.iter().flat_map(|member| [member.api.digest, member.version().digest])).labelled(b"crd")
}

fn can_be_a_crd(versions: &[Member]) -> bool {
    versions[0].api.group.contains('.')
}

/// Builds the CRDs without splicing. Tests check that the YAML stream has the same items.
pub fn as_list(set: &ApiSet, filter: &Filter) -> Object {
    let mut resources = resources(set, filter).unwrap_or_default();
    resources.retain(|versions| can_be_a_crd(versions));
    object! {"items": Vec::from_iter(resources.iter().map(|versions| definition(versions)))}
}

pub struct CrdParts {
    pub resources: Vec<Vec<Member>>,
    pub encoding: Encoding,
}

impl Parts for CrdParts {
    fn layout(&self) -> io::Result<Layout> {
        Ok(Layout::concatenation(Section::Definitions, self.resources.len(), self.encoding.gzip))
    }

    fn size(&self) -> usize {
        self.resources.iter().map(|versions| size_of_val(versions) + size_of_val(versions.as_slice())).sum()
    }

    fn key(&self, number: usize) -> Key {
        Key { content: digest(&self.resources[number]), context: Digest::default(), encoding: Some(self.encoding) }
    }

    fn compile(&self, number: usize) -> io::Result<Fragment> {
        let versions = &self.resources[number];
        let api = &versions[0].api;
        let text = if can_be_a_crd(versions) {
            format!("---\n{}", yaml(&definition(versions))?)
        } else {
            format!("# {} is left out: no CRD can have a group without a dot.\n", api.qualified_name())
        };
        Ok(Fragment::with_only(Section::Definitions, Piece::new(b"", text.as_bytes(), self.encoding.gzip)?))
    }
}

/// `versions` must not be empty.
fn definition(versions: &[Member]) -> Value {
    let api = &versions[0].api;
    let mut metadata = object! {"name": api.qualified_name()};
    let approval = api.details.as_ref().and_then(|details| details.approval.as_deref());
    if let Some(approval) = approval.or(needs_approval(&api.group).then_some("unapproved, as far as specgate knows")) {
        metadata.set("annotations", json!({APPROVAL: approval}));
    }
    let mut names = into_object(json!(api.names));
    names.retain(|_, name| *name != json!([]));
    // If the storage version is not served or not chosen, the preferred version takes its place.
    let stored = versions.iter().position(is_stored).unwrap_or(0);
    let versions = versions.iter().enumerate().map(|(position, member)| version(member, position == stored));
    let scope = if api.namespaced { "Namespaced" } else { "Cluster" };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {"group": api.group, "names": names, "scope": scope, "versions": Vec::from_iter(versions)},
    })
}

fn is_stored(member: &Member) -> bool {
    let api = &member.api;
    match api.version_details(member.version()) {
        Some(details) => details.is_stored,
        None => api.storage_version_hash == storage_version_hash(&api.group, &member.version().name, &api.names.kind),
    }
}

fn version(member: &Member, is_stored: bool) -> Object {
    let served = member.version();
    let mut version = object! {"name": served.name, "served": true, "storage": is_stored};
    let schema = served.schema.as_ref().and_then(|schema| serde_json::from_str(schema).ok());
    let mut schema: Object = schema.unwrap_or_else(|| object! {"type": "object", PRESERVE_UNKNOWN: true});
    // A new CRD cannot set the deprecated `spec.preserveUnknownFields`.
    if member.api.preserves_unknown_fields {
        schema.set(PRESERVE_UNKNOWN, true);
    }
    // kcp's embedded APIs and a server's documents add keywords to `metadata` that a CRD may not have.
    if let Some(metadata) = schema.child("properties").and_then(|fields| fields.child("metadata")) {
        metadata.retain(|keyword, _| keyword == "type" || keyword == "properties");
    }
    version.set("schema", json!({"openAPIV3Schema": schema}));
    if !served.selectable_fields.is_empty() {
        let fields = served.selectable_fields.iter().map(|path| json!({"jsonPath": format!(".{path}")}));
        version.set("selectableFields", Value::from_iter(fields));
    }
    let mut subresources = Object::from_iter(served.has_status.then(|| ("status".to_owned(), json!({}))));
    if let Some(details) = member.api.version_details(served) {
        subresources.extend(details.scale.as_ref().map(|scale| ("scale".to_owned(), scale.to_json())));
        version.set("additionalPrinterColumns", details.printer_columns.clone());
        if details.is_deprecated {
            version.set("deprecated", true);
            version.set("deprecationWarning", details.deprecation_warning.clone());
        }
    }
    version.set_nonempty("subresources", subresources);
    version.retain(|_, value| !value.is_null());
    version
}
