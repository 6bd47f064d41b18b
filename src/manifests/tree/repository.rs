//! Recognises kustomize patches and Helm templates, and tells a plain repository from a tree of workspaces.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::parsed::{Object, ParsedFile};
use crate::catalog::object::Kind;
use crate::manifests::file::problem;
use crate::manifests::input::note_on_templates;

fn objects(files: &[ParsedFile]) -> impl Iterator<Item = &Object> {
    files.iter().flat_map(|file| &file.objects)
}

pub fn is_bare(files: &[ParsedFile]) -> bool {
    !objects(files).any(|object| matches!(object.kind, Kind::Binding | Kind::Workspace | Kind::LogicalCluster))
}

/// The paths that were given and have a CRD at their top. Files that were named themselves count as one folder.
pub fn with_crd_at_top(files: &[ParsedFile]) -> HashSet<PathBuf> {
    let has_crd = |file: &&ParsedFile| file.objects.iter().any(|object| object.kind == Kind::Crd);
    files.iter().filter(|file| file.input.depth <= 1).filter(has_crd).map(|file| file.input.top().to_owned()).collect()
}

/// Removes kustomize patches. Returns a note for each patch and for each chart's templates.
pub fn skip_patches_and_templates(files: &mut [ParsedFile]) -> Vec<String> {
    let whole = objects(files).filter(|object| object.kind == Kind::Crd && !object.is_partial);
    let whole: HashSet<String> = whole.map(|crd| crd.name.clone()).collect();
    let kustomizations = files.iter().filter(|file| file.input.is_kustomization());
    let kustomized: HashSet<Box<Path>> =
        kustomizations.filter_map(|file| file.input.name.parent().map(Box::from)).collect();
    let mut notes = Vec::new();
    for file in files {
        let name = &file.input.name;
        notes.extend(file.input.templates.as_deref().filter(|_| file.is_template).map(note_on_templates));
        let is_kustomized = name.ancestors().any(|folder| kustomized.contains(folder));
        for patch in file.objects.extract_if(.., |crd| crd.is_partial && (is_kustomized || whole.contains(&crd.name))) {
            let message = format!(
                "note: a kustomize patch of {:?} is skipped; pipe `kustomize build` in to apply it",
                patch.name
            );
            notes.push(problem(name, patch.line, message).to_string());
        }
    }
    notes
}

/// A note for each of `tops` that has more CRDs in its subfolders.
pub fn notes_on_subfolders(files: &[ParsedFile], tops: &HashSet<PathBuf>) -> Vec<String> {
    let below = files.iter().filter(|file| file.input.depth > 1 && tops.contains(file.input.top()));
    let note = |file: &ParsedFile| {
        let top = file.input.top().display();
        format!(
            "{top}: note: it has CRDs of its own, so each subfolder is another --workspace; to include their CRDs, name them too"
        )
    };
    below.filter(|file| file.objects.iter().any(|object| object.kind == Kind::Crd)).map(note).collect()
}
