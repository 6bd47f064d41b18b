//! The documents for other tools: CRDs, kustomize's and the editors'.

use crate::support::fixtures::*;
use crate::support::*;

fn stream(answer: &Answer) -> Vec<Value> {
    serde_saphyr::from_multiple(&answer.text()).unwrap()
}

#[tokio::test]
async fn a_crd_keeps_all_that_a_server_takes_but_its_webhook_and_other_annotations() {
    let mut version = crd("a.k8s.io", "Thing", "on")["spec"]["versions"][0].take();
    version["subresources"] =
        json!({"status": {}, "scale": {"specReplicasPath": ".spec.a", "statusReplicasPath": ".status.a"}});
    version["additionalPrinterColumns"] = json!([{"name": "On", "type": "string", "jsonPath": ".on"}]);
    version["selectableFields"] = json!([{"jsonPath": ".on"}]);
    let old =
        json!({"name": "v1beta1", "served": true, "storage": false, "deprecated": true, "schema": version["schema"]});
    let approval = json!({"api-approved.kubernetes.io": "https://example.com/1"});
    let mut thing = with(crd("a.k8s.io", "Thing", "on"), "spec|versions", json!([version, old]));
    thing = with(with(thing, "spec|names|singular", "thing"), "spec|names|listKind", "ThingList");
    let expected = with(thing, "metadata|annotations", approval);
    let given = with(with(expected.clone(), "metadata|annotations|other", "a"), "spec|conversion|strategy", "Webhook");

    let of_core = [schema("v1.pods.core", "", "Pod", "a"), export("pods", &["v1.pods.core"])];
    let folder = fleet(&[]);
    folder.put("provider/pods.yaml", &of_core).put("c/pods.yaml", &[binding("pods", "pods")]);
    let server = folder.put("a/thing.yaml", &[given]).serve(&[]).await;
    let crds = async |query: &str| server.get(&format!("/clusters/root:a/openapi/crds?{query}")).await;
    assert_eq!(stream(&crds("kind=Thing").await), [expected]);
    assert_eq!(stream(&crds("kind=Thing&version=v1beta1").await)[0]["spec"]["versions"][0]["storage"], true);
    assert_eq!(stream(&crds("group=example.com").await)[0]["metadata"], json!({"name": "widgets.example.com"}));
    let built_in = crds("kind=ConfigMap").await;
    assert_eq!(
        (built_in.status, built_in.header("content-type"), built_in.text().as_str()),
        (200, "application/yaml", "")
    );
    crds("kind=Nope").await.assert_status(400, &["Thing"]);
    let core = server.get("/clusters/root:c/openapi/crds?group=core").await.text();
    assert!(core.starts_with("# pods is left out"), "{core}");
}

#[tokio::test]
async fn kustomize_gets_v2_with_a_strategy_for_each_list_that_is_merged() {
    let item = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let atomic = json!({"type": "array", "items": item});
    let keyed =
        with(with(atomic.clone(), "x-kubernetes-list-type", "map"), "x-kubernetes-list-map-keys", json!(["name"]));
    let schema = json!({"type": "object", "properties": {"atomic": atomic, "keyed": keyed}});
    let server = Folder::new().put("x.yaml", &[crd_of("example.com", "Thing", schema)]).serve(&[]).await;
    let [v2, kustomize] = [server.get("/openapi/v2").await.json(), server.get("/openapi/kustomize").await.json()];
    assert_consistent(&kustomize);
    let mut expected = v2["definitions"]["com.example.v1.Thing"].clone();
    expected["properties"]["keyed"]["x-kubernetes-patch-strategy"] = "merge".into();
    expected["properties"]["keyed"]["x-kubernetes-patch-merge-key"] = "name".into();
    assert_eq!((&kustomize["definitions"]["com.example.v1.Thing"], &kustomize["paths"]), (&expected, &v2["paths"]));
}

#[tokio::test]
async fn all_json_picks_each_kinds_own_schema_and_export_writes_what_is_served() {
    let folder = fleet(&[]);
    let server = folder.serve(&[]).await;
    let get = async |path: &str| server.get(&format!("/clusters/root:a/openapi/{path}")).await;
    let all = get("jsonschema/all.json").await.json();
    assert_consistent(&all);
    for (file, key) in [("example.com/widget_v1", "example.com:v1:Widget"), ("core/secret_v1", "core:v1:Secret")] {
        let mut own = get(&format!("jsonschema/{file}.json")).await.json();
        for (name, definition) in own["definitions"].take().as_object().unwrap() {
            assert_eq!(all["definitions"][name], *definition);
        }
        own.as_object_mut().unwrap().retain(|keyword, _| keyword != "definitions" && keyword != "$schema");
        assert_eq!(all["definitions"][key], own);
        assert!(all["allOf"].to_string().contains(&format!("#/definitions/{key}")));
    }
    for (document, path) in [("all.json", "jsonschema/all.json"), ("crds", "crds"), ("kustomize", "kustomize")] {
        let exported = folder.run(&["export", ".", "--workspace=root:a", "--document", document], "");
        assert!(exported.out == get(path).await.text(), "{document}");
    }
}
