//! A plain cluster with an aggregated server.

use crate::support::fixtures::*;
use crate::support::kcp::established;
use crate::support::*;

const METRICS: &str = "/apis/metrics.example.com/v1";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

fn gauges(verbs: &[&str]) -> Value {
    json!({"name": "gauges", "singularName": "gauge", "namespaced": false, "kind": "Gauge", "verbs": verbs})
}

async fn until_served(server: &Specgate, resources: &Value) {
    eventually("its discovery is the aggregated server's", async || {
        let answer = server.get_as("a", METRICS).await;
        answer.status == 200 && answer.json()["resources"] == *resources
    })
    .await;
}

async fn last_group(server: &Specgate) -> Value {
    let list = server.client().get("/apis", &[("authorization", "Bearer a"), ("accept", AGGREGATED)]).await.json();
    list["items"].as_array().unwrap().last().cloned().unwrap_or_default()
}

#[tokio::test]
async fn a_server_with_no_openapi_is_followed_whatever_its_resources() {
    let cluster = Cluster::start().await;
    cluster.put_crd(established(crd("zoo.example.com", "Widget", "colour")));
    let server = cluster.serve(&[]).await;
    let metric =
        json!({"name": "pods/load", "singularName": "", "namespaced": true, "kind": "Value", "verbs": ["get"]});
    for resources in [
        json!([gauges(&["delete", "deletecollection", "get", "list", "watch"])]),
        json!([gauges(&["delete", "deletecollection", "get", "list", "patch", "update", "watch"])]),
        json!([]),
        json!([metric]),
    ] {
        cluster.state().resources = Some(resources.clone());
        until_served(&server, &resources).await;
    }
    let pods = &last_group(&server).await["versions"][0]["resources"][0];
    assert_eq!([&pods["resource"], &pods["subresources"][0]["subresource"]], ["pods", "load"]);
    cluster.state().resources = None;
    eventually("it is gone", async || server.get_as("a", METRICS).await.status == 404).await;
    server.until("root", "colour", true).await;
}

#[tokio::test]
async fn a_server_that_dies_or_hangs_is_stale_until_it_is_back() {
    let cluster = Cluster::start().await;
    let resources = json!([gauges(&["get"])]);
    cluster.state().resources = Some(resources.clone());
    cluster.state().has_openapi = true;
    let server = cluster.serve(&["--auth=none"]).await;
    for health in [Health::Failing(503), Health::Failing(404), Health::Hanging] {
        cluster.state().health = health;
        eventually("it is stale", async || last_group(&server).await["versions"][0]["freshness"] == "Stale").await;
        server.get(METRICS).await.assert_status(503, &["does not answer"]);
        assert!(server.get("/openapi/v2").await.text().contains("gauges"));
        assert!(server.admin.get("/workspaces/root", &[]).await.text().contains("v1.metrics.example.com"));
        cluster.state().health = Health::Up;
        until_served(&server, &resources).await;
    }
}

#[tokio::test]
async fn the_documents_that_every_server_publishes_are_kubernetes_own_from_any_start() {
    let cluster = Cluster::start().await;
    cluster.state().resources = Some(json!([gauges(&["get"])]));
    cluster.state().has_openapi = true;
    for health in [Health::Failing(503), Health::Hanging, Health::Up] {
        cluster.state().health = health;
        let server = cluster.serve(&[]).await;
        assert_eq!(server.get_as("a", "/openapi/v3/version").await.json()["info"]["title"], "Kubernetes");
        if health == Health::Failing(503) {
            server.get_as("a", METRICS).await.assert_status(503, &["the service is unavailable"]);
        }
    }
    let server = cluster.serve(&[]).await;
    let etag = server.get_as("a", "/openapi/v2").await.header("etag").to_owned();
    let polls = || cluster.server.seen().iter().filter(|seen| seen.path == "/openapi/v3").count();
    let enough = polls() + 3;
    eventually("the index has been read again", async || {
        assert_eq!(server.get_as("a", "/openapi/v2").await.header("etag"), etag);
        polls() > enough
    })
    .await;
}

#[tokio::test]
async fn the_version_needs_a_token_only_where_the_upstream_asks_for_one() {
    let cluster = Cluster::start().await;
    let server = cluster.serve(&[]).await;
    assert_eq!(server.get("/version").await.json()["gitVersion"], "v1.36.0+scripted");
    server.get("/api").await.assert_status(401, &[]);
    let kcp = Kcp::start().await;
    for server in [kcp.on_demand(&[]).await, kcp.mirror(&[]).await] {
        server.get("/clusters/root:a/version").await.assert_status(401, &[]);
    }
}

#[tokio::test]
async fn one_of_kubernetes_own_documents_that_fails_is_reported_and_one_that_is_refused_stops_the_start() {
    for code in [500, 403] {
        let cluster = Cluster::start_with(move |seen| {
            (seen.path == "/openapi/v3/apis/batch/v1").then(|| kcp::status(code, "scripted")).flatten()
        })
        .await;
        cluster.put_crd(established(crd("batch", "Job", "field")));
        let kubeconfig = cluster.folder.kubeconfig(&cluster.server.url, json!({"token": "own"}));
        let mut server =
            Specgate::spawn(specgate().args(["serve", "--listen=127.0.0.1:0", "--kubeconfig", &kubeconfig]));
        server.until_logged("scripted").await;
        if code == 403 {
            eventually("it stops", async || server.child.try_wait().unwrap().is_some()).await;
        } else {
            assert_eq!(server.get_as("a", "/apis/batch/v1").await.status, 200);
            assert!(server.admin.get("/status", &[]).await.text().contains("apis/batch/v1: 500"));
        }
    }
}

#[tokio::test]
async fn a_server_that_is_starting_takes_none_of_kubernetes_own_apis_away() {
    let is_starting = std::sync::Arc::new(parking_lot::Mutex::new(false));
    let starting = is_starting.clone();
    let cluster = Cluster::start_with(move |seen| {
        if *starting.lock() && seen.path == "/openapi/v3" { reply(200, json!({"paths": {}})) } else { None }
    });
    let cluster = cluster.await;
    let server = cluster.serve(&["--auth=none"]).await;
    let before = server.v2("root").await;
    *is_starting.lock() = true;
    server.until_logged("api/v1 is missing").await;
    assert_eq!(server.v2("root").await, before);
}
