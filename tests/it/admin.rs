//! Metrics, the status API and logs.

use crate::support::fixtures::*;
use crate::support::*;

#[tokio::test]
async fn the_status_api_says_where_each_api_comes_from_and_goes_and_why_one_is_missing() {
    let folder = fleet(&["http://127.0.0.1:1/vw"]);
    folder.put("a/more.yaml", &[binding("lost", "nowhere"), with(crd("example.com", "Bad", "x"), "spec|scope", 3)]);
    let server = folder.serve(&[]).await;
    let detail = server.admin.get("/workspaces/root%3Aa", &[]).await.json();
    let api =
        |resource: &str| detail["apis"].as_array().unwrap().iter().find(|api| api["resource"] == resource).unwrap();
    assert!(api("widgets")["source"].as_str().unwrap().starts_with("APIBinding \"widgets\" ("));
    assert_eq!(api("widgets")["routedTo"], "http://127.0.0.1:1/vw");
    assert_eq!((&api("secrets")["source"], &api("workspaces")["source"]), (&json!("built-in"), &json!("kcp")));
    assert!(api("secrets")["routingError"].as_str().unwrap().contains("--upstream"));
    assert!(
        ["nowhere", "spec.scope"].iter().all(|cause| detail["problems"].to_string().contains(cause)),
        "{}",
        detail["problems"]
    );

    let first = server.admin.get("/workspaces?limit=3", &[]).await.json();
    let second = server
        .admin
        .get(&format!("/workspaces?limit=3&continue={}", first["continue"].as_str().unwrap()), &[])
        .await
        .json();
    let paths = [&first, &second]
        .into_iter()
        .flat_map(|page| page["items"].as_array().unwrap())
        .map(|item| item["path"].as_str().unwrap());
    assert_eq!(
        (Vec::from_iter(paths), &second["continue"]),
        (vec!["root", "root:a", "root:b", "root:provider"], &Value::Null)
    );
    for (query, cause) in
        [("limit=0", "limit must be"), ("limit=x", "limit must be"), ("limit=1&limit=2", "limit"), ("limt=1", "limt")]
    {
        server.admin.get(&format!("/workspaces?{query}"), &[]).await.assert_status(400, &[cause]);
    }
    server.admin.send("POST", "/status", &[], "").await.assert_status(405, &[]);
    assert!(!server.get("/metrics").await.text().contains("specgate_"));
}

#[tokio::test]
async fn metrics_count_by_route_and_name_no_workspace_and_logs_hold_no_credential() {
    let server =
        fleet(&["http://127.0.0.1:1"]).serve(&["--access-log", "--log-format", "json", "--log-level", "trace"]).await;
    let headers = [("authorization", "Bearer hunter2"), ("x-request-id", "trace-1")];
    for path in ["/clusters/root:a/openapi/v2", "/clusters/root:a/openapi/v2", &format!("{WIDGETS}?token=hunter2")] {
        server.client().get(path, &headers).await;
    }
    server.client().get("/clusters/root:a/openapi/crds?kinds=Widget", &headers).await;
    for (series, expected) in [
        ("requests_total{route=\"crds\",code=\"400\"}", 1.0),
        ("requests_total{route=\"openapi_v2\",code=\"200\"}", 2.0),
        ("requests_total{route=\"proxy\",code=\"503\"}", 1.0),
        ("upstream_errors_total{cause=\"connect\"}", 1.0),
        ("cache_hits_total{cache=\"fragments\"}", 2.0),
        ("workspaces", 4.0),
    ] {
        assert_eq!(server.metric(series).await, expected, "{series}");
    }
    let metrics = server.admin.get("/metrics", &[]).await.text();
    assert!(!metrics.contains("root:a") && !(metrics + &server.log()).contains("hunter2"));
    let lines: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let access = lines.iter().find(|line| line["status"] == 503).unwrap();
    assert_eq!([&access["id"], &access["workspace"], &access["user"]], ["trace-1", "root:a", "(bearer token)"]);
}

#[tokio::test]
async fn a_requests_time_and_the_upstreams_part_of_it_are_observed_by_route() {
    let upstream = Upstream::ok().await;
    let server = fleet(&[]).serve(&["--upstream", &upstream.url, "--auth=delegate"]).await;
    for path in ["openapi/v2", "openapi/v2", "api/v1/secrets"] {
        assert_eq!(server.get_as("a", &format!("/clusters/root:a/{path}")).await.status, 200);
    }
    let metric = async |name: &str, route: &str| server.metric(&format!("{name}{{route=\"{route}\"}}")).await;
    // The second access check is answered from memory.
    for (route, requests) in [("openapi_v2", 2.0), ("proxy", 1.0)] {
        assert_eq!(metric("request_duration_seconds_count", route).await, requests);
        assert_eq!(metric("upstream_duration_seconds_count", route).await, 1.0);
        let waited = metric("upstream_duration_seconds_sum", route).await;
        assert!(0.0 < waited && waited < metric("request_duration_seconds_sum", route).await);
    }
    let metrics = server.admin.get("/metrics", &[]).await.text();
    let build = format!("specgate_build_info{{version=\"{}\",", env!("CARGO_PKG_VERSION"));
    assert!(metrics.lines().any(|line| line.starts_with(&build)));
    for name in [
        "cpu_seconds_total",
        "resident_memory_bytes",
        "virtual_memory_bytes",
        "open_fds",
        "max_fds",
        "threads",
        "start_time_seconds",
    ] {
        let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("process_{name} ")));
        assert!(value.is_some_and(|value| value.parse::<f64>().unwrap() > 0.0), "{name}");
    }
}

#[tokio::test]
async fn a_request_whose_caller_leaves_is_counted_timed_and_logged() {
    let upstream = Upstream::start(|_| None).await;
    let server = fleet(&[]).serve(&["--upstream", &upstream.url, "--auth=none", "--access-log"]).await;
    for (client, requests) in [(server.client(), 1), (server.client().http2(), 2)] {
        tokio::select! {
            _ = client.get("/clusters/root:a/api/v1/secrets", &[]) => panic!("the upstream hangs"),
            () = eventually("the request", async || upstream.seen().len() == requests) => {}
        }
    }
    eventually("both lines", async || server.log().matches("status=499").count() == 2).await;
    for series in [
        "requests_total{route=\"proxy\",code=\"499\"}",
        "request_duration_seconds_count{route=\"proxy\"}",
        "upstream_duration_seconds_count{route=\"proxy\"}",
    ] {
        eventually(series, async || server.metric(series).await == 2.0).await;
    }
}

#[tokio::test]
async fn the_callers_trace_goes_with_each_request_that_is_made_for_them() {
    const PARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
    let upstream = Upstream::ok().await;
    let server = fleet(&[]).serve(&["--upstream", &upstream.url, "--auth=delegate"]).await;
    let headers = [("authorization", "Bearer a"), ("traceparent", PARENT), ("tracestate", "a=b")];
    for path in ["openapi/v2", "api/v1/secrets"] {
        server.client().get(&format!("/clusters/root:a/{path}"), &headers).await;
    }
    let traces = upstream.seen().into_iter().map(|seen| [seen.header("traceparent"), seen.header("tracestate")]);
    assert_eq!(Vec::from_iter(traces), [[PARENT, "a=b"]; 2]);
}
