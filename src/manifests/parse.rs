//! Parses text into objects, each as JSON with its line. An error affects only its own document.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::outline::Document;
use super::yaml::{self, Converted};
use crate::model::definition::MAX_OBJECT_BYTES;
use crate::schema::validation;

const MAX_LIST_DEPTH: usize = 8;

pub enum Item<'a> {
    Object(Manifest<'a>),
    /// Valid JSON or YAML that is not for Kubernetes, such as another program's settings.
    Other,
    Warning(String),
    Error(String),
}

#[derive(Clone, Copy)]
pub struct Manifest<'a> {
    /// Empty if the object has none, as is `kind`.
    pub api_version: &'a str,
    pub kind: &'a str,
    pub json: &'a str,
    /// The text that it was read from. The items of a YAML list share one document.
    pub document: &'a Document<'a>,
}

impl Manifest<'_> {
    /// The object as kubectl would send it.
    pub fn value(&self) -> serde_json::Result<Value> {
        let mut has_repeated_key = false;
        let mut object = validation::parse(self.json, &mut has_repeated_key)?;
        if has_repeated_key {
            self.document.found_repeated_key();
        }
        // The items of a typed list need not repeat these.
        for (field, value) in [("apiVersion", self.api_version), ("kind", self.kind)] {
            if object[field].is_null() && !value.is_empty() && !self.kind.is_empty() {
                object[field] = value.into();
            }
        }
        Ok(object)
    }
}

/// How to read an unquoted YAML key such as `y` or `on`.
#[derive(Clone, Copy, PartialEq)]
pub enum BooleanKeys {
    AsWritten,
    /// As `true` or `false`, with a warning.
    AsKubectl,
}

type Sink<'s> = &'s mut dyn FnMut(usize, Item);

/// Calls `sink` with each item of `text` and its line. `text` is the part of `file` that follows `lines_before` lines.
pub fn parse(file: &Path, text: &str, lines_before: usize, keys: BooleanKeys, sink: Sink) {
    let is_named_json = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    for part in yaml::split(text) {
        let line = lines_before + part.content_line;
        // The YAML parser would read JSON too, but slowly, and not several values in a row.
        let json = part.content.starts_with(['{', '[']).then(|| JsonValues::of(part.content));
        match json.filter(|json| is_named_json || json.error.is_none() || json.values.len() > 1) {
            Some(json) => json.visit(line, sink),
            None => parse_yaml(&Document::new(part.text, lines_before + part.lines_before), line, keys, sink),
        }
    }
}

fn parse_yaml(original: &Document, line: usize, keys: BooleanKeys, sink: Sink) {
    let text = original.as_kubectl_reads(keys == BooleanKeys::AsKubectl);
    let document = Document::new(&text, original.lines_before);
    let parent = Parent { document: Some(&document), ..Parent::default() };
    match yaml::to_json(&document) {
        Converted::Value(json) => visit(&json, parent, &mut |_| line, sink),
        Converted::List { api_version, kind, items } => {
            let parent = Parent { api_version: &api_version, kind: &kind, depth: 1, ..parent };
            items.iter().for_each(|(line, json)| visit(json, parent, &mut |_| *line, sink));
        }
        Converted::TooLarge => sink(line, too_large()),
        Converted::Invalid { line, cause } => sink(line, Item::Error(cause)),
    }
    if keys == BooleanKeys::AsKubectl {
        for (line, message) in original.take_boolean_keys() {
            sink(line, Item::Warning(format!("warning: {message}")));
        }
    }
}

/// The values of a JSON stream, up to its first error.
struct JsonValues<'a> {
    text: &'a str,
    values: Vec<&'a RawValue>,
    error: Option<serde_json::Error>,
}

impl<'a> JsonValues<'a> {
    fn of(text: &'a str) -> Self {
        let mut error = None;
        let mut stream = serde_json::Deserializer::from_str(text).into_iter();
        let values = stream.by_ref().map_while(|value| value.map_err(|cause| error = Some(cause)).ok()).collect();
        // YAML's comments may follow.
        error.take_if(|_| text.get(stream.byte_offset()..).is_some_and(|rest| yaml::split(rest).is_empty()));
        Self { text, values, error }
    }

    fn visit(self, first_line: usize, sink: Sink) {
        let (mut counted, mut line) = (0, first_line);
        let mut line_of = |part: &str| {
            let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
            line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[counted..offset]).count();
            counted = offset;
            line
        };
        for value in &self.values {
            visit(value.get(), Parent::default(), &mut line_of, sink);
        }
        if let Some(error) = self.error {
            // The message's own position counts from the start of `text`, which may not be that of the file.
            let position = format!(" at line {} column", error.line());
            let cause = error.to_string().replace(&position, " at column");
            sink(first_line + error.line().saturating_sub(1), Item::Error(format!("invalid JSON: {cause}")));
        }
    }
}

/// The fields that tell a Kubernetes object or list from other JSON.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Header<'a> {
    #[serde(borrow)]
    api_version: Option<&'a RawValue>,
    #[serde(borrow)]
    kind: Option<&'a RawValue>,
    /// Go writes an empty list as `null`, which is not the same as no `items`.
    #[serde(borrow, deserialize_with = "even_if_null")]
    items: Option<&'a RawValue>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    spec: Option<IgnoredAny>,
    /// Only a reference to an object has its name here.
    name: Option<IgnoredAny>,
}

fn even_if_null<'a, D: Deserializer<'a>>(input: D) -> Result<Option<&'a RawValue>, D::Error> {
    <&RawValue>::deserialize(input).map(Some)
}

impl Header<'_> {
    fn object_field_count(&self) -> usize {
        let fields = [self.api_version.is_some(), self.kind.is_some(), self.metadata.is_some(), self.spec.is_some()];
        fields.into_iter().filter(|is_present| *is_present).count()
    }

    /// A list has no name, so an `AllowList` with a name is an object of that kind.
    fn has_name(&self) -> bool {
        let fields =
            self.metadata.and_then(|json| serde_json::from_str::<BTreeMap<String, IgnoredAny>>(json.get()).ok());
        fields.is_some_and(|fields| fields.contains_key("name") || fields.contains_key("generateName"))
    }
}

/// What a value takes from the list and the document that it is in.
#[derive(Clone, Copy, Default)]
struct Parent<'a> {
    api_version: &'a str,
    /// The items' kind, such as `APIBinding` in an `APIBindingList`.
    kind: &'a str,
    depth: usize,
    /// `None` while the value is a slice of the file's own text, and so is its own document.
    document: Option<&'a Document<'a>>,
}

/// Calls `sink` for `json` or, if it is a list, for its items. `line_of` gives the line of a slice of `json`.
fn visit(json: &str, parent: Parent, line_of: &mut dyn FnMut(&str) -> usize, sink: Sink) {
    if json == "null" {
        return;
    }
    let line = line_of(json);
    if has_objects(json) {
        let cause = "is a bare list, which kubectl refuses: make each object a document, or the items of a List";
        return sink(line, Item::Error(cause.into()));
    }
    if !json.starts_with('{') {
        return sink(line, Item::Other);
    }
    let own_document = Document::new(json, line - 1);
    let document = parent.document.unwrap_or(&own_document);
    // Only a repeated key can fail here. The last one counts, as it does for kubectl.
    let Ok(header) = serde_json::from_str::<Header>(json) else {
        document.found_repeated_key();
        let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json);
        return match fields.and_then(|fields| serde_json::to_string(&fields)) {
            Ok(json) => visit(&json, Parent { document: Some(document), ..parent }, &mut |_| line, sink),
            Err(error) => sink(line, Item::Error(format!("invalid JSON: {error}"))),
        };
    };
    let [api_version, kind] = [header.api_version, header.kind].map(string);
    let api_version = api_version.as_deref().unwrap_or(parent.api_version);
    let kind = kind.as_deref().unwrap_or(parent.kind);
    let item_kind = kind.strip_suffix("List").filter(|item_kind| item_kind.is_empty() || !header.has_name());
    let item = match (item_kind, header.items.map(RawValue::get)) {
        (Some(_), Some(_)) if parent.depth == MAX_LIST_DEPTH => {
            Item::Error(format!("lists are nested more than {MAX_LIST_DEPTH} deep"))
        }
        (Some(kind), Some(items)) => match serde_json::from_str::<Option<Vec<&RawValue>>>(items) {
            Ok(items) => {
                let parent = Parent { api_version, kind, depth: parent.depth + 1, ..parent };
                return items.iter().flatten().for_each(|item| visit(item.get(), parent, line_of, sink));
            }
            Err(_) => Item::Error("`items` must be a list".into()),
        },
        (Some(item_kind), None) if item_kind.is_empty() || !api_version.is_empty() => {
            Item::Error(format!("a {kind} has no `items`"))
        }
        (None, Some(items)) if !header.has_name() && has_objects(items) => Item::Error(match kind {
            "" => "has `items` but no `kind`: the list may have been cut off".into(),
            _ => format!("has `items`, but its kind is {kind} and not List"),
        }),
        _ if kind.is_empty() && header.object_field_count() == 0 => Item::Other,
        _ if json.len() > MAX_OBJECT_BYTES && compact_len(json) > MAX_OBJECT_BYTES => too_large(),
        _ => Item::Object(Manifest { api_version, kind, json, document }),
    };
    sink(line, item);
}

fn string(json: Option<&RawValue>) -> Option<String> {
    serde_json::from_str(json?.get()).ok().filter(|text: &String| !text.is_empty())
}

/// Whether `json` is an array with a Kubernetes object in it. A `kind` alone, as an RBAC subject has, is not enough.
fn has_objects(json: &str) -> bool {
    let is_object = |item: &&RawValue| {
        let json = item.get();
        json.starts_with('{')
            && serde_json::from_str::<Header>(json).is_ok_and(|it| it.object_field_count() > 1 && it.name.is_none())
    };
    json.starts_with('[') && serde_json::from_str::<Vec<&RawValue>>(json).is_ok_and(|items| items.iter().any(is_object))
}

/// The length without the white space between tokens. Parsing would take up to 80 times the length in memory.
fn compact_len(json: &str) -> usize {
    json.len() - validation::bytes_outside_strings(json).filter(u8::is_ascii_whitespace).count()
}

fn too_large() -> Item<'static> {
    Item::Error(format!("the object is larger than the limit of {} MiB", MAX_OBJECT_BYTES >> 20))
}
