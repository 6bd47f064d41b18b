//! Bundles, JSON Schemas and the explorer's files.

use std::collections::BTreeSet;

use crate::support::fixtures::*;
use crate::support::*;

fn awkward() -> Value {
    let text = |more: Value| with(more, "type", "string");
    let pair = json!({"type": "object", "properties": {"x": {"type": "string"}}, "default": {}});
    let properties = json!({
        "cased": text(json!({"enum": ["tcp", "TCP"], "nullable": true})),
        "doubled": text(json!({"allOf": [{"enum": ["a", "b"]}, {"enum": ["b", "on"]}]})),
        "words": text(json!({"enum": ["on", "1.0", "null", "y", "2024-01-01", "0x1f", "="]})),
        "letters": text(json!({"pattern": "^\\pL+$", "format": "duration"})),
        "open": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"known": {"type": "string"}}},
        "either": {"type": "object", "properties": {"a": {"type": "string"}}, "oneOf": [{"required": ["a"]}]},
        "port": {"x-kubernetes-int-or-string": true},
        "left": pair, "right": pair,
        "ratio": {"type": "number", "minimum": 1, "exclusiveMinimum": true},
    });
    crd_of("example.com", "Odd", json!({"type": "object", "required": ["port", "left"], "properties": properties}))
}

fn names(bundle: &Value) -> BTreeSet<String> {
    bundle["components"]["schemas"].as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn a_bundle_has_only_what_its_kinds_reach_in_a_form_that_generators_take() {
    let server = Folder::new().put("x.yaml", &[awkward()]).serve(&[]).await;
    let bundle = server.get("/openapi/bundle?kind=odd").await.json();
    assert_consistent(&bundle);
    assert!(bundle["paths"].as_object().unwrap().keys().all(|path| path.contains("/odds")));
    assert!(!names(&bundle).iter().any(|name| name.contains("ConfigMap") || name.contains("Scale")));
    let schema = |suffix: &str| &bundle["components"]["schemas"][format!("ExampleComOddV1{suffix}")];
    assert_eq!(
        *schema("Cased"),
        json!({"type": "string", "enum": ["tcp", "TCP"], "x-enum-varnames": ["VALUE_0_TCP", "VALUE_1_TCP"]})
    );
    assert_eq!(*schema("Doubled"), json!({"type": "string", "enum": ["b"]}));
    assert_eq!(schema("")["properties"]["letters"], json!({"type": "string", "x-re2-pattern": "^\\pL+$"}));
    assert_eq!((&schema("Open")["additionalProperties"], &schema("Either")["oneOf"]), (&json!(true), &Value::Null));
    // An SDK must accept the fields of a newer schema, and of a newer Kubernetes.
    for (name, schema) in bundle["components"]["schemas"].as_object().unwrap() {
        let is_model = schema["properties"].is_object() && !name.ends_with("WatchEvent");
        assert!(!is_model || schema["additionalProperties"] == true, "{name}");
    }
    assert_eq!(schema("")["properties"]["left"], schema("")["properties"]["right"]);
    assert_eq!(schema("WatchEvent")["properties"]["object"]["$ref"], "#/components/schemas/ExampleComOddV1");
    assert!(!bundle["components"].to_string().contains("\"default\":{}") && !bundle.to_string().contains("front.test"));

    for (query, media_type) in
        [("", "merge-patch+json"), ("&patch=apply", "apply-patch+yaml"), ("&patch=json", "json-patch+json")]
    {
        let bundle = server.get(&format!("/openapi/bundle?kind=Odd{query}")).await.json();
        let patch = &bundle["paths"]["/apis/example.com/v1/namespaces/{namespace}/odds/{name}"]["patch"];
        assert_eq!(
            Vec::from_iter(patch["requestBody"]["content"].as_object().unwrap().keys()),
            [&format!("application/{media_type}")]
        );
    }
    let yaml = server.get("/openapi/bundle?kind=Odd&format=yaml").await.text();
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), bundle);
    server.get("/openapi/bundle?group=nope").await.assert_status(400, &["nope", "core, ", "example.com"]);
    server.get("/openapi/bundle?group=core&kind=Odd").await.assert_status(400, &["ConfigMap"]);
    server.get("/openapi/bundle?kinds=Odd").await.assert_status(400, &["group, kind"]);
    server.get("/openapi/bundle?patch=strategic").await.assert_status(400, &["merge, apply, json"]);
}

#[tokio::test]
async fn names_stay_put_as_other_apis_come_and_never_clash() {
    let with_status = with(crd("a.b.io", "Foo", "x"), "spec|versions|0|subresources|status", json!({}));
    let rivals = [
        with(awkward(), "spec|group", "example.org"),
        crd("example.com", "OddLeft", "x"),
        with_status,
        crd("a-b.io", "Foo", "x"),
        crd("a.b.io", "FooStatus", "x"),
    ];
    let server = Folder::new()
        .put("few/x.yaml", &[awkward()])
        .put("many/x.yaml", &[awkward()])
        .put(
            "many/z.yaml",
            &rivals.map(|crd| {
                let name = format!("{}.{}", crd["spec"]["names"]["plural"], crd["spec"]["group"]);
                with(crd, "metadata|name", name)
            }),
        )
        .serve(&[])
        .await;
    let [few, many] = [
        server.get("/clusters/root:few/openapi/bundle").await.json(),
        server.get("/clusters/root:many/openapi/bundle").await.json(),
    ];
    assert_consistent(&many);
    assert!(names(&few).iter().all(|name| few["components"]["schemas"][name] == many["components"]["schemas"][name]));
    let operations = many["paths"].as_object().unwrap().values().flat_map(|item| item.as_object().unwrap().values());
    let ids: Vec<&str> = operations.filter_map(|operation| operation["operationId"].as_str()).collect();
    assert_eq!(ids.len(), BTreeSet::from_iter(&ids).len());
    assert_eq!(names(&many).iter().filter(|name| name.starts_with("ABFooV1") && name.ends_with("List")).count(), 2);
}

#[tokio::test]
async fn bundles_that_overflow_their_own_cache_evict_nothing_that_v2_and_v3_need() {
    let kinds: Vec<String> = (0..11).map(|number| format!("Kind{number}")).collect();
    let crds: Vec<Value> = kinds.iter().map(|kind| crd("example.com", kind, "x")).collect();
    let server = Folder::new().put("x.yaml", &crds).serve(&["--cache-size", "4MiB"]).await;
    let stock = async || {
        for path in ["/openapi/v2", "/openapi/v3", "/openapi/v3/apis/example.com/v1", "/apis"] {
            assert_eq!(server.get(path).await.status, 200);
        }
        [
            server.metric("cache_builds_total{cache=\"fragments\"}").await,
            server.metric("cache_builds_total{cache=\"summaries\"}").await,
        ]
    };
    let before = stock().await;
    for query in ["patch=merge", "patch=apply", "patch=json", "format=yaml"] {
        assert_eq!(server.get(&format!("/openapi/bundle?group=example.com&{query}")).await.status, 200);
    }
    assert!(server.metric("cache_evictions_total{cache=\"bundles\"}").await > 0.0);
    assert_eq!(stock().await, before);
}

#[tokio::test]
async fn a_json_schema_is_strict_but_takes_what_the_server_takes() {
    let server = Folder::new().put("x.yaml", &[awkward()]).serve(&[]).await;
    let schema = server.get("/openapi/jsonschema/example.com/odd_v1.json").await.json();
    assert_consistent(&schema);
    let property = |name: &str| &schema["properties"][name];
    assert_eq!((&schema["additionalProperties"], &property("kind")["enum"]), (&json!(false), &json!(["Odd"])));
    assert_eq!(schema["required"], json!(["port", "apiVersion", "kind"]));
    assert_eq!(*property("port"), json!({"type": ["integer", "string"]}));
    assert_eq!(*property("ratio"), json!({"type": ["number", "null"], "exclusiveMinimum": 1}));
    assert_eq!(
        (property("open").get("additionalProperties"), &property("either")["if"]),
        (None, &json!({"type": "null"}))
    );
    assert_eq!(schema["definitions"]["io.k8s.apimachinery.pkg.apis.meta.v1.Time"]["type"], json!(["string", "null"]));
    server.get("/openapi/jsonschema/example.com/odd_v2.json").await.assert_status(404, &["odd"]);
}
