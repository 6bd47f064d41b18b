//! Streams the objects of several lists into one. Only the JSON around the objects is buffered and parsed.

use anyhow::{Context, bail, ensure};
use bytes::{Buf, Bytes};
use serde_json::{Value, json};

use super::array_scanner::ArrayScanner;
use super::versions::Continuation;
use crate::openapi::json::{self, Object, ObjectExt, text};

/// The JSON members that hold a list's objects. A Table uses `rows`.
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

#[derive(Default)]
enum State {
    #[default]
    BeforeArray,
    BeforeFirstObject,
    AmongObjects,
    AfterArray,
}

/// A list without its objects.
pub struct Envelope {
    pub array: &'static str,
    pub version: String,
    pub token: Option<String>,
    /// Such as `kind`, and a Table's columns.
    pub other_members: Object,
}

impl ListReader {
    /// Returns the part of `chunk` that holds objects and the commas between them.
    pub fn read(&mut self, mut chunk: Bytes) -> anyhow::Result<Bytes> {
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
        let size = self.envelope.len();
        ensure!(size <= MAX_ENVELOPE_BYTES, "its response has more than {MAX_ENVELOPE_BYTES} bytes outside its items");
        Ok(objects)
    }

    fn read_up_to_array(&mut self, chunk: &mut Bytes) {
        while matches!(self.state, State::BeforeArray)
            && let Ok(byte) = chunk.try_get_u8()
        {
            if self.scanner.opens_member_array(byte) {
                self.array = ARRAYS.into_iter().find(|name| ends_with_key(&self.envelope, name));
            }
            self.envelope.push(byte);
            if self.array.is_some() {
                self.state = State::BeforeFirstObject;
                self.scanner = ArrayScanner::default();
            }
        }
    }

    /// The name of the member that holds the objects, once the reader has reached it.
    pub fn array(&self) -> Option<&'static str> {
        self.array
    }

    /// How many objects have started so far.
    pub fn count(&self) -> usize {
        if self.array.is_some() { self.scanner.count } else { 0 }
    }

    /// Fails unless the input was exactly one complete list.
    pub fn finish(&self) -> anyhow::Result<Envelope> {
        let mut members: Object =
            serde_json::from_slice(&self.envelope).context("its response is not a complete list")?;
        // Go writes an empty array as null.
        let null_array = ARRAYS.into_iter().find(|name| members.get(*name) == Some(&Value::Null));
        let array = self.array.or(null_array).context("its response is not a list")?;
        members.remove(array);
        let metadata = members.remove("metadata").unwrap_or_default();
        let version = text(&metadata["resourceVersion"]).to_owned();
        ensure!(!version.is_empty(), "its list has no resourceVersion");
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

#[derive(Default)]
pub struct ListWriter {
    /// Set once the array has been opened.
    array: Option<&'static str>,
}

impl ListWriter {
    /// The bytes to write before an endpoint's first object.
    pub fn before_objects(&mut self, array: &'static str) -> anyhow::Result<Bytes> {
        match self.array.replace(array) {
            None => Ok(format!("{{\"{array}\":[").into()),
            Some(first) if first == array => Ok(Bytes::from_static(b",")),
            Some(first) => bail!("its list has {array}, but another endpoint's has {first}"),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.array.is_some()
    }

    /// Writes the metadata last, because the continue token is known only after the objects.
    pub fn end(&self, envelope: Envelope, continuation: &Continuation) -> Bytes {
        let mut metadata = json!({"resourceVersion": continuation.versions.encode()});
        if let Some(token) = continuation.encode() {
            metadata["continue"] = token.into();
        }
        let mut members = envelope.other_members;
        members.set("metadata", metadata);
        let array_end = match self.array {
            Some(_) => "],".to_owned(),
            None => format!("{{\"{}\":[],", envelope.array),
        };
        let without_brace = &json::to_vec(&members)[1..];
        [array_end.as_bytes(), without_brace, b"\n"].concat().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let word = |random: &mut fastrand::Rng| -> String {
            let pieces = ["items", "\"items\":[", "\\", "\"", "]", "}", "{", "é", "rows", " ", "plain words"];
            (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap()).collect()
        };
        match random.usize(..if depth == 0 { 2 } else { 4 }) {
            0 => word(random).into(),
            1 => random.i32(..).into(),
            2 => (0..random.usize(..4)).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..random.usize(..4)).map(|_| (word(random), random_value(random, depth - 1))).collect(),
        }
    }

    fn merge(lists: &[Vec<u8>], random: &mut fastrand::Rng) -> anyhow::Result<(Vec<u8>, usize)> {
        let mut writer = ListWriter::default();
        let mut merged = Vec::new();
        let mut count = 0;
        let mut envelope = None;
        for list in lists {
            let mut reader = ListReader::default();
            let mut has_objects = false;
            for chunk in list.chunks(random.choice([1, 7, 64, 150, 10_000]).unwrap()) {
                let objects = reader.read(Bytes::copy_from_slice(chunk))?;
                if !objects.is_empty() && !std::mem::replace(&mut has_objects, true) {
                    merged.extend(writer.before_objects(reader.array().unwrap())?);
                }
                merged.extend(objects);
            }
            count += reader.count();
            envelope = Some(reader.finish()?);
        }
        merged.extend(writer.end(envelope.unwrap(), &Continuation::default()));
        Ok((merged, count))
    }

    #[test]
    fn merged_list_equals_the_parsed_lists_joined() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let array = random.choice(["items", "rows"]).unwrap();
            let decoys = json!([{"items": [1], "rows": random_value(&mut random, 2)}]);
            let mut expected = Vec::new();
            let mut lists = Vec::new();
            for _ in 0..random.usize(1..4) {
                let objects: Vec<Value> =
                    (0..random.usize(..4)).map(|_| json!({"a": random_value(&mut random, 4)})).collect();
                let member = if objects.is_empty() && random.bool() { Value::Null } else { json!(objects) };
                let list =
                    json!({"a\"items": decoys, array: member, "metadata": {"resourceVersion": "1"}, "z": decoys});
                let write = if random.bool() { serde_json::to_vec } else { serde_json::to_vec_pretty };
                lists.push(write(&list).unwrap());
                expected.extend(objects);
            }
            let (merged, count) = merge(&lists, &mut random).unwrap();
            let merged: Value = serde_json::from_slice(&merged).unwrap();
            assert_eq!((&merged[array], count), (&json!(expected), expected.len()));
            assert_eq!([&merged["a\"items"], &merged["z"]], [&decoys, &decoys]);
        }
    }

    #[test]
    fn incomplete_or_invalid_list_is_rejected() {
        let mut random = fastrand::Rng::with_seed(3);
        let whole = br#"{"metadata":{"resourceVersion":"1"},"items":[{"a":"]}"},{}]}"#;
        assert!(merge(&[whole.to_vec()], &mut random).is_ok());
        let cut_short = (0..whole.len()).map(|length| whole[..length].to_vec());
        let others = [r#"{"items":[{}]}"#, r#"{"metadata":{"resourceVersion":"1"}}"#, "[]", "<html>"].map(Vec::from);
        for list in cut_short.chain(others).chain([[&whole[..], whole].concat(), vec![b' '; 2 << 20]]) {
            assert!(merge(std::slice::from_ref(&list), &mut random).is_err(), "{}", list.escape_ascii());
        }
    }
}
