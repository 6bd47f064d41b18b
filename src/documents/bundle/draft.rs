//! Some kinds' share of a bundle, complete but for its names.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::naming::{Given, KindWish, OperationWish, Wishes};
use super::shared::{self, Needs, Shared};
use super::{hoist, names, operations, schemas};
use crate::documents::compile;
use crate::documents::filter::PatchType;
use crate::documents::kinds::Kind;
use crate::documents::v3_index::Member;
use crate::model::api::Version;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::openapi::json::{Object, ObjectExt, into_object, members, object, text};
use crate::openapi::merge::{METHODS, Spec};
use crate::openapi::names::{group_version_path, plural_in};
use crate::openapi::operations::kind_of;
use crate::openapi::publish::Dialect;
use crate::openapi::schema::{self, GVK, SCALE, V3_PREFIX, gvk};

/// Stands among the paths for the kinds that are drafted elsewhere, so that what they refer to is kept.
const OTHERS: &str = "";

pub struct Draft {
    spec: Spec,
    pub wishes: Wishes,
    /// The keys of the shared schemas. They differ from [`shared::keys`] if an aggregated server has taken one.
    pub shared_keys: Shared,
}

impl Draft {
    /// Complete in itself. It also has the shared schemas that other drafts need.
    pub fn of_kinds(set: &ApiSet, kinds: &[Kind], patch: PatchType, needs: Needs) -> Self {
        let mut shared_keys = shared::keys(patch);
        let mut spec = gather(set, kinds, &shared_keys, needs);
        let helpers = operations::helper_schemas(patch);
        let mut wishes = Wishes { helpers: helpers.keys().cloned().collect(), ..Wishes::default() };
        spec.schemas.extend(helpers);
        wishes.kinds = simplify(&mut spec, kinds, patch, set.builtins());

        let mut others = into_object(spec.paths.take(OTHERS));
        for (position, key) in shared_keys.iter_mut().enumerate().filter(|(position, _)| needs.has(*position)) {
            if let Some(merged) = others.at(&position.to_string()).as_object().and_then(schema::referent) {
                *key = merged.to_owned();
            }
            others.set(&position.to_string(), schema::reference(key));
        }
        spec.paths.set(OTHERS, others);
        spec.prune();
        spec.paths.remove(OTHERS);
        Self::hoisted(spec, wishes, shared_keys)
    }

    /// Refers to the shared schemas, and lacks them.
    pub fn of_custom(member: &Member, builtins: &Builtins, patch: PatchType) -> Self {
        Self::of_version(member, member.version(), builtins, patch)
    }

    /// Has the same paths as [`Draft::of_custom`], for far less work.
    pub fn of_custom_paths(member: &Member, builtins: &Builtins, patch: PatchType) -> Self {
        Self::of_version(member, &Version { schema: None, ..member.version().clone() }, builtins, patch)
    }

    fn of_version(member: &Member, version: &Version, builtins: &Builtins, patch: PatchType) -> Self {
        let mut spec = compile::custom(&member.api, version, Dialect::V3, builtins);
        let kinds = simplify(&mut spec, &[Kind::custom(&member.api, member.position)], patch, builtins);
        Self::hoisted(spec, Wishes { kinds, ..Wishes::default() }, shared::keys(patch))
    }

    fn hoisted(mut spec: Spec, mut wishes: Wishes, shared_keys: Shared) -> Self {
        for (key, schema) in std::mem::take(&mut spec.schemas) {
            let parts = hoist::hoist(&key, into_object(schema), &mut spec.schemas);
            wishes.definitions.push((key, parts));
        }
        for (path, item) in &spec.paths {
            for (_, operation) in
                members(item).filter(|(method, operation)| METHODS.contains(&method.as_str()) && operation.is_object())
            {
                let id = text(&operation["operationId"]).chars().filter(char::is_ascii_alphanumeric).collect();
                wishes.operations.push(OperationWish { path: path.clone(), id, digest: Digest::of(&operation[GVK]) });
            }
        }
        Self { spec, wishes, shared_keys }
    }

    /// The shared schemas that it refers to.
    pub fn needs(&mut self) -> Needs {
        let mut needs = Needs::default();
        for part in [&mut self.spec.paths, &mut self.spec.schemas] {
            schema::for_each_reference(part, &mut |holder| {
                let key = text(holder.at("$ref")).strip_prefix(V3_PREFIX);
                if let Some(position) = self.shared_keys.iter().position(|shared| Some(shared.as_str()) == key) {
                    needs = needs | Needs::of(position);
                }
            });
        }
        needs
    }

    /// `shared_names` are for the shared schemas that it lacks.
    pub fn finish(mut self, given: &Given, shared_names: &Shared) -> Spec {
        let name_of = |key: &str| {
            let shared = || Some(&shared_names[self.shared_keys.iter().position(|shared| shared == key)?]);
            given.schemas.get(key).or_else(shared)
        };
        for part in [&mut self.spec.paths, &mut self.spec.schemas] {
            schema::for_each_reference(part, &mut |holder| match text(holder.at("$ref"))
                .strip_prefix(V3_PREFIX)
                .and_then(name_of)
            {
                Some(name) => holder.set("$ref", format!("{V3_PREFIX}{name}")),
                None => drop(holder.remove("$ref")),
            });
        }
        for ((_, operation), id) in self.spec.operations().zip(&given.operations) {
            operation.set("operationId", id.as_str());
        }
        let named = |(key, schema): (String, Value)| (given.schemas.get(&key).cloned().unwrap_or(key), schema);
        Spec { paths: self.spec.paths, schemas: self.spec.schemas.into_iter().map(named).collect() }
    }
}

/// What the shared schemas are called, where a draft with `keys` has got `given`.
pub fn shared_names(keys: &Shared, given: &Given) -> Shared {
    keys.each_ref().map(|key| given.schemas.get(key).cloned().unwrap_or_else(|| names::of_definition(key)))
}

/// The group version and the plural that a path belongs to.
fn resource_of(path: &str) -> Option<(&str, &str)> {
    let slashes_in_root = if path.starts_with("/api/") { 2 } else { 3 };
    let (end, _) = path.match_indices('/').nth(slashes_in_root)?;
    Some((path.get(1..end)?, plural_in(path)?))
}

/// The stock paths of the kinds, and the schemas beside them.
fn gather(set: &ApiSet, kinds: &[Kind], shared_keys: &Shared, needs: Needs) -> Spec {
    let commons = &set.builtins().commons;
    let mut gathered = Spec::default();
    let share_a_document = |a: &Kind, b: &Kind| b.custom.is_none() && (a.group, a.version) == (b.group, b.version);
    for kinds in kinds.chunk_by(share_a_document) {
        let root = group_version_path(kinds[0].group, kinds[0].version);
        let resources: HashSet<_> = kinds.iter().map(|kind| (root.as_str(), kind.plural)).collect();
        let mut spec = kinds[0].spec(set);
        spec.paths.retain(|path, item| {
            resource_of(path).is_some_and(|resource| resources.contains(&resource)) && operations::is_callable(item)
        });
        gathered.merge(spec);
    }
    if needs != Needs::default() {
        let needed = shared_keys.iter().enumerate().filter(|(position, _)| needs.has(*position));
        let references: Object = needed.map(|(position, key)| (position.to_string(), schema::reference(key))).collect();
        let schemas = commons.schemas_for(references.values().any(|target| *target == schema::reference(SCALE)));
        gathered.merge(Spec { paths: object! {OTHERS: references}, schemas });
    }
    for (name, schema) in &commons.schemas {
        gathered.schemas.entry(name).or_insert_with(|| schema.clone());
    }
    gathered.make_consistent();
    gathered
}

/// Simplifies every schema and the kinds' paths, and adds the kinds' watch events.
fn simplify(spec: &mut Spec, kinds: &[Kind], patch: PatchType, builtins: &Builtins) -> Vec<KindWish> {
    let mut definitions: HashMap<Value, String> = HashMap::new();
    for (key, schema) in &spec.schemas {
        if let Some(kind) = kind_of(schema) {
            definitions.entry(kind.clone()).or_insert_with(|| key.clone());
        }
    }
    let mut items: HashMap<(String, String), Vec<&mut Value>> = HashMap::new();
    for (path, item) in &mut spec.paths {
        if let Some((root, plural)) = resource_of(path) {
            items.entry((root.to_owned(), plural.to_owned())).or_default().push(item);
        }
    }

    let mut wishes = Vec::new();
    for kind in kinds {
        let Some(definition) = definitions.get(&gvk(kind.group, kind.version, kind.name)) else { continue };
        let event = format!("{definition}#event");
        spec.schemas.set(&event, operations::watch_event(kind, definition));
        let own = items.remove(&(group_version_path(kind.group, kind.version), kind.plural.to_owned()));
        let lists =
            own.into_iter().flatten().filter_map(|item| operations::simplify_path(item, patch, &event)).collect();
        let rank = (kind.custom.is_some(), [kind.group, kind.version, kind.name].map(str::to_owned));
        wishes.push(KindWish { rank, name: names::of_kind(kind), definition: definition.clone(), event, lists });
    }
    for (key, schema) in &mut spec.schemas {
        if let Some(schema) = schema.as_object_mut() {
            schemas::simplify(schema, builtins.has_definition(key));
        }
    }
    wishes
}
