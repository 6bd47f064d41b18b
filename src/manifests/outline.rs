//! Where each field of a document is written, and the words that kubectl reads otherwise than the parser here.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span};

use super::parse::Written;
use crate::gocompat::go::is_match;
use crate::schema::structural::{FieldPath, Step};

/// More than the parser of the values takes.
const MAX_DEPTH: usize = 200;

#[derive(Default)]
struct Node {
    /// Of its key, if it has one.
    line: usize,
    fields: HashMap<String, Node>,
    items: Vec<Node>,
}

struct OddKey {
    line: usize,
    key: String,
}

#[derive(Default)]
pub struct Outline {
    root: Node,
    lines_before: usize,
    repeated: Vec<OddKey>,
    booleans: Vec<OddKey>,
    /// Where each of those keys and each such value stands, in characters, and what kubectl takes it for.
    respellings: Vec<(Range<usize>, String)>,
}

type Events<'a, 'text> = &'a mut dyn Iterator<Item = (Event<'text>, Span)>;

impl Outline {
    /// Of as much as can be parsed.
    pub fn of(written: Written) -> Self {
        let mut outline = Self { lines_before: written.lines_before, ..Self::default() };
        let is_structure = |(event, _): &(Event, Span)| event.is_node() || is_end(event);
        let mut events = Parser::new_from_str(written.text).map_while(Result::ok).filter(is_structure);
        if let Some(first) = events.next() {
            outline.root = outline.node(first, &mut events, 0);
        }
        outline
    }

    fn node<'text>(&mut self, (event, span): (Event<'text>, Span), events: Events<'_, 'text>, depth: usize) -> Node {
        let mut node = Node { line: self.lines_before + span.start.line(), ..Node::default() };
        if let Some((value, ScalarStyle::Plain { .. })) = event.scalar().filter(|_| event.tag().is_none()) {
            self.respellings.extend(respelt(value).map(|meant| (span.start.index()..span.end.index(), meant)));
        }
        let is_map = matches!(event, Event::MappingStart { .. });
        if depth == MAX_DEPTH || !(is_map || matches!(event, Event::SequenceStart { .. })) {
            return node;
        }
        while let Some(next) = events.next().filter(|(event, _)| !is_end(event)) {
            if !is_map {
                node.items.push(self.node(next, events, depth + 1));
                continue;
            }
            let (key, style) =
                next.0.scalar().map_or((String::new(), None), |(key, style)| (key.to_owned(), Some(style)));
            let extent = next.1.start.index()..next.1.end.index();
            let line = self.node(next, events, depth + 1).line;
            let odd = || OddKey { line, key: key.clone() };
            if let (Some(ScalarStyle::Plain { .. }), Some(truth)) =
                (style, truth_of(&key).filter(|truth| *truth != key))
            {
                self.respellings.push((extent, truth.to_owned()));
                self.booleans.push(odd());
            }
            if key != "<<" && node.fields.contains_key(&key) {
                self.repeated.push(odd());
            }
            let value = events.next().map(|value| self.node(value, events, depth + 1)).unwrap_or_default();
            node.fields.insert(key, Node { line, ..value });
        }
        node
    }

    /// For the object that starts at `start`. A field that is not written gets the line of the nearest above it.
    pub fn line_of(&self, start: usize, path: &FieldPath) -> usize {
        let items = self.root.fields.get("items").map_or(&[][..], |list| &list.items);
        let item = items.binary_search_by_key(&start, |item| item.line).ok().filter(|_| start > self.root.line);
        let mut node = item.map_or(&self.root, |position| &items[position]);
        let mut line = start;
        for step in &path.0 {
            let child = match step {
                Step::Field(name) => node.fields.get(name),
                Step::Index(index) => node.items.get(*index),
                Step::Each => None,
            };
            let Some(child) = child else { break };
            node = child;
            line = child.line;
        }
        line
    }

    pub fn repeated_keys(&self) -> impl Iterator<Item = (usize, String)> {
        let warning =
            |odd: &OddKey| (odd.line, format!("warning: the key {:?} is repeated, and the last one counts", odd.key));
        self.repeated.iter().map(warning)
    }

    pub fn boolean_keys(&self) -> impl Iterator<Item = (usize, String)> {
        self.booleans.iter().map(|OddKey { line, key, .. }| {
            let truth = truth_of(key).unwrap_or_default();
            (*line, format!("kubectl reads the key `{key}` as a boolean, and sends \"{truth}\": put it in quotes"))
        })
    }

    /// The text with those words as kubectl sends them. Every line stays where it is.
    pub fn as_kubectl_reads<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.respellings.is_empty() {
            return text.into();
        }
        let mut letters = text.chars();
        let mut position = 0;
        let mut rewritten = String::with_capacity(text.len());
        for (extent, meant) in &self.respellings {
            rewritten.extend(letters.by_ref().take(extent.start.saturating_sub(position)));
            rewritten += meant;
            letters.nth(extent.len().saturating_sub(1));
            position = extent.end;
        }
        rewritten.extend(letters);
        rewritten.into()
    }
}

fn is_end(event: &Event) -> bool {
    matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. })
}

fn truth_of(key: &str) -> Option<&'static str> {
    match key {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some("true"),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some("false"),
        _ => None,
    }
}

/// To kubectl, digits such as 0189 are a number though no octal one, and a number too large to hold is a string.
fn respelt(plain: &str) -> Option<String> {
    if is_match!(plain, r"^[-+]?0[0-9]*[89][0-9]*$") {
        let sign = if plain.starts_with('-') { "-" } else { "" };
        return Some(format!("{sign}{}", plain.trim_start_matches(['-', '+', '0'])));
    }
    let is_too_large = is_match!(plain, r"^[0-9]+[eE][0-9]+$") && plain.parse().is_ok_and(f64::is_infinite);
    is_too_large.then(|| format!("'{plain}'"))
}

fn may_have_odd_number(text: &str) -> bool {
    is_match!(text, r"[ \[,][-+]?(0[0-9]*[89][0-9]*|[0-9]+[eE][0-9]{3,})([\s,\]}:]|$)")
}

/// Far quicker than an outline, which only a few documents need.
pub fn may_have_boolean_key(text: &str) -> bool {
    is_match!(
        text,
        r"(?m)(^[ \t-]*|[{,]\s*)([yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF|True|TRUE|False|FALSE)[ \t]*:"
    )
}

/// Calls `read` for each document of a text, with those words as kubectl sends them.
pub fn for_each_as_kubectl_reads(
    text: &str,
    warn: &mut dyn FnMut(usize, String),
    mut read: impl FnMut(Written, usize),
) {
    for (lines_before, first_line, text) in super::parse::split(text) {
        let written = Written { text, lines_before, ..Written::default() };
        let may_be_misread = may_have_boolean_key(text) || may_have_odd_number(text);
        let outline = if may_be_misread { Outline::of(written) } else { Outline::default() };
        outline.boolean_keys().for_each(|(line, message)| warn(line, format!("warning: {message}")));
        read(Written { text: &outline.as_kubectl_reads(text), ..written }, first_line);
    }
}
