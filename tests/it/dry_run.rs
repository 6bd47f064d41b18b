//! `serve --dry-run`

use crate::support::fixtures::*;
use crate::support::*;

#[test]
fn every_problem_is_reported_once() {
    let folder = Folder::new();
    let authority = Authority::new("ca");
    authority.issue("a", "a").write(&folder, "a");
    authority.issue("b", "b").write(&folder, "b");
    folder.write("tokens.csv", "good,root\nsecret;root\n");
    folder.put("tree/a/x.yaml", &[binding("lost", "nowhere"), with(crd("example.com", "Bad", "x"), "spec|scope", 3)]);
    let config = json!({
        "cacheSize": "1MiB", "stall-timeout": "soon", "context": "it", "manifests": "tree", "token-file": "tokens.csv",
        "tls-cert": "a.crt", "tls-key": "b.key", "proxy-client-cert": "none.crt", "proxy-client-key": "none.key",
        "client-ca": "a.key", "services-kubeconfig": "none.kubeconfig",
    });
    folder.write("specgate.yaml", config.to_string());
    let done = folder.run(&["serve", "--config=specgate.yaml", "--dry-run"], "");
    let expected = [
        "unknown key \"cacheSize\"",
        "stall-timeout: invalid value 'soon'",
        "--context needs --kubeconfig",
        "a.key holds no PEM certificate",
        "cannot read none.crt",
        "cannot read none.key",
        "cannot use a.crt with b.key",
        "none.kubeconfig",
        "tokens.csv:2: ",
        "spec.scope",
        "nowhere",
        "11 problems",
    ];
    assert_eq!((done.status, done.out.lines().count()), (1, expected.len()), "{done:?}");
    for (line, part) in done.out.lines().zip(expected) {
        assert!(line.contains(part) && !line.contains("secret"), "{part}: {done:?}");
    }
}

#[tokio::test]
async fn nothing_is_asked_run_written_or_listened_on() {
    let (folder, upstream) = (Folder::new(), Upstream::ok().await);
    let plugin =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", ": >ran"]});
    let kubeconfig = folder.kubeconfig(&upstream.url, json!({"exec": plugin}));
    let taken = upstream.address.to_string();
    let flags = ["--dry-run", "--listen", &taken, "--tls-self-signed=try", "--kubeconfig", &kubeconfig];
    for more in [None, Some("--all-contexts")] {
        let done = folder.run(&Vec::from_iter(flags.into_iter().chain(more)), "");
        assert_eq!((done.status, done.out.as_str()), (0, "0 problems\n"), "{done:?}");
    }
    assert!(upstream.seen().is_empty());
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn what_a_kubeconfig_needs_is_looked_for() {
    let folder = Folder::new();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "no-such-plugin"});
    let out_of_reach = json!({"command": "sh", "env": [{"name": "PATH", "value": "/none"}], "installHint": "get it"});
    for (user, cause) in [
        (json!({"exec": out_of_reach}), "(get it)"),
        (json!({"client-certificate": "none.crt", "client-key": "none.key"}), "none.crt"),
        (json!({"exec": plugin}), "no-such-plugin"),
        (json!({"auth-provider": {"name": "oidc", "config": {}}}), "id-token"),
    ] {
        let kubeconfig = folder.kubeconfig("https://127.0.0.1:1", user);
        let done = folder.run(&["--dry-run", "--kubeconfig", &kubeconfig], "");
        assert!(done.status == 1 && done.out.contains(&kubeconfig), "{done:?}");
        assert_eq!(done.out.matches(cause).count(), 1, "{done:?}");
    }
}

#[test]
fn a_file_that_can_be_read_must_also_suit_its_flag() {
    let folder = Folder::new();
    let kubeconfig = folder.kubeconfig("https://127.0.0.1:1", json!({"token": "a"}));
    folder.write("junk.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    for (flag, cause) in [
        ("--apiexport-ref=widgets", "must end in /clusters/"),
        ("--tls-self-signed=.", "is a folder"),
        ("--upstream-ca=junk.crt", "damaged"),
    ] {
        let done = folder.run(&["--dry-run", "--kubeconfig", &kubeconfig, flag], "");
        assert!(done.status == 1 && done.out.contains(cause), "{done:?}");
    }
}
