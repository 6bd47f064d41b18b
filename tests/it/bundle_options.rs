//! Short names, and what every bundle says of nulls, watches, versions and itself.

use crate::support::fixtures::*;
use crate::support::*;

fn in_versions(kind: &str) -> Value {
    let crd = crd("example.com", kind, "x");
    let stable = crd["spec"]["versions"][0].clone();
    let beta = with(with(with(stable.clone(), "name", "v1beta1"), "storage", false), "deprecated", true);
    with(crd, "spec|versions", json!([beta, stable]))
}

fn operations(bundle: &Value) -> Vec<&Value> {
    let items = bundle["paths"].as_object().unwrap().values();
    items.flat_map(|item| item.as_object().unwrap().values()).filter(|operation| operation.is_object()).collect()
}

#[tokio::test]
async fn a_short_name_has_a_group_or_version_only_where_it_must() {
    let policy = with(crd("example.com", "TLSPolicy", "x"), "spec|names|plural", "tlspolicies");
    let crds = [
        in_versions("Widget"),
        crd("other.io", "Widget", "x"),
        crd("other.io", "Secret", "x"),
        crd("other.io", "Status", "x"),
        with(policy, "metadata|name", "tlspolicies.example.com"),
    ];
    let server = Folder::new().put("x.yaml", &crds).serve(&[]).await;
    let bundle = server.get("/openapi/bundle?names=short&kind=Widget,Secret,Status,TLSPolicy").await.json();
    assert_consistent(&bundle);
    for (path, id, tag) in [
        ("/apis/example.com/v1/namespaces/{namespace}/widgets", "listWidgets", "Widget"),
        ("/apis/example.com/v1/namespaces/{namespace}/widgets/{name}", "getWidget", "Widget"),
        ("/apis/example.com/v1beta1/widgets", "listWidgetsV1beta1ForAllNamespaces", "WidgetV1beta1"),
        ("/apis/other.io/v1/namespaces/{namespace}/widgets", "listOtherWidgets", "OtherWidget"),
        ("/apis/other.io/v1/namespaces/{namespace}/secrets", "listOtherSecrets", "OtherSecret"),
        ("/apis/other.io/v1/namespaces/{namespace}/statuss/{name}", "getOtherStatus", "OtherStatus"),
        ("/apis/example.com/v1/namespaces/{namespace}/tlspolicies", "listTLSPolicies", "TLSPolicy"),
        ("/api/v1/namespaces/{namespace}/secrets", "listSecrets", "Secret"),
    ] {
        let get = &bundle["paths"][path]["get"];
        assert_eq!((&get["operationId"], &get["tags"]), (&json!(id), &json!([tag])));
        assert!(bundle["components"]["schemas"][tag].is_object(), "{tag}");
    }
}

#[tokio::test]
async fn short_names_come_with_plain_maps_a_constant_kind_and_no_twin_fields() {
    let probe = json!({"type": "object", "properties": {"mode": {"type": "string", "enum": ["a"]}}});
    let number = json!({"type": "integer"});
    let fields =
        json!({"live": probe, "ready": probe, "liveMode": probe, "copyPercent": number, "copy_percent": number});
    let spec = json!({"type": "object", "required": ["copy_percent"], "properties": fields});
    let twin =
        crd_of("example.com", "Twin", json!({"type": "object", "properties": {"spec": spec, "metaData": number}}));
    let server = Folder::new().put("x.yaml", &[twin]).serve(&[]).await;
    let bundle = server.get("/openapi/bundle?names=short&kind=Twin,Secret").await.json();
    let schemas = &bundle["components"]["schemas"];
    assert!(schemas["Twin"]["properties"]["metadata"].is_object());
    let spec = &schemas["TwinSpec"];
    let target = |field: &str| spec["properties"][field]["$ref"].as_str().unwrap().rsplit('/').next().unwrap();
    // Generators call the inline enum of `live` TwinLiveMode.
    assert_eq!(["live", "ready", "liveMode"].map(target), ["TwinLive", "TwinReady", "TwinSpecLiveMode"]);
    assert_eq!(Vec::from_iter(spec["properties"].as_object().unwrap().keys())[..2], ["copyPercent", "live"]);
    assert_eq!((&spec["additionalProperties"], &spec["required"]), (&json!(true), &Value::Null));
    assert_eq!(schemas["ObjectMeta"]["properties"]["labels"]["additionalProperties"], json!({"type": "string"}));
    assert_eq!(schemas["Twin"]["properties"]["kind"], json!({"type": "string", "enum": ["Twin"], "default": "Twin"}));
    assert_eq!(
        (&schemas["Twin"]["required"], &schemas["Secret"]["required"]),
        (&json!(["apiVersion", "kind"]), &Value::Null)
    );

    let long = server.get("/openapi/bundle?kind=Twin").await.json();
    assert_eq!(long["components"]["schemas"]["ExampleComTwinV1Spec"]["properties"]["copy_percent"], number);
}

#[tokio::test]
async fn a_list_has_one_answer_and_admits_the_nulls_that_servers_send() {
    let port = json!({"x-kubernetes-int-or-string": true, "nullable": true});
    let odd = crd_of("example.com", "Odd", json!({"type": "object", "properties": {"port": port}}));
    let server = Folder::new().put("x.yaml", &[odd]).serve(&[]).await;
    let bundle = server.get("/openapi/bundle?kind=ClusterRole,Event,Odd").await.json();
    let schemas = &bundle["components"]["schemas"];
    let is_nullable = |name: &str, field: &str| schemas[name]["properties"][field]["nullable"] == true;
    assert!(is_nullable("RbacAuthorizationClusterRoleV1", "rules") && schemas["MicroTime"]["nullable"] == true);
    assert!(!is_nullable("RbacPolicyRuleV1", "verbs") && !is_nullable("CoreEventV1List", "items"));
    assert_eq!(schemas["ExampleComOddV1"]["properties"]["port"]["oneOf"][1]["nullable"], true);
    let answer = &bundle["paths"]["/api/v1/events"]["get"]["responses"]["200"]["content"];
    assert_eq!(Vec::from_iter(answer.as_object().unwrap().keys()), ["application/json"]);
    assert_eq!(schemas["CoreEventV1List"]["not"]["$ref"], "#/components/schemas/CoreEventV1WatchEvent");
}

#[tokio::test]
async fn a_deprecated_version_is_marked_and_the_bundles_version_follows_its_schemas() {
    let folder = Folder::new();
    let undeprecated = with(in_versions("Widget"), "spec|versions|0|deprecated", false);
    folder
        .put("a/x.yaml", &[in_versions("Widget")])
        .put("b/x.yaml", &[in_versions("Widget"), crd("example.com", "Other", "x")]);
    folder.put("c/x.yaml", &[undeprecated]).put("d/x.yaml", &[crd("example.com", "Widget", "y")]);
    let server = folder.serve(&[]).await;
    let bundle = async |name: &str, query: &str| {
        server.get(&format!("/clusters/root:{name}/openapi/bundle?kind=Widget&{query}")).await.json()
    };
    for (name, version, expected) in
        [("a", "v1beta1", json!(true)), ("a", "v1", Value::Null), ("c", "v1beta1", Value::Null)]
    {
        let bundle = bundle(name, &format!("version={version}&names=short")).await;
        assert!(operations(&bundle).iter().all(|operation| operation["deprecated"] == expected));
        assert_eq!(
            (operations(&bundle).len(), &bundle["components"]["schemas"]["Widget"]["deprecated"]),
            (8, &expected)
        );
    }
    let version = async |name, query| bundle(name, query).await["info"]["version"].take();
    assert_eq!(version("a", "version=v1").await, version("b", "version=v1&title=B&patch=json").await);
    assert_ne!(version("a", "version=v1").await, version("d", "").await);
}

#[tokio::test]
async fn a_title_and_a_server_stay_text_and_an_unknown_parameter_is_named() {
    let server = Specgate::start(&[]).await;
    let get = async |query: &str| server.get(&format!("/openapi/bundle?kind=Secret&{query}")).await;
    let named = get("title=%22a%22:+%23b&server=https://a.example/clusters/root:a/&format=yaml").await;
    let bundle: Value = serde_saphyr::from_str(&named.text()).unwrap();
    assert_eq!(bundle["info"]["title"], "\"a\": #b");
    assert_eq!(bundle["servers"], json!([{"url": "https://a.example/clusters/root:a"}]));
    assert_eq!(named.header("warning"), "");
    assert_ne!(get("title=a").await.header("etag"), get("title=b").await.header("etag"));
    for (query, mention) in [
        ("title=a%0Ab", "one line"),
        ("server=ftp://a", "http or https"),
        ("server=https://{a}", "braces"),
        ("names=brief", "long, short"),
        ("version=v9", "the chosen kinds have: v1"),
    ] {
        get(query).await.assert_status(400, &[mention]);
    }
    assert_eq!(
        get("formt=yaml").await.header("warning"),
        "299 - \"the unknown parameter formt is ignored; did you mean format?\""
    );
    assert!(get("a%0D%0A%22b=1").await.header("warning").contains("parameter a  \\\"b is"));
    assert_eq!(get(&"a=1&".repeat(500)).await.headers.get_all("warning").iter().count(), 5);
}

#[tokio::test]
async fn objects_are_open_unless_only_the_preserving_ones_are_asked_for() {
    let with_set = json!({"type": "object", "properties": {"set": {"type": "string"}}});
    let preserving = with(with_set.clone(), "x-kubernetes-preserve-unknown-fields", true);
    let schema = json!({"type": "object", "properties": {"spec": with_set, "status": preserving}});
    let server = Folder::new().put("x.yaml", &[crd_of("example.com", "Widget", schema)]).serve(&[]).await;
    for (query, open) in [("", "ObjectMeta WidgetSpec WidgetStatus"), ("&open=preserving", "WidgetStatus")] {
        let bundle = server.get(&format!("/openapi/bundle?names=short&kind=Widget{query}")).await.json();
        for name in ["ObjectMeta", "WidgetSpec", "WidgetStatus"] {
            let schema = &bundle["components"]["schemas"][name];
            assert_eq!(schema["additionalProperties"] == true, open.contains(name), "{query} {name}");
            let set = schema["properties"].get("set");
            assert!(set.is_none_or(|set| (set["x-go-name"] == "SetField") == open.contains(name)), "{query} {name}");
        }
    }
}

#[tokio::test]
async fn a_field_that_is_renamed_for_go_gets_a_free_name() {
    let schema = json!({"type": "object", "properties": {"get_": {"type": "string"}, "getField": {"type": "string"}}});
    let server = Folder::new().put("x.yaml", &[crd_of("example.com", "Widget", schema)]).serve(&[]).await;
    let bundle = server.get("/openapi/bundle?names=short&kind=Widget").await.json();
    assert_eq!(bundle["components"]["schemas"]["Widget"]["properties"]["get_"]["x-go-name"], "GetFieldField");
}
