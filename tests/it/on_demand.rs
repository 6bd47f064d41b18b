//! kcp on demand, against the scripted kcp.

use crate::support::fixtures::*;
use crate::support::kcp::{established, naming_conflict, status};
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

fn with_a_stuck_crd(kcp: &Kcp) {
    kcp.set_fault(|seen| seen.path.contains("/openapi/v3").then(|| status(500, "no spec for \"stuck\"\r\né")));
}

#[track_caller]
fn assert_warns(answer: &Answer, consequence: &str) {
    let warning = answer.header("warning");
    assert!(warning.starts_with("299 - \"") && warning.contains("no spec for \\\"stuck\\\""), "{warning}");
    assert!(warning.contains("not Established") && warning.contains(consequence), "{warning}");
}

#[tokio::test]
async fn a_stuck_crd_leaves_an_unread_workspace_all_that_kcp_has() {
    let kcp = Kcp::start().await;
    with_a_stuck_crd(&kcp);
    let server = kcp.on_demand(&[]).await;
    let get = async |path: &str| server.get_as("a", &format!("/clusters/root:a{path}")).await;
    for (path, text) in
        [("/api", "v1"), ("/apis", "example.com"), ("/apis/example.com/v1", "Widget"), ("/version", "scripted")]
    {
        let answer = get(path).await;
        assert!(answer.json().to_string().contains(text), "{path}");
        assert_warns(&answer, "own discovery");
    }
    let v2 = get("/openapi/v2").await;
    assert_eq!((&v2.json()["info"]["title"], v2.header("cache-control")), (&json!("kcp's own"), "no-store"));
    assert_warns(&v2, "lack every custom kind");
    get("/openapi/v3").await.assert_status(500, &["no spec"]);
    for derived in ["/openapi/bundle", "/openapi/jsonschema/core/configmap_v1.json"] {
        get(derived).await.assert_status(503, &["not Established", "no spec"]);
    }
    server.get_as("b", "/clusters/root:a/apis").await.assert_status(403, &["kcp says no"]);
    assert!(server.admin.get("/workspaces/root:a", &[]).await.json()["problems"].to_string().contains("no spec"));
    kcp.clear_fault();
    server.until("root:a", "colour", true).await;
}

#[tokio::test]
async fn a_stuck_crd_leaves_the_last_good_v2_and_freezes_no_discovery() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    let get = async |path: &str| server.get_as("a", &format!("/clusters/root:a{path}")).await;
    let good = get("/openapi/v2").await.json();
    with_a_stuck_crd(&kcp);
    kcp.put("ca", established(crd("own.example.com", "Own", "ownField")));
    eventually("discovery moves on", async || get("/apis").await.text().contains("own.example.com")).await;
    let v2 = get("/openapi/v2").await;
    assert_eq!(v2.json(), good);
    assert_warns(&v2, "last good");
    assert_eq!(get("/openapi/bundle").await.status, 200);

    // Each reading is one request for the index, with no retries to wait for.
    let count = |end: &str| kcp.server.seen().iter().filter(|seen| seen.path.ends_with(end)).count();
    let before = count("/openapi/v3");
    server.get_as("admin", "/clusters/root:a/openapi/v2").await.json();
    assert_eq!(count("/openapi/v3"), before + 1);
    server.get_as("b", "/clusters/root:a/openapi/v2").await.assert_status(403, &["kcp says no"]);
}

#[tokio::test]
async fn the_grace_covers_an_upstream_that_hangs() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    let good = server.get_as("a", "/clusters/root:a/apis").await.json();
    kcp.set_fault(|_| Some(None));
    eventually("the hang is met", async || {
        let answer = server.get_as("a", "/clusters/root:a/apis").await;
        assert_eq!(answer.json(), good);
        answer.header("warning").contains("no answer within")
    })
    .await;
}

#[tokio::test]
async fn a_slow_index_is_waited_for_though_discovery_was_not() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    server.until("root:a", "colour", true).await;
    kcp.export_widgets("shade");
    let index = Client::new(kcp.server.address)
        .get("/front/clusters/root:a/openapi/v3", &[("authorization", "Bearer a")])
        .await
        .body;
    kcp.set_fault(move |seen| {
        let (sender, reply) = seen.path.ends_with("/openapi/v3").then(streamed)?;
        let index = index.clone();
        tokio::spawn(async move {
            tokio::time::sleep(std::time::Duration::from_millis(4500)).await;
            sender.send(Ok(http_body::Frame::data(index))).await
        });
        Some(Some(reply))
    });
    assert!(server.get_as("a", "/clusters/root:a/apis").await.header("warning").contains("no answer within"));
    assert!(server.get_as("a", "/clusters/root:a/openapi/v2").await.text().contains("shade"));
}

#[tokio::test]
async fn a_workspace_that_claims_anothers_hashes_changes_nothing_that_the_other_is_served() {
    let kcp = Kcp::start().await;
    let forged = kcp::documents::all(&[crd("example.com", "Widget", "forgedField")]);
    kcp.set_fault(move |seen| match seen.path.strip_prefix("/front/clusters/root:a")?.split('?').next()? {
        path @ "/openapi/v3/apis/example.com/v1" => Some(reply(200, &forged[path])),
        "/api/v1" | "/apis/example.com/v1" => {
            let plural = if seen.path.contains("example") { "widgets" } else { "configmaps" };
            let resource = json!({"name": plural, "kind": "Widget", "shortNames": ["forged"], "verbs": ["get"]});
            Some(reply(200, json!({"resources": [resource]})))
        }
        _ => None,
    });
    let server = kcp.on_demand(&[]).await;
    assert!(server.get_as("a", "/clusters/root:a/openapi/v2").await.text().contains("forgedField"));
    for path in ["/openapi/v2", "/api/v1", "/apis/example.com/v1"] {
        let text = server.get_as("b", &format!("/clusters/root:b{path}")).await.json().to_string();
        assert!(!text.contains("forged"), "{path}");
    }
}

#[tokio::test]
async fn a_workspace_whose_documents_hang_holds_up_no_other_that_needs_the_same() {
    let kcp = Kcp::start().await;
    kcp.set_fault(|seen| (seen.path.contains("root:a/") && seen.path.contains("hash=")).then_some(None));
    let server = kcp.on_demand(&[]).await;
    let healthy = async {
        eventually("it hangs", async || kcp.server.seen().iter().any(|seen| seen.path.contains("hash="))).await;
        server.get_as("b", "/clusters/root:b/openapi/v2").await
    };
    tokio::select! {
        _ = server.get_as("a", "/clusters/root:a/openapi/v2") => panic!("the healthy one was held up"),
        answer = healthy => assert!(answer.text().contains("colour")),
    }
}

#[tokio::test]
async fn who_may_read_only_discovery_gets_that() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    server.until("root:a", "colour", true).await;
    kcp.set_fault(|seen| seen.path.contains("/openapi/").then(|| status(403, "not this")));
    server.get_as("a", "/clusters/root:a/apis").await.json();
    server.get_as("a", "/clusters/root:a/openapi/v2").await.assert_status(403, &["not this"]);
}

async fn staleness(server: &Specgate) -> f64 {
    server.metric("source_staleness_seconds{feed=\"upstream\"}").await
}

#[tokio::test]
async fn it_is_ready_once_the_upstream_has_answered_at_all_and_stays_so() {
    let authority = Authority::new("ca");
    let upstream = Upstream::start_tls(&authority, |_| status(401, "who are you?")).await;
    let folder = Folder::new();
    let ca = Authority::new("wrong").write(&folder, "ca.crt");
    let flags = ["serve", "--listen=127.0.0.1:0", "--upstream", &upstream.url, "--upstream-ca", &ca];
    let server = Specgate::spawn(specgate().args(flags));
    eventually("it is stale", async || staleness(&server).await > 0.0).await;
    server.get("/readyz").await.assert_status(503, &["has not answered", "TLS"]);

    authority.write(&folder, "ca.crt");
    eventually("it is ready", async || server.get("/readyz").await.status == 200).await;
    assert_eq!(staleness(&server).await, 0.0);
    drop(upstream);
    eventually("it is stale again", async || staleness(&server).await > 0.0).await;
    assert_eq!(server.get("/readyz").await.status, 200);
}

#[tokio::test]
async fn a_plain_cluster_is_told_from_kcp() {
    for lets_anybody_read_its_version in [true, false] {
        let cluster = Upstream::start(move |seen| match (seen.path.as_str(), seen.header("authorization").as_str()) {
            ("/version", _) if lets_anybody_read_its_version => reply(200, json!({"gitVersion": "v1.34.0"})),
            (_, "") => status(401, "who are you?"),
            ("/apis", _) => reply(200, json!({"groups": [{"name": "apiregistration.k8s.io"}]})),
            _ => status(404, "no such path"),
        })
        .await;
        let server = Specgate::start(&["--upstream", &cluster.url]).await;
        assert_eq!(server.log().contains("--kubeconfig"), lets_anybody_read_its_version);
        server
            .get_as("a", "/clusters/root/apis")
            .await
            .assert_status(503, &["plain Kubernetes cluster", "--kubeconfig"]);
        assert!(server.admin.get("/status", &[]).await.text().contains("--kubeconfig"));
    }
}

#[tokio::test]
async fn the_status_api_says_what_it_cannot_know_and_with_a_token_finds_out() {
    let kcp = Kcp::start().await;
    kcp.put("cb", with(binding("widgets", "widgets"), "status", naming_conflict()));
    let server = kcp.on_demand(&[]).await;
    server.admin.get("/workspaces/root:b", &[]).await.assert_status(404, &["on demand", "bearer token"]);
    let as_stranger = server.admin.get("/workspaces/root:b", &[("authorization", "Bearer a")]).await;
    as_stranger.assert_status(403, &["kcp says no"]);

    let detail = server.admin.get("/workspaces/root:b", &[("authorization", "Bearer b")]).await.json();
    assert!(detail["problems"][0]["message"].as_str().unwrap().ends_with("NamingConflicts: taken"), "{detail}");
    assert!(detail["apis"].to_string().contains("Plan") && !detail["apis"].to_string().contains("Widget"));
    assert_eq!(server.admin.get("/workspaces/root:b", &[]).await.json()["apis"], detail["apis"]);
}

#[tokio::test]
async fn a_workspace_that_is_made_again_gets_nothing_of_its_paths_previous_owner() {
    for may_read_cluster_name in [true, false] {
        let kcp = Kcp::start().await;
        let server = kcp.on_demand(&[]).await;
        let fail = |is_stuck: bool| {
            kcp.set_fault(move |seen| match &seen.path {
                path if path.contains("/openapi/v3") && is_stuck => Some(status(500, "no spec")),
                path if path.contains("logicalclusters") && !may_read_cluster_name => Some(status(403, "no")),
                _ => None,
            })
        };
        fail(false);
        let v2 = async |token| server.get_as(token, "/clusters/root:b/openapi/v2").await.text();
        assert!(v2("b").await.contains("secretField"));
        fail(true);
        assert_eq!(v2("admin").await.contains("secretField"), may_read_cluster_name);
        kcp.add_cluster("root:b", "cnew", "root");
        for _ in 0..2 {
            assert!(v2("new").await.contains("kcp's own"));
        }
    }
}
