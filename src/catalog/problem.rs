//! Why a workspace is as it is.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use crate::model::api::{Api, qualified_name};
use crate::util::text;

/// Something wrong with an object or a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// `<file>:<line>`, or the watch that delivered the object.
    pub location: String,
    pub message: String,
}

pub(super) const RIVAL: &str = "is left out: it differs from the one at";

impl Problem {
    /// Whether it is of an object that another file has otherwise.
    pub fn is_of_a_rival(&self) -> bool {
        self.message.contains(RIVAL)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::one_line(&format!("{}: {}", self.location, self.message)))
    }
}

#[derive(Default)]
pub struct Explanation {
    /// The object that brings each API that is not part of the foundation, by the API's qualified name.
    pub sources: HashMap<String, String>,
    pub problems: Vec<Problem>,
    /// Where all that is not in `sources` comes from, if that is one place.
    pub only_source: Option<&'static str>,
    /// What the workspace's documents have though kcp has not bound it, as an export's endpoint tells all alike.
    pub unbound: Vec<Arc<Api>>,
}

impl Explanation {
    /// Where a resource comes from.
    pub fn source_of(&self, group: &str, plural: &str, is_built_in: bool) -> &str {
        let from_object = self.sources.get(&qualified_name(group, plural)).map(String::as_str);
        from_object.or(self.only_source).unwrap_or(if is_built_in { "built-in" } else { "kcp" })
    }
}
