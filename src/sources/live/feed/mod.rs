//! A *feed* lists and watches one resource into a store, for as long as its handle is kept.

mod store_writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;
use tokio::time::timeout_at;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::store_writer::{StoreWriter, Via};
use super::client::Backoff;
use crate::catalog::object::Kind;
use crate::catalog::read::{Envelope, Reader};
use crate::catalog::{ListGeneration, SourceKind};
use crate::model::discovery::strings;
use crate::net::fetch::{self, Failure};
use crate::openapi::json::elements;
use crate::sources::health::{FeedHealth, Health, Progress};
use crate::sources::live::client::KubeClient;
use crate::sources::shared_store::SharedStore;

/// If a list takes longer, the watch starts alongside it, while the server still has the first page's version.
const WATCH_START_DELAY: Duration = Duration::from_secs(20);
/// If a watch has lasted this long, compaction during its list did no harm, and the next list can use pages again.
const STABLE_WATCH_AGE: Duration = Duration::from_secs(60);

/// Dropping it ends the feed and removes its objects.
pub struct FeedHandle {
    /// Cancelled once a whole list has been applied.
    listed: CancellationToken,
    health: FeedHealth,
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

    pub fn stale_for(&self) -> Duration {
        self.health.stale_for()
    }
}

pub fn start(feed: Feed, store: &SharedStore, health: &Arc<Health>) -> FeedHandle {
    let writer = Arc::new(StoreWriter::new(&feed.name, feed.kind, feed.reader.clone(), store, health));
    let listed = CancellationToken::new();
    let stop = CancellationToken::new();
    let handle =
        FeedHandle { listed: listed.clone(), health: writer.health.clone(), running: stop.clone().drop_guard() };
    let task = FeedTask { feed, writer, listed };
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
}

impl FeedTask {
    async fn run(&self) {
        let mut backoff = Backoff::default();
        let mut generation = ListGeneration::FIRST;
        let mut may_be_absent = self.feed.optional;
        let mut paging = Paging::InPages;
        loop {
            self.writer.start_list(generation);
            paging = match List::start(&self.feed, &self.writer, generation, paging).await {
                Ok(list) => {
                    may_be_absent = false;
                    self.follow(list, generation, &mut backoff).await
                }
                Err(failure) => {
                    match failure.status() {
                        Some(StatusCode::NOT_FOUND) if may_be_absent => self.report_listed(None).await,
                        Some(StatusCode::FORBIDDEN) if may_be_absent && self.feed.may_be_forbidden => {
                            self.report_listed(Some(failure)).await
                        }
                        _ => self.writer.report_failure(&failure).await,
                    }
                    backoff.wait().await;
                    Paging::InPages
                }
            };
            generation = generation.next();
        }
    }

    /// Finishes the list, and watches until a new list is needed. Returns the paging for that list.
    async fn follow(&self, mut list: List<'_>, generation: ListGeneration, backoff: &mut Backoff) -> Paging {
        let watch = Watch {
            feed: &self.feed,
            writer: &self.writer,
            generation,
            path: list.path,
            version: list.version.clone(),
        };
        let finished = CancellationToken::new();
        let listing = async {
            list.finish().await?;
            self.report_listed(None).await;
            finished.cancel();
            Ok::<_, Failure>(Instant::now())
        };
        let watching = async {
            let _ = tokio::time::timeout(WATCH_START_DELAY, finished.cancelled()).await;
            watch.until_expired(backoff).await;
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
        if list.was_compacted && !was_stable { Paging::AllAtOnce } else { Paging::InPages }
    }

    async fn report_listed(&self, refusal: Option<Failure>) {
        self.writer.report_listed(refusal).await;
        self.listed.cancel();
    }
}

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

    pub fn only_named(self, name: &str) -> Self {
        Self { selector: Some(("fieldSelector", format!("metadata.name={name}"))), ..self }
    }

    pub(super) fn url(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        query.extend_pairs(&self.selector);
        format!("{path}?{}", query.finish())
    }
}

/// Without retries, one failed page would restart the whole list.
const MAX_PAGE_TRIES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Paging {
    InPages,
    /// One response with no pages, which etcd's compaction cannot interrupt.
    AllAtOnce,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ListMetadata {
    resource_version: String,
    r#continue: Option<String>,
}

pub struct List<'a> {
    feed: &'a Feed,
    writer: &'a Arc<StoreWriter>,
    generation: ListGeneration,
    pub path: &'a str,
    limit: &'static str,
    /// The first page's. A watch from here misses nothing, even if later pages have later versions.
    pub version: String,
    /// Empty after the last page.
    token: String,
    count: usize,
    /// etcd compacted the first page's version before the last page was read.
    pub was_compacted: bool,
}

impl<'a> List<'a> {
    /// Reads the first page.
    pub async fn start(
        feed: &'a Feed,
        writer: &'a Arc<StoreWriter>,
        generation: ListGeneration,
        paging: Paging,
    ) -> Result<Self, Failure> {
        let limit = match feed.kind {
            _ if paging == Paging::AllAtOnce => "",
            // A definition can be a thousand times the size of any other object.
            Kind::Crd | Kind::Schema => "50",
            _ => "1000",
        };
        let mut last_failure = Failure::other("there is nothing to list");
        for path in &feed.paths {
            let mut list = Self {
                feed,
                writer,
                generation,
                path,
                limit,
                version: String::new(),
                token: String::new(),
                count: 0,
                was_compacted: false,
            };
            match list.read_page().await {
                Ok(version) => return Ok(Self { version, ..list }),
                Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => last_failure = failure,
                Err(failure) => return Err(failure),
            }
        }
        Err(last_failure)
    }

    /// Reads the remaining pages, and removes the objects that were not in the list.
    pub async fn finish(&mut self) -> Result<(), Failure> {
        let mut progress = Progress::start();
        while !self.token.is_empty() {
            self.read_later_page().await?;
            progress.report(format_args!("{}: listed {}", self.feed.name, self.count));
        }
        let writer = self.writer.clone();
        let generation = self.generation;
        spawn_blocking(move || writer.finish_list(generation)).await.map_err(Failure::other)
    }

    async fn read_later_page(&mut self) -> Result<(), Failure> {
        let mut backoff = Backoff::default();
        let mut tries = 0;
        loop {
            let Err(failure) = self.read_page().await else { return Ok(()) };
            tries += 1;
            let is_compacted = failure.status() == Some(StatusCode::GONE);
            self.was_compacted |= is_compacted;
            match token_at_a_later_version(&failure) {
                _ if tries == MAX_PAGE_TRIES => return Err(failure),
                Some(token) if is_compacted => self.token = token,
                _ if failure.is_transient() => backoff.wait().await,
                _ => return Err(failure),
            }
        }
    }

    /// Returns the page's version.
    async fn read_page(&mut self) -> Result<String, Failure> {
        let url = self.feed.url(self.path, &[("limit", self.limit), ("continue", &self.token)]);
        let page = fetch::body(&self.feed.client, &url).await?;
        let writer = self.writer.clone();
        let generation = self.generation;
        let (metadata, items) =
            spawn_blocking(move || apply_page(&page, &writer, generation)).await.map_err(Failure::other)??;
        self.count += items;
        self.token = metadata.r#continue.unwrap_or_default();
        Ok(metadata.resource_version)
    }
}

/// Kubernetes' 410 has a token that continues the list at a later version.
fn token_at_a_later_version(failure: &Failure) -> Option<String> {
    #[derive(Deserialize)]
    struct Status {
        metadata: ListMetadata,
    }
    let Failure::Refused(answer) = failure else { return None };
    let status: Status = serde_json::from_slice(answer.body()).ok()?;
    status.metadata.r#continue.filter(|token| !token.is_empty())
}

/// Also returns the number of items.
fn apply_page(page: &[u8], writer: &StoreWriter, generation: ListGeneration) -> Result<(ListMetadata, usize), Failure> {
    #[derive(Deserialize)]
    struct Page<'a> {
        metadata: ListMetadata,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let page: Page =
        serde_json::from_slice(page).map_err(|error| Failure::Other(format!("the list cannot be read: {error}")))?;
    let items = page.items.unwrap_or_default();
    let changes = items.iter().filter_map(|item| writer.read(item.get(), false).1).collect();
    writer.apply(generation, Via::List, changes);
    Ok((page.metadata, items.len()))
}

const MAX_EVENT_BYTES: usize = 256 << 20;

/// How one request for a watch ended.
enum WatchEnd {
    Resumable,
    /// The server no longer has, or does not yet have, the version to resume from.
    Expired,
}

pub struct Watch<'a> {
    pub feed: &'a Feed,
    pub writer: &'a Arc<StoreWriter>,
    pub generation: ListGeneration,
    pub path: &'a str,
    /// The resource version to resume from.
    pub version: String,
}

impl Watch<'_> {
    /// Returns when a new list is needed.
    pub async fn until_expired(mut self, backoff: &mut Backoff) {
        loop {
            let started = Instant::now();
            let end = self.request().await;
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

    async fn request(&mut self) -> Result<WatchEnd, Failure> {
        let client = &self.feed.client;
        let seconds = fastrand::u64(120..240);
        let timeout = seconds.to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &self.version),
            ("timeoutSeconds", &timeout),
        ];
        let response = client.open_stream(&self.feed.url(self.path, &parameters), None).await?;
        if response.status() != StatusCode::OK {
            let answer = client.collect(response).await?;
            let is_expired = [400, 404, 410].contains(&answer.status().as_u16()) || is_too_large(answer.body());
            return if is_expired { Ok(WatchEnd::Expired) } else { Err(Failure::Refused(answer.into())) };
        }
        self.writer.report_watching().await;
        // The server ends the watch at its timeout, so one that outlives that has lost its connection.
        let deadline = Instant::now() + Duration::from_secs(seconds + 15);
        self.read_events(response.into_body(), deadline).await
    }

    async fn read_events(&mut self, mut body: Body, deadline: Instant) -> Result<WatchEnd, Failure> {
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
            let writer = self.writer.clone();
            let generation = self.generation;
            let applied =
                spawn_blocking(move || apply_events(&lines, &writer, generation)).await.map_err(Failure::other)?;
            if let Some(version) = applied.last_version {
                self.version = version;
            }
            if let Some(end) = applied.end {
                return Ok(end);
            }
        }
    }
}

#[derive(Default)]
struct Applied {
    last_version: Option<String>,
    /// Set if one of the events is an error.
    end: Option<WatchEnd>,
}

fn apply_events(lines: &Bytes, writer: &StoreWriter, generation: ListGeneration) -> Applied {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let mut changes = Vec::new();
    let mut applied = Applied::default();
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
                applied.end = Some(if is_overload { WatchEnd::Resumable } else { WatchEnd::Expired });
                break;
            }
        };
        applied.last_version = version.or(applied.last_version);
    }
    writer.apply(generation, Via::Watch, changes);
    applied
}

fn is_overload(status: &str) -> bool {
    serde_json::from_str::<Value>(status).is_ok_and(|status| status["code"] == 429)
}

/// Whether the server has not reached the requested resource version yet.
fn is_too_large(status: &[u8]) -> bool {
    let status: Value = serde_json::from_slice(status).unwrap_or_default();
    elements(&status["details"]["causes"]).iter().any(|cause| cause["reason"] == "ResourceVersionTooLarge")
}
