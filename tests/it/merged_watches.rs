//! One watch of several endpoints'.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::sync::mpsc::Sender;

use crate::support::*;

type Senders = Arc<Mutex<HashMap<String, Sender<io::Result<Frame<Bytes>>>>>>;

/// Lists are empty, at the version `<endpoint>0`. The test writes the watches.
struct Scripted {
    export: Endpoints,
    senders: Senders,
}

struct Watch {
    stream: Stream,
    lines: VecDeque<String>,
}

fn event(event_type: &str, version: &str) -> String {
    let object = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"resourceVersion": version}});
    format!("{{\"type\": \"{event_type}\", \"object\": {object}}}\n")
}

fn initial_events_end(version: &str) -> String {
    event("BOOKMARK", version)
        .replace(r#""metadata":{"#, r#""metadata":{"annotations":{"k8s.io/initial-events-end":"true"},"#)
}

impl Scripted {
    async fn start() -> Self {
        let senders = Senders::default();
        let opened = senders.clone();
        let export = Endpoints::start(move |endpoint, query| {
            if !query.contains_key("watch") {
                return reply(200, json!({"items": [], "metadata": {"resourceVersion": format!("{endpoint}0")}}));
            }
            let (sender, reply) = streamed();
            opened.lock().insert(endpoint.to_owned(), sender);
            Some(reply)
        });
        Self { export: export.await, senders }
    }

    async fn listed_version(&self) -> String {
        self.export.server.get(ALL_WIDGETS).await.json()["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
    }

    async fn watch(&self, query: &str) -> Watch {
        let path = format!("{ALL_WIDGETS}?watch=true&{query}");
        let stream = self.export.server.client().open("GET", &path, &[], "").await.unwrap();
        assert_eq!(stream.status, 200);
        Watch { stream, lines: VecDeque::new() }
    }

    async fn send(&self, endpoint: &str, text: impl Into<Bytes>) {
        let sender = self.senders.lock()[endpoint].clone();
        sender.send(Ok(Frame::data(text.into()))).await.unwrap();
    }

    /// Sends an event, which must be the next that the client gets.
    async fn pass(&self, endpoint: &str, event: String, watch: &mut Watch) {
        self.send(endpoint, event.clone()).await;
        assert_eq!(watch.next().await, event);
    }

    /// What the endpoints are asked for by a client that goes on from a bookmark.
    async fn versions_in(&self, bookmark: &Value) -> [String; 2] {
        assert_eq!([&bookmark["type"], &bookmark["object"]["kind"]], ["BOOKMARK", "Widget"]);
        let version = bookmark["object"]["metadata"]["resourceVersion"].as_str().unwrap();
        self.export.server.get(&format!("{ALL_WIDGETS}?resourceVersion={version}")).await.json();
        ["a", "b"].map(|endpoint| self.export.last_query(endpoint)["resourceVersion"].clone())
    }
}

impl Watch {
    async fn next(&mut self) -> String {
        if self.lines.is_empty() {
            let batch = String::from_utf8(self.stream.next().await.unwrap().unwrap().into()).unwrap();
            self.lines.extend(batch.split_inclusive('\n').map(str::to_owned));
        }
        self.lines.pop_front().unwrap()
    }

    async fn next_json(&mut self) -> Value {
        serde_json::from_str(&self.next().await).unwrap()
    }

    async fn assert_expired(&mut self) {
        let Value::Object(event) = self.next_json().await else { panic!("no event") };
        assert_eq!((&event["type"], &event["object"]["code"]), (&json!("ERROR"), &json!(410)));
        assert!(self.stream.next().await.is_none());
    }
}

#[tokio::test]
async fn events_pass_whole_and_unchanged_and_each_batch_ends_with_a_merged_bookmark() {
    let scripted = Scripted::start().await;
    let version = scripted.listed_version().await;
    let mut watch = scripted.watch(&format!("allowWatchBookmarks=true&resourceVersion={version}")).await;
    assert_eq!(["a", "b"].map(|name| scripted.export.last_query(name)["resourceVersion"].clone()), ["a0", "b0"]);

    let split = event("MODIFIED", "a1");
    scripted.send("a", split[..20].to_owned()).await;
    scripted.pass("b", event("ADDED", "b1"), &mut watch).await;
    assert_eq!(scripted.versions_in(&watch.next_json().await).await, ["a0", "b1"]);
    scripted.send("a", split[20..].to_owned() + &event("DELETED", "a2")).await;
    assert_eq!([watch.next().await, watch.next().await], [split, event("DELETED", "a2")]);
    assert_eq!(scripted.versions_in(&watch.next_json().await).await, ["a2", "b1"]);
    scripted.send("b", event("BOOKMARK", "b9")).await;
    assert_eq!(scripted.versions_in(&watch.next_json().await).await, ["a2", "b9"]);

    let mut plain = scripted.watch(&format!("resourceVersion={version}")).await;
    scripted.send("a", event("BOOKMARK", "a1")).await;
    scripted.pass("a", event("ADDED", "a2"), &mut plain).await;
    scripted.pass("b", event("ADDED", "b1"), &mut plain).await;
}

#[tokio::test]
async fn initial_events_give_no_position() {
    let scripted = Scripted::start().await;
    let mut watch = scripted.watch("allowWatchBookmarks=true&resourceVersion=0").await;
    scripted.pass("a", event("ADDED", "a5"), &mut watch).await;
    scripted.pass("b", event("ADDED", "b5"), &mut watch).await;
    scripted.pass("a", event("MODIFIED", "a7"), &mut watch).await;
    scripted.pass("a", event("ADDED", "a8"), &mut watch).await;
    scripted.pass("b", event("ADDED", "b2"), &mut watch).await;
    scripted.send("b", event("BOOKMARK", "b6")).await;
    assert_eq!(scripted.versions_in(&watch.next_json().await).await, ["a8", "b6"]);
}

#[tokio::test]
async fn one_bookmark_ends_the_initial_events_after_the_last_endpoints() {
    let scripted = Scripted::start().await;
    let mut watch = scripted.watch("allowWatchBookmarks=true&sendInitialEvents=true").await;
    scripted.send("a", initial_events_end("a5")).await;
    scripted.pass("a", event("ADDED", "a6"), &mut watch).await;
    scripted.send("b", event("BOOKMARK", "b1")).await;
    scripted.pass("b", event("MODIFIED", "b2"), &mut watch).await;
    scripted.send("b", initial_events_end("b3")).await;
    let end = watch.next_json().await;
    assert_eq!(end["object"]["metadata"]["annotations"], json!({"k8s.io/initial-events-end": "true"}));
    assert_eq!(scripted.versions_in(&end).await, ["a6", "b3"]);
    scripted.pass("a", event("ADDED", "a7"), &mut watch).await;
    assert_eq!(watch.next_json().await["object"]["metadata"]["annotations"], Value::Null);
}

#[tokio::test]
async fn a_watch_ends_as_any_of_its_endpoints_does() {
    let scripted = Scripted::start().await;
    let mut watch = scripted.watch("").await;
    scripted
        .send("b", "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410,\"message\":\"old\"}}\n")
        .await;
    let error = watch.next_json().await;
    assert_eq!(error["object"]["message"], format!("the endpoint {}: old", scripted.export.url("b")));
    assert!(error["object"]["code"] == 410 && watch.stream.next().await.is_none());

    let mut watch = scripted.watch("").await;
    scripted.senders.lock().remove("a");
    assert!(watch.stream.next().await.is_none());

    for broken in ["{\"type\":", "<html>\n", "{\"type\":\"ODD\",\"object\":{}}\n"] {
        let mut watch = scripted.watch("").await;
        scripted.send("a", broken).await;
        scripted.senders.lock().remove("a");
        assert!(matches!(watch.stream.next().await, Some(Err(_))), "{broken}");
    }
    let series = format!("merged_responses_broken_total{{endpoint=\"{}\"}}", scripted.export.url("a"));
    assert_eq!(scripted.export.server.metric(&series).await, 3.0);
    eventually("no watch is left", async || scripted.export.server.metric("open_watches").await == 0.0).await;

    let mut watch = scripted.watch("").await;
    scripted.export.server.terminate();
    assert!(watch.stream.next().await.is_none());
}

#[tokio::test]
async fn a_watch_of_any_number_of_endpoints_expires_when_they_change() {
    let scripted = Scripted::start().await;
    let mut of_two = scripted.watch("").await;
    scripted.export.set(&["a"]).await;
    of_two.assert_expired().await;

    let mut of_one = scripted.watch(&format!("resourceVersion={}", scripted.listed_version().await)).await;
    scripted.pass("a", event("ADDED", "a1"), &mut of_one).await;
    scripted.export.set(&[]).await;
    of_one.assert_expired().await;

    assert!(scripted.watch("timeoutSeconds=1").await.stream.next().await.is_none());
    let mut of_none = scripted.watch("allowWatchBookmarks=true&sendInitialEvents=true").await;
    let end = of_none.next_json().await["object"].take();
    assert_eq!([&end["kind"], &end["metadata"]["annotations"]["k8s.io/initial-events-end"]], ["Widget", "true"]);
    scripted.export.set(&["b"]).await;
    of_none.assert_expired().await;
}

#[tokio::test]
async fn a_watch_expires_before_it_deletes_what_has_moved_to_another_endpoint() {
    let scripted = Scripted::start().await;
    let of = |cluster: &str, event: String| {
        event.replace(r#""metadata":{"#, &format!(r#""metadata":{{"annotations":{{"kcp.io/cluster":"{cluster}"}},"#))
    };
    let mut watch = scripted.watch("").await;
    scripted.pass("b", of("moved", event("ADDED", "b1")), &mut watch).await;
    scripted.pass("a", of("other", event("DELETED", "a1")), &mut watch).await;
    scripted.send("a", of("moved", event("DELETED", "a2"))).await;
    watch.assert_expired().await;
}
