//! The string formats that every release of kube-apiserver checks in a custom resource.

use std::net::Ipv6Addr;

use chrono::TimeDelta;

use super::go::{self, is_match};

type Check = fn(&str) -> bool;

/// Returns the check for a format, if there is one. Hyphens in the format's name are ignored.
pub fn checker(format: &str) -> Option<Check> {
    if format.is_empty() {
        return None;
    }
    Some(match format.replace('-', "").as_str() {
        "bsonobjectid" => |text| is_match!(text, "^[[:xdigit:]]{24}$"),
        "uri" => |text| go::request_uri(text).is_some(),
        "email" => is_email,
        "hostname" => is_hostname,
        "ipv4" => |text| text.contains('.') && go::lenient_address(text).is_some(),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => is_cidr,
        "mac" => is_mac,
        "uuid" => |text| uuid_version_and_variant(text).is_some(),
        "uuid3" => |text| matches!(uuid_version_and_variant(text), Some(('3', _))),
        "uuid4" => |text| matches!(uuid_version_and_variant(text), Some(('4', '8' | '9' | 'a' | 'b'))),
        "uuid5" => |text| matches!(uuid_version_and_variant(text), Some(('5', '8' | '9' | 'a' | 'b'))),
        "isbn" => |text| is_isbn10(text) || is_isbn13(text),
        "isbn10" => is_isbn10,
        "isbn13" => is_isbn13,
        "creditcard" => is_credit_card,
        "ssn" => |text| is_match!(text, r"^\d{3}[ -]\d\d[ -]\d{4}$"),
        "hexcolor" => |text| is_match!(text, "^#?([[:xdigit:]]{3}){1,2}$"),
        "rgbcolor" => is_rgb_colour,
        "byte" => |text| !text.is_empty() && !text.contains(['\r', '\n']) && go::base64(text).is_some(),
        "password" => |_| true,
        "date" => |text| go::date(text).is_some(),
        "datetime" => is_date_time,
        "duration" => |text| duration(text).is_some(),
        _ => return None,
    })
}

/// Also accepts a display name, as in `Ann <ann@example.com>`.
fn is_email(text: &str) -> bool {
    const ATOM: &str = r#"[^\x00-\x20\x7f()<>\[\]:;@\\,."]+"#;
    const QUOTED: &str = r#""([^\x00-\x08\x0a-\x1f\x7f"\\]|\\.)+""#;
    is_match!(text, &{
        let dotted = format!(r"{ATOM}(\.{ATOM})*");
        let address = format!(r"[ \t]*({dotted}|{QUOTED})@[ \t]*({dotted}|\[[0-9a-fA-F:.]+\])");
        let name = format!(r#"({ATOM}|{QUOTED}|""|[. \t])*"#);
        format!(r"^({address}|{name}<{address}>)([ \t]*\([^()]*\))*[ \t]*$")
    })
}

/// In a name without dots, the server allows a hyphen only as the second character.
fn is_hostname(text: &str) -> bool {
    let is_letter = |text: &str| is_match!(text, r"^[0-9\pL\pS]*$");
    let is_label = |label: &str| {
        !label.is_empty() && !label.starts_with('-') && !label.ends_with('-') && label.split('-').all(is_letter)
    };
    let has_syntax = match text.rsplit_once('.') {
        Some((labels, top)) => labels.split('.').all(is_label) && is_match!(top, r"^\pL\pL+$"),
        None => is_match!(text, r"^[0-9\pL\pS]-?[0-9\pL\pS]*$"),
    };
    has_syntax && text.len() <= 255 && text.split('.').all(|label| label.len() <= 63)
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/') else { return false };
    let length = length.parse::<u32>().ok().filter(|_| !length.starts_with('+'));
    length
        .zip(go::lenient_address(address))
        .is_some_and(|(length, ip): (u32, _)| length <= if ip.is_ipv4() { 32 } else { 128 })
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let is_group = |group: &str| group.len() == width && group.bytes().all(|digit| digit.is_ascii_hexdigit());
        let bytes = text.split(separator).count() * width / 2;
        [6, 8, 20].contains(&bytes) && text.split(separator).all(is_group)
    })
}

/// Returns `None` if the text is not a UUID.
fn uuid_version_and_variant(text: &str) -> Option<(char, char)> {
    if !is_match!(text, "^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$") {
        return None;
    }
    let digit = |position| text.to_ascii_lowercase().replace('-', "").chars().nth(position);
    digit(12).zip(digit(16))
}

/// Whether the digits, each multiplied by the weight of its position, sum to a multiple of `modulus`. `X` is ten.
fn is_isbn(text: &str, has_syntax: Check, weight: fn(u32) -> u32, modulus: u32) -> bool {
    let digits = text.replace([' ', '\t', '\n', '\r', '\u{c}', '-'], "");
    let weighted = digits.chars().zip(0..).map(|(digit, position)| digit.to_digit(10).unwrap_or(10) * weight(position));
    has_syntax(&digits) && weighted.sum::<u32>() % modulus == 0
}

fn is_isbn10(text: &str) -> bool {
    is_isbn(text, |digits| is_match!(digits, r"^\d{9}[\dX]$"), |position| position + 1, 11)
}

fn is_isbn13(text: &str) -> bool {
    is_isbn(text, |digits| is_match!(digits, r"^\d{13}$"), |position| 1 + position % 2 * 2, 10)
}

fn is_credit_card(text: &str) -> bool {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let has_issuer = match digits.len() {
        13 => digits.starts_with('4'),
        14 => is_match!(&digits, "^3(0[0-5]|6|8)"),
        15 => is_match!(&digits, "^(34|37|1800|2131)"),
        16 => is_match!(&digits, "^(35|4|5[1-5]|6011|65)"),
        _ => false,
    };
    let luhn = |(position, digit): (usize, u8)| {
        let weighted = u32::from(digit - b'0') << (position % 2);
        weighted / 10 + weighted % 10
    };
    has_issuer && digits.bytes().rev().enumerate().map(luhn).sum::<u32>() % 10 == 0
}

fn is_rgb_colour(text: &str) -> bool {
    let Some(channels) = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')')) else { return false };
    let is_channel = |channel: &str| channel.parse::<u8>().is_ok_and(|value| value.to_string() == channel);
    channels.split(',').count() == 3 && channels.split(',').map(str::trim_ascii).all(is_channel)
}

fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    let is_time = |time| is_match!(time, r"^([01]\d|2[0-3])(:[0-5]\d){2}(.\d+)?([Zz]|[+-]\d\d:\d\d)$");
    parts.next().and_then(go::date).is_some() && parts.next().is_some_and(is_time)
}

/// Parses a Go duration. Failing that, sums every part of the text that looks like `3 days`, as the server does.
pub fn duration(text: &str) -> Option<TimeDelta> {
    if let Some(duration) = go::duration(text) {
        return Some(duration);
    }
    let mut total = None;
    let mut rest = text;
    while let Some(start) = rest.find(|ch: char| ch.is_ascii_digit()) {
        let after_number = rest[start..].trim_start_matches(|ch: char| ch.is_ascii_digit());
        let number = &rest[start..rest.len() - after_number.len()];
        let word = after_number.trim_ascii_start();
        rest = word.trim_start_matches(|ch: char| ch.is_ascii_alphabetic() || ch == 'µ');
        if let Some(unit) = unit(&word[..word.len() - rest.len()].to_lowercase()) {
            let nanoseconds = number.parse::<i64>().ok()?.wrapping_mul(unit.num_nanoseconds()?);
            total = Some(nanoseconds.wrapping_add(total.unwrap_or(0)));
        }
    }
    total.map(TimeDelta::nanoseconds)
}

fn unit(word: &str) -> Option<TimeDelta> {
    let units: [(&[&str], &str, TimeDelta); 8] = [
        (&["ns"], "nano", TimeDelta::nanoseconds(1)),
        (&["us", "µs"], "micro", TimeDelta::microseconds(1)),
        (&["ms"], "milli", TimeDelta::milliseconds(1)),
        (&["s"], "sec", TimeDelta::seconds(1)),
        (&["m"], "min", TimeDelta::minutes(1)),
        (&["h", "hr"], "hour", TimeDelta::hours(1)),
        (&["d"], "day", TimeDelta::days(1)),
        (&["w", "wk"], "week", TimeDelta::weeks(1)),
    ];
    let found = units.into_iter().find(|(symbols, stem, _)| symbols.contains(&word) || word.starts_with(stem));
    found.map(|(.., length)| length)
}
