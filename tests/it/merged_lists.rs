//! One list of several endpoints'.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;

use crate::support::kcp::status;
use crate::support::*;

/// `a` has three objects and `b` four, at versions that move on with each request.
fn lists() -> impl Fn(&str, &HashMap<String, String>) -> Option<Reply> {
    let requests = AtomicUsize::new(100);
    move |endpoint, query| {
        let current = requests.fetch_add(1, Relaxed).to_string();
        let is_exact = query.get("resourceVersionMatch").is_some_and(|kind| kind == "Exact");
        let (version, start) = match query.get("continue").and_then(|token| token.split_once('/')) {
            Some((version, start)) => (version, start.parse().unwrap()),
            None => (if is_exact { query["resourceVersion"].as_str() } else { &current }, 0),
        };
        let count = if endpoint == "a" { 3 } else { 4 };
        let end = count.min(start + query.get("limit").map_or(count, |limit| limit.parse().unwrap()));
        let object = |number| format!(r#"{{"z": 1.0, "name":"{endpoint}{number}","readAt":"{version}"}}"#);
        let items = Vec::from_iter((start..end).map(object)).join(",");
        let token = if end < count { format!("{version}/{end}") } else { String::new() };
        let metadata = json!({"resourceVersion": version, "continue": token, "remainingItemCount": 1});
        reply(
            200,
            format!(r#"{{"apiVersion":"example.com/v1","items":[{items}],"kind":"WidgetList","metadata":{metadata}}}"#),
        )
    }
}

fn members<'a>(list: &'a Value, name: &str) -> Vec<&'a str> {
    list["items"].as_array().unwrap().iter().map(|item| item[name].as_str().unwrap()).collect()
}

const ALL: [&str; 7] = ["a0", "a1", "a2", "b0", "b1", "b2", "b3"];

#[tokio::test]
async fn objects_pass_byte_for_byte_and_each_endpoint_is_asked_as_the_caller_for_json() {
    let export = Endpoints::start(lists()).await;
    let accept = "application/vnd.kubernetes.protobuf, application/json;as=Table;g=meta.k8s.io;v=v1, application/json";
    let headers = [("authorization", "Bearer mine"), ("accept", accept), ("accept-encoding", "gzip")];
    let answer = export.server.client().get(&format!("{ALL_WIDGETS}?labelSelector=a%3Db+c"), &headers).await;
    let list = answer.json();
    assert_eq!((members(&list, "name"), &list["kind"]), (ALL.into(), &json!("WidgetList")));
    assert!(answer.text().contains(r#"{"z": 1.0, "name":"b3","#));
    assert_eq!(Vec::from_iter(list["metadata"].as_object().unwrap().keys()), ["resourceVersion"]);
    for seen in export.upstream.seen() {
        assert!(seen.path.ends_with("/clusters/*/apis/example.com/v1/widgets?labelSelector=a%3Db+c"), "{}", seen.path);
        assert_eq!([seen.header("authorization"), seen.header("accept-encoding")], ["Bearer mine", ""]);
        assert_eq!(seen.header("accept"), "application/json;as=Table;g=meta.k8s.io;v=v1,application/json");
    }

    let version = list["metadata"]["resourceVersion"].as_str().unwrap();
    export.server.get(&format!("{ALL_WIDGETS}?resourceVersion={version}")).await.json();
    for (endpoint, own) in [("a", members(&list, "readAt")[0]), ("b", members(&list, "readAt")[6])] {
        let query = export.last_query(endpoint);
        assert_eq!([&query["resourceVersion"], &query["resourceVersionMatch"]], [own, "NotOlderThan"]);
    }
    let protobuf = [("accept", "application/vnd.kubernetes.protobuf")];
    export.server.client().get(ALL_WIDGETS, &protobuf).await.assert_status(406, &["application/json"]);
    export.server.get(&format!("{ALL_WIDGETS}/one")).await.assert_status(405, &["listed and watched"]);
    export.server.client().send("DELETE", ALL_WIDGETS, &[], "").await.assert_status(405, &[]);
    export.server.get(&format!("{ALL_WIDGETS}?limit=few")).await.assert_status(400, &["limit"]);
}

#[tokio::test]
async fn pages_are_full_and_read_the_versions_that_the_first_fixed() {
    let export = Endpoints::start(lists()).await;
    for limit in 1..=8 {
        let mut pages = vec![export.server.get(&format!("{ALL_WIDGETS}?limit={limit}&resourceVersion=0")).await.json()];
        while let Some(token) = pages.last().unwrap()["metadata"]["continue"].as_str() {
            pages.push(export.server.get(&format!("{ALL_WIDGETS}?limit={limit}&continue={token}")).await.json());
        }
        let names: Vec<Vec<&str>> = pages.iter().map(|page| members(page, "name")).collect();
        assert_eq!(names, Vec::from_iter(ALL.chunks(limit)));
        let version = pages[0]["metadata"]["resourceVersion"].as_str().unwrap();
        assert!(pages.iter().all(|page| page["metadata"]["resourceVersion"] == version));
        let exact = format!("{ALL_WIDGETS}?resourceVersion={version}&resourceVersionMatch=Exact");
        let read_at: Vec<&str> = pages.iter().flat_map(|page| members(page, "readAt")).collect();
        assert_eq!(read_at, members(&export.server.get(&exact).await.json(), "readAt"));
    }
}

#[tokio::test]
async fn a_version_or_token_of_other_endpoints_has_expired() {
    let export = Endpoints::start(lists()).await;
    let metadata = export.server.get(&format!("{ALL_WIDGETS}?limit=1")).await.json()["metadata"].clone();
    let of_both = ["resourceVersion", "continue"].map(|name| format!("{name}={}", metadata[name].as_str().unwrap()));
    let assert_expired = async |query: &str| {
        let answer = export.server.get(&format!("{ALL_WIDGETS}?{query}")).await;
        answer.assert_status(410, &["list again"]);
        assert!(answer.text().contains(r#""reason":"Expired""#));
    };
    for query in ["resourceVersion=7", "resourceVersion=7&watch=1", "continue=101/1", "continue=merged1.e30"] {
        assert_expired(query).await;
    }
    for endpoints in [&["a", "b", "c"][..], &["a", "c"], &["a"], &[]] {
        export.set(endpoints).await;
        for query in &of_both {
            assert_expired(query).await;
        }
    }
    let empty = export.server.get(ALL_WIDGETS).await.json();
    assert_eq!(
        [&empty["kind"], &empty["apiVersion"], &empty["items"]],
        [&json!("WidgetList"), &json!("example.com/v1"), &json!([])]
    );
    export.server.get(&ALL_WIDGETS.replace("v1/widgets", "v1/others")).await.assert_status(404, &["others"]);
    export.set(&["a"]).await;
    let of_a = export.server.get(ALL_WIDGETS).await.json()["metadata"]["resourceVersion"].take();
    let of_a = format!("resourceVersion={}", of_a.as_str().unwrap());
    assert_eq!(members(&export.server.get(&format!("{ALL_WIDGETS}?{of_a}")).await.json(), "name"), ALL[..3]);
    export.set(&["b"]).await;
    for query in [&of_a, &format!("{of_a}&watch=1"), "resourceVersion=7&watch=1", "continue=7/1"] {
        assert_expired(query).await;
    }
    export.server.get(&format!("{ALL_WIDGETS}/one")).await.json();
}

#[tokio::test]
async fn an_endpoint_that_fails_refuses_or_lies_fails_the_list_and_is_named() {
    let too_large =
        json!({"kind": "Status", "message": "too new", "reason": "Timeout", "metadata": {"continue": "own"}});
    for (code, body, expected) in [
        (403, json!({"kind": "Status", "message": "not you"}).to_string(), (403, "not you")),
        (504, too_large.to_string(), (504, "too new")),
        (500, "<html>".into(), (500, "<html>")),
        (302, String::new(), (502, "302")),
        (200, r#"{"items":[{}"#.into(), (502, "not a complete list")),
        (200, r#"{"kind":"Widget"}"#.into(), (502, "not a list")),
    ] {
        let healthy = lists();
        let export = Endpoints::start(move |endpoint, query| match endpoint {
            "a" => healthy(endpoint, query),
            _ => reply(code, &body),
        });
        let export = export.await;
        for query in ["", "?limit=1"] {
            let answer = export.server.get(&format!("{ALL_WIDGETS}{query}")).await;
            answer.assert_status(expected.0, &[&export.url("b"), expected.1]);
            assert!(!answer.text().contains("own"));
        }
    }
}

#[tokio::test]
async fn a_page_ends_before_an_endpoint_that_has_failed_since_the_first_page() {
    let healthy = lists();
    let export = Endpoints::start(move |endpoint, query| match query.get("resourceVersionMatch") {
        Some(_) => status(410, "compacted"),
        None => healthy(endpoint, query),
    });
    let export = export.await;
    let page = export.server.get(&format!("{ALL_WIDGETS}?limit=5")).await.json();
    assert_eq!(members(&page, "name"), ALL[..3]);
    let next = format!("{ALL_WIDGETS}?limit=5&continue={}", page["metadata"]["continue"].as_str().unwrap());
    export.server.get(&next).await.assert_status(410, &[&export.url("b"), "compacted"]);
}

#[tokio::test]
async fn a_long_list_flows_as_it_is_taken_and_is_reset_if_an_endpoint_breaks_off() {
    let (sender, streaming) = streamed();
    let streaming = Mutex::new(Some(streaming));
    let healthy = lists();
    let export = Endpoints::start(move |endpoint, query| match endpoint {
        "a" => healthy(endpoint, query),
        _ => streaming.lock().take(),
    });
    let export = export.await;
    let sent = Arc::new(AtomicUsize::new(0));
    let counted = sent.clone();
    const OBJECTS: usize = 1000;
    tokio::spawn(async move {
        let object = Bytes::from(format!(r#"{{"a":"{}"}},"#, "x".repeat(64 << 10)));
        sender.send(Ok(Frame::data(r#"{"items":["#.into()))).await.unwrap();
        while counted.fetch_add(1, Relaxed) < OBJECTS {
            sender.send(Ok(Frame::data(object.clone()))).await.unwrap();
        }
    });
    let list = export.server.client().open("GET", ALL_WIDGETS, &[], "").await.unwrap();
    let mut before = 0;
    eventually("the endpoint is held back", async || {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        std::mem::replace(&mut before, sent.load(Relaxed)) == before
    })
    .await;
    assert!(list.status == 200 && before < OBJECTS / 2, "{before} were taken from the endpoint");
    assert!(list.collect().await.is_err() && sent.load(Relaxed) > OBJECTS);
    export.server.until_logged(&format!("cut off by {}", export.url("b"))).await;
    let series = |name| format!("merged_responses_broken_total{{endpoint=\"{}\"}}", export.url(name));
    assert_eq!([export.server.metric(&series("a")).await, export.server.metric(&series("b")).await], [0.0, 1.0]);
}

#[tokio::test]
async fn a_long_list_is_gzipped_for_a_client_that_offers_it() {
    let export = Endpoints::start(|endpoint, _| {
        let items = Value::from_iter((0..5000).map(|number| json!({"name": format!("{endpoint}{number}")})));
        reply(200, json!({"items": items, "metadata": {"resourceVersion": "1"}}))
    });
    let export = export.await;
    let plain = export.server.get(ALL_WIDGETS).await;
    let gzipped = export.server.client().get(ALL_WIDGETS, &[("accept-encoding", "gzip")]).await;
    assert_eq!([plain.header("content-encoding"), gzipped.header("content-encoding")], ["", "gzip"]);
    assert_eq!(members(&plain.json(), "name").len(), 10_000);
    assert!(gzipped.inflated() == plain.body && gzipped.body.len() < plain.body.len() / 3);
}

#[tokio::test]
async fn an_objects_own_version_counts_at_a_lone_endpoint_until_another_takes_its_place() {
    let upstream = Upstream::start(|_| reply(200, json!({"items": [], "metadata": {"resourceVersion": "9"}}))).await;
    let folder = fixtures::fleet(&[&format!("{}/old", upstream.url)]);
    let server = folder.serve(&[]).await;
    let from = |version: &str| format!("{ALL_WIDGETS}?resourceVersion={version}");
    let marked = server.get(&from("7")).await.json()["metadata"]["resourceVersion"].take();
    assert!(upstream.last().path.contains("resourceVersion=7"));
    folder.put("provider/slice.yaml", &[fixtures::slice("widgets", &[&format!("{}/new", upstream.url)])]);
    eventually("it has expired", async || server.get(&from("7")).await.status == 410).await;
    folder.serve(&[]).await.get(&from(marked.as_str().unwrap())).await.assert_status(410, &["list again"]);
}
