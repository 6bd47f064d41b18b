//! Streams one page of a merged list. It reads the endpoints in order, as fast as the client reads.

use std::collections::VecDeque;
use std::io::{self, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::future::{try_join, try_join_all};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_ENCODING, VARY};
use http::{HeaderMap, HeaderValue};

use super::endpoint::{self, Endpoint};
use super::query::Query;
use crate::model::status::Status;
use crate::net::merge::{Continuation, Envelope, ListReader, ListWriter};
use crate::net::proxy::BufferedBody;
use crate::serve::handler::body::{Reply, ResponseBody};
use crate::serve::handler::permit::UpstreamPermit;
use crate::util::budget::Share;

/// This much is read before the headers are sent, so that a failure in a short list gets a proper Status.
const READ_AHEAD: usize = 32 << 10;
/// The memory of one compressor.
pub const GZIP_BYTES: usize = 384 << 10;

/// One endpoint's list response.
struct EndpointList {
    index: usize,
    headers: HeaderMap,
    body: BufferedBody,
    reader: ListReader,
    has_objects: bool,
}

struct Page {
    endpoints: Vec<Endpoint>,
    query: Query,
    continuation: Continuation,
    /// The open responses, in the order of `continuation.unread`.
    responses: VecDeque<EndpointList>,
    /// How many more objects fit in the page.
    remaining: Option<usize>,
    writer: ListWriter,
    /// Objects to send after the separator that was just returned.
    queued: Option<Bytes>,
    _permit: UpstreamPermit,
    gzip: Option<Share>,
}

/// The response is compressed if `gzip` is given, which pays for the compressor.
pub async fn answer(endpoints: Vec<Endpoint>, mut query: Query, permit: UpstreamPermit, gzip: Option<Share>) -> Reply {
    let (continuation, responses) = match (query.continuation.take(), query.limit) {
        (Some(continuation), limit) => {
            let upstream = open_next(&endpoints, &query, &continuation, limit).await?;
            (continuation, Vec::from_iter(upstream))
        }
        (None, Some(limit)) => open_first_page(&endpoints, &query, limit).await?,
        (None, None) => {
            let open =
                |(index, it): (usize, &Endpoint)| EndpointList::open(&endpoints, index, query.first_page(&it.id, None));
            let responses = try_join_all(endpoints.iter().enumerate().map(open)).await?;
            (Continuation { unread: Endpoint::ids(&endpoints).into(), ..Continuation::default() }, responses)
        }
    };
    let mut response = endpoint::response(responses.iter().map(|upstream| &upstream.headers));
    let mut page = Page {
        remaining: query.limit,
        endpoints,
        query,
        continuation,
        responses: responses.into(),
        writer: ListWriter::default(),
        queued: None,
        _permit: permit,
        gzip,
    };
    let mut start = Vec::new();
    while start.len() < READ_AHEAD {
        let Some(chunk) = page.next_chunk().await? else { return Ok(response.map(|_| Bytes::from(start).into())) };
        start.extend_from_slice(&chunk);
    }
    let is_gzipped = page.gzip.is_some();
    let rest = stream::try_unfold(page, |mut page| async {
        let chunk = page.next_chunk().await.inspect_err(|status| page.report_failure(status))?;
        Ok(chunk.map(|chunk| (chunk, page)))
    });
    let chunks = stream::iter([Ok(start.into())]).chain(rest);
    response.headers_mut().insert(VARY, HeaderValue::from_static("Accept-Encoding"));
    if !is_gzipped {
        return Ok(response.map(|_| ResponseBody::Stream(chunks.boxed())));
    }
    response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    Ok(response.map(|_| ResponseBody::Stream(gzipped(chunks).boxed())))
}

/// Uses kube-apiserver's compression level. An error omits the gzip trailer, so the body does not look complete.
fn gzipped(chunks: impl Stream<Item = Result<Bytes, Status>>) -> impl Stream<Item = Result<Bytes, Status>> {
    let encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let failed = |error: io::Error| Status::internal(error.to_string());
    stream::try_unfold(Some((Box::pin(chunks), encoder)), move |state| async move {
        let Some((mut chunks, mut encoder)) = state else { return Ok(None) };
        while encoder.get_ref().is_empty() {
            let Some(chunk) = chunks.try_next().await? else {
                return Ok(Some((encoder.finish().map_err(failed)?.into(), None)));
            };
            encoder.write_all(&chunk).map_err(failed)?;
            // Yield, so that a fast endpoint cannot starve the thread's other connections.
            tokio::task::yield_now().await;
        }
        Ok(Some((std::mem::take(encoder.get_mut()).into(), Some((chunks, encoder)))))
    })
}

/// Requests a full page from the first endpoint, and one object from each other to pin its resource version.
async fn open_first_page(
    endpoints: &[Endpoint],
    query: &Query,
    limit: usize,
) -> Result<(Continuation, Vec<EndpointList>), Status> {
    let mut continuation = Continuation::default();
    let Some(first) = endpoints.first() else { return Ok((continuation, Vec::new())) };
    let first_response = EndpointList::open(endpoints, 0, query.first_page(&first.id, Some(limit)));
    let samples = try_join_all((1..endpoints.len()).map(|index| sample(endpoints, index, query)));
    let (first_response, samples) = try_join(first_response, samples).await?;
    continuation.unread.push_back(first.id.clone());
    for (endpoint, (version, has_objects)) in endpoints[1..].iter().zip(samples) {
        continuation.versions.set(&endpoint.id, &version);
        if has_objects {
            continuation.unread.push_back(endpoint.id.clone());
        }
    }
    Ok((continuation, vec![first_response]))
}

/// Returns an endpoint's resource version, and whether it has any objects.
async fn sample(endpoints: &[Endpoint], index: usize, query: &Query) -> Result<(String, bool), Status> {
    let endpoint = &endpoints[index];
    let mut upstream = EndpointList::open(endpoints, index, query.first_page(&endpoint.id, Some(1))).await?;
    while upstream.next_objects(endpoint).await?.is_some() {}
    let envelope = upstream.finish(endpoint)?;
    Ok((envelope.version, upstream.reader.count() > 0 || envelope.token.is_some()))
}

/// `None` if every endpoint has been read.
async fn open_next(
    endpoints: &[Endpoint],
    query: &Query,
    continuation: &Continuation,
    limit: Option<usize>,
) -> Result<Option<EndpointList>, Status> {
    let Some(id) = continuation.unread.front() else { return Ok(None) };
    let index = endpoints.iter().position(|endpoint| endpoint.id == *id);
    let index = index.ok_or_else(|| Status::internal("the continue token names an unknown endpoint"))?;
    EndpointList::open(endpoints, index, query.later_page(continuation, id, limit)).await.map(Some)
}

impl EndpointList {
    async fn open(endpoints: &[Endpoint], index: usize, query: String) -> Result<Self, Status> {
        let (head, body) = endpoints[index].open(query).await?.into_parts();
        Ok(Self { index, headers: head.headers, body, reader: ListReader::default(), has_objects: false })
    }

    async fn next_objects(&mut self, endpoint: &Endpoint) -> Result<Option<Bytes>, Status> {
        while let Some(chunk) = endpoint.next_chunk(&mut self.body).await? {
            let objects = self.reader.read(chunk).map_err(|cause| endpoint.protocol_error(cause))?;
            if !objects.is_empty() {
                return Ok(Some(objects));
            }
        }
        Ok(None)
    }

    fn finish(&self, endpoint: &Endpoint) -> Result<Envelope, Status> {
        self.reader.finish().map_err(|cause| endpoint.protocol_error(cause))
    }
}

impl Page {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        if let Some(objects) = self.queued.take() {
            return Ok(Some(objects));
        }
        while let Some(upstream) = self.responses.front_mut() {
            let endpoint = &self.endpoints[upstream.index];
            let Some(objects) = upstream.next_objects(endpoint).await? else {
                match self.finish_response().await? {
                    Some(end) => return Ok(Some(end)),
                    None => continue,
                }
            };
            if std::mem::replace(&mut upstream.has_objects, true) {
                return Ok(Some(objects));
            }
            self.queued = Some(objects);
            let array = upstream.reader.array().unwrap_or_default();
            return self.writer.before_objects(array).map(Some).map_err(|cause| endpoint.protocol_error(cause));
        }
        Ok(None)
    }

    /// The failed endpoint is always the first unread one.
    fn report_failure(&self, status: &Status) {
        let current = self.continuation.unread.front();
        if let Some(endpoint) = self.endpoints.iter().find(|endpoint| Some(&endpoint.id) == current) {
            endpoint.report_broken_response(status);
        }
    }

    /// Call this when the front response has ended. Returns the end of the page, unless another response follows.
    async fn finish_response(&mut self) -> Result<Option<Bytes>, Status> {
        let Some(upstream) = self.responses.pop_front() else { return Ok(None) };
        let endpoint = &self.endpoints[upstream.index];
        let mut envelope = upstream.finish(endpoint)?;
        if self.continuation.versions.get(&endpoint.id).is_none() {
            self.continuation.versions.set(&endpoint.id, &envelope.version);
        }
        self.remaining = self.remaining.map(|remaining| remaining.saturating_sub(upstream.reader.count()));
        drop(upstream);
        self.continuation.token = envelope.token.take();
        match (&self.continuation.token, self.remaining) {
            (Some(_), None) => return Err(endpoint.protocol_error("it paginated a list that had no limit")),
            (Some(_), Some(_)) => {}
            (None, _) => {
                self.continuation.unread.pop_front();
                self.open_next().await?;
            }
        }
        Ok(self.responses.is_empty().then(|| self.writer.end(envelope, &self.continuation)))
    }

    async fn open_next(&mut self) -> Result<(), Status> {
        if !self.responses.is_empty() || self.remaining == Some(0) {
            return Ok(());
        }
        match open_next(&self.endpoints, &self.query, &self.continuation, self.remaining).await {
            Ok(upstream) => self.responses.extend(upstream),
            // End the page here. The next page starts at that endpoint, and can report its failure as a Status.
            Err(_) if self.remaining.is_some() && self.writer.has_begun() => {}
            Err(status) => return Err(status),
        }
        Ok(())
    }
}
