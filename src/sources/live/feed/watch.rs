//! Watches for changes after a list, for as long as the server can resume the watch.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::definition::Feed;
use super::store_writer::{StoreWriter, Via};
use crate::catalog::ListGeneration;
use crate::catalog::read::Envelope;
use crate::net::fetch::Failure;
use crate::openapi::json::elements;
use crate::sources::live::retry::Backoff;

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
