//! Where a field is in an object.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Field(String),
    Index(usize),
    /// Every item of a list, or every value of a map.
    Each,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Step>);

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |name: &str| {
            !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_-$".contains(letter))
        };
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Field(name) if !is_plain(name) => write!(formatter, "[{name}]")?,
                Step::Field(name) if position == 0 => formatter.write_str(name)?,
                Step::Field(name) => write!(formatter, ".{name}")?,
                Step::Index(index) => write!(formatter, "[{index}]")?,
                Step::Each => formatter.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

/// A path that is linked through the call stack, so that a walk allocates only when it reports an error.
#[derive(Clone, Copy)]
pub enum FieldCursor<'a> {
    Root,
    Field(&'a FieldCursor<'a>, &'a str),
    Index(&'a FieldCursor<'a>, usize),
    Each(&'a FieldCursor<'a>),
}

impl<'a> FieldCursor<'a> {
    pub fn field(&'a self, name: &'a str) -> Self {
        Self::Field(self, name)
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }

    pub fn each(&'a self) -> Self {
        Self::Each(self)
    }

    pub fn path(&self) -> FieldPath {
        let (parent, step) = match *self {
            Self::Root => return FieldPath::default(),
            Self::Field(parent, name) => (parent, Step::Field(name.to_owned())),
            Self::Index(parent, index) => (parent, Step::Index(index)),
            Self::Each(parent) => (parent, Step::Each),
        };
        let mut path = parent.path();
        path.0.push(step);
        path
    }

    /// Returns the path of a field nested below this one.
    pub fn path_to(&self, fields: &[impl AsRef<str>]) -> FieldPath {
        let mut path = self.path();
        path.0.extend(fields.iter().map(|name| Step::Field(name.as_ref().to_owned())));
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_with_a_dot_cannot_be_taken_for_two_fields() {
        let path = FieldCursor::Root.field("spec").field("ports").index(1).each().field("a.b/c").field("name").path();
        assert_eq!(path.to_string(), "spec.ports[1][*][a.b/c].name");
    }
}
