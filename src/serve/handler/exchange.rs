//! One request, who sent it, and the means to answer it.

use std::hash::Hash;
use std::sync::Arc;

use http::{Method, StatusCode, request};

use super::address::Address;
use super::pacer::FairScheduler;
use super::shared::Shared;
use super::stopwatch::Stopwatch;
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::proxy::{self, Proxy};
use crate::net::tls::client::Trust;
use crate::serve::auth::{Caller, Peer};
use crate::sources::Scope;
use crate::util::budget::Owner;

pub struct RequestContext<'a> {
    pub shared: &'a Arc<Shared>,
    pub proxy: &'a Proxy,
    pub scheduler: &'a FairScheduler,
    pub address: &'a Address<'a>,
    pub head: request::Parts,
    pub peer: &'a Peer,
    pub caller: Caller,
    pub upstream_time: Stopwatch,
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

    /// Fails if the caller has a certificate, and an upstream with this trust cannot be told so.
    pub fn require_proxy_certificate(&self, trust: &Trust) -> Result<(), Status> {
        if self.caller.is_verified() && !trust.current().can_identify() {
            let message = "specgate has verified who you are, but cannot tell the upstream: it has no --proxy-client-cert. A bearer token alone would work";
            return Err(Status::new(StatusCode::FORBIDDEN, message));
        }
        Ok(())
    }

    /// Callers with no credentials are apart from a workspace's others, so the plainest stranger takes nothing of theirs.
    pub fn owner_in(&self, workspace: impl Hash) -> Owner {
        Owner::of((workspace, self.has_credentials()))
    }

    pub fn caller_in(&self, scope: &Scope) -> Owner {
        Owner::of(self.caller.digest(&self.head.headers, scope.identity()))
    }

    /// Counts the failure, and words it for the caller.
    pub fn upstream_failure(&self, target: &Target, error: &proxy::Error) -> Status {
        self.shared.metrics.count_upstream_error(error.cause());
        error.to_status(error.describe(target))
    }
}
