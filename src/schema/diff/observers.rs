//! What above a field looks at it, so that an object can be refused merely because the field gets a default or keeps a null.

use crate::schema::structural::{ListType, Reach, Rule, Schema};

/// A schema above the field, and the key that leads on from it. `None` stands for each item or value.
#[derive(Clone, Copy)]
pub struct Ancestor<'a> {
    pub schema: &'a Schema,
    pub key: Option<&'a str>,
}

/// In words. `field` is `None` if the schema does not declare it.
pub fn observer(ancestors: &[Ancestor], field: Option<&Schema>) -> Option<&'static str> {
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
    field.is_some_and(|field| is_read_by_rule(ancestors, field)).then_some("a rule")
}

fn constrains(branch: &Schema, path: &[Ancestor]) -> bool {
    let Some((Ancestor { key, .. }, rest)) = path.split_first() else { return true };
    let is_it = |name: &String| key.is_none_or(|key| key == name);
    let is_counted = rest.is_empty() && (branch.property_count.is_limited() || branch.required.iter().any(is_it));
    let properties = branch.properties.iter().filter(|(name, _)| is_it(name)).map(|(_, property)| property);
    is_counted
        || !branch.allowed.is_empty()
        || properties.chain(&branch.items).any(|child| constrains(child, rest))
        || branch.branches().any(|inner| constrains(inner, path))
}

/// A rule that compares with the stored object does not count, as that is read with the new schema too.
pub fn is_read_by_rule(ancestors: &[Ancestor], field: &Schema) -> bool {
    is_read_by(ancestors, field, |rule| !rule.uses_old_self() || rule.is_old_self_optional())
}

/// By a rule above it, or by its own.
pub fn is_compared_with_stored(ancestors: &[Ancestor], field: &Schema) -> bool {
    field.rules.iter().any(Rule::uses_old_self) || is_read_by(ancestors, field, Rule::uses_old_self)
}

fn is_read_by(ancestors: &[Ancestor], field: &Schema, counts: impl Fn(&Rule) -> bool) -> bool {
    let above: Vec<&Schema> = ancestors.iter().map(|ancestor| ancestor.schema).collect();
    let reads = |rule: &Rule, depth: usize| match rule.condition.program() {
        Ok(program) => Reach::of(program, above[depth], depth == 0).covers(field, &above),
        Err(_) => true,
    };
    above.iter().enumerate().any(|(depth, schema)| schema.rules.iter().any(|rule| counts(rule) && reads(rule, depth)))
}
