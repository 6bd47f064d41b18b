//! Pairs the APIExports and APIResourceSchemas of two repositories, and finds the file of each change.

use std::collections::{BTreeMap, HashMap, HashSet};

use std::sync::Arc;

use serde_json::Value;

use crate::catalog::PublishedExport;
use crate::catalog::object::Kind;
use crate::cli::arguments::Diff;
use crate::manifests::tree::{Definition, Tree};
use crate::model::api::Api;
use crate::openapi::json::text;
use crate::openapi::names::group_name;
use crate::schema::diff::{self, Affected, Change, Side};

/// By workspace, kind and name. In a bare tree, an object may move to another folder.
fn kcp_objects<'a>(tree: &'a Tree, arguments: &Diff) -> BTreeMap<(&'a str, &'static str, &'a str), &'a Definition> {
    let chosen = arguments.selection.workspace.as_ref().and_then(|name| tree.catalog.workspace(name));
    let is_chosen = |it: &&Definition| {
        chosen
            .as_ref()
            .is_none_or(|workspace| [workspace.path.to_string(), workspace.cluster.to_string()].contains(&it.workspace))
    };
    let of_kcp = tree.definitions.iter().filter(|it| matches!(it.kind, Kind::Export | Kind::Schema)).filter(is_chosen);
    of_kcp.map(|it| ((it.workspace.as_str(), it.kind.name(), it.name.as_str()), it)).collect()
}

/// `sides` has the APIs of the trees.
pub fn compare<'a>(trees: [&'a Tree; 2], sides: [&Side; 2], arguments: &Diff) -> Vec<(Change, Affected<'a>)> {
    let [old, new] = trees.map(|tree| kcp_objects(tree, arguments));
    let [before, after] = sides.map(|side| {
        HashSet::<String>::from_iter(
            side.all_apis().map(|api| format!("{}.{}", api.names.plural, group_name(&api.group))),
        )
    });
    // The sides of a bare tree have every schema, whether or not an export names it.
    let compares_exports = trees[1].as_one.is_none() || arguments.selection.apiexport.is_some();
    let is_filtered = !arguments.group.is_empty() || !arguments.kind.is_empty();
    let is_reported = |resource: &str| {
        if before.contains(resource) { compares_exports || !after.contains(resource) } else { is_filtered }
    };
    let mut changes = Vec::new();
    for (key @ (workspace, _, name), definition) in &old {
        let is_wanted = match definition.kind {
            Kind::Export => arguments.selection.apiexport.as_ref().is_none_or(|chosen| chosen == name),
            _ => name.split_once('.').is_some_and(|(_, resource)| before.contains(resource)),
        };
        let other = new.get(key);
        // An export that is unchanged can still have lost a schema.
        let is_unchanged_schema = definition.kind == Kind::Schema && other.is_some_and(|it| it.json == definition.json);
        if !is_wanted || is_unchanged_schema {
            continue;
        }
        let parse = |definition: &Definition| serde_json::from_str::<Value>(&definition.json).unwrap_or_default();
        let has_schema = [&old, &new].map(|all| |name: &str| all.contains_key(&(workspace, Kind::Schema.name(), name)));
        let mut found =
            diff::kcp::compare(&parse(definition), other.map(|it| parse(it)).as_ref(), has_schema, is_reported);
        // Only a change to a resource has a group and a kind to filter by.
        found.retain(|change| !is_filtered || change.path.to_string() == "spec");
        changes.extend(found.into_iter().map(|change| (change, Affected::from([*workspace]))));
    }
    changes
}

/// Two exports can offer different schemas of one resource, so in bare trees each export's own are compared.
pub fn split_by_export(trees: [&Tree; 2], sides: [&mut Side; 2]) {
    let [old, new] = trees.map(exports);
    let compared = HashSet::<String>::from_iter(sides[0].all_apis().map(|api| api.qualified_name()));
    let mut shared = [BTreeMap::new(), BTreeMap::new()];
    for (name, before, after) in old.iter().filter_map(|(name, before)| Some((name, before, new.get(name)?))) {
        let offered = |export: &PublishedExport| {
            HashSet::<String>::from_iter(export.revisions.iter().map(|it| it.api.qualified_name()))
        };
        let in_both = &offered(before) & &offered(after);
        for (apis, export) in shared.iter_mut().zip([before, after]) {
            let is_compared =
                |api: &Arc<Api>| [&in_both, &compared].iter().all(|names| names.contains(&api.qualified_name()));
            apis.insert(
                name.clone(),
                Arc::from_iter(export.revisions.iter().map(|it| it.api.clone()).filter(is_compared)),
            );
        }
    }
    let mut moved =
        HashSet::<String>::from_iter(shared[0].values().flat_map(|apis| apis.iter().map(|api| api.qualified_name())));
    trees
        .iter()
        .flat_map(|tree| &tree.definitions)
        .filter(|it| it.kind == Kind::Crd)
        .for_each(|crd| _ = moved.remove(&crd.name));
    for (side, shared) in sides.into_iter().zip(shared) {
        for apis in side.workspaces.values_mut() {
            *apis = apis.iter().filter(|api| !moved.contains(&api.qualified_name())).cloned().collect();
        }
        side.exports = shared;
    }
}

fn exports(tree: &Tree) -> BTreeMap<String, Arc<PublishedExport>> {
    let all = tree.catalog.exports.page(None, usize::MAX);
    all.into_iter().map(|export| (format!("{}/{}", export.workspace_path, export.id.name), export)).collect()
}

/// Finds where the new side defines what has changed.
pub struct Places<'a>(HashMap<(String, String), &'a Definition>);

impl<'a> Places<'a> {
    pub fn new(tree: Option<&'a Tree>) -> Self {
        let mut places = HashMap::new();
        for definition in tree.iter().flat_map(|tree| &tree.definitions) {
            let object: Value = serde_json::from_str(&definition.json).unwrap_or_default();
            let [group, kind] =
                [&object["spec"]["group"], &object["spec"]["names"]["kind"]].map(|it| text(it).to_owned());
            places.insert((group, kind), definition);
            places.insert((definition.kind.name().to_owned(), definition.name.clone()), definition);
        }
        Self(places)
    }

    pub fn of(&self, change: &Change) -> Option<(&'a str, usize)> {
        let group = change.api_version.rsplit_once('/').unwrap_or_default().0;
        // The text of a change to one of kcp's objects has that object's name.
        let named = || change.what.split(' ').find_map(|word| self.0.get(&(change.kind.clone(), word.to_owned())));
        let definition = named().or_else(|| self.0.get(&(group.to_owned(), change.kind.clone())))?;
        Some((definition.file.to_str()?, definition.line))
    }
}
