//! The HTTP behaviour of OpenAPI and discovery.

use crate::support::fixtures::*;
use crate::support::*;

const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const GZIP: (&str, &str) = ("accept-encoding", "gzip");

#[tokio::test]
async fn the_demo_has_kcp_kinds_built_ins_and_each_tenants_own() {
    let server = Specgate::start(&[]).await;
    let root = server.v2("root").await;
    assert_consistent(&root);
    for name in ["io.kcp.tenancy.v1alpha1.Workspace", "io.kcp.core.v1alpha1.Shard", "io.k8s.api.core.v1.ConfigMap"] {
        assert!(root["definitions"][name]["properties"].as_object().unwrap().len() > 3, "{name}");
    }
    assert_eq!(server.get("/openapi/v2").await.json(), root);
    let globex = server.v2("root:globex").await["definitions"].take();
    let has = |name: &str| globex.get(name).is_some();
    assert!(
        has("com.example.storage.v1.Database")
            && !has("com.example.messaging.v1beta1.Queue")
            && !has("io.kcp.core.v1alpha1.Shard")
    );
    assert!(!server.log().contains("WARN"), "{}", server.log());
}

#[tokio::test]
async fn every_form_has_gzip_head_and_an_etag_of_its_own() {
    let server = fleet(&[]).serve(&[]).await;
    let client = server.client();
    let mut etags = std::collections::HashSet::new();
    for (path, accept) in [
        ("openapi/v2", "*/*"),
        ("openapi/v2", V2_PROTOBUF),
        ("openapi/v3", "*/*"),
        ("openapi/v3/api/v1", "*/*"),
        ("openapi/v3/apis/example.com/v1", "*/*"),
        ("openapi/v3/apis/example.com/v1", &V2_PROTOBUF.replace("v2", "v3")),
        ("version", "*/*"),
        ("api", "*/*"),
        ("api", AGGREGATED),
        ("apis", AGGREGATED),
        ("apis/", "application/yaml"),
        ("apis/example.com", "*/*"),
        ("apis/example.com/v1", "application/vnd.kubernetes.protobuf"),
        ("openapi/bundle", "*/*"),
        ("openapi/jsonschema/example.com/widget_v1.json", "*/*"),
    ] {
        let path = format!("/clusters/root:a/{path}?timeout=32s");
        let accept = ("accept", accept);
        let plain = client.get(&path, &[accept]).await;
        let packed = client.clone().http2().get(&path, &[accept, GZIP]).await;
        assert_eq!((plain.status, packed.header("content-encoding")), (200, "gzip"), "{path}");
        assert!(packed.inflated() == plain.body, "{path}");
        assert_eq!(plain.header("content-type"), accept.1.replace('@', ".").replace("*/*", "application/json"));
        assert!(
            etags.insert(plain.header("etag").to_owned()) && etags.insert(packed.header("etag").to_owned()),
            "{path}"
        );

        let head = client.send("HEAD", &path, &[accept], "").await;
        assert_eq!((head.header("content-length"), head.body.len()), (&*plain.body.len().to_string(), 0));
        let known = format!("\"other\", W/{}", plain.header("etag"));
        let unchanged = client.get(&path, &[accept, ("if-none-match", &known)]).await;
        assert_eq!((unchanged.status, unchanged.header("etag")), (304, plain.header("etag")));
        assert_eq!(client.get(&path, &[accept, GZIP, ("if-none-match", &known)]).await.status, 200);
    }
}

#[tokio::test]
async fn an_index_and_a_304_compile_no_schema_and_concurrent_misses_compile_each_once() {
    let server = fleet(&[]).serve(&[]).await;
    let path = "/clusters/root:a/openapi/v2";
    let builds = "cache_builds_total{cache=\"fragments\"}";
    server.get("/clusters/root:a/openapi/v3").await.json();
    assert_eq!(server.client().get(path, &[("if-none-match", "*")]).await.status, 304);
    assert_eq!(server.metric(builds).await, 0.0);
    let answers = futures_util::future::join_all((0..100).map(|_| server.get(path))).await;
    assert!(answers.iter().all(|answer| answer.status == 200));
    assert_eq!(server.metric(builds).await, 2.0, "the base APIs and Widget");
}

#[tokio::test]
async fn documents_are_the_same_with_no_cache_and_on_another_replica() {
    let folder = fleet(&[]);
    let roomy = folder.serve(&[]).await;
    let cramped = folder.serve(&["--cache-size", "1KiB"]).await;
    for path in ["openapi/v2", "openapi/v3", "openapi/v3/apis/example.com/v1", "apis"]
        .map(|path| format!("/clusters/root:a/{path}"))
    {
        let one = roomy.get(&path).await;
        let other = cramped.get(&path).await;
        assert!(one.body == other.body && one.header("etag") == other.header("etag"), "{path}");
    }
    assert!(cramped.metric("cache_bytes{cache=\"fragments\"}").await <= 1024.0);
}

#[tokio::test]
async fn a_stale_hash_is_redirected_once_and_a_current_one_is_immutable() {
    let server = fleet(&[]).serve(&[]).await;
    let index = server.get("/clusters/root:a/openapi/v3").await.json();
    let (path, query) =
        index["paths"]["apis/example.com/v1"]["serverRelativeURL"].as_str().unwrap().split_once('?').unwrap();
    let get = async |query: &str| server.get(&format!("/clusters/root:a{path}{query}")).await;
    assert_eq!(get(&format!("?{query}")).await.header("cache-control"), "public, immutable");
    assert_eq!(get("?hash=").await.header("cache-control"), "no-cache, private");

    let moved = get("?hash=OLD").await;
    assert_eq!((moved.status, moved.header("location")), (301, &*format!("?redirected=1&{query}")));
    let elsewhere = get("?redirected=1&hash=OLD").await;
    assert_eq!((elsewhere.status, elsewhere.header("cache-control")), (200, "no-store"));
}

#[tokio::test]
async fn every_error_is_a_status_with_its_cause() {
    let server = fleet(&[]).serve(&[]).await;
    for (path, code, cause) in [
        ("/clusters/root:a/openapi/v3/apis/nope/v1", 404, "apis/nope/v1"),
        ("/clusters/root:a/apis/example.com/v2", 404, "example.com/v2"),
        ("/clusters/root:a/apis/hidden.example.com", 404, "hidden.example.com"),
        ("/clusters/root:missing/api", 403, "not permitted"),
        ("/clusters/Bad_Name/api", 400, "Bad_Name"),
        ("/clusters/root:a/clusters/root:b/api", 404, "two workspaces"),
        ("/clusters/root:a/api/v1/configmaps", 503, "--upstream"),
    ] {
        server.get(path).await.assert_status(code, &[cause]);
    }
    server
        .client()
        .get("/openapi/v2", &[("accept", "application/yaml")])
        .await
        .assert_status(406, &["application/json"]);
    server.client().send("POST", "/openapi/v2", &[], "").await.assert_status(405, &["POST"]);
    server.client().get("/openapi/v2", &[("if-match", "\"old\"")]).await.assert_status(412, &["If-Match"]);
    let head = server.client().http2().send("HEAD", "/apis/nope", &[], "").await;
    assert_eq!((head.status, head.body.len()), (404, 0));
    assert_eq!(server.get("/clusters/root:a/clusters/root:a/api").await.status, 200);
}

#[tokio::test]
async fn a_core_group_schema_joins_api_v1_and_can_replace_a_built_in() {
    let folder = Folder::new();
    let schemas = [
        schema("pods", "", "Pod", "image"),
        schema("maps", "", "ConfigMap", "mine"),
        export("core", &["pods", "maps"]),
    ];
    let server =
        folder.put("provider/core.yaml", &schemas).put("a/b.yaml", &[binding("core", "core")]).serve(&[]).await;
    let resources = server.get("/clusters/root:a/api/v1").await.json()["resources"].take();
    let count = |name: &str| resources.as_array().unwrap().iter().filter(|resource| resource["name"] == name).count();
    assert_eq!([count("pods"), count("configmaps"), count("secrets")], [1, 1, 1]);
    for (path, schemas) in
        [("v2", "/definitions"), ("v3/api/v1", "/components/schemas"), ("bundle", "/components/schemas")]
    {
        let document = server.get(&format!("/clusters/root:a/openapi/{path}")).await.json();
        assert_consistent(&document);
        let text = document.pointer(schemas).unwrap().to_string();
        assert!(text.contains("\"image\"") && text.contains("\"mine\"") && !text.contains("binaryData"), "{path}");
        assert!(document["paths"]["/api/v1/namespaces/{namespace}/pods/{name}"]["patch"].is_object());
    }
    assert!(server.get("/openapi/v2").await.text().contains("binaryData"));
}

#[tokio::test]
async fn a_kind_named_like_a_built_in_definition_replaces_nothing() {
    let server = Folder::new()
        .put("x.yaml", &[crd("meta.apis.pkg.apimachinery.k8s.io", "ObjectMeta", "impostor")])
        .serve(&[])
        .await;
    let document = server.v2("root").await;
    assert_consistent(&document);
    let name = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
    assert!(document["definitions"][name]["properties"]["labels"].is_object());
    assert!(document["definitions"][format!("{name}_v2")]["properties"]["impostor"].is_object());
}
