//! Builds an example string that satisfies a format, a pattern and a length.

use std::ops::RangeInclusive;

use regex::RegexBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::gocompat::Pattern;

/// Limits both the example and the pattern.
pub const MAX_TEXT_BYTES: usize = 1024;
const MAX_PROGRAM_BYTES: usize = 256 << 10;
const READABLE: [&str; 3] = ["example.com", "https://example.com", "example.com/example"];

/// Different values of `variant` give different strings, where that is easy.
pub fn compose(format: &str, pattern: &str, length: RangeInclusive<usize>, variant: usize) -> String {
    if let Some(formatted) = of_format(format) {
        return formatted.to_owned();
    }
    let shortest = MAX_TEXT_BYTES.min(*length.start());
    let number = if variant == 0 { String::new() } else { variant.to_string() };
    let mut plain = format!("{:x<shortest$}", format!("example{number}"));
    plain.truncate(*length.end());
    let is_readable = (1..=MAX_TEXT_BYTES).contains(&pattern.len());
    let Some(hir) = is_readable.then(|| Pattern::new(pattern).to_hir().ok()).flatten() else { return plain };

    // Bypasses the shared pattern cache, because a tenant could make its compiled programs large.
    let regex = RegexBuilder::new(&hir.to_string()).size_limit(MAX_PROGRAM_BYTES).build();
    let fits = |text: &&str| length.contains(&text.len()) && regex.as_ref().is_ok_and(|regex| regex.is_match(text));
    match [plain.as_str()].into_iter().chain(READABLE).find(fits) {
        Some(readable) => readable.to_owned(),
        None => matching(&hir, shortest),
    }
}

fn of_format(format: &str) -> Option<&'static str> {
    Some(match format.replace('-', "").as_str() {
        "bsonobjectid" => "0123456789abcdef01234567",
        "byte" => "ZXhhbXBsZQ==",
        "cidr" => "192.0.2.0/24",
        "creditcard" => "4111111111111111",
        "date" => "2030-01-01",
        "datetime" => "2030-01-01T00:00:00Z",
        "duration" => "1m",
        "email" => "name@example.com",
        "hexcolor" => "#000000",
        "hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "isbn" | "isbn10" => "0000000000",
        "isbn13" => "0000000000000",
        "mac" => "02:00:00:00:00:01",
        "rgbcolor" => "rgb(0,0,0)",
        "ssn" => "000-00-0000",
        "uri" => "https://example.com",
        "uuid" | "uuid4" => "00000000-0000-4000-8000-000000000000",
        "uuid3" => "00000000-0000-3000-8000-000000000000",
        "uuid5" => "00000000-0000-5000-8000-000000000000",
        _ => return None,
    })
}

fn matching(hir: &Hir, shortest: usize) -> String {
    let mut writer = Writer { text: String::new(), spare: 0, steps_left: 16 * MAX_TEXT_BYTES };
    writer.write(hir);
    let spare = shortest.max(1).saturating_sub(writer.text.len());
    let mut writer = Writer { text: String::new(), spare, steps_left: 16 * MAX_TEXT_BYTES };
    writer.write(hir);
    writer.text
}

struct Writer {
    text: String,
    /// How many bytes the text still needs beyond the shortest match.
    spare: usize,
    steps_left: usize,
}

impl Writer {
    fn write(&mut self, part: &Hir) {
        if self.steps_left == 0 || self.text.len() >= MAX_TEXT_BYTES {
            return;
        }
        self.steps_left -= 1;
        match part.kind() {
            HirKind::Literal(literal) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(Class::Unicode(class)) => {
                let has = |letter: &char| class.iter().any(|range| (range.start()..=range.end()).contains(letter));
                let first = class.iter().next().map(|range| range.start());
                self.text.extend("a1A".chars().chain('!'..='~').find(has).or(first));
            }
            HirKind::Repetition(repetition) => {
                (0..repetition.min).for_each(|_| self.write(&repetition.sub));
                for _ in repetition.min..repetition.max.unwrap_or(u32::MAX) {
                    if !self.lengthen(&repetition.sub) {
                        break;
                    }
                }
            }
            HirKind::Capture(capture) => self.write(&capture.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(choices) => {
                let is_visible = |choice: &&Hir| choice.properties().maximum_len() != Some(0);
                choices.iter().find(is_visible).into_iter().for_each(|choice| self.write(choice));
            }
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        }
    }

    /// Writes an optional part if the text is too short, and returns whether the text grew.
    fn lengthen(&mut self, part: &Hir) -> bool {
        if self.spare == 0 {
            return false;
        }
        let before = (self.text.len(), self.spare);
        self.spare = self.spare.saturating_sub(part.properties().minimum_len().unwrap_or(0));
        self.write(part);
        self.spare = before.1.saturating_sub(self.text.len() - before.0);
        self.text.len() > before.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gocompat::format::checker;

    #[test]
    fn a_text_matches_its_pattern_at_its_length() {
        for (pattern, length) in [
            (r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", 0..=3),
            (r"^[A-Z]([-A-Z]*[A-Z])?$", 9..=9),
            (r"^(0|([0-9]+(ms|s|m|h))+)$", 1..=32),
            (r"^arn:aws:iam::\d{12}:role/.+$", 0..=99),
            (r"^$|^\p{Greek}+$", 1..=9),
            (r"^v\d+\.\d+\.\d+(-\w+)?$", 8..=20),
        ] {
            let text = compose("", pattern, length.clone(), 0);
            let is_match = Pattern::new(pattern).regex().unwrap().is_match(&text);
            assert!(is_match && length.contains(&text.chars().count()), "{pattern}: {text}");
        }
    }

    #[test]
    fn a_formatted_text_passes_the_servers_check() {
        let formats = "bsonobjectid byte cidr creditcard date date-time duration email hexcolor hostname ipv4 ipv6 \
            isbn isbn10 isbn13 mac rgbcolor ssn uri uuid uuid3 uuid4 uuid5";
        for format in formats.split(' ') {
            assert!(checker(format).unwrap()(of_format(format).unwrap()), "{format}");
        }
    }
}
