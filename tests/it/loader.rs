//! Every command reads manifests alike, and none reports success for input that it did not read.

use crate::support::fixtures::*;
use crate::support::*;

/// What each command prints for the folder `in`, and whether it succeeded.
fn every_command(folder: &Folder) -> [(bool, String); 5] {
    let commands: [&[&str]; 5] = [
        &["check", "in"],
        &["export", "in"],
        &["validate", "in"],
        &["diff", "in", "in"],
        &["serve", "--manifests=in", "--dry-run"],
    ];
    commands.map(|arguments| {
        let done = folder.run(arguments, "");
        (done.status == 0, done.out + &done.errors)
    })
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

#[test]
fn json_is_recognised_by_its_content() {
    let stream = format!("{}\n{}\n", crd("example.com", "Ant", "a"), crd("example.com", "Bee", "b"));
    let mixed = format!("# from jq\n---\n{stream}# the end\n---\nother: program\n");
    for (name, text) in [("in/both.yaml", &stream), ("in/both.yaml", &mixed), ("in/both.json", &mixed)] {
        let folder = Folder::new();
        folder.write(name, text);
        let results = every_command(&folder);
        assert!(results.iter().all(|(succeeded, _)| *succeeded), "{results:?}");
        assert!(results[1].1.contains("com.example.v1.Bee") && results[2].1.contains("2 valid"));
    }
}

#[test]
fn a_definition_that_would_not_be_read_fails_every_command() {
    let gadget = crd("example.com", "Gadget", "a");
    let changed = |field, value: &str| with(gadget.clone(), field, value).to_string();
    for (text, cause) in [
        (yaml(&json!({"apiVersion": "v1", "items": [gadget]})), "has `items` but no `kind`"),
        (json!({"apiVersion": "v1", "kind": "List", "item": [gadget]}).to_string(), "a List has no `items`"),
        (json!([gadget]).to_string(), "is a bare list"),
        (yaml(&json!([gadget])), "is a bare list"),
        (changed("apiVersion", "apiextension.k8s.io/v1"), "apiextension.k8s.io/v1"),
        (changed("kind", "CustomResourceDefintion"), "CustomResourceDefintion"),
        (changed("kind", "CRD"), "CRD in apiextensions.k8s.io/v1"),
        (with(binding("a", "b"), "apiVersion", "api.kcp.io/v1alpha2").to_string(), "api.kcp.io/v1alpha2"),
        (with(binding("a", "b"), "kind", "ApiBinding").to_string(), "ApiBinding"),
        (with(binding("a", "b"), "apiVersion", "v1alpha1").to_string(), "APIBinding in v1alpha1"),
        (with(binding("a", "b"), "apiVersion", "apis.kcp.dev/v1alpha1").to_string(), "apis.kcp.dev"),
        (gadget.to_string().replace("apiVersion", "apiversion").replacen("\"kind", "\"Kind", 1), "apiVersion"),
        (json!({"apiVersion": "v1", "kind": "list", "items": [gadget]}).to_string(), "its kind is list"),
        (with(gadget.clone(), "kind", 5).to_string(), "kind"),
    ] {
        let folder = Folder::new();
        folder.put("in/good.yaml", &[crd("example.com", "Widget", "a")]).write("in/bad.yaml", &text);
        for (succeeded, said) in every_command(&folder) {
            assert!(!succeeded && said.contains("bad.yaml:1: ") && said.contains(cause), "{text}: {said:.500}");
        }
    }
}

#[test]
fn similar_kinds_of_other_projects_and_empty_lists_are_passed_over() {
    let folder = Folder::new();
    folder.put(
        "a.yaml",
        &[
            object("operator.kcp.io/v1alpha1", "Shard", "a", json!({})),
            object("app.terraform.io/v1alpha2", "Workspace", "a", json!({})),
            object("tenancy.kcp.io/v1alpha1", "WorkspaceType", "a", json!({})),
            json!({"apiVersion": "v1", "kind": "List", "items": null}),
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinitionList", "items": null}),
            json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}]),
            json!({"items": [{"name": "a"}]}),
        ],
    );
    folder.write("large.json", json!({"data": "x".repeat(9 << 20)}).to_string());
    assert_eq!(folder.check(), (0, "0 problems in 1 workspace\n".into()));
}

#[test]
fn one_size_limit_holds_for_an_object_in_every_format() {
    let config_map = |data: Value| object("v1", "ConfigMap", "a", json!({"data": data}));
    let large = config_map(json!({"a": "x".repeat(8 << 20)}));
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n";
    let aliases = String::from_iter((0..9).map(|n| format!("  b{n}: *a\n")));
    for text in [
        large.to_string(),
        json!({"apiVersion": "v1", "kind": "List", "items": [large]}).to_string(),
        format!("{head}  a: {}\n", "x".repeat(8 << 20)),
        format!("kind: List\nitems:\n- {{kind: Secret, data: [{}]}}\n", "{a: 1},".repeat(2 << 20)),
        format!("{head}  a: &a {}\n{aliases}", "x".repeat(1 << 20)),
    ] {
        let folder = Folder::new();
        folder.write("in/large.yaml", &text);
        for (succeeded, said) in every_command(&folder) {
            assert!(
                !succeeded && said.contains("the object is larger than the limit of 8 MiB"),
                "{text:.99}: {said:.500}"
            );
        }
    }
    // Indentation does not count, and neither do the other items of a list.
    let padding = " ".repeat(9 << 20);
    let item = format!("- {}\n", config_map(json!({"a": "x".repeat(1 << 20)})));
    for text in [
        config_map(json!({})).to_string().replacen(',', &format!(",{padding}"), 1),
        format!("{head}{padding}a: b\n"),
        format!("kind: List\nitems:\n{}", item.repeat(9)),
        format!("kind: List\nitems: [\n{}]\n", format!("  {},\n", item[2..].trim_end()).repeat(9)),
    ] {
        let done = Folder::new().run(&["validate", "-"], &text);
        assert_eq!(done.status, 0, "{done:?}");
    }
}

#[test]
fn a_pipe_without_end_is_refused() {
    let done = Folder::new().run(&["check", "/dev/zero"], "");
    assert!(done.status != 0 && done.errors.contains("more than the limit of 256 MiB"), "{done:?}");
}

#[test]
fn an_item_of_a_long_list_may_refer_to_an_earlier_one() {
    let item = |data| format!("- apiVersion: v1\n  kind: ConfigMap\n  metadata: {{name: a}}\n  data: {data}\n");
    let list = format!("apiVersion: v1\nitems:\n{}{}kind: List\n", item("&id001 {a: b}"), item("*id001").repeat(999));
    assert_eq!(Folder::new().run(&["validate", "-"], &list).errors, "1000 objects: 1000 valid, 0 invalid\n");
}

#[test]
fn check_reports_each_line_of_a_yaml_list_once() {
    let item =
        |kind| format!("- {}\n", crd_of("example.com", kind, json!({"type": "object", "properties": {"n": {}}})));
    let list = format!("kind: List\nitems:\n{}{}", item("Ant"), item("Bee").replace("\"n\":", "n: "));
    let out = Folder::new().run(&["check", "-"], &list).out;
    let lines = Vec::from_iter(out.lines().filter_map(|line| line.split(':').nth(1)));
    assert_eq!((lines, out.matches("kubectl reads the key `n`").count()), (vec!["3", "4", "4"], 1), "{out}");
}

#[test]
fn a_named_object_whose_kind_ends_in_list_is_validated() {
    let items = json!({"type": "array", "maxItems": 1, "items": {"type": "string"}});
    let definition = crd_of("example.com", "AllowList", json!({"type": "object", "properties": {"items": items}}));
    let object = object("example.com/v1", "AllowList", "a", json!({"items": ["a", "b"]}));
    for text in [object.to_string(), yaml(&object)] {
        let done = Folder::new().run(&["validate", "-"], &format!("{definition}\n---\n{text}"));
        assert!(done.status == 1 && done.out.contains("items: must have at most 1"), "{done:?}");
    }
}

#[test]
fn a_pattern_with_a_lesser_error_is_published_and_fails_check() {
    for pattern in ["a{1001}", "a**", r"[a-\d]"] {
        let field = json!({"type": "string", "pattern": pattern});
        let definition =
            crd_of("example.com", "Ant", json!({"type": "object", "properties": {"a": field}})).to_string();
        assert!(Folder::new().run(&["export", "-"], &definition).out.contains("com.example.v1.Ant"), "{pattern}");
        assert!(Folder::new().run(&["check", "-"], &definition).out.contains("not a regular expression of Go"));
    }
}
