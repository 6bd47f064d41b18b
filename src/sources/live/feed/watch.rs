//! Follows a list's changes, for as long as the server can resume from where it was.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::{Cursor, Feed, Running};
use crate::catalog::read::{self, Envelope};
use crate::sources::live::backoff::Backoff;
use crate::sources::live::sink::Sink;
use crate::sources::survey::Failure;

const LARGEST_EVENT: usize = 256 << 20;

/// How a watch ended.
enum Ending {
    Resumable,
    /// The server no longer has, or does not yet have, the cursor's version.
    Expired,
}

impl<S: Sink> Running<S> {
    /// Watches until a new list is needed.
    pub async fn follow(self: &Arc<Self>, mut cursor: Cursor, list: u32, backoff: &mut Backoff) {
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
        let mut body = response.into_body();
        let mut pending = BytesMut::new();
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
        let mut changes = Vec::new();
        let mut version = None;
        let mut ending = None;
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

fn is_too_large(status: &Value) -> bool {
    let text = status.to_string();
    text.contains("ResourceVersionTooLarge") || text.contains("Too large resource version")
}
