//! Identifies a request's caller, and passes that identity to upstreams.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::model::digest::Digest;
use crate::net::headers::{Hop, items, remove_where};
use crate::net::tls::server::VerifiedCertificate;
use crate::serve::limits::ConnectionShare;

const REMOTE: &str = "x-remote-";
const USER: HeaderName = HeaderName::from_static("x-remote-user");
const GROUP: HeaderName = HeaderName::from_static("x-remote-group");
const WEBSOCKET_TOKEN: &str = "base64url.bearer.authorization.k8s.io.";

/// The client end of a connection.
pub struct Peer {
    pub hop: Hop,
    pub certificate: Option<VerifiedCertificate>,
    pub connection: Arc<ConnectionShare>,
}

pub struct Caller {
    /// The `X-Remote-*` headers of a user whom specgate has verified itself. Empty for anyone else.
    verified: Vec<(HeaderName, HeaderValue)>,
}

/// Who a caller counts as for limits.
#[derive(Debug, Hash)]
pub enum User<'a> {
    Verified(&'a [u8]),
    /// Empty for an anonymous caller.
    Token(Cow<'a, [u8]>),
    /// Every request with two tokens. The upstream accepts either, so the other could be made up for each request.
    Ambiguous,
}

/// The groups that kcp's front-proxy drops, because they are only for direct access to a shard.
fn is_privileged(group: &[u8]) -> bool {
    // The upstream trims header values, so a padded name is the same name.
    let group = group.trim_ascii();
    let named: [&[u8]; 2] = [b"system:masters", b"system:kcp:logical-cluster-admin"];
    named.contains(&group)
        || group.starts_with(b"system:kcp:initializer:")
        || group.starts_with(b"system:kcp:terminator:")
}

fn is_unexpired(certificate: &VerifiedCertificate) -> bool {
    SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs() as i64 <= certificate.expires)
}

fn front_proxy_identity(headers: &HeaderMap) -> Vec<(HeaderName, HeaderValue)> {
    let remote = headers.iter().filter(|(name, _)| name.as_str().starts_with(REMOTE));
    remote.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn certificate_identity(certificate: &VerifiedCertificate) -> Vec<(HeaderName, HeaderValue)> {
    let user = (USER, &certificate.common_name);
    let groups = certificate.organizations.iter().map(|group| (GROUP, group));
    let headers = std::iter::once(user).chain(groups);
    headers.filter_map(|(name, text)| Some((name, HeaderValue::from_bytes(text.as_bytes()).ok()?))).collect()
}

impl Caller {
    /// Trusts `X-Remote-*` headers only from a front-proxy.
    pub fn identify(peer: &Peer, headers: &HeaderMap) -> Self {
        let mut verified = match &peer.certificate {
            Some(certificate) if !is_unexpired(certificate) => Vec::new(),
            Some(certificate) if certificate.is_front_proxy => front_proxy_identity(headers),
            Some(certificate) => certificate_identity(certificate),
            None => Vec::new(),
        };
        verified.retain(|(name, value)| *name != GROUP || !is_privileged(value.as_bytes()));
        let has_user = verified.iter().any(|(name, value)| *name == USER && !value.as_bytes().trim_ascii().is_empty());
        if !has_user {
            verified.clear();
        }
        Self { verified }
    }

    pub fn is_verified(&self) -> bool {
        !self.verified.is_empty()
    }

    pub fn has_credentials(&self, headers: &HeaderMap) -> bool {
        self.is_verified() || headers.contains_key(AUTHORIZATION) || Self::bearer_token(headers).is_some()
    }

    /// The name for the access log. Only the upstream knows which user a token belongs to.
    pub fn name(&self, headers: &HeaderMap) -> String {
        match self.verified.iter().find(|(name, _)| *name == USER) {
            Some((_, user)) => String::from_utf8_lossy(user.as_bytes()).into_owned(),
            None if self.has_credentials(headers) => "(bearer token)".into(),
            None => "(anonymous)".into(),
        }
    }

    /// Reads `Authorization`, or else `Sec-WebSocket-Protocol`, where a browser's WebSocket sends its token.
    pub fn bearer_token(headers: &HeaderMap) -> Option<Cow<'_, [u8]>> {
        let Some(value) = headers.get(AUTHORIZATION) else {
            let encoded =
                items(headers, SEC_WEBSOCKET_PROTOCOL).find_map(|protocol| protocol.strip_prefix(WEBSOCKET_TOKEN))?;
            return URL_SAFE_NO_PAD.decode(encoded).ok().map(Cow::Owned);
        };
        let (scheme, token) = value.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii().into())
    }

    /// Replaces the request's `X-Remote-*` headers with the identity that specgate has verified.
    pub fn set_remote_headers(&self, headers: &mut HeaderMap) {
        remove_where(headers, |name| name.as_str().starts_with(REMOTE));
        for (name, value) in &self.verified {
            headers.append(name, value.clone());
        }
    }

    /// The headers that authenticate another upstream request as this caller.
    pub fn credentials(&self, headers: &HeaderMap) -> HeaderMap {
        let mut credentials: HeaderMap =
            self.identity_headers(headers).map(|(name, value)| (name.clone(), value.clone())).collect();
        // Only an upgrade can carry a token in the WebSocket header, so move it to `Authorization`.
        if credentials.remove(SEC_WEBSOCKET_PROTOCOL).is_some()
            && let Some(value) = Self::bearer_token(headers)
                .and_then(|token| HeaderValue::from_bytes(&[b"Bearer ", &*token].concat()).ok())
        {
            credentials.entry(AUTHORIZATION).or_insert(value);
        }
        credentials
    }

    /// Identifies the caller for limits. It leaves out all that the upstream ignores or that one user can vary.
    pub fn user<'a>(&'a self, headers: &'a HeaderMap) -> User<'a> {
        if let Some((_, user)) = self.verified.iter().find(|(name, _)| *name == USER) {
            return User::Verified(user.as_bytes().trim_ascii());
        }
        let Some(value) = headers.get(AUTHORIZATION) else {
            return User::Token(Self::bearer_token(headers).unwrap_or_default());
        };
        if items(headers, SEC_WEBSOCKET_PROTOCOL).any(|protocol| protocol.starts_with(WEBSOCKET_TOKEN)) {
            return User::Ambiguous;
        }
        // kube-apiserver takes the second word as the token.
        let mut words = value.as_bytes().trim_ascii().splitn(3, |byte| *byte == b' ');
        let is_bearer = words.next().is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"Bearer"));
        User::Token(words.next().filter(|_| is_bearer).unwrap_or_default().into())
    }

    /// A cache key for the caller's whole identity in one `scope`, including extras and impersonation.
    pub fn digest(&self, headers: &HeaderMap, scope: [&str; 2]) -> Digest {
        let identity =
            self.identity_headers(headers).flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
        let mut hasher = blake3::Hasher::new();
        // No name or value can hold a newline.
        for part in scope.map(str::as_bytes).into_iter().chain(identity) {
            hasher.update(part).update(b"\n");
        }
        hasher.finalize().into()
    }

    fn identity_headers<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
        let identifies = |name: &HeaderName| {
            matches!(*name, AUTHORIZATION | SEC_WEBSOCKET_PROTOCOL) || name.as_str().starts_with("impersonate-")
        };
        headers
            .iter()
            .filter(move |(name, _)| identifies(name))
            .chain(self.verified.iter().map(|(name, value)| (name, value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_credential_are_one_user() {
        let user = |pairs: &[(&'static str, &'static str)]| {
            let header = |&(name, value): &(&'static str, &'static str)| {
                (HeaderName::from_static(name), HeaderValue::from_static(value))
            };
            let (headers, caller) = (HeaderMap::from_iter(pairs.iter().map(header)), Caller { verified: Vec::new() });
            format!("{:?}", caller.user(&headers))
        };
        let (bearer, websocket) =
            (|value| ("authorization", value), ("sec-websocket-protocol", "base64url.bearer.authorization.k8s.io.YQ"));
        let alice = user(&[bearer("Bearer a")]);
        assert_ne!(alice, user(&[bearer("Bearer b")]));
        for spelling in [&[bearer("bearer a 1")][..], &[bearer("Bearer a"), ("impersonate-user", "b")], &[websocket]] {
            assert_eq!(alice, user(spelling));
        }
        assert_eq!([user(&[bearer("Basic a")]), user(&[bearer("Bearer  a")])], [user(&[]), user(&[])]);
        assert_eq!(user(&[bearer("Bearer 1"), websocket]), user(&[bearer("Bearer 2"), websocket]));
    }
}
