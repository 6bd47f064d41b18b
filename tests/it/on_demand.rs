//! kcp on demand, against the scripted kcp.

use crate::support::fixtures::*;
use crate::support::kcp::{established, status};
use crate::support::*;

#[tokio::test]
async fn a_workspace_is_read_as_its_caller_and_each_document_once() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    let a = server.get_as("a", "/clusters/root:a/openapi/v2").await.json();
    let b = server.get_as("b", "/clusters/root:b/openapi/v2").await.json();
    assert_consistent(&b);
    assert_eq!(a["definitions"]["com.example.v1.Widget"]["properties"]["colour"]["type"], "string");
    assert!(b.to_string().contains("secretField") && !a.to_string().contains("secretField"));
    server.get_as("a", "/clusters/root:b/openapi/v2").await.assert_status(403, &["kcp says no"]);
    server.get("/clusters/root:a/openapi/v2").await.assert_status(401, &[]);

    let seen = kcp.server.seen();
    assert_eq!(seen.iter().filter(|seen| seen.path.contains("/openapi/v3/apis/example.com/v1?hash=")).count(), 1);
    assert!(seen.iter().all(|seen| seen.header("authorization") != "Bearer admin"));
}

#[tokio::test]
async fn changes_are_followed() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    server.until("root:a", "colour", true).await;
    kcp.export_widgets("shade");
    server.until("root:a", "shade", true).await;
    kcp.put("ca", established(crd("own.example.com", "Own", "ownField")));
    server.until("root:a", "ownField", true).await;
    kcp.delete("ca", "apibindings", "widgets");
    server.until("root:a", "Widget", false).await;
}

#[tokio::test]
async fn all_but_a_workspaces_documents_goes_to_kcp_as_it_came_and_nothing_is_public() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&["--auth=none"]).await;
    for path in [WIDGETS, "/clusters/*/apis", "/apis", "/services/x?y=1"] {
        server.get_as("a", path).await;
        assert_eq!(kcp.server.last().path, format!("/front{path}"));
    }
    let index = server.get_as("a", "/clusters/root:a/openapi/v3").await.json();
    let by_hash = index["paths"]["apis/example.com/v1"]["serverRelativeURL"].as_str().unwrap();
    let document = server.get_as("a", &format!("/clusters/root:a{by_hash}")).await;
    assert_eq!(document.header("cache-control"), "private, immutable");
}

#[tokio::test]
async fn while_kcp_fails_only_who_was_just_let_in_gets_the_last_good_documents() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    let v2 = "/clusters/root:a/openapi/v2";
    let good = server.get_as("a", v2).await.json();
    kcp.set_fault(|_| Some(status(503, "away")));
    let asked = kcp.server.seen().len();
    eventually("kcp is asked again", async || {
        assert_eq!(server.get_as("a", v2).await.json(), good);
        kcp.server.seen().len() > asked
    })
    .await;
    server.get_as("b", v2).await.assert_status(503, &["away"]);
    kcp.clear_fault();
    server.get_as("b", v2).await.assert_status(403, &[]);
}
