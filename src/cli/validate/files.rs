//! Decides which of the given files `validate` reads.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::Value;

use crate::manifests::input::{self, Content, Input, KUSTOMIZATIONS};
use crate::openapi::json::{elements, text};
use crate::util::text::from_yaml;

/// The patterns of `--exclude`.
pub struct Excluded(GlobSet);

impl Excluded {
    pub fn new(patterns: &[String]) -> anyhow::Result<Self> {
        let mut set = GlobSetBuilder::new();
        for given in patterns {
            let pattern = given.trim_start_matches("./").trim_end_matches('/');
            for pattern in [pattern, &format!("{pattern}/**")] {
                let glob = GlobBuilder::new(pattern).literal_separator(true).build();
                set.add(glob.with_context(|| format!("--exclude {given:?} is not a valid pattern"))?);
            }
        }
        Ok(Self(set.build()?))
    }

    /// A pattern matches the whole path, or from any folder below the current one or the one that was given.
    fn contains(&self, file: &Input) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let path = normalised(file.path());
        let parts = Vec::from_iter(path.iter());
        let below = parts.len().saturating_sub(file.depth.max(1))..parts.len();
        let (full, current) = (absolute(&path), absolute(Path::new(".")));
        let from_current = Vec::from_iter(full.strip_prefix(current).unwrap_or(Path::new("")));
        let ends = below.chain([0]).map(|start| &parts[start..]);
        let mut ends = ends.chain((0..from_current.len()).map(|start| &from_current[start..]));
        ends.any(|end| self.0.is_match(PathBuf::from_iter(end)))
    }
}

pub struct Files<'a> {
    given: Vec<Input>,
    excluded: &'a Excluded,
    /// The absolute paths that a kustomization names as a patch, and none names as a resource.
    patches: HashSet<PathBuf>,
}

/// The lists of a kustomization whose files only kustomize reads.
const PATCH_LISTS: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];
/// The lists of plugin configurations. An entry may be a folder, whose kustomization has them as its resources.
const PLUGIN_LISTS: [&str; 3] = ["transformers", "generators", "validators"];
const RESOURCE_LISTS: [&str; 3] = ["resources", "bases", "components"];

impl<'a> Files<'a> {
    pub fn new(given: Vec<Input>, excluded: &'a Excluded) -> Self {
        let folders =
            given.iter().filter(|input| matches!(input.content, Content::File | Content::Folder) || input.is_in_git());
        let folders_above: HashSet<PathBuf> = folders
            .flat_map(|input| Vec::from_iter(absolute(input.path()).ancestors().skip(1).map(PathBuf::from)))
            .collect();
        let above = folders_above.iter().flat_map(|folder| KUSTOMIZATIONS.map(|name| folder.join(name)));
        let above = above.filter(|file| file.is_file()).map(|file| Input::new(&file, Content::File));

        let (mut patches, mut plugins, mut resources) = (HashSet::new(), Vec::new(), HashMap::new());
        for file in given.iter().flat_map(input::walk).filter(Input::is_kustomization).chain(above) {
            // If it cannot be read, its patches are validated as objects, which fails visibly.
            let kustomization: Value = file.text().ok().and_then(|text| from_yaml(&text).ok()).unwrap_or_default();
            let named = |list: &str| {
                let paths =
                    elements(&kustomization[list]).iter().map(|entry| entry.as_str().unwrap_or(text(&entry["path"])));
                // An inline patch has no path.
                let paths = paths.filter(|path| !path.is_empty());
                Vec::from_iter(paths.map(|path| absolute(&file.path().with_file_name(path))))
            };
            patches.extend(PATCH_LISTS.into_iter().flat_map(named));
            plugins.extend(PLUGIN_LISTS.into_iter().flat_map(named));
            resources.insert(absolute(&file.path().with_file_name("")), RESOURCE_LISTS.map(named).concat());
        }
        while let Some(plugin) = plugins.pop() {
            // A plugin folder's resources are plugins too, unless a kustomization also uses the folder as a resource.
            if resources.contains_key(&plugin) && !resources.values().any(|named| named.contains(&plugin)) {
                plugins.extend(resources.remove(&plugin).unwrap_or_default());
            }
            patches.insert(plugin);
        }
        Self { given, excluded, patches: &patches - &resources.into_values().flatten().collect() }
    }

    /// Includes the patches.
    pub fn all(&self) -> impl Iterator<Item = Input> + Send {
        // These are YAML too, but are never sent to a server.
        let is_tool_config =
            |file: &Input| file.depth > 0 && (file.is_kustomization() || file.has_name(&["Chart.yaml"]));
        let is_read = move |file: &Input| {
            !matches!(file.content, Content::Folder) && !is_tool_config(file) && !self.excluded.contains(file)
        };
        self.given.iter().flat_map(input::walk).filter(is_read)
    }

    pub fn is_patch(&self, file: &Input) -> bool {
        !self.patches.is_empty() && self.patches.contains(&absolute(file.path()))
    }
}

pub fn absolute(path: &Path) -> PathBuf {
    normalised(&std::path::absolute(path).unwrap_or_else(|_| path.into()))
}

/// Resolves `.` and `..` without reading the disk, as the file may be in git.
fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && result.file_name().is_some() {
            result.pop();
        } else {
            result.push(part);
        }
    }
    result
}
