//! `specgate validate`

use crate::support::fixtures::*;
use crate::support::*;

fn widgets() -> Value {
    let size =
        json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self != 13", "message": "is unlucky"}]});
    let spec = json!({"type": "object", "required": ["size"], "properties": {"size": size, "y": {"type": "integer"}}});
    crd_of("example.com", "Widget", json!({"type": "object", "properties": {"spec": spec}}))
}

fn widget(name: &str, spec: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: {name}\nspec:\n  {spec}\n")
}

fn with_schemas() -> Folder {
    let folder = Folder::new();
    folder.put("config/crd/bases/widgets.yaml", &[widgets()]);
    folder
}

#[test]
fn each_fault_is_printed_at_its_fields_line_in_the_order_of_the_input() {
    let folder = with_schemas();
    let documents = [
        widget("a", "size: 1"),
        widget("b", "size: 13"),
        widget("c", "sise: 1"),
        "a: [\n".into(),
        widget("d", "size: x"),
    ];
    folder.write("objects/a.yaml", documents.join("---\n"));
    let done = folder.run(&["validate", "--schemas", "config", "objects"], "");
    let lines = Vec::from_iter(done.out.lines());
    assert_eq!(lines[0], "objects/a.yaml:13: Widget \"b\": spec.size: is unlucky");
    assert_eq!(lines[1], "objects/a.yaml:19: Widget \"c\": spec.size: is required");
    assert_eq!(lines[2], "objects/a.yaml:20: Widget \"c\": spec.sise: unknown field; the nearest is \"size\"");
    assert!(lines[3].contains("invalid YAML") && lines[4].starts_with("objects/a.yaml:29: Widget \"d\""), "{lines:?}");
    assert_eq!((done.status, done.errors.as_str()), (1, "5 objects: 1 valid, 4 invalid\n"));

    let report: Value =
        serde_json::from_str(&folder.run(&["validate", "--schemas=config", "--output=json", "objects"], "").out)
            .unwrap();
    assert_eq!((&report["faults"][0]["field"], &report["faults"][0]["line"]), (&json!("spec.size"), &json!(13)));
    assert_eq!(report["summary"]["invalid"], 4);
}

#[test]
fn the_status_tells_an_invalid_object_from_not_being_able_to_judge() {
    let folder = with_schemas();
    folder.write("broken/crd.yaml", "kind: [");
    let valid = widget("a", "size: 1");
    for (arguments, input, status, said) in [
        (&["--schemas=config", "-"][..], valid.as_str(), 0, "1 valid"),
        (&["-"], &valid, 1, "there is no schema for Widget in example.com/v1"),
        (&["--ignore-missing-schemas", "-"], &valid, 0, "not checked: there is no schema"),
        (&["--schemas=config", "-"], &valid.replace("/v1", "/v2"), 1, "only in example.com/v1"),
        (&["-"], "kind: 5\nmetadata: {}", 1, "kind: must be of type string"),
        (&["-"], "# nothing\n---\n", 2, "found no object"),
        (&["nowhere.yaml"], "", 2, "cannot read nowhere.yaml"),
        (&["--schemas=broken", "--schemas=config", "-"], &valid, 2, "broken/crd.yaml:1: invalid YAML"),
    ] {
        let done = folder.run(&[&["validate"], arguments].concat(), input);
        assert!(done.status == status && (done.out.clone() + &done.errors).contains(said), "{arguments:?}: {done:?}");
    }
}

#[test]
fn a_crd_among_the_objects_counts_wherever_it_stands_and_is_itself_judged() {
    let folder = Folder::new();
    let done = folder.run(&["validate", "-"], &format!("{}---\n{}", widget("a", "size: 13"), widgets()));
    assert_eq!(done.out, "-:6: Widget \"a\": spec.size: is unlucky\n");
    let misnamed = with(widgets(), "metadata|name", "other");
    assert!(
        folder
            .run(&["validate", "-"], &misnamed.to_string())
            .out
            .contains("metadata.name: must be the plural and the group")
    );
}

#[test]
fn built_in_kinds_are_checked_by_their_types() {
    let objects = "
{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {word: hunter 2}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {cpu: 250ms}}}
---
{apiVersion: v1, kind: Service, metadata: {name: a.b}, spec: {ports: [{port: '80'}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: 'a:b'}, roleRef: {kind: Role, name: a}}
---
{apiVersion: tenancy.kcp.io/v1alpha1, kind: Workspace, metadata: {name: a}, spec: {typ: {}}}";
    let out = Folder::new().run(&["validate", "-"], objects).out;
    let fields = Vec::from_iter(out.lines().filter_map(|line| line.split(": ").nth(2)));
    assert_eq!(fields, ["data.word", "spec.hard.cpu", "spec.ports[0].port", "metadata.name", "spec.typ"]);
    assert!(!out.contains("hunter"));
}

#[test]
fn keys_are_read_as_kubectl_reads_them() {
    let done = with_schemas().run(
        &["validate", "--schemas=config", "-"],
        &widget("é", "size: 13\n  size: 1\n  y: 2").replace("name: é", "name: a # é"),
    );
    assert_eq!(done.out, "-:8: Widget \"a\": spec.true: unknown field\n");
    assert!(
        done.errors.contains("-:7: warning: the key \"size\" is repeated")
            && done.errors.contains("-:8: warning: kubectl reads")
    );
}

#[test]
fn a_long_dump_keeps_its_lines_however_it_was_saved() {
    let item = |size: usize| format!("- {}\n", widget("a", &format!("size: {size}")).trim_end().replace('\n', "\n  "));
    let dump = format!("apiVersion: v1\nitems:\n{}kind: List\n", String::from_iter((0..3000).rev().map(item)));
    let utf16 =
        Vec::from_iter(format!("\u{feff}{}", dump.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [dump.into_bytes(), utf16] {
        let folder = with_schemas();
        folder.write("dump.yaml", bytes);
        let done = folder.run(&["validate", "--schemas=config", "dump.yaml"], "");
        assert_eq!(done.out, format!("dump.yaml:{}: Widget \"a\": spec.size: is unlucky\n", 2 + 6 * 2987));
        assert_eq!(done.errors, "3000 objects: 2999 valid, 1 invalid\n");
    }
}

#[test]
fn what_cannot_be_decided_is_said_and_a_name_cannot_forge_a_line() {
    let rules = json!([{"rule": "lists.range(9000000000).size() > 0"}]);
    let folder = Folder::new();
    folder.put(
        "crd.yaml",
        &[crd_of("example.com", "Widget", json!({"type": "object", "x-kubernetes-validations": rules}))],
    );
    let done = folder
        .run(&["validate", "--schemas=crd.yaml", "-"], &object("example.com/v1", "Widget", "a", json!({})).to_string());
    assert!(
        done.status == 0
            && done.errors.contains("not checked: the rule")
            && done.errors.contains("1 only partly checked")
    );
    let forged = object("example.com/v1", "Widget", "a", json!({"b\nc\u{1b}": 1}));
    assert_eq!(
        folder.run(&["validate", "--schemas=crd.yaml", "-"], &forged.to_string()).out,
        "-:1: Widget \"a\": [b\\nc\\u{1b}]: unknown field\n"
    );
}

#[tokio::test]
async fn a_workspace_an_export_or_a_server_gives_the_apis() {
    let folder = fleet(&[]);
    let server = folder.serve(&[]).await;
    let kubeconfig = Folder::new();
    let file = kubeconfig.kubeconfig(&format!("http://{}/clusters/root:a", server.address), json!({}));
    let misspelt = object("example.com/v1", "Widget", "a", json!({"nope": 1})).to_string();
    for source in
        [&["--schemas=.", "--workspace=root:a"][..], &["--schemas=.", "--apiexport=widgets"], &["--kubeconfig", &file]]
    {
        assert!(
            folder.run(&[&["validate", "-"], source].concat(), &misspelt).out.contains("nope: unknown field"),
            "{source:?}"
        );
    }
    assert!(folder.run(&["validate", "--schemas=.", "-"], &misspelt).out.contains("there is no schema"));
}

#[test]
fn odd_numbers_are_read_as_kubectl_reads_them_and_no_document_is_passed_over_in_silence() {
    let folder = with_schemas();
    let config_map =
        |value: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{a: é, b: {value}}}\n");
    for (document, status, said) in [
        (widget("a", "size: 08"), 0, "1 valid"),
        (config_map("012345678901"), 1, "must be of type string"),
        (config_map("!!str 09"), 0, "1 valid"),
        (config_map("12e3456"), 0, "1 valid"),
        ("- {apiVersion: v1, kind: ConfigMap}".into(), 1, "is a bare list"),
        ("just words".into(), 2, "-:1: note: a document with no apiVersion"),
    ] {
        let done = folder.run(&["validate", "--schemas", "config", "-"], &document);
        assert!(done.status == status && (done.out.clone() + &done.errors).contains(said), "{document}: {done:?}");
    }
}
