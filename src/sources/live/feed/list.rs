//! Reads a whole list, page by page.

use std::sync::Arc;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::{Cursor, Running};
use crate::catalog::object::Kind;
use crate::sources::health::Progress;
use crate::sources::live::sink::Sink;
use crate::sources::survey::{self, Failure};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    #[serde(default)]
    resource_version: String,
    r#continue: Option<String>,
}

impl<S: Sink> Running<S> {
    pub async fn list(self: &Arc<Self>, list: u32) -> Result<Cursor, Failure> {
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
        let mut token = String::new();
        let mut count = 0;
        let mut progress = Progress::start();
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
}
