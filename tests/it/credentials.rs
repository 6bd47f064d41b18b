//! A kubeconfig's exec credential plugin.

use crate::support::fixtures::*;
use crate::support::kcp::{established, status};
use crate::support::*;

/// Its plugin notes each run in `runs`, and prints the file `credential`.
fn kubeconfig(folder: &Folder, server: &str) -> String {
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >> "$FOLDER/runs"; /bin/cat "$FOLDER/credential""#;
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "/bin/sh",
        "args": ["-c", script],
        "env": [{"name": "FOLDER", "value": folder.path("")}],
    });
    folder.kubeconfig(server, json!({"exec": exec}))
}

fn issue(folder: &Folder, status: Value) {
    folder.write("credential", json!({"kind": "ExecCredential", "status": status}).to_string());
}

fn runs(folder: &Folder) -> usize {
    std::fs::read_to_string(folder.path("runs")).unwrap().matches("ExecCredential").count()
}

#[tokio::test]
async fn a_plugin_runs_once_for_every_shard_and_not_again_after_other_failures() {
    let kcp = Kcp::start().await;
    let folder = Folder::new();
    issue(&folder, json!({"token": "admin"}));
    let server =
        Specgate::start(&["--kubeconfig", &kubeconfig(&folder, &kcp.url("root")), "--upstream", &kcp.url("front")])
            .await;
    assert_eq!(runs(&folder), 1);
    drop(kcp);
    eventually("requests have failed for a while", async || {
        server.metric("source_staleness_seconds{feed=\"Shards\"}").await > 2.0
    })
    .await;
    assert_eq!(runs(&folder), 1);
}

#[tokio::test]
async fn a_plugin_runs_again_when_its_token_is_refused_or_has_expired() {
    let cluster = Cluster::start_with(|seen| match seen.header("authorization").as_str() {
        "Bearer revoked" if seen.path.contains("watch") => status(401, "revoked"),
        _ => None,
    })
    .await;
    let folder = &cluster.folder;
    issue(folder, json!({"token": "revoked"}));
    let server = Specgate::start(&["--kubeconfig", &kubeconfig(folder, &cluster.server.url)]).await;
    issue(folder, json!({"token": "expired", "expirationTimestamp": "2001-01-01T00:00:00Z"}));
    cluster.put_crd(established(crd("example.com", "Widget", "colour")));
    server.until("root", "colour", true).await;
    issue(folder, json!({"token": "lasting"}));
    eventually("it is used", async || cluster.server.last().header("authorization") == "Bearer lasting").await;
}

#[tokio::test]
async fn an_aggregated_servers_401_is_no_reason_to_run_a_plugin() {
    let cluster = Cluster::start().await;
    cluster.state().resources = Some(json!([]));
    cluster.state().health = Health::Failing(401);
    issue(&cluster.folder, json!({"token": "good"}));
    let _server = Specgate::start(&["--kubeconfig", &kubeconfig(&cluster.folder, &cluster.server.url)]).await;
    let refusals = || cluster.server.seen().iter().filter(|seen| seen.path.contains("metrics.example.com")).count();
    eventually("it has been refused for a while", async || refusals() > 3).await;
    assert_eq!(runs(&cluster.folder), 1);
}

#[test]
fn a_plugin_that_prints_no_credential_stops_the_start_and_is_not_quoted() {
    let folder = Folder::new();
    folder.write("credential", "status: SECRET");
    let flags = ["serve", "--listen=127.0.0.1:0", "--kubeconfig", &kubeconfig(&folder, "http://127.0.0.1:1")];
    let output = specgate().args(flags).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains("printed no ExecCredential") && !message.contains("SECRET"));
}
