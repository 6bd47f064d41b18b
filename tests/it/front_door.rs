//! TLS, the ingress, limits and the stop.

use crate::proxy::{emit, watchable};
use crate::support::fixtures::*;
use crate::support::*;

#[tokio::test]
async fn a_certificate_is_reloaded_when_its_files_change() {
    let [first, second] = ["first", "second"].map(Authority::new);
    let folder = Folder::new();
    let [cert, key] = first.issue("specgate", "x").write(&folder, "tls");
    let server = Specgate::start(&["--tls-cert", &cert, "--tls-key", &key]).await;
    let is_trusted_by =
        async |authority| server.client().tls(authority, None).http2().open("GET", "/api", &[], "").await.is_ok();
    folder.write("tls.crt", "not a certificate");
    server.until_logged("stays in use").await;
    assert!(is_trusted_by(&first).await && !is_trusted_by(&second).await);
    second.issue("specgate", "x").write(&folder, "tls");
    eventually("the new certificate is served", async || is_trusted_by(&second).await).await;
}

#[tokio::test]
async fn a_prefix_is_stripped_and_only_a_configured_proxy_is_believed() {
    let upstream = Upstream::ok().await;
    let server = fleet(&[&upstream.url]).serve(&["--path-prefix", "/k8s/", "--trusted-proxy", "127.0.0.0/8"]).await;
    let told =
        [("x-forwarded-for", "192.0.2.1"), ("x-forwarded-host", "api.example.com"), ("x-forwarded-proto", "https")];
    server.client().get(&format!("/k8s{WIDGETS}"), &told).await.json();
    let seen = upstream.last();
    assert_eq!(
        (&*seen.path, told.map(|(name, _)| seen.header(name))),
        (WIDGETS, ["192.0.2.1, 127.0.0.1", "api.example.com", "https"].map(String::from))
    );
}

#[tokio::test]
async fn slow_or_oversized_requests_are_refused() {
    let upstream = Upstream::ok().await;
    let server = fleet(&[&upstream.url]).serve(&["--header-timeout", "500ms", "--max-body-size", "1KiB"]).await;
    let client = server.client();
    assert_eq!([client.raw("").await, client.raw("GET /api HTTP/1.1\r\nHost:").await], ["", ""]);
    let kept = tokio::time::timeout(
        std::time::Duration::from_millis(1500),
        client.raw("GET /livez HTTP/1.1\r\nHost: x\r\n\r\n"),
    );
    assert!(kept.await.is_err(), "an idle connection is not a slow one");
    assert!(
        client
            .raw(format!("GET /api HTTP/1.1\r\nX: {}\r\n\r\n", "a".repeat(300_000)))
            .await
            .starts_with("HTTP/1.1 431")
    );
    assert_eq!(client.get("/livez", &[("authorization", &"a".repeat(60_000))]).await.status, 200);
    server.get(&"/a".repeat(5000)).await.assert_status(414, &["8192"]);
    client.send("POST", WIDGETS, &[], vec![0; 1025]).await.assert_status(413, &["1024 bytes"]);
    let chunked = format!(
        "POST {WIDGETS} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n401\r\n{}\r\n0\r\n\r\n",
        "a".repeat(1025)
    );
    assert!(client.raw(chunked).await.starts_with("HTTP/1.1 413"));
    assert!(upstream.seen().is_empty());
}

#[tokio::test]
async fn too_many_watches_or_connections_are_refused_until_some_close() {
    let (_senders, script) = watchable();
    let upstream = Upstream::start(script).await;
    let flags = ["--upstream", &upstream.url, "--max-watches-per-workspace", "2", "--max-connections", "5"];
    let server = fleet(&[&upstream.url]).serve(&flags).await;
    let client = server.client();
    let mut open = vec![client.watch(WIDGETS).await, client.watch(WIDGETS).await];
    let refused = client.watch(WIDGETS).await.collect().await.unwrap();
    refused.assert_status(429, &["2 open watches"]);
    assert_eq!(refused.header("retry-after"), "1");
    for workspace in ["root", "root:b", "root:b"] {
        eventually("closed connections are counted off", async || {
            server.metric("open_connections").await == open.len() as f64
        })
        .await;
        open.push(client.watch(&format!("/clusters/{workspace}/api/v1/secrets")).await);
    }
    assert!(open.iter().all(|watch| watch.status == 200));
    server.get("/api").await.assert_status(429, &["5 connections"]);
    open.clear();
    eventually("there is room again", async || client.watch(WIDGETS).await.status == 200).await;
}

#[tokio::test]
async fn a_stop_turns_readyz_off_finishes_requests_and_ends_watches_between_events() {
    let (senders, script) = watchable();
    let upstream = Upstream::start(script).await;
    let mut server = fleet(&[&upstream.url]).serve(&["--shutdown-delay", "2s"]).await;
    let idle = server.client().http2().watch(WIDGETS).await;
    let busy = server.client().watch(WIDGETS).await;
    let list = server.client().open("GET", &format!("{WIDGETS}/stream"), &[], "").await.unwrap();
    let senders = std::mem::take(&mut *senders.lock());
    emit(&senders[1], "{\"half").await;

    server.terminate();
    eventually("readiness is off", async || server.get("/readyz").await.status == 503).await;
    assert_eq!([server.get("/livez").await.status, server.get("/api").await.status], [200, 200]);
    assert_eq!(idle.collect().await.unwrap().text(), "");
    emit(&senders[1], "\":1}\n").await;
    assert_eq!(busy.collect().await.unwrap().text(), "{\"half\":1}\n");
    emit(&senders[2], "late").await;
    drop(senders);
    assert_eq!(list.collect().await.unwrap().text(), "late");
    eventually("the process ends", async || server.child.try_wait().unwrap().is_some_and(|status| status.success()))
        .await;
}

#[tokio::test]
async fn a_stop_gives_no_watch_that_client_go_would_take_for_a_failure() {
    let (_senders, script) = watchable();
    let upstream = Upstream::start(script).await;
    let server = fleet(&[&upstream.url]).serve(&["--shutdown-delay=0s"]).await;
    let mut connection = Multiplexed::connect(server.address, 1 << 16).await;
    let asked_at = std::time::Instant::now();
    let mut young = connection.start(&format!("{WIDGETS}?watch=true"), None).await.unwrap().into_body();
    server.terminate();
    eventually("new watches are refused", async || {
        let resumed = connection.start(&format!("{WIDGETS}?watch=true"), None).await.unwrap();
        resumed.status() == 429 && resumed.headers()["retry-after"] == "1"
    })
    .await;
    assert!(young.data().await.is_none_or(|data| data.unwrap().is_empty()));
    assert!(asked_at.elapsed().as_secs() >= 1);
}
