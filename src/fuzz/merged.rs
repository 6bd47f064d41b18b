use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;

use crate::net::merge::{
    Continuation, EndpointId, Event, EventMerger, ListReader, ObjectType, Start, Versions, is_merged,
};

/// A client's version or token, as it is or as the JSON within one, and an endpoint's list or events.
pub fn merged(data: &[u8]) {
    let endpoints: [EndpointId; 2] = serde_json::from_str(r#"["a", "b"]"#).unwrap();
    for text in [&*String::from_utf8_lossy(data), &format!("merged1.{}", URL_SAFE_NO_PAD.encode(data))] {
        if let Some(versions) = Versions::parse(text, &endpoints) {
            assert!(is_merged(text) && endpoints.iter().all(|endpoint| versions.get(endpoint).is_some()));
            assert_eq!(Versions::parse(&versions.encode(), &endpoints), Some(versions));
        }
        if let Some(continuation) = Continuation::parse(text, &endpoints) {
            let encoded = continuation.encode().unwrap();
            assert_eq!(Continuation::parse(&encoded, &endpoints).unwrap().encode(), Some(encoded));
        }
    }
    assert_eq!(count_items(data, 7), count_items(data, usize::MAX));
    let mut merger = EventMerger::new(endpoints.into(), Start::CurrentObjectsAndBookmark, true, ObjectType::default());
    for (number, line) in data.split_inclusive(|byte| *byte == b'\n').enumerate() {
        if Event::parse(line).and_then(|event| event.map(|event| merger.add(number % 2, event)).transpose()).is_err() {
            break;
        }
        merger.take_batch();
    }
}

fn count_items(list: &[u8], chunk_size: usize) -> Option<usize> {
    let mut reader = ListReader::default();
    for chunk in list.chunks(chunk_size) {
        reader.read(Bytes::copy_from_slice(chunk)).ok()?;
    }
    reader.finish().ok().map(|_| reader.count())
}
