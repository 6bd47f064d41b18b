//! Merges the watch events of several endpoints. Bookmarks carry each endpoint's resource version.

use std::borrow::Cow;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::versions::{EndpointId, Versions};
use crate::model::status::Status;
use crate::openapi::json::{self, text};

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";
const INVALID_EVENT: &str = "it sent an invalid watch event";
/// Several times etcd's limit on an object's size.
const MAX_EVENT_BYTES: usize = 16 << 20;

/// Splits a watch's body into lines. An API server writes one event on each line.
#[derive(Default)]
pub struct LineReader {
    unread: Bytes,
    /// The start of a line that began in an earlier chunk.
    partial: Vec<u8>,
}

impl LineReader {
    /// Call this only after `next_line` has returned `None`.
    pub fn push(&mut self, chunk: Bytes) {
        self.unread = chunk;
    }

    pub fn next_line(&mut self) -> anyhow::Result<Option<Bytes>> {
        let newline = memchr::memchr(b'\n', &self.unread);
        let piece = match newline {
            Some(position) => self.unread.split_to(position + 1),
            None => std::mem::take(&mut self.unread),
        };
        if newline.is_some() && self.partial.is_empty() {
            return Ok(Some(piece));
        }
        let size = self.partial.len() + piece.len();
        ensure!(size <= MAX_EVENT_BYTES, "one of its events is larger than {MAX_EVENT_BYTES} bytes");
        self.partial.extend_from_slice(&piece);
        Ok(newline.map(|_| std::mem::take(&mut self.partial).into()))
    }

    /// The memory taken by a line that has not ended yet.
    pub fn partial_bytes(&self) -> usize {
        if self.partial.is_empty() { 0 } else { self.partial.capacity() }
    }
}

/// What a watch begins with.
pub enum Start {
    /// The events after these versions.
    After(Versions),
    /// An ADDED event for each existing object. They are unordered, and nothing marks the last.
    CurrentObjects,
    /// The same, followed by an `initial-events-end` bookmark.
    CurrentObjectsAndBookmark,
}

/// The `apiVersion` and `kind` for bookmarks, which must have the type that the client expects.
#[derive(Clone, Default)]
pub struct ObjectType {
    pub api_version: String,
    pub kind: String,
}

#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(skip)]
    line: &'a [u8],
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow)]
    object: EventObject<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventObject<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    #[serde(borrow)]
    annotations: Option<Annotations<'a>>,
}

#[derive(Deserialize)]
struct Annotations<'a> {
    #[serde(borrow, default, rename = "kcp.io/cluster")]
    cluster: Cow<'a, str>,
}

impl<'a> Event<'a> {
    /// `None` for a blank line.
    pub fn parse(line: &'a [u8]) -> anyhow::Result<Option<Self>> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { line, ..serde_json::from_slice(line).context(INVALID_EVENT)? }))
    }

    pub fn is_deletion(&self) -> bool {
        self.r#type == "DELETED"
    }

    /// The workspace that the event's object is in.
    pub fn cluster(&self) -> Option<&str> {
        let cluster = self.object.metadata.annotations.as_ref()?.cluster.as_ref();
        (self.r#type != "BOOKMARK" && !cluster.is_empty()).then_some(cluster)
    }
}

pub struct EventMerger {
    endpoints: Vec<EndpointId>,
    /// An endpoint gets an entry when its initial events have ended.
    versions: Versions,
    allows_bookmarks: bool,
    needs_initial_events_end: bool,
    object_type: ObjectType,
    batch: Vec<u8>,
    needs_bookmark: bool,
}

impl EventMerger {
    /// Bookmarks use `object_type` until an event shows the actual type.
    pub fn new(endpoints: Vec<EndpointId>, start: Start, allows_bookmarks: bool, object_type: ObjectType) -> Self {
        let needs_initial_events_end = matches!(start, Start::CurrentObjectsAndBookmark);
        let versions = match start {
            Start::After(versions) => versions,
            Start::CurrentObjects | Start::CurrentObjectsAndBookmark => Versions::default(),
        };
        Self {
            endpoints,
            versions,
            allows_bookmarks,
            needs_initial_events_end,
            object_type,
            batch: Vec::new(),
            needs_bookmark: needs_initial_events_end,
        }
    }

    /// Adds an event from the endpoint at `index` to the batch. For an ERROR event, returns its Status instead.
    pub fn add(&mut self, index: usize, Event { line, r#type, object }: Event) -> anyhow::Result<Option<Value>> {
        let endpoint = &self.endpoints[index];
        let has_version = self.versions.get(endpoint).is_some();
        let advances_version = match r#type.as_ref() {
            "ERROR" => return Ok(Some(serde_json::from_slice::<Value>(line).context(INVALID_EVENT)?["object"].take())),
            "ADDED" => has_version,
            "MODIFIED" | "DELETED" => has_version || !self.needs_initial_events_end,
            "BOOKMARK" => has_version || !self.needs_initial_events_end || ends_initial_events(line),
            other => bail!("it sent an event of the unknown type {other:?}"),
        };
        if advances_version {
            ensure!(!object.metadata.resource_version.is_empty(), "it sent an event with no resourceVersion");
            self.versions.set(endpoint, &object.metadata.resource_version);
            self.needs_bookmark = true;
        }
        if !object.kind.is_empty() && object.kind != self.object_type.kind {
            self.object_type = ObjectType { api_version: object.api_version.into(), kind: object.kind.into() };
        }
        if r#type != "BOOKMARK" {
            self.batch.extend_from_slice(line);
        }
        Ok(None)
    }

    pub fn batch_size(&self) -> usize {
        self.batch.len()
    }

    /// Ends the batch with a bookmark, because a client resumes from the version of the last event that it received.
    pub fn take_batch(&mut self) -> Bytes {
        if std::mem::take(&mut self.needs_bookmark)
            && self.allows_bookmarks
            && self.versions.covers_exactly(&self.endpoints)
        {
            let bookmark = self.bookmark();
            self.batch.extend(bookmark);
        }
        std::mem::take(&mut self.batch).into()
    }

    fn bookmark(&mut self) -> Vec<u8> {
        let mut metadata = json!({"resourceVersion": self.versions.encode()});
        if std::mem::take(&mut self.needs_initial_events_end) {
            metadata["annotations"] = json!({INITIAL_EVENTS_END: "true"});
        }
        let ObjectType { api_version, kind } = &self.object_type;
        let mut object = json!({"apiVersion": api_version, "kind": kind});
        // A Table has list metadata, which has no annotations, so they go in a row.
        if api_version.starts_with("meta.k8s.io/") && kind == "Table" {
            let row = json!({"apiVersion": api_version, "kind": "PartialObjectMetadata", "metadata": metadata});
            object["rows"] = json!([{"cells": [], "object": row}]);
            metadata = json!({"resourceVersion": metadata["resourceVersion"]});
        }
        object["metadata"] = metadata;
        event("BOOKMARK", &json::to_vec(&object))
    }
}

fn ends_initial_events(bookmark: &[u8]) -> bool {
    let bookmark: Value = serde_json::from_slice(bookmark).unwrap_or_default();
    let object = &bookmark["object"];
    let is_marked = |object: &Value| text(&object["metadata"]["annotations"][INITIAL_EVENTS_END]) == "true";
    is_marked(object) || is_marked(&object["rows"][0]["object"])
}

pub fn error_event(status: &Status) -> Bytes {
    event("ERROR", &status.to_json()).into()
}

fn event(event_type: &str, object: &[u8]) -> Vec<u8> {
    [format!(r#"{{"type":"{event_type}","object":"#).as_bytes(), object, b"}\n"].concat()
}
