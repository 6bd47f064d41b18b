//! Patterns that JavaScript, with the `u` flag, and Python both read.

use std::iter::Peekable;
use std::str::Chars;

use crate::documents::portable::is_portable;

/// Each takes all that the server does, and a little more.
pub fn of_format(format: &str) -> Option<&'static str> {
    Some(match format.replace('-', "").as_str() {
        "byte" => {
            r"^(?:(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?|[A-Za-z0-9+/=]*[\r\n][A-Za-z0-9+/=\r\n]*)$"
        }
        "date" => r"^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])$",
        "datetime" => {
            r"^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])[Tt](?:[01]?[0-9]|2[0-3])(?::[0-5][0-9]){2}(?:.[0-9]+)?(?:[Zz]|[+-][0-9]{2}:[0-9]{2})(?:[Tt]|$)"
        }
        "ipv4" => {
            r"^(?:[0-9A-Fa-f:]*:)?(?:0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])$"
        }
        "ipv6" => r"^(?:[0-9A-Fa-f]{0,4}:){2,8}(?:[0-9A-Fa-f]{0,4}|[0-9]{1,3}(?:\.[0-9]{1,3}){3})$",
        "cidr" => r"^[0-9A-Fa-f:.]+/[0-9]+$",
        "mac" => r"^[0-9A-Fa-f]{2,4}(?:[:.-][0-9A-Fa-f]{2,4}){2,19}$",
        "uuid" | "uuid3" | "uuid4" | "uuid5" => r"^[0-9A-Fa-f]{8}(?:-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}$",
        "uri" => r"^(?:[A-Za-z][A-Za-z0-9+.-]*:|/|\*$)",
        "duration" => "[0-9]",
        "email" => "@",
        _ => return None,
    })
}

/// `None` if it has syntax that only Go knows. JavaScript refuses a needless escape, and a bracket that stands for itself.
pub fn for_ecmascript(pattern: &str) -> Option<String> {
    if !is_portable(pattern) {
        return None;
    }
    let mut written = String::new();
    let mut letters = pattern.chars().peekable();
    let mut follows_assertion = false;
    while let Some(letter) = letters.next() {
        let start = written.len();
        match letter {
            '\\' => written += &escape(&mut letters, false)?,
            '[' => written += &class(&mut letters)?,
            '{' if let Some(counts) = repetition(&letters) => {
                written += &format!("{{{counts}}}");
                letters.nth(counts.len());
            }
            '{' | '}' | ']' => written.extend(['\\', letter]),
            _ => written.push(letter),
        }
        let token = &written[start..];
        if follows_assertion && token.starts_with(['*', '+', '?', '{']) {
            return None;
        }
        follows_assertion = ["^", "$", r"\b", r"\B"].contains(&token);
    }
    Some(written)
}

/// What stands between the braces, if that is a count.
fn repetition(after_brace: &Peekable<Chars>) -> Option<String> {
    let counts: String = after_brace.clone().take_while(|letter| letter.is_ascii_digit() || *letter == ',').collect();
    let is_number = |digits: &str| digits == "0" || digits.starts_with(|first: char| ('1'..='9').contains(&first));
    let (least, most) = counts.split_once(',').unwrap_or((&counts, ""));
    let is_count = is_number(least) && (most.is_empty() || is_number(most)) && !most.contains(',');
    (is_count && after_brace.clone().nth(counts.len()) == Some('}')).then_some(counts)
}

fn escape(letters: &mut Peekable<Chars>, is_in_class: bool) -> Option<String> {
    Some(match letters.next()? {
        'a' => r"\x07".to_owned(),
        '0'..='9' => return None,
        letter if letter.is_ascii_alphabetic() || r"^$\.*+?()[]{}|/".contains(letter) => format!("\\{letter}"),
        '-' if is_in_class => r"\-".to_owned(),
        letter => letter.to_string(),
    })
}

fn class(letters: &mut Peekable<Chars>) -> Option<String> {
    let mut written = String::from('[');
    written.extend(letters.next_if_eq(&'^'));
    let start = written.len();
    loop {
        match letters.next()? {
            ']' if written.len() > start => return Some(written + "]"),
            letter @ (']' | '[') => written.extend(['\\', letter]),
            '\\' => written += &escape(letters, true)?,
            letter => written.push(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::for_ecmascript;

    #[test]
    fn what_the_unicode_flag_refuses_is_respelled_or_left_out() {
        for (go, javascript) in [
            (r"^v[0-9]+(\-[a-z]+)?\ *$", Some(r"^v[0-9]+(-[a-z]+)? *$")),
            (r"[\_\-\:\]]\@\.\/\d", Some(r"[_\-:\]]@\.\/\d")),
            (r"{a}]b{1,2}c{,2}", Some(r"\{a\}\]b{1,2}c\{,2\}")),
            (r"[]a][^][]", Some(r"[\]a][^\]\[]")),
            (r"\012", None),
            (r"^*a", None),
            (r"\pL", None),
        ] {
            assert_eq!(for_ecmascript(go).as_deref(), javascript, "{go}");
        }
    }
}
