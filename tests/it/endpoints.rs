//! Which URL, which replica and which protocol a request gets.

use std::sync::atomic::{AtomicBool, Ordering};

use http::Version;

use crate::support::fixtures::*;
use crate::support::*;

#[tokio::test]
async fn requests_follow_the_routing_table() {
    let upstream = Upstream::ok().await;
    let folder = fleet(&[&format!("{}/slice", upstream.url)]);
    let server = folder.serve(&["--upstream", &format!("{}/upstream", upstream.url)]).await;
    let goes_to = async |path: &str| match server.get(path).await.status {
        200 => upstream.last().path.strip_suffix(path).unwrap().to_owned(),
        other => other.to_string(),
    };
    let one = "/clusters/root:a/apis/example.com/v1/namespaces/n/widgets/w";
    assert_eq!([goes_to(one).await, goes_to(&format!("{one}/status")).await], ["/slice", "/slice"]);
    assert_eq!(
        [goes_to(&format!("{one}/scale")).await, goes_to(&one.replace("root:a", "root:b")).await],
        ["/upstream", "/upstream"]
    );

    let old_style = with(
        export("widgets", &["v1.widgets.example.com"]),
        "status|virtualWorkspaces",
        json!([{"url": format!("{}/status", upstream.url)}]),
    );
    folder.put(
        "provider/widgets.yaml",
        &[schema("v1.widgets.example.com", "example.com", "Widget", "colour"), old_style],
    );
    folder.put("provider/slice.yaml", &[slice("widgets", &[])]);
    eventually("the slice is empty", async || goes_to(one).await == "503").await;
    server.get(one).await.assert_status(503, &["APIExport \"widgets\"", "\"widgets-slice\"", "no endpoint"]);
    folder.put("provider/slice.yaml", &[]);
    eventually("the export's status counts", async || goes_to(one).await == "/status").await;
}

#[tokio::test]
async fn the_workspaces_shard_picks_the_url_and_ambiguity_names_the_candidates() {
    let upstream = Upstream::ok().await;
    let url = |path: &str| format!("{}/{path}", upstream.url);
    let folder = fleet(&[&url("one2/services"), &url("one/services")]);
    let shard = |name: &str| {
        object(
            "core.kcp.io/v1alpha1",
            "Shard",
            name,
            json!({"metadata": {"labels": {"region": "eu"}}, "spec": {"baseURL": url(name)}}),
        )
    };
    let server = folder.put("shards.yaml", &[shard("one"), shard("other")]).serve(&[]).await;
    server.get(WIDGETS).await.assert_status(503, &["several endpoints", &url("one2/services"), &url("one/services")]);
    let on_shard = |name: &str| {
        [object(
            "tenancy.kcp.io/v1alpha1",
            "Workspace",
            "a",
            json!({"metadata": {"annotations": {"core.kcp.io/shard": name}}}),
        )]
    };
    let until = async |expected: &str| {
        let outcome = async || {
            Some(server.get(WIDGETS).await)
                .filter(|answer| answer.status != 200)
                .map_or_else(|| upstream.last().path, |answer| answer.text())
        };
        eventually(expected, async || outcome().await.contains(expected)).await;
    };
    folder.put("a.yaml", &on_shard("one"));
    until("/one/services/clusters").await;
    folder.put("a.yaml", &on_shard("other"));
    until("no endpoint for shard").await;

    let selecting =
        |path: &str, labels: Value| json!({"url": url(path), "shards": {"selector": {"matchLabels": labels}}});
    let mut endpoints = vec![
        json!({"url": url("all"), "shards": {"matchAll": true}}),
        json!({"url": url("other/x")}),
        selecting("eu", json!({"region": "eu"})),
    ];
    folder.put("provider/slice.yaml", &[with(slice("widgets", &[]), "status|endpoints", endpoints.clone())]);
    until("/eu/clusters").await;
    endpoints.push(selecting("tie", json!({"name": "other"})));
    folder.put("provider/slice.yaml", &[with(slice("widgets", &[]), "status|endpoints", endpoints)]);
    until(&format!("{}, {}", url("eu"), url("tie"))).await;
}

pub fn endpoint_slice(upstream: &Upstream, app_protocol: Option<&str>, conditions: Value) -> Value {
    let body = json!({
        "metadata": {"namespace": "default", "labels": {"kubernetes.io/service-name": "backend"}},
        "addressType": "IPv4",
        "ports": [{"name": "metrics", "port": 1}, {"name": "api", "port": upstream.address.port(), "appProtocol": app_protocol}],
        "endpoints": [{"addresses": ["127.0.0.1"], "conditions": conditions}],
    });
    object("discovery.k8s.io/v1", "EndpointSlice", &format!("backend-{}", upstream.address.port()), body)
}

pub fn service() -> Value {
    object(
        "v1",
        "Service",
        "backend",
        json!({"spec": {"ports": [{"name": "metrics", "port": 9}, {"name": "api", "port": 8443}]}}),
    )
}

#[tokio::test]
async fn app_protocol_chooses_the_protocol_but_never_takes_tls_away() {
    let authority = Authority::new("ca");
    let clear = Upstream::ok().await;
    let secure = Upstream::start_tls(&authority, |_| reply(200, "")).await;
    for (scheme, app_protocol, upstream, version) in [
        ("http", None, &clear, Version::HTTP_11),
        ("http", Some("example.com/own"), &clear, Version::HTTP_11),
        ("http", Some("kubernetes.io/ws"), &clear, Version::HTTP_11),
        ("http", Some("kubernetes.io/h2c"), &clear, Version::HTTP_2),
        ("http", Some("https"), &secure, Version::HTTP_2),
        ("http", Some("kubernetes.io/wss"), &secure, Version::HTTP_11),
        ("https", Some("http"), &secure, Version::HTTP_11),
        ("https", Some("kubernetes.io/h2c"), &secure, Version::HTTP_2),
    ] {
        let folder = fleet(&[&format!("{scheme}://backend.default.svc:8443")]);
        folder.put("service.yaml", &[service(), endpoint_slice(upstream, app_protocol, json!({}))]);
        let server = folder.serve(&["--upstream-ca", &authority.write(&folder, "ca.crt")]).await;
        assert_eq!(
            (server.get(WIDGETS).await.status, upstream.last().version),
            (200, version),
            "{scheme} {app_protocol:?}"
        );
    }
}

#[tokio::test]
async fn an_endpoints_object_serves_where_there_is_no_slice() {
    let upstream = Upstream::ok().await;
    let folder = fleet(&["http://backend.default.svc.cluster.local"]);
    let subsets = json!([{"addresses": [{"ip": "127.0.0.1"}], "ports": [{"port": upstream.address.port()}]}]);
    let server =
        folder.put("e.yaml", &[object("v1", "Endpoints", "backend", json!({"subsets": subsets}))]).serve(&[]).await;
    assert_eq!(
        (server.get(WIDGETS).await.status, upstream.last().header("host")),
        (200, "backend.default.svc.cluster.local".into())
    );
}

#[tokio::test]
async fn killing_a_replica_under_load_fails_no_read_and_repeats_no_write() {
    for app_protocol in ["http", "kubernetes.io/h2c"] {
        let dying = std::sync::Arc::new(AtomicBool::new(false));
        let hangs = dying.clone();
        let doomed = Upstream::start(move |_| if hangs.load(Ordering::Relaxed) { None } else { reply(200, "") }).await;
        let healthy = Upstream::ok().await;
        let unready = Upstream::ok().await;
        let folder = fleet(&["http://backend.default.svc:8443"]);
        let slices = [(&doomed, true), (&healthy, true), (&unready, false)]
            .map(|(replica, ready)| endpoint_slice(replica, Some(app_protocol), json!({"ready": ready})));
        let server = folder.put("service.yaml", &[service()]).put("slices.yaml", &slices).serve(&[]).await;
        let burst = async |round: usize| {
            let request = async |number: usize| {
                let method = ["GET", "POST", "DELETE"][number % 3];
                (
                    method,
                    server
                        .client()
                        .send(
                            method,
                            &format!("{WIDGETS}?{round}-{number}"),
                            &[],
                            if method == "POST" { "{}" } else { "" },
                        )
                        .await
                        .status,
                )
            };
            futures_util::future::join_all((0..60).map(request)).await
        };
        assert!(burst(0).await.iter().all(|(_, status)| *status == 200));
        assert!(doomed.seen().len() > 10 && healthy.seen().len() > 10 && unready.seen().is_empty());

        dying.store(true, Ordering::Relaxed);
        let kill = async {
            eventually("all requests have arrived", async || doomed.seen().len() + healthy.seen().len() == 120).await;
            let seen = doomed.seen();
            drop(doomed);
            seen
        };
        let (outcomes, seen_by_doomed) = tokio::join!(burst(1), kill);
        assert!(
            outcomes.iter().all(|(method, status)| *status == 200 || (*method != "GET" && *status == 502)),
            "{outcomes:?}"
        );
        assert!(outcomes.iter().any(|(_, status)| *status == 502));
        assert!(burst(2).await.iter().all(|(_, status)| *status == 200));
        let mut writes: Vec<String> = [seen_by_doomed, healthy.seen()]
            .concat()
            .into_iter()
            .filter(|seen| seen.method != "GET")
            .map(|seen| seen.path)
            .collect();
        writes.sort();
        assert_eq!((writes.len(), writes.windows(2).any(|pair| pair[0] == pair[1])), (120, false));
    }
}
