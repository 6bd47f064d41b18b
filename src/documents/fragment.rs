//! One schema's share of a large document, and how such shares are joined.

use std::io;
use std::sync::Arc;

use serde_json::Value;

use super::cache::Key;
use super::compile;
use super::encoding::{Encoding, Format};
use super::splice::{Chunks, Piece, Splicer};
use crate::model::api::{Api, Version};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::json::{self, Object, ObjectExt};
use crate::openapi::protobuf::{self, Encoder, v2, v3};
use crate::openapi::publish::Dialect;

/// Only the first fragment of a document has a head.
pub struct Fragment {
    head: Piece,
    paths: Piece,
    definitions: Piece,
}

/// What a fragment is compiled from.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    V2Foundation,
    V2Api(&'a Arc<Api>),
    V3Commons { with_scale: bool },
    V3Version(&'a Arc<Api>, &'a Version),
}

/// Makes an object of `paths`, `definitions`, and whatever else belongs in the document's head.
type Compile = Box<dyn FnOnce() -> Object + Send>;

impl Part<'_> {
    pub fn key(self, set: &ApiSet, encoding: Encoding) -> Key {
        let content = match self {
            Part::V2Foundation => set
                .replacements()
                .fold(set.foundation.digest, |digest, api| digest.labelled(api.names.plural.as_bytes())),
            Part::V2Api(api) => api.digest,
            Part::V3Commons { with_scale: true } => set.builtins().commons_digest,
            Part::V3Commons { with_scale: false } => Digest::default(),
            Part::V3Version(_, version) => version.digest,
        };
        Key { content, context: set.builtins().commons_digest, encoding }
    }

    pub fn compiler(self, set: &ApiSet) -> Compile {
        let builtins = set.builtins().clone();
        let entries = |mut head: Object, paths: Object, definitions: Object| {
            head.set("paths", paths);
            head.set("definitions", definitions);
            head
        };
        match self {
            Part::V2Foundation => {
                let set = set.clone();
                Box::new(move || compile::foundation_v2(&set))
            }
            Part::V2Api(api) => {
                let api = api.clone();
                Box::new(move || {
                    let swagger = compile::custom_v2([&*api], &builtins);
                    entries(Object::new(), swagger.paths, swagger.definitions)
                })
            }
            Part::V3Commons { with_scale } => Box::new(move || {
                entries(compile::custom_v3_head(), Object::new(), builtins.commons.schemas_for(with_scale))
            }),
            Part::V3Version(api, version) => {
                let api = api.clone();
                let version = version.clone();
                Box::new(move || {
                    let spec = compile::custom(&api, &version, Dialect::V3, &builtins);
                    entries(Object::new(), spec.paths, spec.schemas)
                })
            }
        }
    }
}

impl Fragment {
    pub fn new(mut compiled: Object, dialect: Dialect, encoding: Encoding) -> io::Result<Self> {
        let paths = compiled.take("paths");
        let definitions = compiled.take("definitions");
        let encoders: [Encoder; 3] = match dialect {
            Dialect::V2 => [v2::document, v2::paths, v2::definitions],
            Dialect::V3 => [v3::document, v3::paths, v3::schemas],
        };
        let piece = |value: &Value, encoder: Encoder| {
            if encoding.format == Format::Protobuf {
                return Piece::new(b"", &protobuf::encode(value, encoder), encoding.gzip);
            }
            // The members of the object, without its braces.
            let object = json::to_vec(value);
            Piece::new(b",", object.get(1..object.len().saturating_sub(1)).unwrap_or_default(), encoding.gzip)
        };
        Ok(Self {
            head: if compiled.is_empty() { Piece::default() } else { piece(&compiled.into(), encoders[0])? },
            paths: piece(&paths, encoders[1])?,
            definitions: piece(&definitions, encoders[2])?,
        })
    }

    pub fn size(&self) -> usize {
        self.head.size() + self.paths.size() + self.definitions.size()
    }
}

pub fn join(fragments: &[Arc<Fragment>], dialect: Dialect, encoding: Encoding) -> Chunks {
    let heads = fragments.iter().map(|fragment| &fragment.head);
    let paths = fragments.iter().map(|fragment| &fragment.paths);
    let definitions = fragments.iter().map(|fragment| &fragment.definitions);
    let mut body = Splicer::new(encoding.gzip);
    if encoding.format == Format::Protobuf {
        let (paths_field, definitions_fields): (_, &[u32]) = match dialect {
            Dialect::V2 => (v2::PATHS, &[v2::DEFINITIONS]),
            Dialect::V3 => (v3::PATHS, &[v3::COMPONENTS, v3::SCHEMAS]),
        };
        body.list(heads);
        body.glue(&protobuf::headers(&[paths_field], paths.clone().map(Piece::plain_length).sum()));
        body.list(paths);
        body.glue(&protobuf::headers(definitions_fields, definitions.clone().map(Piece::plain_length).sum()));
        body.list(definitions);
    } else {
        let (between, end): (&[u8], &[u8]) = match dialect {
            Dialect::V2 => (br#"},"definitions":{"#, b"}}"),
            Dialect::V3 => (br#"},"components":{"schemas":{"#, b"}}}"),
        };
        body.glue(b"{");
        body.list(heads);
        body.glue(br#","paths":{"#);
        body.list(paths);
        body.glue(between);
        body.list(definitions);
        body.glue(end);
    }
    body.finish()
}
