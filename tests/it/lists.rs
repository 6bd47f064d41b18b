//! Lists that outlast the server's compaction.

use crate::support::fixtures::*;
use crate::support::kcp::established;
use crate::support::*;

/// Three pages of CRDs.
fn fill(cluster: &Cluster) {
    for number in 100..220 {
        cluster.put_crd(established(crd("example.com", &format!("Kind{number}x"), "field")));
    }
}

/// The tokens that the scripted cluster gives out are numbers, and those after a compaction have a zero before them.
fn expired_token(seen: &Seen) -> Option<&str> {
    Some(seen.path.split_once("continue=")?.1).filter(|token| !token.starts_with('0'))
}

fn unpaged_lists(cluster: &Cluster) -> usize {
    cluster.server.seen().iter().filter(|seen| seen.path.ends_with("customresourcedefinitions?")).count()
}

#[tokio::test]
async fn a_list_goes_on_where_the_server_offers_and_is_watched_from_its_first_page() {
    let cluster = Cluster::start_with(|seen| {
        let token = format!("0{}", expired_token(seen)?);
        reply(410, json!({"kind": "Status", "code": 410, "metadata": {"continue": token}}))
    })
    .await;
    fill(&cluster);
    let server = cluster.serve(&[]).await;
    assert_eq!(server.get_as("a", "/apis/example.com/v1").await.json()["resources"].as_array().unwrap().len(), 120);
    cluster.put_crd(established(crd("example.com", "Kind100x", "changed")));
    server.until("root", "changed", true).await;
    assert_eq!(unpaged_lists(&cluster), 0);
}

#[tokio::test]
async fn a_list_that_cannot_go_on_is_read_at_once() {
    let cluster = Cluster::start_with(|seen| expired_token(seen).and_then(|_| kcp::status(410, "too old"))).await;
    fill(&cluster);
    let server = cluster.serve(&[]).await;
    assert_eq!(server.get_as("a", "/apis/example.com/v1").await.json()["resources"].as_array().unwrap().len(), 120);
    assert_eq!(unpaged_lists(&cluster), 1);
}
