//! Live sources survive what servers do to lists and watches.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use http_body::Frame;
use parking_lot::Mutex;

use crate::endpoints::{endpoint_slice, service};
use crate::support::fixtures::*;
use crate::support::*;

/// A cluster that has CRDs and little else, and lists them one to a page.
#[derive(Default)]
struct Cluster {
    token: String,
    minor: String,
    crds: BTreeMap<&'static str, String>,
    other_lists: BTreeMap<&'static str, Value>,
    /// Statuses for the next watches.
    refusals: VecDeque<(u16, &'static str)>,
    watches: BTreeMap<String, tokio::sync::mpsc::Sender<std::io::Result<Frame<bytes::Bytes>>>>,
}

impl Cluster {
    fn answer(&mut self, seen: &Seen) -> Option<Reply> {
        let (path, query) = seen.path.split_once('?').unwrap_or((&seen.path, ""));
        let plural = path.rsplit('/').next().unwrap();
        match plural {
            _ if seen.header("authorization") != format!("Bearer {}", self.token) => reply(401, "{}"),
            _ if path.starts_with("/clusters/") => reply(404, ""),
            "version" => reply(200, json!({"major": "1", "minor": self.minor})),
            "apis" => reply(200, json!({"groups": []})),
            "v1" => reply(200, json!({"resources": []})),
            "v3" => reply(200, json!({"paths": {}})),
            _ if query.contains("watch=true") => match self.refusals.pop_front() {
                Some((code, reason)) => {
                    reply(code, json!({"kind": "Status", "code": code, "details": {"causes": [{"reason": reason}]}}))
                }
                None => Some(streamed()).map(|(sender, reply)| (self.watches.insert(plural.into(), sender), reply).1),
            },
            "customresourcedefinitions" => {
                let page: usize = query.split_once("continue=").map_or(0, |(_, page)| page.parse().unwrap());
                let next = if page + 1 < self.crds.len() { (page + 1).to_string() } else { String::new() };
                let item = self.crds.values().nth(page).map_or("", String::as_str);
                reply(
                    200,
                    format!(r#"{{"metadata": {{"resourceVersion": "10", "continue": "{next}"}}, "items": [{item}]}}"#),
                )
            }
            _ => reply(
                200,
                json!({"metadata": {"resourceVersion": "10"}, "items": Vec::from_iter(self.other_lists.get(plural))}),
            ),
        }
    }
}

fn established(kind: &str, field: &str) -> Value {
    with(crd("example.com", kind, field), "status|conditions", json!([{"type": "Established", "status": "True"}]))
}

struct Rig {
    cluster: Arc<Mutex<Cluster>>,
    upstream: Upstream,
    folder: Folder,
}

impl Rig {
    async fn new() -> Self {
        let cluster = Arc::new(Mutex::new(Cluster { token: "first".into(), ..Cluster::default() }));
        let scripted = cluster.clone();
        Self {
            cluster,
            upstream: Upstream::start(move |seen| scripted.lock().answer(seen)).await,
            folder: Folder::new(),
        }
    }

    fn kubeconfig(&self, token: &str) -> String {
        let config = json!({
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": self.upstream.url}}],
            "users": [{"name": "u", "user": {"token": token}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        });
        self.folder.write("kubeconfig", config.to_string())
    }

    async fn serve(&self) -> Specgate {
        Specgate::start(&["--kubeconfig", &self.kubeconfig("first"), "--auth", "none"]).await
    }

    /// Sends events in chunks that end in the middle of one, and then ends the watch.
    async fn end_watch(&self, plural: &str, events: &[Value]) {
        eventually("a watch is open", async || self.cluster.lock().watches.contains_key(plural)).await;
        let sender = self.cluster.lock().watches.remove(plural).unwrap();
        for chunk in events.iter().map(|event| format!("{event}\n")).collect::<String>().as_bytes().chunks(150) {
            sender.send(Ok(Frame::data(chunk.to_vec().into()))).await.unwrap();
        }
    }
}

const CRDS: &str = "customresourcedefinitions";

#[tokio::test]
async fn pages_events_and_bookmarks_are_followed_and_one_bad_crd_costs_only_itself() {
    let rig = Rig::new().await;
    let nested =
        (0..3000).fold("{}".to_owned(), |inner, _| format!(r#"{{"type":"object","properties":{{"a":{inner}}}}}"#));
    let deep = established("Deep", "x").to_string().replace(r#"{"type":"string"}"#, &nested);
    let crds = [
        ("a", established("First", "firstField").to_string()),
        ("b", deep),
        ("c", r#"{"spec": 1}"#.into()),
        ("d", crd("example.com", "Pending", "x").to_string()),
    ];
    rig.cluster.lock().crds = crds.into_iter().chain([("e", established("Last", "lastField").to_string())]).collect();
    let server = rig.serve().await;
    let document = server.v2("root").await;
    assert_consistent(&document);
    assert_eq!(
        ["firstField", "lastField", "v1.Deep", "Pending"].map(|text| document.to_string().contains(text)),
        [true, true, true, false]
    );

    let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "77"}}});
    let events = [
        json!({"type": "DELETED", "object": established("First", "x")}),
        json!({"type": "ADDED", "object": established("New", "newField")}),
        bookmark,
    ];
    rig.end_watch(CRDS, &events).await;
    server.until("root", "newField", true).await;
    server.until("root", "firstField", false).await;
    eventually("the watch resumes at the bookmark", async || {
        rig.upstream.seen().iter().any(|seen| seen.path.contains("resourceVersion=77"))
    })
    .await;
}

#[tokio::test]
async fn every_form_of_expiry_leads_to_a_new_list_that_shows_what_was_missed() {
    let rig = Rig::new().await;
    rig.cluster.lock().crds.insert("a", established("Kind0", "field0").to_string());
    let server = rig.serve().await;
    let gone = json!({"type": "ERROR", "object": {"kind": "Status", "code": 410}});
    for (round, refusal) in [(1, None), (2, Some((410, "Expired"))), (3, Some((504, "ResourceVersionTooLarge")))] {
        eventually("a watch is open", async || rig.cluster.lock().watches.contains_key(CRDS)).await;
        rig.cluster.lock().crds.insert("a", established(&format!("Kind{round}"), &format!("field{round}")).to_string());
        rig.cluster.lock().refusals.extend(refusal);
        rig.end_watch(CRDS, &Vec::from_iter(refusal.is_none().then(|| gone.clone()))).await;
        server.until("root", &format!("field{round}"), true).await;
        server.until("root", &format!("field{}", round - 1), false).await;
    }
}

#[tokio::test]
async fn staleness_shows_until_a_rotated_token_is_read_and_an_upgrade_is_noticed() {
    let rig = Rig::new().await;
    rig.cluster.lock().crds.insert("a", established("Kept", "keptField").to_string());
    let server = rig.serve().await;
    rig.end_watch(CRDS, &[]).await;
    rig.cluster.lock().token = "second".into();
    let staleness = async || server.metric("source_staleness_seconds{feed=\"CustomResourceDefinitions\"}").await;
    eventually("the feed is stale", async || staleness().await > 0.0).await;
    server.until("root", "keptField", true).await;

    rig.kubeconfig("second");
    rig.cluster.lock().minor = "99".into();
    eventually("the feed is current", async || staleness().await == 0.0).await;
    eventually("the version is new", async || server.get("/version").await.json()["minor"] == "99").await;
    server.get("/clusters/root/api/v1/secrets").await;
    let proxied = rig.upstream.seen().into_iter().find(|seen| seen.path == "/api/v1/secrets").unwrap();
    assert_eq!(proxied.header("authorization"), "", "a caller's request carries the kubeconfig's token");
}

#[tokio::test]
async fn traffic_and_protocol_follow_the_hosting_clusters_endpoint_slices() {
    let rig = Rig::new().await;
    let old = Upstream::ok().await;
    let new = Upstream::ok().await;
    let slice_of =
        |upstream, protocol| with(endpoint_slice(upstream, Some(protocol), json!({})), "metadata|name", "backend");
    rig.cluster.lock().other_lists = [("services", service()), ("endpointslices", slice_of(&old, "http"))].into();
    let server =
        fleet(&["http://backend.default.svc:8443"]).serve(&["--services-kubeconfig", &rig.kubeconfig("first")]).await;
    assert_eq!((server.get(WIDGETS).await.status, old.last().version), (200, http::Version::HTTP_11));
    rig.end_watch("endpointslices", &[json!({"type": "MODIFIED", "object": slice_of(&new, "kubernetes.io/h2c")})])
        .await;
    eventually("the new replica is used", async || server.get(WIDGETS).await.status == 200 && !new.seen().is_empty())
        .await;
    assert_eq!(new.last().version, http::Version::HTTP_2);
}
