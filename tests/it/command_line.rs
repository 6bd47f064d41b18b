//! Flags, variables, the configuration file and `export`.

use std::path::Path;

use crate::support::fixtures::*;
use crate::support::*;

fn refusal(arguments: &[&str]) -> String {
    let output = specgate().args(arguments).output().unwrap();
    assert!(!output.status.success(), "{arguments:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn printed(arguments: &[&str]) -> String {
    let output = specgate().args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn flags_that_do_not_fit_are_refused_with_the_fix() {
    let folder = Folder::new();
    let misspelt = folder.write("a.yaml", "cacheSize: 1MiB");
    let wrong = folder.write("b.yaml", "auth: everyone");
    for (arguments, expected) in [
        (&["--listen", "0.0.0.0:0"][..], "--auth delegate, token-file or none"),
        (&["--manifests", "/no/such/folder", "--listen", "127.0.0.1:0"], "/no/such/folder"),
        (&["--kubeconfig", "k", "--apiexport-ref", "a", "--apiexportendpointslice-ref", "b"], "only one of"),
        (&["--apiexport-ref", "a"], "need --kubeconfig"),
        (&["--kubeconfig", "k", "--apiexport-ref", "a b"], "must be a lower-case domain name"),
        (&["--max-requests-per-workspace", &usize::MAX.to_string(), "--upstream-ca", "none"], "cannot read none"),
        (&["--auth", "delegate"], "needs an --upstream"),
        (&["--upstream", "https://user:hunter2@127.0.0.1"], "no user, password or query"),
        (&["--config", &misspelt], "unknown key \"cacheSize\"; the nearest is \"cache-size\""),
        (&["--config", &wrong], "b.yaml: auth: invalid value 'everyone'"),
        (&["export", "--kind", "Nope"], "ConfigMap"),
        (&["export", "--workspace", "root:nope"], "there are: root"),
    ] {
        let message = refusal(arguments);
        assert!(message.contains(expected) && !message.contains("hunter2"), "{arguments:?}: {message}");
    }
}

#[tokio::test]
async fn a_flag_beats_its_variable_which_beats_the_file() {
    let folder = Folder::new();
    let file = folder.write(
        "c.yaml",
        "listen: 127.0.0.1:0\npath-prefix: /file\naccess-log: true\ntrusted-proxy: [127.0.0.1, 127.1.0.0/16]",
    );
    for (variable, flag, winner) in [
        (None, None, "/file"),
        (Some("/variable"), None, "/variable"),
        (Some("/variable"), Some("--path-prefix=/flag"), "/flag"),
    ] {
        let server = Specgate::spawn(
            specgate()
                .arg("serve")
                .env("SPECGATE_CONFIG", &file)
                .envs(variable.map(|value| ("SPECGATE_PATH_PREFIX", value)))
                .args(flag),
        );
        assert_eq!(server.get(&format!("{winner}/clusters/root/api")).await.status, 200, "{winner}");
        server.until_logged("status=200").await;
    }
}

#[test]
fn every_flag_is_in_the_example_configuration_and_in_the_manual() {
    let help = printed(&["serve", "--help"]);
    let flags: Vec<&str> =
        help.lines().filter_map(|line| line.strip_prefix("      --")?.split([' ', '[']).next()).collect();
    assert!(flags.len() > 30 && help.contains("SPECGATE_CACHE_SIZE") && help.contains("Examples:"));
    for flag in flags {
        assert!(
            flag == "config" || include_str!("../../config/specgate.yaml").contains(&format!("# {flag}:")),
            "{flag}"
        );
        assert!(include_str!("../../docs/configuration.md").contains(&format!("`--{flag}")), "{flag}");
    }
    assert!(printed(&["completions", "bash"]).contains("--cache-size"));
    assert_eq!(printed(&["--version"]), format!("specgate {}\n", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn export_writes_the_bytes_that_are_served() {
    let folder = fleet(&[]);
    let out = Folder::new();
    printed(&["export", &folder.path(""), "--workspace", "root:a", "--out", &out.path("")]);
    let server = folder.serve(&[]).await;
    for path in [
        "v2",
        "v3",
        "v3/apis/example.com/v1",
        "v3/api/v1",
        "bundle",
        "jsonschema/example.com/widget_v1.json",
        "jsonschema/v1/secret_v1.json",
    ] {
        let written = std::fs::read(out.path(&format!("{}.json", path.trim_end_matches(".json")))).unwrap();
        assert!(server.get(&format!("/clusters/root:a/openapi/{path}")).await.body == written, "{path}");
    }
    let from_a_bare_crd =
        printed(&["export", &folder.path("b/crd.yaml"), "--kind", "Plan", "--patch", "json", "--format", "yaml"]);
    assert_eq!(
        from_a_bare_crd,
        server.get("/clusters/root:b/openapi/bundle?kind=Plan&patch=json&format=yaml").await.text()
    );
}

/// `SPECGATE_UPDATE=1 cargo test` writes them anew.
#[tokio::test]
async fn the_published_documents_are_current() {
    let server = Folder::new().serve(&[]).await;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("openapi");
    let groups = ["apis", "core", "tenancy", "topology"].map(|group| format!("group={group}.kcp.io")).join("&");
    let mut documents = vec![
        ("status-api.json".to_owned(), server.admin.get("/openapi.json", &[]).await),
        ("v2.json".to_owned(), server.get("/openapi/v2").await),
        ("kcp-bundle.json".to_owned(), server.get(&format!("/openapi/bundle?{groups}")).await),
    ];
    for key in
        server.get("/openapi/v3").await.json()["paths"].as_object().unwrap().keys().filter(|key| key.contains("/v"))
    {
        documents.push((format!("v3/{}.json", key.replace('/', "_")), server.get(&format!("/openapi/v3/{key}")).await));
    }
    for (name, document) in documents {
        let current = serde_json::to_string_pretty(&document.json()).unwrap() + "\n";
        if std::env::var_os("SPECGATE_UPDATE").is_some() {
            std::fs::create_dir_all(folder.join("v3")).unwrap();
            std::fs::write(folder.join(&name), &current).unwrap();
        }
        assert!(
            std::fs::read_to_string(folder.join(&name)).unwrap() == current,
            "openapi/{name} is outdated: run `SPECGATE_UPDATE=1 cargo test`"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn control_and_direction_characters_from_files_and_servers_are_escaped() {
    const ODD: &str = "odd\u{9b}2J\u{202e}\u{1b}[0m";
    let folder = Folder::new();
    let with_field = |field: &str| crd("example.com", "Widget", field);
    for (file, content) in [
        ("old.yaml", with_field(ODD)),
        ("new.yaml", with_field("plain")),
        ("bad/crd.yaml", with(with_field("plain"), "spec|scope", ODD)),
        (&format!("bad/{ODD}.yaml"), binding("a", "missing")),
        ("object.yaml", object("v1", "ConfigMap", ODD, json!({ODD: 1}))),
        ("config.yaml", json!({ODD: 1})),
    ] {
        folder.write(file, content.to_string().replace('\u{9b}', r"\u009b"));
    }
    let server = Upstream::start(|_| kcp::status(403, ODD)).await;
    let kubeconfig = folder.kubeconfig(&server.url, json!({}));
    let mut outputs = vec![folder.serve(&[]).await.log()];
    for command in [
        "check bad",
        "validate object.yaml",
        "validate object.yaml --output=json",
        "diff old.yaml new.yaml",
        "diff old.yaml new.yaml --output=json",
        "serve --config config.yaml",
        &format!("export --kubeconfig {kubeconfig}"),
        &format!("serve --listen=127.0.0.1:0 --kubeconfig {kubeconfig}"),
    ] {
        let done = folder.run(&Vec::from_iter(command.split(' ')), "");
        outputs.push(done.out + &done.errors);
    }
    for output in outputs {
        assert!(output.contains("odd") && !output.contains(['\u{9b}', '\u{202e}', '\u{1b}']), "{output:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn export_writes_nothing_outside_its_folder_whatever_a_server_calls_its_documents() {
    let cluster = Cluster::start_with(|seen| match seen.path.split('?').next()? {
        "/openapi/v3" => reply(200, json!({"paths": {"../../outside": {"serverRelativeURL": "/x?hash=1"}}})),
        path if path.ends_with("outside") => reply(200, json!({"info": {"title": "Kubernetes"}, "paths": {"/a": {}}})),
        _ => None,
    })
    .await;
    let folder = &cluster.folder;
    let kubeconfig = folder.kubeconfig(&cluster.server.url, json!({"token": "own"}));
    let done = folder.run(&["export", "--kubeconfig", &kubeconfig, "--document=v3", "--out=a/out"], "");
    assert!(done.status == 1 && done.errors.contains("not a plain path below --out"), "{done:?}");
    assert!(!std::path::Path::new(&folder.path("a")).exists());
}

#[test]
fn an_origin_pattern_that_admits_a_longer_host_stops_the_start() {
    let run = |pattern| Folder::new().run(&["serve", "--dry-run", "--cors-allowed-origins", pattern], "");
    let refused = run(r"https://portal\.example\.com");
    assert!(refused.status != 0 && refused.errors.contains("longer host"), "{refused:?}");
    let accepted = run(r"//portal\.example\.com(:|$)");
    assert_eq!((accepted.status, accepted.errors.as_str()), (0, ""));
}
