//! `specgate diff`

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;
use serde_json::{Value, json};

use super::apis;
use super::arguments::{Diff, ReportFormat};
use super::process::{print, print_stderr};
use crate::manifests::tree::{Purpose, Tree};
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::embedded::KCP_APIS;
use crate::schema::diff::{self, Affected, Change, Grade, Side};
use crate::sources::live::Credentials;
use crate::util::text::{counted, one_line};

const MAX_NAMED: usize = 3;
const MAX_NAMED_IN_JSON: usize = 100;

enum Loaded {
    Server(ApiSet),
    Files(Box<Tree>),
}

pub fn run(arguments: &Diff) -> anyhow::Result<ExitCode> {
    let names = [arguments.old.as_path(), &arguments.new];
    ensure!(names != [Path::new("-"); 2], "standard input can be read only once");
    let loaded = [load(names[0], arguments)?, load(names[1], arguments)?];
    let is_tree = |loaded: &Loaded| matches!(loaded, Loaded::Files(tree) if tree.as_one.is_none());
    let are_trees = loaded.iter().all(is_tree) && !arguments.selection.is_given();
    if loaded.iter().all(|loaded| matches!(loaded, Loaded::Server(_))) {
        arguments.selection.refuse_without_files()?;
    }
    for (loaded, name) in loaded.iter().zip(names) {
        let has_several = matches!(loaded, Loaded::Files(tree) if tree.catalog.len() > 1);
        if is_tree(loaded) && has_several && !are_trees && !arguments.selection.is_given() {
            let name = name.display();
            print_stderr(format_args!("note: only {name} is a tree of workspaces, so only its root is compared"));
        }
    }
    let [mut old, mut new] = [side(&loaded[0], are_trees, arguments)?, side(&loaded[1], are_trees, arguments)?];
    match &loaded {
        [Loaded::Server(_), Loaded::Files(_)] => leave_out_kcp_apis(&mut old, &new),
        [Loaded::Files(_), Loaded::Server(_)] => leave_out_kcp_apis(&mut new, &old),
        _ => {}
    }
    for (side, name) in [&old, &new].into_iter().zip(names) {
        ensure!(side.all_apis().next().is_some(), "{} has no API to compare", name.display());
    }
    let server =
        loaded.iter().rev().find_map(|loaded| if let Loaded::Server(apis) = loaded { Some(apis) } else { None });
    let changes = diff::compare(&old, &new, arguments.selection.release(server));
    print(match arguments.output {
        ReportFormat::Text => changes.iter().map(|(change, affected)| line(change, affected, are_trees)).collect(),
        ReportFormat::Json => format!("{:#}\n", report(&changes, are_trees)),
    })?;
    let [breaking, warnings, safe] = count_by_grade(&changes);
    let [total, warnings] = [counted(changes.len(), "change"), counted(warnings, "warning")];
    print_stderr(format_args!("{total}: {breaking} breaking, {warnings}, {safe} safe"));
    Ok(if breaking > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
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
    let tree = arguments.selection.read(inputs, Purpose::Validate);
    let name = name.display();
    ensure!(!tree.is_incomplete, "not all of {name} can be read, and what is left out would look removed or added");
    ensure!(
        !tree.problems.iter().any(|problem| problem.is_differing_copy),
        "{name} has differing copies of an object, and a change to the one left out would be missed: name a narrower path"
    );
    Ok(Loaded::Files(tree.into()))
}

fn is_wanted(api: &Arc<Api>, arguments: &Diff) -> bool {
    let group = if api.group.is_empty() { "core" } else { &api.group };
    let has_group = arguments.group.is_empty() || arguments.group.iter().any(|wanted| wanted == group);
    let has_kind =
        arguments.kind.is_empty() || arguments.kind.iter().any(|wanted| wanted.eq_ignore_ascii_case(&api.names.kind));
    let is_embedded = KCP_APIS.iter().any(|own| Arc::ptr_eq(own, api));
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

/// Drops kcp's own APIs from the server's side, because files rarely list them and they would look removed.
fn leave_out_kcp_apis(server: &mut Side, files: &Side) {
    let is_compared = |api: &&Arc<Api>| {
        let is_it = |other: &Arc<Api>| other.is(&api.group, &api.names.plural);
        !KCP_APIS.iter().any(|own| own.group == api.group) || files.all_apis().any(is_it)
    };
    for apis in server.workspaces.values_mut() {
        *apis = apis.iter().filter(is_compared).cloned().collect();
    }
}

fn count_by_grade(changes: &BTreeMap<Change, Affected>) -> [usize; 3] {
    [Grade::Breaking, Grade::Warning, Grade::Safe].map(|grade| changes.keys().filter(|it| it.grade == grade).count())
}

fn line(change: &Change, affected: &Affected, are_trees: bool) -> String {
    let mut named = Vec::from_iter(affected.iter().copied().take(MAX_NAMED));
    named.extend((affected.len() > MAX_NAMED).then_some("..."));
    let suffix = match affected.len() {
        _ if !are_trees => String::new(),
        0 => " (in 0 workspaces: only an export has it)".to_owned(),
        number => format!(" (in {}: {})", counted(number, "workspace"), named.join(", ")),
    };
    one_line(&format!("{change}{suffix}")) + "\n"
}

fn report(changes: &BTreeMap<Change, Affected>, are_trees: bool) -> Value {
    let entry = |(change, affected): (&Change, &Affected)| {
        let Change { grade, api_version, kind, path, what } = change;
        let mut entry = json!({"grade": grade.to_string(), "apiVersion": api_version, "kind": kind, "field": path.to_string(), "change": what});
        if are_trees {
            entry["workspaceCount"] = affected.len().into();
            entry["workspaces"] = affected.iter().copied().take(MAX_NAMED_IN_JSON).collect();
        }
        entry
    };
    let [breaking, warning, safe] = count_by_grade(changes);
    let summary = json!({"breaking": breaking, "warning": warning, "safe": safe});
    json!({"changes": Value::from_iter(changes.iter().map(entry)), "summary": summary})
}
