//! Compares the constraints on a value: enums, bounds, patterns, formats, branches and rules.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet, VecDeque};

use serde_json::Value;

use super::change::{Grade, describe, missing_from};
use super::proof;
use super::schema::{Comparison, Pair};
use crate::gocompat::{Pattern, format};
use crate::schema::structural::{Bound, Count, FieldCursor, Rule, Schema, Type};
use crate::schema::validation::{accepts, quoted};

/// For each change, whether it may refuse a value that was valid, and its description.
type Found = Vec<(bool, String)>;

impl Comparison<'_, '_> {
    pub fn compare_constraints(&mut self, pair: Pair, path: &FieldCursor) {
        let Pair { old, new, .. } = pair;
        let accepts_old_enum = LazyCell::new(|| accepts_old_enum(old, new));
        let mut found = Found::new();
        compare_numbers(old, new, &mut found);
        compare_counts("Length", old.length, new.length, &mut found);
        compare_counts("Items", old.item_count, new.item_count, &mut found);
        compare_counts("Properties", old.property_count, new.property_count, &mut found);
        compare_patterns(old.pattern.as_ref(), new.pattern.as_ref(), &mut found);
        compare_branches(old, new, &mut found);
        let is_harmless = !found.is_empty() && *accepts_old_enum;
        for (is_tighter, what) in found {
            self.report(Grade::breaking_if(is_tighter && !is_harmless, Grade::Safe), path, what);
        }
        self.compare_enums(&old.allowed, &new.allowed, path);
        self.compare_formats(old, new, path);
        self.compare_rules(pair, &|| *accepts_old_enum, path);
    }

    fn compare_enums(&mut self, old: &[Value], new: &[Value], path: &FieldCursor) {
        let listed = |values: Vec<&Value>| Vec::from_iter(values.into_iter().map(quoted)).join(", ");
        let [removed, added] = [missing_from(old, new), missing_from(new, old)].map(listed);
        match (old, new) {
            ([], []) => {}
            ([], _) => self.report(Grade::Breaking, path, format!("an enum was added: {added}")),
            (_, []) => self.report(Grade::Warning, path, "the enum was removed"),
            _ => {
                if !removed.is_empty() {
                    self.report(Grade::Breaking, path, format!("the enum lost {removed}"));
                }
                if !added.is_empty() {
                    self.report(Grade::Warning, path, format!("the enum gained {added}"));
                }
            }
        }
    }

    fn compare_formats(&mut self, old: &Schema, new: &Schema, path: &FieldCursor) {
        if old.format == new.format {
            return;
        }
        let named = |schema: &Schema| Some(schema.format.clone()).filter(|name| !name.is_empty());
        let what = describe("the format", named(old), named(new));
        let is_same_format = old.format.replace('-', "") == new.format.replace('-', "");
        let is_checked =
            (format::checker(&new.format).is_some() && new.format != "password") || new.name_format.is_some();
        // Before 1.36 the server does not check the range of an int32, but a generated client cannot read a larger number.
        let is_tighter = (is_checked && !is_same_format) || ["int32", "float"].contains(&new.format.as_str());
        let grade = Grade::breaking_if(is_tighter && !accepts_old_enum(old, new), Grade::Warning);
        if old.is_converted_for_rules() || new.is_converted_for_rules() {
            self.report_type_change(grade, new, path, what);
        } else {
            self.report(grade, path, what);
        }
    }

    fn compare_rules(&mut self, pair: Pair, accepts_old_enum: &dyn Fn() -> bool, path: &FieldCursor) {
        let Pair { old, new, .. } = pair;
        let key = |rule: &Rule| format!("{:?} {}", rule.condition, rule.is_old_self_optional());
        let [old_keys, new_keys] = [old, new].map(|side| HashSet::<String>::from_iter(side.rules.iter().map(key)));
        let unchanged = HashSet::<String>::from_iter(old.rules.iter().map(|rule| format!("{rule:?}")));
        // By message, which is how a changed rule is told from a new one.
        let mut removed = BTreeMap::<&str, VecDeque<&Rule>>::new();
        for rule in old.rules.iter().filter(|rule| !new_keys.contains(&key(rule))) {
            removed.entry(&rule.message).or_default().push_back(rule);
        }
        let known = LazyCell::new(|| proof::known_conditions(pair));
        let is_one_for_one = removed.values().flatten().count() == 1 && old.rules.len() == new.rules.len();
        for rule in &new.rules {
            let source = rule.condition.source();
            if old_keys.contains(&key(rule)) {
                if !unchanged.contains(&format!("{rule:?}")) {
                    self.report(Grade::Safe, path, format!("the message or reason of the rule `{source}` changed"));
                }
                continue;
            }
            let is_for_creates = rule.condition.program().is_ok_and(|program| !program.uses_old_self);
            let is_safe = (is_for_creates && accepts_old_enum())
                || (self.is_pruned && proof::holds_for_old_objects(rule, pair, &known));
            let replaced = match is_one_for_one {
                true => removed.values_mut().next(),
                false => removed.get_mut(rule.message.as_str()).filter(|_| !rule.message.is_empty()),
            };
            let before = replaced.and_then(VecDeque::pop_front).map(|rule| format!("`{}`", rule.condition.source()));
            let what = describe("the rule", before, Some(format!("`{source}`")));
            self.report(Grade::breaking_if(!is_safe, Grade::Safe), path, what);
        }
        for rule in removed.into_values().flatten() {
            self.report(Grade::Safe, path, format!("the rule `{}` was removed", rule.condition.source()));
        }
    }
}

/// Whether the new schema accepts each value of the old enum. Values that the new enum drops are reported separately.
fn accepts_old_enum(old: &Schema, new: &Schema) -> bool {
    let is_enumerated =
        !old.allowed.is_empty() && matches!(old.types(), [Type::String | Type::Integer | Type::Boolean]);
    let kept = HashSet::<&Value>::from_iter(&new.allowed);
    let is_dropped = |value: &Value| !kept.is_empty() && !kept.contains(value);
    is_enumerated && old.allowed.iter().all(|value| is_dropped(value) || accepts(value, new))
}

fn compare_numbers(old: &Schema, new: &Schema, found: &mut Found) {
    let is_whole = !old.types().is_empty() && !old.types().contains(&Type::Number);
    for (keyword, before, after, inward) in
        [("minimum", old.minimum, new.minimum, 1.0), ("maximum", old.maximum, new.maximum, -1.0)]
    {
        if before == after {
            continue;
        }
        // These keys grow as a bound gets tighter. For integers, the server truncates the bound.
        let for_reals = |bound: Bound| (bound.limit * inward, bound.is_exclusive);
        let for_wholes = |bound: Bound| bound.limit.trunc() * inward + f64::from(u8::from(bound.is_exclusive));
        let is_tighter = after.map(for_wholes) > before.map(for_wholes)
            || (!is_whole && after.map(for_reals) > before.map(for_reals));
        found.push((is_tighter, describe(keyword, before, after)));
    }
    if let (None, Some((keyword, limit)), Some(range)) = (old.bound_out_of_range(), new.bound_out_of_range(), new.range)
    {
        found.push((
            true,
            format!("{keyword} {limit} does not fit {}, so the server refuses every value", range.name()),
        ));
    }
    if old.multiple_of != new.multiple_of {
        let step = old.multiple_of.or(is_whole.then_some(1.0)).filter(|step| step.fract() == 0.0);
        let divides_step =
            |factor: f64| factor >= 1.0 && factor.fract() == 0.0 && step.is_some_and(|step| step % factor == 0.0);
        let is_tighter = !new.multiple_of.is_none_or(divides_step);
        found.push((is_tighter, describe("multipleOf", old.multiple_of, new.multiple_of)));
    }
}

fn compare_counts(noun: &str, old: Count, new: Count, found: &mut Found) {
    if old.min != new.min {
        let is_tighter = new.min.unwrap_or(0) > old.min.unwrap_or(0);
        found.push((is_tighter, describe(&format!("min{noun}"), old.min, new.min)));
    }
    if old.max != new.max {
        let is_tighter = new.max.unwrap_or(i64::MAX) < old.max.unwrap_or(i64::MAX);
        found.push((is_tighter, describe(&format!("max{noun}"), old.max, new.max)));
    }
}

fn compare_patterns(old: Option<&Pattern>, new: Option<&Pattern>, found: &mut Found) {
    if old == new {
        return;
    }
    let hir = |pattern: Option<&Pattern>| pattern?.to_hir().ok();
    let is_harmless = hir(new).is_some_and(|now| {
        let matches_anything = now.properties().minimum_len() == Some(0) && now.properties().look_set().is_empty();
        matches_anything || hir(old) == Some(now)
    });
    let what = describe("the pattern", old.map(Pattern::source), new.map(Pattern::source));
    found.push((new.is_some() && !is_harmless, what));
}

fn compare_branches(old: &Schema, new: &Schema, found: &mut Found) {
    let sides =
        [("allOf", &old.all_of, &new.all_of), ("anyOf", &old.any_of, &new.any_of), ("oneOf", &old.one_of, &new.one_of)];
    for (keyword, before, after) in sides {
        let [before, after] = [before, after].map(|branches| {
            let mut keys = Vec::from_iter(branches.iter().map(|branch| format!("{branch:?}")));
            keys.sort();
            keys
        });
        let [has_lost, has_gained] =
            [missing_from(&before, &after), missing_from(&after, &before)].map(|branches| !branches.is_empty());
        let (is_tighter, verb) = match (keyword, has_lost, has_gained) {
            ("oneOf", false, false) if before != after => (true, "changed"),
            (_, false, false) => continue,
            _ if after.is_empty() => (false, "was removed"),
            _ if before.is_empty() => (true, "was added"),
            (_, true, true) => (true, "changed"),
            (_, true, false) => (keyword != "allOf", "lost a branch"),
            (_, false, true) => (keyword != "anyOf", "gained a branch"),
        };
        found.push((is_tighter, format!("{keyword} {verb}")));
    }
    match (&old.not, &new.not) {
        (before, after) if before == after => {}
        (_, None) => found.push((false, "`not` was removed".into())),
        (None, _) => found.push((true, "`not` was added".into())),
        _ => found.push((true, "`not` changed".into())),
    }
}
