//! Reads a repository of manifests once, for a command. Unlike in `serve`, its subfolders need not be workspaces.

mod parsed;
mod repository;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;

pub use self::parsed::Purpose;
use self::parsed::{Object, ParsedFile};
use super::file::{self, Collector, Home};
use super::input::{Content, Input};
use super::parse::Manifest;
use crate::catalog::object::Kind;
use crate::catalog::read::{Envelope, Reader};
use crate::catalog::{Catalog, Problem, SourceKind, Store};
use crate::model::api::Api;
use crate::model::api_set::{ApiSet, ApiSetBuilder};
use crate::model::builtins::Builtins;
use crate::model::path::ROOT;

/// How to treat the subfolders of a bare tree, which is one with no APIBinding, Workspace or LogicalCluster.
#[derive(Clone, Copy, PartialEq)]
pub enum Subfolders {
    Workspaces,
    /// Only folders, though an annotation still names an object's workspace.
    Folders,
    /// Parts of one workspace, whose APIResourceSchemas count as its CRDs do.
    OneWorkspace,
    /// The same, unless the top folder has a CRD.
    OneWorkspaceIfTopIsEmpty,
}

#[derive(Default)]
pub struct Tree {
    pub catalog: Arc<Catalog>,
    /// Its APIs, if it was read as one workspace.
    pub as_one: Option<ApiSet>,
    pub problems: Vec<Problem>,
    /// Some file or object could not be read, so APIs may be missing.
    pub is_incomplete: bool,
    pub notes: Vec<String>,
    /// Counts only the kinds that define workspaces and their APIs.
    pub object_count: usize,
    /// Kept only for [`Purpose::Compare`].
    pub definitions: Vec<Definition>,
}

/// A CRD, an APIResourceSchema or an APIExport, as its file has it.
pub struct Definition {
    pub kind: Kind,
    pub name: String,
    /// The cluster that it names, or else the path of its folder's workspace.
    pub workspace: String,
    pub json: String,
    pub file: Arc<Path>,
    pub line: usize,
}

/// The main store is under `None`. `check` adds one for each folder whose name is not a valid workspace name.
type Stores = BTreeMap<Option<PathBuf>, Store>;

struct Loader {
    subfolders: Subfolders,
    /// The given folders whose subfolders are workspaces, whatever `subfolders` says.
    workspace_roots: HashSet<PathBuf>,
    reads_misnamed_folders: bool,
    keeps_definitions: bool,
    builtins: Arc<Builtins>,
    stores: Mutex<Stores>,
    tree: Mutex<Tree>,
}

impl Tree {
    /// Parses on the current pool, whose threads need deep stacks.
    pub fn read(
        inputs: Vec<Input>,
        purpose: Purpose,
        subfolders: Subfolders,
        builtins: impl FnOnce() -> Arc<Builtins> + Send,
    ) -> Self {
        let parse =
            || inputs.into_par_iter().with_max_len(1).map(|input| ParsedFile::of(input, purpose)).collect::<Vec<_>>();
        let (builtins, mut files) = rayon::join(builtins, parse);
        let mut notes = repository::skip_patches_and_templates(&mut files);
        let is_bare = repository::is_bare(&files);
        let subfolders = if is_bare { subfolders } else { Subfolders::Workspaces };
        let mut workspace_roots = HashSet::new();
        if subfolders == Subfolders::OneWorkspaceIfTopIsEmpty {
            workspace_roots = repository::with_crd_at_top(&files);
            notes.extend(repository::notes_on_subfolders(&files, &workspace_roots));
        }
        notes.extend(files.iter().flat_map(|file| &file.notes).map(Problem::to_string));
        let object_count =
            files.iter().flat_map(|file| &file.objects).filter(|object| object.kind.affects_apis()).count();
        let loader = Loader {
            subfolders,
            workspace_roots,
            reads_misnamed_folders: is_bare && matches!(purpose, Purpose::Check(_)),
            keeps_definitions: purpose == Purpose::Compare,
            builtins,
            stores: Mutex::default(),
            tree: Mutex::new(Self { notes, object_count, ..Self::default() }),
        };
        let is_in_one = |file: &ParsedFile| loader.subfolders_of(&file.input) == Subfolders::OneWorkspace;
        let is_one = subfolders == Subfolders::OneWorkspace
            || files.iter().any(|file| !file.objects.is_empty() && is_in_one(file));
        loader.with_store(&None, |_| {});
        files.into_par_iter().with_max_len(1).for_each(|file| loader.add(file));
        loader.finish(is_one)
    }
}

impl Loader {
    fn with_store<T>(&self, folder: &Option<PathBuf>, work: impl FnOnce(&mut Store) -> T) -> T {
        let new = || {
            let mut store = Store::new(SourceKind::Manifests);
            store.set_builtins(self.builtins.clone());
            store
        };
        work(self.stores.lock().entry(folder.clone()).or_insert_with(new))
    }

    fn subfolders_of(&self, input: &Input) -> Subfolders {
        match self.subfolders {
            _ if self.workspace_roots.contains(input.top()) => Subfolders::Workspaces,
            Subfolders::OneWorkspaceIfTopIsEmpty => Subfolders::OneWorkspace,
            asked => asked,
        }
    }

    fn add(&self, mut file: ParsedFile) {
        let home = if self.subfolders_of(&file.input) == Subfolders::Workspaces {
            file::workspace_of(&file.input.folder())
        } else {
            Ok(ROOT)
        };
        if let Content::Folder = file.input.content {
            return self.with_store(&None, |store| {
                let origin = store.add_origin(file.input.name.clone());
                store.replace_origin(origin, &[], file::folder(origin, home).entries, |_, _| false);
            });
        }
        let has_no_workspace = |object: &Object| {
            self.reads_misnamed_folders
                && home.is_err()
                && !Envelope::of(&object.json).is_ok_and(|it| it.names_its_workspace())
        };
        let (without_workspace, others): (Vec<_>, Vec<_>) =
            std::mem::take(&mut file.objects).into_iter().partition(has_no_workspace);
        self.add_objects(&file, without_workspace, file.input.name.parent().map(PathBuf::from), Ok(ROOT));
        self.add_objects(&file, others, None, home);
        if !file.is_template {
            let mut tree = self.tree.lock();
            tree.is_incomplete |= !file.errors.is_empty();
            tree.problems.append(&mut file.errors);
        }
    }

    fn add_objects(&self, file: &ParsedFile, objects: Vec<Object>, folder: Option<PathBuf>, home: Home) {
        if objects.is_empty() {
            return;
        }
        let origin = self.with_store(&folder, |store| store.add_origin(file.input.name.clone()));
        let is_one_workspace = self.subfolders_of(&file.input) == Subfolders::OneWorkspace;
        if self.keeps_definitions && !file.is_template {
            let folder = home.as_ref().map(ToString::to_string).unwrap_or_default();
            let definitions = objects.iter().filter(|object| !object.name.is_empty()).map(|object| Definition {
                kind: object.kind,
                name: object.name.clone(),
                workspace: object.cluster.clone().unwrap_or_else(|| folder.clone()),
                json: object.json.clone(),
                file: file.input.name.clone(),
                line: object.line,
            });
            self.tree.lock().definitions.extend(definitions);
        }
        let mut collector = Collector::new(
            &file.input.name,
            origin,
            Reader { default_workspace: home, is_one_workspace, ..Reader::new(SourceKind::Manifests) },
        );
        let mut problems = Vec::new();
        for mut object in objects {
            let earlier = collector.contents.problems.len();
            collector.add_object(object.line, object.kind, &object.json, &mut false);
            // If the object could not be read and has a single fault, the two problems are the same.
            let is_reported = collector.contents.problems.len() > earlier && object.faults.len() == 1;
            if !is_reported {
                problems.append(&mut object.faults);
            }
            problems.append(&mut object.boolean_keys);
        }
        let contents = collector.contents;
        self.with_store(&folder, |store| store.replace_origin(origin, &[], contents.entries, |_, _| false));
        if !file.is_template {
            let mut tree = self.tree.lock();
            tree.is_incomplete |= !contents.problems.is_empty();
            tree.problems.extend(contents.problems.into_iter().map(|in_file| in_file.problem).chain(problems));
        }
    }

    fn finish(self, is_one_workspace: bool) -> Tree {
        let mut tree = self.tree.into_inner();
        for (folder, mut store) in self.stores.into_inner() {
            store.commit(&mut |problem| tree.problems.push(problem));
            if let Some(folder) = folder {
                let folder = folder.display();
                tree.notes.push(format!(
                    "{folder}: note: checked by itself; `serve` would skip it, as its path is not a valid workspace name"
                ));
                continue;
            }
            tree.catalog = store.catalog().clone();
            tree.as_one = is_one_workspace.then(|| with_schemas(&store)).flatten();
        }
        tree.problems.sort_by(|a, b| (a.file_and_line(), &a.message).cmp(&(b.file_and_line(), &b.message)));
        tree.problems.dedup();
        tree.definitions.sort_by(|one, other| (&one.file, one.line).cmp(&(&other.file, other.line)));
        let mut seen = HashSet::new();
        tree.notes.retain(|note| seen.insert(note.clone()));
        tree
    }
}

/// A repository often has a resource both as a CRD and as schemas of several revisions. The first counts.
fn with_schemas(store: &Store) -> Option<ApiSet> {
    let root = store.catalog().workspace(&ROOT)?;
    let mut apis = ApiSetBuilder::new(root.apis.set.base.clone());
    for api in root.apis.set.own.iter().chain(&store.schemas_by_preference(&ROOT)) {
        let _ = apis.add(api);
    }
    Some(apis.build())
}

/// The API that a manifest defines, if it is a definition that can be read.
pub fn api_of(manifest: &Manifest) -> Option<Arc<Api>> {
    let kind = file::kind_of(manifest).ok()?.filter(|kind| matches!(kind, Kind::Crd | Kind::Schema))?;
    let reader = Reader { is_one_workspace: true, ..Reader::new(SourceKind::Manifests) };
    let object = file::read_object(&reader, kind, manifest.json, &mut false).ok()?.object.ok()??;
    object.body.api().cloned()
}
