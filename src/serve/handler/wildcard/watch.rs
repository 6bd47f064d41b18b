//! A merged watch. It reads from its endpoints only as fast as the client reads.

use std::hash::BuildHasher;
use std::time::Duration;

use anyhow::bail;
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::future::{BoxFuture, OptionFuture, try_join_all};
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, Stream, StreamExt};
use http::Response;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::endpoint::{self, Endpoint};
use super::query::Query;
use crate::model::status::Status;
use crate::net::merge::{self, Event, EventMerger, LineReader, ObjectType};
use crate::net::proxy::{BufferedBody, Sender};
use crate::serve::handler::body::{Reply, ResponseBody};
use crate::serve::handler::context::RequestContext;
use crate::serve::handler::streams::{self, End, StreamPermit};
use crate::sources::{EndpointLookup, Wildcard};

const MAX_BATCH_BYTES: usize = 64 << 10;
/// Limits `Watch::senders` to about 130 KiB.
const MAX_REMEMBERED_CONSUMERS: usize = 7000;
/// When one endpoint ends its watch, the others get this long to deliver their remaining events.
const END_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// An endpoint's index and its next line, or `None` at the end of its watch.
type Line = (usize, anyhow::Result<Option<Bytes>>);

struct Watch {
    endpoints: Vec<Endpoint>,
    lines: SelectAll<BoxStream<'static, Line>>,
    merger: EventMerger,
    endpoint_of: EndpointLookup,
    /// The index of the endpoint that has sent each consumer's events, by the hash of its cluster name.
    senders: HashMap<u64, usize>,
    /// Resolves at shutdown, at eviction, or when the endpoints change.
    interruption: BoxFuture<'static, End>,
    deadline: Option<Instant>,
    end: Option<End>,
    _permit: StreamPermit,
}

pub async fn answer(
    context: &RequestContext<'_>,
    endpoints: Vec<Endpoint>,
    query: Query,
    Wildcard { watch, endpoint_of, .. }: Wildcard<'_>,
    object_type: ObjectType,
    sender: Sender,
    evicted: &CancellationToken,
) -> Reply {
    let responses = try_join_all(endpoints.iter().map(|endpoint| endpoint.open(query.watch(&endpoint.id)))).await?;
    let sender = Sender { is_known: true, ..sender };
    let permit = context.shared.streams.open(&context.shared.limits, sender, endpoints.len(), evicted, false)?;
    let evicted = evicted.clone().cancelled_owned();
    let draining = permit.draining();
    let interruption = async {
        tokio::select! {
            () = draining => End::Clean,
            () = evicted => End::WithError(streams::evicted_watch()),
            status = streams::until_outdated(watch) => End::WithError(status),
        }
    };
    let response = endpoint::response(responses.iter().map(Response::headers));
    let own_timeout = query.watch_timeout.filter(|_| endpoints.is_empty());
    let watch = Watch {
        lines: (0..).zip(responses).map(|(index, upstream)| lines(index, upstream.into_body()).boxed()).collect(),
        merger: EventMerger::new(Endpoint::ids(&endpoints), query.watch_start(), query.allows_bookmarks, object_type),
        endpoints,
        endpoint_of,
        senders: HashMap::default(),
        interruption: interruption.boxed(),
        deadline: own_timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        end: None,
        _permit: permit,
    };
    let batches = stream::try_unfold(watch, |mut it| async { Ok(it.next_batch().await?.map(|batch| (batch, it))) });
    Ok(response.map(|_| ResponseBody::Stream(batches.boxed())))
}

fn lines(index: usize, body: BufferedBody) -> impl Stream<Item = Line> {
    stream::unfold(Some((body, LineReader::default())), move |reading| async move {
        let (mut body, mut reader) = reading?;
        let line = next_line(&mut body, &mut reader).await;
        let has_more = matches!(line, Ok(Some(_)));
        Some(((index, line), has_more.then_some((body, reader))))
    })
}

async fn next_line(body: &mut BufferedBody, reader: &mut LineReader) -> anyhow::Result<Option<Bytes>> {
    loop {
        let line = reader.next_line()?;
        body.set_retained(reader.partial_bytes());
        if let Some(line) = line {
            return Ok(Some(line));
        }
        match http_body_util::BodyExt::frame(body).await {
            Some(frame) => reader.push(frame?.into_data().unwrap_or_default()),
            None if reader.partial_bytes() > 0 => bail!("it ended in the middle of an event"),
            None => return Ok(None),
        }
    }
}

impl Watch {
    async fn next_batch(&mut self) -> Result<Option<Bytes>, Status> {
        loop {
            let batch = self.merger.take_batch();
            if !batch.is_empty() {
                return Ok(Some(batch));
            }
            match self.end.take() {
                None => self.gather().await,
                Some(End::Clean) => return Ok(None),
                Some(End::Broken(status)) => return Err(status),
                Some(End::WithError(status)) => {
                    self.end = Some(End::Clean);
                    return Ok(Some(merge::error_event(&status)));
                }
            }
        }
    }

    /// Waits for one line, then adds any others that have already arrived.
    async fn gather(&mut self) {
        let deadline = OptionFuture::from(self.deadline.map(tokio::time::sleep_until));
        tokio::select! {
            biased;
            end = &mut self.interruption => self.end = Some(end),
            Some(()) = deadline => self.end = Some(End::Clean),
            line = self.lines.next(), if !self.endpoints.is_empty() => self.add(line),
        }
        while self.end.is_none()
            && !self.endpoints.is_empty()
            && self.merger.batch_size() < MAX_BATCH_BYTES
            && let Some(line) = self.lines.next().now_or_never()
        {
            self.add(line);
        }
    }

    /// `line` is `None` when every endpoint has ended.
    fn add(&mut self, line: Option<Line>) {
        let Some((index, line)) = line else { return self.end = Some(End::Clean) };
        let outcome = match line {
            Ok(Some(line)) => self.add_event(index, &line),
            Ok(None) => {
                self.deadline.get_or_insert(Instant::now() + END_GRACE_PERIOD);
                Ok(None)
            }
            Err(cause) => Err(cause),
        };
        self.end = match outcome {
            Ok(last_event) => last_event.map(End::WithError),
            Err(cause) => {
                let status = self.endpoints[index].protocol_error(cause);
                self.endpoints[index].report_broken_response(&status);
                Some(End::Broken(status))
            }
        };
    }

    /// Returns the Status that the watch ends with, if this event ends it.
    fn add_event(&mut self, index: usize, line: &[u8]) -> anyhow::Result<Option<Status>> {
        let Some(event) = Event::parse(line)? else { return Ok(None) };
        if let Some(cluster) = event.cluster()
            && self.has_migrated(cluster, index, event.is_deletion())
        {
            return Ok(Some(Status::expired("a consumer has migrated to another shard, so list again")));
        }
        Ok(self.merger.add(index, event)?.map(|status| self.endpoints[index].relayed_status(status)))
    }

    /// After a migration, the old shard sends deletions for objects that still exist. This checks both the earlier
    /// events and the catalog, because the catalog may lag and a resumed watch may have missed the first events.
    fn has_migrated(&mut self, cluster: &str, index: usize, is_deletion: bool) -> bool {
        if self.senders.len() == MAX_REMEMBERED_CONSUMERS {
            self.senders.clear();
        }
        let hash = self.senders.hasher().hash_one(cluster);
        let is_other_endpoint = |now| now != self.endpoints[index].target;
        *self.senders.entry(hash).or_insert(index) != index
            || (is_deletion && (self.endpoint_of)(cluster).is_some_and(is_other_endpoint))
    }
}
