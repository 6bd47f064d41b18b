//! A change to an API, and how severe it is.

use std::fmt::{self, Display};

use crate::schema::structural::FieldPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// The server may now refuse or prune an object that it accepted, or fail a request that worked.
    Breaking,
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

/// Returns the items that are not in `others`.
pub fn missing_from<'a, T: PartialEq>(items: &'a [T], others: &[T]) -> Vec<&'a T> {
    items.iter().filter(|item| !others.contains(item)).collect()
}
