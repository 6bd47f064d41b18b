//! The ways in which a request to an upstream can fail.

use std::io;
use std::time::Duration;

use http::StatusCode;

use crate::model::status::Status;
use crate::model::target::Target;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("has no ready address")]
    NoReplica,
    #[error("cannot be reached: {0}")]
    Connect(io::Error),
    #[error("failed the TLS handshake: {0}")]
    Tls(io::Error),
    #[error("did not answer within {0:?}")]
    Timeout(Duration),
    #[error("failed to complete the response: {0}")]
    Broken(String),
    /// A GOAWAY or REFUSED_STREAM, which guarantees that the upstream did not process the request.
    #[error("rejected the request without processing it")]
    Unprocessed,
    #[error("does not use TLS, so specgate cannot forward a client certificate's identity to it")]
    IdentityInCleartext,
    #[error("was not sent the whole request: its body is larger than the limit of {0} bytes")]
    BodyTooLarge(u64),
    #[error("was not sent the whole request: the client's body ended early")]
    BodyBroken,
    #[error("was not sent the whole request: the client sent nothing of its body for {0:?}")]
    BodyStalled(Duration),
    #[error("was not contacted: specgate has reached its limit of open files, of which you hold the most")]
    NoDescriptor,
    #[error("was not read to the end: specgate has reached one of its limits, of which you hold the most")]
    Evicted,
}

impl Error {
    /// Converts a connection error. If the request body caused it, returns the body's error.
    pub fn from_chain(error: impl std::error::Error + 'static) -> Self {
        let mut innermost: &(dyn std::error::Error + 'static) = &error;
        while let Some(source) = innermost.source() {
            innermost = source;
        }
        match innermost.downcast_ref() {
            Some(Self::BodyTooLarge(limit)) => Self::BodyTooLarge(*limit),
            Some(Self::BodyBroken) => Self::BodyBroken,
            _ => Self::Broken(innermost.to_string()),
        }
    }

    pub fn describe(&self, target: &Target) -> String {
        format!("the upstream {} {self}", target.authority)
    }

    pub fn is_client_error(&self) -> bool {
        self.code().is_client_error()
    }

    pub fn to_status(&self, message: String) -> Status {
        let status = Status::new(self.code(), message);
        if matches!(self, Self::Unprocessed | Self::NoDescriptor | Self::Evicted) {
            status.retry_soon()
        } else {
            status
        }
    }

    fn code(&self) -> StatusCode {
        match self {
            Self::NoReplica | Self::Connect(_) | Self::Unprocessed => StatusCode::SERVICE_UNAVAILABLE,
            Self::Tls(_) | Self::Broken(_) => StatusCode::BAD_GATEWAY,
            Self::Timeout(_) => StatusCode::GATEWAY_TIMEOUT,
            Self::IdentityInCleartext => StatusCode::FORBIDDEN,
            Self::BodyTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BodyBroken => StatusCode::BAD_REQUEST,
            Self::BodyStalled(_) => StatusCode::REQUEST_TIMEOUT,
            Self::NoDescriptor | Self::Evicted => StatusCode::TOO_MANY_REQUESTS,
        }
    }

    /// A label for the metrics.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::NoReplica => "no_replica",
            Self::Connect(_) => "connect",
            Self::Tls(_) | Self::IdentityInCleartext => "tls",
            Self::Timeout(_) => "timeout",
            Self::Broken(_) => "broken",
            Self::Unprocessed => "turned_away",
            Self::BodyTooLarge(_) | Self::BodyBroken | Self::BodyStalled(_) => "request_body",
            Self::NoDescriptor | Self::Evicted => "limit",
        }
    }
}

/// A request that got no response.
pub struct SendError {
    pub error: Error,
    pub maybe_processed: bool,
    /// The attempt used a pooled connection.
    pub was_reused: bool,
}

impl SendError {
    pub fn unsent(error: Error) -> Self {
        Self { error, maybe_processed: false, was_reused: false }
    }

    pub fn sent(error: Error) -> Self {
        Self { maybe_processed: true, ..Self::unsent(error) }
    }
}
