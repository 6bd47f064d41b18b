//! `specgate diff`

mod objects;
mod report;
mod server;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;

use self::objects::Places;
use self::report::Report;
use super::apis;
use super::arguments::{Diff, OutputFormat};
use super::process::print_stderr;
use crate::manifests::tree::{Purpose, Tree};
use crate::model::api::{Api, Verbs};
use crate::model::api_set::ApiSet;
use crate::model::embedded::KCP_APIS;
use crate::openapi::names::group_name;
use crate::schema::diff::{self, Grade, Side};
use crate::sources::live::Credentials;

enum Loaded {
    Server(ApiSet),
    Files(Box<Tree>),
}

impl Loaded {
    fn server(&self) -> Option<&ApiSet> {
        if let Self::Server(apis) = self { Some(apis) } else { None }
    }

    fn files(&self) -> Option<&Tree> {
        if let Self::Files(tree) = self { Some(tree) } else { None }
    }

    fn is_tree_of_workspaces(&self) -> bool {
        self.files().is_some_and(|tree| tree.as_one.is_none())
    }
}

pub fn run(arguments: &Diff) -> anyhow::Result<ExitCode> {
    let names = [arguments.old.as_path(), &arguments.new];
    ensure!(names != [Path::new("-"); 2], "standard input can be read only once");
    let loaded = [load(names[0], arguments)?, load(names[1], arguments)?];
    let trees = loaded.each_ref().map(Loaded::files);
    if trees.iter().all(Option::is_none) {
        arguments.selection.refuse_without_files()?;
    }
    let are_trees = loaded.iter().all(Loaded::is_tree_of_workspaces) && !arguments.selection.is_given();
    if !are_trees && !arguments.selection.is_given() {
        loaded.iter().zip(names).for_each(|(loaded, name)| note_if_only_root_is_compared(loaded, name));
    }
    let [old, new] = comparable_sides(&loaded, are_trees, arguments)?;
    let server = loaded.iter().rev().find_map(Loaded::server);
    let mut changes = diff::compare(&old, &new, arguments.selection.release(server));
    if let [Some(before), Some(after)] = trees {
        for (change, affected) in objects::compare([before, after], [&old, &new], arguments) {
            changes.entry(change).or_default().extend(affected);
        }
    }
    let mut report = Report { changes, are_trees };
    arguments.accept.iter().try_for_each(|file| report.accept(file))?;
    let places = Places::new(trees[1].filter(|_| arguments.output == OutputFormat::Github));
    report.print(arguments.output, |change| places.of(change))?;
    Ok(if report.count(Grade::Breaking) > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn note_if_only_root_is_compared(loaded: &Loaded, name: &Path) {
    if loaded.is_tree_of_workspaces() && loaded.files().is_some_and(|tree| tree.catalog.len() > 1) {
        let name = name.display();
        print_stderr(format_args!("note: only {name} is a tree of workspaces, so only its root is compared"));
    }
}

/// Returns the old and the new APIs, arranged so that like is compared with like.
fn comparable_sides(loaded: &[Loaded; 2], are_trees: bool, arguments: &Diff) -> anyhow::Result<[Side; 2]> {
    let selection = &arguments.selection;
    let [mut old, mut new] = [side(&loaded[0], are_trees, arguments)?, side(&loaded[1], are_trees, arguments)?];
    match loaded {
        [Loaded::Server(apis), Loaded::Files(tree)] => server::align(apis, &mut old, tree, &mut new, selection),
        [Loaded::Files(tree), Loaded::Server(apis)] => server::align(apis, &mut new, tree, &mut old, selection),
        _ => {}
    }
    for (side, name) in [(&old, &arguments.old), (&new, &arguments.new)] {
        ensure!(side.all_apis().next().is_some(), "{} has no API to compare", name.display());
    }
    if let [Loaded::Files(before), Loaded::Files(after)] = loaded
        && !loaded.iter().any(Loaded::is_tree_of_workspaces)
        && !selection.is_given()
    {
        objects::split_by_export([before, after], [&mut old, &mut new]);
    }
    Ok([old, new])
}

fn load(name: &Path, arguments: &Diff) -> anyhow::Result<Loaded> {
    let inputs = match name.to_str().and_then(|name| name.split_once(':')) {
        Some(("kube", context)) => {
            let context = if context.is_empty() { arguments.context.clone() } else { Some(context.to_owned()) };
            let credentials = match &arguments.kubeconfig {
                Some(file) => Credentials::new(file.clone(), context),
                None => Credentials::usual(context),
            };
            return apis::of_server(credentials).map(Loaded::Server);
        }
        _ => apis::in_git(name).unwrap_or_else(|| apis::inputs(&[name.to_owned()]))?,
    };
    let tree = arguments.selection.read(inputs, Purpose::Compare);
    let name = name.display();
    ensure!(!tree.is_incomplete, "not all of {name} can be read, and what is left out would look removed or added");
    ensure!(
        !tree.problems.iter().any(|problem| problem.is_differing_copy),
        "{name} has differing copies of an object, and a change to the one left out would be missed: name a narrower path"
    );
    Ok(Loaded::Files(tree.into()))
}

fn is_wanted(api: &Arc<Api>, arguments: &Diff) -> bool {
    let group = group_name(&api.group);
    let has_group = arguments.group.is_empty() || arguments.group.iter().any(|wanted| wanted == group);
    let has_kind =
        arguments.kind.is_empty() || arguments.kind.iter().any(|wanted| wanted.eq_ignore_ascii_case(&api.names.kind));
    // An export's endpoints serve a read-only copy of APIBindings.
    let is_copy = api.is("apis.kcp.io", "apibindings") && api.verbs == Verbs::ReadOnly;
    let is_embedded = is_copy || KCP_APIS.iter().any(|own| Arc::ptr_eq(own, api));
    has_group && has_kind && !is_embedded
}

fn side(loaded: &Loaded, is_tree: bool, arguments: &Diff) -> anyhow::Result<Side> {
    let mut by_digest = HashMap::new();
    let mut resources = |set: &ApiSet| {
        let wanted = || whole_resources(set.apis().filter(|api| is_wanted(api, arguments)));
        Arc::clone(by_digest.entry(set.digest).or_insert_with(wanted))
    };
    let mut side = Side::default();
    match loaded {
        Loaded::Files(tree) if is_tree => {
            for workspace in tree.catalog.page("", usize::MAX) {
                side.workspaces.insert(workspace.path.to_string(), resources(&workspace.apis.set));
            }
            for export in tree.catalog.exports.page(None, usize::MAX) {
                let served = export.served(&tree.catalog.exports);
                let name = format!("{}/{}", export.workspace_path, export.id.name);
                side.exports.insert(name, resources(&served.api_set(served.builtins())));
            }
        }
        Loaded::Files(tree) => {
            side.workspaces = [(String::new(), resources(&arguments.selection.choose(tree)?))].into()
        }
        Loaded::Server(set) => side.workspaces = [(String::new(), resources(set))].into(),
    }
    Ok(side)
}

/// Merges the versions of each resource, which a server reports as separate APIs.
fn whole_resources<'a>(apis: impl Iterator<Item = &'a Arc<Api>>) -> Arc<[Arc<Api>]> {
    let mut resources = BTreeMap::<String, Arc<Api>>::new();
    for api in apis {
        let join = |whole: &mut Arc<Api>| *whole = whole.with(|whole| whole.versions.extend_from_slice(&api.versions));
        resources.entry(api.qualified_name()).and_modify(join).or_insert_with(|| api.clone());
    }
    resources.into_values().collect()
}
