//! Kubernetes' rules for names, label keys and label values.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NameRule {
    Subdomain,
    Label,
    /// A label that starts with a letter.
    Identifier,
    PathSegment,
    /// The key of a label or an annotation, or a finalizer.
    Qualified,
    LabelValue,
}

impl NameRule {
    pub fn accepts(self, name: &str) -> bool {
        match self {
            Self::Subdomain => name.len() <= 253 && name.split('.').all(is_lower_case_word),
            Self::Label => name.len() <= 63 && is_lower_case_word(name),
            Self::Identifier => Self::Label.accepts(name) && name.starts_with(|first: char| first.is_ascii_lowercase()),
            Self::PathSegment => name != "." && name != ".." && !name.contains(['/', '%']),
            Self::Qualified => match name.split_once('/') {
                Some((prefix, name)) => Self::Subdomain.accepts(prefix) && is_mixed_case_word(name),
                None => is_mixed_case_word(name),
            },
            Self::LabelValue => name.is_empty() || is_mixed_case_word(name),
        }
    }

    /// Turns a `generateName` prefix into the name that the server validates. The server replaces a trailing hyphen
    /// and the character before it with a letter.
    pub fn complete_prefix(self, prefix: &str) -> String {
        let mut name = prefix.to_owned();
        if self == Self::PathSegment {
            name.push('a');
        } else if prefix.len() > 1 && prefix.ends_with('-') {
            name.pop();
            name.pop();
            name.push('a');
        }
        name
    }

    /// Describes the rule, for use after "must be".
    pub fn description(self) -> &'static str {
        match self {
            Self::Subdomain => "lower-case letters, digits, and inner hyphens and dots, 253 at most",
            Self::Label => "lower-case letters, digits and inner hyphens, 63 at most",
            Self::Identifier => "lower-case letters, digits and inner hyphens, 63 at most, starting with a letter",
            Self::PathSegment => "fit for a URL: without `/` and `%`, and neither `.` nor `..`",
            Self::Qualified => {
                "letters, digits and inner `-`, `_` and `.`, 63 at most, with or without a `domain.name/` before them"
            }
            Self::LabelValue => "letters, digits and inner `-`, `_` and `.`, 63 at most",
        }
    }
}

fn is_word(text: &str, is_letter: fn(&u8) -> bool, joiners: &[u8]) -> bool {
    let bytes = text.as_bytes();
    let has_proper_ends = bytes.first().is_some_and(is_letter) && bytes.last().is_some_and(is_letter);
    has_proper_ends && bytes.iter().all(|byte| is_letter(byte) || joiners.contains(byte))
}

fn is_lower_case_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_mixed_case_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}
