//! Lists and watches one resource, for as long as its handle is kept.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::Connection;
use super::sink::{Change, Sink, StoreSink};
use crate::catalog::Rules;
use crate::catalog::object::Kind;
use crate::catalog::read::{self, Envelope, Key, Reader};
use crate::model::discovery::strings;
use crate::model::path::ROOT;
use crate::sources::SharedStore;
use crate::sources::health::{Health, Progress};
use crate::sources::survey::{self, Failure};

const LARGEST_EVENT: usize = 256 << 20;

pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_millis(200))
    }
}

impl Backoff {
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        self.0 = (self.0 * 2).min(Duration::from_secs(5));
    }
}

pub struct Feed {
    pub name: String,
    pub connection: Connection,
    pub kind: Kind,
    /// Tried in turn while the server answers 404, as older releases lack newer versions.
    pub paths: Vec<String>,
    /// A label or field selector, as a query parameter.
    pub selector: Option<(&'static str, String)>,
    /// Until the resource has been listed once, a 404 means that there are no objects.
    pub optional: bool,
    pub reader: Reader,
    pub health: Arc<Health>,
}

/// Dropping it ends the feed and removes its objects.
pub struct FeedHandle {
    /// Whether a whole list has been applied.
    listed: watch::Receiver<bool>,
    running: DropGuard,
}

impl FeedHandle {
    /// Lets the feed run for as long as the process does.
    pub fn keep(self) {
        self.running.disarm();
    }

    pub async fn listed(&self) {
        let _ = self.listed.clone().wait_for(|listed| *listed).await;
    }
}

/// Where a watch resumes.
struct Cursor {
    path: String,
    version: String,
}

/// How a watch ended.
enum Ending {
    Resumable,
    /// The server no longer has, or does not yet have, the cursor's version.
    Expired,
}

struct Running<S> {
    feed: Feed,
    sink: S,
}

impl Feed {
    pub fn new(
        name: String,
        connection: &Connection,
        kind: Kind,
        paths: &[&str],
        rules: Rules,
        health: &Arc<Health>,
    ) -> Self {
        let reader = Reader { rules, home: Ok(ROOT), shard: None };
        Self {
            name,
            connection: connection.clone(),
            kind,
            paths: strings(paths),
            selector: None,
            optional: false,
            reader,
            health: health.clone(),
        }
    }

    pub fn fill(self, store: &SharedStore) -> FeedHandle {
        let sink = StoreSink::new(store, &self.name);
        self.start(sink)
    }

    pub fn start(self, sink: impl Sink) -> FeedHandle {
        let (listed, handle_listed) = watch::channel(false);
        let stop = CancellationToken::new();
        let handle = FeedHandle { listed: handle_listed, running: stop.clone().drop_guard() };
        let running = Arc::new(Running { feed: self, sink });
        tokio::spawn(async move {
            stop.run_until_cancelled(running.run(&listed)).await;
            running.feed.health.forget(&running.feed.name);
            // No list has the number 0, so this removes everything.
            spawn_blocking(move || running.sink.sweep(0));
        });
        handle
    }

    fn url(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty())).extend_pairs(&self.selector);
        format!("{path}?{}", query.finish())
    }
}

impl<S: Sink> Running<S> {
    async fn run(self: &Arc<Self>, listed: &watch::Sender<bool>) {
        let Feed { name, health, optional, .. } = &self.feed;
        let (mut backoff, mut list, mut has_existed) = (Backoff::default(), 0, false);
        loop {
            list += 1;
            match self.list(list).await {
                Ok(cursor) => {
                    has_existed = true;
                    health.succeeded(name);
                    listed.send_replace(true);
                    self.follow(cursor, list, &mut backoff).await;
                }
                Err(failure) if *optional && !has_existed && failure.status() == Some(StatusCode::NOT_FOUND) => {
                    health.succeeded(name);
                    listed.send_replace(true);
                    backoff.wait().await;
                }
                Err(failure) => {
                    health.failed(name, failure);
                    backoff.wait().await;
                }
            }
        }
    }

    /// Watches until a new list is needed.
    async fn follow(self: &Arc<Self>, mut cursor: Cursor, list: u32, backoff: &mut Backoff) {
        loop {
            let started = Instant::now();
            let ending = self.watch(&mut cursor, list).await;
            if let Err(failure) = &ending {
                self.feed.health.failed(&self.feed.name, failure);
            }
            // A server that ends each watch at once must not be asked in a tight loop.
            if started.elapsed() < Duration::from_secs(1)
                || ending.as_ref().is_err_and(|_| started.elapsed() < Duration::from_secs(10))
            {
                backoff.wait().await;
            } else {
                *backoff = Backoff::default();
            }
            if matches!(ending, Ok(Ending::Expired)) {
                return;
            }
        }
    }

    async fn list(self: &Arc<Self>, list: u32) -> Result<Cursor, Failure> {
        let mut outcome = Err(Failure::other("there is nothing to list"));
        for path in &self.feed.paths {
            outcome = self.list_at(path, list).await;
            if !outcome.as_ref().is_err_and(|failure| failure.status() == Some(StatusCode::NOT_FOUND)) {
                break;
            }
        }
        outcome
    }

    async fn list_at(self: &Arc<Self>, path: &str, list: u32) -> Result<Cursor, Failure> {
        // A definition can be a thousand times the size of any other object.
        let limit = if matches!(self.feed.kind, Kind::Crd | Kind::Schema) { "50" } else { "1000" };
        let (mut token, mut count, mut progress) = (String::new(), 0, Progress::start());
        loop {
            let page =
                survey::body(&self.feed.connection, &self.feed.url(path, &[("limit", limit), ("continue", &token)]))
                    .await?;
            let this = self.clone();
            let (metadata, items) =
                spawn_blocking(move || this.apply_page(&page, list)).await.map_err(Failure::other)??;
            count += items;
            progress.report(format_args!("{}: listed {count}", self.feed.name));
            token = metadata.r#continue.unwrap_or_default();
            if token.is_empty() {
                let this = self.clone();
                spawn_blocking(move || (list > 1).then(|| this.sink.sweep(list))).await.map_err(Failure::other)?;
                return Ok(Cursor { path: path.to_owned(), version: metadata.resource_version });
            }
        }
    }

    fn apply_page(&self, page: &[u8], list: u32) -> Result<(ListMetadata, usize), Failure> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: ListMetadata,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let page: Page = serde_json::from_slice(page)
            .map_err(|error| Failure::Other(format!("the list cannot be read: {error}")))?;
        let items = page.items.unwrap_or_default();
        self.sink.apply(list, items.iter().filter_map(|item| self.read(item.get(), false).1).collect());
        Ok((page.metadata, items.len()))
    }

    /// The object's resource version, and what it changes. An object that cannot be read costs only itself.
    fn read(&self, json: &str, deleted: bool) -> (Option<String>, Option<(Key, Change)>) {
        let Feed { name, kind, reader, .. } = &self.feed;
        let envelope: Result<Envelope, _> = read::parse("", json);
        let version = envelope.as_ref().ok().and_then(Envelope::resource_version);
        let reading = match envelope.and_then(|envelope| reader.read_envelope(*kind, &envelope, json)) {
            Ok(reading) => reading,
            Err(cause) => {
                tracing::warn!("{name}: an object is left out: {cause:?}");
                return (version, None);
            }
        };
        let change = match reading.object {
            Ok(Some(object)) if !deleted => Change::Set { object, created: reading.created },
            Err(cause) if !deleted => {
                tracing::warn!("{name}: {:?} in {} cannot be read: {cause:?}", reading.key.name, reading.key.place);
                Change::Unreadable
            }
            _ => Change::Removed,
        };
        (version, Some((reading.key, change)))
    }

    async fn watch(self: &Arc<Self>, cursor: &mut Cursor, list: u32) -> Result<Ending, Failure> {
        let Feed { connection, health, name, .. } = &self.feed;
        let seconds = fastrand::u64(120..240);
        let timeout = seconds.to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &cursor.version),
            ("timeoutSeconds", &timeout),
        ];
        let response = connection.open_stream(&self.feed.url(&cursor.path, &parameters), None).await?;
        if response.status() != StatusCode::OK {
            let answer = connection.collect(response).await?;
            let status: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
            let is_expired = [400, 404, 410].contains(&answer.status().as_u16()) || is_too_large(&status);
            return if is_expired { Ok(Ending::Expired) } else { Err(Failure::Refused(answer.into())) };
        }
        health.succeeded(name);

        // The server ends the watch at its timeout, so one that outlives that has lost its connection.
        let deadline = tokio::time::Instant::now() + Duration::from_secs(seconds + 15);
        let (mut body, mut pending) = (response.into_body(), BytesMut::new());
        while let Some(frame) = tokio::time::timeout_at(deadline, body.frame())
            .await
            .map_err(|_| Failure::other("the watch fell silent"))?
        {
            let data = frame
                .map_err(|error| Failure::Other(format!("the watch broke off: {error}")))?
                .into_data()
                .unwrap_or_default();
            pending.extend_from_slice(&data);
            let Some(last_newline) = memchr::memrchr(b'\n', &data) else {
                if pending.len() > LARGEST_EVENT {
                    return Ok(Ending::Expired);
                }
                continue;
            };
            let lines = pending.split_to(pending.len() - data.len() + last_newline + 1).freeze();
            let this = self.clone();
            let (version, ending) =
                spawn_blocking(move || this.apply_events(&lines, list)).await.map_err(Failure::other)?;
            cursor.version = version.unwrap_or_else(|| cursor.version.clone());
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
        Ok(Ending::Resumable)
    }

    /// Returns the last resource version among the events, and the ending if one of them is an error.
    fn apply_events(&self, lines: &Bytes, list: u32) -> (Option<String>, Option<Ending>) {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let (mut changes, mut version, mut ending) = (Vec::new(), None, None);
        for event in serde_json::Deserializer::from_slice(lines).into_iter::<Event>() {
            match event.as_ref().map(|event| (event.r#type, event.object.get())) {
                Ok(("BOOKMARK", json)) => {
                    version = read::parse("", json).ok().as_ref().and_then(Envelope::resource_version).or(version)
                }
                Ok((change @ ("ADDED" | "MODIFIED" | "DELETED"), json)) => {
                    let (own_version, change) = self.read(json, change == "DELETED");
                    version = own_version.or(version);
                    changes.extend(change);
                }
                // After any error but overload, only a new list is sure to miss nothing.
                other => {
                    let is_overload = other.is_ok_and(|(_, json)| {
                        serde_json::from_str::<Value>(json).is_ok_and(|status| status["code"] == 429)
                    });
                    ending = Some(if is_overload { Ending::Resumable } else { Ending::Expired });
                    break;
                }
            }
        }
        self.sink.apply(list, changes);
        (version, ending)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    #[serde(default)]
    resource_version: String,
    r#continue: Option<String>,
}

fn is_too_large(status: &Value) -> bool {
    let text = status.to_string();
    text.contains("ResourceVersionTooLarge") || text.contains("Too large resource version")
}
