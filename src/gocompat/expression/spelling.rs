//! Respells what the `cel` crate's parser would misread.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const TOKENS: &str = concat!(
    r#"(?s)//[^\n]*|([bB])?(?:"#,
    r#"[rR](?:"""(.*?)"""|'''(.*?)'''|"([^"\n\r]*)"|'([^'\n\r]*)')|"#,
    r#""""((?:\\.|[^\\])*?)"""|'''((?:\\.|[^\\])*?)'''|"((?:\\.|[^\\"\n\r])*)"|'((?:\\.|[^\\'\n\r])*)')|"#,
    r"!\s*!|(^|[-+*/%(,?:<>=\[&|])\s*-\s*-",
);
const BYTES_PREFIX: usize = 1;
const RAW_TEXTS: [usize; 4] = [2, 3, 4, 5];
const ESCAPED_TEXTS: [usize; 4] = [6, 7, 8, 9];
const BEFORE_MINUSES: usize = 10;

/// It takes `!!` and `--` for one, and keeps the quotes of a triple-quoted string and the backslash of `'\"'`.
pub fn plain(source: &str) -> String {
    static PATTERN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(TOKENS));
    match &*PATTERN {
        Ok(tokens) => tokens.replace_all(source, respell).into_owned(),
        Err(_) => source.to_owned(),
    }
}

fn respell(token: &Captures) -> String {
    let group = |number: usize| token.get(number).map(|found| found.as_str());
    let text = match (RAW_TEXTS.into_iter().find_map(group), ESCAPED_TEXTS.into_iter().find_map(group)) {
        (Some(raw), _) => raw.chars().map(in_double_quotes).collect(),
        (_, Some(escaped)) => requote(escaped),
        _ => return group(BEFORE_MINUSES).unwrap_or_default().to_owned(),
    };
    format!("{}\"{text}\"", group(BYTES_PREFIX).unwrap_or_default())
}

fn requote(escaped: &str) -> String {
    let mut text = String::new();
    let mut letters = escaped.chars();
    while let Some(letter) = letters.next() {
        match (letter == '\\').then(|| letters.next()).flatten() {
            Some(quoted @ ('"' | '\'' | '\\' | '`' | '?')) => text += &in_double_quotes(quoted),
            Some(escape) => text.extend(['\\', escape]),
            None => text += &in_double_quotes(letter),
        }
    }
    text
}

fn in_double_quotes(letter: char) -> String {
    if "\"'\\\n\r".contains(letter) { format!("\\x{:02x}", u32::from(letter)) } else { letter.to_string() }
}
