//! The base URL of an upstream.

use std::fmt;
use std::str::FromStr;

use anyhow::{anyhow, bail};
use http::Uri;
use http::uri::Authority;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub tls: bool,
    pub authority: Authority,
    /// Empty, or a path that starts with a slash and does not end with one.
    pub prefix: String,
}

impl Target {
    /// Returns the host, without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.tls { 443 } else { 80 })
    }

    /// The name and namespace in a host of the form `<service>.<namespace>.svc[.<cluster domain>]`.
    pub fn service(&self) -> Option<(&str, &str)> {
        let mut labels = self.host().split('.');
        let service = labels.next()?;
        let namespace = labels.next()?;
        (labels.next()? == "svc").then_some((service, namespace))
    }

    /// Whether this URL is `base` or lies below it.
    pub fn is_under(&self, base: &Target) -> bool {
        let same_server =
            (self.tls, self.port()) == (base.tls, base.port()) && self.host().eq_ignore_ascii_case(base.host());
        same_server
            && self.prefix.strip_prefix(&base.prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Splits off a trailing `/clusters/<workspace>`, and returns the rest of the URL and the workspace.
    pub fn split_workspace(&self) -> (Target, Option<&str>) {
        match self.prefix.rsplit_once("/clusters/").filter(|(_, workspace)| !workspace.contains('/')) {
            Some((prefix, workspace)) => (Target { prefix: prefix.to_owned(), ..self.clone() }, Some(workspace)),
            None => (self.clone(), None),
        }
    }
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        // The URL may hold a password, so an error does not repeat it.
        let uri: Uri = url.parse().map_err(|error| anyhow!("not a URL: {error}"))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            bail!("the URL must start with http:// or https://");
        };
        if authority.as_str().contains('@') || uri.query().is_some() {
            bail!("the URL must have no user, password or query");
        }
        if authority.host().is_empty() || (authority.port().is_none() && authority.as_str() != authority.host()) {
            bail!("the URL needs a host, and a port no higher than 65535");
        }
        Ok(Self {
            tls: scheme == "https",
            authority: authority.clone(),
            prefix: uri.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}://{}{}", if self.tls { "https" } else { "http" }, self.authority, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_matches_only_at_a_boundary() {
        let under = |url: &str, base: &str| url.parse::<Target>().unwrap().is_under(&base.parse().unwrap());
        assert!(under("https://a:443/vw/services/x", "https://a/vw/"));
        assert!(!under("https://a:64445/services", "https://a:6444"));
        assert!(!under("https://a/vw2/services", "https://a/vw"));
    }

    #[test]
    fn only_plain_http_urls_are_targets() {
        for url in ["a:80", "ftp://a", "https://u:secret@a", "http://a/?x=1", "http://a:99999", ""] {
            assert!(!url.parse::<Target>().unwrap_err().to_string().contains("secret"));
        }
    }
}
