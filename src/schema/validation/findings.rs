//! The errors and notes that validation collects.

use std::fmt;

use serde_json::Value;

use crate::schema::structural::{FieldCursor, FieldPath, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub path: FieldPath,
    pub cause: String,
    pub kind: FindingKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FindingKind {
    UnknownField,
    /// specgate cannot tell whether the server would accept the value.
    NotChecked,
    Other,
}

impl Finding {
    pub fn new(path: FieldPath, cause: impl Into<String>) -> Self {
        Self { path, cause: cause.into(), kind: FindingKind::Other }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if !self.path.0.is_empty() {
            write!(formatter, "{}: ", self.path)?;
        }
        formatter.write_str(&self.cause)
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    /// The server refuses the object for each of these.
    pub errors: Vec<Finding>,
    /// These are shown to the user, but do not make the object invalid.
    pub notes: Vec<Finding>,
    /// Set by an error in a type, required field or size. CEL rules rely on those, so the server then skips them.
    pub is_malformed: bool,
}

impl Findings {
    pub fn error(&mut self, cursor: &FieldCursor, cause: impl Into<String>) {
        self.error_at(cursor.path(), cause);
    }

    pub fn error_at(&mut self, path: FieldPath, cause: impl Into<String>) {
        self.errors.push(Finding::new(path, cause));
    }

    pub fn require(&mut self, holds: bool, cursor: &FieldCursor, cause: &str) {
        if !holds {
            self.error(cursor, cause);
        }
    }

    pub fn malformed(&mut self, cursor: &FieldCursor, cause: impl Into<String>) {
        self.is_malformed = true;
        self.error(cursor, cause);
    }

    pub fn missing(&mut self, cursor: &FieldCursor) {
        self.malformed(cursor, "is required");
    }

    pub fn wrong_type(&mut self, cursor: &FieldCursor, expected: &str, value: &Value) {
        let actual = Type::of(value).map_or("null", Type::name);
        self.malformed(cursor, format!("must be of type {expected}, not {actual}"));
    }

    pub fn not_one_of(&mut self, cursor: &FieldCursor, allowed: &[Value], value: &Value) {
        const MAX_LISTED: usize = 20;
        let mut listed: Vec<String> = allowed.iter().take(MAX_LISTED).map(quoted).collect();
        listed.extend((allowed.len() > MAX_LISTED).then(|| "...".into()));
        self.malformed(cursor, format!("{} is not one of {}", quoted(value), listed.join(", ")));
    }

    /// Returns whether the value is one of the names.
    pub fn require_one_of(&mut self, cursor: &FieldCursor, names: &[&str], value: &Value) -> bool {
        let is_known = names.iter().any(|name| value == name);
        if !is_known {
            self.not_one_of(cursor, &Vec::from_iter(names.iter().map(|name| Value::from(*name))), value);
        }
        is_known
    }

    pub fn unknown<'a>(&mut self, cursor: &FieldCursor, name: &str, known: impl Iterator<Item = &'a String>) {
        const MAX_SUGGESTED_LEN: usize = 64;
        let distance = |known: &String| strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase());
        let candidates = known.filter(|known| name.len().max(known.len()) <= MAX_SUGGESTED_LEN);
        let nearest = candidates.map(|known| (distance(known), known)).min();
        let nearest = nearest.filter(|(distance, _)| *distance <= (name.len() / 3).min(2));
        let cause =
            nearest.map_or("unknown field".into(), |(_, known)| format!("unknown field; the nearest is {known:?}"));
        self.errors.push(Finding { path: cursor.field(name).path(), cause, kind: FindingKind::UnknownField });
    }

    pub fn not_checked(&mut self, cursor: &FieldCursor, what: impl fmt::Display) {
        let cause = format!("not checked: {what}");
        self.notes.push(Finding { path: cursor.path(), cause, kind: FindingKind::NotChecked });
    }
}

/// Formats a value as JSON, truncated for use in a message.
pub fn quoted(value: &Value) -> String {
    const MAX_CHARS: usize = 80;
    let json = value.to_string();
    match json.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}...", &json[..end]),
        None => json,
    }
}
