//! A change to an API, and how severe it is.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::Hash;

use serde_json::Value;

use crate::schema::structural::FieldPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// The server may now refuse or prune an object that it accepted, or fail a request that worked.
    Breaking,
    /// Breaking, and listed in the file of `--accept`.
    Accepted,
    /// Valid objects stay valid, but a client may notice the change.
    Warning,
    Safe,
}

impl Grade {
    pub fn breaking_if(is_breaking: bool, otherwise: Self) -> Self {
        if is_breaking { Self::Breaking } else { otherwise }
    }
}

impl Display for Grade {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Breaking => "breaking",
            Self::Accepted => "accepted",
            Self::Warning => "warning",
            Self::Safe => "safe",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub grade: Grade,
    pub api_version: String,
    pub kind: String,
    /// Empty for a change to a whole resource or version.
    pub path: FieldPath,
    pub what: String,
}

impl Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let space = if self.path.0.is_empty() { "" } else { " " };
        write!(formatter, "{}: {} {}{space}{}: {}", self.grade, self.api_version, self.kind, self.path, self.what)
    }
}

/// The changes to one version of a kind.
pub struct Changes<'a> {
    pub api_version: String,
    pub kind: &'a str,
    pub all: &'a mut Vec<Change>,
}

impl Changes<'_> {
    pub fn add_at(&mut self, grade: Grade, path: FieldPath, what: impl Into<String>) {
        let (api_version, kind) = (self.api_version.clone(), self.kind.to_owned());
        self.all.push(Change { grade, api_version, kind, path, what: what.into() });
    }

    pub fn add(&mut self, grade: Grade, what: impl Into<String>) {
        self.add_at(grade, FieldPath::default(), what);
    }
}

/// Describes how an optional setting has changed.
pub fn describe(setting: &str, old: Option<impl Display>, new: Option<impl Display>) -> String {
    match (old, new) {
        (Some(old), Some(new)) => format!("{setting} changed from {old} to {new}"),
        (None, Some(new)) => format!("{setting} {new} was added"),
        (Some(old), None) => format!("{setting} {old} was removed"),
        (None, None) => format!("{setting} changed"),
    }
}

/// The JSON of two values. Long ones are cut to the part in which they differ.
pub fn differing_parts(old: &Value, new: &Value) -> [String; 2] {
    const CONTEXT: usize = 40;
    const MAX_CHARS: usize = 400;
    let [old, new] = [old, new].map(|value| Vec::from_iter(value.to_string().chars()));
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let common_end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let from = start.saturating_sub(CONTEXT);
    [old, new].map(|text| {
        let to = (text.len() - common_end.saturating_sub(CONTEXT)).min(from + MAX_CHARS);
        let dots = |is_cut| if is_cut { "..." } else { "" };
        format!("{}{}{}", dots(from > 0), String::from_iter(&text[from..to]), dots(to < text.len()))
    })
}

/// Returns the items that are not in `others`.
pub fn missing_from<'a, T: Eq + Hash>(items: &'a [T], others: &[T]) -> Vec<&'a T> {
    let others = HashSet::<&T>::from_iter(others);
    items.iter().filter(|item| !others.contains(item)).collect()
}
