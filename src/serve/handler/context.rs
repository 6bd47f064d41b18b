//! The state of one request: who sent it, what serves it, and how long it has waited for upstreams.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, Response, StatusCode, Version, request};
use parking_lot::Mutex;

use super::address::Address;
use super::rewrite::request::Rewrite;
use super::scheduler::FairScheduler;
use super::shared::Shared;
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::proxy::{self, Proxy, Sender};
use crate::net::tls::client::Trust;
use crate::serve::auth::{Caller, Peer};
use crate::sources::Scope;
use crate::util::budget::Owner;
use crate::util::metrics::{ABANDONED, RouteLabel, UpstreamTime};

pub struct RequestContext<'a> {
    pub shared: &'a Arc<Shared>,
    pub proxy: &'a Proxy,
    pub scheduler: &'a FairScheduler,
    pub address: &'a Address<'a>,
    pub head: request::Parts,
    pub peer: &'a Peer,
    pub caller: Caller,
    /// Set if the request is for a kind that has shards' URLs, and `--public-url` is given.
    pub rewrite: Option<Rewrite>,
    pub upstream_time: Stopwatch,
    /// The route's metrics label, until the request has a response.
    pub pending_route: Option<&'static str>,
    pub started: Instant,
}

impl RequestContext<'_> {
    pub fn has_credentials(&self) -> bool {
        self.caller.has_credentials(&self.head.headers)
    }

    pub fn require_read(&self) -> Result<(), Status> {
        match self.head.method {
            Method::GET | Method::HEAD => Ok(()),
            _ => Err(Status::read_only(&self.head.method)),
        }
    }

    /// Fails if the caller authenticated with a certificate, and there is no proxy client certificate to forward that.
    pub fn require_proxy_certificate(&self, trust: &Trust) -> Result<(), Status> {
        if self.caller.is_verified() && !trust.current().can_identify() {
            let message = "specgate cannot forward your certificate's identity to the upstream without --proxy-client-cert. Use a bearer token alone";
            return Err(Status::new(StatusCode::FORBIDDEN, message));
        }
        Ok(())
    }

    pub fn owner(&self, scope: &Scope) -> Owner {
        let workspace = if scope.name.is_empty() { self.address.virtual_root() } else { scope.tenant() };
        Owner::of(workspace).with_caller(self.caller.user(&self.head.headers))
    }

    pub fn sender(&self, scope: &Scope) -> Sender {
        let owner = self.owner(scope);
        Sender { owner, is_known: self.shared.limits.known_callers.contains_key(&owner) }
    }

    /// Learns from an upstream's response whether it accepts the caller. If so, the caller pays for its connection.
    pub fn learn_from_response(&self, sender: &mut Sender, status: StatusCode) {
        let known_callers = &self.shared.limits.known_callers;
        // Paths such as `/livez` are open to anybody, in any workspace that they make up.
        if !sender.is_known && status.as_u16() < 300 && self.address.path().starts_with("/api") {
            known_callers.insert(sender.owner, ());
            sender.is_known = true;
        } else if sender.is_known && status == StatusCode::UNAUTHORIZED {
            known_callers.invalidate(&sender.owner);
            sender.is_known = false;
        }
        if sender.is_known {
            self.peer.connection.used_by(sender.owner, self.head.version == Version::HTTP_2);
        }
    }

    /// Counts the failure in the metrics, and converts it to a Status.
    pub fn upstream_failure(&self, target: &Target, error: &proxy::Error) -> Status {
        self.shared.metrics.count_upstream_error(error.cause());
        error.to_status(error.describe(target))
    }

    /// Labels the response for the metrics middleware, which counts it.
    pub fn finish<B>(&mut self, response: &mut Response<B>) {
        if let Some(route) = self.pending_route.take() {
            response.extensions_mut().insert(RouteLabel(route));
        }
        if let Some(waited) = self.upstream_time.total() {
            response.extensions_mut().insert(UpstreamTime(waited));
        }
    }
}

impl Drop for RequestContext<'_> {
    /// Counts a request whose client disconnected. A panic becomes a response, which the middleware counts.
    fn drop(&mut self) {
        if let Some(route) = self.pending_route.filter(|_| !std::thread::panicking()) {
            self.shared.metrics.count_request(route, ABANDONED, self.started.elapsed(), self.upstream_time.total());
        }
    }
}

#[derive(Default)]
pub struct Stopwatch(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    open: usize,
    since: Option<Instant>,
    total: Option<Duration>,
}

/// The stopwatch runs while at least one guard exists.
pub struct StopwatchGuard<'a>(&'a Stopwatch);

impl Stopwatch {
    pub fn start(&self) -> StopwatchGuard<'_> {
        let mut waits = self.0.lock();
        waits.open += 1;
        waits.since.get_or_insert_with(Instant::now);
        StopwatchGuard(self)
    }

    /// `None` if it has never run.
    pub fn total(&self) -> Option<Duration> {
        self.0.lock().total
    }
}

impl Drop for StopwatchGuard<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.0.lock();
        waits.open -= 1;
        if waits.open == 0
            && let Some(since) = waits.since.take()
        {
            *waits.total.get_or_insert_default() += since.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_waits_count_once() {
        const PAUSE: Duration = Duration::from_millis(20);
        let stopwatch = Stopwatch::default();
        assert_eq!(stopwatch.total(), None);
        let started = Instant::now();
        let waits = [stopwatch.start(), stopwatch.start()];
        std::thread::sleep(PAUSE);
        drop(waits);
        assert!((PAUSE..=started.elapsed()).contains(&stopwatch.total().unwrap()));
    }
}
