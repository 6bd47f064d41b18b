//! Parses text as Go's standard library and Kubernetes do, which often differs from the standards.

use std::net::{IpAddr, Ipv6Addr};

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use chrono::{DateTime, FixedOffset, NaiveDate, TimeDelta};
use serde_json::Value;

/// Whether the text matches a constant pattern, which is compiled once.
macro_rules! is_match {
    ($text:expr, $pattern:expr) => {{
        static PATTERN: std::sync::LazyLock<$crate::gocompat::Pattern> =
            std::sync::LazyLock::new(|| $crate::gocompat::Pattern::new($pattern));
        debug_assert!(PATTERN.regex().is_ok(), "{} is not a valid Go pattern", $pattern);
        PATTERN.regex().is_ok_and(|regex| regex.is_match($text))
    }};
}
pub(crate) use is_match;

/// The syntax of a quantity, also used in JSON Schemas. Kubernetes allows an empty number and spaces around it.
pub const QUANTITY: &str = r"^\s*(?:[+-]?[0-9]*(?:\.[0-9]*)?(?:[KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?)\s*$";

pub fn is_quantity(text: &str) -> bool {
    !text.trim().is_empty() && is_match!(text, QUANTITY)
}

/// A quantity's amount in thousandths, rounded away from zero as the server rounds resources. A huge one saturates.
pub fn quantity_millis(quantity: &Value) -> Option<i128> {
    let text = match quantity {
        Value::Number(number) => number.to_string(),
        Value::String(text) if is_quantity(text) => text.trim().to_owned(),
        _ => return None,
    };
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unsigned = number.trim_start_matches(['+', '-']);
    let (whole, decimals) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let decimals = &decimals[..decimals.len().min(12)];
    let digits = whole.bytes().chain(decimals.bytes()).map(|digit| u128::from(digit - b'0'));
    let digits = digits.fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add(digit));
    let (factor, exponent) = match (suffix.strip_suffix('i'), "num kMGTPE".find(suffix)) {
        _ if suffix.is_empty() => (1, 0),
        (Some(prefix), _) => (1024_u128.pow("KMGTPE".find(prefix)? as u32 + 1), 0),
        (None, Some(position)) => (1, 3 * (position as i64 - 3)),
        (None, None) => (1, suffix[1..].parse::<i32>().ok()?.into()),
    };
    let exponent = exponent + 3 - decimals.len() as i64;
    let scale = 10_u128.saturating_pow(exponent.unsigned_abs().min(40) as u32);
    let amount = digits.saturating_mul(factor);
    let millis = if exponent < 0 { amount.div_ceil(scale) } else { amount.saturating_mul(scale) };
    let millis = i128::try_from(millis).unwrap_or(i128::MAX / 1000 * 1000);
    Some(if number.starts_with('-') { -millis } else { millis })
}

/// Decodes base64, ignoring line breaks.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    const ENGINE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    ENGINE.decode(text.replace(['\r', '\n'], "")).ok()
}

pub fn date(text: &str) -> Option<NaiveDate> {
    is_match!(text, r"^\d{4}-\d\d-\d\d$").then(|| text.parse().ok())?
}

/// Parses an RFC 3339 time. Go requires upper case, and refuses leap seconds.
pub fn time(text: &str) -> Option<DateTime<FixedOffset>> {
    let has_syntax = is_match!(text, r"^\d{4}-\d\d-\d\dT\d?\d:\d\d:[0-5]\d([.,]\d+)?(Z|[+-]\d\d:\d\d)$");
    has_syntax.then(|| text.replace(',', ".").parse().ok())?
}

/// Parses a duration such as `1h30m` or `-1.5s`.
pub fn duration(text: &str) -> Option<TimeDelta> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(TimeDelta::zero());
    }
    let is_numeric = |ch: char| ch.is_ascii_digit() || ch == '.';
    let mut total: i64 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|ch| !is_numeric(ch))?);
        let unit;
        (unit, rest) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total = total.checked_add(nanoseconds(number, unit)?)?;
        if rest.is_empty() {
            return Some(TimeDelta::nanoseconds(if text.starts_with('-') { -total } else { total }));
        }
    }
}

fn nanoseconds(number: &str, unit: &str) -> Option<i64> {
    let scale: i64 = match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let fraction = number.parse::<f64>().ok()?.fract();
    let whole: i64 = format!("0{}", number.split('.').next()?).parse().ok()?;
    whole.checked_mul(scale)?.checked_add((fraction * scale as f64).round() as i64)
}

/// Accepts leading zeros, as Go did before 1.17.
pub fn lenient_address(text: &str) -> Option<IpAddr> {
    let without_zeros = |part: &str| {
        let digits = part.trim_end_matches(['.', ':']);
        let zeros = digits.len().saturating_sub(digits.trim_start_matches('0').len().max(1));
        part[zeros..].to_owned()
    };
    text.split_inclusive(['.', ':']).map(without_zeros).collect::<String>().parse().ok()
}

#[derive(Default)]
pub struct Uri<'a> {
    pub scheme: &'a str,
    pub user: Option<&'a str>,
    /// Includes the port.
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

/// Parses an absolute URI or an absolute path, as Go's `url.ParseRequestURI` does.
pub fn request_uri(text: &str) -> Option<Uri<'_>> {
    if text == "*" {
        return Some(Uri::default());
    }
    if text.contains(|ch: char| ch.is_ascii_control()) {
        return None;
    }
    let with_scheme = text.split_once(':').filter(|(scheme, _)| is_match!(scheme, "^[A-Za-z][A-Za-z0-9+.-]*$"));
    let (scheme, rest) = with_scheme.unwrap_or(("", text));
    let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut uri = Uri { scheme, query, ..Uri::default() };
    if !path.starts_with('/') {
        return with_scheme.map(|_| uri);
    }
    if let Some(rest) = path.strip_prefix("//").filter(|_| with_scheme.is_some()) {
        let authority;
        (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        (uri.user, uri.host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
    }
    uri.path = path;
    let is_user = |user| is_match!(user, r"^([\w.~!$&'()*+,;=:@-]|%[[:xdigit:]]{2})*$");
    let is_path = is_match!(path, "^([^%]|%[[:xdigit:]]{2})*$");
    (is_path && uri.user.is_none_or(is_user) && is_host(uri.host)).then_some(uri)
}

fn is_host(host: &str) -> bool {
    let is_port = |port: &str| port.bytes().all(|digit| digit.is_ascii_digit());
    if let Some((address, after)) = host.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
        let address = address.split_once("%25").map_or(address, |(address, _zone)| address);
        return address.parse::<Ipv6Addr>().is_ok()
            && (after.is_empty() || after.strip_prefix(':').is_some_and(is_port));
    }
    let has_proper_letters =
        is_match!(host, r#"^([\w.~!$&'()*+,;=:\]<>"-]|[^[:ascii:]]|%25|%[89a-fA-F][[:xdigit:]])*$"#);
    has_proper_letters && host.rsplit_once(':').is_none_or(|(_, port)| is_port(port))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quantity_is_read_in_thousandths() {
        let amounts = json!({"1": 1000, "0.1": 100, "-100m": -100, "1n": 1, "1.5Ki": 1_536_000, "2e3": 2_000_000, "1E-2": 10, "+.5k": 500_000, "1e-99": 1});
        for (text, millis) in amounts.as_object().unwrap() {
            assert_eq!(quantity_millis(&text.as_str().into()), millis.as_i64().map(i128::from), "{text}");
        }
        assert_eq!([json!(1.5), json!("1Gb"), json!(true)].map(|it| quantity_millis(&it)), [Some(1500), None, None]);
        assert!(quantity_millis(&json!("1e999")) > quantity_millis(&json!("1E")));
    }
}
