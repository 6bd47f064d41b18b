//! Sends requests as a kubeconfig's user. kube's own client refuses certificates that kubectl accepts, and uses no `proxy-url`.

use std::io;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::config::AuthInfo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

use crate::model::target::Target;
use crate::net::enable_keepalive;
use crate::net::tls;
use crate::net::tls::client::ClusterTlsConfig;
use crate::util::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Each key is a header, and a `HeaderMap` panics when it is full.
const MAX_EXTRA_KEYS: usize = 1000;

pub type Client = BoxCloneSyncService<Request<Empty<Bytes>>, Response<Incoming>, legacy::Error>;

/// The caller must already have run any exec plugin of `user`.
pub fn client(server: &Target, cluster: ClusterTlsConfig, user: AuthInfo) -> anyhow::Result<Client> {
    let tls = cluster.client_config(client_certificate(&user)?)?;
    let name = cluster.server_name(server.host()).to_owned().try_into().context("tls-server-name")?;
    let (host, port) = (server.host().to_owned(), server.port());
    let tcp = service_fn(move |url: Uri| {
        let (proxy, host) = (cluster.proxy.clone(), host.clone());
        let connect = async move {
            let socket = match proxy {
                Some(proxy) => proxy.connect(url).await?,
                None => TcpStream::connect((host, port)).await?,
            };
            enable_keepalive(&socket)?;
            io::Result::Ok(TokioIo::new(socket))
        };
        connect.boxed()
    });
    let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let https = https.with_server_name_resolver(FixedServerNameResolver::new(name)).enable_http1();
    let mut connector = TimeoutConnector::new(https.wrap_connector(tcp));
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let pool = legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let mut headers = impersonation_headers(&user)?;
    headers.extend(authorization(&user)?.map(|value| (AUTHORIZATION, value)));
    Ok(Client::new(pool.map_request(move |mut request: Request<_>| {
        request.headers_mut().extend(headers.clone());
        request
    })))
}

fn authorization(user: &AuthInfo) -> anyhow::Result<Option<HeaderValue>> {
    let value = match (user.username.as_ref().zip(user.password.as_ref()), token(user)?) {
        (Some((name, password)), _) => {
            format!("Basic {}", STANDARD.encode(format!("{name}:{}", password.expose_secret())))
        }
        (None, Some(token)) => format!("Bearer {token}"),
        (None, None) => return Ok(None),
    };
    let mut value = HeaderValue::from_bytes(value.as_bytes())?;
    value.set_sensitive(true);
    Ok(Some(value))
}

fn impersonation_headers(user: &AuthInfo) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut append = |field: &str, suffix: &str, values: &[String]| {
        let name = HeaderName::try_from(format!("impersonate-{suffix}")).context(field.to_owned())?;
        for value in values {
            let value = HeaderValue::from_bytes(value.as_bytes()).ok();
            headers.append(&name, value.with_context(|| format!("{field} has a control character in it"))?);
        }
        anyhow::Ok(())
    };
    append("as", "user", user.impersonate.as_slice())?;
    append("as-uid", "uid", user.impersonate_uid.as_slice())?;
    append("as-groups", "group", user.impersonate_groups.as_deref().unwrap_or_default())?;
    for (index, (key, values)) in user.impersonate_user_extra.iter().flatten().enumerate() {
        ensure!(index < MAX_EXTRA_KEYS, "as-user-extra has more than {MAX_EXTRA_KEYS} keys");
        append("as-user-extra", &format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), values)?;
    }
    Ok(headers)
}

/// As in kubectl, `tokenFile` wins over `token`, and whitespace around the token is ignored.
fn token(user: &AuthInfo) -> anyhow::Result<Option<String>> {
    let from_file =
        user.token_file.as_ref().map(|file| text::read(file.as_ref()).with_context(|| format!("tokenFile {file}")));
    let token = match (from_file, &user.token) {
        (Some(Ok(token)), _) if !token.trim().is_empty() => token,
        (_, Some(token)) => token.expose_secret().to_owned(),
        (Some(Err(error)), None) => return Err(error),
        (Some(Ok(_)), None) => bail!("tokenFile is empty"),
        (None, None) => return Ok(None),
    };
    if token.trim().contains(char::is_control) {
        bail!("the token has a control character in it");
    }
    Ok(Some(token.trim().to_owned()))
}

fn client_certificate(user: &AuthInfo) -> anyhow::Result<Option<CertifiedKey>> {
    let Some(chain) = pem("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?
    else {
        return Ok(None);
    };
    let key = pem("client-key", user.client_key_data.as_ref().map(ExposeSecret::expose_secret), &user.client_key)?;
    let key = key.and_then(|key| PrivateKeyDer::from_pem_slice(&key).ok());
    let key = key.context("client-key is missing, or is not an unencrypted PEM private key")?;
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<_, _>>().context("client-certificate")?;
    tls::certified_key(chain, key).context("client-certificate").map(Some)
}

fn pem(field: &str, data: Option<&str>, file: &Option<String>) -> anyhow::Result<Option<Vec<u8>>> {
    Ok(Some(match (data, file) {
        (Some(data), _) => STANDARD.decode(data).ok().with_context(|| format!("{field}-data is not base64"))?,
        (None, Some(file)) => text::read(file.as_ref()).with_context(|| format!("{field} {file}"))?.into(),
        (None, None) => return Ok(None),
    }))
}
