//! A mirror of the scripted kcp.

use crate::support::fixtures::*;
use crate::support::kcp::objects::Key;
use crate::support::kcp::{established, naming_conflict, status};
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

#[tokio::test]
async fn a_home_never_goes_by_another_workspaces_path() {
    let kcp = Kcp::start().await;
    kcp.add_cluster("user:someone@example.com", "home", "root");
    kcp.add_cluster("user:alice:team:sub", "below-an-odd-home", "root");
    let folder = Folder::new();
    let tokens = folder.write("tokens", "t,root,user:alice:*\nown,home,below-an-odd-home\n");
    let server = kcp.mirror(&["--token-file", &tokens]).await;
    assert_eq!(server.get_as("t", "/clusters/root/apis").await.status, 200);
    for cluster in ["home", "below-an-odd-home"] {
        server.get_as("t", &format!("/clusters/{cluster}/apis")).await.assert_status(403, &[]);
        assert_eq!(server.get_as("own", &format!("/clusters/{cluster}/apis")).await.status, 200);
    }
}

#[tokio::test]
async fn a_refused_binding_and_a_stuck_crd_are_named_with_kcps_reason() {
    let kcp = Kcp::start().await;
    kcp.put("ca", with(binding("widgets", "widgets"), "status", naming_conflict()));
    kcp.put("ca", crd("own.example.com", "Stuck", "field"));
    let detail = kcp.mirror(&[]).await.admin.get("/workspaces/root:a", &[]).await.json();
    let problems = detail["problems"].to_string();
    assert!(problems.contains("NamingConflicts: taken") && problems.contains("not Established"), "{problems}");
}

#[tokio::test]
async fn what_a_cached_resource_stores_is_read_only() {
    let kcp = Kcp::start().await;
    let servers = [kcp.mirror(&[]).await, kcp.one_export(&[]).await];
    kcp.cache_widgets();
    for server in servers {
        eventually("the verbs change", async || {
            let discovery = server.get_as("admin", "/clusters/ca/apis/example.com/v1").await.json();
            discovery["resources"][0]["verbs"] == json!(["get", "list", "watch"])
        })
        .await;
    }
}

#[tokio::test]
async fn a_stuck_crd_in_root_does_not_hold_back_the_start() {
    let kcp = Kcp::start().await;
    kcp.add_cluster("system:admin", "system:admin", "root");
    kcp.set_fault(|seen| seen.path.contains("/clusters/root/openapi/v3").then(|| status(500, "no spec")));
    kcp.mirror(&[]).await.until("root:a", "ConfigMap", true).await;
}

#[tokio::test]
async fn openapi_that_a_front_proxy_hands_back_goes_to_the_parents_shard() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&[]).await;
    kcp.set_fault(|seen| (seen.path == "/second/clusters/cb:mount/openapi/v2").then(|| reply(200, "\"mounted\"")));
    let mount = "/clusters/root:b:mount/openapi/v2";
    server.get_as("b", mount).await;
    let own_hop = kcp.server.seen().iter().find(|seen| seen.path == format!("/front{mount}")).unwrap().header("via");
    let after_laps = async |laps: usize, path: &str| {
        let via = vec![own_hop.as_str(); laps].join(", ");
        server.client().get(path, &[("authorization", "Bearer b"), ("via", &via)]).await
    };
    assert_eq!(after_laps(1, mount).await.json(), "mounted");
    assert!(after_laps(2, "/clusters/root:b/openapi/v2").await.text().contains("secretField"));
    after_laps(3, mount).await.assert_status(508, &["loop"]);
    after_laps(1, "/clusters/root:b/apis").await.assert_status(508, &["loop"]);
}

#[tokio::test]
async fn a_built_in_api_that_is_switched_on_under_the_same_version_is_served() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&[]).await;
    kcp.set_fault(|seen| match seen.path.strip_prefix("/root/clusters/root")? {
        "/apis" => Some(reply(200, json!({"groups": [{"name": "gated.k8s.io", "versions": [{"version": "v1"}]}]}))),
        "/apis/gated.k8s.io/v1" => {
            Some(reply(200, json!({"resources": [{"name": "gates", "kind": "Gate", "verbs": ["get"]}]})))
        }
        _ => None,
    });
    eventually("it is served", async || server.get_as("a", "/clusters/ca/apis").await.text().contains("gated")).await;
}

#[tokio::test]
async fn what_a_later_kcp_adds_is_served_and_breaks_nothing() {
    let kcp = Kcp::start().await;
    let later = json!({"addedLater": {"by": ["a", "release"]}});
    let shard = json!({"spec": {"baseURL": kcp.url("second"), "later": later}, "status": later});
    kcp.put("root", object("core.kcp.io/v1alpha1", "Shard", "second", shard));
    let claims = json!([{"resource": "configmaps"}, {"resource": "serviceaccounts/token", "later": later}]);
    let export = with(export("widgets", &["colour.widgets"]), "spec|permissionClaims", claims);
    kcp.put("cprovider", with(export, "spec|resources|0|storage", later.clone()));
    let endpoints = json!([{"url": kcp.endpoint("second"), "later": later}, {"url": kcp.url("root/services/later/a")}]);
    kcp.put("cprovider", with(slice("widgets", &[]), "status|endpoints", endpoints));
    let phase = json!({"spec": {"cluster": "cb"}, "status": {"phase": "Later"}});
    kcp.put("root", object("tenancy.kcp.io/v1alpha1", "Workspace", "b", phase));
    let key = kcp.key("system:system-crds", "customresourcedefinitions", "laters.later.kcp.io");
    kcp.state().objects.put(Key { shard: "root".into(), ..key }, established(crd("later.kcp.io", "Later", "newField")));

    let server = kcp.mirror(&["--public-url=https://api.example"]).await;
    let v2 = server.get_as("b", "/clusters/root:b/openapi/v2").await.json().to_string();
    assert!(v2.contains("newField") && v2.contains("colour"));
    let export = "/services/apiexport/cprovider/widgets/clusters/*";
    server.get_as("provider", &format!("/shards/second{export}/openapi/v2")).await.json();
    let bindings = server.get_as("provider", &format!("{export}/apis/apis.kcp.io/v1alpha1/apibindings")).await.json();
    assert_eq!(bindings["items"].as_array().unwrap().len(), 2);
    let slices =
        server.get_as("provider", "/clusters/cprovider/apis/apis.kcp.io/v1alpha1/apiexportendpointslices").await;
    assert!(slices.text().contains("addedLater") && slices.text().contains(&kcp.url("root/services/later/a")));
    server.until_logged("does not forward its virtual workspace").await;
}
