//! Writes Go's patterns for other engines. The syntaxes look alike, but differ in classes, escapes and literals.

use super::parse::{Token, TokenKind, parse};

pub fn to_rust(tokens: &[Token]) -> String {
    let literal = |character: char| {
        if character.is_alphanumeric() { character.to_string() } else { format!(r"\x{{{:x}}}", u32::from(character)) }
    };
    let class = |members: &str, is_negated: bool| format!("[{}{members}]", if is_negated { "^" } else { "" });
    let translate = |token: &Token| match token.kind {
        TokenKind::Char(character) => literal(character),
        TokenKind::Quoted(text) => text.chars().map(literal).collect(),
        TokenKind::OpenGroup(flags) => format!("(?{flags}:"),
        TokenKind::SetFlags("") => String::new(),
        TokenKind::UnicodeClass { name, is_negated } => class(&format!(r"\p{{{name}}}"), is_negated),
        // Go's word boundaries and Perl classes are ASCII only.
        TokenKind::Assertion if [r"\b", r"\B"].contains(&token.source) => format!("(?-u:{})", token.source),
        TokenKind::PerlClass(ch @ ('d' | 'D')) => class("0-9", ch == 'D'),
        TokenKind::PerlClass(ch @ ('s' | 'S')) => class(r"\t\n\f\r\x20", ch == 'S'),
        TokenKind::PerlClass(ch) => class("0-9A-Za-z_", ch == 'W'),
        _ => token.source.to_owned(),
    };
    tokens.iter().map(translate).collect()
}

/// Whether JavaScript and Python read a pattern as Go does.
pub fn is_portable(pattern: &str) -> bool {
    parse(pattern).is_ok_and(|tokens| !has_go_only_syntax(&tokens))
}

fn has_go_only_syntax(tokens: &[Token]) -> bool {
    let mut is_in_class = false;
    for (index, token) in tokens.iter().enumerate() {
        match token.kind {
            TokenKind::OpenClass | TokenKind::CloseClass => is_in_class = token.kind == TokenKind::OpenClass,
            TokenKind::Quoted(_) | TokenKind::SetFlags(_) | TokenKind::UnicodeClass { .. } | TokenKind::NamedClass => {
                return true;
            }
            TokenKind::OpenGroup(_) if !["(", "(?:"].contains(&token.source) => return true,
            TokenKind::Assertion if [r"\A", r"\z"].contains(&token.source) => return true,
            TokenKind::Char(_) if token.source.starts_with(r"\x{") => return true,
            // The others read `[\w-.]` as a range, and refuse it.
            TokenKind::PerlClass(_) if is_in_class => match &tokens[index + 1..] {
                [dash, next, ..] if dash.source == "-" && next.kind != TokenKind::CloseClass => return true,
                _ => {}
            },
            _ => {}
        }
    }
    false
}

/// A pattern that both Python and JavaScript with the `u` flag read. `None` if it has syntax that only Go knows.
pub fn to_ecmascript(pattern: &str) -> Option<String> {
    let tokens = parse(pattern).ok().filter(|tokens| !has_go_only_syntax(tokens))?;
    if tokens.windows(2).any(|pair| pair[0].kind == TokenKind::Assertion && pair[1].kind == TokenKind::Repetition) {
        return None;
    }
    let mut output = String::new();
    let mut is_in_class = false;
    for Token { kind, source } in tokens {
        match kind {
            TokenKind::Char(character) => output += &ecmascript_char(character, source, is_in_class)?,
            _ => output += source,
        }
        is_in_class = kind == TokenKind::OpenClass || (is_in_class && kind != TokenKind::CloseClass);
    }
    Some(output)
}

/// The `u` flag refuses octal escapes, needless escapes, and unescaped brackets.
fn ecmascript_char(character: char, source: &str, is_in_class: bool) -> Option<String> {
    let brackets = if is_in_class { "[]" } else { "{}]" };
    Some(match source.strip_prefix('\\').and_then(|escaped| escaped.chars().next()) {
        None if brackets.contains(character) => format!("\\{character}"),
        Some('a') => r"\x07".to_owned(),
        Some('0'..='9') => return None,
        Some('-') if is_in_class => source.to_owned(),
        Some(escaped) if escaped.is_ascii_alphabetic() || r"^$\.*+?()[]{}|/".contains(escaped) => source.to_owned(),
        _ => character.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_syntax_that_go_alone_has_is_unportable() {
        assert!([r"^(?:a|b)\d+[\w-]$", r"\\pL", r"[:a]", r"[(?]"].into_iter().all(is_portable));
        assert!(
            ![r"\pL", r"a\z", "[[:alpha:]]", "(?i)a", "(?P<n>a)", r"\x{41}", r"[\w-.]"].into_iter().any(is_portable)
        );
    }

    #[test]
    fn what_the_unicode_flag_refuses_is_rewritten_or_left_out() {
        for (go, javascript) in [
            (r"^v[0-9]+(\-[a-z]+)?\ *$", Some(r"^v[0-9]+(-[a-z]+)? *$")),
            (r"[\_\-\:\]]\@\.\/\d", Some(r"[_\-:\]]@\.\/\d")),
            (r"{a}]b{1,2}c{,2}", Some(r"\{a\}\]b{1,2}c\{,2\}")),
            (r"[]a][^][]", Some(r"[\]a][^\]\[]")),
            (r"\012", None),
            (r"^*a", None),
            (r"\pL", None),
        ] {
            assert_eq!(to_ecmascript(go).as_deref(), javascript, "{go}");
        }
    }
}
