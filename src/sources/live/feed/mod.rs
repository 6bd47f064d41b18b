//! Lists and watches one resource, for as long as its handle is kept.

mod list;
mod watch;

use std::sync::Arc;

use http::StatusCode;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::backoff::Backoff;
use super::connection::Connection;
use super::sink::{Change, Sink, StoreSink};
use crate::catalog::Rules;
use crate::catalog::object::Kind;
use crate::catalog::read::{self, Envelope, Key, Reader};
use crate::model::discovery::strings;
use crate::model::path::ROOT;
use crate::sources::SharedStore;
use crate::sources::health::Health;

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
    /// Cancelled once a whole list has been applied.
    listed: CancellationToken,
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

/// Where a watch resumes.
struct Cursor {
    path: String,
    version: String,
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
        let listed = CancellationToken::new();
        let stop = CancellationToken::new();
        let handle = FeedHandle { listed: listed.clone(), running: stop.clone().drop_guard() };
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
    async fn run(self: &Arc<Self>, listed: &CancellationToken) {
        let Feed { name, health, optional, .. } = &self.feed;
        let mut backoff = Backoff::default();
        let mut list = 0;
        let mut has_existed = false;
        loop {
            list += 1;
            match self.list(list).await {
                Ok(cursor) => {
                    has_existed = true;
                    health.succeeded(name);
                    listed.cancel();
                    self.follow(cursor, list, &mut backoff).await;
                }
                Err(failure) if *optional && !has_existed && failure.status() == Some(StatusCode::NOT_FOUND) => {
                    health.succeeded(name);
                    listed.cancel();
                    backoff.wait().await;
                }
                Err(failure) => {
                    health.failed(name, failure);
                    backoff.wait().await;
                }
            }
        }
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
}
