//! A *feed* lists and watches one resource into a store, for as long as its handle is kept.

mod store_writer;

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use http::StatusCode;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::store_writer::{StoreWriter, Via};
use super::client::Backoff;
use crate::catalog::object::Kind;
use crate::catalog::read::{Envelope, Reader};
use crate::catalog::{ListGeneration, SourceKind};
use crate::model::discovery::{null_as_default, strings};
use crate::net::fetch::{self, Failure};
use crate::openapi::json::{elements, text};
use crate::sources::health::{FeedHealth, Health, Progress};
use crate::sources::live::client::KubeClient;
use crate::sources::shared_store::SharedStore;

/// If a list takes longer, the watch starts alongside it, while the server still has the first page's version.
const WATCH_START_DELAY: Duration = Duration::from_secs(20);
/// If a watch has lasted this long, compaction during its list did no harm, and the next list can use pages again.
const STABLE_WATCH_AGE: Duration = Duration::from_secs(60);
/// Without retries, one failed page would restart the whole list.
const MAX_PAGE_TRIES: usize = 4;
const MAX_EVENT_BYTES: usize = 256 << 20;

/// The resources that several sources watch. Newer versions come first.
pub mod paths {
    pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    pub const EXPORTS: [&str; 2] = ["/apis/apis.kcp.io/v1alpha2/apiexports", "/apis/apis.kcp.io/v1alpha1/apiexports"];
    pub const SLICES: &str = "/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";
    pub const SCHEMAS: &str = "/apis/apis.kcp.io/v1alpha1/apiresourceschemas";
}

pub struct Feed {
    /// Shown in logs, metrics and the status API.
    pub name: String,
    pub client: KubeClient,
    pub kind: Kind,
    /// Tried in turn while the server answers 404, as older releases lack newer versions.
    pub paths: Vec<String>,
    /// A label or field selector, as a query parameter.
    pub selector: Option<(&'static str, String)>,
    /// Until the resource has been listed once, a 404 means that there are no objects.
    pub optional: bool,
    /// For an optional resource, a 403 does not hold up the start either.
    pub may_be_forbidden: bool,
    pub reader: Reader,
}

impl Feed {
    pub fn new(kind: Kind, client: &KubeClient, paths: &[&str], source_kind: SourceKind) -> Self {
        Self {
            name: format!("{}s", kind.name()),
            client: client.clone(),
            kind,
            paths: strings(paths),
            selector: None,
            optional: false,
            may_be_forbidden: false,
            reader: Reader::new(source_kind),
        }
    }

    /// For a client at `/clusters/*`, where each object must name its workspace.
    pub fn across_clusters(kind: Kind, client: &KubeClient, paths: &[&str]) -> Self {
        let mut feed = Self::new(kind, client, paths, SourceKind::Kcp);
        feed.reader.default_workspace = Err("it has no kcp.io/cluster annotation".into());
        feed
    }

    pub fn only_named(self, name: &str) -> Self {
        Self { selector: Some(("fieldSelector", format!("metadata.name={name}"))), ..self }
    }

    fn url(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        query.extend_pairs(&self.selector);
        format!("{path}?{}", query.finish())
    }
}

/// Dropping it ends the feed and removes its objects.
pub struct FeedHandle {
    /// Cancelled once a whole list has been applied.
    listed: CancellationToken,
    pub health: FeedHealth,
    running: DropGuard,
}

impl FeedHandle {
    /// Lets the feed run for as long as the process does.
    pub fn keep(self) {
        self.running.disarm();
    }

    pub async fn listed(&self) {
        self.listed.cancelled().await;
    }
}

pub fn start(feed: Feed, store: &SharedStore, health: &Arc<Health>) -> FeedHandle {
    let writer = Arc::new(StoreWriter::new(&feed.name, feed.kind, feed.reader.clone(), store, health));
    let listed = CancellationToken::new();
    let stop = CancellationToken::new();
    let handle =
        FeedHandle { listed: listed.clone(), health: writer.health.clone(), running: stop.clone().drop_guard() };
    let mut task = FeedTask { feed, writer, listed, generation: ListGeneration::FIRST };
    tokio::spawn(async move {
        stop.run_until_cancelled(task.run()).await;
        task.writer.health.forget();
        spawn_blocking(move || task.writer.clear());
    });
    handle
}

struct FeedTask {
    feed: Feed,
    writer: Arc<StoreWriter>,
    listed: CancellationToken,
    generation: ListGeneration,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PageMetadata {
    resource_version: String,
    /// Empty on the last page.
    #[serde(deserialize_with = "null_as_default")]
    r#continue: String,
    #[serde(skip)]
    item_count: usize,
}

/// How one request for a watch ended.
enum WatchEnd {
    Resumable,
    /// The server no longer has, or does not yet have, the version to resume from.
    Expired,
}

impl FeedTask {
    async fn run(&mut self) {
        let mut backoff = Backoff::default();
        let mut may_be_absent = self.feed.optional;
        let mut is_paged = true;
        loop {
            let limit = match self.feed.kind {
                // etcd's compaction cannot interrupt a single response.
                _ if !is_paged => "",
                // A definition can be a thousand times the size of any other object.
                Kind::Crd | Kind::Schema => "50",
                _ => "1000",
            };
            self.writer.start_list(self.generation);
            is_paged = match self.read_first_page(limit).await {
                Ok((path, first)) => {
                    may_be_absent = false;
                    self.list_and_watch(path, limit, first, &mut backoff).await
                }
                Err(failure) => {
                    match failure.status() {
                        Some(StatusCode::NOT_FOUND) if may_be_absent => self.report_listed(None).await,
                        Some(StatusCode::FORBIDDEN) if may_be_absent && self.feed.may_be_forbidden => {
                            self.report_listed(Some(&failure)).await
                        }
                        _ => self.writer.report_failure(&failure).await,
                    }
                    backoff.wait().await;
                    true
                }
            };
            self.generation = self.generation.next();
        }
    }

    /// Finishes the list, and watches until a new list is needed. Returns whether that list can use pages.
    async fn list_and_watch(&self, path: &str, limit: &str, first: PageMetadata, backoff: &mut Backoff) -> bool {
        // A watch from the first page's version misses nothing, even if later pages have later versions.
        let PageMetadata { resource_version, r#continue: mut token, mut item_count } = first;
        let mut was_compacted = false;
        let finished = CancellationToken::new();
        let listing = async {
            let mut progress = Progress::start();
            while !token.is_empty() {
                let page = self.read_later_page(path, limit, token, &mut was_compacted).await?;
                token = page.r#continue;
                item_count += page.item_count;
                progress.report(format_args!("{}: listed {item_count}", self.feed.name));
            }
            self.write(StoreWriter::finish_list).await?;
            self.report_listed(None).await;
            finished.cancel();
            Ok::<_, Failure>(Instant::now())
        };
        let watching = async {
            let _ = tokio::time::timeout(WATCH_START_DELAY, finished.cancelled()).await;
            self.watch_until_expired(path, resource_version, backoff).await;
            Ok(())
        };
        let was_stable = match tokio::try_join!(listing, watching) {
            Ok((finished_at, ())) => finished_at.elapsed() > STABLE_WATCH_AGE,
            Err(failure) => {
                self.writer.report_failure(&failure).await;
                backoff.wait().await;
                false
            }
        };
        was_stable || !was_compacted
    }

    /// `refusal` is why the list counts as empty.
    async fn report_listed(&self, refusal: Option<&Failure>) {
        self.writer.set_state(true, refusal).await;
        self.writer.health.succeeded();
        self.listed.cancel();
    }

    /// Runs `work` off the async threads.
    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&StoreWriter, ListGeneration) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (writer, generation) = (self.writer.clone(), self.generation);
        spawn_blocking(move || work(&writer, generation)).await.map_err(Failure::other)
    }

    /// Also returns the first of the feed's paths that the server has.
    async fn read_first_page(&self, limit: &str) -> Result<(&str, PageMetadata), Failure> {
        let mut last_failure = Failure::other("there is nothing to list");
        for path in &self.feed.paths {
            match self.read_page(path, limit, "").await {
                Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => last_failure = failure,
                page => return Ok((path, page?)),
            }
        }
        Err(last_failure)
    }

    /// Sets `was_compacted` if etcd no longer has the version of the list.
    async fn read_later_page(
        &self,
        path: &str,
        limit: &str,
        mut token: String,
        was_compacted: &mut bool,
    ) -> Result<PageMetadata, Failure> {
        let mut backoff = Backoff::default();
        let mut tries = 0;
        loop {
            let failure = match self.read_page(path, limit, &token).await {
                Ok(page) => return Ok(page),
                Err(failure) => failure,
            };
            tries += 1;
            let is_compacted = failure.status() == Some(StatusCode::GONE);
            *was_compacted |= is_compacted;
            // Kubernetes' 410 has a token that continues the list at a later version.
            match text(&status_of(&failure)["metadata"]["continue"]).to_owned() {
                _ if tries == MAX_PAGE_TRIES => return Err(failure),
                later if is_compacted && !later.is_empty() => token = later,
                _ if failure.is_transient() => backoff.wait().await,
                _ => return Err(failure),
            }
        }
    }

    async fn read_page(&self, path: &str, limit: &str, token: &str) -> Result<PageMetadata, Failure> {
        let url = self.feed.url(path, &[("limit", limit), ("continue", token)]);
        let page = fetch::body(&self.feed.client, &url).await?;
        let applied = self.write(move |writer, generation| apply_page(&page, writer, generation)).await?;
        applied.map_err(|error| Failure::Other(format!("the list cannot be read: {error}")))
    }

    /// Resumes the watch for as long as the server can. Returns when a new list is needed.
    async fn watch_until_expired(&self, path: &str, mut version: String, backoff: &mut Backoff) {
        loop {
            let started = Instant::now();
            let end = self.watch(path, &mut version).await;
            if let Err(failure) = &end {
                self.writer.report_failure(failure).await;
            }
            // A server that ends each watch at once must not be asked in a tight loop.
            let healthy_length = Duration::from_secs(if end.is_ok() { 1 } else { 10 });
            if started.elapsed() < healthy_length {
                backoff.wait().await;
            } else {
                *backoff = Backoff::default();
            }
            if matches!(end, Ok(WatchEnd::Expired)) {
                return;
            }
        }
    }

    /// Makes one request, and advances `version` with each event.
    async fn watch(&self, path: &str, version: &mut String) -> Result<WatchEnd, Failure> {
        let client = &self.feed.client;
        let seconds = fastrand::u64(120..240);
        let timeout = seconds.to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version.as_str()),
            ("timeoutSeconds", &timeout),
        ];
        let response = client.open_stream(&self.feed.url(path, &parameters), None).await?;
        if response.status() != StatusCode::OK {
            let is_gone = [400, 404, 410].contains(&response.status().as_u16());
            let failure = Failure::Refused(client.collect(response).await?.into());
            let status = status_of(&failure);
            let is_ahead =
                elements(&status["details"]["causes"]).iter().any(|it| it["reason"] == "ResourceVersionTooLarge");
            return if is_gone || is_ahead { Ok(WatchEnd::Expired) } else { Err(failure) };
        }
        self.writer.set_state(false, None).await;
        self.writer.health.succeeded();
        // The server ends the watch at its timeout, so one that outlives that has lost its connection.
        let deadline = Instant::now() + Duration::from_secs(seconds + 15);
        let mut body = response.into_body();
        let mut pending = BytesMut::new();
        loop {
            let frame =
                timeout_at(deadline, body.frame()).await.map_err(|_| Failure::other("the watch fell silent"))?;
            let Some(frame) = frame else { return Ok(WatchEnd::Resumable) };
            let frame = frame.map_err(|error| Failure::Other(format!("the watch broke off: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            let data_start = pending.len();
            pending.extend_from_slice(&data);
            let Some(last_newline) = memchr::memrchr(b'\n', &data) else {
                if pending.len() > MAX_EVENT_BYTES {
                    return Ok(WatchEnd::Expired);
                }
                continue;
            };
            let lines = pending.split_to(data_start + last_newline + 1).freeze();
            let (last_version, end) =
                self.write(move |writer, generation| apply_events(&lines, writer, generation)).await?;
            if let Some(last_version) = last_version {
                *version = last_version;
            }
            if let Some(end) = end {
                return Ok(end);
            }
        }
    }
}

fn apply_page(page: &[u8], writer: &StoreWriter, generation: ListGeneration) -> serde_json::Result<PageMetadata> {
    #[derive(Deserialize)]
    struct Page<'a> {
        metadata: PageMetadata,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let page: Page = serde_json::from_slice(page)?;
    let items = page.items.unwrap_or_default();
    writer.apply(generation, Via::List, items.iter().filter_map(|item| writer.read(item.get(), false).1).collect());
    Ok(PageMetadata { item_count: items.len(), ..page.metadata })
}

/// Returns the last resource version, and how the watch ends if one of the events is an error.
fn apply_events(lines: &[u8], writer: &StoreWriter, generation: ListGeneration) -> (Option<String>, Option<WatchEnd>) {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let mut changes = Vec::new();
    let (mut last_version, mut end) = (None, None);
    for event in serde_json::Deserializer::from_slice(lines).into_iter::<Event>() {
        let version = match event.map(|event| (event.r#type, event.object.get())) {
            Ok(("BOOKMARK", json)) => Envelope::of(json).ok().and_then(|bookmark| bookmark.resource_version()),
            Ok((event_type @ ("ADDED" | "MODIFIED" | "DELETED"), json)) => {
                let (version, change) = writer.read(json, event_type == "DELETED");
                changes.extend(change);
                version
            }
            // After any error but overload, only a new list is sure to miss nothing.
            other => {
                let is_overload = other.is_ok_and(|(_, json)| is_overload(json));
                end = Some(if is_overload { WatchEnd::Resumable } else { WatchEnd::Expired });
                break;
            }
        };
        last_version = version.or(last_version);
    }
    writer.apply(generation, Via::Watch, changes);
    (last_version, end)
}

fn is_overload(status: &str) -> bool {
    serde_json::from_str::<Value>(status).is_ok_and(|status| status["code"] == 429)
}

/// The `Status` that the server answered with, or else null.
fn status_of(failure: &Failure) -> Value {
    let Failure::Refused(answer) = failure else { return Value::Null };
    serde_json::from_slice(answer.body()).unwrap_or_default()
}
