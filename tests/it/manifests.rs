//! The rules by which manifests make workspaces.

use crate::support::fixtures::*;
use crate::support::*;

#[tokio::test]
async fn each_fault_is_reported_with_file_and_line_and_costs_only_itself() {
    let folder = fleet(&[]);
    folder.put(
        "provider/rival.yaml",
        &[
            schema("v2.widgets.example.com", "example.com", "Widget", "rivalField"),
            export("rival", &["v2.widgets.example.com", "gone"]),
        ],
    );
    let untyped = crd_of("example.com", "Loose", json!({"type": "object", "properties": {"spec": {}}}));
    let older = with(binding("zz-older", "rival"), "metadata|creationTimestamp", "2020-01-01T00:00:00Z");
    let workspaces = with(crd("tenancy.kcp.io", "Workspace", "impostor"), "spec|scope", "Cluster");
    folder.put(
        "a/more.yaml",
        &[untyped, binding("lost", "nowhere"), older, workspaces, crd("example.com", "Fine", "fineField")],
    );
    folder.write("a/broken.yaml", format!("a: 1\nb: [1,\n---\n{}\n", crd("example.com", "After", "afterField")));

    let (code, report) = folder.check();
    assert_eq!(code, 1);
    for (location, cause) in [
        ("a/broken.yaml:", "invalid YAML"),
        ("a/more.yaml:2: ", "is not structural at properties.spec.type: is required"),
        ("a/more.yaml:4: ", "there is no APIExport \"nowhere\" in root:provider"),
        ("a/binding.yaml:2: ", "conflicts with widgets.example.com of APIBinding \"zz-older\" (a/more.yaml:6)"),
        ("a/more.yaml:8: ", "conflicts with kcp's own workspaces.tenancy.kcp.io"),
        ("provider/rival.yaml:4: ", "there is no APIResourceSchema \"gone\""),
    ] {
        assert!(
            report.lines().any(|line| line.starts_with(location) && line.contains(cause)),
            "{location}{cause} is not in\n{report}"
        );
    }
    assert!(report.ends_with("6 problems in 4 workspaces\n"), "{report}");

    let document = folder.serve(&[]).await.v2("root:a").await;
    assert_consistent(&document);
    let present = ["rivalField", "fineField", "afterField", "colour", "impostor", "Loose"]
        .map(|text| document.to_string().contains(text));
    assert_eq!(present, [true, true, true, false, false, false]);
}

#[tokio::test]
async fn of_two_bindings_of_one_age_the_first_by_name_wins_and_both_beat_a_crd() {
    let folder = fleet(&[]);
    folder.put(
        "provider/rival.yaml",
        &[
            schema("v2", "example.com", "Widget", "rivalField"),
            schema("g", "example.com", "Gizmo", "gizmoField"),
            export("rival", &["v2", "g"]),
        ],
    );
    folder.put("a/0.yaml", &[crd("example.com", "Widget", "crdField"), binding("x-later", "rival")]);
    let text = folder.serve(&[]).await.v2("root:a").await.to_string();
    assert_eq!(
        ["colour", "gizmoField", "rivalField", "crdField"].map(|field| text.contains(field)),
        [true, true, false, false]
    );
}

#[tokio::test]
async fn bound_resources_in_a_status_outrank_the_export() {
    let folder = fleet(&[]);
    folder.put("provider/old.yaml", &[schema("v0.widgets.example.com", "example.com", "Widget", "oldField")]);
    let bound = json!([{"group": "example.com", "resource": "widgets", "schema": {"name": "v0.widgets.example.com", "UID": "u"}}]);
    let tenancy = with(binding("tenancy", "tenancy.kcp.io"), "spec|reference|export|path", "root");
    folder.put("a/binding.yaml", &[with(binding("widgets", "widgets"), "status|boundResources", bound), tenancy]);
    assert_eq!(folder.check().0, 0, "{}", folder.check().1);
    assert!(folder.serve(&[]).await.v2("root:a").await.to_string().contains("oldField"));
}

#[tokio::test]
async fn a_definition_in_root_replaces_an_embedded_one_everywhere() {
    let folder = fleet(&[]);
    let server = folder.serve(&[]).await;
    folder.put("own.yaml", &[crd("tenancy.kcp.io", "Workspace", "newerField")]);
    server.until("root:a", "newerField", true).await;
    assert_consistent(&server.v2("root").await);
    assert_eq!(folder.check().0, 0);
}

#[tokio::test]
async fn paths_and_cluster_names_lead_to_one_workspace() {
    let upstream = Upstream::ok().await;
    let folder = fleet(&[]);
    let workspace =
        |name, cluster| object("tenancy.kcp.io/v1alpha1", "Workspace", name, json!({"spec": {"cluster": cluster}}));
    let annotated = |object, annotations: Value| with(object, "metadata|annotations", annotations);
    let logical = object("core.kcp.io/v1alpha1", "LogicalCluster", "cluster", json!({}));
    folder.put("a/child/crd.yaml", &[crd("example.com", "Child", "childField")]);
    folder.put(
        "elsewhere/all.yaml",
        &[
            annotated(crd("example.com", "ByName", "byNameField"), json!({"kcp.io/cluster": "abc"})),
            annotated(crd("example.com", "ByPath", "byPathField"), json!({"kcp.io/path": "root:a"})),
            annotated(logical, json!({"kcp.io/cluster": "def", "kcp.io/path": "root:b"})),
        ],
    );
    let server = folder.serve(&["--upstream", &upstream.url]).await;
    let sent_as = async |workspace: &str| {
        server.get(&format!("/clusters/{workspace}/api/v1/secrets")).await.json();
        upstream.last().path.split('/').nth(2).unwrap().to_owned()
    };
    assert_eq!([sent_as("root:a").await, sent_as("root:b").await], ["root:a", "def"]);

    folder.put("names.yaml", &[workspace("a", "abc")]);
    server.until("root:a", "byNameField", true).await;
    assert_eq!(server.v2("abc").await, server.v2("root:a").await);
    assert!(["byPathField", "colour"].iter().all({
        let text = server.v2("abc").await.to_string();
        move |field| text.contains(field)
    }));
    assert_eq!([sent_as("root:a").await, sent_as("abc:child").await], ["abc", "root:a:child"]);
    assert_eq!(server.get("/clusters/abc/clusters/root:a/api").await.status, 200);

    std::fs::remove_file(folder.path("names.yaml")).unwrap();
    server.until("root:a", "byNameField", false).await;
    server.until("root:a:child", "childField", true).await;
    server.until("abc", "colour", false).await;
    assert_eq!(server.get("/clusters/abc:child/api").await.status, 403);
}

#[test]
fn an_incremental_catalog_equals_one_that_is_loaded_afresh() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let folder = fleet(&[]);
    let mut random = fastrand::Rng::with_seed(7);
    let server = runtime.block_on(folder.serve(&[]));
    let places = ["root:a", "root:b", "root:a:x", "c1", "c2", "c1:x", "root:provider"];
    for round in 0..6 {
        for _ in 0..8 {
            let place = places[random.usize(..places.len())];
            let number = random.u8(..3);
            let object = match random.u8(..5) {
                0 => binding(&format!("b{number}"), ["widgets", "more"][random.usize(..2)]),
                1 => crd("example.com", ["Widget", "Gizmo"][random.usize(..2)], &format!("f{number}")),
                2 => object(
                    "tenancy.kcp.io/v1alpha1",
                    "Workspace",
                    ["a", "x", "provider"][random.usize(..3)],
                    json!({"spec": {"cluster": format!("c{}", number + 1)}}),
                ),
                3 => export("more", &["s"]),
                _ => schema("s", "example.com", "Gizmo", &format!("g{number}")),
            };
            let place = if object["kind"] == "Workspace" { ["root", "root:a"][random.usize(..2)] } else { place };
            folder
                .put(&format!("f{}.yaml", random.u8(..10)), &[with(object, "metadata|annotations|kcp.io/path", place)]);
        }
        let state = async |server: &Specgate| {
            let mut state = vec![server.admin.get("/workspaces", &[]).await.text()];
            for place in places {
                state.push(server.get(&format!("/clusters/{place}/apis")).await.header("etag").to_owned());
            }
            state
        };
        runtime.block_on(async {
            let fresh = state(&folder.serve(&[]).await).await;
            eventually(&format!("round {round} reaches {fresh:?}"), async || state(&server).await == fresh).await;
        });
    }
}

#[tokio::test]
async fn the_kinds_of_kcps_main_branch_are_bound_from_root_and_validated() {
    let folder = Folder::new();
    let binding = |name: &str| {
        let spec = json!({"spec": {"reference": {"export": {"path": "root", "name": name}}}});
        object("apis.kcp.io/v1alpha2", "APIBinding", name, spec)
    };
    folder.put("team/bindings.yaml", &[binding("migration.kcp.io"), binding("cache.kcp.io")]);
    assert_eq!(folder.check().0, 0);
    let server = folder.serve(&[]).await;
    for kind in ["LogicalClusterMigration", "ClusterCachedResourceEndpointSlice"] {
        assert!(server.v2("root:team").await.to_string().contains(kind));
        assert!(!server.v2("root").await.to_string().contains(kind));
    }
    for (api_version, kind, spec, status) in [
        ("cache.kcp.io/v1alpha1", "ClusterCachedResource", json!({"resource": "plans"}), 0),
        ("cache.kcp.io/v1alpha1", "ClusterCachedResource", json!({"resource": "Plans"}), 1),
        (
            "migration.kcp.io/v1alpha1",
            "LogicalClusterMigration",
            json!({"logicalCluster": "a", "destinationShard": "b"}),
            0,
        ),
    ] {
        let done = folder.run(&["validate", "-"], &object(api_version, kind, "it", json!({"spec": spec})).to_string());
        assert_eq!(done.status, status, "{done:?}");
    }
}
