//! One export of the scripted kcp.

use crate::support::fixtures::{binding, export, with};
use crate::support::kcp::naming_conflict;
use crate::support::*;

const WIDGETS: &str = "/apis/example.com/v1/widgets";

#[tokio::test]
async fn consumers_have_what_the_export_offers_and_claims_and_no_more() {
    let kcp = Kcp::start().await;
    let server = kcp.one_export(&[]).await;
    for cluster in ["ca", "cb", "*"] {
        let v2 = server.get_as("provider", &format!("/clusters/{cluster}/openapi/v2")).await.json();
        assert_consistent(&v2);
        let has = |definition: &str| v2["definitions"].get(definition).is_some();
        assert!(
            has("com.example.v1.Widget")
                && has("io.k8s.api.core.v1.ConfigMap")
                && has("io.kcp.apis.v1alpha1.APIBinding")
        );
        assert!(
            !has("io.k8s.api.core.v1.Secret")
                && !has("com.example.hidden.v1.Plan")
                && !has("io.kcp.apis.v1alpha2.APIBinding")
        );
    }
    server.get_as("a", "/clusters/ca/openapi/v2").await.assert_status(403, &["kcp says no"]);
    server.get_as("provider", "/clusters/root:a/openapi/v2").await.assert_status(403, &[]);
    server.get_as("provider", "/openapi/v2").await.assert_status(404, &["/clusters/*"]);

    let detail = server.admin.get("/workspaces/cb", &[]).await.json();
    assert_eq!(detail["workspace"]["shard"], kcp.endpoint("second"));
    for api in detail["apis"].as_array().unwrap() {
        assert_eq!([&api["source"], &api["routedTo"]], ["the export", &kcp.endpoint("second")]);
    }
}

#[tokio::test]
async fn requests_go_to_the_endpoint_that_showed_the_consumer() {
    let kcp = Kcp::start().await;
    let server = kcp.one_export(&[]).await;
    for (cluster, shard, rest) in
        [("ca", "root", WIDGETS), ("cb", "second", WIDGETS), ("cb", "second", "/api/v1/configmaps")]
    {
        let answer = server.get_as("provider", &format!("/clusters/{cluster}{rest}")).await.json();
        assert_eq!(
            answer["answered"],
            format!("/{shard}/services/apiexport/cprovider/widgets/clusters/{cluster}{rest}")
        );
    }
    server
        .get_as("provider", "/clusters/ca/api/v1/secrets")
        .await
        .assert_status(404, &["neither offers nor claims secrets"]);
    for path in ["/clusters/*", "/services/apiexport/root:provider/widgets/clusters/*"] {
        let bindings = server.get_as("provider", &format!("{path}/apis/apis.kcp.io/v1alpha1/apibindings")).await.json();
        let cluster_of = |binding: &Value| binding["metadata"]["annotations"]["kcp.io/cluster"].clone();
        assert_eq!(Vec::from_iter(bindings["items"].as_array().unwrap().iter().map(cluster_of)), ["ca", "cb"]);
    }
}

#[tokio::test]
async fn schemas_consumers_and_endpoints_come_and_go() {
    let kcp = Kcp::start().await;
    let server = kcp.one_export(&[]).await;
    kcp.export_widgets("shade");
    server.until("cb", "shade", true).await;
    kcp.add_workspace("c", "root");
    kcp.bind_widgets("cc");
    server.until("cc", "shade", true).await;
    kcp.delete("cc", "apibindings", "widgets");
    server.until("cc", "shade", false).await;
    kcp.set_endpoints(&[]);
    server.until("cb", "shade", false).await;
    assert!(server.get_as("provider", "/clusters/*/openapi/v2").await.text().contains("shade"));
    kcp.set_endpoints(&["second"]);
    server.until("cb", "shade", true).await;
}

#[tokio::test]
async fn a_claim_on_events_covers_both_groups_where_the_endpoint_serves_both() {
    for (claimed, serves_both) in [("", true), ("events.k8s.io", true), ("", false)] {
        let kcp = Kcp::start().await;
        let claims = json!([{"group": claimed, "resource": "events"}]);
        kcp.put("cprovider", with(export("widgets", &["colour.widgets"]), "spec|permissionClaims", claims));
        kcp.set_fault(move |seen| match seen.path.split_once("/clusters/*")?.1 {
            "/apis" if serves_both => {
                Some(reply(200, json!({"groups": [{"name": "events.k8s.io", "versions": [{"version": "v1"}]}]})))
            }
            "/api/v1" => Some(reply(200, json!({"resources": [{"name": "events"}]}))),
            _ => None,
        });
        let server = kcp.one_export(&[]).await;
        assert_eq!(server.get_as("provider", "/clusters/ca/api/v1/events").await.status, 200);
        for path in ["/clusters/ca/apis/events.k8s.io/v1/events", "/clusters/ca/apis/events.k8s.io/v1"] {
            assert_eq!(server.get_as("provider", path).await.status, if serves_both { 200 } else { 404 }, "{path}");
        }
    }
}

#[tokio::test]
async fn a_refused_consumer_is_not_listed_as_bound_but_its_binding_can_be_read() {
    let kcp = Kcp::start().await;
    kcp.put("ca", with(binding("widgets", "widgets"), "status", naming_conflict()));
    let server = kcp.one_export(&[]).await;
    let listed = server.admin.get("/workspaces", &[]).await.json()["items"].to_string();
    assert!(listed.contains("\"cb\"") && !listed.contains("\"ca\""), "{listed}");
    let detail = server.admin.get("/workspaces/ca", &[]).await.json();
    assert!(detail["problems"].to_string().contains("NamingConflicts: taken"));
    assert!(!detail["apis"].to_string().contains("Widget"));
    server.get_as("provider", "/clusters/ca/apis/apis.kcp.io/v1alpha1/apibindings").await.json();
    server.admin.get("/workspaces/root:b", &[]).await.assert_status(404, &["by cluster name"]);
}
