//! Compares the old and new schema of one version, field by field.

use std::cell::RefCell;
use std::collections::HashMap;

use super::change::{Changes, Grade, describe, differing_parts, missing_from};
use crate::schema::structural::field_usage::FieldUsage;
use crate::schema::structural::{FieldCursor, FieldPath, ListType, Rule, Schema, Step, Type};
use crate::schema::validation::{accepts, quoted};

/// The old and the new schema of one field.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub old: &'a Schema,
    pub new: &'a Schema,
    /// Whether the old and the new schema preserve unknown fields here. Items inherit that from their list.
    pub keeps_unknown: [bool; 2],
    /// Whether both schemas require the field. Then only a default lets an object leave it out.
    pub is_required: bool,
}

impl<'a> Pair<'a> {
    pub fn new(old: &'a Schema, new: &'a Schema) -> Self {
        Self { old, new, keeps_unknown: [old.preserves_unknown, new.preserves_unknown], is_required: false }
    }
}

pub struct Comparison<'a, 'b> {
    pub changes: Changes<'b>,
    /// The new schema's nodes above the current field.
    pub ancestors: Vec<Ancestor<'a>>,
    /// The fields that the scale subresource reads.
    pub scaled: Vec<Vec<String>>,
    /// Whether old objects lack the fields that the old schema lacks. With `preserveUnknownFields` they may not.
    pub is_pruned: bool,
    /// What the rules of a schema read, by [`Rules`]. `None` if one of them does not compile.
    pub usages: RefCell<HashMap<(*const Schema, Rules), Option<FieldUsage<'a>>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rules {
    OnCreate,
    WithOldSelf,
}

impl<'a> Comparison<'a, '_> {
    pub fn report(&mut self, grade: Grade, path: &FieldCursor, what: impl Into<String>) {
        self.changes.add_at(grade, path.path(), what);
    }

    /// Reports a change to the stored value, such as a new default. It is breaking if another check depends on the field.
    pub fn report_visible(&mut self, grade: Grade, field: Option<&Schema>, path: &FieldCursor, what: String) {
        let is_scaled = self.scaled.iter().any(|fields| leads_to(&path.path(), fields));
        let by_rule = || field.is_some_and(|field| self.is_read_by(Rules::OnCreate, field)).then_some("a rule");
        match dependent(&self.ancestors).or_else(by_rule).or(is_scaled.then_some("the scale subresource")) {
            Some(dependent) => {
                self.report(Grade::Breaking, path, format!("{what}, and {dependent} depends on the field"))
            }
            None => self.report(grade, path, what),
        }
    }

    /// Reports a change to the field's CEL type. It is breaking if a rule reads the field.
    pub fn report_type_change(&mut self, grade: Grade, new: &Schema, path: &FieldCursor, what: String) {
        if new.rules.is_empty() && !self.is_read_by(Rules::OnCreate, new) {
            self.report(grade, path, what);
        } else {
            self.report(Grade::Breaking, path, format!("{what}, and a rule depends on the field"));
        }
    }

    /// Whether such a rule above the field reads it.
    fn is_read_by(&self, rules: Rules, field: &Schema) -> bool {
        let above: Vec<&Schema> = self.ancestors.iter().map(|ancestor| ancestor.schema).collect();
        let counts = |rule: &&Rule| if rules == Rules::OnCreate { rule.runs_on_create() } else { rule.uses_old_self() };
        let mut usages = self.usages.borrow_mut();
        above.iter().enumerate().any(|(depth, &schema)| {
            let usage = usages.entry((schema, rules)).or_insert_with(|| {
                let programs = schema.rules.iter().filter(counts).map(|rule| rule.condition.program().ok());
                Some(FieldUsage::of(programs.collect::<Option<Vec<_>>>()?.into_iter(), schema, depth == 0))
            });
            usage.as_ref().is_none_or(|usage| usage.covers(field, &above))
        })
    }

    pub fn compare(&mut self, pair: Pair<'a>, path: &FieldCursor) {
        let Pair { old, new, .. } = pair;
        let is_unchanged = old == new && pair.keeps_unknown[0] == pair.keeps_unknown[1];
        if is_unchanged || !self.compare_types(old, new, path) {
            return;
        }
        self.compare_annotations(old, new, path);
        self.compare_nullable(old, new, path);
        self.compare_defaults(pair, path);
        self.compare_constraints(pair, path);
        self.compare_merging(old, new, path);
        if old.types().is_empty() || old.types() == [Type::Object] {
            self.compare_fields(pair, path);
        }
        self.compare_items(pair, path);
    }

    /// Returns whether the new type includes the old one. If not, other changes are not worth reporting.
    fn compare_types(&mut self, old: &Schema, new: &Schema, path: &FieldCursor) -> bool {
        if old.types() == new.types() {
            return true;
        }
        let fits = |own: &Type| new.types().contains(own) || (*own == Type::Integer && new.types() == [Type::Number]);
        let is_wider = new.types().is_empty() || (!old.types().is_empty() && old.types().iter().all(fits));
        let what = describe("type", Some(old.type_name()), Some(new.type_name()));
        self.report_type_change(Grade::breaking_if(!is_wider, Grade::Warning), new, path, what);
        is_wider
    }

    fn compare_annotations(&mut self, old: &Schema, new: &Schema, path: &FieldCursor) {
        let added = new.annotations.keys().filter(|keyword| !old.annotations.contains_key(*keyword));
        for keyword in old.annotations.keys().chain(added) {
            let verb = match (old.annotations.get(keyword), new.annotations.get(keyword)) {
                (before, after) if before == after => continue,
                (None, _) => "was added",
                (_, None) => "was removed",
                _ => "changed",
            };
            self.report(Grade::Safe, path, format!("the {keyword} {verb}"));
        }
    }

    fn compare_nullable(&mut self, old: &Schema, new: &Schema, path: &FieldCursor) {
        match (old.is_nullable, new.is_nullable) {
            (true, false) => self.report(Grade::Breaking, path, "is no longer nullable, so a null is lost or refused"),
            (false, true) if !new.allowed.is_empty() => {
                self.report(Grade::Breaking, path, "is now nullable, so a null is kept, and its enum refuses that")
            }
            (false, true) => {
                self.report_visible(Grade::Warning, Some(new), path, "is now nullable, so a null is kept".into())
            }
            _ => {}
        }
    }

    fn compare_defaults(&mut self, Pair { old, new, is_required, .. }: Pair, path: &FieldCursor) {
        if old.default == new.default {
            return;
        }
        let [before, after] = match [&old.default, &new.default] {
            [Some(before), Some(after)] => differing_parts(before, after).map(Some),
            defaults => defaults.map(|default| default.as_ref().map(quoted)),
        };
        let what = describe("the default", before, after);
        let is_compared_with_stored =
            || new.rules.iter().any(Rule::uses_old_self) || self.is_read_by(Rules::WithOldSelf, new);
        let is_item = self.ancestors.last().is_some_and(|parent| parent.schema.items.is_some());
        let consequence = match &new.default {
            None if is_required => "and the field is required",
            None if is_item => "so a null item is refused",
            // Stored objects still have the old default.
            _ if old.default.is_some() && is_compared_with_stored() => {
                "and a rule compares the field with the stored one"
            }
            Some(default) if !accepts(default, new) => "and the field refuses it",
            _ => return self.report_visible(Grade::Warning, Some(new), path, what),
        };
        self.report(Grade::Breaking, path, format!("{what}, {consequence}"));
    }

    fn compare_merging(&mut self, old: &Schema, new: &Schema, path: &FieldCursor) {
        let name = |list: &Schema| match list.list_type {
            ListType::Atomic => "atomic".to_owned(),
            ListType::Set => "set".to_owned(),
            ListType::Map => format!("map by {}", list.list_keys.join(", ")),
        };
        let has_lost_key = !missing_from(&old.list_keys, &new.list_keys).is_empty();
        if old.list_type != new.list_type || has_lost_key || old.list_keys.len() != new.list_keys.len() {
            let stays_unique = match (old.list_type, new.list_type) {
                (_, ListType::Atomic) | (ListType::Map, ListType::Set) => true,
                (ListType::Map, ListType::Map) => !has_lost_key,
                _ => old.item_count.max.is_some_and(|max| max <= 1),
            };
            let what = describe("the list type", Some(name(old)), Some(name(new)));
            self.report_type_change(Grade::breaking_if(!stays_unique, Grade::Warning), new, path, what);
        }
        if old.is_atomic_map != new.is_atomic_map {
            let name = |map: &Schema| Some(if map.is_atomic_map { "atomic" } else { "granular" });
            self.report(Grade::Warning, path, describe("the map type", name(old), name(new)));
        }
    }

    fn compare_items(&mut self, Pair { old, new, keeps_unknown, .. }: Pair<'a>, path: &FieldCursor) {
        let path = &path.each();
        self.ancestors.push(Ancestor { schema: new, key: None });
        match (old.items.as_deref(), new.items.as_deref()) {
            (Some(old), Some(new)) => {
                let keeps_unknown =
                    [keeps_unknown[0] || old.preserves_unknown, keeps_unknown[1] || new.preserves_unknown];
                self.compare(Pair { keeps_unknown, ..Pair::new(old, new) }, path);
            }
            (None, Some(_)) if old.types().is_empty() => self.report(Grade::Breaking, path, "items now have a schema"),
            (Some(_), None) if new.types().is_empty() => {
                self.report_visible(Grade::Warning, None, path, "items no longer have a schema".into())
            }
            _ => {}
        }
        self.ancestors.pop();
    }
}

fn leads_to(path: &FieldPath, fields: &[String]) -> bool {
    let is_field = |(step, field): (&Step, &String)| *step == Step::Each || *step == Step::Field(field.clone());
    path.0.len() <= fields.len() && path.0.iter().zip(fields).all(is_field)
}

/// A schema above the field, and the key that leads towards the field. `None` means every item or map value.
#[derive(Clone, Copy)]
pub struct Ancestor<'a> {
    pub schema: &'a Schema,
    pub key: Option<&'a str>,
}

/// Names a check above the field that depends on its value.
fn dependent(ancestors: &[Ancestor]) -> Option<&'static str> {
    for (depth, ancestor) in ancestors.iter().enumerate() {
        let schema = ancestor.schema;
        let below = &ancestors[depth..];
        let is_list_key = matches!(below, [_, Ancestor { key: Some(key), .. }] if schema.list_keys.iter().any(|listed| listed == key));
        if schema.list_type == ListType::Set || is_list_key {
            return Some("the uniqueness of a list");
        }
        if !schema.allowed.is_empty() {
            return Some("an enum");
        }
        if below.len() == 1 && schema.property_count.is_limited() {
            return Some("a limit on the number of fields");
        }
        if schema.branches().any(|branch| constrains(branch, below)) {
            return Some("allOf, anyOf, oneOf or not");
        }
    }
    None
}

fn constrains(branch: &Schema, path: &[Ancestor]) -> bool {
    let Some((Ancestor { key, .. }, rest)) = path.split_first() else { return true };
    let is_match = |name: &String| key.is_none_or(|key| key == name);
    let is_counted = rest.is_empty() && (branch.property_count.is_limited() || branch.required.iter().any(is_match));
    let properties = branch.properties.iter().filter(|(name, _)| is_match(name)).map(|(_, property)| property);
    is_counted
        || !branch.allowed.is_empty()
        || properties.chain(&branch.items).any(|child| constrains(child, rest))
        || branch.branches().any(|inner| constrains(inner, path))
}
