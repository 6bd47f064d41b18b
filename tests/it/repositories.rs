//! `check` and `export` on repositories as people keep them.

use crate::support::fixtures::*;
use crate::support::*;

const WIDGET: &str = "com.example.v1.Widget";

fn exports_widget(folder: &Folder, paths: &[&str]) -> bool {
    let done = folder.run(&[&["export"], paths].concat(), &crd("example.com", "Widget", "size").to_string());
    assert_eq!(done.status, 0, "{done:?}");
    serde_json::from_str::<Value>(&done.out).unwrap()["definitions"].get(WIDGET).is_some()
}

#[test]
fn export_takes_subfolders_in_unless_the_top_has_a_crd_or_there_are_workspaces() {
    let folder = Folder::new();
    for top in ["bare", "own", "fleet"] {
        folder.put(&format!("{top}/bases/widgets.yaml"), &[crd("example.com", "Widget", "size")]);
    }
    folder.put("own/gadgets.yaml", &[crd("example.com", "Gadget", "size")]);
    folder.put("fleet/a.yaml", &[object("tenancy.kcp.io/v1alpha1", "Workspace", "bases", json!({}))]);
    folder.put(
        "kcp/a.example.com/a.yaml",
        &[schema("v1", "example.com", "Widget", "a"), schema("v2", "example.com", "Widget", "b")],
    );
    for (paths, has_it) in [
        (&["bare"][..], true),
        (&["kcp"], true),
        (&["-"], true),
        (&["own/gadgets.yaml", "bare"], true),
        (&["bare", "--workspace=root"], false),
        (&["own"], false),
        (&["fleet"], false),
    ] {
        assert_eq!(exports_widget(&folder, paths), has_it, "{paths:?}");
    }
}

#[test]
fn patches_templates_and_dotted_folders_each_get_one_note() {
    let folder = Folder::new();
    folder.put("crd/a.example.com/widgets.yaml", &[crd("example.com", "Widget", "size")]);
    folder.put("crd/b.example.com/widgets.yaml", &[crd("example.com", "Widget", "colour")]);
    let patch = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "widgets.example.com",
        json!({"spec": {"conversion": {}}}),
    );
    folder.put("crd/patches/webhook.yaml", std::slice::from_ref(&patch));
    folder.write("chart/Chart.yaml", "apiVersion: v2\nname: a");
    folder.write("chart/templates/a.yaml", "{{- if .Values.a }}\na: b: c");
    folder.write("chart/templates/more/b.yaml", "name: {{ .Values.b }} c: d");
    let done = folder.run(&["check", "."], "");
    assert_eq!((done.status, done.errors.lines().count()), (0, 4), "{done:?}");
    for note in [
        "chart/templates: note: a chart's",
        "webhook.yaml:2: note: a kustomize patch",
        "b.example.com: note: checked by itself",
    ] {
        assert!(done.errors.contains(note), "{done:?}");
    }
    assert_eq!(folder.run(&["check", "-"], &patch.to_string()).status, 1);
    assert!(folder.run(&["check", "chart"], "").errors.contains("found nothing to check"));
}

#[test]
fn check_names_the_line_of_each_fault_and_odd_key_and_export_publishes_all_the_same() {
    let folder = Folder::new();
    folder.write(
        "crd.yaml",
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {
      x: {type: string},
      x: {type: integer, default: a},
      y: {type: integer}}}}}",
    );
    let done = folder.run(&["check", "crd.yaml"], "");
    let lines = Vec::from_iter(done.out.lines());
    assert!(
        lines[0].starts_with("crd.yaml:11: ") && lines[0].ends_with("x.default: must be of type integer, not string")
    );
    assert!(lines[1].starts_with("crd.yaml:12: kubectl reads the key `y`") && lines[2] == "2 problems in 1 workspace");
    assert!(done.errors.starts_with("crd.yaml:11: warning: the key \"x\" is repeated"));
    let exported: Value = serde_json::from_str(&folder.run(&["export", "crd.yaml"], "").out).unwrap();
    let properties = &exported["definitions"][WIDGET]["properties"];
    assert!(properties["x"]["type"] == "integer" && properties["y"].is_object());
}

#[tokio::test]
async fn the_built_ins_of_kubernetes_take_the_place_of_kcps() {
    let folder = Folder::new();
    let server = folder.serve(&["--builtins=kubernetes"]).await;
    let served = server.get("/clusters/root/openapi/v2").await.json();
    assert_consistent(&served);
    assert!(served["definitions"]["io.k8s.api.apps.v1.Deployment"].is_object());
    assert!(!served.to_string().contains("kcp.io"));
    assert_eq!(
        serde_json::from_str::<Value>(&folder.run(&["export", "--builtins=kubernetes"], "").out).unwrap(),
        served
    );
}

#[test]
fn check_knows_what_a_rule_can_see_and_call() {
    let with_rule = |rule: &str| {
        crd_of("example.com", "Widget", json!({"type": "object", "x-kubernetes-validations": [{"rule": rule}]}))
    };
    for (rule, status, said) in [
        ("self.metadata.name != ''", 0, "0 problems"),
        ("has(self.metadata.labels)", 1, "no field `metadata.labels`"),
        ("[1].sort() == [1]", 0, "0 problems"),
    ] {
        let done = Folder::new().run(&["check", "-"], &with_rule(rule).to_string());
        assert!(done.status == status && (done.out.clone() + &done.errors).contains(said), "{rule}: {done:?}");
    }
    let done =
        Folder::new().run(&["check", "--kubernetes-version=1.34", "-"], &with_rule("[1].sort() == [1]").to_string());
    assert!(done.status == 1 && done.out.contains("`sort` only from Kubernetes 1.35"), "{done:?}");
}

#[test]
fn a_field_that_only_a_later_kcp_has_gets_a_note() {
    let widgets = schema("v1.widgets.example.com", "example.com", "Widget", "size");
    let widgets = with(widgets, "spec|versions|0|selectableFields", json!([{"jsonPath": ".size"}]));
    let done = Folder::new().run(&["check", "-"], &widgets.to_string());
    assert!(done.status == 0 && done.errors.contains("selectableFields: kcp 0.32 drops"), "{done:?}");
}
