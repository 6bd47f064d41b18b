//! `specgate validate` on a GitOps repository: releases, updates, stored objects, and what is not an object.

use std::process::Command;

use crate::support::fixtures::*;
use crate::support::*;

fn deployment(app: &str) -> Value {
    let labels = json!({"app": app});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    object(
        "apps/v1",
        "Deployment",
        "shop",
        json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
    )
}

fn patch() -> Value {
    object("apps/v1", "Deployment", "shop", json!({"spec": {"replicas": 4}}))
}

fn widget(spec: Value) -> Value {
    object("example.com/v1", "Widget", "a", json!({"spec": spec}))
}

fn in_cluster(object: Value, cluster: &str) -> Value {
    with(object, "metadata|annotations", json!({"kcp.io/cluster": cluster}))
}

/// A folder with `crd.yaml`, whose Widgets have these fields in `spec`.
fn with_crd(fields: Value) -> Folder {
    let status = json!({"type": "object", "properties": {"phase": {"type": "string", "enum": ["Ready"]}}});
    let root =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}, "status": status}});
    let crd = with(crd_of("example.com", "Widget", root), "spec|versions|0|subresources", json!({"status": {}}));
    let folder = Folder::new();
    folder.put("crd.yaml", &[crd]);
    folder
}

#[test]
fn the_release_decides_ranges_formats_and_kinds() {
    let int32 = json!({"type": "integer", "format": "int32"});
    let folder = with_crd(json!({
        "count": int32,
        "wide": with(int32.clone(), "maximum", json!(1_u64 << 32)),
        "host": {"type": "string", "format": "k8s-short-name"},
    }));
    let policy = object(
        "admissionregistration.k8s.io/v1",
        "MutatingAdmissionPolicyBinding",
        "a",
        json!({"spec": {"policyName": "a"}}),
    );
    for (object, statuses) in [
        (widget(json!({"count": 1_u64 << 31})), [0, 0, 1]),
        (widget(json!({"wide": 1})), [0, 0, 1]),
        (widget(json!({"host": "a.b"})), [0, 1, 1]),
        (policy, [1, 1, 0]),
    ] {
        let status = |flags: &[&str]| {
            folder.run(&[&["validate", "--schemas=crd.yaml", "-"], flags].concat(), &object.to_string()).status
        };
        assert_eq!(
            [status(&["--kubernetes-version=1.34"]), status(&["--kubernetes-version=v1.35.2"]), status(&[])],
            statuses,
            "{object}"
        );
    }
    let done = folder.run(&["validate", "--kubernetes-version=1.30", "crd.yaml"], "");
    assert!(done.status == 2 && done.errors.contains("from 1.33 to 1.37"), "{done:?}");
    let removed = with(deployment("a"), "apiVersion", json!("apps/v1beta2")).to_string();
    let done = folder.run(&["validate", "--ignore-missing-schemas", "-"], &removed);
    assert!(done.status == 1 && done.out.contains("use apps/v1"), "{done:?}");
    let exported = |release| folder.run(&["export", "--builtins=kubernetes", "--kubernetes-version", release], "").out;
    assert!(exported("1.34").contains("resourceclaims") && !exported("1.33").contains("resourceclaims"));
}

#[test]
fn a_stored_objects_status_is_checked_and_its_tenant_is_named() {
    let folder = with_crd(json!({}));
    let manifest = in_cluster(with(widget(json!({})), "status", json!({"phase": "Old"})), "acme");
    let stored = with(manifest.clone(), "metadata|resourceVersion", json!("7"));
    let run = |object: &Value, format| {
        folder.run(&["validate", "--schemas=crd.yaml", "--output", format, "-"], &object.to_string())
    };
    assert_eq!(run(&manifest, "text").status, 0);
    assert_eq!(
        run(&stored, "text").out,
        "-:1: Widget \"a\" in cluster \"acme\": status.phase: \"Old\" is not one of \"Ready\"\n"
    );
    assert!(run(&stored, "json").out.contains("\"cluster\":\"acme\""));
}

#[test]
fn an_update_runs_transition_rules_and_may_keep_an_invalid_value() {
    let rule = json!([{"rule": "self >= oldSelf", "messageExpression": "'was ' + string(oldSelf)"}]);
    let folder = with_crd(
        json!({"size": {"type": "integer", "x-kubernetes-validations": rule}, "name": {"type": "string", "maxLength": 2}}),
    );
    let old = |size, cluster| in_cluster(widget(json!({"size": size, "name": "long"})), cluster);
    folder.put("old.yaml", &[old(5, "acme"), old(1, "globex")]);
    for (new, status, said) in [
        (old(4, "acme"), 1, "spec.size: was 5"),
        (old(4, "globex"), 0, "1 update"),
        (with(old(5, "acme"), "spec|name", json!("longer")), 1, "at most 2"),
        (old(9, "initech"), 1, "0 updates"),
        (widget(json!({"size": 0})), 0, "--old has several differing objects"),
    ] {
        let done = folder.run(&["validate", "--schemas=crd.yaml", "--old=old.yaml", "-"], &new.to_string());
        assert!(done.status == status && (done.out.clone() + &done.errors).contains(said), "{new}: {done:?}");
    }
    folder.write("broken.yaml", "kind: [");
    let done = folder.run(&["validate", "--old=broken.yaml", "crd.yaml"], "");
    assert!(done.status == 2 && done.errors.contains("not all of --old can be read: broken.yaml:1"), "{done:?}");
}

#[test]
fn each_overlay_is_compared_with_its_own_file_in_git_and_patches_are_skipped() {
    let folder = Folder::new();
    folder.put("deploy/a/shop.yaml", &[deployment("a")]);
    folder.put("deploy/b/shop.yaml", &[deployment("b")]);
    folder.put("deploy/patches/more.yaml", &[patch(), patch()]);
    folder.write("deploy/b/kustomization.yaml", "resources: [shop.yaml]\npatches: [{path: ../patches/more.yaml}]");
    let git = ["init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm first"];
    for arguments in git {
        assert!(
            Command::new("git").args(arguments.split(' ')).current_dir(folder.path("")).status().unwrap().success()
        );
    }
    folder.put("deploy/b/shop.yaml", &[deployment("a")]);
    let done = folder.run(&["validate", "--old=git:HEAD:deploy", "--output=github", "./deploy"], "");
    let annotation = "::error file=deploy/b/shop.yaml,line=2::Deployment \"shop\": spec.selector.matchLabels.app: cannot be changed, and was \"b\"\n";
    assert_eq!((done.status, done.out.as_str()), (1, annotation));
    assert!(
        done.errors.matches("a kustomize patch or plugin is skipped").count() == 1 && done.errors.contains("2 updates"),
        "{done:?}"
    );
    folder.put("deploy/c/shop.yaml", &[deployment("c")]);
    folder.put("other/shop.yaml", &[deployment("c")]);
    for (arguments, status, said) in [
        ("--old=git:HEAD:deploy deploy/b/shop.yaml", 1, "1 update"),
        ("--old=git:HEAD:deploy/a deploy/a deploy/a", 0, "2 updates"),
        ("--old=git:HEAD:deploy deploy/c", 0, "0 updates"),
        ("--old=git:HEAD:other other", 0, "there is no other in HEAD, so"),
        ("--old=git:HEAD:misspelt other", 2, "there is no misspelt in HEAD"),
    ] {
        let done = folder.run(&[&["validate"], &Vec::from_iter(arguments.split(' '))[..]].concat(), "");
        assert!(done.status == status && (done.out.clone() + &done.errors).contains(said), "{arguments}: {done:?}");
    }
    std::fs::rename(folder.path("deploy/a"), folder.path("moved")).unwrap();
    let done = folder.run(&["validate", "--old=git:HEAD:deploy", "deploy/c"], "");
    assert!(done.status == 1 && done.out.contains("was \"a\""), "{done:?}");
}

#[test]
fn a_manifest_removes_only_the_fields_that_were_applied() {
    let folder = Folder::new();
    let pod = |spec| object("v1", "Pod", "a", json!({"spec": spec}));
    let app = json!({"name": "app", "image": "app:1"});
    let manifest = pod(json!({"containers": [app]}));
    let full = pod(json!({"containers": [{"name": "proxy", "image": "proxy:1"}, app], "priorityClassName": "low"}));
    let stored = with(full.clone(), "metadata|resourceVersion", json!("1"));
    for (applied, status) in [(json!(""), 0), (json!(manifest.to_string()), 0), (json!(full.to_string()), 1)] {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
        folder.put("old.yaml", &[with(stored.clone(), "metadata|annotations", annotations)]);
        let done = folder.run(&["validate", "--old=old.yaml", "-"], &manifest.to_string());
        assert_eq!(done.status, status, "{applied}: {done:?}");
    }
}

#[test]
fn a_patch_or_plugin_hides_no_resource() {
    let folder = Folder::new();
    folder.put("base/bad.yaml", &[patch()]);
    folder.write("base/kustomization.yaml", "resources: [bad.yaml]");
    for inline in [
        "patches: [{patch: '[]'}]",
        "patches: [{path: .}]",
        "generators: [../base]",
        "transformers: ['kind: A', '', {kind: A}]",
    ] {
        folder.write("overlay/kustomization.yaml", format!("resources: [../base]\n{inline}"));
        let done = folder.run(&["validate", "."], "");
        assert!(done.status == 1 && done.out.contains("bad.yaml"), "{inline}: {done:?}");
    }
}

#[test]
fn patches_encrypted_files_and_excluded_files_are_not_validated() {
    let folder = Folder::new();
    folder.put("app/patches/more.yaml", &[patch()]);
    folder.write(
        "app/kustomization.yaml",
        "patchesStrategicMerge: [patches/more.yaml]\ntransformers: [labels.yaml, more]",
    );
    folder.write("app/more/kustomization.yaml", "resources: [prefix.yaml]");
    folder.put("app/more/prefix.yaml", &[object("builtin", "PrefixSuffixTransformer", "a", json!({}))]);
    folder.put("app/labels.yaml", &[object("builtin", "LabelTransformer", "a", json!({}))]);
    folder.put(
        "app/secret.yaml",
        &[object("v1", "Secret", "a", json!({"data": {"a": "ENC[x]"}, "sops": {"mac": "ENC[y]"}}))],
    );
    folder.put("app/tests/data/a,b%\n::x.yaml", &[patch()]);
    for (arguments, status) in [
        ("app", 1),
        ("app/patches/more.yaml app/secret.yaml", 0),
        ("app --exclude tests", 0),
        ("app/secret.yaml app/tests/data --exclude tests", 0),
        ("app --exclude ./app/tests/", 0),
        ("app --exclude **/data/*.yaml", 0),
        ("app --exclude data/*.json", 1),
        ("app/tests --exclude *.yaml", 2),
        ("app --exclude [", 2),
    ] {
        let done = folder.run(&[&["validate"], &Vec::from_iter(arguments.split(' '))[..]].concat(), "");
        assert_eq!(done.status, status, "{arguments}: {done:?}");
    }
    let done = folder.run(&["validate", "-ogithub", "app"], "");
    assert!(done.out.lines().all(|line| line.starts_with("::error file=app/tests/data/a%2Cb%25")), "{done:?}");
    assert!(done.errors.contains("app/secret.yaml: note: what SOPS has encrypted is skipped"), "{done:?}");
}
