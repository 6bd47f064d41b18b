//! A request to an upstream. Its body is copied as it is sent, so that the request can be retried.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, Uri};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::{Error, SendError};
use crate::model::target::Target;
use crate::net::tls::client::Trust;
use crate::util::budget::{Owner, Share};

/// Whom a request is charged to.
#[derive(Clone, Copy)]
pub struct Sender {
    pub owner: Owner,
    /// The upstream has recently accepted this caller in this workspace.
    pub is_known: bool,
}

impl Sender {
    /// specgate itself.
    pub fn own() -> Self {
        Self { owner: Owner::of("specgate"), is_known: false }
    }

    /// Anybody can make up tokens and workspace names, so unknown callers count as one workspace.
    pub fn payer(self) -> Owner {
        if self.is_known { self.owner } else { Owner::strangers("unknown callers").with_caller(self.owner.workspace()) }
    }
}

pub struct Outbound<'a> {
    pub target: &'a Target,
    pub trust: &'a Trust,
    pub method: Method,
    /// Includes the target's prefix.
    pub path: PathAndQuery,
    pub headers: HeaderMap,
    pub body: RequestBody,
    /// The headers name a user, so the connection must present the proxy client certificate. Other requests must not.
    pub identified: bool,
    pub upgrade: bool,
    pub sender: Sender,
    /// How long to wait for the response headers.
    pub timeout: Option<Duration>,
}

/// Whether a request is safe to cancel or to send again.
pub fn is_read(method: &Method, is_upgrade: bool, has_body: bool) -> bool {
    matches!(*method, Method::GET | Method::HEAD) && !is_upgrade && !has_body
}

impl Outbound<'_> {
    /// Only reads and unprocessed requests are retried, so a write never runs twice.
    pub(super) fn is_retryable(&self, failure: &SendError) -> bool {
        let is_safe = !failure.maybe_processed || is_read(&self.method, self.upgrade, !self.body.is_empty());
        is_safe && !failure.error.is_client_error() && self.body.is_replayable()
    }

    /// The request for one attempt.
    pub(super) fn request<B>(&self, uri: Uri, body: B) -> Request<B> {
        let mut request = Request::new(body);
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = uri;
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// Kubernetes accepts bodies of up to 3 MiB.
const MAX_COPY_BYTES: usize = 4 << 20;
/// A body up to this size never waits for the copy budget.
const SMALL_BODY_BYTES: usize = 64 << 10;
/// How long a request waits for the copy budget. After that it is sent without a copy.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const REPLAY_CHUNK_BYTES: usize = 64 << 10;

/// Dropping it frees the copy. An attempt in progress can still read the rest of the client's body.
#[derive(Default)]
pub struct RequestBody {
    /// `None` if the request has no body.
    upload: Option<Arc<Mutex<Upload>>>,
    /// Moves into the copy when that starts.
    share: Option<Share>,
}

struct Upload {
    incoming: Incoming,
    limit: u64,
    /// How many bytes have been read from the client.
    received: u64,
    /// How many bytes the latest attempt has read.
    position: u64,
    trailers: Option<HeaderMap>,
    has_ended: bool,
    /// If present, it holds every byte read from the client so far.
    copy: Option<BodyCopy>,
    stall_timeout: Duration,
    /// The time spent waiting for the client, excluding the current wait, which began at `waiting_since`.
    waited: Duration,
    waiting_since: Option<Instant>,
}

struct BodyCopy {
    bytes: Vec<u8>,
    share: Share,
}

/// Reads the body from its start, for one attempt.
pub struct BodyReader {
    upload: Option<Arc<Mutex<Upload>>>,
    has_read_trailers: bool,
}

impl RequestBody {
    /// The copy is charged to `share`.
    pub fn new(incoming: Incoming, limit: u64, stall_timeout: Duration, share: impl FnOnce() -> Share) -> Self {
        if incoming.is_end_stream() {
            return Self::default();
        }
        let upload = Upload {
            incoming,
            limit,
            received: 0,
            position: 0,
            trailers: None,
            has_ended: false,
            copy: None,
            stall_timeout,
            waited: Duration::ZERO,
            waiting_since: None,
        };
        Self { upload: Some(Arc::new(upload.into())), share: Some(share()) }
    }

    pub fn is_empty(&self) -> bool {
        self.upload.is_none()
    }

    /// Resolves when `timeout` has passed, not counting the time spent waiting for the client's body.
    pub(super) fn until_timeout(&self, timeout: Duration) -> impl Future<Output = Error> + use<> {
        let (upload, started) = (self.upload.clone(), Instant::now());
        async move {
            loop {
                let left = match &upload {
                    Some(upload) => upload.lock().time_left(started, timeout),
                    None => time_left(started.elapsed(), timeout).ok_or(Error::Timeout(timeout)),
                };
                match left {
                    Ok(left) => tokio::time::sleep(left).await,
                    Err(error) => return error,
                }
            }
        }
    }

    /// Reads the client's whole body, which stays charged. [`Self::replace`] must follow.
    pub async fn read_whole(&mut self) -> Result<Vec<u8>, Error> {
        let stalled = self.until_timeout(Duration::MAX);
        let (Some(upload), Some(share)) = (&self.upload, &mut self.share) else { return Ok(Vec::new()) };
        let mut bytes = Vec::new();
        let reading = async {
            while let Some(data) = poll_fn(|context| upload.lock().poll_data(context)).await? {
                bytes.extend_from_slice(&data);
                if bytes.len() > MAX_COPY_BYTES {
                    return Err(Error::BodyTooLarge(MAX_COPY_BYTES as u64));
                } else if !share.try_hold(bytes.len()) {
                    return Err(Error::Evicted);
                }
            }
            Ok(bytes)
        };
        tokio::select! { outcome = reading => outcome, error = stalled => Err(error) }
    }

    /// Sends `bytes` in place of what [`Self::read_whole`] has read.
    pub fn replace(&mut self, bytes: Vec<u8>) {
        let (Some(upload), Some(share)) = (&self.upload, self.share.take()) else { return };
        let mut upload = upload.lock();
        (upload.received, upload.waited) = (bytes.len() as u64, Duration::ZERO);
        upload.copy = Some(BodyCopy { bytes, share });
    }

    /// Starts copying the body, if its size and the budget allow.
    pub(super) async fn start_copy(&mut self) {
        let Some(upload) = &self.upload else { return };
        let Some(mut share) = self.share.take() else { return };
        let declared_len = upload.lock().incoming.size_hint().lower();
        let Ok(declared_len @ ..=MAX_COPY_BYTES) = usize::try_from(declared_len) else { return };
        if declared_len <= SMALL_BODY_BYTES
            || tokio::time::timeout(QUEUE_TIMEOUT, share.hold(declared_len)).await.is_ok()
        {
            upload.lock().copy = Some(BodyCopy { bytes: Vec::new(), share });
        }
    }

    pub(super) fn is_replayable(&self) -> bool {
        let Some(upload) = &self.upload else { return true };
        let upload = upload.lock();
        upload.received == 0 || upload.copy.is_some()
    }

    /// Rewinds the body. The previous attempt's reader must not be used again.
    pub(super) fn reader(&self) -> BodyReader {
        if let Some(upload) = &self.upload {
            upload.lock().position = 0;
        }
        BodyReader { upload: self.upload.clone(), has_read_trailers: false }
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        let Some(upload) = &self.upload else { return };
        let mut upload = upload.lock();
        // An attempt that got an early response may still be reading the copy.
        if upload.position == upload.received {
            upload.copy = None;
        }
    }
}

fn time_left(spent: Duration, timeout: Duration) -> Option<Duration> {
    timeout.checked_sub(spent).filter(|left| !left.is_zero())
}

impl Upload {
    /// The time until the upstream's or the client's timeout can expire, whichever is first.
    fn time_left(&self, started: Instant, timeout: Duration) -> Result<Duration, Error> {
        let pause = self.waiting_since.map(|since| since.elapsed()).unwrap_or_default();
        let client_time_left = time_left(pause, self.stall_timeout).ok_or(Error::BodyStalled(self.stall_timeout))?;
        let spent = started.elapsed().saturating_sub(self.waited + pause);
        Ok(time_left(spent, timeout).ok_or(Error::Timeout(timeout))?.min(client_time_left))
    }

    /// The client's next data, or `None` at its end.
    fn poll_data(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, Error>> {
        if self.has_ended {
            return Poll::Ready(Ok(None));
        }
        let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(context) else {
            self.waiting_since.get_or_insert_with(Instant::now);
            return Poll::Pending;
        };
        self.waited += self.waiting_since.take().map(|since| since.elapsed()).unwrap_or_default();
        let data = match frame.transpose().map_err(|_| Error::BodyBroken)?.map(Frame::into_data) {
            Some(Ok(data)) => data,
            last => {
                self.trailers = last.and_then(Result::err).and_then(|frame| frame.into_trailers().ok());
                self.has_ended = true;
                return Poll::Ready(Ok(None));
            }
        };
        self.received += data.len() as u64;
        if self.received > self.limit {
            self.copy = None;
            return Poll::Ready(Err(Error::BodyTooLarge(self.limit)));
        }
        self.copy.take_if(|copy| !copy.append(&data));
        Poll::Ready(Ok(Some(data)))
    }

    /// The next chunk to replay from the copy.
    fn next_copied(&self) -> Result<Bytes, Error> {
        let copy = self.copy.as_ref().ok_or(Error::BodyBroken)?;
        let rest = copy.bytes.get(self.position as usize..).unwrap_or_default();
        Ok(Bytes::copy_from_slice(&rest[..rest.len().min(REPLAY_CHUNK_BYTES)]))
    }
}

impl BodyCopy {
    /// Returns false if the size limit or the budget is exceeded.
    fn append(&mut self, data: &[u8]) -> bool {
        let size = self.bytes.len() + data.len();
        let fits = size <= MAX_COPY_BYTES && self.share.try_hold(size);
        if fits {
            self.bytes.extend_from_slice(data);
        }
        fits
    }
}

impl Body for BodyReader {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let reader = self.get_mut();
        let Some(upload) = &reader.upload else { return Poll::Ready(None) };
        let mut upload = upload.lock();
        let data = if upload.position < upload.received {
            Some(upload.next_copied()?)
        } else {
            ready!(upload.poll_data(context))?
        };
        if let Some(data) = data {
            upload.position += data.len() as u64;
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        if std::mem::replace(&mut reader.has_read_trailers, true) {
            return Poll::Ready(None);
        }
        Poll::Ready(upload.trailers.clone().map(|trailers| Ok(Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.upload.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let Some(upload) = &self.upload else { return SizeHint::with_exact(0) };
        let upload = upload.lock();
        match upload.incoming.size_hint().exact() {
            Some(unread) => SizeHint::with_exact(unread + upload.received - upload.position),
            None => SizeHint::default(),
        }
    }
}
