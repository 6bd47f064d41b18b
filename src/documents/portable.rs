//! What tools outside Go's world misread in a Kubernetes schema.

/// Whether JavaScript and Python read a pattern as Go does.
pub fn is_portable(pattern: &str) -> bool {
    let mut rest = pattern;
    let mut in_class = false;
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match first {
            '\\' => {
                let Some(escaped) = rest.chars().next() else { return false };
                rest = &rest[escaped.len_utf8()..];
                let range_from_class =
                    in_class && "wdsWDS".contains(escaped) && rest.starts_with('-') && !rest.starts_with("-]");
                if "pPzAQC".contains(escaped) || (escaped == 'x' && rest.starts_with('{')) || range_from_class {
                    return false;
                }
            }
            '[' if in_class && rest.starts_with(':') => return false,
            '[' => in_class = true,
            ']' => in_class = false,
            '(' if !in_class && rest.starts_with('?') && !rest.starts_with("?:") => return false,
            _ => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::is_portable;

    #[test]
    fn only_syntax_that_go_alone_has_is_unportable() {
        assert!([r"^(?:a|b)\d+[\w-]$", r"\\pL", r"[:a]", r"[(?]"].into_iter().all(is_portable));
        assert!(
            ![r"\pL", r"a\z", "[[:alpha:]]", "(?i)a", "(?P<n>a)", r"\x{41}", r"[\w-.]"].into_iter().any(is_portable)
        );
    }
}
