//! A small scripted kcp: a front-proxy and two shards, each below its own path of one server.
//!
//! The token `admin` may do anything. `provider` may use `root:provider` and the export's endpoints. Any other
//! token may use the one workspace `root:<token>`.

pub mod documents;
pub mod objects;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use self::objects::{Key, Objects, Selection};
use super::fixtures::{crd, export, object, schema, slice, with};
use super::{Folder, Reply, Seen, Specgate, Upstream, reply};

const SHARDS: [&str; 2] = ["root", "second"];
pub const PUBLIC_URL: &str = "https://api.example/k8s";
const BOUND_CRDS: &str = "system:bound-crds";
const LISTED: [&str; 8] = [
    "shards",
    "logicalclusters",
    "workspaces",
    "customresourcedefinitions",
    "apibindings",
    "apiexports",
    "apiexportendpointslices",
    "apiresourceschemas",
];

/// Gives `Some` to answer in kcp's stead, or `Some(None)` to hang.
type Fault = Box<dyn Fn(&Seen) -> Option<Option<Reply>> + Send>;

#[derive(Default)]
pub struct State {
    pub objects: Objects,
    /// Each path's cluster name, and each cluster's shard.
    clusters: HashMap<String, String>,
    shards: HashMap<String, String>,
    fault: Option<Fault>,
}

pub struct Kcp {
    pub server: Upstream,
    state: Arc<Mutex<State>>,
    folder: Folder,
}

pub fn status(code: u16, message: &str) -> Option<Reply> {
    reply(code, json!({"kind": "Status", "code": code, "message": message}))
}

pub fn established(crd: Value) -> Value {
    with(crd, "status|conditions", json!([{"type": "Established", "status": "True"}]))
}

/// The status of a binding whose names are taken.
pub fn naming_conflict() -> Value {
    let condition =
        json!({"type": "BindingUpToDate", "status": "False", "reason": "NamingConflicts", "message": "taken"});
    json!({"phase": "Binding", "apiExportClusterName": "cprovider", "conditions": [condition]})
}

impl Kcp {
    /// `root:provider` exports Widgets and claims ConfigMaps. `root:a` (the cluster `ca`) binds them on the shard
    /// `root`, and `root:b` (`cb`) on the shard `second`. `root:b` also has Plans of its own.
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let answering = state.clone();
        let server = Upstream::start(move |seen| answering.lock().answer(seen)).await;
        let kcp = Self { server, state, folder: Folder::new() };
        kcp.add_cluster("root", "root", "root");
        for shard in SHARDS {
            kcp.put(
                "root",
                object("core.kcp.io/v1alpha1", "Shard", shard, json!({"spec": {"baseURL": kcp.url(shard)}})),
            );
        }
        kcp.put("root", with(export("tenancy.kcp.io", &[]), "status|identityHash", "identity"));
        for (name, shard) in [("provider", "root"), ("a", "root"), ("b", "second")] {
            kcp.add_workspace(name, shard);
        }
        kcp.export_widgets("colour");
        kcp.set_endpoints(&SHARDS);
        kcp.bind_widgets("ca");
        kcp.bind_widgets("cb");
        kcp.put("cb", established(crd("hidden.example.com", "Plan", "secretField")));
        kcp
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// `server` is `front` or a shard.
    pub fn url(&self, server: &str) -> String {
        format!("{}/{server}", self.server.url)
    }

    pub fn endpoint(&self, shard: &str) -> String {
        format!("{}/services/apiexport/cprovider/widgets", self.url(shard))
    }

    pub fn add_cluster(&self, path: &str, cluster: &str, shard: &str) {
        self.state().clusters.insert(path.into(), cluster.into());
        self.state().shards.insert(cluster.into(), shard.into());
        let metadata = json!({"metadata": {"annotations": {"kcp.io/path": path}}});
        self.put(cluster, object("core.kcp.io/v1alpha1", "LogicalCluster", "cluster", metadata));
    }

    /// `root:<name>`, as the cluster `c<name>`.
    pub fn add_workspace(&self, name: &str, shard: &str) {
        let cluster = format!("c{name}");
        self.add_cluster(&format!("root:{name}"), &cluster, shard);
        let body = json!({"spec": {"cluster": cluster}, "status": {"phase": "Ready"}});
        self.put("root", object("tenancy.kcp.io/v1alpha1", "Workspace", name, body));
    }

    /// Has a CachedResource store the Widgets, whose field must still be `colour`.
    pub fn cache_widgets(&self) {
        let storage =
            json!({"virtual": {"reference": {"apiGroup": "cache.kcp.io", "kind": "CachedResourceEndpointSlice"}}});
        self.put("cprovider", with(export("widgets", &["colour.widgets"]), "spec|resources|0|storage", storage));
    }

    /// Makes the Widgets' one field `field`, in the export and for all who bind it.
    pub fn export_widgets(&self, field: &str) {
        let name = format!("{field}.widgets");
        self.put("cprovider", schema(&name, "example.com", "Widget", field));
        let claiming = with(export("widgets", &[&name]), "spec|permissionClaims", json!([{"resource": "configmaps"}]));
        self.put("cprovider", with(claiming, "metadata|annotations|kcp.io/path", "root:provider"));
        let bound = with(established(crd("example.com", "Widget", field)), "metadata|name", "widgets-uid");
        for shard in SHARDS {
            let key = Key { shard: shard.into(), ..self.key(BOUND_CRDS, "customresourcedefinitions", "widgets-uid") };
            self.state().objects.put(key, bound.clone());
        }
    }

    pub fn set_endpoints(&self, shards: &[&str]) {
        let urls: Vec<String> = shards.iter().map(|shard| self.endpoint(shard)).collect();
        self.put("cprovider", slice("widgets", &Vec::from_iter(urls.iter().map(String::as_str))));
    }

    /// Copies a cluster's objects to `shard`, as a migration does first. Returns the keys of the originals.
    pub fn copy_cluster(&self, cluster: &str, shard: &str) -> Vec<Key> {
        let mut state = self.state();
        state.shards.insert(cluster.into(), shard.into());
        let originals = state.objects.of_cluster(cluster);
        for (key, object) in &originals {
            state.objects.put(Key { shard: shard.into(), ..key.clone() }, object.clone());
        }
        originals.into_iter().map(|(key, _)| key).collect()
    }

    pub fn bind_widgets(&self, cluster: &str) {
        let bound = json!([{"group": "example.com", "resource": "widgets", "schema": {"name": "colour.widgets", "UID": "widgets-uid"}}]);
        let status = json!({"phase": "Bound", "apiExportClusterName": "cprovider", "boundResources": bound});
        self.put(cluster, with(super::fixtures::binding("widgets", "widgets"), "status", status));
    }

    pub fn key(&self, cluster: &str, plural: &str, name: &str) -> Key {
        let shard = self.state().shards.get(cluster).cloned().unwrap_or_default();
        Key { shard, plural: plural.into(), cluster: cluster.into(), name: name.into() }
    }

    pub fn put(&self, cluster: &str, object: Value) {
        let plural = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        let key = self.key(cluster, &plural, object["metadata"]["name"].as_str().unwrap());
        self.state().objects.put(key, object);
    }

    pub fn delete(&self, cluster: &str, plural: &str, name: &str) {
        let key = self.key(cluster, plural, name);
        self.state().objects.delete(key);
    }

    pub fn set_fault(&self, fault: impl Fn(&Seen) -> Option<Option<Reply>> + Send + 'static) {
        self.state().fault = Some(Box::new(fault));
    }

    pub fn clear_fault(&self) {
        self.state().fault = None;
    }

    pub fn kubeconfig(&self, server: &str, token: &str) -> String {
        self.folder.kubeconfig(&self.url(server), json!({"token": token}))
    }

    /// A mirror, an on-demand server and a server of one export, each with `--public-url` and both shards.
    pub async fn public_hosts(&self, flags: &[&str]) -> [Specgate; 3] {
        let shards = SHARDS.map(|shard| format!("--shard={shard}={}", self.url(shard)));
        let public = [&["--public-url", PUBLIC_URL], flags].concat();
        let named = [&public[..], &[&shards[0], &shards[1]]].concat();
        [self.mirror(&public).await, self.on_demand(&named).await, self.one_export(&named).await]
    }

    pub async fn on_demand(&self, flags: &[&str]) -> Specgate {
        Specgate::start(&[&["--upstream", &self.url("front")], flags].concat()).await
    }

    pub async fn mirror(&self, flags: &[&str]) -> Specgate {
        let kubeconfig = self.kubeconfig("root", "admin");
        Specgate::start(&[&["--kubeconfig", &kubeconfig, "--upstream", &self.url("front")], flags].concat()).await
    }

    pub async fn one_export(&self, flags: &[&str]) -> Specgate {
        let kubeconfig = self.kubeconfig("front/clusters/root:provider", "provider");
        Specgate::start(&[&["--kubeconfig", &kubeconfig, "--apiexportendpointslice-ref=widgets-slice"], flags].concat())
            .await
    }
}

/// `/<server>[/services/apiexport/...]/clusters/<name><rest>?<query>`
struct Asked<'a> {
    /// `None` at the front-proxy.
    shard: Option<&'a str>,
    is_at_endpoint: bool,
    name: &'a str,
    rest: &'a str,
    query: HashMap<String, String>,
}

impl<'a> Asked<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let (before, from_name) = path.split_once("/clusters/")?;
        let (name, rest) = from_name.split_at(from_name.find('/').unwrap_or(from_name.len()));
        Some(Self {
            shard: before.split('/').nth(1).filter(|server| *server != "front"),
            is_at_endpoint: before.contains("/services/"),
            name,
            rest,
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        })
    }
}

impl State {
    fn answer(&mut self, seen: &Seen) -> Option<Reply> {
        if let Some(instead) = self.fault.as_ref().and_then(|fault| fault(seen)) {
            return instead;
        }
        let Some(asked) = Asked::parse(&seen.path) else { return reply(404, "404 page not found") };
        let cluster = self.clusters.get(asked.name).map_or(asked.name, String::as_str).to_owned();
        let has_wildcard = asked.shard.is_some() || asked.is_at_endpoint;
        let is_known = self.shards.contains_key(&cluster) || (cluster == "*" && has_wildcard);
        let is_allowed = match seen.header("authorization").strip_prefix("Bearer ") {
            None => return status(401, "who are you?"),
            Some("admin") => true,
            Some("wrong") => return status(401, "who are you?"),
            Some(token) if asked.is_at_endpoint => token == "provider",
            Some(token) => cluster == format!("c{token}"),
        };
        if asked.is_at_endpoint && !seen.path.contains("/cprovider/widgets/") {
            let is_for_an_object = asked.name != "*" && asked.rest.contains("/v1/");
            return status(if is_for_an_object { 500 } else { 403 }, "kcp has no such virtual workspace");
        }
        if !is_known || !is_allowed {
            return status(403, "kcp says no");
        }
        if let Some(document) = documents::all(&self.crds(&asked, &cluster)).get(asked.rest) {
            return reply(200, document);
        }
        let mut segments = asked.rest.split('/').skip(4);
        let plural = segments.next().unwrap_or_default().trim_end_matches(":identity");
        if !LISTED.contains(&plural) {
            return reply(200, json!({"answered": seen.path}));
        }
        let selection = Selection {
            plural: plural.into(),
            shard: asked.shard.map(str::to_owned),
            cluster: Some(cluster).filter(|cluster| cluster != "*"),
            name: segments.next().map(str::to_owned),
        };
        self.objects.answer(selection, if plural == "shards" { "ShardList" } else { "List" }, &asked.query)
    }

    /// The cluster's own CRDs and the bound ones.
    fn crds(&self, asked: &Asked, cluster: &str) -> Vec<Value> {
        let select = |plural: &str, cluster: &str| {
            self.objects.select(&Selection {
                plural: plural.into(),
                cluster: Some(cluster.into()),
                ..Selection::default()
            })
        };
        let widgets = select("customresourcedefinitions", BOUND_CRDS)[0].clone();
        if asked.is_at_endpoint {
            return vec![widgets, with(crd("apis.kcp.io", "APIBinding", "spec"), "spec|versions|0|name", "v1alpha1")];
        }
        let mut crds: Vec<Value> = select("customresourcedefinitions", cluster).into_iter().cloned().collect();
        if select("apibindings", cluster).iter().any(|binding| binding["status"]["boundResources"].is_array()) {
            crds.push(widgets);
        }
        crds
    }
}
