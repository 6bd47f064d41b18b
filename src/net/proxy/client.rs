//! Fetches and buffers documents from one server, for the requests that specgate makes itself.

use std::time::Duration;

use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Response};
use http_body_util::BodyExt;

use super::error::Error;
use super::request::{Outbound, RequestBody, Sender};
use super::send::Proxy;
use crate::model::target::Target;
use crate::net::fetch::{BufferedResponse, Failure, Fetch};
use crate::net::tls::client::Trust;
use crate::util::budget::Share;

const MAX_RESPONSE_BYTES: usize = 128 << 20;

pub struct UpstreamClient<'a> {
    pub proxy: &'a Proxy,
    pub target: &'a Target,
    pub trust: &'a Trust,
    /// Inserted between the target's prefix and each path.
    pub root: &'a str,
    pub headers: HeaderMap,
    /// As in [`Outbound`].
    pub identified: bool,
    pub sender: Sender,
    /// Covers each response, including its body.
    pub timeout: Duration,
}

impl UpstreamClient<'_> {
    /// The body's bytes are charged to `share` while they arrive.
    pub async fn read(
        &self,
        path: &str,
        if_none_match: Option<&HeaderValue>,
        share: Option<Share>,
    ) -> Result<BufferedResponse, Error> {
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
            path: path.try_into().map_err(Error::from_chain)?,
            headers,
            body: RequestBody::default(),
            identified: self.identified,
            upgrade: false,
            sender: self.sender,
            timeout: None,
        };
        let response = tokio::time::timeout(self.timeout, self.collect(outbound, share)).await;
        response.map_err(|_| Error::Timeout(self.timeout))?
    }

    async fn collect(&self, outbound: Outbound<'_>, mut share: Option<Share>) -> Result<BufferedResponse, Error> {
        let response = self.proxy.send(outbound).await.map_err(|failure| failure.error)?;
        let (head, mut body) = response.into_parts();
        let mut buffer = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            let size = buffer.len() + data.len();
            if size > MAX_RESPONSE_BYTES || share.as_mut().is_some_and(|share| !share.try_hold(size)) {
                return Err(Error::Broken("its response exceeds specgate's memory budget".into()));
            }
            buffer.extend_from_slice(&data);
        }
        Ok(Response::from_parts(head, buffer.into()))
    }
}

impl Fetch for UpstreamClient<'_> {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<BufferedResponse, Failure> {
        self.read(path, if_none_match, None).await.map_err(|error| Failure::Other(error.describe(self.target)))
    }
}
