//! Reads whole documents from one server, for the requests that specgate makes itself.

use std::time::Duration;

use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Response};
use http_body_util::{BodyExt, Limited};

use super::body::RequestBody;
use super::error::Error;
use super::outbound::Outbound;
use super::send::Proxy;
use crate::fetch::{Answer, Failure, Fetch};
use crate::model::target::Target;
use crate::tls::client::Trust;

const LARGEST_ANSWER: usize = 256 << 20;

pub struct Client<'a> {
    pub proxy: &'a Proxy,
    pub target: &'a Target,
    pub trust: &'a Trust,
    /// Comes between the target's prefix and each path.
    pub root: &'a str,
    pub headers: HeaderMap,
    /// As in [`Outbound`].
    pub identified: bool,
    /// For each whole answer.
    pub timeout: Duration,
}

impl Client<'_> {
    pub async fn read(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<Answer, Error> {
        let mut headers = self.headers.clone();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(crate::USER_AGENT));
        if let Some(etag) = if_none_match {
            headers.insert(IF_NONE_MATCH, etag.clone());
        }
        let path = [&self.target.prefix, self.root, path].concat();
        let outbound = Outbound {
            target: self.target,
            trust: self.trust,
            method: Method::GET,
            path: path.try_into().map_err(|error| Error::from_chain(&error))?,
            headers,
            body: RequestBody::default(),
            identified: self.identified,
            upgrade: false,
            timeout: None,
        };
        tokio::time::timeout(self.timeout, self.collect(outbound)).await.unwrap_or(Err(Error::Timeout(self.timeout)))
    }

    async fn collect(&self, outbound: Outbound<'_>) -> Result<Answer, Error> {
        let response = self.proxy.send(outbound).await.map_err(|failure| failure.error)?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await;
        let body = body.map_err(|error| Error::from_chain(&*error))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

impl Fetch for Client<'_> {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<Answer, Failure> {
        self.read(path, if_none_match).await.map_err(|error| Failure::Other(error.describe(self.target)))
    }
}
