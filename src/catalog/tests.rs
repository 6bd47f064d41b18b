//! Objects in, workspaces out. A new case is a new row.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::PROVIDER;
use super::object::Kind;
use super::read::Reader;
use super::routing::ExportId;
use super::*;

/// An object in the cluster path `at`, or with `false` its removal.
type Step = (bool, Kind, Value);

fn object(kind: Kind, at: &str, name: &str, mut rest: Value) -> Step {
    let annotation = if at.contains(':') && !at.starts_with("system:") { "kcp.io/path" } else { "kcp.io/cluster" };
    rest["metadata"]["name"] = name.into();
    rest["metadata"]["annotations"][annotation] = at.into();
    (true, kind, rest)
}

fn removed((_, kind, object): Step) -> Step {
    (false, kind, object)
}

fn with(mut step: Step, pointer: &[&str], value: Value) -> Step {
    *pointer.iter().fold(&mut step.2, |parent, key| &mut parent[key]) = value;
    step
}

fn definition(kind: &str) -> Value {
    let names = json!({"kind": kind, "plural": format!("{}s", kind.to_lowercase())});
    let versions = json!([{"name": "v1", "served": true, "storage": true}]);
    let established = json!({"conditions": [{"type": "Established", "status": "True"}]});
    json!({"spec": {"group": "a.io", "scope": "Cluster", "names": names, "versions": versions}, "status": established})
}

fn crd(at: &str, kind: &str) -> Step {
    object(Kind::Crd, at, &kind.to_lowercase(), definition(kind))
}

fn schema(at: &str, kind: &str) -> Step {
    object(Kind::Schema, at, &kind.to_lowercase(), definition(kind))
}

fn export(at: &str, schemas: &[&str]) -> Step {
    object(Kind::Export, at, "things", json!({"spec": {"latestResourceSchemas": schemas}}))
}

fn binding(at: &str, provider: &str) -> Step {
    object(
        Kind::Binding,
        at,
        "things",
        json!({"spec": {"reference": {"export": {"path": provider, "name": "things"}}}}),
    )
}

/// A binding whose status names the bound CRD `uid`.
fn bound(at: &str, uid: &str) -> Step {
    let resources = json!([{"group": "a.io", "resource": format!("{uid}s"), "schema": {"name": "x", "UID": uid}}]);
    with(binding(at, "root:p"), &["status"], json!({"apiExportClusterName": "p", "boundResources": resources}))
}

fn cluster(name: &str, path: &str) -> Step {
    with(
        object(Kind::LogicalCluster, name, "cluster", json!({})),
        &["metadata", "annotations", "kcp.io/path"],
        path.into(),
    )
}

fn workspace(parent: &str, name: &str, cluster: &str) -> Step {
    object(Kind::Workspace, parent, name, json!({"spec": {"cluster": cluster}, "status": {"phase": "Ready"}}))
}

fn slice(at: &str, provider: &str, urls: &[&str]) -> Step {
    let endpoints: Vec<Value> = urls.iter().map(|url| json!({"url": url})).collect();
    let rest = json!({"spec": {"export": {"path": provider, "name": "things"}}, "status": {"endpoints": endpoints}});
    object(Kind::Slice, at, "things", rest)
}

fn apply(store: &mut Store, origin: Origin, reader: &Reader, (is_present, kind, json): &Step) {
    let parsed = reader.read(*kind, &json.to_string()).unwrap();
    let position = Position::Watch(ListGeneration::FIRST);
    let object = if *is_present { parsed.object.unwrap() } else { None };
    let entry = object.map(|object| Entry { kind: *kind, object, origin, position, created: parsed.created });
    store.set(origin, &parsed.key, entry);
}

fn load(source_kind: SourceKind, steps: &[Step], commit_each: bool) -> Store {
    let mut store = Store::new(source_kind);
    let origin = store.add_origin(Path::new("test").into());
    for step in steps {
        apply(&mut store, origin, &Reader::new(source_kind), step);
        if commit_each {
            store.commit(&mut drop);
        }
    }
    store.commit(&mut drop);
    store
}

/// `<path> (<cluster>): <own kinds>`, then each problem after a `!`.
fn describe(store: &mut Store, name: &str) -> String {
    let Some(workspace) = store.catalog().workspace(name) else { return "unknown".into() };
    let mut kinds: Vec<&str> = workspace.apis.set.own.iter().map(|api| api.names.kind.as_str()).collect();
    kinds.sort_unstable();
    let mut description = format!("{} ({}): {}", workspace.path, workspace.cluster, kinds.join(" "));
    for problem in store.explain(name).problems {
        description += &format!(" ! {}", problem.message);
    }
    description.trim_end().to_owned()
}

/// Each case must come out the same whether its steps are committed one by one or all at once.
fn check(source_kind: SourceKind, cases: Vec<(Vec<Step>, &str, &str)>) {
    for (steps, name, expected) in cases {
        for commit_each in [false, true] {
            let found = describe(&mut load(source_kind, &steps, commit_each), name);
            assert_eq!(found, expected, "committing each step: {commit_each}");
        }
    }
}

#[test]
fn manifests_are_resolved_as_kcps_controllers_would() {
    let provided = || vec![binding("root:a", "root:p"), export("root:p", &["ant"]), schema("root:p", "Ant")];
    let then = |more: Vec<Step>| [provided(), more].concat();
    check(
        SourceKind::Manifests,
        vec![
            (vec![], "root", "root (root):"),
            (vec![], "root:a", "unknown"),
            (provided(), "root:a", "root:a (root:a): Ant"),
            (provided(), "root:p", "root:p (root:p):"),
            (then(vec![crd("root:a", "Bee")]), "root:a", "root:a (root:a): Ant Bee"),
            (then(vec![schema("root:p", "Bee"), export("root:p", &["bee"])]), "root:a", "root:a (root:a): Bee"),
            (then(vec![removed(binding("root:a", "root:p"))]), "root:a", "unknown"),
            (then(vec![workspace("root", "a", "c1"), crd("c1", "Bee")]), "c1", "root:a (c1): Ant Bee"),
            (then(vec![workspace("root", "a", "c1"), crd("c1:b", "Bee")]), "root:a:b", "c1:b (c1:b): Bee"),
            (then(vec![workspace("root", "p", "c2")]), "root:a", "root:a (root:a): Ant"),
            (
                then(vec![removed(export("root:p", &[]))]),
                "root:a",
                "root:a (root:a):  ! APIBinding \"things\" in root:a: there is no APIExport \"things\" in root:p",
            ),
            (
                then(vec![crd("root:a", "Ant")]),
                "root:a",
                "root:a (root:a): Ant ! CustomResourceDefinition \"ant\" in root:a: ants.a.io is left out: \
                 the name \"ants\" conflicts with ants.a.io of APIBinding \"things\" (test)",
            ),
        ],
    );
}

#[test]
fn in_kcp_only_statuses_count() {
    let then = |more: Vec<Step>| [vec![cluster("c1", "root:a"), workspace("root", "a", "c1")], more].concat();
    let unavailable = with(workspace("root", "a", "c1"), &["status", "phase"], "Unavailable".into());
    let home = crate::model::path::home_cluster("alice");
    let at_home = format!("user:alice ({home}):");
    let odd_home = crate::model::path::home_cluster("alice:team");
    let at_odd_home = format!("{odd_home} ({odd_home}):");
    let failed = |condition: &str, reason: &str| json!({"conditions": [{"type": condition, "status": "False", "reason": reason, "message": "taken"}]});
    check(
        SourceKind::Kcp,
        vec![
            (then(vec![]), "root:a", "root:a (c1):"),
            (vec![crd("c1", "Ant")], "c1", "unknown"),
            (then(vec![crd("c1", "Ant")]), "c1", "root:a (c1): Ant"),
            (
                then(vec![with(crd("c1", "Ant"), &["status"], failed("NamesAccepted", "ShortNamesConflict"))]),
                "c1",
                "root:a (c1):  ! CustomResourceDefinition \"ant\" in root:a: it is not Established: ShortNamesConflict: taken",
            ),
            (
                then(vec![with(binding("c1", "p"), &["status"], failed("BindingUpToDate", "NamingConflicts"))]),
                "c1",
                "root:a (c1):  ! APIBinding \"things\" in root:a: kcp has not bound all of it: NamingConflicts: taken",
            ),
            (vec![cluster("c1", "user:someone@example.com")], "c1", "c1 (c1):"),
            (vec![cluster("c1", "")], "c1", "c1 (c1):"),
            (vec![cluster(&odd_home, "user:alice:team")], &odd_home, &at_odd_home),
            (then(vec![bound("c1", "ant"), crd("system:bound-crds", "Ant")]), "c1", "root:a (c1): Ant"),
            (
                then(vec![binding("c1", "p"), export("p", &["ant"]), schema("p", "Ant")]),
                "c1",
                "root:a (c1):  ! APIBinding \"things\" in root:a: kcp has bound no resource of APIExport \"things\" in p",
            ),
            (then(vec![unavailable.clone()]), "root:a", "unknown"),
            (then(vec![unavailable]), "c1", "root:a (c1):"),
            (then(vec![cluster("c2", "root:a"), workspace("root", "a", "c2")]), "root:a", "root:a (c2):"),
            (then(vec![removed(cluster("c1", "root:a"))]), "root:a", "unknown"),
            (vec![cluster(&home, "user:alice")], "user:alice", &at_home),
            (
                then(vec![bound("c1", "ant")]),
                "c1",
                "root:a (c1):  ! APIBinding \"things\" in root:a: ants.a.io is bound, but its definition is not there",
            ),
        ],
    );
}

#[test]
fn a_plain_cluster_ignores_kcp_annotations() {
    let steps = || vec![crd("other", "Ant")];
    check(SourceKind::Cluster, vec![(steps(), "root", "root (root): Ant"), (steps(), "other", "unknown")]);
}

#[test]
fn only_the_provider_decides_an_exports_endpoint() {
    let in_status = with(export("p", &[]), &["status"], json!({"virtualWorkspaces": [{"url": "https://status"}]}));
    const IGNORED: &str = "has no endpoint; 1 more are ignored, as no Shard has them as its virtual workspace";
    let for_all_shards = json!([{"url": "https://elsewhere", "shards": {"matchAll": true}}]);
    let foreign = || slice("tenant", "p", &["https://foreign"]);
    for (steps, expected) in [
        (vec![export("p", &[])], "has no endpoint"),
        (vec![slice("p", "", &["https://elsewhere"])], IGNORED),
        (vec![with(slice("p", "", &[]), &["status", "endpoints"], for_all_shards)], IGNORED),
        (vec![slice("p", "", &["https://own/clusters/root:mount"])], IGNORED),
        (vec![slice("p", "", &["https://own/%63lusters/root:mount"])], IGNORED),
        (vec![in_status.clone()], "https://status"),
        (vec![in_status.clone(), slice("p", "", &["https://own"])], "https://own"),
        (vec![in_status, foreign()], "https://status"),
        (vec![export("p", &[]), foreign()], "https://foreign"),
        (vec![export("p", &[]), foreign(), slice("p", "", &[])], "has no endpoint"),
        (vec![slice("p", "", &["https://one", "https://two"])], "no particular shard: https://one, https://two"),
    ] {
        let shard =
            |host: &str| object(Kind::Shard, "root", host, json!({"spec": {"baseURL": format!("https://{host}")}}));
        let shards = ["status", "own", "foreign", "one", "two"].map(shard);
        let routing = load(SourceKind::Kcp, &[&steps[..], &shards].concat(), true).catalog().routing();
        let found = match routing.endpoint(&ExportId { workspace: "p".into(), name: "things".into() }, None) {
            Ok(url) => url.to_string(),
            Err(cause) => cause.to_string(),
        };
        assert!(found.ends_with(expected), "{found}");
    }
}

#[test]
fn consumers_have_the_exports_apis_and_the_endpoint_that_showed_them() {
    let slice = super::SliceRef { name: "things".into(), is_explicit: false };
    let mut store =
        Store::for_export(ExportId { workspace: "p".into(), name: "things".into() }, "root:p".into(), slice);
    let provider = Reader { default_workspace: Ok(PROVIDER), ..Reader::new(SourceKind::Cluster) };
    let endpoint = Reader { endpoint: Some(Arc::new("https://one".parse().unwrap())), ..Reader::new(SourceKind::Kcp) };
    let origin = store.add_origin(Path::new("test").into());
    let lacks = |name: &str| format!(" ! APIExport \"things\" names APIResourceSchema \"{name}\", which is missing");
    for (reader, step, name, expected) in [
        (&provider, export("p", &["ant", "bee"]), "*", &*format!("* (*): {}{}", lacks("ant"), lacks("bee"))),
        (&provider, schema("p", "Ant"), "*", &format!("* (*): Ant{}", lacks("bee"))),
        (&provider, schema("p", "Owl"), "c1", "unknown"),
        (&endpoint, binding("c1", "p"), "c1", &format!("c1 (c1): Ant{}", lacks("bee"))),
        (&provider, schema("p", "Bee"), "c1", "c1 (c1): Ant Bee"),
        (&endpoint, binding("c2", "p"), "p", "unknown"),
        (&endpoint, removed(binding("c1", "p")), "c1", "unknown"),
    ] {
        apply(&mut store, origin, reader, &step);
        store.commit(&mut drop);
        assert_eq!(describe(&mut store, name), expected);
    }
    assert_eq!(store.catalog().workspace("c2").unwrap().apis.bindings[0].endpoint, endpoint.endpoint);
}

#[test]
fn the_index_of_consumers_gives_what_a_pass_over_every_workspace_does() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut store = Store::new(SourceKind::Manifests);
    let origin = store.add_origin(Path::new("test").into());
    let mut steps = Vec::new();
    for _ in 0..300 {
        let provider = random.choice(["p", "q"]).unwrap();
        let at = format!("root:{provider}");
        let step = match random.u8(..6) {
            0 => export(&at, &["ant", "bee"][random.usize(..2)..]),
            1 => schema(&at, random.choice(["Ant", "Bee"]).unwrap()),
            2 => workspace("root", provider, &format!("c{provider}")),
            _ => binding(&format!("root:w{}", random.u8(..4)), &at),
        };
        steps.push(if random.u8(..4) == 0 { removed(step) } else { step });
        apply(&mut store, origin, &Reader::new(SourceKind::Manifests), steps.last().unwrap());
        store.commit(&mut drop);

        let mut at_once = load(SourceKind::Manifests, &steps, false);
        let all = store.catalog().page("", usize::MAX);
        for workspace in &all {
            assert_eq!(describe(&mut store, &workspace.path), describe(&mut at_once, &workspace.path));
        }
        for provider in ["root:p", "root:q"] {
            let export = store.catalog().export_id(provider, "things");
            let indexed = store.catalog().page_of_consumers(&export, "", usize::MAX);
            let passed = all.iter().filter(|workspace| workspace.binds(&export));
            assert!(indexed.iter().map(|it| &it.path).eq(passed.map(|it| &it.path)));
            assert_eq!(store.catalog().exports.consumer_count(&export), indexed.len());
            assert_eq!(
                store.catalog().endpoint_sets.get(&export).gap,
                at_once.catalog().endpoint_sets.get(&export).gap
            );
        }
        let exports = |store: &Store| {
            Vec::from_iter(store.catalog().exports.page(None, 9).iter().map(|it| (it.id.clone(), it.revisions.clone())))
        };
        assert_eq!(exports(&store), exports(&at_once));
    }
}

#[test]
fn routing_is_rebuilt_only_for_the_workspaces_that_it_depends_on() {
    let ids = |store: &Store| {
        let mut ids = Vec::from_iter(store.catalog().routing().exports.keys().cloned());
        ids.sort();
        ids
    };
    let mut random = fastrand::Rng::with_seed(24);
    let start = [slice("p", "root:a:b", &["https://a.test"]), slice("q", "root:c", &["https://a.test"])];
    for _ in 0..100 {
        let mut steps = start.to_vec();
        for _ in 0..8 {
            let [parent, name, cluster] =
                [["root", "p", "q"], ["a", "b", "c"], ["p", "q", "r"]].map(|it| it[random.usize(..3)]);
            let step = workspace(parent, name, cluster);
            steps.push(if random.u8(..3) == 0 { removed(step) } else { step });
        }
        assert_eq!(ids(&load(SourceKind::Kcp, &steps, true)), ids(&load(SourceKind::Kcp, &steps, false)));
    }
    let mut store = load(SourceKind::Kcp, &start, false);
    let (origin, changes) = (store.add_origin(Path::new("more").into()), store.catalog().routing_changes());
    for (name, is_used) in [("unrelated", false), ("c", true)] {
        apply(&mut store, origin, &Reader::new(SourceKind::Kcp), &workspace("root", name, "q"));
        store.commit(&mut drop);
        assert_eq!(changes.has_changed().unwrap(), is_used);
    }
}

#[test]
fn a_new_list_removes_the_objects_that_it_lacks() {
    let mut store = Store::new(SourceKind::Cluster);
    let [swept, other] = ["swept", "other"].map(|name| store.add_origin(Path::new(name).into()));
    apply(&mut store, swept, &Reader::new(SourceKind::Cluster), &crd("root", "Ant"));
    apply(&mut store, other, &Reader::new(SourceKind::Cluster), &crd("root", "Bee"));
    for (generation, expected) in
        [(ListGeneration::FIRST, "root (root): Ant Bee"), (ListGeneration::FIRST.next(), "root (root): Bee")]
    {
        store.sweep(swept, generation);
        store.commit(&mut drop);
        assert_eq!(describe(&mut store, "root"), expected);
    }
}

#[test]
fn an_entry_is_three_words_as_there_are_millions() {
    assert_eq!(size_of::<Entry>(), 24);
}
