//! Builds a document as one JSON tree, without splicing. Small and rarely requested documents are served this way.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::cache::Key;
use super::document::{Document, with_source};
use super::fragment::{Encoding, Format, Fragment, Piece, Section, yaml};
use super::json_schema::{self, file_of};
use super::kinds::kinds;
use super::plan::{Layout, Parts};
use super::v3_index::v3_digests;
use super::{bundle, compile, crds, discovery, reference};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::json::{self, Object, ObjectExt, object};
use crate::openapi::protobuf;
use crate::openapi::publish::Dialect;

pub fn build_unspliced(set: &ApiSet, document: &Document) -> Object {
    match document {
        Document::V2 => v2(set, Dialect::V2),
        Document::Kustomize => v2(set, Dialect::Kustomize),
        Document::V3Index => {
            let entry = |(key, inputs): (String, Digest)| {
                let entry = json!({"serverRelativeURL": format!("/openapi/v3/{key}?hash={}", with_source(inputs))});
                (key, entry)
            };
            object! {"paths": v3_digests(set).into_iter().map(entry).collect::<Object>()}
        }
        Document::V3(key) => compile::v3(set, key),
        Document::Version => json::into_object(set.builtins().version.clone()),
        Document::Groups { core, aggregated: true } => discovery::aggregated(set, *core),
        Document::Groups { core: true, .. } => discovery::core_versions(set),
        Document::Groups { core: false, .. } => discovery::group_list(set),
        Document::Group(group) => discovery::group(set, group),
        Document::Resources { group, version } => discovery::resource_list(set, group, version),
        Document::OpenApiIndex => listing_of_documents(),
        Document::Bundle(options) => bundle::build(set, options),
        Document::Crds(filter) => crds::as_list(set, filter),
        Document::JsonSchemaIndex => listing_of_json_schemas(set),
        Document::AllJsonSchemas => json_schema::all::build(set),
        Document::JsonSchema(name) => json_schema::build(set, name).unwrap_or_default(),
        Document::ReferenceIndex(filter) => reference::index(set, filter),
        Document::ReferencePage(name) => reference::page(set, name).unwrap_or_default(),
    }
}

fn v2(set: &ApiSet, dialect: Dialect) -> Object {
    let mut document = compile::base_v2(set, dialect);
    let own = compile::custom_v2(set.own.iter().map(AsRef::as_ref), dialect, set.builtins());
    for (key, entries) in [("paths", own.paths), ("definitions", own.definitions)] {
        if let Some(all) = document.child(key) {
            all.extend(entries);
        }
    }
    document
}

/// A document that consists of a single fragment.
pub struct UnsplicedParts {
    pub set: ApiSet,
    pub document: Document,
    pub key: Key,
    pub encoding: Encoding,
}

impl Parts for UnsplicedParts {
    fn layout(&self) -> io::Result<Layout> {
        // The fragment is a complete gzip stream already, if gzip was asked for.
        Ok(Layout::concatenation(Section::Head, 1, false))
    }

    fn key(&self, _: usize) -> Key {
        self.key
    }

    fn compile(&self, _: usize) -> io::Result<Fragment> {
        let bytes = encode(&self.set, &self.document, self.encoding)?;
        Ok(Fragment::with_only(Section::Head, Piece::new(b"", &bytes, false)?))
    }
}

fn encode(set: &ApiSet, document: &Document, encoding: Encoding) -> io::Result<Vec<u8>> {
    let value = Value::from(build_unspliced(set, document));
    let mut bytes = match (encoding.format, document) {
        (Format::Json, _) => json::to_vec(&value),
        (Format::IndentedJson, _) => serde_json::to_vec_pretty(&value)?,
        (Format::Yaml, _) => yaml(&value)?.into_bytes(),
        (Format::Protobuf, Document::V3(_)) => protobuf::encode(&value, protobuf::v3::document),
        (Format::Protobuf, _) => protobuf::encode(&value, protobuf::discovery::document),
    };
    if encoding.gzip {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(&bytes)?;
        bytes = encoder.finish()?;
    }
    Ok(bytes)
}

/// Lists the paths below `/openapi/`, in the format of Kubernetes' own path listing.
pub fn listing_of_documents() -> Object {
    let names = ["bundle", "crds", "jsonschema/", "jsonschema/all.json", "kustomize", "ui", "v2", "v3"];
    object! {"paths": names.map(|name| format!("/openapi/{name}"))}
}

fn listing_of_json_schemas(set: &ApiSet) -> Object {
    let mut files: Vec<String> = kinds(set).iter().map(file_of).collect();
    files.sort_unstable();
    files.insert(0, "all.json".into());
    object! {"paths": Vec::from_iter(files.iter().map(|file| format!("/openapi/jsonschema/{file}")))}
}
