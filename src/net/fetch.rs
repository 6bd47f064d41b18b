//! Fetches single documents from a server. Each implementation of `Fetch` supplies its own credentials.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::util::text;

pub type BufferedResponse = http::Response<Bytes>;

/// GETs a path below one workspace. It does not follow redirects, because kcp's lead out of the workspace.
pub trait Fetch: Sync {
    fn get(
        &self,
        path: &str,
        if_none_match: Option<&HeaderValue>,
    ) -> impl Future<Output = Result<BufferedResponse, Failure>> + Send;
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The server responded with a status other than 200.
    #[error("{}: {}", .0.status(), message_of(.0))]
    Refused(Box<BufferedResponse>),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    pub fn other(cause: impl Display) -> Self {
        Self::Other(cause.to_string())
    }

    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused(response) => Some(response.status()),
            Self::Other(_) => None,
        }
    }

    pub fn is_unavailable(&self) -> bool {
        self.status().is_some_and(|status| status.is_server_error())
    }

    /// Whether a retry may succeed.
    pub fn is_transient(&self) -> bool {
        self.status().is_none_or(|status| !status.is_client_error() || status == StatusCode::TOO_MANY_REQUESTS)
    }

    pub fn is_redirect(&self) -> bool {
        self.status().is_some_and(|status| status.is_redirection())
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }
}

fn message_of(response: &BufferedResponse) -> String {
    let status: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    text::excerpt(status["message"].as_str().unwrap_or(&String::from_utf8_lossy(response.body())))
}

pub async fn within<T>(timeout: Duration, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let too_slow = |_| Err(Failure::Other(format!("there was no answer within {timeout:.0?}")));
    tokio::time::timeout(timeout, step).await.unwrap_or_else(too_slow)
}

pub fn successful(response: BufferedResponse) -> Result<BufferedResponse, Failure> {
    if response.status() == StatusCode::OK { Ok(response) } else { Err(Failure::Refused(response.into())) }
}

pub async fn body(server: &impl Fetch, path: &str) -> Result<Bytes, Failure> {
    Ok(successful(server.get(path, None).await?)?.into_body())
}

pub fn parse<T: DeserializeOwned>(path: &str, body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body)
        .map_err(|error| Failure::Other(format!("the answer to {path} cannot be read: {error}")))
}

pub async fn json<T: DeserializeOwned>(server: &impl Fetch, path: &str) -> Result<T, Failure> {
    parse(path, &body(server, path).await?)
}
