//! Maps a kubeconfig's contexts to workspace names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{bail, ensure};

use crate::model::path::{self, Name, ROOT};
use crate::sources::live::credentials::{Credentials, read_kubeconfig};

pub struct Contexts {
    file: PathBuf,
    /// Each workspace's context.
    by_workspace: BTreeMap<Name, String>,
    current: Option<String>,
}

impl Contexts {
    /// If `wanted` is empty, takes all contexts of the file.
    pub fn read(file: PathBuf, wanted: &[String]) -> anyhow::Result<Self> {
        let kubeconfig = read_kubeconfig(&file)?;
        let all: Vec<String> = kubeconfig.contexts.into_iter().map(|context| context.name).collect();
        ensure!(!all.is_empty(), "{} has no context", file.display());
        let mut by_workspace = BTreeMap::new();
        for context in if wanted.is_empty() { &all } else { wanted } {
            ensure!(all.contains(context), "{} has no context {context:?}; it has: {all:?}", file.display());
            let workspace = workspace_of(context)?;
            if let Some(other) = by_workspace.insert(workspace.clone(), context.clone())
                && other != *context
            {
                bail!("the contexts {other:?} and {context:?} would both be the workspace {workspace}: rename one");
            }
        }
        Ok(Self { file, by_workspace, current: kubeconfig.current_context })
    }

    /// The current context's workspace comes first.
    pub fn workspaces(&self) -> Vec<Name> {
        let mut workspaces: Vec<Name> = self.by_workspace.keys().cloned().collect();
        workspaces.sort_by_key(|workspace| self.by_workspace.get(workspace) != self.current.as_ref());
        workspaces
    }

    pub fn credentials(&self) -> impl Iterator<Item = (&Name, Credentials)> {
        let of = |context: &String| Credentials::new(self.file.clone(), Some(context.clone()));
        self.by_workspace.iter().map(move |(workspace, context)| (workspace, of(context)))
    }
}

fn workspace_of(context: &str) -> anyhow::Result<Name> {
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '-' };
    let spelled: String = context.chars().map(allowed).collect();
    let mut name = spelled.trim_start_matches('-').to_owned();
    name.truncate(path::MAX_SEGMENT_LEN);
    let name = name.trim_end_matches('-');
    ensure!(!name.is_empty(), "the context {context:?} has no letter or digit to name a workspace by: rename it");
    Ok(path::join(&ROOT, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_contexts_name_gives_a_workspaces() {
        let long = format!("{}_{}", "a".repeat(62), "b".repeat(9));
        for (context, expected) in [
            ("Prod", "root:prod"),
            ("admin@kind_1", "root:admin-kind-1"),
            ("arn:aws:eks:eu-west-1:1:cluster/x", "root:arn-aws-eks-eu-west-1-1-cluster-x"),
            ("_zürich (old)", "root:z-rich--old"),
            (&long, &format!("root:{}", "a".repeat(62))),
        ] {
            assert_eq!(workspace_of(context).unwrap(), expected);
        }
        assert!(workspace_of("__").is_err());
    }
}
