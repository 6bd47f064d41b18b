//! Splits YAML into documents, and converts a document to JSON.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::outline::Document;
use crate::model::definition::MAX_OBJECT_BYTES;
use crate::openapi::json::{Object, to_string};
use crate::util::text::{self, YamlError};

/// One document of a YAML stream.
pub struct DocumentText<'a> {
    pub text: &'a str,
    pub lines_before: usize,
    /// The text after the `---`, directives and comments that it starts with.
    pub content: &'a str,
    pub content_line: usize,
}

/// Leaves out documents that have no content.
pub fn split(text: &str) -> Vec<DocumentText<'_>> {
    let mut parts = Vec::new();
    let (mut start, mut offset, mut lines_before) = (0, 0, 0);
    let mut content_start = None;
    let part = |start, end, lines_before, (content, content_line)| DocumentText {
        text: &text[start..end],
        lines_before,
        content: &text[content..end],
        content_line,
    };
    for (index, line) in lines(text).enumerate() {
        let after_marker = line.strip_prefix("---").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        // A directive belongs to the document after it.
        if after_marker.is_some() && (content_start.is_some() || !text[start..offset].contains("%YAML")) {
            parts.extend(content_start.take().map(|content| part(start, offset, lines_before, content)));
            (start, lines_before) = (offset, index);
        }
        offset += line.len();
        if content_start.is_none() {
            let content = after_marker.unwrap_or(line).trim_start();
            if !content.is_empty() && !content.starts_with(['#', '%']) && content.trim_end() != "..." {
                content_start = Some((offset - content.len(), index + 1));
            }
        }
    }
    parts.extend(content_start.map(|content| part(start, offset, lines_before, content)));
    parts
}

/// Each line keeps its ending, which in YAML is LF, CRLF or a lone CR.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let ending = memchr::memchr2(b'\r', b'\n', rest.as_bytes());
        let length = ending.map_or(rest.len(), |at| at + if rest[at..].starts_with("\r\n") { 2 } else { 1 });
        let line;
        (line, rest) = rest.split_at(length);
        (length > 0).then_some(line)
    })
}

pub enum Converted {
    Value(String),
    /// `kind` is that of the items, each of which comes with its line.
    List {
        api_version: String,
        kind: String,
        items: Vec<(usize, String)>,
    },
    TooLarge,
    Invalid {
        line: usize,
        cause: String,
    },
}

pub fn to_json(document: &Document) -> Converted {
    if has_too_large_object(document.text) {
        return Converted::TooLarge;
    }
    let invalid = |YamlError { line, cause, .. }| Converted::Invalid {
        line: document.lines_before + line,
        cause: format!("invalid YAML: {cause}{}", template_hint(document.text, line)),
    };
    let as_one_value = || deserialize::<Value>(document).map(|value| Converted::Value(to_string(&value)));
    let (fields, items) = match deserialize::<Option<ListOrObject>>(document) {
        Ok(Some(ListOrObject { fields, items: Some(items) })) => (fields, items),
        Ok(object) => return Converted::Value(to_string(&object.map(|object| object.fields))),
        // Valid YAML of another shape may be another program's file, or an object whose `items` is not a list.
        Err(error) if document.text.len() <= MAX_OBJECT_BYTES => {
            return as_one_value().unwrap_or_else(|_| invalid(error));
        }
        Err(error) => return invalid(error),
    };
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|key| fields.get(key).and_then(Value::as_str).unwrap_or_default());
    let items = items.into_iter().map(|item| (document.lines_before + item.referenced.line() as usize, item.value.0));
    let has_name = fields.get("metadata").is_some_and(|it| it.get("name").or(it.get("generateName")).is_some());
    match kind.strip_suffix("List").filter(|item_kind| item_kind.is_empty() || !has_name) {
        Some(kind) => Converted::List { api_version: api_version.into(), kind: kind.into(), items: items.collect() },
        None if items.map(|(_, json)| json.len()).sum::<usize>() > MAX_OBJECT_BYTES => Converted::TooLarge,
        None => as_one_value().unwrap_or_else(invalid),
    }
}

/// Estimates from the text, without indentation and comments, so that such an object is never parsed.
fn has_too_large_object(yaml: &str) -> bool {
    if yaml.len() <= MAX_OBJECT_BYTES {
        return false;
    }
    let mut list = lines(yaml).skip_while(|line| !line.trim_start_matches(['"', '\'']).starts_with("items"));
    let item_start = list
        .find(|line| line.trim_start().starts_with(['-', '{']))
        .and_then(|line| line.split_inclusive(['-', '{']).next());
    let mut object_len = 0;
    lines(yaml).filter(|line| !line.trim_start().starts_with('#')).any(|line| {
        if item_start.is_some_and(|start| line.starts_with(start)) {
            object_len = 0;
        }
        object_len += line.trim().len();
        object_len > MAX_OBJECT_BYTES
    })
}

fn deserialize<T: DeserializeOwned>(document: &Document) -> Result<T, YamlError> {
    match text::from_yaml(document.text) {
        Err(error) if error.is_repeated_key => {
            document.found_repeated_key();
            text::from_yaml_with(document.text, DuplicateKeyPolicy::LastWins)
        }
        parsed => parsed,
    }
}

fn template_hint(document: &str, error_line: usize) -> &'static str {
    let is_template = |(index, line): (usize, &str)| {
        line.trim_start().starts_with("{{") || (index + 1 == error_line && line.contains("{{"))
    };
    if lines(document).enumerate().any(is_template) {
        "; this looks like an unrendered Helm template, which `helm template` turns into manifests"
    } else {
        ""
    }
}

/// A map whose `items` are converted one by one, so that a long list is never held as one tree.
#[derive(Default)]
struct ListOrObject {
    fields: Object,
    items: Option<Vec<Spanned<CompactJson>>>,
}

#[derive(Deserialize)]
#[serde(from = "Value")]
struct CompactJson(String);

impl From<Value> for CompactJson {
    fn from(value: Value) -> Self {
        Self(to_string(&value))
    }
}

impl<'de> Deserialize<'de> for ListOrObject {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for ListOrObject {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                self.items = Some(map.next_value::<Option<_>>()?.unwrap_or_default());
            } else {
                self.fields.insert(key, map.next_value()?);
            }
        }
        Ok(self)
    }
}
