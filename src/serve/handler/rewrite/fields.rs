//! Finds the published URLs in a JSON or YAML body and replaces them. Every other byte stays as it is.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_saphyr::Spanned;

use crate::openapi::json;
use crate::util::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Json,
    JsonPatch,
    Yaml,
}

/// The member of a kind's `status` that lists its URLs.
pub fn url_list_of(group: &str, plural: &str) -> Option<&'static str> {
    // A wildcard request names a bound resource as `<plural>:<identity hash>`.
    match (group, plural.split(':').next()?) {
        ("apis.kcp.io", "apiexportendpointslices")
        | ("cache.kcp.io", "cachedresourceendpointslices" | "clustercachedresourceendpointslices") => Some("endpoints"),
        ("apis.kcp.io", "apiexports") | ("tenancy.kcp.io", "workspacetypes") => Some("virtualWorkspaces"),
        _ => None,
    }
}

/// Replaces each URL in `status.<list>` for which `replace` has another. Returns `None` if nothing changes.
///
/// `body` is an object, a list, a Table, a watch event or a patch.
pub fn replace_urls(
    body: &[u8],
    syntax: Syntax,
    list: &str,
    replace: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Vec<u8>>> {
    let body = str::from_utf8(body)?;
    let (mut output, mut copied) = (Vec::new(), 0);
    for FoundUrl { url, span } in find(body, syntax, list)? {
        let Some(new) = replace(&url).filter(|new| *new != url) else { continue };
        // The span of a URL that a YAML alias stands for is the alias's.
        let is_literal =
            |written| syntax != Syntax::Yaml || text::from_yaml::<String>(written).is_ok_and(|it| it == url);
        ensure!(span.start >= copied && body.get(span.clone()).is_some_and(is_literal), "a URL is not written out");
        output.extend_from_slice(&body.as_bytes()[copied..span.start]);
        // A JSON string is a YAML string too.
        output.extend(json::to_vec(&new));
        copied = span.end;
    }
    Ok((copied > 0).then(|| [&output, &body.as_bytes()[copied..]].concat()))
}

struct FoundUrl {
    url: String,
    span: Range<usize>,
}

fn find(body: &str, syntax: Syntax, list: &str) -> anyhow::Result<Vec<FoundUrl>> {
    #[derive(Deserialize)]
    struct Operation<'a> {
        path: String,
        #[serde(borrow)]
        value: Option<&'a RawValue>,
    }

    match syntax {
        Syntax::Json => find_in_json(body, body, Node::Object, list),
        Syntax::Yaml => find_in_yaml(body, list),
        Syntax::JsonPatch => {
            let mut found = Vec::new();
            for Operation { path, value } in serde_json::from_str::<Vec<Operation>>(body)? {
                let node = path.split('/').skip(1).try_fold(Node::Object, |node, step| node.child(step, list));
                if let (Some(node), Some(value)) = (node, value) {
                    found.extend(find_in_json(body, value.get(), node, list)?);
                }
            }
            Ok(found)
        }
    }
}

/// `part` is a slice of `body`, and holds a `node`.
fn find_in_json(body: &str, part: &str, node: Node, list: &str) -> anyhow::Result<Vec<FoundUrl>> {
    let mut urls: Vec<&RawValue> = Vec::new();
    let mut parser = serde_json::Deserializer::from_str(part);
    UrlFinder { node, list, urls: &mut urls }.deserialize(&mut parser)?;
    parser.end()?;
    let locate = |raw: &RawValue| {
        let start = raw.get().as_ptr().addr() - body.as_ptr().addr();
        let url = serde_json::from_str(raw.get()).context("a URL is not a string")?;
        Ok(FoundUrl { url, span: start..start + raw.get().len() })
    };
    urls.into_iter().map(locate).collect()
}

fn find_in_yaml(body: &str, list: &str) -> anyhow::Result<Vec<FoundUrl>> {
    let mut urls: Vec<Spanned<String>> = Vec::new();
    let finder = UrlFinder { node: Node::Object, list, urls: &mut urls };
    text::from_yaml_seed(body, finder).map_err(|error| anyhow!("line {}: {}", error.line, error.cause))?;
    let locate = |Spanned { value: url, referenced, .. }: Spanned<String>| {
        let start = usize::try_from(referenced.span().byte_offset()?).ok()?;
        Some(FoundUrl { url, span: start..start + usize::try_from(referenced.span().byte_len()?).ok()? })
    };
    urls.into_iter().map(|url| locate(url).context("a URL has no position")).collect()
}

/// A value on the way to a URL.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    /// An object, or what holds objects: a list, a Table, its row or an event.
    Object,
    Objects,
    Status,
    Entries,
    Entry,
    Url,
}

impl Node {
    /// `step` is a member's name, or any index.
    fn child(self, step: &str, list: &str) -> Option<Self> {
        match (self, step) {
            (Self::Object, "items" | "rows") => Some(Self::Objects),
            (Self::Object, "object") | (Self::Objects, _) => Some(Self::Object),
            (Self::Object, "status") => Some(Self::Status),
            (Self::Status, _) if step == list => Some(Self::Entries),
            (Self::Entries, _) => Some(Self::Entry),
            (Self::Entry, "url") => Some(Self::Url),
            _ => None,
        }
    }

    fn is_array(self) -> bool {
        matches!(self, Self::Objects | Self::Entries)
    }
}

/// Collects the URLs below `node`, each as a `U` that knows its position. It skips all else without building it.
struct UrlFinder<'a, U> {
    node: Node,
    list: &'a str,
    urls: &'a mut Vec<U>,
}

impl<U> UrlFinder<'_, U> {
    fn child(&mut self, step: &str) -> Option<UrlFinder<'_, U>> {
        Some(UrlFinder { node: self.node.child(step, self.list)?, list: self.list, urls: self.urls })
    }
}

impl<'de, U: Deserialize<'de>> DeserializeSeed<'de> for UrlFinder<'_, U> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.node {
            Node::Url => Option::<U>::deserialize(deserializer).map(|url| self.urls.extend(url)),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de, U: Deserialize<'de>> Visitor<'de> for UrlFinder<'_, U> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.node.is_array() { "an array" } else { "an object" })
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// The `status` of a Status is a string.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        if self.node == Node::Status { Ok(()) } else { Err(E::invalid_type(de::Unexpected::Other("string"), &self)) }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        if !self.node.is_array() {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        }
        while let Some(element) = self.child("-")
            && elements.next_element_seed(element)?.is_some()
        {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        if self.node.is_array() {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }
        while let Some(name) = members.next_key::<String>()? {
            match self.child(&name) {
                Some(member) => members.next_value_seed(member)?,
                None => members.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn replace(body: &str, syntax: Syntax) -> anyhow::Result<String> {
        let replace = |url: &str| url.strip_prefix("old").map(|rest| format!("new{rest}"));
        let replaced = replace_urls(body.as_bytes(), syntax, "endpoints", replace)?;
        Ok(replaced.map_or(body.to_owned(), |replaced| String::from_utf8(replaced).unwrap()))
    }

    /// The same body twice: with `old` in its URLs, and with `new`. Both have `old` everywhere else.
    fn random_bodies(random: &mut fastrand::Rng) -> [Value; 2] {
        let seed = random.u64(..);
        ["old", "new"].map(|start| {
            let random = &mut fastrand::Rng::with_seed(seed);
            let object = |random: &mut fastrand::Rng| {
                let mut entry = |_| {
                    let end =
                        random.choice(["", "://a/b", "é\"\\", " # x", ": y", "\u{1f600} and more words"]).unwrap();
                    json!({"url": format!("{}{end}", random.choice([start, "other"]).unwrap()), "type": "old"})
                };
                let entries = Vec::from_iter((0..3).map(&mut entry));
                let decoy = json!({"endpoints": [{"url": "old"}], "url": "old é"});
                let status = json!({"endpoints": entries[..random.usize(..4)], "virtualWorkspaces": [{"url": "old"}]});
                let status =
                    [status, Value::Null, json!({"endpoints": null})][random.usize(..5).saturating_sub(2)].clone();
                json!({"metadata": {"status": decoy}, "spec": decoy, "status": status})
            };
            let objects = Vec::from_iter((0..3).map(|_| object(random)));
            let table =
                json!({"rows": Vec::from_iter(objects.iter().map(|it| json!({"cells": ["old"], "object": it})))});
            match random.usize(..5) {
                0 => objects[0].clone(),
                1 => json!({"items": objects}),
                2 => json!({"type": "ADDED", "object": objects[0]}),
                3 => json!({"type": "ADDED", "object": table}),
                _ => table,
            }
        })
    }

    #[test]
    fn only_the_urls_change() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let [old, new] = random_bodies(&mut random);
            assert_eq!(replace(&old.to_string(), Syntax::Json).unwrap(), new.to_string());
            assert_eq!(replace(&format!("{old:#}"), Syntax::Json).unwrap(), format!("{new:#}"));
            for yaml in [serde_saphyr::to_string(&old).unwrap(), old.to_string()] {
                let replaced = replace(&yaml, Syntax::Yaml).unwrap_or_else(|error| panic!("{error}: {yaml}"));
                assert_eq!(text::from_yaml::<Value>(&replaced).ok(), Some(new.clone()), "{replaced}");
            }
        }
    }

    #[test]
    fn a_json_patch_is_rewritten_at_every_depth() {
        let patch = |url: &str| {
            let entry = json!({"url": url});
            json!([
                {"op": "test", "path": "/status/endpoints/0/url", "value": url},
                {"op": "add", "path": "/status/endpoints/-", "value": entry},
                {"op": "add", "path": "/status/endpoints", "value": [entry]},
                {"op": "add", "path": "/status", "value": {"endpoints": [entry]}},
                {"op": "add", "path": "", "value": {"status": {"endpoints": [entry]}}},
                {"op": "add", "path": "/metadata/annotations/url", "value": "old"},
                {"op": "remove", "path": "/status/endpoints/0"},
            ])
        };
        assert_eq!(replace(&patch("old").to_string(), Syntax::JsonPatch).unwrap(), patch("new").to_string());
    }

    #[test]
    fn a_body_of_another_shape_is_an_error() {
        assert!(replace(r#"{"kind":"Status","status":"Success"}"#, Syntax::Json).is_ok());
        let misshapen =
            [r#"{"endpoints":{"url":"old"}}"#, r#"{"endpoints":["old"]}"#, r#"{"endpoints":[{"url":1}]}"#, "[]"];
        let others = ["", "<html>", "[]", r#"{"items":[{}"#, "{} {}"].map(String::from);
        for body in misshapen.map(|status| format!(r#"{{"status":{status}}}"#)).into_iter().chain(others) {
            assert!(replace(&body, Syntax::Json).is_err(), "{body}");
        }
        assert!(replace("spec: &url old\nstatus: {endpoints: [{url: *url}]}", Syntax::Yaml).is_err());
    }
}
