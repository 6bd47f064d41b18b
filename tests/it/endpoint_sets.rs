//! `*` covers every consumer, or it is a 503 that names the cause.

use crate::support::fixtures::*;
use crate::support::kcp::{naming_conflict, status};
use crate::support::*;

const EXPORT: &str = "/services/apiexport/cprovider/widgets";
const BINDINGS: &str = "/apis/apis.kcp.io/v1alpha1/apibindings";
const SLICES: &str = "apiexportendpointslices";

async fn list(server: &Specgate) -> Answer {
    server.get_as("provider", &format!("{EXPORT}/clusters/*{BINDINGS}")).await
}

fn clusters_in(list: &Answer) -> Vec<String> {
    let cluster_of = |item: &Value| item["metadata"]["annotations"]["kcp.io/cluster"].as_str().unwrap().to_owned();
    let mut clusters: Vec<String> = list.json()["items"].as_array().unwrap().iter().map(cluster_of).collect();
    clusters.sort();
    clusters
}

async fn until_listed(server: &Specgate, expected: &[&str]) {
    eventually("the consumers are listed", async || {
        let list = list(server).await;
        list.status == 200 && clusters_in(&list) == expected
    })
    .await;
}

/// Until then, any list must have both consumers.
async fn until_refused(server: &Specgate, cause: &str) {
    eventually(cause, async || {
        let list = list(server).await;
        assert!(list.status == 503 || clusters_in(&list) == ["ca", "cb"], "{}", list.text());
        list.status == 503 && list.text().contains(cause)
    })
    .await;
    let watch = server.get_as("provider", &format!("{EXPORT}/clusters/*{BINDINGS}?watch=1")).await;
    watch.assert_status(503, &[cause]);
    assert!(server.admin.get("/exports", &[]).await.text().contains(cause));
}

async fn version(server: &Specgate) -> String {
    list(server).await.json()["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
}

async fn watch(server: &Specgate, version: &str) -> Stream {
    let path = format!("{EXPORT}/clusters/*{BINDINGS}?watch=1&resourceVersion={version}");
    server.client().open("GET", &path, &[("authorization", "Bearer provider")], "").await.unwrap()
}

/// The watch must end with an error of this code, and have no deletion before it.
async fn assert_ends_with(watch: Stream, code: u16) {
    let events = watch.collect().await.unwrap().text();
    let last: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    assert!(last["type"] == "ERROR" && last["object"]["code"] == code && !events.contains("DELETED"), "{events}");
}

fn slice_of(kcp: &Kcp, shards: &[&str]) -> Value {
    let urls: Vec<String> = shards.iter().map(|shard| kcp.endpoint(shard)).collect();
    slice("widgets", &Vec::from_iter(urls.iter().map(String::as_str)))
}

/// What kcp makes of a slice whose Partition is deleted.
fn without_partition() -> Value {
    let condition = json!({"type": "PartitionValid", "status": "False", "reason": "PartitionInvalidReference"});
    with(with(slice("widgets", &[]), "status|conditions", json!([condition])), "spec|partition", "gone")
}

fn shard(name: &str, spec: Value) -> Value {
    object("core.kcp.io/v1alpha1", "Shard", name, json!({"spec": spec}))
}

async fn by_export(kcp: &Kcp) -> Specgate {
    let kubeconfig = kcp.kubeconfig("front/clusters/root:provider", "provider");
    Specgate::start(&["--kubeconfig", &kubeconfig, "--apiexport-ref=widgets"]).await
}

/// Fails specgate's own lists and watches of paths that have all of `parts`.
fn fail_reads(kcp: &Kcp, parts: &'static [&'static str], code: u16) {
    kcp.set_fault(move |seen| parts.iter().all(|part| seen.path.contains(part)).then(|| status(code, "broken")));
    kcp.state().objects.expire_watches();
}

#[tokio::test]
async fn a_mirror_needs_no_slice() {
    let kcp = Kcp::start().await;
    let partitioned = with(slice_of(&kcp, &["root"]), "spec|partition", "west");
    for slice in [None, Some(without_partition()), Some(partitioned)] {
        match slice {
            Some(slice) => kcp.put("cprovider", slice),
            None => kcp.delete("cprovider", SLICES, "widgets-slice"),
        }
        let server = kcp.mirror(&[]).await;
        assert_eq!(clusters_in(&list(&server).await), ["ca", "cb"]);
        assert_eq!(clusters_in(&server.get_as("provider", &format!("{EXPORT}/clusters/cb{BINDINGS}")).await), ["cb"]);
    }
}

#[tokio::test]
async fn a_mirror_follows_consumers_and_a_shards_new_url() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&[]).await;
    let open = watch(&server, &version(&server).await).await;
    let moved = json!({"baseURL": kcp.url("second"), "virtualWorkspaceURL": kcp.url("second/moved")});
    kcp.put("root", shard("second", moved));
    assert_ends_with(open, 410).await;
    assert_eq!(clusters_in(&list(&server).await), ["ca", "cb"]);
    assert!(kcp.server.seen().iter().any(|seen| seen.path.starts_with("/second/moved/services/")));

    kcp.delete("ca", "apibindings", "widgets");
    kcp.delete("cb", "apibindings", "widgets");
    eventually("no endpoint", async || !server.admin.get("/exports", &[]).await.text().contains("http://")).await;
    let widgets = format!("{EXPORT}/clusters/*/apis/example.com/v1/widgets");
    assert!(clusters_in(&server.get_as("provider", &widgets).await).is_empty());
    let headers = [("authorization", "Bearer provider")];
    let open = server.client().open("GET", &format!("{widgets}?watch=1"), &headers, "").await.unwrap();
    kcp.bind_widgets("cb");
    assert_ends_with(open, 410).await;
    assert_eq!(clusters_in(&list(&server).await), ["cb"]);
}

#[tokio::test]
async fn a_mirror_that_starts_without_a_shard_refuses_what_may_be_there() {
    let kcp = Kcp::start().await;
    fail_reads(&kcp, &["/second/"], 500);
    let server = kcp.mirror(&["--route=endpoint-slice"]).await;
    let cause = "has not loaded";
    until_refused(&server, cause).await;
    for path in [&format!("{EXPORT}/clusters/cb"), &format!("{EXPORT}/clusters/root:b")] {
        server.get_as("provider", &format!("{path}{BINDINGS}")).await.assert_status(503, &[cause, "second"]);
        server.get_as("a", &format!("{path}{BINDINGS}")).await.assert_status(403, &["not permitted"]);
    }
    server.get_as("provider", "/clusters/cb/apis/example.com/v1/widgets").await.assert_status(503, &["every shard"]);
    assert_eq!(clusters_in(&server.get_as("provider", &format!("{EXPORT}/clusters/ca{BINDINGS}")).await), ["ca"]);

    kcp.put("cb", export("things", &[]));
    let on_that_shard = format!("/services/apiexport/cb/things/clusters/*{BINDINGS}");
    server.get_as("b", &on_that_shard).await.assert_status(503, &[cause]);
    kcp.clear_fault();
    until_listed(&server, &["ca", "cb"]).await;
}

#[tokio::test]
async fn a_mirror_refuses_while_it_cannot_tell_which_shards_have_consumers() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&[]).await;
    let open = watch(&server, &version(&server).await).await;
    kcp.put("root", shard("third", json!({"baseURL": "no URL"})));
    until_refused(&server, "is left out").await;
    assert_ends_with(open, 503).await;
    kcp.delete("root", "shards", "third");
    until_listed(&server, &["ca", "cb"]).await;

    fail_reads(&kcp, &["/shards"], 500);
    until_refused(&server, "the Shards cannot be read").await;
    kcp.clear_fault();
    kcp.delete("root", "shards", "second");
    until_refused(&server, "on no Shard").await;
    kcp.delete("cb", "apibindings", "widgets");
    kcp.delete("root", "workspaces", "b");
    until_listed(&server, &["ca"]).await;
}

#[tokio::test]
async fn a_shard_that_a_mirror_cannot_read_matters_unless_it_is_asked_anyway() {
    let kcp = Kcp::start().await;
    let server = kcp.mirror(&[]).await;
    let is_stale = async || server.metric("source_staleness_seconds{feed=\"APIBindings of shard second\"}").await > 0.0;
    fail_reads(&kcp, &["/second/clusters/*", "apibindings"], 500);
    eventually("the shard is stale", is_stale).await;
    assert_eq!(clusters_in(&list(&server).await), ["ca", "cb"]);

    kcp.clear_fault();
    kcp.delete("cb", "apibindings", "widgets");
    eventually("one endpoint", async || !server.admin.get("/exports", &[]).await.text().contains("/second/")).await;
    fail_reads(&kcp, &["/second/clusters/*", "apibindings"], 500);
    eventually("the refusal", async || list(&server).await.status == 503).await;
    kcp.bind_widgets("cb");
    until_refused(&server, "cannot be read").await;
    kcp.clear_fault();
    until_listed(&server, &["ca", "cb"]).await;
}

#[tokio::test]
async fn a_migration_never_shows_as_a_deletion() {
    for is_mirror in [true, false] {
        let kcp = Kcp::start().await;
        kcp.add_workspace("c", "root");
        kcp.bind_widgets("cc");
        let server = if is_mirror { kcp.mirror(&[]).await } else { kcp.one_export(&[]).await };
        let before = version(&server).await;
        let open = watch(&server, &before).await;
        let originals = kcp.copy_cluster("cc", "second");
        assert_ends_with(open, 410).await;
        list(&server).await.assert_status(503, &["cc is migrating"]);
        originals.into_iter().for_each(|key| kcp.state().objects.delete(key));
        until_listed(&server, &["ca", "cb", "cc"]).await;
        assert_ends_with(watch(&server, &before).await, 410).await;
        let answer = server.get_as("provider", &format!("{EXPORT}/clusters/cc/api/v1/configmaps")).await.json();
        assert!(answer["answered"].as_str().unwrap().starts_with("/second/"));
    }
}

#[tokio::test]
async fn one_export_refuses_while_its_slice_says_nothing_certain() {
    let kcp = Kcp::start().await;
    let server = kcp.one_export(&[]).await;
    let open = watch(&server, &version(&server).await).await;
    kcp.delete("cprovider", SLICES, "widgets-slice");
    until_refused(&server, "there is no APIExportEndpointSlice").await;
    assert_ends_with(open, 503).await;
    assert_eq!(clusters_in(&server.get_as("provider", &format!("/clusters/cb{BINDINGS}")).await), ["cb"]);
    server.get_as("provider", &format!("{EXPORT}/clusters/cnew{BINDINGS}")).await.assert_status(503, &["there is no"]);

    // kcp makes it again: with no status, then valid and empty, and then each shard adds its URL.
    for (slice, cause) in [
        (with(slice("widgets", &[]), "status", json!({})), "has not filled in"),
        (slice_of(&kcp, &[]), "/root/services"),
        (slice_of(&kcp, &["root"]), "/second/services"),
        (without_partition(), "PartitionInvalidReference"),
        (slice("widgets", &["no URL"]), "cannot read it"),
    ] {
        kcp.put("cprovider", slice);
        until_refused(&server, cause).await;
    }
    kcp.set_endpoints(&["root", "second"]);
    until_listed(&server, &["ca", "cb"]).await;
    fail_reads(&kcp, &[SLICES], 403);
    until_refused(&server, "cannot read the APIExportEndpointSlice: 403").await;
    kcp.clear_fault();
    kcp.set_endpoints(&[]);
    until_listed(&server, &[]).await;
}

#[tokio::test]
async fn one_export_does_not_wait_for_an_endpoint_that_has_lost_its_consumers_or_changed_its_url() {
    let kcp = Kcp::start().await;
    let server = kcp.one_export(&[]).await;
    kcp.delete("cprovider", SLICES, "widgets-slice");
    until_refused(&server, "there is no").await;
    kcp.delete("ca", "apibindings", "widgets");
    kcp.set_endpoints(&["second/moved"]);
    until_listed(&server, &["cb"]).await;
}

#[tokio::test]
async fn a_partition_counts_only_if_the_operator_named_its_slice() {
    let kcp = Kcp::start().await;
    let partitioned = with(slice_of(&kcp, &["root"]), "spec|partition", "west");
    kcp.put("cprovider", with(partitioned.clone(), "metadata|name", "widgets"));
    kcp.put("cprovider", partitioned);
    assert_eq!(clusters_in(&list(&kcp.one_export(&[]).await).await), ["ca"]);
    until_refused(&by_export(&kcp).await, "--apiexportendpointslice-ref").await;
}

#[tokio::test]
async fn an_exports_status_stands_in_for_its_slice_only_if_it_has_endpoints() {
    let kcp = Kcp::start().await;
    kcp.put("cprovider", with(slice_of(&kcp, &["root", "second"]), "metadata|name", "widgets"));
    fail_reads(&kcp, &[SLICES], 403);
    let server = by_export(&kcp).await;
    until_refused(&server, "cannot read the APIExportEndpointSlice: 403").await;
    kcp.clear_fault();
    until_listed(&server, &["ca", "cb"]).await;

    fail_reads(&kcp, &[SLICES], 403);
    let urls = json!([{"url": kcp.endpoint("root")}, {"url": kcp.endpoint("second")}]);
    kcp.put("cprovider", with(export("widgets", &["colour.widgets"]), "status|virtualWorkspaces", urls));
    assert_eq!(clusters_in(&list(&by_export(&kcp).await).await), ["ca", "cb"]);
}

#[tokio::test]
async fn one_export_calls_nobody_a_stranger_while_an_endpoint_has_not_shown_its_consumers() {
    let kcp = Kcp::start().await;
    kcp.set_endpoints(&["root"]);
    let server = kcp.one_export(&[]).await;
    let path = format!("{EXPORT}/clusters/cb{BINDINGS}");
    server.get_as("provider", &path).await.assert_status(403, &[]);
    fail_reads(&kcp, &["/second/", "apibindings"], 500);
    kcp.set_endpoints(&["root", "second"]);
    eventually("the refusal", async || server.get_as("provider", &path).await.status == 503).await;
    server.get_as("provider", "/clusters/cb/openapi/v2").await.assert_status(503, &[&kcp.endpoint("second")]);
}

#[tokio::test]
async fn manifests_refuse_where_they_show_that_their_slices_are_short() {
    let listed = slice("widgets", &["http://127.0.0.1:1/west"]);
    let on_east = json!({"metadata": {"annotations": {"core.kcp.io/shard": "east"}}});
    for (slices, cause) in [
        (vec![], "has no APIExportEndpointSlice"),
        (vec![without_partition()], "PartitionInvalidReference"),
        (vec![with(listed.clone(), "spec|partition", "west")], "has a Partition"),
        (vec![listed, shard("east", json!({"baseURL": "http://127.0.0.1:1/east"}))], "no endpoint for shard \"east\""),
    ] {
        let folder = fleet(&[]);
        folder.put("provider/slice.yaml", &slices);
        folder.put("a/cluster.yaml", &[object("core.kcp.io/v1alpha1", "LogicalCluster", "cluster", on_east.clone())]);
        folder.serve(&[]).await.get(ALL_WIDGETS).await.assert_status(503, &[cause]);
    }
}

#[tokio::test]
async fn on_demand_refuses_to_pass_one_shards_list_off_as_all() {
    let kcp = Kcp::start().await;
    let server = kcp.on_demand(&[]).await;
    list(&server).await.assert_status(503, &["several shards", &kcp.endpoint("second")]);
    let host = kcp.server.address.to_string();
    let from_slice = [("authorization", "Bearer provider"), ("x-forwarded-host", &host)];
    server.client().get(&format!("{EXPORT}/clusters/*{BINDINGS}"), &from_slice).await.json();
    kcp.set_endpoints(&["root"]);
    list(&server).await.json();
    kcp.put("cprovider", without_partition());
    list(&server).await.assert_status(503, &["no valid APIExportEndpointSlice"]);
    kcp.delete("cprovider", SLICES, "widgets-slice");
    list(&server).await.assert_status(503, &["no valid APIExportEndpointSlice"]);
    let in_status = json!([{"url": kcp.endpoint("root")}]);
    kcp.put("cprovider", with(export("widgets", &["colour.widgets"]), "status|virtualWorkspaces", in_status));
    list(&server).await.json();
}

#[tokio::test]
async fn a_shard_is_not_asked_for_a_resource_that_kcp_has_refused_to_all_its_consumers() {
    for is_mirror in [true, false] {
        let kcp = Kcp::start().await;
        kcp.put("cb", with(binding("widgets", "widgets"), "status", naming_conflict()));
        kcp.set_fault(|seen| match seen.path.split_once("/clusters/*/apis/example.com/v1/widgets")? {
            (endpoint, _) if endpoint.starts_with("/second/") => Some(status(404, "no such resource")),
            (_, "") => Some(reply(200, json!({"items": [{}], "metadata": {"resourceVersion": "1"}}))),
            _ => {
                let (sender, watch) = streamed();
                std::mem::forget(sender);
                Some(Some(watch))
            }
        });
        let server = if is_mirror { kcp.mirror(&[]).await } else { kcp.one_export(&[]).await };
        let widgets = format!("{EXPORT}/clusters/*/apis/example.com/v1/widgets");
        assert_eq!(server.get_as("provider", &widgets).await.json()["items"], json!([{}]));
        assert_eq!(clusters_in(&list(&server).await), ["ca", "cb"]);
        let headers = [("authorization", "Bearer provider")];
        let open = server.client().open("GET", &format!("{widgets}?watch=1"), &headers, "").await.unwrap();
        kcp.bind_widgets("cb");
        assert_ends_with(open, 410).await;
    }
}

#[tokio::test]
async fn a_mirror_notices_a_deleted_shard_by_its_workspaces_alone() {
    let kcp = Kcp::start().await;
    let on_shard = |name: &str, shard: &str| {
        let body = json!({"spec": {"cluster": format!("c{name}")}, "status": {"phase": "Ready"}});
        let workspace = object("tenancy.kcp.io/v1alpha1", "Workspace", name, body);
        kcp.put("root", with(workspace, "metadata|annotations|core.kcp.io/shard", shard));
    };
    on_shard("a", "forged");
    on_shard("vanished", "root");
    kcp.delete("cprovider", SLICES, "widgets-slice");
    assert_eq!(clusters_in(&list(&kcp.mirror(&[]).await).await), ["ca", "cb"]);
    on_shard("b", "second");
    kcp.delete("root", "shards", "second");
    kcp.set_fault(|seen| seen.path.starts_with("/front/services/").then(|| status(404, "not mapped")));
    let server = kcp.mirror(&[]).await;
    list(&server).await.assert_status(503, &["has no Shard object"]);
    kcp.put("root", shard("second", json!({"baseURL": kcp.url("second")})));
    until_listed(&server, &["ca", "cb"]).await;
}

#[tokio::test]
async fn one_export_notices_that_its_slice_was_made_again_without_having_seen_it_go() {
    let kcp = Kcp::start().await;
    let server = kcp.one_export(&[]).await;
    kcp.put("cprovider", with(slice_of(&kcp, &["root"]), "metadata|creationTimestamp", "2026-01-01T00:00:00Z"));
    until_refused(&server, "/second/services").await;
}
