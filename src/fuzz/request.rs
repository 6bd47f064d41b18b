use std::sync::LazyLock;

use http::{HeaderName, HeaderValue, Request};
use percent_encoding::percent_decode_str;

use crate::model::path;
use crate::net::headers::{self, Hop};
use crate::serve::auth::{Caller, Peer};
use crate::serve::handler::address::{Address, PathConfig};
use crate::serve::handler::negotiate;
use crate::serve::handler::route::Route;
use crate::serve::limits::{ConnectionShare, Limits, LimitsConfig};

/// A path on the first line, and a header on each further one.
pub fn request(data: &[u8]) {
    let mut lines = data.split(|byte| *byte == b'\n');
    let Ok(request) = Request::get(lines.next().unwrap_or_default()).body(()) else { return };
    let (mut head, ()) = request.into_parts();
    for line in lines {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':').unwrap_or(0));
        let Ok(name) = HeaderName::from_bytes(name) else { continue };
        let Some(Ok(value)) = value.get(1..).map(HeaderValue::from_bytes) else { continue };
        head.headers.append(name, value);
    }
    if let Ok(address) = Address::parse(&head.uri, &PathConfig { prefix: "/k8s".into(), has_shards: true }) {
        if address.shard.is_some() {
            let forwarded = [address.raw_workspace, address.raw_rest].concat();
            let forwarded = percent_decode_str(&forwarded).decode_utf8_lossy();
            let service = forwarded.strip_prefix("/services/").and_then(|rest| rest.split('/').next());
            assert!(service.and_then(path::forwarded_service).is_some(), "{forwarded}");
        }
        assert!(head.uri.path().ends_with(address.raw_rest) && !address.rest.split('/').any(|segment| segment == ".."));
        if let Route::Document(Ok(document)) = Route::of(&address, &head.method) {
            let _ = negotiate::choose(&document, &head.headers);
        }
    }
    static LIMITS: LazyLock<Limits> = LazyLock::new(|| Limits::new(LimitsConfig::default()));
    let hop = Hop::new([127, 0, 0, 1].into(), false, true);
    let peer = Peer { connection: ConnectionShare::accept(&LIMITS, hop.address, false), hop, certificate: None };
    let caller = Caller::identify(&peer, &head.headers);
    caller.set_remote_headers(&mut head.headers);
    let _ = (negotiate::accepts_gzip(&head.headers), caller.credentials(&head.headers));
    let upgrade = headers::requested_upgrade(&head.headers);
    headers::remove_hop_by_hop(&mut head.headers, upgrade);
    peer.hop.record(&mut head.headers, None);
    assert!(
        headers::loop_count(&head.headers) > 0
            && !head.headers.keys().any(|name| name.as_str().starts_with("x-remote-"))
    );
}
