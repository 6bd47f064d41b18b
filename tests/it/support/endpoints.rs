//! An export of manifests with scripted endpoints, `a` and `b`, below their own paths of one server.

use std::collections::HashMap;

use super::fixtures::{fleet, slice};
use super::{Folder, Reply, Seen, Specgate, Upstream, eventually};

pub const ALL_WIDGETS: &str = "/services/apiexport/root:provider/widgets/clusters/*/apis/example.com/v1/widgets";

pub type Query = HashMap<String, String>;

pub struct Endpoints {
    pub upstream: Upstream,
    pub server: Specgate,
    folder: Folder,
}

fn query_of(seen: &Seen) -> Query {
    let query = seen.path.split_once('?').map_or("", |(_, query)| query);
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

impl Endpoints {
    /// `script` gets the endpoint's name.
    pub async fn start(script: impl Fn(&str, &Query) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let upstream = Upstream::start(move |seen| script(&seen.path[1..2], &query_of(seen))).await;
        let folder = fleet(&[&format!("{}/b", upstream.url), &format!("{}/a", upstream.url)]);
        Self { server: folder.serve(&[]).await, upstream, folder }
    }

    pub fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.upstream.url)
    }

    /// Returns once specgate has these, which must be in order.
    pub async fn set(&self, names: &[&str]) {
        let urls: Vec<String> = names.iter().map(|name| self.url(name)).collect();
        self.folder.put("provider/slice.yaml", &[slice("widgets", &Vec::from_iter(urls.iter().map(String::as_str)))]);
        let listed = async || self.server.admin.get("/exports", &[]).await.json()["items"][0]["endpoints"].clone();
        eventually("the new endpoints", async || listed().await == serde_json::json!(urls)).await;
    }

    /// The query of the endpoint's last request.
    pub fn last_query(&self, name: &str) -> Query {
        query_of(self.upstream.seen().iter().rfind(|seen| seen.path[1..].starts_with(name)).unwrap())
    }
}
