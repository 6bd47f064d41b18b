//! Reads text and YAML files, and makes untrusted text safe to print.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_saphyr::DuplicateKeyPolicy;

pub const MAX_FILE_BYTES: u64 = 256 << 20;

pub fn read(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let mut text = String::with_capacity(size as usize);
    decoded(file.take(MAX_FILE_BYTES)).read_to_string(&mut text)?;
    Ok(text)
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20))
}

pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub struct YamlError {
    /// Counted from 1.
    pub line: usize,
    pub cause: String,
    pub is_repeated_key: bool,
}

/// Parses one YAML document as kubectl does, within limits on nesting and on what aliases expand to.
pub fn from_yaml<T: DeserializeOwned>(document: &str) -> Result<T, YamlError> {
    from_yaml_with(document, DuplicateKeyPolicy::Error)
}

pub fn from_yaml_with<T: DeserializeOwned>(document: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<T, YamlError> {
    serde_saphyr::from_str_with_options(document, yaml_options(document, duplicate_keys)).map_err(YamlError::from)
}

/// Like [`from_yaml`], for a reader that has state.
pub fn from_yaml_seed<'de, S: DeserializeSeed<'de>>(document: &'de str, seed: S) -> Result<S::Value, YamlError> {
    let options = yaml_options(document, DuplicateKeyPolicy::Error);
    Ok(serde_saphyr::with_deserializer_from_str_with_options(document, options, |parser| seed.deserialize(parser))?)
}

fn yaml_options(document: &str, duplicate_keys: DuplicateKeyPolicy) -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: 136,
            max_nodes: 8_000_000,
            max_events: 16_000_000,
            max_total_scalar_bytes: document.len() + (32 << 20),
            max_merge_keys: 1_000_000,
            max_aliases: 1_000_000,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    }
}

impl From<serde_saphyr::Error> for YamlError {
    fn from(error: serde_saphyr::Error) -> Self {
        let cause = if let serde_saphyr::Error::Budget { breach, .. } = error.original_error() {
            format!("beyond the limits on nesting, size and alias expansion ({breach:?})")
        } else {
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            message.split_once(" at line ").map_or(message.as_str(), |(cause, _)| cause).to_owned()
        };
        let line = error.location().map_or(1, |location| location.line().max(1) as usize);
        Self { line, cause, is_repeated_key: matches!(error, serde_saphyr::Error::DuplicateMappingKey { .. }) }
    }
}

/// The start of a server's response, short enough for an error message.
pub fn excerpt(text: &str) -> String {
    text.trim().chars().take(400).collect()
}

/// A control character, or one that changes the direction or the lines of the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes unprintable characters except newlines and tabs. It uses JSON's escapes, so JSON stays valid.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) && !matches!(character, '\n' | '\t') {
            printable += &format!("\\u{:04x}", u32::from(character));
        } else {
            printable.push(character);
        }
    }
    printable
}

/// Escapes all unprintable characters, so that a user's name cannot forge a log line or control a terminal.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// A sort key that puts `v9` before `v10`.
pub fn with_numbers_in_order(name: &str) -> impl Ord + use<> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    Vec::from_iter(runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())))
}

/// Such as `1 object` or `2 objects`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
