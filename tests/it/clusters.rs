//! Many plain clusters from one kubeconfig.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::fixtures::crd;
use crate::support::kcp::{established, status};
use crate::support::*;

/// Each context has a token of its own. The last is the current one.
fn kubeconfig(folder: &Folder, contexts: &[(&str, &str)]) -> String {
    let each = |entry: fn(&str, &str) -> Value| Value::from_iter(contexts.iter().map(|(name, url)| entry(name, url)));
    let config = json!({
        "current-context": contexts.last().unwrap().0,
        "clusters": each(|name, url| json!({"name": name, "cluster": {"server": url}})),
        "users": each(|name, _| json!({"name": name, "user": {"token": format!("own-{name}")}})),
        "contexts": each(|name, _| json!({"name": name, "context": {"cluster": name, "user": name}})),
    });
    folder.write("kubeconfig", config.to_string())
}

async fn cluster_with(field: &str) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.put_crd(established(crd("example.com", "Widget", field)));
    cluster
}

#[tokio::test]
async fn each_context_has_its_own_documents_and_a_token_reaches_only_the_cluster_in_its_path() {
    let clusters = [cluster_with("first").await, cluster_with("second").await];
    let file =
        kubeconfig(&clusters[0].folder, &[("One", &clusters[0].server.url), ("admin@two", &clusters[1].server.url)]);
    let server = Specgate::start(&["--kubeconfig", &file, "--all-contexts"]).await;
    for (workspace, own, other) in [("root:one", "first", "second"), ("root:admin-two", "second", "first")] {
        let v2 = server.get_as(own, &format!("/clusters/{workspace}/openapi/v2")).await.text();
        assert!(v2.contains(&format!("\"{own}\"")) && !v2.contains(&format!("\"{other}\"")));
        server
            .get_as(own, &format!("/clusters/{workspace}/api/v1/secrets"))
            .await
            .assert_status(404, &["no such path"]);
    }
    for (start, code) in [
        ("/clusters/*", 403),
        ("/clusters/root", 403),
        ("/clusters/root:three", 403),
        ("/clusters/root:one:below", 403),
        ("/clusters/root:three/clusters/root:one", 404),
        ("/services/apiexport/root:one/x/clusters/root:one", 404),
        ("", 404),
    ] {
        for rest in ["/openapi/v2", "/version", "/api/v1/secrets"] {
            server.get_as("stray", &format!("{start}{rest}")).await.assert_status(code, &[]);
        }
    }
    for (cluster, tokens) in clusters.iter().zip([["first", "own-One"], ["second", "own-admin@two"]]) {
        for seen in cluster.server.seen() {
            let token = seen.header("authorization").replace("Bearer ", "");
            assert!(tokens.contains(&token.as_str()), "{token} was sent for {}", seen.path);
            assert!(seen.path != "/api/v1/secrets" || token == tokens[0]);
        }
    }
    let listed = server.admin.get("/workspaces", &[]).await.json();
    assert_eq!([&listed["items"][0]["path"], &listed["items"][1]["path"]], ["root:admin-two", "root:one"]);
    assert!(server.admin.get("/workspaces/root:one", &[]).await.text().contains(&clusters[0].server.url));

    let alone = Specgate::start(&["--kubeconfig", &file, "--context=One"]).await;
    assert!(alone.get_as("first", "/clusters/root/openapi/v2").await.text().contains("\"first\""));
}

#[tokio::test]
async fn a_cluster_that_is_down_holds_nothing_back_and_keeps_its_last_documents() {
    let is_refusing = Arc::new(AtomicBool::new(true));
    let refuses = is_refusing.clone();
    let late = Cluster::start_with(move |seen| {
        let is_refused = refuses.load(Relaxed) && seen.header("authorization") == "Bearer own-late";
        if is_refused { status(403, "not yet") } else { None }
    });
    let late = late.await;
    late.put_crd(established(crd("example.com", "Widget", "belated")));
    let healthy = cluster_with("colour").await;
    let hanging = Upstream::start(|_| None).await;
    let folder = Folder::new();
    let contexts = [
        ("late", &*late.server.url),
        ("healthy", &healthy.server.url),
        ("hanging", &hanging.url),
        ("broken", "ftp://x"),
    ];
    let server =
        Specgate::start(&["--kubeconfig", &kubeconfig(&folder, &contexts), "--all-contexts", "--auth=none"]).await;
    assert!(server.v2("root:healthy").await.to_string().contains("colour"));
    assert_eq!(server.get_as("user", "/clusters/root:late/openapi/v2").await.json()["info"]["title"], "kcp's own");
    let guarded = Specgate::start(&["--kubeconfig", &folder.path("kubeconfig"), "--all-contexts"]).await;
    guarded.get_as("user", "/clusters/root:broken/openapi/v2").await.assert_status(503, &["status API"]);
    for (name, cause) in [("late", "not yet"), ("hanging", "not loaded"), ("broken", "http://")] {
        let problems = server.admin.get(&format!("/workspaces/root:{name}"), &[]).await.json()["problems"].to_string();
        assert!(problems.contains(cause), "{problems}");
    }

    is_refusing.store(false, Relaxed);
    server.until("root:late", "belated", true).await;
    drop(healthy);
    let staleness = "source_staleness_seconds{feed=\"root:healthy: built-in APIs\"}";
    eventually("the staleness", async || server.metric(staleness).await > 0.0).await;
    assert!(server.v2("root:healthy").await.to_string().contains("colour"));
    assert_eq!(server.admin.get("/readyz", &[]).await.status, 200);
}

#[tokio::test]
async fn clusters_that_hang_while_they_load_do_not_add_up() {
    let stalled = Upstream::start(|seen| seen.path.ends_with("?limit=1").then(|| reply(200, "{}")).flatten()).await;
    let healthy = cluster_with("colour").await;
    // At a turn each, these would take far longer than the start is waited for.
    let names: Vec<String> = (0..40).map(|number| format!("c{number}")).collect();
    let mut contexts: Vec<(&str, &str)> = names.iter().map(|name| (name.as_str(), stalled.url.as_str())).collect();
    contexts.push(("healthy", &healthy.server.url));
    let server = Specgate::start(&["--kubeconfig", &kubeconfig(&healthy.folder, &contexts), "--all-contexts"]).await;
    assert!(server.get_as("user", "/clusters/root:healthy/apis").await.text().contains("example.com"));
}

#[test]
fn contexts_that_cannot_be_told_apart_or_found_are_an_error() {
    let folder = Folder::new();
    let file = kubeconfig(&folder, &[("a_b", "http://127.0.0.1:1"), ("A.b", "http://127.0.0.1:1")]);
    for (flags, cause) in [
        (&["--all-contexts"][..], "\"a_b\" and \"A.b\" would both be the workspace root:a-b"),
        (&["--context=a_b", "--context=c"], "no context \"c\""),
        (&["--all-contexts", "--upstream=http://127.0.0.1:1"], "--upstream"),
    ] {
        let output =
            specgate().args(["serve", "--listen=127.0.0.1:0", "--kubeconfig", &file]).args(flags).output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && complaint.contains(cause), "{complaint}");
    }
}

#[tokio::test]
async fn the_self_signed_kubeconfig_leads_to_workspaces_that_are_there() {
    let folder = Folder::new();
    let written = folder.path("try.kubeconfig");
    let flag = format!("--tls-self-signed={written}");
    let kcp = Kcp::start().await;
    let server = kcp.one_export(&[&flag]).await;
    assert!(std::fs::read_to_string(&written).unwrap().contains(&format!("{}/clusters/*", server.address)));

    let file = kubeconfig(&folder, &[("a", "http://127.0.0.1:1"), ("b", "http://127.0.0.1:1")]);
    let _server = Specgate::start(&["--kubeconfig", &file, "--context=a", "--context=b", &flag]).await;
    let text = std::fs::read_to_string(&written).unwrap();
    assert!(
        ["/clusters/root:a", "/clusters/root:b", "current-context: b"].iter().all(|line| text.contains(line)),
        "{text}"
    );
}

#[tokio::test]
async fn a_cluster_that_hangs_on_access_checks_keeps_nobody_out_of_another() {
    let hanging = Upstream::start(|seen| if seen.path == "/api" { None } else { status(404, "nothing") }).await;
    let fine = cluster_with("first").await;
    let file = kubeconfig(&fine.folder, &[("hanging", &hanging.url), ("fine", &fine.server.url)]);
    let server = Specgate::start(&["--kubeconfig", &file, "--all-contexts", "--max-requests-per-workspace=512"]).await;
    let mut connection = Multiplexed::connect(server.address, 1 << 16).await;
    let ask = |number: usize| connection.start("/clusters/root:hanging/", Some(&number.to_string()));
    let _waiting = Vec::from_iter((0..200).map(ask));
    eventually("the checks hang", async || hanging.seen().iter().filter(|seen| seen.path == "/api").count() >= 64)
        .await;
    server.get_as("newcomer", "/clusters/root:fine/apis").await.json();
}

#[tokio::test]
async fn a_redirect_stays_in_its_workspace_and_below_the_prefix() {
    let cluster = Cluster::start_with(|seen| {
        let mut redirect = reply(301, "").filter(|_| seen.headers.contains_key("to"))?;
        redirect.headers_mut().insert("location", seen.headers["to"].clone());
        Some(redirect)
    })
    .await;
    let url = &cluster.server.url;
    let file = kubeconfig(&cluster.folder, &[("a", &format!("{url}/k8s"))]);
    let server = Specgate::start(&["--kubeconfig", &file, "--all-contexts", "--path-prefix=/gate"]).await;
    let on_demand = Specgate::start(&["--upstream", url, "--path-prefix=/gate"]).await;
    let inside = "/gate/clusters/root:a/debug/?a=/b#c";
    for (server, location, expected) in [
        (&server, "/k8s/debug/?a=/b#c", inside),
        (&server, "/debug/?a=/b#c", inside),
        (&server, &format!("{url}/k8s/debug/?a=/b#c"), inside),
        (&server, "/k8sx", "/gate/clusters/root:a/k8sx"),
        (&server, &format!("{url}?a"), "/gate/clusters/root:a?a"),
        (&on_demand, "/clusters/root:a//x", "/gate/clusters/root:a//x"),
        (&server, "debug/", "debug/"),
        (&server, "//elsewhere.test/debug", "//elsewhere.test/debug"),
        (&server, "https://elsewhere.test/debug", "https://elsewhere.test/debug"),
        (&on_demand, "/clusters/root:a/debug/?a=/b#c", inside),
        (&on_demand, "/debug/?a=/b#c", inside),
        (&on_demand, "/clusters/root:ab/debug", "/gate/clusters/root:ab/debug"),
    ] {
        let answer = server.client().get("/gate/clusters/root:a/debug", &[("to", location)]).await;
        assert_eq!((answer.status, answer.header("location")), (301, expected));
    }
}
