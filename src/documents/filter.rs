//! Which kinds a bundle holds, and which patch type its clients get.

use std::collections::BTreeSet;

use super::kinds::{Kind, kinds};
use crate::model::api_set::ApiSet;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum PatchType {
    #[default]
    Merge,
    Apply,
    Json,
}

/// An empty list of groups or of kinds stands for all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub groups: Vec<String>,
    pub kinds: Vec<String>,
    pub patch: PatchType,
}

impl Filter {
    /// The kinds that pass, or a message that lists what there is.
    pub fn select<'a>(&self, set: &'a ApiSet) -> Result<Vec<Kind<'a>>, String> {
        let mut chosen = kinds(set);
        let group_of = |kind: &Kind| kind.group_name().to_owned();
        let core_by_name = |group: &String| if group.is_empty() { "core".to_owned() } else { group.clone() };
        let groups: Vec<String> = self.groups.iter().map(core_by_name).collect();
        narrow(&mut chosen, &groups, group_of, "group", "this workspace has")?;
        let list_heading = if self.groups.is_empty() { "this workspace has" } else { "the chosen groups have" };
        narrow(&mut chosen, &self.kinds, |kind| kind.name.to_owned(), "kind", list_heading)?;
        Ok(chosen)
    }
}

fn narrow(
    kinds: &mut Vec<Kind>,
    wanted: &[String],
    name_of: impl Fn(&Kind) -> String,
    noun: &str,
    list_heading: &str,
) -> Result<(), String> {
    if wanted.is_empty() {
        return Ok(());
    }
    let known: BTreeSet<String> = kinds.iter().map(&name_of).collect();
    if let Some(unknown) = wanted.iter().find(|name| !known.iter().any(|known| known.eq_ignore_ascii_case(name))) {
        return Err(format!("unknown {noun} {unknown:?}; {list_heading}: {}", Vec::from_iter(known).join(", ")));
    }
    kinds.retain(|kind| {
        let own = name_of(kind);
        wanted.iter().any(|name| name.eq_ignore_ascii_case(&own))
    });
    Ok(())
}
