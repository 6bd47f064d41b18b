//! A shard's address, `/shards/<name>/services/...`, with every source that has one.

use crate::support::fixtures::*;
use crate::support::kcp::{PUBLIC_URL, status};
use crate::support::*;

const EXPORT: &str = "/services/apiexport/cprovider/widgets";
const WIDGETS: &str = "/apis/example.com/v1/widgets";
const SLICES: &str = "/clusters/root:provider/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";
const PROVIDER: [(&str, &str); 1] = [("authorization", "Bearer provider")];

#[tokio::test]
async fn a_controller_follows_its_slice_to_each_shard() {
    let kcp = Kcp::start().await;
    for server in kcp.public_hosts(&["--path-prefix=/k8s"]).await {
        let slice = server.get_as("provider", &format!("/k8s{SLICES}/widgets-slice")).await.json();
        let endpoints = slice["status"]["endpoints"].as_array().unwrap();
        assert_eq!(endpoints.len(), 2);
        for (endpoint, shard) in endpoints.iter().zip(["root", "second"]) {
            assert_eq!(endpoint["url"], format!("{PUBLIC_URL}/shards/{shard}{EXPORT}"));
            let address = format!("/k8s/shards/{shard}{EXPORT}");
            let answer = server.get_as("provider", &format!("{address}/clusters/*{WIDGETS}?limit=1")).await.json();
            assert_eq!(answer["answered"], format!("/{shard}{EXPORT}/clusters/*{WIDGETS}?limit=1"));
            for cluster in ["%2A", "ca", "cjustbound"] {
                let v2 = format!("{address}/clusters/{cluster}/openapi/v2");
                // The scripted kcp knows no `%2A`, and refuses an unknown cluster.
                kcp.add_cluster(cluster, cluster, shard);
                assert!(server.get_as("provider", &v2).await.json().to_string().contains("colour"));
                assert_eq!([server.get_as("a", &v2).await.status, server.get(&v2).await.status], [403, 401]);
            }
            let series = format!("shard_requests_total{{shard=\"{shard}\",code=\"200\"}}");
            assert_eq!(server.metric(&series).await, 4.0);
        }
    }
}

#[tokio::test]
async fn only_the_listed_virtual_workspaces_are_reached_and_only_as_the_caller() {
    let kcp = Kcp::start().await;
    let is_tested = |seen: &Seen| seen.path.contains("marker");
    kcp.set_fault(move |seen| is_tested(seen).then(|| status(418, "the shard's own answer")));
    for server in kcp.public_hosts(&[]).await {
        for path in [
            "/services/apiexport/other/export/clusters/*/apis/a/v1/marker",
            "/services/%61piexport/other/export/apis/marker",
            "/services/initializingworkspaces/root:type/clusters/*/apis/marker",
            "/services/terminatingworkspaces/root:type/clusters/ca/api/v1/configmaps/marker%2Fx",
            "/services/replication/ca/cached/clusters/*/apis/marker/v1",
            "/services/apiresourceschema/ca/apis/marker",
        ] {
            for token in [None, Some("a")] {
                let path_at_shard = format!("/shards/second{path}");
                let answer = match token {
                    Some(token) => server.get_as(token, &path_at_shard).await,
                    None => server.get(&path_at_shard).await,
                };
                answer.assert_status(418, &["the shard's own answer"]);
                let seen = kcp.server.seen().into_iter().rfind(is_tested).unwrap();
                let credentials = token.map(|token| format!("Bearer {token}")).unwrap_or_default();
                assert_eq!((seen.header("authorization"), seen.path), (credentials, format!("/second{path}")));
            }
        }
        let forwarded = kcp.server.seen().into_iter().filter(is_tested).count();
        let not_found = "/shards /shards/ /shards/second /shards/second/ /shards/second/metrics /shards/second/livez
            /shards/second/clusters/root/api /shards/second/services /shards/second/services/cache/shards/root
            /shards/second/services/migratingworkspaces/clusters/* /shards/second/services/%63ache/a
            /shards/second/services/apiexports/a/b/clusters/* /shards/second/services/APIExport/a/b/clusters/*
            /shards/second/services//apiexport/a/b /shards/second//services/apiexport/a/b /shards//services/apiexport/a
            /shards/second/services/apiexport//b/clusters/* /shards/second/services/apiexport/a/b/clusters/*//api
            /shards/second/services%2Fapiexport/a/b /shards/second%2Fservices/apiexport/a/b /%73hards/second/metrics
            /shards%2Fsecond/services/apiexport/a/b /shards/second/services/apiexport%2Fa/b/clusters/*
            /shards/second/services/apiexport/a%2Fb/c/clusters/* /shards/third/services/apiexport/a/b/clusters/*/api
            /shards/second%2F/services/apiexport/a/b /shards/%ff/services/apiexport/a/b";
        for path in not_found.split_whitespace() {
            server.get_as("admin", &format!("{path}?marker")).await.assert_status(404, &["shard"]);
        }
        for root in [&format!("/shards/second{EXPORT}"), EXPORT, "/shards/root/services/initializingworkspaces/t"] {
            for rest in ["/metrics", "/%6detrics", "/debug/pprof/", "/clusters/*/clusters/*/metrics"] {
                let answer = server.get_as("provider", &format!("{root}/clusters/*{rest}?marker")).await;
                answer.assert_status(404, &["only /api"]);
            }
        }
        for dots in ["..", "%2e%2E", ".%2e", "a%2F..%2F..", "."] {
            let path = format!("/shards/second/services/apiexport/{dots}/cache/marker");
            server.get_as("admin", &path).await.assert_status(400, &["segment"]);
        }
        assert_eq!(kcp.server.seen().into_iter().filter(is_tested).count(), forwarded);
    }
    let private = kcp.mirror(&[]).await;
    private.get_as("provider", &format!("/shards/second{EXPORT}/clusters/*/apis/marker")).await;
    assert!(kcp.server.seen().into_iter().rfind(is_tested).unwrap().path.starts_with("/front/shards/"));
    let slices = private.get_as("provider", SLICES).await.text();
    assert!(slices.contains(&kcp.endpoint("second")));
}

#[tokio::test]
async fn a_removed_shard_loses_its_address_its_watches_and_its_urls() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&["--public-url", PUBLIC_URL]).await;
    let bindings = |shard| format!("/shards/{shard}{EXPORT}/clusters/*/apis/apis.kcp.io/v1alpha1/apibindings");
    let watch =
        async |path: &str| server.client().open("GET", &format!("{path}?watch=1"), &PROVIDER, "").await.unwrap();
    let [mut at_root, at_second, slices] =
        [watch(&bindings("root")).await, watch(&bindings("second")).await, watch(SLICES).await];
    kcp.delete("root", "shards", "second");
    for ended in [at_second, slices] {
        let events = ended.collect().await.unwrap().text();
        let last: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
        assert_eq!((&last["type"], &last["object"]["code"]), (&json!("ERROR"), &json!(410)), "{events}");
    }
    server.get_as("provider", &bindings("second")).await.assert_status(404, &["no shard \"second\""]);
    let slices = server.get_as("provider", SLICES).await.text();
    assert!(slices.contains(&kcp.endpoint("second")) && slices.contains("/shards/root/"));
    assert!(!server.admin.get("/metrics", &[]).await.text().contains("shard=\"second\""));
    kcp.delete("ca", "apibindings", "widgets");
    while !String::from_utf8_lossy(&at_root.next().await.unwrap().unwrap()).contains("DELETED") {}

    let moved = json!({"spec": {"baseURL": kcp.url("second"), "virtualWorkspaceURL": kcp.url("moved")}});
    kcp.put("root", object("core.kcp.io/v1alpha1", "Shard", "second", moved));
    eventually("the shard's new URL", async || {
        let answer = server.get_as("provider", &format!("/shards/second{EXPORT}/clusters/*{WIDGETS}")).await;
        answer.text().contains("/moved/services/")
    })
    .await;
}

#[tokio::test]
async fn a_shard_that_hangs_or_fails_affects_only_its_own_address() {
    let kcp = Kcp::start().await;
    let servers = kcp.public_hosts(&["--max-requests-per-workspace=4"]).await;
    kcp.set_fault(|seen| match seen.path.as_str() {
        "/second/readyz" => Some(status(500, "etcd is down")),
        path => path.starts_with("/second/services/").then_some(None),
    });
    let is_hung = |seen: &Seen| seen.path.starts_with("/second/services/") && seen.path.ends_with(WIDGETS);
    let hung_count = || kcp.server.seen().into_iter().filter(is_hung).count();
    for server in &servers {
        let before = hung_count();
        let mut connection = Multiplexed::connect(server.address, 1 << 16).await;
        let mut hung = Vec::new();
        let mut hang = |rest| {
            for _ in 0..8 {
                hung.push(connection.start(&format!("/shards/second{EXPORT}/clusters/*{rest}"), Some("provider")));
            }
        };
        hang(WIDGETS);
        eventually("the hung requests", async || hung_count() > before).await;
        hang("/openapi/v2");
        for rest in [WIDGETS, "/openapi/v2"] {
            server.get_as("provider", &format!("/shards/root{EXPORT}/clusters/*{rest}")).await.json();
        }
        // The limit is used up, and another spelling of the path has none of its own.
        let respelt = format!("/shards/second{}/clusters/*{WIDGETS}", EXPORT.replace("widgets", "%77idgets"));
        server.get_as("provider", &respelt).await.assert_status(429, &[]);
    }
    for server in &servers {
        eventually("the probe", async || server.log().contains("shard \"second\" is not healthy")).await;
        let shards = server.admin.get("/status", &[]).await.json()["shards"].take();
        let address = format!("{PUBLIC_URL}/shards/root");
        assert_eq!(
            shards[0],
            json!({"name": "root", "address": address, "url": kcp.url("root"), "healthy": true, "error": null})
        );
        assert!(shards[1]["healthy"] == false && shards[1]["error"].as_str().unwrap().contains("etcd is down"));
        let up = [server.metric("shard_up{shard=\"root\"}").await, server.metric("shard_up{shard=\"second\"}").await];
        assert_eq!(up, [1.0, 0.0]);
    }
}

#[tokio::test]
async fn on_demand_the_merged_address_names_the_shards_instead_of_answering_for_one() {
    let kcp = Kcp::start().await;
    kcp.set_fault(|seen| seen.path.starts_with("/front/services/").then(|| reply(404, "no such page")));
    let [_, server, _] = kcp.public_hosts(&[]).await;
    let all = format!("{EXPORT}/clusters/*{WIDGETS}");
    let addresses = ["root", "second"].map(|shard| format!("{PUBLIC_URL}/shards/{shard}{EXPORT}"));
    for query in ["", "?watch=true"] {
        server.get_as("provider", &format!("{all}{query}")).await.assert_status(503, &[&addresses[0], &addresses[1]]);
    }
}

#[tokio::test]
async fn one_export_forwards_only_the_providers_workspace_and_only_with_a_public_url() {
    let kcp = Kcp::start().await;
    let [_, _, server] = kcp.public_hosts(&[]).await;
    server.get_as("provider", &SLICES.replace("root:provider", "cprovider")).await.json();
    server.get_as("a", SLICES).await.assert_status(403, &["kcp says no"]);
    server.get_as("admin", "/clusters/root:a/api/v1/secrets").await.assert_status(403, &["access not permitted"]);
    kcp.one_export(&[]).await.get_as("admin", SLICES).await.assert_status(403, &["access not permitted"]);
}

#[tokio::test]
async fn a_token_file_must_allow_every_workspace_to_reach_a_shard() {
    let (kcp, folder) = (Kcp::start().await, Folder::new());
    let tokens = folder.write("tokens", "provider,*\na,root:a,ca,root:provider\n");
    let server = kcp.mirror(&["--public-url", PUBLIC_URL, "--token-file", &tokens]).await;
    kcp.set_fault(|seen| seen.path.contains("/services/").then(|| reply(200, "{}")));
    for path in
        [format!("{EXPORT}/clusters/ca{WIDGETS}"), "/services/initializingworkspaces/root:t/clusters/ca/api".into()]
    {
        let path = format!("/shards/root{path}");
        assert_eq!([server.get_as("provider", &path).await.status, server.get_as("a", &path).await.status], [200, 403]);
    }
}

#[tokio::test]
async fn a_certificate_user_is_named_to_the_shard_and_a_redirect_stays_at_its_address() {
    let (folder, servers, users) = (Folder::new(), Authority::new("servers"), Authority::new("users"));
    let shard = Upstream::start_tls(&servers, |seen| {
        let mut redirect = reply(302, "")?;
        redirect.headers_mut().insert("location", format!("{}/next", seen.path).parse().unwrap());
        Some(redirect)
    })
    .await;
    let [cert, key] = servers.issue("specgate", "proxies").write(&folder, "own");
    let flags = [
        format!("--upstream={}", shard.url),
        format!("--shard=one={}/vw", shard.url),
        format!("--public-url={PUBLIC_URL}"),
        format!("--upstream-ca={}", servers.write(&folder, "servers.crt")),
        format!("--client-ca={}", users.write(&folder, "users.crt")),
        format!("--tls-cert={cert}"),
        format!("--tls-key={key}"),
        format!("--proxy-client-cert={cert}"),
        format!("--proxy-client-key={key}"),
        "--path-prefix=/k8s".into(),
    ];
    let server = Specgate::start(&Vec::from_iter(flags.iter().map(String::as_str))).await;
    let path = format!("/k8s/shards/one{EXPORT}/clusters/ca{WIDGETS}");
    let forged = [("x-remote-user", "admin"), ("x-remote-group", "system:masters")];
    for (identity, named) in [(Some(users.issue("alice", "team")), "alice"), (None, "")] {
        let answer = server.client().tls(&servers, identity.as_ref()).get(&path, &forged).await;
        assert_eq!((answer.status, answer.header("location")), (302, &*format!("{path}/next")));
        let seen = shard.last();
        assert_eq!((&*seen.header("x-remote-user"), seen.has_client_certificate), (named, identity.is_some()));
        assert!(!seen.header("x-remote-group").contains("masters"));
    }
}

#[test]
fn flags_that_cannot_work_are_refused() {
    let (folder, upstream, public) = (Folder::new(), "--upstream=https://kcp", "--public-url=https://api.example");
    for (flags, cause) in [
        (&[public][..], "needs kcp"),
        (&[upstream, public], "needs a --shard"),
        (&[upstream, "--shard=a=https://a"], "--shard needs --public-url"),
        (&["--manifests=.", public, "--shard=a=https://a"], "--shard has no use"),
        (&[upstream, "--public-url=api.example", "--shard=a=https://a"], "--public-url: the URL must start with"),
        (&[upstream, "--public-url=https://a/clusters/root", "--shard=a=https://a"], "must end before"),
        (&[upstream, public, "--shard=https://a"], "NAME=URL"),
        (&[upstream, public, "--shard=a/b=https://a"], "NAME=URL"),
        (&[upstream, public, "--shard=a=https://u:secret@a"], "--shard a: the URL must have no user"),
        (&[upstream, public, "--shard=a=https://a/services/apiexport"], "virtualWorkspaceURL"),
        (&[upstream, public, "--shard=a=https://a,a=https://b"], "names a twice"),
    ] {
        let done = folder.run(&[&["serve", "--dry-run"], flags].concat(), "");
        assert!(done.status == 1 && done.out.contains(cause) && !done.out.contains("secret"), "{flags:?}: {done:?}");
    }
}

#[tokio::test]
async fn an_exports_v3_index_has_a_document_for_each_group_as_kcps_does() {
    let kcp = Kcp::start().await;
    let [mirror, _, one_export] = kcp.public_hosts(&[]).await;
    for server in [&mirror, &one_export] {
        let v3 = format!("/shards/root{EXPORT}/clusters/*/openapi/v3");
        let index = server.get_as("provider", &v3).await.json();
        assert!(index["paths"]["apis/example.com"].is_object(), "{index}");
        let group = server.get_as("provider", &format!("{v3}/apis/example.com")).await.json();
        assert_eq!(group["paths"]["/apis/example.com/"]["get"]["operationId"], "getExampleComAPIGroup");
        assert!(group["components"]["schemas"]["io.k8s.apimachinery.pkg.apis.meta.v1.APIGroup"].is_object());
        assert_eq!(server.get_as("provider", &format!("{v3}/apis/other.example.com")).await.status, 404);
    }
    let of_tenant = mirror.get_as("a", "/clusters/root:a/openapi/v3").await.json();
    assert!(of_tenant["paths"]["apis/example.com"].is_null() && of_tenant["paths"]["apis/example.com/v1"].is_object());
}
