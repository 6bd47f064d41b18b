//! Which kinds a document holds.

use std::collections::{BTreeSet, HashMap};

use anyhow::bail;

use super::kinds::{self, Kind};
use crate::model::api_set::ApiSet;

/// Selects kinds. An empty list matches everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub groups: Vec<String>,
    pub kinds: Vec<String>,
    pub versions: Vec<String>,
}

impl Filter {
    pub fn keeps_all(&self) -> bool {
        self.groups.is_empty() && self.kinds.is_empty() && self.versions.is_empty()
    }

    /// Returns its size in memory, in bytes.
    pub fn size(&self) -> usize {
        let names = self.groups.iter().chain(&self.kinds).chain(&self.versions);
        names.map(|name| size_of::<String>() + name.len()).sum()
    }

    /// Returns the matching kinds. For an unknown name, the error lists the valid ones.
    pub fn select<'a>(&self, set: &'a ApiSet) -> anyhow::Result<Vec<Kind<'a>>> {
        let mut chosen = kinds::unsorted(set, |_| true);

        let core_by_name = |group: &String| if group.is_empty() { "core".to_owned() } else { group.clone() };
        let groups: Vec<String> = self.groups.iter().map(core_by_name).collect();
        narrow(&mut chosen, &groups, Kind::group_name, "group", "this workspace has")?;
        let list_heading = if self.groups.is_empty() { "this workspace has" } else { "the chosen groups have" };
        narrow(&mut chosen, &self.kinds, |kind| kind.name, "kind", list_heading)?;
        let list_heading = if self.kinds.is_empty() { list_heading } else { "the chosen kinds have" };
        narrow(&mut chosen, &self.versions, |kind| kind.version, "version", list_heading)?;
        chosen.sort_by_key(Kind::rank);
        Ok(chosen)
    }
}

fn narrow<'a>(
    kinds: &mut Vec<Kind<'a>>,
    wanted: &[String],
    name_of: impl Fn(&Kind<'a>) -> &'a str,
    noun: &str,
    list_heading: &str,
) -> anyhow::Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let mut is_found: HashMap<String, bool> = wanted.iter().map(|name| (name.to_ascii_lowercase(), false)).collect();
    let mut folded = String::new();
    let mut is_wanted = |kind: &mut Kind<'a>| {
        name_of(kind).clone_into(&mut folded);
        folded.make_ascii_lowercase();
        is_found.get_mut(&folded).map(|is_found| *is_found = true).is_some()
    };
    let passed_over: Vec<Kind> = kinds.extract_if(.., |kind| !is_wanted(kind)).collect();
    let Some(unknown) = wanted.iter().find(|name| is_found.get(&name.to_ascii_lowercase()) != Some(&true)) else {
        return Ok(());
    };
    let known: BTreeSet<&str> = kinds.iter().chain(&passed_over).map(name_of).collect();
    bail!("unknown {noun} {unknown:?}; {list_heading}: {}", Vec::from_iter(known).join(", "))
}
