//! A unit is the paths and schemas of some kinds. It is compiled separately, and gets its final names afterwards.

use serde_json::Value;

use super::gather::{OTHERS, gather};
use super::naming::give;
use super::shared::{self, Needs, Shared};
use super::simplify::simplify;
use super::wishes::{Given, OperationWish, Wishes};
use super::{hoist, names, operations};
use crate::documents::bundle_options::{Naming, Style};
use crate::documents::compile;
use crate::documents::kinds::Kind;
use crate::documents::v3_index::Member;
use crate::model::api::Version;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::openapi::json::{Object, ObjectExt, into_object, members, text};
use crate::openapi::merge::{METHODS, Spec};
use crate::openapi::operations::ACTION;
use crate::openapi::schema::{self, GVK, V3_PREFIX};

pub struct Draft {
    spec: Spec,
    naming: Naming,
    pub wishes: Wishes,
    /// The keys of the shared schemas. They differ from [`shared_schema_keys`] if an aggregated server has taken one.
    pub shared_keys: Shared,
}

impl Draft {
    /// Compiles a self-contained unit, which also has the shared schemas in `needs` for other units to refer to.
    pub fn of_kinds(set: &ApiSet, kinds: &[Kind], style: Style, needs: Needs) -> Self {
        let mut shared_keys = shared::keys(style.patch);
        let mut spec = gather(set, kinds, &shared_keys, needs);
        let helpers = operations::helper_schemas(style.patch);
        let mut wishes = Wishes { helpers: helpers.keys().cloned().collect(), ..Wishes::default() };
        spec.schemas.extend(helpers);
        wishes.kinds = simplify(&mut spec, kinds, style, set.builtins());

        let mut others = into_object(spec.paths.take(OTHERS));
        for (position, key) in shared_keys.iter_mut().enumerate().filter(|(position, _)| needs & (1 << position) != 0) {
            if let Some(merged) = others.at(&position.to_string()).as_object().and_then(schema::referent) {
                *key = merged.to_owned();
            }
            others.set(&position.to_string(), schema::reference(key));
        }
        spec.paths.set(OTHERS, others);
        spec.prune();
        spec.paths.remove(OTHERS);
        Self::hoisted(spec, style.naming, wishes, shared_keys)
    }

    /// Compiles one custom kind. The unit refers to the shared schemas but does not contain them.
    pub fn of_custom(member: &Member, version: &Version, builtins: &Builtins, style: Style) -> Self {
        let mut spec = compile::custom_for_bundle(&member.api, version, builtins);
        let kinds = simplify(&mut spec, &[Kind::custom(&member.api, member.position)], style, builtins);
        Self::hoisted(spec, style.naming, Wishes { kinds, ..Wishes::default() }, shared::keys(style.patch))
    }

    fn hoisted(mut spec: Spec, naming: Naming, mut wishes: Wishes, shared_keys: Shared) -> Self {
        for (key, schema) in std::mem::take(&mut spec.schemas) {
            wishes.definitions.push(hoist::hoist(key, into_object(schema), naming, &mut spec.schemas));
        }
        wishes.operations = operation_wishes(&spec.paths);
        Self { spec, naming, wishes, shared_keys }
    }

    /// Returns the names that the unit gets if it conflicts with no other.
    pub fn name_alone(&self) -> Given {
        give(&[&self.wishes], self.naming).pop().unwrap_or_default()
    }

    /// Returns the shared schemas that the unit refers to.
    pub fn needs(&mut self) -> Needs {
        let mut needs = 0;
        self.spec.for_each_reference(|key, _| {
            if let Some(position) = self.shared_keys.iter().position(|shared| shared == key) {
                needs |= 1 << position;
            }
        });
        needs
    }

    /// Replaces each key with its assigned name. `shared_names` names the shared schemas that the unit lacks.
    pub fn finish(mut self, given: &Given, shared_names: &Shared) -> Spec {
        let name_of = |key: &str| {
            let shared = || Some(&shared_names[self.shared_keys.iter().position(|shared| shared == key)?]);
            given.schemas.get(key).or_else(shared)
        };
        self.spec.for_each_reference(|key, holder| match name_of(key) {
            Some(name) => holder.set("$ref", format!("{V3_PREFIX}{name}")),
            None => drop(holder.remove("$ref")),
        });
        for ((_, operation), id) in self.spec.operations().zip(&given.operations) {
            operation.set("operationId", id.as_str());
        }
        if self.naming == Naming::Short {
            self.tag_by_kind(given);
        }
        let named = |(key, schema): (String, Value)| (given.schemas.get(&key).cloned().unwrap_or(key), schema);
        Spec { paths: self.spec.paths, schemas: self.spec.schemas.into_iter().map(named).collect() }
    }

    /// Tags each operation with its kind, because generators make a class or a module for each tag.
    fn tag_by_kind(&mut self, given: &Given) {
        for kind in &self.wishes.kinds {
            let Some(name) = given.schemas.get(&kind.definition) else { continue };
            for path in &kind.paths {
                let operations =
                    self.spec.paths.child(path).into_iter().flat_map(|item| schema::objects(item.values_mut()));
                operations.for_each(|operation| operation.set("tags", [name.as_str()]));
            }
        }
    }
}

/// Follows the order of [`Spec::operations`], in which [`Unit::finish`] sets the IDs.
fn operation_wishes(paths: &Object) -> Vec<OperationWish> {
    let mut wishes = Vec::new();
    for (path, item) in paths {
        for (method, operation) in members(item) {
            if !METHODS.contains(&method.as_str()) || !operation.is_object() {
                continue;
            }
            wishes.push(OperationWish {
                path: path.clone(),
                id: text(&operation["operationId"]).chars().filter(char::is_ascii_alphanumeric).collect(),
                action: text(&operation[ACTION]).to_owned(),
                digest: Digest::of(&operation[GVK]),
            });
        }
    }
    wishes
}

/// Looks up the names of the shared schemas among those assigned to the base unit.
pub fn shared_names(keys: &Shared, given: &Given) -> Shared {
    keys.each_ref().map(|key| given.schemas.get(key).cloned().unwrap_or_else(|| names::of_definition(key)))
}
