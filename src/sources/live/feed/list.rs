//! Reads a whole list, page by page.

use std::sync::Arc;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::definition::{Cursor, Feed};
use super::sink::Sink;
use crate::catalog::ListGeneration;
use crate::catalog::object::Kind;
use crate::fetch::{self, Failure};
use crate::sources::health::Progress;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    #[serde(default)]
    resource_version: String,
    r#continue: Option<String>,
}

pub async fn read(feed: &Feed, sink: &Arc<Sink>, generation: ListGeneration) -> Result<Cursor, Failure> {
    let mut outcome = Err(Failure::other("there is nothing to list"));
    for path in &feed.paths {
        outcome = read_at(path, feed, sink, generation).await;
        if !outcome.as_ref().is_err_and(|failure| failure.status() == Some(StatusCode::NOT_FOUND)) {
            break;
        }
    }
    outcome
}

async fn read_at(path: &str, feed: &Feed, sink: &Arc<Sink>, generation: ListGeneration) -> Result<Cursor, Failure> {
    // A definition can be a thousand times the size of any other object.
    let limit = if matches!(feed.kind, Kind::Crd | Kind::Schema) { "50" } else { "1000" };
    let mut token = String::new();
    let mut count = 0;
    let mut progress = Progress::start();
    let version = loop {
        let page = fetch::body(&feed.client, &feed.url(path, &[("limit", limit), ("continue", &token)])).await?;
        let sink = sink.clone();
        let (metadata, items) =
            spawn_blocking(move || apply_page(&page, &sink, generation)).await.map_err(Failure::other)??;
        count += items;
        progress.report(format_args!("{}: listed {count}", feed.name));
        token = metadata.r#continue.unwrap_or_default();
        if token.is_empty() {
            break metadata.resource_version;
        }
    };
    if generation != ListGeneration::FIRST {
        let sink = sink.clone();
        spawn_blocking(move || sink.sweep(generation)).await.map_err(Failure::other)?;
    }
    Ok(Cursor { path: path.to_owned(), version })
}

/// Also returns the number of items.
fn apply_page(page: &[u8], sink: &Sink, generation: ListGeneration) -> Result<(ListMetadata, usize), Failure> {
    #[derive(Deserialize)]
    struct Page<'a> {
        metadata: ListMetadata,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let page: Page =
        serde_json::from_slice(page).map_err(|error| Failure::Other(format!("the list cannot be read: {error}")))?;
    let items = page.items.unwrap_or_default();
    sink.apply(generation, items.iter().filter_map(|item| sink.read(item.get(), false).1).collect());
    Ok((page.metadata, items.len()))
}
