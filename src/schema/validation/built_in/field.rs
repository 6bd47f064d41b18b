//! A field of a built-in object, and the checks of presence, size and choice that rules are made of.
//!
//! A check passes if the field is not set, except for `required`. Checks return the field, so they can be chained.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::model::embedded::Release;
use crate::openapi::json::{elements, members, text};
use crate::schema::structural::{FieldPath, Step};
use crate::schema::validation::findings::{Finding, quoted};

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Create,
    /// The object was read from a server, so it may have what only an update can add.
    Stored,
    Update,
}

#[derive(Clone, Copy)]
enum Key<'a> {
    Name(&'a str),
    Index(usize),
}

/// The validation of one object.
pub struct Check<'a> {
    release: Release,
    write: Write,
    /// Each visited field's parent and key. A path is built from these only for an error.
    visited: RefCell<Vec<(Option<usize>, Key<'a>)>>,
    errors: RefCell<Vec<Finding>>,
}

impl<'a> Check<'a> {
    pub fn new(release: Release, write: Write) -> Self {
        Self { release, write, visited: RefCell::default(), errors: RefCell::default() }
    }

    pub fn root(&'a self, value: &'a Value) -> Field<'a> {
        Field { value, position: None, check: self }
    }

    pub fn take_errors(&self) -> Vec<Finding> {
        self.errors.take()
    }
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// Null if the field is not set.
    pub value: &'a Value,
    /// In `Check::visited`. `None` for the object itself.
    position: Option<usize>,
    check: &'a Check<'a>,
}

/// Reading.
impl<'a> Field<'a> {
    /// The field at a path such as `spec.replicas`.
    pub fn get(self, path: &'a str) -> Self {
        path.split('.').fold(self, Self::key)
    }

    /// The entry of a map, whose key may contain dots.
    pub fn key(self, name: &'a str) -> Self {
        self.child(Key::Name(name), &self.value[name])
    }

    /// The fields with these names, which are separated by spaces.
    pub fn all(self, paths: &'a str) -> impl Iterator<Item = Self> {
        paths.split_whitespace().map(move |path| self.get(path))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        elements(self.value).iter().enumerate().map(move |(index, item)| self.child(Key::Index(index), item))
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        members(self.value).map(move |(name, value)| (name.as_str(), self.child(Key::Name(name), value)))
    }

    fn child(self, key: Key<'a>, value: &'a Value) -> Self {
        let mut visited = self.check.visited.borrow_mut();
        visited.push((self.position, key));
        Self { value, position: Some(visited.len() - 1), ..self }
    }

    pub fn text(self) -> &'a str {
        text(self.value)
    }

    pub fn integer(self) -> Option<i64> {
        self.value.as_i64()
    }

    /// The number of items or entries.
    pub fn count(self) -> usize {
        self.value.as_object().map_or(elements(self.value).len(), |entries| entries.len())
    }

    pub fn is_set(self) -> bool {
        !self.value.is_null()
    }

    pub fn is_true(self) -> bool {
        *self.value == true
    }

    /// Whether it is one of these words, which are separated by spaces.
    pub fn is(self, words: &str) -> bool {
        words.split_whitespace().any(|word| self.value == word)
    }

    pub fn has_item(self, word: &str) -> bool {
        elements(self.value).iter().any(|item| item == word)
    }

    /// Whether the release is 1.`minor` or later.
    pub fn since(self, minor: u32) -> bool {
        self.check.release.is_at_least(minor)
    }

    pub fn is_create(self) -> bool {
        self.check.write == Write::Create
    }

    /// Treats `""`, 0, `false` and `[]` as not set, as Go does for a field that is not a pointer.
    pub fn nonzero(self) -> Self {
        let is_zero = self.is_empty() || *self.value == 0 || *self.value == false;
        self.only_if(!is_zero)
    }

    /// Treats the field as not set unless the condition holds, such as that the release does not drop it.
    pub fn only_if(self, condition: bool) -> Self {
        Self { value: if condition { self.value } else { &Value::Null }, ..self }
    }

    fn is_empty(self) -> bool {
        self.value.is_null() || self.value == "" || self.value.as_array().is_some_and(Vec::is_empty)
    }
}

/// Checking.
impl<'a> Field<'a> {
    pub fn error_count(self) -> usize {
        self.check.errors.borrow().len()
    }

    pub fn error(self, cause: impl Display) {
        let visited = self.check.visited.borrow();
        let upwards = std::iter::successors(self.position, |position| visited[*position].0);
        let mut steps = Vec::from_iter(upwards.map(|position| match visited[position].1 {
            Key::Name(name) => Step::Field(name.to_owned()),
            Key::Index(index) => Step::Index(index),
        }));
        steps.reverse();
        self.check.errors.borrow_mut().push(Finding::new(FieldPath(steps), cause.to_string()));
    }

    /// Unlike the other checks, this also applies to a field that is not set.
    pub fn require(self, holds: bool, cause: impl Display) -> Self {
        if !holds {
            self.error(cause);
        }
        self
    }

    /// Refuses a missing field, `""` and `[]`.
    pub fn required(self) -> Self {
        self.require(!self.is_empty(), "is required").only_if(!self.is_empty())
    }

    pub fn required_if(self, condition: bool, when: impl Display) -> Self {
        self.require(!condition || !self.is_empty(), format_args!("is required {when}"))
    }

    pub fn forbidden_if(self, condition: bool, when: impl Display) -> Self {
        self.require(!condition || !self.is_set(), format_args!("cannot be set {when}"))
    }

    pub fn required_only_if(self, condition: bool, when: &str) -> Self {
        self.require(condition || !self.is_set(), format_args!("can only be set {when}")).required_if(condition, when)
    }

    /// Requires each of these fields.
    pub fn requires(self, paths: &'a str) -> Self {
        for field in self.all(paths).filter(|_| self.is_set()) {
            field.required();
        }
        self
    }

    pub fn not_empty(self) -> Self {
        self.require(!self.is_set() || !self.is_empty(), "cannot be empty")
    }

    pub fn if_set(self, rules: impl FnOnce(Self)) -> Self {
        if self.is_set() {
            rules(self);
        }
        self
    }

    /// Applies a check or rules to each item.
    pub fn each<T>(self, mut rules: impl FnMut(Self) -> T) -> Self {
        for item in self.items() {
            rules(item);
        }
        self
    }

    pub fn one_of(self, words: &str) -> Self {
        if self.is_set() && !self.is(words) {
            let listed = Vec::from_iter(words.split_whitespace().map(|word| format!("{word:?}")));
            let choice = if listed.len() > 1 { "one of " } else { "" };
            self.error(format_args!("{} is not {choice}{}", quoted(self.value), listed.join(", ")));
        }
        self
    }

    pub fn at_least(self, min: i64) -> Self {
        let number = self.integer().unwrap_or(min);
        self.require(number >= min, format_args!("must be at least {min}, and is {number}"))
    }

    pub fn at_most(self, max: i64) -> Self {
        let number = self.integer().unwrap_or(max);
        self.require(number <= max, format_args!("must be at most {max}, and is {number}"))
    }

    pub fn within(self, range: RangeInclusive<i64>) -> Self {
        let (min, max) = (*range.start(), *range.end());
        let number = self.integer().unwrap_or(min);
        self.require(range.contains(&number), format_args!("must be from {min} to {max}, and is {number}"))
    }

    pub fn max_count(self, max: usize) -> Self {
        self.require(self.count() <= max, format_args!("must have at most {max} entries, and has {}", self.count()))
    }

    pub fn max_len(self, max: usize) -> Self {
        let len = self.text().len();
        self.require(len <= max, format_args!("must have at most {max} characters, and has {len}"))
    }

    pub fn unique(self) -> Self {
        let mut seen = HashSet::new();
        self.each(|item| item.require(seen.insert(item.value), "is listed twice"))
    }

    /// No two items may agree in all of these fields.
    pub fn unique_by(self, names: &'a str) -> Self {
        no_repeats(self.items(), names);
        self
    }

    pub fn at_most_one_of(self, names: &'a str) -> Self {
        let mut set = names.split_whitespace().filter(|name| !self.value[name].is_null());
        if let Some((first, second)) = set.next().zip(set.next()) {
            self.key(second).error(format_args!("cannot be set together with {first}"));
        }
        self
    }

    pub fn needs_any_of(self, names: &str) -> Self {
        if self.is_set() && names.split_whitespace().all(|name| self.value[name].is_null()) {
            self.error(format_args!("must have one of {}", Vec::from_iter(names.split_whitespace()).join(", ")));
        }
        self
    }

    pub fn exactly_one_of(self, names: &'a str) -> Self {
        self.needs_any_of(names).at_most_one_of(names)
    }
}

/// Like [`Field::unique_by`], for items from several lists.
pub fn no_repeats<'a>(items: impl Iterator<Item = Field<'a>>, names: &'a str) {
    let mut seen = HashSet::new();
    for item in items {
        let values = Vec::from_iter(
            names.split(' ').map(|name| Some(&item.value[name]).filter(|it| !it.is_null() && *it != "")),
        );
        if !seen.insert(values) {
            let first = item.key(names.split(' ').next().unwrap_or_default());
            first.error(format_args!("another item has the same {}", names.replace(' ', " and ")));
        }
    }
}
