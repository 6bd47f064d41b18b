//! Parses a pattern of `--cors-allowed-origins`, and refuses one that also matches a longer host name.

use anyhow::{Context, ensure};
use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::gocompat::Pattern;

const MAX_SHAPES: usize = 4096;

pub fn parse(text: &str) -> anyhow::Result<Regex> {
    let pattern = Pattern::new(text);
    let regex = pattern.regex().map_err(Clone::clone)?.clone();
    let shapes = shapes(&pattern.to_hir()?).context("it has too many alternatives: give several patterns")?;
    let advice = r"put `^https://` or `//` before the host and `$` or `(:|$)` after it, as in ^https://portal\.example\.com$, and `\.` after a wildcard";
    ensure!(
        shapes.iter().all(|shape| pins_host(shape)),
        "it also matches a longer host, which anyone could own: {advice}"
    );
    Ok(regex)
}

/// Lists one sample for each alternative of the pattern. `^` and `$` are anchors, `*` is letters and `#` is digits.
fn shapes(pattern: &Hir) -> Option<Vec<String>> {
    let shapes = match pattern.kind() {
        HirKind::Literal(literal) => vec![String::from_utf8_lossy(&literal.0).replace(['^', '$', '*'], "x")],
        HirKind::Class(class) => vec![example_of(class).into()],
        HirKind::Look(Look::Start | Look::StartLF) => vec!["^".into()],
        HirKind::Look(Look::End | Look::EndLF) => vec!["$".into()],
        HirKind::Look(_) | HirKind::Empty => vec![String::new()],
        HirKind::Capture(capture) => shapes(&capture.sub)?,
        HirKind::Repetition(repetition) => {
            let mut once = shapes(&repetition.sub)?;
            match once.as_slice() {
                _ if repetition.max == Some(repetition.min) => {}
                [only] if only == "x" && matches!(repetition.sub.kind(), HirKind::Class(_) | HirKind::Capture(_)) => {
                    return Some(vec!["*".into()]);
                }
                [only] if only == "0" => return Some(vec!["#".into()]),
                _ => {}
            }
            once.extend((repetition.min == 0).then(String::new));
            once
        }
        HirKind::Alternation(choices) => choices.iter().map(shapes).collect::<Option<Vec<_>>>()?.concat(),
        HirKind::Concat(parts) => parts.iter().try_fold(vec![String::new()], |starts, part| {
            let ends = shapes(part).filter(|ends| ends.len() * starts.len() <= MAX_SHAPES)?;
            Some(starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect())
        })?,
    };
    Some(shapes)
}

fn example_of(class: &Class) -> char {
    let Class::Unicode(class) = class else { return 'x' };
    let has_any = |first, last| class.iter().any(|range| range.start() <= last && first <= range.end());
    match class.ranges().first() {
        _ if has_any('a', 'z') => 'x',
        first => first.map(|range| range.start()).filter(|first| ":/".contains(*first)).unwrap_or('0'),
    }
}

fn pins_host(shape: &str) -> bool {
    // A bare `.*` allows every origin on purpose.
    if shape.trim_matches(['^', '$']) == "*" {
        return true;
    }
    let pinned_start = shape.split_once("//").map(|(_, from_host)| from_host).or(shape.strip_prefix('^'));
    let Some((host, _)) = pinned_start.unwrap_or(shape).split_once([':', '/', '$']) else { return false };
    let is_address = !host.contains(|ch: char| ch == '*' || ch.is_ascii_alphabetic());
    match host.rsplit_once(['*', '#']).filter(|_| !is_address) {
        _ if pinned_start.is_none() && !host.starts_with(['.', '*']) => false,
        // A wildcard must be followed by a dot, or have literal text on both sides and a domain after it.
        Some((before, after)) => {
            let is_within = before.starts_with(char::is_alphanumeric) && after.matches('.').count() >= 2;
            host == "*" || after.starts_with('.') || is_within
        }
        None => !host.is_empty() && !["http", "https"].contains(&host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_pin_both_ends_of_each_host() {
        let accepted = r"^https://a\.example$ //a\.example(:|$) ^https?://localhost:\d+$ ^https://.*\.a\.example$
            ^https://([a-z0-9-]+\.)*a\.example(:\d+)?$ ^https://pr-.*-x\.a\.example$ \.a\.example$ (?i)^https://a\.example$
            ^https://(a|b)\.example$ ^http://10\.0\.\d+\.\d+$ //a\.example:8443 \Ahttps://a\.example\z ^null$ .*";
        for pattern in accepted.split_whitespace() {
            assert!(parse(pattern).is_ok(), "{pattern}");
        }
        let refused = r"https://a\.example ^https://a\.example a\.example$ www\.a\.example$ ^https://a\.example.*$
            ^https://a\.example$|b\.example ^https://a\.example|https://b\.example$ ^https://.*a\.example$ ^https://
            //a\.example(:\d+)? //a\.example:? ^https://a\.example\b ^https://a\.example\$? ^https://a\.[a-z]+$
            ^https://a\.example(\.[a-z]+)*$ [^/]a\.example$ ^https://.*.a.example$ localhost:3000 ^https:
            ^https://.*a\.co\.uk$ ^https://.*\.?a\.com\.au$ ^https://\d+a\.example$ ^https://a\.co.?$";
        for pattern in refused.split_whitespace().chain([""]) {
            assert!(parse(pattern).is_err_and(|error| error.to_string().contains("longer host")), "{pattern}");
        }
    }
}
