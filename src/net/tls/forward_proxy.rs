//! The proxy that a kubeconfig's `proxy-url` names.

use std::io;

use anyhow::{Context, ensure};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tower::ServiceExt;

#[derive(Clone)]
pub struct ForwardProxy(Intercept);

impl ForwardProxy {
    /// The URL may hold a password, so an error does not repeat it.
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        ensure!(url.starts_with("http://") || url.starts_with("socks5://"), "it must start with http:// or socks5://");
        let for_any_server = Matcher::builder().all(url).build().intercept(&Uri::from_static("https://server"));
        for_any_server.map(Self).context("it is no URL")
    }

    /// A tunnel to `server`, whose name the proxy resolves.
    pub async fn connect(&self, server: Uri) -> io::Result<TcpStream> {
        let proxy = self.0.uri();
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        let socket = if proxy.scheme_str() == Some("socks5") {
            let mut socks = SocksV5::new(proxy.clone(), connector);
            if let Some((user, password)) = self.0.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.oneshot(server).await.map_err(anyhow::Error::from)
        } else {
            let mut tunnel = Tunnel::new(proxy.clone(), connector);
            if let Some(credentials) = self.0.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.oneshot(server).await.map_err(anyhow::Error::from)
        };
        let failed = |error| io::Error::other(format!("through the kubeconfig's proxy-url {proxy}: {error:#}"));
        socket.map(|socket| socket.into_inner()).map_err(failed)
    }
}
