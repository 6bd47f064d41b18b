//! With `--public-url`, replaces the shards' own URLs in a response by their addresses at specgate.
//!
//! A controller that got a shard's own URL would dial it. So a response that cannot be rewritten is an error.

mod fields;
pub mod request;

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, VARY};
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::fields::Syntax;
use self::request::{Rewrite, is_binary, run_by_size, syntax_of};
use super::body::{Reply, ResponseBody};
use super::context::RequestContext;
use super::request_info::RequestInfo;
use super::shared::Shared;
use super::streams::{self, End};
use crate::model::status::Status;
use crate::net::headers;
use crate::net::merge::{self, LineReader};
use crate::serve::limits;
use crate::sources::Scope;
use crate::sources::shards::{ShardSet, Unknown};
use crate::util::budget::{self, Owner, Share};
use crate::util::{LogRateLimit, text};

/// A shorter response is not compressed, as with a merged list.
const MIN_GZIP_BYTES: usize = 32 << 10;

/// Rewrites the response that `forwarding` resolves to.
pub async fn around(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    rewrite: &Rewrite,
    info: RequestInfo<'_>,
    forwarding: impl Future<Output = Reply>,
) -> Reply {
    if headers::requested_upgrade(&context.head.headers).is_some() {
        return Err(Status::bad_request("this kind's URLs are rewritten, so it cannot be watched over a WebSocket"));
    }
    let mut response = forwarding.await?;
    let has_objects = response.status().is_success() && response.status() != StatusCode::NO_CONTENT;
    let Some(shards) = context.shared.shards.get().filter(|_| has_objects) else { return Ok(response) };
    for name in [CONTENT_LENGTH, ETAG] {
        response.headers_mut().remove(name);
    }
    if context.head.method == Method::HEAD {
        return Ok(response.map(|_| ResponseBody::default()));
    }
    let is_write = context.head.method != Method::GET;
    let syntax = syntax_of(response.headers());
    let encoding = headers::items(response.headers(), CONTENT_ENCODING).find(|encoding| *encoding != "identity");
    let is_unreadable = |format: &&str| is_binary(format) || (info.is_watch && syntax == Syntax::Yaml);
    let format = headers::items(response.headers(), CONTENT_TYPE).find(is_unreadable);
    if let Some(format) = encoding.or(format) {
        return Err(failure(context.shared, &format!("it is in the format {format:?}"), is_write));
    }
    let mut changes = shards.subscribe();
    let shards = changes.borrow_and_update().clone();
    let (shared, owner) = (context.shared.clone(), context.sender(scope).payer());
    let rewriter = Rewriter { shared, shards, owner, syntax, list: rewrite.list };
    if info.is_watch {
        return Ok(RewrittenWatch::start(response, rewriter, changes));
    }
    rewrite_whole(response, rewriter, rewrite.accepts_gzip, is_write).await
}

fn failure(shared: &Shared, cause: &str, is_write: bool) -> Status {
    shared.metrics.count_upstream_error("rewrite");
    let done = if is_write { "the upstream has processed the request, but " } else { "" };
    Status::new(
        StatusCode::BAD_GATEWAY,
        format!("{done}the URLs in the upstream's response cannot be rewritten: {cause}"),
    )
}

#[derive(Clone)]
struct Rewriter {
    shared: Arc<Shared>,
    shards: Arc<ShardSet>,
    owner: Owner,
    syntax: Syntax,
    list: &'static str,
}

impl Rewriter {
    fn rewrite(&self, body: Bytes) -> anyhow::Result<Bytes> {
        let replace = |url: &str| self.shards.public_url(url).inspect_err(|unknown| self.report(url, *unknown)).ok();
        Ok(fields::replace_urls(&body, self.syntax, self.list, replace)?.map_or(body, Bytes::from))
    }

    /// The cause may be a mistyped `--shard` or a newer kcp. But any tenant can write a URL, so the log is rate-limited.
    fn report(&self, url: &str, unknown: Unknown) {
        static WARNINGS: LogRateLimit = LogRateLimit::new();
        let (label, cause) = match unknown {
            Unknown::Shard => ("unknown_shard", "it begins with no known shard's virtualWorkspaceURL"),
            Unknown::Service => ("unknown_service", "specgate does not forward its virtual workspace"),
        };
        self.shared.metrics.urls_not_rewritten.get_or_create(&[("cause", label)]).inc();
        if WARNINGS.allows() {
            tracing::warn!("the URL {:?} was not rewritten, as {cause}", text::excerpt(url));
        }
    }
}

/// Reads the whole body before it sends the headers, so that a failure can still be a Status.
async fn rewrite_whole(response: Response<ResponseBody>, rewriter: Rewriter, gzip: bool, is_write: bool) -> Reply {
    let (mut head, mut body) = response.into_parts();
    let (shared, owner) = (rewriter.shared.clone(), rewriter.owner);
    let mut share = shared.limits.buffers.share(owner);
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| failure(&shared, &format!("the upstream {error}"), is_write))?;
        whole.extend_from_slice(&frame.into_data().unwrap_or_default());
        // The rewritten copy is charged in advance. A write has taken effect, and a 429 would make the client repeat it.
        if !share.try_hold(whole.len() * 2) {
            let refusal = limits::refusal("buffered bytes");
            return Err(if is_write { failure(&shared, &refusal.message(), true) } else { refusal });
        }
    }
    let (size, gzip) = (whole.len(), gzip && whole.len() >= MIN_GZIP_BYTES);
    let work = move || {
        let rewritten = rewriter.rewrite(whole.into())?;
        if !gzip {
            return Ok(rewritten);
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&rewritten)?;
        Ok(encoder.finish()?.into())
    };
    let rewritten = run_by_size(&shared.build_pool, owner, size, work).await;
    let rewritten = rewritten.map_err(|cause| failure(&shared, &format!("{cause:#}"), is_write))?;
    if gzip {
        head.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        head.headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
    share.try_resize(rewritten.len());
    Ok(Response::from_parts(head, budget::with_guard(rewritten, share).into()))
}

/// Rewrites one event at a time, as fast as the client reads.
struct RewrittenWatch {
    upstream: ResponseBody,
    lines: LineReader,
    /// Pays for the start of an event that has not ended yet.
    share: Share,
    rewriter: Rewriter,
    shard_changes: watch::Receiver<Arc<ShardSet>>,
}

impl RewrittenWatch {
    fn start(
        response: Response<ResponseBody>,
        rewriter: Rewriter,
        shard_changes: watch::Receiver<Arc<ShardSet>>,
    ) -> Response<ResponseBody> {
        let evicted = response.extensions().get::<CancellationToken>().cloned().unwrap_or_default();
        let share = rewriter.shared.limits.buffers.evictable_share(rewriter.owner, &evicted);
        response.map(|upstream| {
            let watch = Self { upstream, lines: LineReader::default(), share, rewriter, shard_changes };
            let events = stream::try_unfold(Some(watch), |watch| async {
                let Some(mut watch) = watch else { return Ok(None) };
                match watch.next_event().await {
                    Ok(event) => Ok(Some((event, Some(watch)))),
                    Err(End::Clean) => Ok(None),
                    Err(End::WithError(status)) => Ok(Some((merge::error_event(&status), None))),
                    Err(End::Broken(status)) => Err(status),
                }
            });
            ResponseBody::Stream(events.boxed())
        })
    }

    async fn next_event(&mut self) -> Result<Bytes, End> {
        let shared = self.rewriter.shared.clone();
        let invalid = |cause: anyhow::Error| End::WithError(failure(&shared, &format!("{cause:#}"), false));
        loop {
            match self.lines.next_line().map_err(invalid)? {
                Some(line) if line.trim_ascii().is_empty() => return Ok(line),
                Some(line) => {
                    let (rewriter, size) = (self.rewriter.clone(), line.len());
                    let work = move || rewriter.rewrite(line);
                    return run_by_size(&shared.build_pool, self.rewriter.owner, size, work).await.map_err(invalid);
                }
                None if !self.share.try_resize(self.lines.partial_bytes()) => {
                    return Err(End::WithError(streams::evicted_watch()));
                }
                None => self.read().await?,
            }
        }
    }

    async fn read(&mut self) -> Result<(), End> {
        let frame = tokio::select! {
            biased;
            // The client may have a URL of a shard that specgate did not know yet, and no event would correct it.
            _ = self.shard_changes.changed() => {
                return Err(End::WithError(Status::expired("kcp's shards have changed, so list again")));
            }
            frame = self.upstream.frame() => frame,
        };
        let broken = |cause: String| End::Broken(Status::new(StatusCode::BAD_GATEWAY, cause));
        match frame {
            Some(frame) => {
                self.lines.push(frame.map_err(|error| broken(error.to_string()))?.into_data().unwrap_or_default())
            }
            None if self.lines.partial_bytes() > 0 => {
                return Err(broken("the watch ended in the middle of an event".into()));
            }
            None => return Err(End::Clean),
        }
        Ok(())
    }
}
