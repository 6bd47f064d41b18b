//! URLs as Go has them. `kube-cel` reads them as a browser does, which drops a default port and resolves `..`.

use std::collections::HashMap;
use std::sync::Arc;

use cel::Value;
use cel::objects::Opaque;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::gocompat::expression::outcome::{Outcome, fail};
use crate::gocompat::expression::values::opaque;
use crate::gocompat::go;

pub const NAMES: &str = "url isURL getScheme getHost getHostname getPort getEscapedPath getQuery";

/// Without its fragment.
#[derive(Debug, PartialEq, Eq)]
struct Url(String);

impl Opaque for Url {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.URL"
    }
}

pub fn call(name: &str, arguments: &[Value]) -> Option<Outcome> {
    let uri = match (name, arguments) {
        ("isURL", [Value::String(text)]) => return Some(Ok(go::request_uri(text).is_some().into())),
        ("url", [Value::String(text)]) if go::request_uri(text).is_none() => return Some(fail("a string is no URL")),
        ("url", [Value::String(text)]) => {
            return Some(Ok(Value::Opaque(Arc::new(Url(text.split('#').next()?.to_owned())))));
        }
        (_, [url]) => go::request_uri(&opaque::<Url>(url)?.0)?,
        _ => return None,
    };
    let (hostname, port) = uri.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((uri.host, ""));
    Some(Ok(match name {
        "getScheme" => uri.scheme.to_ascii_lowercase().into(),
        "getHost" => uri.host.into(),
        "getHostname" => hostname.trim_matches(['[', ']']).into(),
        "getPort" => port.into(),
        "getEscapedPath" => escaped(uri.path).into(),
        "getQuery" => {
            let mut query = HashMap::<String, Vec<String>>::new();
            let pairs = uri.query.split('&').filter(|pair| !pair.contains(';'));
            for (key, value) in pairs.flat_map(|pair| form_urlencoded::parse(pair.as_bytes())) {
                query.entry(key.into()).or_default().push(value.into());
            }
            query.into()
        }
        _ => return None,
    }))
}

/// A path that is properly escaped stays as it is written.
fn escaped(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~')
        .remove(b'$')
        .remove(b'&')
        .remove(b'+')
        .remove(b',')
        .remove(b'/')
        .remove(b':')
        .remove(b';')
        .remove(b'=')
        .remove(b'@');
    if path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~$&+,/:;=@!'()*[]%".contains(&byte)) {
        return path.to_owned();
    }
    percent_encode(&Vec::from_iter(percent_decode_str(path)), ESCAPED).to_string()
}
