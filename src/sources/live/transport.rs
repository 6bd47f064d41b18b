//! kube's client, with specgate's verifier: kube's own refuses a self-signed server that kubectl accepts.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn client(config: &kube::Config) -> anyhow::Result<kube::Client> {
    let mut tls = config.rustls_client_config()?;
    // A pod's CA is a file, which kube reloads.
    let is_fixed = config.root_cert_file.is_none() && !config.accept_invalid_certs;
    if let Some(roots) = config.root_cert.as_ref().filter(|_| is_fixed) {
        tls.dangerous().set_certificate_verifier(tls::client::verifier(roots));
    }
    let mut connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let mut connector = TimeoutConnector::new(connector.enable_http1().build());
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let pool = legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}
