//! `specgate diff`

use crate::support::fixtures::*;
use crate::support::*;

#[test]
fn the_status_tells_a_breaking_change_from_not_being_able_to_compare() {
    let folder = Folder::new();
    folder.put("old/bases/a.yaml", &[crd("example.com", "Widget", "size")]);
    folder.put("renamed/a.yaml", &[crd("example.com", "Widget", "colour")]);
    folder.put("more/a.yaml", &[schema("v1", "example.com", "Widget", "size"), crd("example.com", "Gadget", "size")]);
    folder.put("copies/a.yaml", &[crd("example.com", "Widget", "size")]);
    folder.put("copies/b.yaml", &[crd("example.com", "Widget", "colour")]);
    let revisions =
        [("v9", "colour"), ("v10", "size")].map(|(name, field)| schema(name, "example.com", "Widget", field));
    folder.put("revisions/a.yaml", &revisions);
    folder.write("empty/README.md", "");
    folder.write("broken/a.yaml", "a: [");
    for (new, status, said) in [
        ("old", 0, "0 changes"),
        ("more", 0, "safe: example.com/v1 Gadget: the resource was added\n1 change:"),
        ("renamed", 1, "size: the field was removed\nsafe: example.com/v1 Widget "),
        ("revisions", 0, "0 changes"),
        ("copies", 2, "differing copies"),
        ("empty", 2, "empty has no API"),
        ("broken", 2, "not all of broken can be read"),
        ("git:main", 2, "git:REF:PATH"),
    ] {
        let done = folder.run(&["diff", "old", new], "");
        assert!(done.status == status && (done.out.clone() + &done.errors).contains(said), "{new}: {done:?}");
    }
    let report: Value =
        serde_json::from_str(&folder.run(&["diff", "old", "renamed", "--output=json"], "").out).unwrap();
    assert_eq!((&report["changes"][0]["grade"], &report["summary"]["safe"]), (&json!("breaking"), &json!(1)));
}

#[test]
fn two_trees_of_workspaces_tell_who_has_a_changed_api() {
    let folder = Folder::new();
    for (side, field) in [("old", "size"), ("new", "colour")] {
        let offered = [schema("v1", "example.com", "Widget", field), export("widgets", &["v1"])];
        folder.put(&format!("{side}/provider/api.yaml"), &offered);
        folder.put(&format!("{side}/other/crd.yaml"), &[crd("example.com", "Widget", "size")]);
        for tenant in ["a", "b", "c", "d"] {
            folder.put(&format!("{side}/{tenant}/binding.yaml"), &[binding("widgets", "widgets")]);
        }
    }
    let done = folder.run(&["diff", "old", "new"], "");
    assert_eq!(done.out.lines().count(), 2, "{done:?}");
    assert!(
        done.out.contains("size: the field was removed (in 4 workspaces: root:a, root:b, root:c, ...)\n"),
        "{done:?}"
    );
    assert_eq!(folder.run(&["diff", "old", "new", "--workspace=root:other"], "").status, 0);
    assert_eq!(folder.run(&["diff", "old", "new", "--apiexport=widgets"], "").status, 1);
}

#[tokio::test]
async fn a_side_can_be_a_server() {
    let folder = Folder::new();
    folder.put("old/a.yaml", &[crd("example.com", "Widget", "size")]);
    folder.put("new/a.yaml", &[crd("example.com", "Widget", "colour")]);
    let server = Specgate::start(&["--manifests", &folder.path("old")]).await;
    let kubeconfig = folder.kubeconfig(&format!("http://{}/clusters/root", server.address), json!({}));
    let against = |new| folder.run(&["diff", "kube:", new, "--kubeconfig", &kubeconfig], "");
    assert_eq!(against("old").errors, "0 changes: 0 breaking, 0 warnings, 0 safe\n");
    assert_eq!(against("new").out, folder.run(&["diff", "old", "new"], "").out);
}
