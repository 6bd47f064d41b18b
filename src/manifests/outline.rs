//! Finds the line of a field in a document, and the words that kubectl's YAML parser reads differently from ours.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span};

use crate::gocompat::go::is_match;
use crate::schema::structural::{FieldPath, Step};

/// Above the nesting limit of the parser that reads the values.
const MAX_DEPTH: usize = 200;

/// The text of one YAML document or JSON object. It is parsed for its outline at most once, and only if that is needed.
pub struct Document<'a> {
    pub text: &'a str,
    pub lines_before: usize,
    outline: OnceCell<Outline>,
    has_repeated_key: Cell<bool>,
    repeated_keys_taken: Cell<bool>,
    boolean_keys_taken: Cell<bool>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str, lines_before: usize) -> Self {
        let [has_repeated_key, repeated_keys_taken, boolean_keys_taken] = Default::default();
        Self { text, lines_before, outline: OnceCell::new(), has_repeated_key, repeated_keys_taken, boolean_keys_taken }
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(self.text, self.lines_before))
    }

    /// The line of a field in the object that starts on line `start`. A missing field gets the line of its parent.
    pub fn line_of(&self, start: usize, path: &FieldPath) -> usize {
        let root = &self.outline().root;
        let items = root.fields.get("items").map_or(&[][..], |list| &list.items);
        let item = items.binary_search_by_key(&start, |item| item.line).ok().filter(|_| start > root.line);
        let mut node = item.map_or(root, |position| &items[position]);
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

    pub fn found_repeated_key(&self) {
        self.has_repeated_key.set(true);
    }

    /// A warning for each repeated key, with its line. Only one of the document's objects gets them.
    pub fn take_repeated_keys(&self) -> Vec<(usize, String)> {
        if !self.has_repeated_key.get() || self.repeated_keys_taken.replace(true) {
            return Vec::new();
        }
        let warning = |key| format!("warning: the key {key:?} is repeated, and the last one counts");
        self.outline().repeated_keys.iter().map(|(line, key)| (*line, warning(key))).collect()
    }

    /// The same for each key that kubectl reads as a boolean.
    pub fn take_boolean_keys(&self) -> Vec<(usize, String)> {
        if self.boolean_keys_taken.replace(true) || !may_have_boolean_key(self.text) {
            return Vec::new();
        }
        let message = |key| {
            let boolean = as_boolean(key).unwrap_or_default();
            format!("kubectl reads the key `{key}` as a boolean, and sends \"{boolean}\": put it in quotes")
        };
        self.outline().boolean_keys.iter().map(|(line, key)| (*line, message(key))).collect()
    }

    /// The text with odd numbers, and optionally boolean keys, replaced by what kubectl sends. No line moves.
    pub fn as_kubectl_reads(&self, with_keys: bool) -> Cow<'a, str> {
        let may_differ = may_have_odd_number(self.text) || (with_keys && may_have_boolean_key(self.text));
        if !may_differ {
            return self.text.into();
        }
        let mut characters = self.text.chars();
        let mut position = 0;
        let mut rewritten = String::with_capacity(self.text.len());
        for Replacement { range, text, .. } in self.outline().replacements.iter().filter(|it| with_keys || !it.is_key) {
            rewritten.extend(characters.by_ref().take(range.start.saturating_sub(position)));
            rewritten += text;
            characters.nth(range.len().saturating_sub(1));
            position = range.end;
        }
        rewritten.extend(characters);
        rewritten.into()
    }
}

#[derive(Default)]
struct Node {
    /// The line of its key, if it has one.
    line: usize,
    fields: HashMap<String, Node>,
    items: Vec<Node>,
}

struct Replacement {
    /// In characters.
    range: Range<usize>,
    text: String,
    is_key: bool,
}

#[derive(Default)]
struct Outline {
    root: Node,
    lines_before: usize,
    repeated_keys: Vec<(usize, String)>,
    boolean_keys: Vec<(usize, String)>,
    replacements: Vec<Replacement>,
}

type Events<'a, 'text> = &'a mut dyn Iterator<Item = (Event<'text>, Span)>;

impl Outline {
    /// Covers the text up to its first syntax error.
    fn of(text: &str, lines_before: usize) -> Self {
        let mut outline = Self { lines_before, ..Self::default() };
        let is_structure = |(event, _): &(Event, Span)| event.is_node() || is_end(event);
        let mut events = Parser::new_from_str(text).map_while(Result::ok).filter(is_structure);
        if let Some(first) = events.next() {
            outline.root = outline.node(first, &mut events, 0);
        }
        outline
    }

    fn node<'text>(&mut self, (event, span): (Event<'text>, Span), events: Events<'_, 'text>, depth: usize) -> Node {
        let mut node = Node { line: self.lines_before + span.start.line(), ..Node::default() };
        if let Some((value, ScalarStyle::Plain { .. })) = event.scalar().filter(|_| event.tag().is_none()) {
            let range = span.start.index()..span.end.index();
            self.replacements.extend(odd_number(value).map(|text| Replacement { range, text, is_key: false }));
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
            let range = next.1.start.index()..next.1.end.index();
            let line = self.node(next, events, depth + 1).line;
            let is_plain = matches!(style, Some(ScalarStyle::Plain { .. }));
            if let Some(boolean) = as_boolean(&key).filter(|boolean| is_plain && *boolean != key) {
                self.replacements.push(Replacement { range, text: boolean.into(), is_key: true });
                self.boolean_keys.push((line, key.clone()));
            }
            if key != "<<" && node.fields.contains_key(&key) {
                self.repeated_keys.push((line, key.clone()));
            }
            let value = events.next().map(|value| self.node(value, events, depth + 1)).unwrap_or_default();
            node.fields.insert(key, Node { line, ..value });
        }
        node
    }
}

pub fn has_anchor(yaml: &str) -> bool {
    let mut events = Parser::new_from_str(yaml).map_while(Result::ok);
    yaml.contains('&') && is_match!(yaml, r"[\s\[{,]&[^\s&]") && events.any(|(event, _)| event.anchor_id().is_some())
}

fn is_end(event: &Event) -> bool {
    matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. })
}

fn as_boolean(key: &str) -> Option<&'static str> {
    match key {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some("true"),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some("false"),
        _ => None,
    }
}

/// kubectl reads 0189 as a decimal number, and a number that overflows, such as 12e3456, as a string.
fn odd_number(plain: &str) -> Option<String> {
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
fn may_have_boolean_key(text: &str) -> bool {
    is_match!(
        text,
        r"(?m)(^[ \t-]*|[{,]\s*)([yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF|True|TRUE|False|FALSE)[ \t]*:"
    )
}
