//! A mirror of the scripted kcp.

use crate::support::fixtures::*;
use crate::support::kcp::{established, status};
use crate::support::*;

#[tokio::test]
async fn every_shards_workspaces_are_served_to_whom_kcp_lets_in() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&[]).await;
    let by_path = server.get_as("b", "/clusters/root:b/openapi/v2").await.json();
    assert_consistent(&by_path);
    assert!(["colour", "secretField"].iter().all(|field| by_path.to_string().contains(field)));
    assert_eq!(server.get_as("b", "/clusters/cb/openapi/v2").await.json(), by_path);
    assert_eq!(server.get_as("b", "/clusters/root:b/version").await.json()["gitVersion"], "v1.36.0+scripted");
    server.get_as("a", "/clusters/root:b/openapi/v2").await.assert_status(403, &["kcp says no"]);
    let detail = server.admin.get("/workspaces/cb", &[]).await.json();
    assert_eq!(detail["workspace"], json!({"path": "root:b", "cluster": "cb", "shard": "second"}));
}

#[tokio::test]
async fn changes_are_followed_by_watch_and_by_a_new_list() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&[]).await;
    kcp.export_widgets("shade");
    server.until("root:b", "shade", true).await;
    kcp.add_workspace("c", "second");
    kcp.put("cc", established(crd("own.example.com", "Own", "ownField")));
    server.until("root:c", "ownField", true).await;

    let own = kcp.key("cc", "customresourcedefinitions", "owns.own.example.com");
    kcp.state().objects.lose(&own);
    eventually("a new list shows that it is gone", async || {
        kcp.state().objects.expire_watches();
        !server.get_as("c", "/clusters/root:c/openapi/v2").await.text().contains("ownField")
    })
    .await;
    kcp.delete("root", "shards", "second");
    eventually("the shard's workspaces are gone", async || server.metric("workspaces").await == 3.0).await;
}

#[tokio::test]
async fn requests_go_to_the_upstream_or_if_asked_to_the_shards_endpoint() {
    let kcp = Kcp::start().await;
    let widgets = "/apis/example.com/v1/widgets";
    let scale = "/apis/example.com/v1/widgets/w/scale";
    let plain = kcp.mirror(&[]).await;
    let through_slices = kcp.mirror(&["--route=endpoint-slice"]).await;
    for (server, rest, expected) in [
        (&plain, widgets, "/front/clusters/root:b"),
        (&through_slices, widgets, "/second/services/apiexport/cprovider/widgets/clusters/cb"),
        (&through_slices, scale, "/front/clusters/root:b"),
    ] {
        let answer = server.get_as("admin", &format!("/clusters/root:b{rest}")).await.json();
        assert_eq!(answer["answered"], format!("{expected}{rest}"));
    }
    plain.get_as("admin", "/clusters/root:unknown/apis").await.assert_status(403, &["kcp says no"]);
}

#[tokio::test]
async fn a_shard_whose_list_fails_holds_back_neither_the_start_nor_the_others() {
    let kcp = Kcp::start().await;
    kcp.set_fault(|seen| {
        (seen.path.starts_with("/second/") && seen.path.contains("apibindings")).then(|| status(500, "broken"))
    });
    let server = kcp.mirror(&[]).await;
    server.until("root:a", "colour", true).await;
    assert!(server.metric("source_staleness_seconds{feed=\"APIBindings of shard second\"}").await > 0.0);
    server.admin.get("/workspaces/root:b", &[]).await.assert_status(404, &[]);
    kcp.clear_fault();
    server.until("root:b", "secretField", true).await;
}
