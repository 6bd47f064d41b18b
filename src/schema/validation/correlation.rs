//! Pairs each value of a custom object with the one that it replaces, for `oldSelf` and for ratcheting.

use std::collections::HashMap;

use serde_json::Value;

use crate::openapi::json::elements;
use crate::schema::structural::{ListType, Schema};

/// The value that an update replaces.
#[derive(Clone, Copy)]
pub struct Old<'a> {
    pub value: &'a Value,
    pub schema: &'a Schema,
}

impl Old<'_> {
    pub fn field(self, name: &str) -> Option<Self> {
        Some(Self { value: self.value.get(name)?, schema: self.schema.field(name)? })
    }

    /// For each of the new items, the old one with the same keys. Only a list of the type `map` has keys.
    pub fn items(old: Option<Self>, new: &[Value]) -> impl Iterator<Item = Option<Self>> {
        let list = old.filter(|old| old.schema.list_type == ListType::Map);
        let paired = list.and_then(|Self { value, schema }| {
            let item_schema = schema.items.as_deref()?;
            let keys = |item: &Value| {
                Option::<Vec<Value>>::from_iter(schema.list_keys.iter().map(|key| item.get(key).cloned()))
            };
            // If keys repeat, the first item counts.
            let by_keys: HashMap<_, _> =
                elements(value).iter().rev().filter_map(|item| Some((keys(item)?, item))).collect();
            let old_item = |item| Some(Self { value: by_keys.get(&keys(item)?)?, schema: item_schema });
            Some(Vec::from_iter(new.iter().map(old_item)))
        });
        paired.into_iter().flatten().chain(std::iter::repeat(None))
    }

    /// The server lets an invalid value stay if this holds. It does not for an object with a field that has no schema.
    pub fn is_unchanged_in(self, new: &Value) -> bool {
        let is_same = |old: Option<Self>, new| old.is_some_and(|old| old.is_unchanged_in(new));
        match (self.value, new) {
            (Value::Object(old), Value::Object(new)) => {
                old.len() == new.len() && new.iter().all(|(name, value)| is_same(self.field(name), value))
            }
            (Value::Array(old), Value::Array(new)) if self.schema.list_type == ListType::Map => {
                old.len() == new.len()
                    && new.iter().zip(Self::items(Some(self), new)).all(|(new, old)| is_same(old, new))
            }
            (old, new) => old == new,
        }
    }
}
