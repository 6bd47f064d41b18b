//! A kubeconfig: its fields, its exec plugin, and changes to it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};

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

fn write_kubeconfig(folder: &Folder, cluster: Value, user: Value) -> String {
    let config = json!({
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    });
    folder.write("kubeconfig", config.to_string())
}

/// An HTTP proxy that leads every CONNECT to the address in its mutex. It needs the password `user:secret`.
async fn start_proxy(to: std::net::SocketAddr) -> (String, Arc<Mutex<std::net::SocketAddr>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://user:secret@{}", listener.local_addr().unwrap());
    let destination = Arc::new(Mutex::new(to));
    let current = destination.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let to = *current.lock();
            tokio::spawn(async move {
                let (mut client, mut head) = (BufStream::new(socket), String::new());
                while client.read_line(&mut head).await? > 2 {}
                if head.starts_with("CONNECT 127.0.0.1:1 ") && head.contains(&STANDARD.encode("user:secret")) {
                    let mut client = client.into_inner();
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(to).await?).await?;
                }
                std::io::Result::Ok(())
            });
        }
    });
    (url, destination)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_proxy_url_carries_specgates_own_reads_and_its_callers_requests() {
    let cluster = Cluster::start().await;
    let (proxy, _) = start_proxy(cluster.server.address).await;
    let through = |proxy: &str| {
        write_kubeconfig(
            &cluster.folder,
            json!({"server": "http://127.0.0.1:1", "proxy-url": proxy}),
            json!({"token": "a"}),
        )
    };
    let server = Specgate::start(&["--kubeconfig", &through(&proxy)]).await;
    server.get_as("caller", "/api/v1/secrets").await.assert_status(404, &["no such path"]);
    let refused = cluster.folder.run(&["export", "--kubeconfig", &through(&proxy.replace("secret", "wrong"))], "");
    assert!(refused.errors.contains("proxy-url") && !refused.errors.contains("wrong"), "{refused:?}");
}

#[tokio::test]
async fn callers_requests_follow_a_new_ca_wherever_it_is_written() {
    let [old, new] = ["old", "new"].map(Authority::new);
    for place in ["certificate-authority-data", "certificate-authority", "--upstream-ca", "SSL_CERT_FILE"] {
        let old_server = Upstream::start_tls(&old, |_| status(404, "old")).await;
        let new_server = Upstream::start_tls(&new, |_| status(404, "new")).await;
        let (proxy, destination) = start_proxy(old_server.address).await;
        let folder = Folder::new();
        let trust = |authority: &Authority| {
            let file = authority.write(&folder, "ca.crt");
            let mut cluster = json!({"server": "https://127.0.0.1:1", "proxy-url": proxy});
            match place {
                "certificate-authority-data" => cluster[place] = STANDARD.encode(std::fs::read(file).unwrap()).into(),
                "certificate-authority" => cluster[place] = file.into(),
                _ => {}
            }
            write_kubeconfig(&folder, cluster, json!({"token": "own"}))
        };
        let mut command = specgate();
        command.args(["serve", "--listen=127.0.0.1:0", "--all-contexts", "--kubeconfig", &trust(&old)]);
        match place {
            "--upstream-ca" => command.args([place, &folder.path("ca.crt")]),
            "SSL_CERT_FILE" => command.env(place, folder.path("ca.crt")),
            _ => &mut command,
        };
        let server = Specgate::spawn(&mut command);
        let answer = async || server.get_as("caller", "/clusters/root:a/api/v1/pods").await.text();
        assert!(answer().await.contains(r#""old""#), "{place}");
        *destination.lock() = new_server.address;
        drop(old_server);
        trust(&new);
        eventually(place, async || answer().await.contains(r#""new""#)).await;
        let is_own = |seen: &Seen| seen.header("authorization") == "Bearer own";
        eventually("specgate's own reads", async || new_server.seen().iter().any(is_own)).await;
    }
}

#[tokio::test]
async fn credentials_for_another_context_or_server_are_never_sent_to_the_first() {
    let cluster = Cluster::start_with(|seen| status(401, "again").filter(|_| seen.path.contains("watch"))).await;
    let file = write_kubeconfig(&cluster.folder, json!({"server": cluster.server.url}), json!({"token": "own"}));
    let server = Specgate::start(&["--kubeconfig", &file]).await;
    write_kubeconfig(&cluster.folder, json!({"server": "http://127.0.0.1:1"}), json!({"token": "other"}));
    eventually("the cause", async || server.admin.get("/status", &[]).await.text().contains("takes a restart")).await;
    assert!(cluster.server.seen().iter().all(|seen| seen.header("authorization") == "Bearer own"));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_field_works_as_in_kubectl_or_is_refused_by_name() {
    let upstream = Upstream::start(|_| status(404, "nothing")).await;
    let folder = Folder::new();
    folder.write("token", "\u{feff}from-file\r\n");
    let ca = Authority::new("ca").write(&folder, "ca.crt");
    let jwt = |expiry: u64| format!("a.{}.c", STANDARD.encode(json!({"exp": expiry}).to_string()).replace('=', ""));
    let oidc =
        |token: &str| json!({"auth-provider": {"name": "oidc", "config": {"id-token": token, "refresh-token": "r"}}});
    let failing = json!({"command": "/bin/false", "interactiveMode": "Always"});
    let lasting = jwt(9_999_999_999);
    let many_keys = Value::from_iter((0..40_000).map(|key| (format!("key{key}"), json!(["a"]))));
    for (cluster, user, expected) in [
        (json!({}), json!({"token": "inline", "tokenFile": "token"}), Ok("Bearer from-file")),
        (json!({}), json!({"token": "inline\n", "tokenFile": "missing"}), Ok("Bearer inline")),
        (json!({}), json!({"token": "inline", "exec": failing}), Ok("Bearer inline")),
        (json!({}), json!({"token": "inline", "tokenFile": folder.write("empty", "")}), Ok("Bearer inline")),
        (json!({"certificate-authority": ca, "certificate-authority-data": "eA=="}), json!({}), Err("authority-data")),
        (json!({}), json!({"token": "é"}), Ok("Bearer é")),
        (json!({}), json!({"username": "me"}), Ok("Basic bWU6")),
        (json!({"certificate-authority": ""}), json!({"token": "", "client-key": "", "as-groups": []}), Ok("")),
        (json!({}), oidc(&lasting), Ok(&format!("Bearer {lasting}"))),
        (json!({}), oidc(&jwt(1)), Err("auth-provider")),
        (json!({}), json!({"auth-provider": {"name": "gcp"}}), Err("auth-provider")),
        (json!({}), json!({"token": "two\nlines"}), Err("token")),
        (json!({}), json!({"token": "a", "username": "me"}), Err("username")),
        (json!({}), json!({"as-groups": ["admins"]}), Err("as-groups")),
        (json!({}), json!({"as": "me", "as-groups": ["two\nlines"]}), Err("as-groups")),
        (json!({}), json!({"as": "me", "as-user-extra": many_keys}), Err("as-user-extra")),
        (json!({}), json!({"client-certificate": ca}), Err("client-key")),
        (json!({}), json!({"exec": failing}), Err("interactiveMode")),
        (json!({"proxy-url": "ftp://127.0.0.1:1"}), json!({}), Err("proxy-url")),
        (json!({"insecure-skip-tls-verify": true, "certificate-authority": ca}), json!({}), Err("insecure-skip")),
    ] {
        let file = write_kubeconfig(&folder, with(cluster, "server", upstream.url.as_str()), user);
        let before = upstream.seen().len();
        let done = folder.run(&["export", "--kubeconfig", &file], "");
        match expected {
            Ok(sent) => assert_eq!(upstream.seen().get(before).expect(&done.errors).header("authorization"), sent),
            Err(field) => assert!(done.errors.contains(field) && upstream.seen().len() == before, "{done:?}"),
        }
    }
    let file = write_kubeconfig(&folder, json!({"server": upstream.url}), oidc(&lasting));
    assert!(folder.run(&["serve", "--kubeconfig", &file], "").errors.contains("auth-provider"));
}

#[tokio::test(flavor = "multi_thread")]
async fn impersonation_fields_become_headers() {
    let upstream = Upstream::start(|_| status(404, "nothing")).await;
    let folder = Folder::new();
    let user = json!({"token": "own", "as": "Zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x/y": ["c", "d"]}});
    let file = write_kubeconfig(&folder, json!({"server": format!("{}/prefix/", upstream.url)}), user);
    folder.run(&["export", "--kubeconfig", &file], "");
    let seen = upstream.last();
    assert!(seen.path.starts_with("/prefix/") && !seen.path.contains("//"), "{}", seen.path);
    let sent = ["user", "uid", "group", "extra-x%2fy"].map(|name| seen.header(&format!("impersonate-{name}")));
    assert_eq!(sent, ["Zoë", "7", "a|b", "c|d"]);
    assert_eq!(seen.header("authorization"), "Bearer own");
}

#[test]
fn a_version_1_client_certificate_is_taken_with_its_own_key_only() {
    let folder = Folder::new();
    let authority = Authority::new("ca");
    let identity = authority.issue("operator", "admins");
    let ([_, key], [_, other_key]) =
        (identity.write(&folder, "own"), authority.issue("b", "b").write(&folder, "other"));
    let mut der = identity.der().0[0].to_vec();
    let version = der.windows(5).position(|field| field == [0xa0, 3, 2, 1, 2]).unwrap();
    der[version + 4] = 0;
    let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(der));
    for (key, report) in [(key, "0 problems"), (other_key, "the key is not the certificate's")] {
        let user = json!({"client-certificate-data": STANDARD.encode(&pem), "client-key": key});
        let file = write_kubeconfig(&folder, json!({"server": "https://127.0.0.1:1"}), user);
        let done = folder.run(&["serve", "--dry-run", "--kubeconfig", &file], "");
        assert!(done.out.contains(report), "{done:?}");
    }
}
