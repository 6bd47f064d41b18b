//! Takes one endpoint's list apart as it comes: its objects pass through, and only the rest is kept.

use bytes::{Buf, Bytes};
use serde_json::Value;

use super::array_scanner::ArrayScanner;
use crate::openapi::json::{Object, text};

/// The members that hold a list's objects. A Table has rows.
const ARRAYS: [&str; 2] = ["items", "rows"];
const MAX_ENVELOPE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct ListReader {
    /// The list with its array left empty.
    envelope: Vec<u8>,
    state: State,
    array: Option<&'static str>,
    scanner: ArrayScanner,
}

enum State {
    BeforeArray(Nesting),
    BeforeFirstObject,
    AmongObjects,
    AfterArray,
}

impl Default for State {
    fn default() -> Self {
        Self::BeforeArray(Nesting::default())
    }
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaping: bool,
}

impl Nesting {
    /// Takes note of a byte, and tells whether it begins an array that is a member of the list itself.
    fn begins_array(&mut self, byte: u8) -> bool {
        let is_escaped = std::mem::take(&mut self.is_escaping);
        match byte {
            b'\\' => self.is_escaping = !is_escaped,
            b'"' if !is_escaped => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        byte == b'[' && !self.is_in_string && self.depth == 2
    }
}

/// All of a list but its objects.
pub struct Envelope {
    pub array: &'static str,
    pub version: String,
    pub token: Option<String>,
    /// Such as `kind`, and a Table's columns.
    pub other_members: Object,
}

impl ListReader {
    /// The part of `chunk` that is objects, and the commas between them.
    pub fn read(&mut self, mut chunk: Bytes) -> Result<Bytes, String> {
        self.read_up_to_array(&mut chunk);
        if matches!(self.state, State::BeforeFirstObject) {
            chunk.advance(chunk.len() - chunk.trim_ascii_start().len());
            if !chunk.is_empty() {
                self.state = State::AmongObjects;
            }
        }
        let mut objects = Bytes::new();
        if matches!(self.state, State::AmongObjects) {
            let Some(end) = self.scanner.scan(&chunk) else { return Ok(chunk) };
            objects = chunk.split_to(end);
            self.state = State::AfterArray;
        }
        self.envelope.extend_from_slice(&chunk);
        if self.envelope.len() > MAX_ENVELOPE_BYTES {
            return Err(format!("its answer is no list: it has more than {MAX_ENVELOPE_BYTES} bytes besides objects"));
        }
        Ok(objects)
    }

    fn read_up_to_array(&mut self, chunk: &mut Bytes) {
        while let State::BeforeArray(nesting) = &mut self.state
            && let Ok(byte) = chunk.try_get_u8()
        {
            if nesting.begins_array(byte) {
                self.array = ARRAYS.into_iter().find(|name| ends_with_key(&self.envelope, name));
            }
            self.envelope.push(byte);
            if self.array.is_some() {
                self.state = State::BeforeFirstObject;
            }
        }
    }

    /// The member that the objects are in, once they have begun.
    pub fn array(&self) -> Option<&'static str> {
        self.array
    }

    /// How many objects have begun.
    pub fn count(&self) -> usize {
        self.scanner.count
    }

    /// Fails unless all that was read is one whole list.
    pub fn finish(&self) -> Result<Envelope, String> {
        let mut members: Object =
            serde_json::from_slice(&self.envelope).map_err(|error| format!("its answer is no whole list: {error}"))?;
        // Go writes an empty array as null.
        let null_array = ARRAYS.into_iter().find(|name| members.get(*name) == Some(&Value::Null));
        let array = self.array.or(null_array).ok_or("its answer is no list")?;
        members.remove(array);
        let metadata = members.remove("metadata").unwrap_or_default();
        let version = text(&metadata["resourceVersion"]).to_owned();
        if version.is_empty() {
            return Err("its list has no resourceVersion".into());
        }
        let token = Some(text(&metadata["continue"]).to_owned()).filter(|token| !token.is_empty());
        Ok(Envelope { array, version, token, other_members: members })
    }
}

/// Whether `json` ends with `"<name>":`.
fn ends_with_key(json: &[u8], name: &str) -> bool {
    let Some(key) = json.trim_ascii_end().strip_suffix(b":") else { return false };
    let Some(before) = key.trim_ascii_end().strip_suffix(format!("\"{name}\"").as_bytes()) else { return false };
    matches!(before.trim_ascii_end().last(), Some(b'{' | b','))
}
