//! Splits the text of a file into objects, each as JSON with its line. A fault costs only its own document.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use crate::model::definition::MAX_DEFINITION_BYTES;
use crate::openapi::json::{Object, to_string};
use crate::util::text::{self, YamlError};

/// One object, or with `Err` why a document cannot be read.
pub type Found<'a> = Result<Manifest<'a>, String>;
type Sink<'s> = &'s mut dyn FnMut(usize, Found);

#[derive(Clone, Copy)]
pub struct Manifest<'a> {
    /// Empty if it has none, as is `kind`.
    pub api_version: &'a str,
    pub kind: &'a str,
    pub json: &'a str,
    pub written: Written<'a>,
}

/// The text that an object was read from. In YAML, that of an item is its whole list.
#[derive(Clone, Copy, Default)]
pub struct Written<'a> {
    pub text: &'a str,
    pub lines_before: usize,
    /// ParsedObject it has come across one. In JSON, only some are seen.
    pub has_repeated_key: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Header<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

/// What the items of a typed list, such as an `APIBindingList`, need not repeat.
#[derive(Clone, Copy, Default)]
struct Inherited<'a> {
    api_version: &'a str,
    kind: &'a str,
    depth: usize,
    /// `None` while each object is a part of the file's own text.
    written: Option<Written<'a>>,
}

/// Calls `found` for `json` or, if it is a list, for its items. `line_of` tells where a part of it starts.
fn visit(json: &str, inherited: Inherited, line_of: &mut dyn FnMut(&str) -> usize, found: Sink) {
    const MAX_LIST_DEPTH: usize = 8;
    if json == "null" {
        return;
    }
    let line = line_of(json);
    let own_text = Written { text: json, lines_before: line - 1, has_repeated_key: false };
    let written = inherited.written.unwrap_or(own_text);
    if !json.starts_with('{') {
        return found(line, Ok(Manifest { api_version: "", kind: "", json, written }));
    }
    let header = match serde_json::from_str::<Header>(json) {
        Ok(header) => header,
        Err(error) if is_repeated_key(&error.to_string()) => {
            let written = Some(Written { has_repeated_key: true, ..written });
            return match without_repeated_keys(json) {
                Ok(json) => visit(&json, Inherited { written, ..inherited }, &mut |_| line, found),
                Err(cause) => found(line, Err(cause)),
            };
        }
        Err(_) => return found(line, Ok(Manifest { api_version: "", kind: "", json, written })),
    };
    let api_version = if header.api_version.is_empty() { inherited.api_version } else { &header.api_version };
    let kind = if header.kind.is_empty() { inherited.kind } else { &header.kind };
    let Some((kind, items)) = kind.strip_suffix("List").zip(header.items) else {
        return found(line, Ok(Manifest { api_version, kind, json, written }));
    };
    match serde_json::from_str::<Vec<&RawValue>>(items.get()) {
        _ if inherited.depth == MAX_LIST_DEPTH => {
            found(line, Err(format!("lists are nested more than {MAX_LIST_DEPTH} deep")))
        }
        Ok(items) => {
            let inherited = Inherited { api_version, kind, depth: inherited.depth + 1, ..inherited };
            for item in items {
                visit(item.get(), inherited, line_of, found);
            }
        }
        Err(_) => found(line, Err("`items` must be a list".into())),
    }
}

/// Whether this is why JSON could not be read into a struct.
pub fn is_repeated_key(cause: &str) -> bool {
    cause.contains("duplicate field `")
}

/// The last one counts, as it does for kubectl.
pub fn without_repeated_keys(json: &str) -> Result<String, String> {
    serde_json::from_str::<Value>(json).map(|value| to_string(&value)).map_err(|error| format!("invalid JSON: {error}"))
}

/// YAML would read JSON too, but slowly, and not several values in a row.
pub fn is_json(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    text.trim_start().starts_with('{') && values.all(|value| value.is_ok())
}

pub fn json(text: &str, found: Sink) {
    let mut counted = 0;
    let mut line = 1;
    let mut line_of = |part: &str| {
        let offset = part.as_ptr().addr() - text.as_ptr().addr();
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..offset]).count();
        counted = offset;
        line
    };
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        match document {
            Ok(document) => visit(document.get(), Inherited::default(), &mut line_of, found),
            Err(error) => found(error.line(), Err(format!("invalid JSON: {error}"))),
        }
    }
}

pub fn yaml(text: &str, found: Sink) {
    for (lines_before, first_line, text) in split(text) {
        yaml_document(Written { text, lines_before, ..Written::default() }, first_line, found);
    }
}

pub fn yaml_document(mut written: Written, first_line: usize, found: Sink) {
    let Written { text: document, lines_before, .. } = written;
    let is_small = document.len() <= MAX_DEFINITION_BYTES;
    if !is_small && !lines(document).any(|line| line.starts_with("items:") || line.contains("\"items\"")) {
        let cause = format!("the document is larger than the limit of {} MiB", MAX_DEFINITION_BYTES >> 20);
        return found(first_line, Err(cause));
    }
    let parsed = parse::<Option<YamlDocument>>(&mut written);
    let whole = |written| Inherited { written: Some(written), ..Inherited::default() };
    match parsed {
        Ok(Some(YamlDocument { rest, items })) => {
            let [api_version, kind] =
                ["apiVersion", "kind"].map(|key| rest.get(key).and_then(Value::as_str).unwrap_or_default());
            match (kind.strip_suffix("List"), items) {
                (Some(kind), Some(items)) => {
                    for item in items {
                        let line = lines_before + item.referenced.line() as usize;
                        let inherited = Inherited { api_version, kind, depth: 1, written: Some(written) };
                        visit(&item.value.0, inherited, &mut |_| line, found);
                    }
                }
                (_, None) => visit(&to_string(&rest), whole(written), &mut |_| first_line, found),
                (None, Some(_)) => {
                    let object = parse::<Value>(&mut written).unwrap_or_default();
                    visit(&to_string(&object), whole(written), &mut |_| first_line, found);
                }
            }
        }
        Ok(None) => {}
        // Valid YAML of another shape may be another program's file, or an object with `items` of its own.
        Err(_) if is_small && let Ok(other) = parse::<Value>(&mut written) => {
            visit(&to_string(&other), whole(written), &mut |_| first_line, found);
        }
        Err(YamlError { line, cause, .. }) => {
            found(lines_before + line, Err(format!("invalid YAML: {cause}{}", template_hint(document, line))));
        }
    }
}

fn parse<T: DeserializeOwned>(written: &mut Written) -> Result<T, YamlError> {
    match text::from_yaml(written.text) {
        Err(error) if error.is_repeated_key => {
            written.has_repeated_key = true;
            text::from_yaml_with(written.text, DuplicateKeyPolicy::LastWins)
        }
        parsed => parsed,
    }
}

fn template_hint(document: &str, faulty_line: usize) -> &'static str {
    let is_template = |(index, line): (usize, &str)| {
        line.trim_start().starts_with("{{") || (index + 1 == faulty_line && line.contains("{{"))
    };
    if lines(document).enumerate().any(is_template) {
        "; this looks like an unrendered Helm template, which `helm template` turns into manifests"
    } else {
        ""
    }
}

/// Each document that has content: the number of lines before it, the line where its content starts, and its text.
pub fn split(text: &str) -> Vec<(usize, usize, &str)> {
    let mut documents = Vec::new();
    let mut start = 0;
    let mut offset = 0;
    let mut lines_before = 0;
    let mut content_line = None;
    for (index, line) in lines(text).enumerate() {
        let after_marker = line.strip_prefix("---").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        // A directive belongs to the document after it.
        if after_marker.is_some() && (content_line.is_some() || !text[start..offset].contains("%YAML")) {
            documents.extend(content_line.take().map(|line| (lines_before, line, &text[start..offset])));
            start = offset;
            lines_before = index;
        }
        if content_line.is_none() {
            let content = after_marker.unwrap_or(line).trim();
            if !content.is_empty() && !content.starts_with(['#', '%']) && content != "..." {
                content_line = Some(index + 1);
            }
        }
        offset += line.len();
    }
    documents.extend(content_line.map(|line| (lines_before, line, &text[start..])));
    documents
}

/// With their endings, which in YAML are LF, CRLF or a lone CR.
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

/// A map whose `items` are compacted one by one, so that a long list is never held as one tree.
struct YamlDocument {
    rest: Object,
    items: Option<Vec<Spanned<Compact>>>,
}

#[derive(Deserialize)]
#[serde(from = "Value")]
struct Compact(String);

impl From<Value> for Compact {
    fn from(value: Value) -> Self {
        Self(to_string(&value))
    }
}

impl<'de> Deserialize<'de> for YamlDocument {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(YamlDocument { rest: Object::new(), items: None })
    }
}

impl<'de> Visitor<'de> for YamlDocument {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                self.items = Some(map.next_value::<Option<_>>()?.unwrap_or_default());
            } else {
                self.rest.insert(key, map.next_value()?);
            }
        }
        Ok(self)
    }
}
