//! Reads a whole list, page by page.

use std::sync::Arc;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::definition::Feed;
use super::store_writer::{StoreWriter, Via};
use crate::catalog::ListGeneration;
use crate::catalog::object::Kind;
use crate::net::fetch::{self, Failure};
use crate::sources::health::Progress;
use crate::sources::live::retry::Backoff;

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
