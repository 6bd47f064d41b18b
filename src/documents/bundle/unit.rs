//! A unit is the paths and schemas of some kinds. It is compiled separately, and gets its final names afterwards.

use std::collections::HashSet;

use serde_json::Value;

use super::extract;
use super::names::{self, AssignedNames, NameRequests, OperationRequest};
use super::naming::assign_names;
use super::schemas::INT_OR_STRING_NAME;
use super::simplify::{self, DELETED, patch_body, resource_of, simplify};
use crate::documents::bundle_options::{Naming, PatchType, Style};
use crate::documents::compile;
use crate::documents::kinds::Kind;
use crate::documents::v3_index::Member;
use crate::model::api::Version;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::openapi::json::{Object, ObjectExt, into_object, members, object, text};
use crate::openapi::merge::{METHODS, Spec};
use crate::openapi::names::group_version_path;
use crate::openapi::operations::ACTION;
use crate::openapi::schema::{self, GVK, SCALE, V3_PREFIX, meta};

/// A placeholder path that refers to the schemas that other units need, so that pruning keeps them.
const PLACEHOLDER_PATH: &str = "";

pub struct Unit {
    spec: Spec,
    naming: Naming,
    pub requests: NameRequests,
    /// The keys of the shared schemas. They differ from [`shared_schema_keys`] if an aggregated server has taken one.
    pub shared_keys: SharedNames,
}

impl Unit {
    /// Compiles a self-contained unit, which also has the shared schemas in `needs` for other units to refer to.
    pub fn of_kinds(set: &ApiSet, kinds: &[Kind], style: Style, needs: SharedSet) -> Self {
        let mut shared_keys = shared_schema_keys(style.patch);
        let mut spec = collect_spec(set, kinds, &shared_keys, needs);
        let helpers = simplify::helper_schemas(style.patch);
        let mut requests = NameRequests { helpers: helpers.keys().cloned().collect(), ..NameRequests::default() };
        spec.schemas.extend(helpers);
        requests.kinds = simplify(&mut spec, kinds, style, set.builtins());

        let mut others = into_object(spec.paths.take(PLACEHOLDER_PATH));
        for (position, key) in shared_keys.iter_mut().enumerate().filter(|(position, _)| needs & (1 << position) != 0) {
            if let Some(merged) = others.at(&position.to_string()).as_object().and_then(schema::referent) {
                *key = merged.to_owned();
            }
            others.set(&position.to_string(), schema::reference(key));
        }
        spec.paths.set(PLACEHOLDER_PATH, others);
        spec.prune();
        spec.paths.remove(PLACEHOLDER_PATH);
        Self { shared_keys, ..Self::new(spec, style, requests) }
    }

    /// Compiles one custom kind. The unit refers to the shared schemas but does not contain them.
    pub fn of_custom(member: &Member, version: &Version, builtins: &Builtins, style: Style) -> Self {
        let mut spec = compile::custom_for_bundle(&member.api, version, builtins);
        let kinds = simplify(&mut spec, &[Kind::custom(&member.api, member.position)], style, builtins);
        Self::new(spec, style, NameRequests { kinds, ..NameRequests::default() })
    }

    fn new(mut spec: Spec, Style { naming, patch, .. }: Style, mut requests: NameRequests) -> Self {
        for (key, schema) in std::mem::take(&mut spec.schemas) {
            requests.definitions.push(extract::extract(key, into_object(schema), naming, &mut spec.schemas));
        }
        requests.operations = operation_requests(&spec.paths);
        Self { spec, naming, requests, shared_keys: shared_schema_keys(patch) }
    }

    /// Returns the names that the unit gets if it conflicts with no other.
    pub fn assign_names_alone(&self) -> AssignedNames {
        assign_names(&[&self.requests], self.naming).pop().unwrap_or_default()
    }

    /// Returns the shared schemas that the unit refers to.
    pub fn needs(&mut self) -> SharedSet {
        let mut needs = 0;
        self.spec.for_each_reference(|key, _| {
            if let Some(position) = self.shared_keys.iter().position(|shared| shared == key) {
                needs |= 1 << position;
            }
        });
        needs
    }

    /// Replaces each key with its assigned name. `shared_names` names the shared schemas that the unit lacks.
    pub fn finish(mut self, assigned: &AssignedNames, shared_names: &SharedNames) -> Spec {
        let name_of = |key: &str| {
            let shared = || Some(&shared_names[self.shared_keys.iter().position(|shared| shared == key)?]);
            assigned.schemas.get(key).or_else(shared)
        };
        self.spec.for_each_reference(|key, holder| match name_of(key) {
            Some(name) => holder.set("$ref", format!("{V3_PREFIX}{name}")),
            None => drop(holder.remove("$ref")),
        });
        for ((_, operation), id) in self.spec.operations().zip(&assigned.operations) {
            operation.set("operationId", id.as_str());
        }
        if self.naming == Naming::Short {
            self.tag_by_kind(assigned);
        }
        let named = |(key, schema): (String, Value)| (assigned.schemas.get(&key).cloned().unwrap_or(key), schema);
        Spec { paths: self.spec.paths, schemas: self.spec.schemas.into_iter().map(named).collect() }
    }

    /// Tags each operation with its kind, because generators make a class or a module for each tag.
    fn tag_by_kind(&mut self, assigned: &AssignedNames) {
        for kind in &self.requests.kinds {
            let Some(name) = assigned.schemas.get(&kind.definition) else { continue };
            for path in &kind.paths {
                let operations =
                    self.spec.paths.child(path).into_iter().flat_map(|item| schema::objects(item.values_mut()));
                operations.for_each(|operation| operation.set("tags", [name.as_str()]));
            }
        }
    }
}

/// Follows the order of [`Spec::operations`], in which [`Unit::finish`] sets the IDs.
fn operation_requests(paths: &Object) -> Vec<OperationRequest> {
    let mut requests = Vec::new();
    for (path, item) in paths {
        for (method, operation) in members(item) {
            if !METHODS.contains(&method.as_str()) || !operation.is_object() {
                continue;
            }
            requests.push(OperationRequest {
                path: path.clone(),
                id: text(&operation["operationId"]).chars().filter(char::is_ascii_alphanumeric).collect(),
                action: text(&operation[ACTION]).to_owned(),
                digest: Digest::of(&operation[GVK]),
            });
        }
    }
    requests
}

/// Looks up the names of the shared schemas among those assigned to the base unit.
pub fn shared_names(keys: &SharedNames, assigned: &AssignedNames) -> SharedNames {
    keys.each_ref().map(|key| assigned.schemas.get(key).cloned().unwrap_or_else(|| names::of_definition(key)))
}

/// One name for each shared schema: those that custom kinds refer to, which only the base unit contains.
pub type SharedNames = [String; 8];

/// Returns the keys by which a custom kind's unit refers to the shared schemas. The patch body must be last.
fn shared_schema_keys(patch: PatchType) -> SharedNames {
    [
        meta("ObjectMeta"),
        meta("ListMeta"),
        meta("Status"),
        meta("DeleteOptions"),
        SCALE.into(),
        INT_OR_STRING_NAME.into(),
        DELETED.into(),
        patch_body(patch).1.into(),
    ]
}

/// A set of shared schemas, with one bit for each position in [`SharedNames`].
pub type SharedSet = u8;

fn collect_spec(set: &ApiSet, kinds: &[Kind], shared_keys: &SharedNames, needs: SharedSet) -> Spec {
    let common = &set.builtins().common;
    let mut collected = Spec::default();
    let share_a_document = |a: &Kind, b: &Kind| b.custom.is_none() && (a.group, a.version) == (b.group, b.version);
    for kinds in kinds.chunk_by(share_a_document) {
        let root = group_version_path(kinds[0].group, kinds[0].version);
        let resources: HashSet<_> = kinds.iter().map(|kind| (root.as_str(), kind.plural)).collect();
        let mut spec = kinds[0].spec(set);
        spec.paths.retain(|path, item| {
            resource_of(path).is_some_and(|resource| resources.contains(&resource)) && simplify::is_callable(item)
        });
        collected.merge(spec);
    }
    if needs != 0 {
        let needed = shared_keys.iter().enumerate().filter(|(position, _)| needs & (1 << position) != 0);
        let references: Object = needed.map(|(position, key)| (position.to_string(), schema::reference(key))).collect();
        let schemas = common.schemas_for(references.values().any(|target| *target == schema::reference(SCALE)));
        collected.merge(Spec { paths: object! {PLACEHOLDER_PATH: references}, schemas });
    }
    common.complete(&mut collected);
    collected
}
