//! An export's address, with every source that knows exports.

use crate::support::fixtures::*;
use crate::support::*;

const EXPORT: &str = "/services/apiexport/cprovider/widgets";
const BY_PATH: &str = "/services/apiexport/root:provider/widgets";
const RESOURCE: &str = "/apis/example.com/v1/widgets";
const BINDINGS: &str = "/apis/apis.kcp.io/v1alpha1/apibindings";

fn definitions(v2: &Value) -> Vec<&str> {
    assert_consistent(v2);
    let is_a_kind = |schema: &Value| schema["x-kubernetes-group-version-kind"].is_array();
    let kinds = v2["definitions"].as_object().unwrap().iter().filter(|(_, schema)| is_a_kind(schema));
    let names = kinds.map(|(name, _)| name.as_str());
    names.filter(|name| !name.ends_with("List") && !name.contains("apimachinery") && !name.ends_with("Scale")).collect()
}

#[tokio::test]
async fn an_export_with_no_consumer_has_its_resources_its_claims_and_its_bindings() {
    let folder = fleet(&[]);
    let claims = json!([
        {"resource": "secrets"},
        {"group": "other.io", "resource": "parts", "identityHash": "real"},
        {"group": "hidden.example.com", "resource": "plans", "identityHash": "guessed"},
    ]);
    let lonely = with(export("lonely", &["v1.widgets.example.com"]), "spec|permissionClaims", claims);
    let parts = |field: &str, created: &str| {
        let export = with(export("parts", &["v1.parts"]), "status|identityHash", "real");
        [schema("v1.parts", "other.io", "Part", field), with(export, "metadata|creationTimestamp", created)]
    };
    folder.put("provider/lonely.yaml", &[lonely]);
    folder.put("other/parts.yaml", &parts("genuine", "2025-01-01T00:00:00Z"));
    folder.put("copycat/parts.yaml", &parts("forged", "2026-01-01T00:00:00Z"));
    let server = folder.serve(&[]).await;
    let all = "/services/apiexport/root:provider/lonely/clusters/*";
    let v2 = server.get(&format!("{all}/openapi/v2")).await;
    let expected = [
        "com.example.v1.Widget",
        "io.k8s.api.core.v1.Secret",
        "io.kcp.apis.v1alpha1.APIBinding",
        "io.kcp.apis.v1alpha2.APIBinding",
        "io.other.v1.Part",
    ];
    assert_eq!(definitions(&v2.json()), expected);
    assert!(v2.text().contains("genuine") && !v2.text().contains("forged"));
    for document in
        ["openapi/v3", "openapi/bundle", "openapi/jsonschema/example.com/widget_v1.json", "openapi/ui", "apis"]
    {
        assert_eq!(server.get(&format!("{all}/{document}")).await.status, 200, "{document}");
    }
    let written = specgate().args(["export", &folder.path(""), "--apiexport=lonely"]).output().unwrap();
    assert!(
        written.stdout == v2.body && String::from_utf8(written.stderr).unwrap().contains("plans.hidden.example.com")
    );

    folder.put("other/parts.yaml", &parts("renewed", "2025-01-01T00:00:00Z"));
    eventually("the claim's new schema", async || {
        server.get(&format!("{all}/openapi/v2")).await.text().contains("renewed")
    })
    .await;
    folder.put("provider/lonely.yaml", &[export("renamed", &[])]);
    eventually("the export's end", async || server.get(&format!("{all}/openapi/v2")).await.status == 403).await;
}

#[tokio::test]
async fn a_mirror_sends_a_request_to_its_consumers_shard_and_merges_only_shards_own_urls() {
    let kcp = Kcp::start().await;
    let others = [
        "services/apiexport/cb/widgets",
        "services/apiexport/cprovider/widgets/x",
        "services/initializingworkspaces/x",
    ];
    let mut urls = Vec::from(others.map(|path| format!("{}/{path}", kcp.url("second"))));
    urls.extend([kcp.endpoint("root"), kcp.endpoint("second"), kcp.endpoint("second") + "/"]);
    kcp.put("cprovider", slice("widgets", &Vec::from_iter(urls.iter().map(String::as_str))));
    let server = kcp.mirror(&[]).await;
    for (export, name, shard, cluster) in [(EXPORT, "ca", "root", "ca"), (BY_PATH, "root:b", "second", "cb")] {
        let answer = server.get_as("provider", &format!("{export}/clusters/{name}{RESOURCE}")).await.json();
        assert_eq!(answer["answered"], format!("/{shard}{EXPORT}/clusters/{cluster}{RESOURCE}"));
        let v2 = server.get_as("provider", &format!("{export}/clusters/{name}/openapi/v2")).await.text();
        assert!(v2.contains("colour") && v2.contains("ConfigMap") && !v2.contains("secretField"));
    }
    let bindings = server.get_as("provider", &format!("{EXPORT}/clusters/*{BINDINGS}")).await.json();
    assert_eq!(bindings["items"].as_array().unwrap().len(), 2);

    kcp.delete("ca", "apibindings", "widgets");
    kcp.delete("cb", "apibindings", "widgets");
    let document = format!("{EXPORT}/clusters/*/openapi/v2");
    eventually("no endpoint", async || !server.admin.get("/exports", &[]).await.text().contains("http://")).await;
    let unseen_before = [("authorization", "Bearer provider"), ("impersonate-user", "x")];
    server.client().get(&document, &unseen_before).await.json();
    assert!(kcp.server.seen().iter().any(|seen| {
        seen.path.ends_with("/clusters/cprovider/apis/apis.kcp.io/v1alpha1/apiexports/widgets")
            && seen.header("impersonate-user") == "x"
    }));
}

#[tokio::test]
async fn an_export_that_the_manifests_lack_is_the_upstreams() {
    let upstream = Upstream::ok().await;
    let server = fleet(&[]).serve(&["--upstream", &upstream.url]).await;
    for path in ["/apis", RESOURCE].map(|rest| format!("/services/apiexport/elsewhere/things/clusters/*{rest}")) {
        assert_eq!((server.get(&path).await.status, upstream.last().path), (200, path));
    }
}

#[tokio::test]
async fn a_mirror_of_one_shard_uses_its_upstream() {
    let kcp = Kcp::start().await;
    kcp.delete("root", "shards", "second");
    kcp.set_endpoints(&["root"]);
    let server = kcp.mirror(&[]).await;
    let has_endpoint = async || server.admin.get("/exports", &[]).await.text().contains("http://");
    kcp.delete("ca", "apibindings", "widgets");
    eventually("no endpoint", async || !has_endpoint().await).await;
    kcp.bind_widgets("ca");
    eventually("the endpoint", has_endpoint).await;
    for name in ["ca", "*"] {
        let answer = server.get_as("provider", &format!("{BY_PATH}/clusters/{name}{RESOURCE}")).await.json();
        assert_eq!(answer["answered"], format!("/front{EXPORT}/clusters/{name}{RESOURCE}"));
    }
}

#[tokio::test]
async fn on_demand_gives_the_virtual_workspace_a_v2_apart_from_its_consumers_own() {
    let kcp = Kcp::start().await;
    kcp.set_endpoints(&["second"]);
    let server = kcp.on_demand(&[]).await;
    assert!(server.get_as("b", "/clusters/cb/openapi/v2").await.text().contains("secretField"));
    for name in ["cb", "*"] {
        let v2 = server.get_as("provider", &format!("{EXPORT}/clusters/{name}/openapi/v2")).await;
        assert!(definitions(&v2.json()).contains(&"com.example.v1.Widget") && !v2.text().contains("secretField"));
        let path = format!("{EXPORT}/clusters/{name}{RESOURCE}");
        assert_eq!(server.get_as("provider", &path).await.json()["answered"], format!("/front{path}"));
    }
    assert!(server.get_as("b", "/clusters/cb/openapi/v2").await.text().contains("secretField"));
}

#[tokio::test]
async fn a_tenant_cannot_tell_an_export_from_none_nor_a_provider_a_workspace_from_none() {
    let kcp = Kcp::start().await;
    kcp.add_workspace("c", "second");
    let folder = fleet(&[&kcp.endpoint("root"), &kcp.endpoint("second")]);
    let manifests = folder.serve(&["--auth=delegate", "--upstream", &kcp.url("front")]).await;
    let mirror = kcp.mirror(&[]).await;
    let rests =
        ["/openapi/v2", "/openapi/bundle?kind=Nothing", "/apis", "/version", RESOURCE, "/api/v1/secrets", "/livez"];
    let queries = ["?watch=1", "?resourceVersion=7", "?limit=x", "/one"].map(|end| format!("{RESOURCE}{end}"));
    for server in [&manifests, &mirror, &kcp.one_export(&[]).await, &kcp.on_demand(&[]).await] {
        // Being let into one's own workspace is no leave for an export's view of it.
        server.get_as("a", "/clusters/ca/openapi/v2").await;
        for (token, code) in [("a", 403), ("wrong", 401)] {
            let expected = server.get_as(token, "/services/apiexport/nowhere/none/clusters/*/apis").await;
            assert_eq!(expected.status, code);
            for export in [EXPORT, BY_PATH, "/services/apiexport/cprovider/none"] {
                for name in ["*", "ca", "cb", "nobody"] {
                    for rest in rests.into_iter().chain(queries.iter().map(String::as_str)) {
                        let path = format!("{export}/clusters/{name}{rest}");
                        assert_eq!(server.get_as(token, &path).await.text(), expected.text(), "{path}");
                    }
                }
            }
        }
    }
    for rest in ["/openapi/v2", RESOURCE] {
        let ask = async |name| {
            mirror.get_as("provider", &format!("{EXPORT}/clusters/{name}{rest}")).await.text().replace(name, "")
        };
        assert_eq!(ask("root:c").await, ask("root:nobody").await);
    }
}

#[tokio::test]
async fn a_token_file_gives_documents_to_the_exports_workspace_and_requests_only_to_a_token_for_everything() {
    let endpoint = Upstream::start(|_| reply(200, json!({"items": [], "metadata": {"resourceVersion": "1"}}))).await;
    let folder = fleet(&[&endpoint.url]);
    let tokens = folder.write(".tokens", "provider,root:provider\nconsumer,root:a\nbelow,root:*\nall,*\n");
    let server = folder.serve(&["--token-file", &tokens]).await;
    for (token, expected) in
        [("provider", [200, 403]), ("consumer", [403, 403]), ("below", [200, 403]), ("all", [200, 200])]
    {
        for name in ["*", "root:a"] {
            let code = async |rest| server.get_as(token, &format!("{BY_PATH}/clusters/{name}{rest}")).await.status;
            assert_eq!([code("/openapi/v2").await, code(RESOURCE).await], expected, "{token} at {name}");
        }
    }
    assert!(endpoint.seen().iter().all(|seen| seen.header("authorization") == "Bearer all"));
}

#[tokio::test]
async fn the_status_api_says_who_has_what() {
    let kcp = Kcp::start().await;
    kcp.add_workspace("c", "root");
    for (server, consumers) in
        [(kcp.mirror(&[]).await, ["root:a", "root:b"]), (kcp.one_export(&[]).await, ["ca", "cb"])]
    {
        let admin = async |path: &str| server.admin.get(path, &[]).await.json();
        eventually("both consumers", async || admin("/exports").await["items"][0]["consumers"] == 2).await;
        let expected = json!({
            "workspace": "root:provider",
            "name": "widgets",
            "address": EXPORT,
            "endpoints": [kcp.endpoint("root"), kcp.endpoint("second")],
            "schemas": [{"revision": "colour.widgets", "group": "example.com", "resource": "widgets", "versions": ["v1"]}],
            "consumers": 2,
            "problems": [],
        });
        assert_eq!(admin("/exports?limit=1").await["items"], json!([expected]));
        let first = admin("/workspaces?export=root:provider:widgets&limit=1").await;
        let next = format!("/workspaces?export=cprovider/widgets&continue={}", first["continue"].as_str().unwrap());
        let second = admin(&next).await;
        assert_eq!([&first["items"][0]["path"], &second["items"][0]["path"]], consumers);
        assert_eq!((second["items"].as_array().unwrap().len(), &second["continue"]), (1, &Value::Null));
        assert_eq!(admin("/workspaces?export=root:provider:others").await["items"], json!([]));
        server.admin.get("/workspaces?export=widgets", &[]).await.assert_status(400, &["root:provider:widgets"]);

        for api in admin("/workspaces/cb").await["apis"].as_array().unwrap() {
            let origin = json!([{"workspace": "root:provider", "name": "widgets"}, "colour.widgets"]);
            let expected = if api["resource"] == "widgets" { origin } else { json!([null, null]) };
            assert_eq!(json!([api["export"], api["revision"]]), expected);
        }
        kcp.delete("ca", "apibindings", "widgets");
        eventually("one consumer less", async || admin("/exports").await["items"][0]["consumers"] == 1).await;
        kcp.bind_widgets("ca");
    }
}

#[test]
fn an_export_is_written_from_a_repository_that_has_only_it_and_its_schemas() {
    let folder = Folder::new();
    folder.put("config/apiexport.yaml", &[export("widgets", &["v2.widgets.example.com"])]);
    for (revision, field) in [("v1", "outdated"), ("v2", "colour")] {
        let schema = schema(&format!("{revision}.widgets.example.com"), "example.com", "Widget", field);
        folder.put(&format!("config/example.com/{revision}.yaml"), &[schema]);
    }
    let write = |name: &str| {
        let output =
            specgate().args(["export", &folder.path(""), "--document=bundle", "--apiexport", name]).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (code, bundle) = write("widgets");
    assert!(code == Some(0) && bundle.contains("colour") && !bundle.contains("outdated"), "{bundle}");
    let (code, complaint) = write("gadgets");
    assert!(code == Some(1) && complaint.contains("there are: widgets in root"), "{complaint}");
    let sample = folder.write("config/samples/binding.json", binding("widgets", "widgets").to_string());
    assert!(write("widgets").1.contains("Name only the folders"));
    std::fs::remove_file(sample).unwrap();
    folder.put("config/apiexport.yaml", &[export("widgets", &["v3.widgets.example.com"])]);
    let (code, complaint) = write("widgets");
    assert!(code == Some(1) && complaint.contains("there is no APIResourceSchema \"v3.widgets.example.com\""));
}
