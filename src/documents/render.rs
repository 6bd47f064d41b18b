//! Gets a document's bytes: spliced from cached fragments if it is large, or cached whole.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::cache::{Cache, CacheStats, Key};
use super::document::{Document, Encoding, Format, v3_keys, v3_members};
use super::splice::{Chunks, Piece, Splicer};
use super::{bundle, compile, discovery, json_schema};
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::openapi::json::{self, Object, ObjectExt, object};
use crate::openapi::protobuf::{self, Encoder};
use crate::openapi::publish::Dialect;

/// One schema's share of a document, in one encoding. Only the first of a document has a head.
struct Fragment {
    head: Piece,
    paths: Piece,
    definitions: Piece,
}

/// What a fragment is compiled from.
#[derive(Clone, Copy)]
enum Part<'a> {
    V2Foundation,
    V2Api(&'a Arc<Api>),
    V3Commons { with_scale: bool },
    V3Version(&'a Arc<Api>, &'a crate::model::api::Version),
}

type Compile = Box<dyn FnOnce() -> Object + Send>;

pub struct Documents {
    fragments: Cache<Arc<Fragment>>,
    /// Indexes and discovery, which differ for nearly every workspace.
    summaries: Cache<Bytes>,
    /// What callers can multiply, such as filtered bundles.
    derived: Cache<Bytes>,
    cores: usize,
}

impl Documents {
    pub fn new(cache_size: u64) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let size_of =
            |fragment: &Arc<Fragment>| fragment.head.size() + fragment.paths.size() + fragment.definitions.size();
        Self {
            fragments: Cache::new(cache_size / 8 * 6, cores + 1, size_of),
            summaries: Cache::new(cache_size / 8, cores + 1, Bytes::len),
            derived: Cache::new(cache_size / 8, 2, Bytes::len),
            cores,
        }
    }

    pub fn stats(&self) -> [(&'static str, CacheStats); 3] {
        [
            ("fragments", self.fragments.stats()),
            ("summaries", self.summaries.stats()),
            ("derived", self.derived.stats()),
        ]
    }

    /// `digest` is what [`Document::digest`] gave for `set`.
    pub async fn render(
        &self,
        set: &ApiSet,
        document: &Document,
        digest: Digest,
        encoding: Encoding,
    ) -> io::Result<Chunks> {
        let cache = match document {
            Document::V2 => return self.splice_v2(set, encoding).await,
            Document::V3(key) if encoding.format == Format::Json => match set.builtins().documents.get(key) {
                None => return self.splice_v3(set, key, encoding).await,
                Some(published) if !encoding.gzip && is_unchanged(set, key) => {
                    return Ok(published.json.clone().into());
                }
                Some(_) => &self.summaries,
            },
            Document::V3(_) | Document::Bundle(_) | Document::JsonSchema { .. } => &self.derived,
            _ => &self.summaries,
        };
        let key = Key { content: digest, context: Digest::default(), encoding };
        if let Some(whole) = cache.get(&key) {
            return Ok(whole.into());
        }
        let (set, document) = (set.clone(), document.clone());
        Ok(cache.build(key, move || encode_whole(&set, &document, encoding)).await?.into())
    }

    async fn splice_v2(&self, set: &ApiSet, encoding: Encoding) -> io::Result<Chunks> {
        let parts: Vec<Part> = std::iter::once(Part::V2Foundation).chain(set.own.iter().map(Part::V2Api)).collect();
        let fragments = self.fragments(set, &parts, encoding).await?;
        let paths = fragments.iter().map(|fragment| &fragment.paths);
        let definitions = fragments.iter().map(|fragment| &fragment.definitions);
        if encoding.format != Format::Protobuf {
            return Ok(splice_json(&fragments, [br#""paths":{"#, br#"},"definitions":{"#, b"}}"], encoding));
        }
        let header = |field, length| {
            let mut header = Vec::new();
            protobuf::header(field, length, &mut header);
            header
        };
        let mut body = Splicer::new(encoding.gzip);
        body.list(fragments.iter().map(|fragment| &fragment.head));
        body.glue(&header(protobuf::v2::PATHS, paths.clone().map(Piece::plain_length).sum()));
        body.list(paths);
        body.glue(&header(protobuf::v2::DEFINITIONS, definitions.clone().map(Piece::plain_length).sum()));
        body.list(definitions);
        Ok(body.finish())
    }

    async fn splice_v3(&self, set: &ApiSet, key: &str, encoding: Encoding) -> io::Result<Chunks> {
        let members = v3_members(set, key);
        let commons = Part::V3Commons { with_scale: members.iter().any(|(_, version)| version.has_scale) };
        let versions = members.into_iter().map(|(api, version)| Part::V3Version(api, version));
        let parts: Vec<Part> = std::iter::once(commons).chain(versions).collect();
        let fragments = self.fragments(set, &parts, encoding).await?;
        Ok(splice_json(&fragments, [br#""paths":{"#, br#"},"components":{"schemas":{"#, b"}}}"], encoding))
    }

    /// Looks each part up on every request, which is what keeps a fragment in use from being evicted.
    async fn fragments(&self, set: &ApiSet, parts: &[Part<'_>], encoding: Encoding) -> io::Result<Vec<Arc<Fragment>>> {
        let found: Vec<_> = parts.iter().map(|part| self.fragments.get(&part.key(set, encoding))).collect();
        if found.iter().all(Option::is_some) {
            return Ok(found.into_iter().flatten().collect());
        }
        let missing = (0..parts.len()).filter(|index| found[*index].is_none());
        let build = |index: usize| {
            let (key, compile) = (parts[index].key(set, encoding), parts[index].compiler(set));
            async move { Ok((index, self.fragments.build(key, move || encode_fragment(compile(), encoding)).await?)) }
        };
        let builds = stream::iter(missing.collect::<Vec<_>>()).map(build).buffer_unordered(self.cores + 1);
        let place = |mut found: Vec<_>, (index, fragment): (usize, _)| {
            found[index] = Some(fragment);
            std::future::ready(io::Result::Ok(found))
        };
        // Boxed, so that a warm request does not carry the state of a cold one.
        Ok(Box::pin(builds.try_fold(found, place)).await?.into_iter().flatten().collect())
    }
}

fn is_unchanged(set: &ApiSet, key: &str) -> bool {
    set.replacements().next().is_none() && v3_members(set, key).is_empty()
}

impl Part<'_> {
    fn key(self, set: &ApiSet, encoding: Encoding) -> Key {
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

    /// Makes an object of `paths`, `definitions`, and whatever else belongs in the document's head.
    fn compiler(self, set: &ApiSet) -> Compile {
        let builtins: Arc<Builtins> = set.builtins().clone();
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
                let (api, version) = (api.clone(), version.clone());
                Box::new(move || {
                    let spec = compile::custom(&api, &version, Dialect::V3, &builtins);
                    entries(Object::new(), spec.paths, spec.schemas)
                })
            }
        }
    }
}

fn encode_fragment(mut compiled: Object, encoding: Encoding) -> io::Result<Arc<Fragment>> {
    let (paths, definitions) = (compiled.take("paths"), compiled.take("definitions"));
    let piece = |value: &Value, encode: Encoder| {
        if encoding.format == Format::Protobuf {
            return Piece::new(b"", &protobuf_of(value, encode), encoding.gzip);
        }
        // The members of the object, without its braces.
        let object = json::to_vec(value);
        Piece::new(b",", object.get(1..object.len().saturating_sub(1)).unwrap_or_default(), encoding.gzip)
    };
    Ok(Arc::new(Fragment {
        head: if compiled.is_empty() { Piece::default() } else { piece(&compiled.into(), protobuf::v2::document)? },
        paths: piece(&paths, protobuf::v2::paths)?,
        definitions: piece(&definitions, protobuf::v2::definitions)?,
    }))
}

fn splice_json(fragments: &[Arc<Fragment>], [before_paths, between, end]: [&[u8]; 3], encoding: Encoding) -> Chunks {
    let mut body = Splicer::new(encoding.gzip);
    body.glue(b"{");
    body.list(fragments.iter().map(|fragment| &fragment.head));
    body.glue(&[b",", before_paths].concat());
    body.list(fragments.iter().map(|fragment| &fragment.paths));
    body.glue(between);
    body.list(fragments.iter().map(|fragment| &fragment.definitions));
    body.glue(end);
    body.finish()
}

fn protobuf_of(value: &Value, encode: Encoder) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    bytes
}

/// The plain way to make any document: as one tree.
pub(super) fn whole(set: &ApiSet, document: &Document) -> Object {
    match document {
        Document::V2 => {
            let mut whole = compile::foundation_v2(set);
            let own = compile::custom_v2(set.own.iter().map(AsRef::as_ref), set.builtins());
            for (key, entries) in [("paths", own.paths), ("definitions", own.definitions)] {
                whole.child(key).into_iter().for_each(|all| all.extend(entries.clone()));
            }
            whole
        }
        Document::V3Index => {
            let entry = |key: String| {
                let hash = Document::V3(key.clone()).digest(set).ok()?;
                let entry = json!({"serverRelativeURL": format!("/openapi/v3/{key}?hash={hash}")});
                Some((key, entry))
            };
            object! {"paths": v3_keys(set).into_iter().filter_map(entry).collect::<Object>()}
        }
        Document::V3(key) => compile::v3(set, key),
        Document::Version => json::into_object(set.builtins().version.clone()),
        Document::Groups { core, aggregated: true } => discovery::aggregated(set, *core),
        Document::Groups { core: true, .. } => discovery::core_versions(set),
        Document::Groups { core: false, .. } => discovery::group_list(set),
        Document::Group(group) => discovery::group(set, group),
        Document::Resources { group, version } => discovery::resource_list(set, group, version),
        Document::Bundle(filter) => bundle::build(set, filter),
        Document::JsonSchema { group, version, kind } => {
            json_schema::build(set, group, version, kind).unwrap_or_default()
        }
    }
}

fn encode_whole(set: &ApiSet, document: &Document, encoding: Encoding) -> io::Result<Bytes> {
    let value = Value::from(whole(set, document));
    let mut bytes = match (encoding.format, document) {
        (Format::Json, _) => json::to_vec(&value),
        (Format::IndentedJson, _) => serde_json::to_vec_pretty(&value)?,
        (Format::Yaml, _) => serde_saphyr::to_string(&value).map_err(io::Error::other)?.into_bytes(),
        (Format::Protobuf, Document::V3(_)) => protobuf_of(&value, protobuf::v3::document),
        (Format::Protobuf, _) => protobuf_of(&value, protobuf::discovery::document),
    };
    if encoding.gzip {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(&bytes)?;
        bytes = encoder.finish()?;
    }
    Ok(bytes.into_boxed_slice().into())
}
