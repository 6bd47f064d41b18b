//! Writes one list around the objects of several.

use bytes::Bytes;
use serde_json::json;

use super::continuation::Continuation;
use super::list_reader::Envelope;
use crate::openapi::json::{self, ObjectExt};

#[derive(Default)]
pub struct ListWriter {
    /// Set once the list has begun.
    array: Option<&'static str>,
}

impl ListWriter {
    /// What comes before the first object of each endpoint that has any.
    pub fn before_objects(&mut self, array: &'static str) -> Result<Bytes, String> {
        match self.array.replace(array) {
            None => Ok(format!("{{\"{array}\":[").into()),
            Some(first) if first == array => Ok(Bytes::from_static(b",")),
            Some(first) => Err(format!("its list has {array}, where another endpoint's has {first}")),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.array.is_some()
    }

    /// The metadata comes last, as only the objects tell where the list goes on.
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
    use serde_json::Value;

    use super::*;
    use crate::net::merge::ListReader;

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

    fn merge(lists: &[Vec<u8>], random: &mut fastrand::Rng) -> Result<(Vec<u8>, usize), String> {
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
    fn a_merged_list_has_what_parsing_and_joining_the_lists_gives() {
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
    fn what_is_not_one_whole_list_is_refused() {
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
