//! Compares the fields of an object: which it has, which are required, and what happens to unknown ones.

use std::collections::BTreeSet;
use std::mem::discriminant;

use super::change::Grade;
use super::schema::{Ancestor, Comparison, Pair};
use crate::schema::structural::{Additional, FieldCursor, Schema, Type};
use crate::schema::validation::{accepts, quoted};

/// What the server does with a field that is not in `properties`.
#[derive(Clone, Copy)]
enum Undeclared<'a> {
    Refused,
    Kept,
    /// `additionalProperties: true`
    KeptWithoutItsFields,
    Checked(&'a Schema),
}

impl<'a> Undeclared<'a> {
    fn of(schema: &'a Schema, keeps_unknown: bool) -> Self {
        match &schema.additional {
            Additional::Values(values) => Self::Checked(values),
            Additional::Allowed(true) => Self::KeptWithoutItsFields,
            Additional::Unset if keeps_unknown => Self::Kept,
            Additional::Unset | Additional::Allowed(false) => Self::Refused,
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Refused => "pruned",
            Self::Kept => "preserved",
            Self::KeptWithoutItsFields => "allowed by additionalProperties",
            Self::Checked(_) => "the values of a map",
        }
    }
}

impl<'a> Comparison<'a, '_> {
    pub fn compare_fields(&mut self, pair: Pair<'a>, path: &FieldCursor) {
        let Pair { old, new, keeps_unknown, .. } = pair;
        if old.is_embedded != new.is_embedded {
            let is_kept = old.is_embedded && keeps_unknown[1];
            let what =
                if new.is_embedded { "is now an embedded resource" } else { "is no longer an embedded resource" };
            self.report_type_change(Grade::breaking_if(!is_kept, Grade::Warning), new, path, what.into());
        }
        let undeclared = [Undeclared::of(old, keeps_unknown[0]), Undeclared::of(new, keeps_unknown[1])];
        let names = [old, new].into_iter().flat_map(|side| side.properties.keys().chain(&side.required));
        let required = [old, new].map(|side| BTreeSet::from_iter(&side.required));
        for name in BTreeSet::from_iter(names) {
            self.ancestors.push(Ancestor { schema: new, key: Some(name) });
            self.compare_field(
                pair,
                name,
                required.each_ref().map(|names| names.contains(name)),
                undeclared,
                &path.field(name),
            );
            self.ancestors.pop();
        }
        self.ancestors.push(Ancestor { schema: new, key: None });
        self.compare_undeclared(undeclared, path);
        self.ancestors.pop();
    }

    fn compare_field(
        &mut self,
        holders: Pair<'a>,
        name: &str,
        [was_required, is_required]: [bool; 2],
        undeclared: [Undeclared; 2],
        path: &FieldCursor,
    ) {
        let [old, new] = [holders.old, holders.new].map(|holder| holder.properties.get(name).map(AsRef::as_ref));
        let has_default = |field: Option<&Schema>| field.is_some_and(|field| field.default.is_some());
        let must_now_be_given = is_required && !has_default(new) && (!was_required || has_default(old));
        match (old, new) {
            (Some(old), Some(new)) => {
                self.compare(Pair { is_required: was_required && is_required, ..Pair::new(old, new) }, path)
            }
            (None, Some(new)) => return self.add_field(new, must_now_be_given, undeclared[0], path),
            (Some(old), None) => return self.remove_field(old, must_now_be_given, undeclared[1], path),
            (None, None) => {}
        }
        match (was_required, is_required) {
            (false, true) if must_now_be_given => self.report(Grade::Breaking, path, "is now required"),
            (false, true) => self.report(Grade::Safe, path, "is now required, and has a default"),
            (true, false) => self.report(Grade::Warning, path, "is no longer required"),
            _ => {}
        }
    }

    fn add_field(&mut self, new: &Schema, must_be_given: bool, before: Undeclared, path: &FieldCursor) {
        let accepts_old_values = match before {
            Undeclared::Refused => true,
            Undeclared::Checked(values) => values == new,
            Undeclared::Kept | Undeclared::KeptWithoutItsFields => accepts_anything(new),
        };
        let problem = match &new.default {
            _ if must_be_given => "and is required".to_owned(),
            _ if !accepts_old_values => format!("and constrains what was {}", before.describe()),
            Some(default) if !accepts(default, new) => "with a default that it refuses".to_owned(),
            Some(default) => {
                let what = format!("the field was added, with the default {}", quoted(default));
                return self.report_visible(Grade::Safe, Some(new), path, what);
            }
            None => return self.report(Grade::Safe, path, "the field was added"),
        };
        self.report(Grade::Breaking, path, format!("the field was added, {problem}"));
    }

    fn remove_field(&mut self, old: &Schema, must_be_given: bool, now: Undeclared, path: &FieldCursor) {
        let is_kept = match now {
            Undeclared::Refused => false,
            Undeclared::Kept => true,
            Undeclared::KeptWithoutItsFields => !matches!(old.types(), [] | [Type::Object | Type::Array]),
            Undeclared::Checked(values) => values == old,
        };
        if is_kept && !must_be_given {
            let what = "the field was removed, and is kept as an unknown one";
            self.report_visible(Grade::Warning, None, path, what.into());
        } else {
            self.report(Grade::Breaking, path, "the field was removed");
        }
    }

    fn compare_undeclared(&mut self, [old, new]: [Undeclared<'a>; 2], path: &FieldCursor) {
        let what = format!("unknown fields were {}, and are now {}", old.describe(), new.describe());
        match (old, new) {
            (Undeclared::Checked(old), Undeclared::Checked(new)) => self.compare(Pair::new(old, new), &path.each()),
            _ if discriminant(&old) == discriminant(&new) => {}
            (Undeclared::Refused, _) | (Undeclared::KeptWithoutItsFields, Undeclared::Kept) => {
                self.report(Grade::Safe, path, what)
            }
            (Undeclared::Checked(_), Undeclared::Kept) => self.report_visible(Grade::Warning, None, path, what),
            _ => self.report(Grade::Breaking, path, what),
        }
    }
}

fn accepts_anything(schema: &Schema) -> bool {
    let annotations = schema.annotations.clone();
    *schema == Schema { preserves_unknown: true, is_nullable: true, annotations, ..Schema::default() }
}
