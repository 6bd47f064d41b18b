//! Lists and watches.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use http::{Response, StatusCode};
use serde_json::{Value, json};

use super::request::{self, Failure, Request};
use super::store::{Change, State, Store};

const MAX_WATCH_SECONDS: u64 = 3600;

fn expired() -> Failure {
    Failure::new(StatusCode::GONE, "Expired", "the demo does not have that resource version: list again")
}

fn selected(request: &Request, state: &State, version: u64) -> Result<Vec<Arc<Value>>, Failure> {
    let objects = state.objects_at(version).ok_or_else(expired)?.into_iter();
    Ok(objects.filter(|(key, object)| request.selects(key, object)).map(|(_, object)| object).collect())
}

pub fn list(request: &Request, store: &Store) -> Result<Response<Body>, Failure> {
    let state = store.lock();
    let read_token = |token: &str| {
        token.split_once('-').and_then(|(version, skipped)| version.parse().ok().zip(skipped.parse().ok()))
    };
    let (version, skipped): (u64, usize) = match (request.parameter("continue"), request.number("resourceVersion")?) {
        ("", Some(version)) if version > state.version() => return Err(expired()),
        ("", Some(version)) if request.parameter("resourceVersionMatch") == "Exact" => (version, 0),
        ("", _) => (state.version(), 0),
        (token, _) => read_token(token).ok_or_else(|| Failure::bad_request("the continue token is not valid"))?,
    };
    let all = selected(request, &state, version)?;
    let limit = request.number("limit")?.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
    let items = Vec::from_iter(all.iter().skip(skipped).take(limit));
    let mut metadata = json!({"resourceVersion": version.to_string()});
    if skipped + items.len() < all.len() {
        metadata["continue"] = format!("{version}-{}", skipped + items.len()).into();
    }
    let list = json!({"apiVersion": request.api_version(), "kind": request.api.names.list_kind, "metadata": metadata, "items": items});
    Ok(request::json(StatusCode::OK, &list))
}

fn line(kind: &str, object: &Value) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

/// An object that enters or leaves the selection counts as added or deleted.
fn event(request: &Request, change: &Change) -> Option<String> {
    let [before, after] =
        [&change.before, &change.after].map(|it| it.as_deref().filter(|it| request.selects(&change.key, it)));
    match (before, after) {
        (None, after) => Some(line("ADDED", after?)),
        (Some(_), Some(after)) => Some(line("MODIFIED", after)),
        (Some(before), None) => {
            let mut last = before.clone();
            last["metadata"]["resourceVersion"] = change.version.to_string().into();
            Some(line("DELETED", &last))
        }
    }
}

pub fn watch(request: Request, store: Arc<Store>) -> Result<Response<Body>, Failure> {
    let timeout = request.number("timeoutSeconds")?.unwrap_or(u64::MAX).min(MAX_WATCH_SECONDS);
    let (given, wants_initial) = (request.number("resourceVersion")?, request.parameter("sendInitialEvents"));
    let has_initial = wants_initial == "true" || (wants_initial.is_empty() && given.is_none());
    let state = store.lock();
    let start = given.filter(|_| !has_initial).unwrap_or(state.version());
    let initial = if has_initial { selected(&request, &state, start)? } else { Vec::new() };
    let bookmark = (has_initial && request.parameter("allowWatchBookmarks") == "true").then(|| {
        let mut metadata = json!({"resourceVersion": start.to_string()});
        if wants_initial == "true" {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        line(
            "BOOKMARK",
            &json!({"apiVersion": request.api_version(), "kind": request.api.names.kind, "metadata": metadata}),
        )
    });
    let versions = state.subscribe();
    drop(state);

    let changes = stream::unfold(Some((start, versions, request, store)), |watch| async {
        let (seen, mut versions, request, store) = watch?;
        versions.wait_for(|version| *version != seen).await.map(drop).ok()?;
        let next = store.lock().changes_after(seen).and_then(|mut changes| Some(event(&request, changes.next()?)));
        Some(match next {
            Some(event) => (event.unwrap_or_default(), Some((seen + 1, versions, request, store))),
            None => (line("ERROR", &expired().status), None),
        })
    });
    let lines = stream::iter(initial.into_iter().map(|object| line("ADDED", &object)).chain(bookmark)).chain(changes);
    let lines = lines.take_until(tokio::time::sleep(Duration::from_secs(timeout)));
    Ok(request::streamed(Body::from_stream(lines.map(Ok::<_, Infallible>))))
}
