//! With `--public-url`, the URLs that kcp publishes lead to specgate, and a write stores kcp's own again.

use std::sync::Arc;

use http_body::Frame;
use parking_lot::Mutex;

use crate::support::fixtures::*;
use crate::support::kcp::PUBLIC_URL;
use crate::support::*;

const SHARD: &str = "http://127.0.0.1:1/vw";
const SLICES: &str = "/clusters/root/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";
const SERVICE: &str = "/services/apiexport/cprovider/widgets";

/// An upstream whose next response the test sets, and a specgate in front of it.
struct Setup {
    upstream: Upstream,
    server: Specgate,
    next: Arc<Mutex<Option<Reply>>>,
}

impl Setup {
    async fn start(flags: &[&str]) -> Self {
        let next = Arc::<Mutex<Option<Reply>>>::default();
        let taken = next.clone();
        let script = move |seen: &Seen| match seen.path.contains("/apis/") {
            true => taken.lock().take().or_else(|| reply(200, "{}")),
            false => reply(200, "{}"),
        };
        let upstream = Upstream::start(script).await;
        let shards = format!("--shard=one={SHARD},two={}", upstream.url);
        let own = ["--upstream", &upstream.url, "--public-url", PUBLIC_URL, &shards];
        let server = Specgate::start(&[&own, flags].concat()).await;
        Self { upstream, server, next }
    }

    fn answer(&self, body: impl ToString, headers: &[(&'static str, &str)]) {
        let mut response = reply(200, body).unwrap();
        for (name, value) in headers {
            response.headers_mut().insert(*name, value.parse().unwrap());
        }
        *self.next.lock() = Some(response);
    }
}

/// An object as kcp has it, and as a client of specgate sees it.
fn objects(list: &str) -> [Value; 2] {
    [SHARD.to_owned(), format!("{PUBLIC_URL}/shards/one")].map(|base| {
        let others = [
            format!("https://tenant.example{SERVICE}"),
            format!("{SHARD}/services/cache/x"),
            format!("{SHARD}/metrics"),
        ];
        let urls = [format!("{base}{SERVICE}"), format!("{base}/services/terminatingworkspaces/root:t")];
        let entries = Vec::from_iter(urls.iter().chain(&others).map(|url| json!({"url": url, "addedLater": true})));
        json!({"spec": {"URL": format!("{SHARD}{SERVICE}")}, "status": {list: entries}})
    })
}

#[tokio::test]
async fn each_kind_is_rewritten_wherever_and_however_it_is_read() {
    let setup = Setup::start(&[]).await;
    for (resource, list) in [
        ("apis.kcp.io/v1alpha1/apiexportendpointslices", "endpoints"),
        ("cache.kcp.io/v1alpha1/cachedresourceendpointslices", "endpoints"),
        ("cache.kcp.io/v1alpha1/clustercachedresourceendpointslices", "endpoints"),
        ("apis.kcp.io/v1alpha2/apiexports", "virtualWorkspaces"),
        ("apis.kcp.io/v9/%61piexports", "virtualWorkspaces"),
        ("tenancy.kcp.io/v1alpha1/workspacetypes:identity", "virtualWorkspaces"),
    ] {
        let shapes = objects(list).map(|it| [json!({"items": [it, it]}), json!({"rows": [{"object": it}]}), it]);
        for root in [
            "/clusters/root:a",
            "",
            "/services/apiexport/p/e/clusters/ca",
            "/services/initializingworkspaces/t/clusters/*",
            "/shards/two/services/apiexport/p/e/clusters/*",
        ] {
            for (index, (method, rest)) in [("DELETE", ""), ("GET", ""), ("PUT", "/it/status")].into_iter().enumerate()
            {
                setup.answer(&shapes[0][index], &[]);
                let answer =
                    setup.server.client().send(method, &format!("{root}/apis/{resource}{rest}"), &[], "").await;
                assert_eq!(answer.json(), shapes[1][index], "{root} {resource}");
            }
        }
    }
    assert!(setup.server.metric("urls_not_rewritten_total{cause=\"unknown_service\"}").await > 0.0);
    assert_eq!(setup.server.log().matches("was not rewritten").count(), 1);

    let [stored, _] = objects("endpoints");
    for resource in ["tenancy.kcp.io/v1alpha1/workspaces", "example.com/v1/apiexportendpointslices"] {
        setup.answer(&stored, &[]);
        let answer =
            setup.server.client().get(&format!("/clusters/root/apis/{resource}"), &[("accept-encoding", "gzip")]).await;
        assert_eq!((answer.json(), &*setup.upstream.last().header("accept-encoding")), (stored.clone(), "gzip"));
    }
}

#[tokio::test]
async fn yaml_and_large_gzipped_lists_are_rewritten() {
    let setup = Setup::start(&[]).await;
    let [stored, public] = objects("endpoints").map(|it| json!({"items": vec![it; 500]}));
    setup.answer(serde_saphyr::to_string(&stored).unwrap(), &[("content-type", "application/yaml")]);
    let answer = setup.server.client().get(SLICES, &[("accept", "application/yaml")]).await;
    assert_eq!(serde_saphyr::from_str::<Value>(&answer.text()).unwrap(), public);

    setup.answer(&stored, &[]);
    let headers = [("accept-encoding", "gzip"), ("accept", "application/cbor, application/json")];
    let answer = setup.server.client().get(SLICES, &headers).await;
    assert_eq!(serde_json::from_slice::<Value>(&answer.inflated()).unwrap(), public);
    let seen = setup.upstream.last();
    assert_eq!([seen.header("accept-encoding"), seen.header("accept")], ["", "application/json"]);
}

#[tokio::test]
async fn a_response_that_cannot_be_rewritten_is_an_error() {
    let setup = Setup::start(&["--buffer-size=16MiB"]).await;
    let stored = objects("endpoints")[0].to_string();
    let protobuf = "application/vnd.kubernetes.protobuf";
    for (body, headers) in [
        (&stored[..], &[("content-type", protobuf)][..]),
        (&stored, &[("content-encoding", "br")]),
        (&stored[..stored.len() - 1], &[]),
        (&stored.replace("[", "[[").replace("]", "]]"), &[]),
    ] {
        for (method, mention) in [("GET", "cannot be rewritten"), ("POST", "has processed the request")] {
            setup.answer(body, headers);
            let answer = setup.server.client().send(method, SLICES, &[], "").await;
            answer.assert_status(502, &[mention]);
            assert!(!answer.text().contains(SHARD));
        }
    }
    let upgrade = [("connection", "upgrade"), ("upgrade", "websocket")];
    setup.server.client().get(&format!("{SLICES}?watch=1"), &upgrade).await.assert_status(400, &["WebSocket"]);
    setup.answer(json!({"padding": "x".repeat(9 << 20)}), &[]);
    setup.server.get(SLICES).await.assert_status(429, &["buffered bytes"]);

    setup.answer("no status", &[("content-type", protobuf)]);
    let metadata = format!("{protobuf};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    assert_eq!(setup.server.client().get(SLICES, &[("accept", &metadata)]).await.text(), "no status");
}

#[tokio::test]
async fn a_watch_stays_a_stream_and_ends_with_an_error_at_an_invalid_event() {
    let setup = Setup::start(&[]).await;
    let [stored, public] = objects("endpoints").map(|it| format!("{}\n", json!({"type": "ADDED", "object": it})));
    for is_cut_off in [false, true] {
        let (events, response) = streamed();
        let send = async |text: &str| events.send(Ok(Frame::data(text.to_owned().into()))).await.unwrap();
        *setup.next.lock() = Some(response);
        let mut watch = setup.server.client().http2().watch(SLICES).await;
        for split in [1, stored.find("127").unwrap(), stored.len() - 1] {
            send(&stored[..split]).await;
            send(&stored[split..]).await;
            assert_eq!(watch.next().await.unwrap().unwrap(), public);
        }
        send(&stored[..stored.len() - 2]).await;
        if is_cut_off {
            drop(events);
            assert!(watch.collect().await.is_err());
        } else {
            send("\n").await;
            let last = watch.collect().await.unwrap().json();
            assert_eq!((&last["type"], &last["object"]["code"]), (&json!("ERROR"), &json!(502)));
        }
    }
}

#[tokio::test]
async fn a_write_stores_kcps_own_urls() {
    let setup = Setup::start(&[]).await;
    let path = format!("{SLICES}/it/status");
    let [stored, public] = objects("endpoints");
    let as_patch =
        |it: &Value| json!([{"op": "replace", "path": "/status/endpoints", "value": it["status"]["endpoints"]}]);
    for (method, content_type, sent, expected) in [
        ("PUT", "application/json", public.to_string(), stored.clone()),
        ("PUT", "application/json", public.to_string().replace('/', "\\/"), stored.clone()),
        ("PUT", "application/yaml", serde_saphyr::to_string(&public).unwrap(), stored.clone()),
        ("PATCH", "application/apply-patch+yaml", public.to_string(), stored.clone()),
        ("PATCH", "application/merge-patch+json", public.to_string(), stored.clone()),
        ("PATCH", "application/json-patch+json", as_patch(&public).to_string(), as_patch(&stored)),
    ] {
        for client in [setup.server.client(), setup.server.client().http2()] {
            setup.answer(&stored, &[]);
            assert_eq!(
                client.send(method, &path, &[("content-type", content_type)], sent.clone()).await.json(),
                public
            );
            let received = setup.upstream.last().body;
            assert_eq!(serde_saphyr::from_slice::<Value>(&received).unwrap(), expected, "{content_type}");
        }
    }
    let client = setup.server.client();
    client.send("PUT", &path, &[], "not JSON").await.json();
    assert_eq!(setup.upstream.last().body, "not JSON");
    client.send("PUT", &path, &[], format!("{public},")).await.assert_status(400, &["cannot be restored"]);
    client.send("PUT", &path, &[], " ".repeat(5 << 20)).await.assert_status(413, &["larger than"]);
}

#[tokio::test]
async fn a_merged_list_and_watch_of_a_claimed_kind_are_rewritten() {
    let kcp = Kcp::start().await;
    for cluster in ["ca", "cb"] {
        kcp.put(cluster, slice("theirs", &[&kcp.endpoint("second")]));
    }
    let server = kcp.mirror(&["--public-url", PUBLIC_URL]).await;
    let all = format!("{SERVICE}{}?fieldSelector=metadata.name=theirs-slice", SLICES.replace("root", "*"));
    let public = format!("{PUBLIC_URL}/shards/second{SERVICE}");
    assert_eq!(server.get_as("provider", &all).await.text().matches(&public).count(), 2);
    let provider = [("authorization", "Bearer provider")];
    let mut watch = server.client().open("GET", &format!("{all}&watch=1"), &provider, "").await.unwrap();
    for _ in 0..2 {
        assert!(String::from_utf8_lossy(&watch.next().await.unwrap().unwrap()).contains(&public));
    }
}
