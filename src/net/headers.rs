//! Removes hop-by-hop headers, and adds `X-Forwarded-*`, `Via` and `Warning`.

use std::net::IpAddr;
use std::sync::LazyLock;

use http::header::{self, CONNECTION, TE, UPGRADE, VIA};
use http::{HeaderMap, HeaderName, HeaderValue};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// This process's `Via` entry, by which it detects a forwarding loop.
static OWN_VIA: LazyLock<String> = LazyLock::new(|| format!("1.1 specgate-{:016x}", fastrand::u64(..)));
static OWN_VIA_VALUE: LazyLock<HeaderValue> = LazyLock::new(|| HeaderValue::from_static(&OWN_VIA));

/// The comma-separated items of a header.
pub fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(str::trim)
}

pub fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    for name in headers.keys().filter(|name| unwanted(name)).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// The protocol that an HTTP/1.1 request asks to upgrade to. An upgrade to HTTP/2 is ignored, because specgate could
/// not check the requests inside that tunnel.
pub fn requested_upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    let protocol = headers.get(UPGRADE)?;
    let is_requested = items(headers, CONNECTION).any(|option| option.eq_ignore_ascii_case("upgrade"));
    let is_http2 =
        items(headers, UPGRADE).any(|name| name.eq_ignore_ascii_case("h2c") || name.eq_ignore_ascii_case("h2"));
    if is_requested && !is_http2 { Some(protocol.clone()) } else { None }
}

/// Keeps `TE: trailers` and `Trailer`, which trailers need. Sets the upgrade headers if `upgrade` is given.
pub fn remove_hop_by_hop(headers: &mut HeaderMap, upgrade: Option<HeaderValue>) {
    let accepts_trailers = items(headers, TE).any(|coding| coding.eq_ignore_ascii_case("trailers"));
    let named: Vec<HeaderName> =
        items(headers, CONNECTION).filter(|name| *name != "keep-alive").filter_map(|name| name.parse().ok()).collect();
    remove_where(headers, |name| {
        matches!(*name, CONNECTION | TE | UPGRADE | header::TRANSFER_ENCODING)
            || name == "keep-alive"
            || name.as_str().starts_with("proxy-")
            || named.contains(name)
    });
    if accepts_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if let Some(protocol) = upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

/// The downstream end of a request.
pub struct Hop {
    pub address: IpAddr,
    pub tls: bool,
    /// The client is a `--trusted-proxy`, so its `X-Forwarded-*` headers are kept.
    pub is_trusted: bool,
    /// `address` as text, made once for each connection.
    address_value: Option<HeaderValue>,
}

impl Hop {
    pub fn new(address: IpAddr, tls: bool, is_trusted: bool) -> Self {
        Self { address, tls, is_trusted, address_value: address.to_string().try_into().ok() }
    }

    pub fn record(&self, headers: &mut HeaderMap, host: Option<HeaderValue>) {
        if !self.is_trusted {
            remove_where(headers, |name| {
                name.as_str().starts_with("x-forwarded-") || name == header::FORWARDED || name == "x-real-ip"
            });
        }
        let chain = if self.is_trusted && headers.contains_key(FORWARDED_FOR) {
            let address = self.address.to_string();
            items(headers, FORWARDED_FOR).chain([address.as_str()]).collect::<Vec<_>>().join(", ").try_into().ok()
        } else {
            self.address_value.clone()
        };
        if let Some(chain) = chain {
            headers.insert(FORWARDED_FOR, chain);
        }
        headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static(if self.tls { "https" } else { "http" }));
        if let Some(host) = host {
            headers.entry(FORWARDED_HOST).or_insert(host);
        }
        headers.append(VIA, OWN_VIA_VALUE.clone());
    }
}

/// How often the request has passed through this process before.
pub fn loop_count(headers: &HeaderMap) -> usize {
    items(headers, VIA).filter(|hop| *hop == *OWN_VIA).count()
}

/// Adds a `Warning` header. The text is escaped, because client-go drops a warning that is not a valid quoted string.
/// It is ASCII, because some clients cannot read a header with other characters as text.
pub fn warn(headers: &mut HeaderMap, text: &str) {
    let plain = text.replace(|character: char| !character.is_ascii_graphic(), " ");
    let escaped = plain.replace('\\', "\\\\").replace('"', "\\\"");
    if let Ok(warning) = format!("299 - \"{escaped}\"").try_into() {
        headers.append(http::header::WARNING, warning);
    }
}
