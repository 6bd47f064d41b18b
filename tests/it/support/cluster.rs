//! A small scripted plain cluster, with one aggregated server for `metrics.example.com/v1`.
//!
//! Any token may do anything, and `/version` needs none.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::kcp::objects::{Key, Objects, Selection};
use super::kcp::{documents, status};
use super::{Folder, Reply, Seen, Specgate, Upstream, reply};

const CRDS: &str = "customresourcedefinitions";
const AGGREGATED: &str = "/apis/metrics.example.com/v1";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    #[default]
    Up,
    /// Answers everything with this code.
    Failing(u16),
    Hanging,
}

#[derive(Default)]
pub struct State {
    pub objects: Objects,
    /// Those of the aggregated server. `None` if there is no APIService.
    pub resources: Option<Value>,
    pub has_openapi: bool,
    pub health: Health,
}

pub struct Cluster {
    pub server: Upstream,
    state: Arc<Mutex<State>>,
    pub folder: Folder,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::start_with(|_| None).await
    }

    /// Where `fault` gives an answer, that is given instead.
    pub async fn start_with(fault: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let answering = state.clone();
        let server = Upstream::start(move |seen| fault(seen).or_else(|| answering.lock().answer(seen))).await;
        Self { server, state, folder: Folder::new() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn put_crd(&self, crd: Value) {
        let name = crd["metadata"]["name"].as_str().unwrap().to_owned();
        self.state().objects.put(Key { shard: String::new(), plural: CRDS.into(), cluster: String::new(), name }, crd);
    }

    pub async fn serve(&self, flags: &[&str]) -> Specgate {
        let kubeconfig = self.folder.kubeconfig(&self.server.url, json!({"token": "own"}));
        Specgate::start(&[&["--kubeconfig", &kubeconfig], flags].concat()).await
    }
}

impl State {
    fn answer(&mut self, seen: &Seen) -> Option<Reply> {
        let (path, query) = seen.path.split_once('?').unwrap_or((&seen.path, ""));
        if path != "/version" && seen.header("authorization").is_empty() {
            return status(403, "anonymous may not");
        }
        let crds = Selection { plural: CRDS.into(), ..Selection::default() };
        if path.ends_with(CRDS) {
            return self.objects.answer(crds, "List", &form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        }
        let mut documents = documents::all(&Vec::from_iter(self.objects.select(&crds).into_iter().cloned()));
        let owner_is_aggregated = self.resources.is_some() && self.has_openapi && fastrand::u8(..4) > 0;
        let title = if owner_is_aggregated { "Aggregated" } else { "Kubernetes" };
        documents.insert(
            "/openapi/v3/version".into(),
            json!({"info": {"title": title}, "paths": {format!("/{title}"): {}}}),
        );
        let index = &mut documents.get_mut("/openapi/v3")?["paths"];
        index["version"] = json!({"serverRelativeURL": format!("/openapi/v3/version?hash={title}")});
        if let Some(resources) = &self.resources {
            if self.has_openapi {
                index[&AGGREGATED[1..]] = json!({"serverRelativeURL": format!("/openapi/v3{AGGREGATED}?hash=1")});
                let document = json!({"info": {"title": "Aggregated"}, "paths": {format!("{AGGREGATED}/gauges"): {}}});
                documents.insert(format!("/openapi/v3{AGGREGATED}"), document);
            }
            let group = json!({"name": "metrics.example.com", "versions": [{"version": "v1"}]});
            documents.get_mut("/apis")?["groups"].as_array_mut()?.push(group);
            documents.insert(AGGREGATED.into(), json!({"resources": resources}));
        }
        let is_aggregated = path.contains(AGGREGATED) || (path == "/openapi/v3/version" && owner_is_aggregated);
        match (documents.get(path), self.health) {
            (_, Health::Failing(code)) if is_aggregated => status(code, "the service is unavailable"),
            (_, Health::Hanging) if is_aggregated => None,
            (Some(document), _) => reply(200, document),
            (None, _) => status(404, "no such path"),
        }
    }
}
