//! The scripted kcp's storage: objects by shard and cluster, with paged lists and watches that resume.

use std::collections::{BTreeMap, HashMap};
use std::io;

use bytes::Bytes;
use http::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::support::{Reply, reply};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub shard: String,
    pub plural: String,
    pub cluster: String,
    pub name: String,
}

/// Which objects a request is for. `None` stands for any.
#[derive(Clone, Default)]
pub struct Selection {
    pub plural: String,
    pub shard: Option<String>,
    pub cluster: Option<String>,
    pub name: Option<String>,
}

impl Selection {
    fn has(&self, key: &Key) -> bool {
        let fits = |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|wanted| wanted == actual);
        self.plural == key.plural
            && fits(&self.shard, &key.shard)
            && fits(&self.cluster, &key.cluster)
            && fits(&self.name, &key.name)
    }
}

#[derive(Default)]
pub struct Objects {
    current: BTreeMap<Key, Value>,
    /// An event's resource version is its number, counted from 1.
    events: Vec<(Key, Bytes)>,
    watches: Vec<(Selection, mpsc::UnboundedSender<Bytes>)>,
}

impl Objects {
    pub fn put(&mut self, key: Key, mut object: Value) {
        object["metadata"]["annotations"]["kcp.io/cluster"] = key.cluster.clone().into();
        let is_new = self.current.insert(key.clone(), object.clone()).is_none();
        self.announce(if is_new { "ADDED" } else { "MODIFIED" }, key, object);
    }

    pub fn delete(&mut self, key: Key) {
        let object = self.current.remove(&key).unwrap();
        self.announce("DELETED", key, object);
    }

    fn announce(&mut self, event_type: &str, key: Key, mut object: Value) {
        object["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        let event = Bytes::from(format!("{}\n", json!({"type": event_type, "object": object})));
        self.watches.retain(|(selection, watch)| !selection.has(&key) || watch.send(event.clone()).is_ok());
        self.events.push((key, event));
    }

    pub fn select(&self, selection: &Selection) -> Vec<&Value> {
        self.current.iter().filter(|(key, _)| selection.has(key)).map(|(_, object)| object).collect()
    }

    pub fn of_cluster(&self, cluster: &str) -> Vec<(Key, Value)> {
        self.current.clone().into_iter().filter(|(key, _)| key.cluster == cluster).collect()
    }

    pub fn answer(&mut self, mut selection: Selection, kind: &str, query: &HashMap<String, String>) -> Option<Reply> {
        if selection.name.is_some() {
            return match self.select(&selection).first() {
                Some(object) => reply(200, object),
                None => super::status(404, "there is no such object"),
            };
        }
        selection.name = query.get("fieldSelector").map(|selector| selector.replace("metadata.name=", ""));
        let number = |name: &str| query.get(name).map(|value| value.parse::<usize>().unwrap());
        if query.contains_key("watch") {
            return Some(self.watch(selection, number("resourceVersion").unwrap_or(0)));
        }
        let all = self.select(&selection);
        let start = number("continue").unwrap_or(0);
        let end = all.len().min(start + number("limit").unwrap_or(all.len()));
        let token = if end < all.len() { end.to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": self.events.len().to_string(), "continue": token});
        reply(200, json!({"kind": kind, "metadata": metadata, "items": all[start..end]}))
    }

    fn watch(&mut self, selection: Selection, version: usize) -> Reply {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        for (_, event) in self.events[version..].iter().filter(|(key, _)| selection.has(key)) {
            sender.send(event.clone()).unwrap();
        }
        self.watches.push((selection, sender));
        let frames = futures_util::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|event| event.map(|event| io::Result::Ok(Frame::data(event))))
        });
        Response::new(StreamBody::new(frames).boxed_unsync())
    }

    /// Ends every watch as one whose version has been compacted away.
    pub fn expire_watches(&mut self) {
        let event = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410}});
        for (_, watch) in self.watches.drain(..) {
            let _ = watch.send(format!("{event}\n").into());
        }
    }

    /// Removes an object with no event, as if while nobody was watching.
    pub fn lose(&mut self, key: &Key) {
        self.current.remove(key).unwrap();
    }
}
