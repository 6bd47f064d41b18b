//! `check` and `diff` as a provider runs them in CI.

use crate::support::fixtures::*;
use crate::support::*;

fn definition(kind: &str, name: &str, field: Value) -> Value {
    let mut schema = json!({"type": "object", "properties": {"spec": field}});
    let mut api_version = "apis.kcp.io/v1alpha1";
    if kind == "CustomResourceDefinition" {
        (api_version, schema) = ("apiextensions.k8s.io/v1", json!({"openAPIV3Schema": schema}));
    }
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let names = json!({"kind": "Tap", "plural": "taps", "singular": "tap", "listKind": "TapList"});
    object(
        api_version,
        kind,
        name,
        json!({"spec": {"group": "a.io", "scope": "Cluster", "names": names, "versions": versions}}),
    )
}

fn taps(field: Value) -> Value {
    definition("CustomResourceDefinition", "taps.a.io", field)
}

#[test]
fn check_reports_types_cost_and_size() {
    let folder = Folder::new();
    let ruled =
        |rule| json!({"type": "array", "items": {"type": "integer"}, "x-kubernetes-validations": [{"rule": rule}]});
    for (field, status, said) in [
        (ruled("self.size() > 0"), 0, "0 problems"),
        (ruled("self.size()"), 1, "must give a bool, and gives int"),
        (ruled("self[0] == 'a'"), 1, "does not compile"),
        (ruled("self.all(a, self.exists_one(b, a == b))"), 1, "It fits with a maxItems on spec of at most"),
        (json!({"type": "string", "description": "<".repeat(50_000)}), 0, "needs --server-side"),
    ] {
        folder.put("crd.yaml", &[taps(field)]);
        let done = folder.run(&["check", "crd.yaml"], "");
        assert!(done.status == status && (done.out.clone() + &done.errors).contains(said), "{said}: {done:?}");
    }
    folder.put("crd.yaml", &[taps(ruled("1"))]);
    assert!(folder.run(&["check", "-ogithub", "crd.yaml"], "").out.starts_with("::error file=crd.yaml,line="));
    let report: Value = serde_json::from_str(&folder.run(&["check", "-ojson", "crd.yaml"], "").out).unwrap();
    assert!(report["problems"][0]["file"] == "crd.yaml" && report["summary"]["problems"] == 1, "{report}");
    assert_eq!(folder.run(&["check", "missing"], "").status, 2);
}

#[test]
fn an_accepted_change_does_not_fail_diff() {
    let folder = Folder::new();
    folder.put("old.yaml", &[taps(json!({"type": "string"}))]);
    folder.put("new.yaml", &[taps(json!({"type": "string", "maxLength": 9}))]);
    let refused = folder.run(&["diff", "old.yaml", "new.yaml"], "");
    assert_eq!(refused.status, 1);
    assert!(folder.run(&["diff", "-ogithub", "old.yaml", "new.yaml"], "").out.starts_with("::error file=new.yaml,"));
    folder.write("accepted", format!("# why\r\n{} # agreed\r\nbreaking: stale\r\n", refused.out.trim_end()));
    let done = folder.run(&["diff", "--accept=accepted", "old.yaml", "new.yaml"], "");
    assert_eq!((done.status, &done.out), (0, &refused.out.replace("breaking:", "accepted:")));
    assert!(done.errors.contains("accepted:3: note:") && done.errors.contains("1 accepted"), "{done:?}");
    assert_eq!(folder.run(&["diff", "--accept=missing", "old.yaml", "new.yaml"], "").status, 2);
}

#[test]
fn diff_finds_what_breaks_an_export() {
    let schema = |name, text| definition("APIResourceSchema", name, json!({"type": "string", "description": text}));
    let export = |schemas: &[&str], verbs: &[&str]| {
        let resources =
            Value::from_iter(schemas.iter().map(|name| json!({"group": "a.io", "name": "taps", "schema": name})));
        let spec = json!({"resources": resources, "permissionClaims": [{"resource": "secrets", "verbs": verbs}]});
        object("apis.kcp.io/v1alpha2", "APIExport", "taps", json!({"spec": spec}))
    };
    let (first, second) = ("v1.taps.a.io", "v2.taps.a.io");
    let folder = Folder::new();
    folder.put("old.yaml", &[schema(first, "a"), export(&[first], &["get"])]);
    let mut selecting = export(&[first], &["get"]);
    selecting["spec"]["permissionClaims"][0]["defaultSelector"] = json!({"matchLabels": {"a": "b"}});
    for (new, status, said) in [
        ([schema(first, "a"), selecting], 0, "another defaultSelector for secrets"),
        ([schema(second, "b"), export(&[second], &["get"])], 0, "the description changed"),
        ([schema(first, "b"), export(&[first], &["get"])], 1, "give it a new name"),
        ([schema(first, "a"), export(&[], &["get"])], 1, "taps.a.io has left the export"),
        ([schema(first, "a"), export(&[second], &["get"])], 1, "names the missing schema v2.taps.a.io"),
        ([schema(second, "a"), export(&[first], &["get"])], 1, "names the missing schema v1.taps.a.io"),
        ([schema(first, "a"), export(&[first], &["get", "list"])], 1, "now claims the verbs list on secrets"),
    ] {
        folder.put("new.yaml", &new);
        let done = folder.run(&["diff", "old.yaml", "new.yaml"], "");
        assert!(done.status == status && done.out.contains(said) && done.out.lines().count() <= 2, "{said}: {done:?}");
    }
}

#[test]
fn each_export_is_compared_by_its_own_schemas() {
    let schema = |name, max| definition("APIResourceSchema", name, json!({"type": "string", "maxLength": max}));
    let export = |name, schema| {
        object("apis.kcp.io/v1alpha1", "APIExport", name, json!({"spec": {"latestResourceSchemas": [schema]}}))
    };
    let (wide, narrow) = ("v1.taps.a.io", "v2.taps.a.io");
    let tree =
        |stable, canary| [schema(wide, 9), schema(narrow, 1), export("stable", stable), export("canary", canary)];
    let folder = Folder::new();
    for (old, new, status) in
        [(&tree(wide, narrow)[..], tree(narrow, narrow), 1), (&tree(wide, wide)[..3], tree(wide, narrow), 0)]
    {
        folder.put("old.yaml", old);
        folder.put("new.yaml", &new);
        assert_eq!(folder.run(&["diff", "old.yaml", "new.yaml"], "").status, status);
    }
}
