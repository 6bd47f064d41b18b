//! Compares a field with its old value, as the server does once it has decoded both.

use std::collections::BTreeSet;

use serde_json::Value;

use super::field::Field;
use crate::openapi::json::members;
use crate::schema::validation::findings::quoted;

/// Pointers in Go, for which `false`, 0 or `""` differs from a missing field.
const POINTERS: &str = "allowPrivilegeEscalation automountServiceAccountToken fsGroup hostUsers optional privileged \
    readOnlyRootFilesystem runAsGroup runAsNonRoot runAsUser setHostnameAsFQDN shareProcessNamespace storageClassName";
/// Maps, in which an empty value differs from a missing key.
const MAPS: &str = "annotations labels matchLabels nodeSelector parameters volumeAttributes";

fn differs_in_presence(name: &str, new: &Value, old: &Value) -> bool {
    let is_in = |names: &str| names.split(' ').any(|other| other == name);
    let has_other_key = |one, other: &Value| members(one).any(|(key, _)| other.get(key).is_none());
    (new.is_null() != old.is_null() && is_in(POINTERS))
        || ((has_other_key(new, old) || has_other_key(old, new)) && is_in(MAPS))
}

/// A missing field equals its type's zero value.
pub fn is_same(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let only_old = members(old).filter(|(name, _)| new.get(name).is_none());
            members(new)
                .chain(only_old)
                .all(|(name, _)| is_same(&new[name], &old[name]) && !differs_in_presence(name, &new[name], &old[name]))
        }
        (Value::Null, other) | (other, Value::Null) => {
            other.is_null()
                || other == false
                || other == ""
                || other == "0"
                || other == 0
                || other.as_array().is_some_and(Vec::is_empty)
        }
        _ => new == old,
    }
}

impl<'a> Field<'a> {
    pub fn immutable(self, old: &'a Value) {
        self.immutable_except(old, "");
    }

    /// Each of these fields is immutable.
    pub fn immutable_fields(self, old: &'a Value, paths: &'a str) {
        for path in paths.split_whitespace() {
            self.get(path).report_field(path, path.split('.').fold(old, |holder, name| &holder[name]), &[]);
        }
    }

    /// `mutable` has the paths that may change, separated by spaces. They leave out the indexes of lists.
    pub fn immutable_except(self, old: &'a Value, mutable: &str) {
        self.report_changes(old, &Vec::from_iter(mutable.split_whitespace()));
    }

    fn report_changes(self, old: &'a Value, mutable: &[&str]) {
        match (self.value, old) {
            _ if is_same(self.value, old) => {}
            (Value::Array(items), Value::Array(old)) if items.len() == old.len() => {
                self.items().zip(old).for_each(|(item, old)| item.report_changes(old, mutable));
            }
            (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
                let names = BTreeSet::from_iter(members(self.value).chain(members(old)).map(|(name, _)| name.as_str()));
                for name in names.into_iter().filter(|name| !mutable.contains(name)) {
                    let below = mutable.iter().filter_map(|path| path.strip_prefix(name)?.strip_prefix('.'));
                    self.key(name).report_field(name, &old[name], &Vec::from_iter(below));
                }
            }
            _ => self.changed(old),
        }
    }

    fn report_field(self, name: &str, old: &'a Value, mutable: &[&str]) {
        if differs_in_presence(name, self.value, old) && is_same(self.value, old) {
            self.changed(old);
        }
        self.report_changes(old, mutable);
    }

    fn changed(self, old: &Value) {
        match old {
            Value::Null => self.error("cannot be changed, and was not set"),
            _ => self.error(format_args!("cannot be changed, and was {}", quoted(old))),
        }
    }
}
