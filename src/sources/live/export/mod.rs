//! One provider's export, read with the provider's own rights: its APIs, its endpoints and their consumers.

mod apis;
mod consumers;
mod objects;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::future::{TryFutureExt, join_all};
use http::StatusCode;
use tokio::sync::Notify;

use self::apis::Composer;
use self::consumers::{Consumers, EndpointSink};
use self::objects::Objects;
use super::feed::{Feed, FeedHandle};
use super::{Connection, patiently, require_list};
use crate::catalog::object::{Body, Endpoint, Kind, Object, Shard};
use crate::catalog::read::Reader;
use crate::catalog::routing::{Endpoints, ExportId, Routing};
use crate::catalog::{Catalog, Rules};
use crate::model::path::Name;
use crate::model::target::Target;
use crate::sources::health::Health;
use crate::sources::{Mode, Source, survey};

const SLICES: &str = "/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";
const EXPORTS: [&str; 2] = ["/apis/apis.kcp.io/v1alpha2/apiexports", "/apis/apis.kcp.io/v1alpha1/apiexports"];
const SCHEMAS: &str = "/apis/apis.kcp.io/v1alpha1/apiresourceschemas";
const BINDINGS: &str = "/apis/apis.kcp.io/v1alpha1/apibindings";
const RIGHTS: &str = "specgate needs `get`, `list` and `watch` on the slice, the export and its APIResourceSchemas.";
/// Stands for the kubeconfig's workspace, as no path can.
const HERE: Name = arcstr::literal!(".");
/// How long the start waits for an endpoint's consumers.
const PATIENCE: Duration = Duration::from_secs(10);

/// A name in the kubeconfig's workspace.
pub enum ExportRef {
    Slice(String),
    /// Its slice of the same name if there is one, else its `status.virtualWorkspaces`.
    Export(String),
}

struct Follower {
    connection: Connection,
    id: ExportId,
    slice_name: String,
    objects: Objects,
    composer: Composer,
    consumers: Arc<Consumers>,
    catalog: Arc<Catalog>,
    health: Arc<Health>,
    endpoints: HashMap<Arc<Target>, (Connection, FeedHandle)>,
}

pub async fn start(connection: Connection, reference: ExportRef, health: Arc<Health>) -> anyhow::Result<Source> {
    let (provider, id, slice_name) = locate(&connection, &reference, &health).await?;
    let [newer, older] = EXPORTS.map(|exports| format!("{exports}/{}", id.name));
    patiently(&health, || survey::body(&provider, &newer).or_else(|_| survey::body(&provider, &older)))
        .await
        .with_context(|| format!("cannot read APIExport {:?} at {}", id.name, provider.url()))?;
    require_list(&provider, SCHEMAS, RIGHTS, &health).await?;

    let changed = Arc::new(Notify::new());
    let objects = Objects::new(changed.clone());
    let feed = |connection, kind: Kind, paths: &[&str], name: Option<&str>| {
        let mut feed = Feed::new(format!("{}s", kind.name()), connection, kind, paths, Rules::Cluster, &health);
        feed.selector = name.map(|name| ("fieldSelector", format!("metadata.name={name}")));
        feed.optional = kind == Kind::Slice;
        feed.start(objects.sink(kind))
    };
    let mut feeds =
        vec![feed(&provider, Kind::Export, &EXPORTS, Some(&id.name)), feed(&provider, Kind::Schema, &[SCHEMAS], None)];
    feeds.extend(slice_name.as_deref().map(|name| feed(&connection, Kind::Slice, &[SLICES], Some(name))));
    join_all(feeds.iter().map(FeedHandle::listed)).await;
    feeds.into_iter().for_each(FeedHandle::keep);

    let catalog = Arc::new(Catalog::default());
    let mut follower = Follower {
        connection,
        id,
        slice_name: slice_name.unwrap_or_default(),
        objects,
        composer: Composer::new(health.clone()),
        consumers: Arc::new(Consumers::new(catalog.clone())),
        catalog: catalog.clone(),
        health,
        endpoints: HashMap::new(),
    };
    follower.update().await;
    let _ = tokio::time::timeout(PATIENCE, join_all(follower.endpoints.values().map(|(_, feed)| feed.listed()))).await;
    tokio::spawn(async move {
        loop {
            // What an endpoint says of claimed resources changes with no event here.
            let _ = tokio::time::timeout(Duration::from_secs(5), changed.notified()).await;
            follower.update().await;
        }
    });
    Ok(Source { mode: Mode::Export { home: provider.url().clone().into() }, catalog, store: None })
}

/// The export's workspace and name, and the slice to follow, if slices can be read.
async fn locate(
    connection: &Connection,
    reference: &ExportRef,
    health: &Health,
) -> anyhow::Result<(Connection, ExportId, Option<String>)> {
    let (base, own) = connection.url().split_workspace();
    let own: Name = own.context("the kubeconfig's server must end in /clusters/<the provider's workspace>")?.into();
    let (ExportRef::Slice(name) | ExportRef::Export(name)) = reference;
    let path = format!("{SLICES}/{}", percent_encoding::utf8_percent_encode(name, percent_encoding::CONTROLS));
    let slice = patiently(health, || survey::body(connection, &path)).await;
    match (reference, slice) {
        (ExportRef::Slice(_), Ok(json)) => {
            let reader = Reader { rules: Rules::Cluster, home: Ok(HERE), shard: None };
            let object = reader
                .read(Kind::Slice, &String::from_utf8_lossy(&json))
                .and_then(|reading| reading.object)
                .map_err(anyhow::Error::msg)?;
            let Some(Object { body: Body::Slice(slice), .. }) = object.as_deref() else {
                bail!("{path} is no APIExportEndpointSlice")
            };
            let workspace = if slice.export.workspace == HERE { own } else { slice.export.workspace.clone() };
            let provider = connection.at(base).below(&format!("/clusters/{workspace}"));
            Ok((provider, ExportId { workspace, name: slice.export.name.clone() }, Some(name.clone())))
        }
        (ExportRef::Slice(_), Err(failure)) => {
            bail!(
                "cannot read APIExportEndpointSlice {name:?} at {}: {failure}\nBefore kcp 0.28 an export has no slice unless one is made: try --apiexport-ref.",
                connection.url()
            )
        }
        (ExportRef::Export(_), slice) => {
            let may_read_slices = !slice.is_err_and(|failure| failure.status() == Some(StatusCode::FORBIDDEN));
            Ok((
                connection.clone(),
                ExportId { workspace: own, name: name.into() },
                may_read_slices.then(|| name.clone()),
            ))
        }
    }
}

impl Follower {
    async fn update(&mut self) {
        let export = self.objects.get(Kind::Export, &self.id.name);
        let slice = self.objects.get(Kind::Slice, &self.slice_name);
        let export = match export.as_deref().map(|export| &export.body) {
            Some(Body::Export(export)) => Some(export.as_ref()),
            _ => None,
        };
        let endpoints = match slice.as_deref() {
            Some(Object { name, body: Body::Slice(slice) }) => {
                Endpoints { slices: vec![name.clone()], endpoints: slice.endpoints.clone() }
            }
            _ => Endpoints {
                slices: Vec::new(),
                endpoints: export.map(|export| export.endpoints.clone()).unwrap_or_default(),
            },
        };
        let urls: Vec<Arc<Target>> = endpoints.endpoints.iter().map(|endpoint| endpoint.url.clone()).collect();
        self.catalog.set_routing(self.routing(endpoints));

        self.endpoints.retain(|url, _| urls.contains(url));
        for url in &urls {
            self.endpoints.entry(url.clone()).or_insert_with(|| {
                let everywhere = self.connection.at(Target::clone(url)).below("/clusters/*");
                let name = format!("consumers at {url}");
                let feed = Feed::new(name, &everywhere, Kind::Binding, &[BINDINGS], Rules::Kcp, &self.health);
                (everywhere, feed.start(EndpointSink::new(self.consumers.clone(), url.to_string().into())))
            });
        }
        let servers: Vec<_> = urls.iter().filter_map(|url| Some(self.endpoints.get(url)?.0.clone())).collect();
        self.consumers.set_surface(self.composer.surface(&self.id, export, &self.objects, &servers).await);
    }

    /// A provider cannot read Shards, but need not: each endpoint is a shard, named here by its URL.
    fn routing(&self, mut endpoints: Endpoints) -> Routing {
        let mut routing = Routing::default();
        for Endpoint { url, shards } in &mut endpoints.endpoints {
            *shards = None;
            let shard = Shard {
                base_url: Target::clone(url),
                virtual_workspace_url: Target::clone(url),
                labels: Default::default(),
            };
            routing.shards.insert(url.to_string().into(), shard.into());
        }
        routing.exports.insert(self.id.clone(), endpoints);
        routing
    }
}
