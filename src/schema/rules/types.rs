//! CEL's types, and when one can stand for another.

use std::fmt;

use super::declared::Declared;
use crate::schema::structural::Type;

#[derive(Clone, PartialEq)]
pub enum CelType<'a> {
    /// Such as `int`, `dyn` or `Quantity`.
    Named(&'static str),
    /// `list`, `map`, `optional` or `type`, with its parameters.
    Generic(&'static str, Vec<CelType<'a>>),
    /// Each object in a schema has its own type, even if another has the same fields.
    Object(Declared<'a>),
    /// A type that is not known yet, such as that of the items of `[]`.
    Variable(usize),
}

impl<'a> CelType<'a> {
    pub const DYN: Self = Self::Named("dyn");
    pub const BOOL: Self = Self::Named("bool");
    pub const INT: Self = Self::Named("int");
    pub const STRING: Self = Self::Named("string");

    /// `None` if a rule cannot see the field, because it has no type.
    pub fn of(declared: Declared<'a>) -> Option<Self> {
        let schema = declared.schema;
        Some(match (schema.types(), schema.format.as_str()) {
            ([], _) => return None,
            ([Type::Array], _) => Self::list(Self::of(declared.member()?)?),
            ([Type::Object], _) if schema.values().is_some() => Self::map(Self::STRING, Self::of(declared.member()?)?),
            ([Type::Object], _) => Self::Object(declared),
            ([Type::String], "byte") => Self::Named("bytes"),
            ([Type::String], "duration") => Self::Named("duration"),
            ([Type::String], "date" | "date-time") => Self::Named("timestamp"),
            ([Type::String], _) => Self::STRING,
            ([Type::Integer], _) => Self::INT,
            ([Type::Number], _) => Self::Named("double"),
            ([Type::Boolean], _) => Self::BOOL,
            _ => Self::DYN,
        })
    }

    pub fn list(item: Self) -> Self {
        Self::Generic("list", vec![item])
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Generic("map", vec![key, value])
    }

    pub fn optional(inner: Self) -> Self {
        Self::Generic("optional", vec![inner])
    }

    /// The name without parameters.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Named(name) | Self::Generic(name, _) => name,
            Self::Object(_) => "object",
            Self::Variable(_) => "dyn",
        }
    }

    /// Whether its name is one of these, which are separated by spaces.
    pub fn is(&self, names: &str) -> bool {
        names.split(' ').any(|name| name == self.name())
    }

    pub fn parameters(&self) -> &[Self] {
        if let Self::Generic(_, parameters) = self { parameters } else { &[] }
    }

    /// The content of an optional, or else the type itself.
    pub fn unwrapped(&self) -> &Self {
        if self.is("optional") { &self.parameters()[0] } else { self }
    }

    pub fn with_variables(&self, replace: &mut impl FnMut(usize) -> Self) -> Self {
        match self {
            Self::Variable(number) => replace(*number),
            Self::Generic(name, parameters) => {
                Self::Generic(name, parameters.iter().map(|it| it.with_variables(replace)).collect())
            }
            other => other.clone(),
        }
    }

    /// The number of types that it is made of.
    pub fn size(&self) -> usize {
        1 + self.parameters().iter().map(Self::size).sum::<usize>()
    }

    fn can_be_null(&self) -> bool {
        !self.is("bool int uint double string bytes list map type")
    }

    fn is_as_general_as(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self.is("dyn") => true,
            (Self::Generic(name, own), Self::Generic(other_name, others)) => {
                name == other_name
                    && (*name == "type" || own.iter().zip(others).all(|(own, other)| own.is_as_general_as(other)))
            }
            _ => self == other,
        }
    }

    pub fn more_general(self, other: Self) -> Self {
        if self.is_as_general_as(&other) { self } else { other }
    }
}

impl fmt::Display for CelType<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())?;
        match self.parameters() {
            [] => Ok(()),
            parameters => write!(formatter, "({})", Vec::from_iter(parameters.iter().map(Self::to_string)).join(", ")),
        }
    }
}

/// What is known of each type variable so far.
#[derive(Default)]
pub struct Variables<'a> {
    types: Vec<Option<CelType<'a>>>,
    /// Each assignment and the type before it, so that a failed attempt can be undone.
    trail: Vec<(usize, Option<CelType<'a>>)>,
}

impl<'a> Variables<'a> {
    pub fn add(&mut self) -> CelType<'a> {
        self.types.push(None);
        CelType::Variable(self.types.len() - 1)
    }

    /// Replaces each variable that is known.
    pub fn resolve(&self, of: &CelType<'a>) -> CelType<'a> {
        of.with_variables(&mut |number| {
            self.types[number].as_ref().map_or(CelType::Variable(number), |it| self.resolve(it))
        })
    }

    /// Also replaces each unknown variable, by `dyn`.
    pub fn finish(&self, of: &CelType<'a>) -> CelType<'a> {
        self.resolve(of).with_variables(&mut |_| CelType::DYN)
    }

    /// Whether each given type fits the wanted one. Variables are assigned only if all do.
    pub fn assign(&mut self, given: &[CelType<'a>], wanted: &[CelType<'a>]) -> bool {
        self.trail.clear();
        let fits = self.all_fit(given, wanted);
        for (number, before) in self.trail.drain(..).rev().filter(|_| !fits) {
            self.types[number] = before;
        }
        fits
    }

    fn all_fit(&mut self, given: &[CelType<'a>], wanted: &[CelType<'a>]) -> bool {
        given.len() == wanted.len() && given.iter().zip(wanted).all(|(given, wanted)| self.fits(given, wanted))
    }

    fn fits(&mut self, given: &CelType<'a>, wanted: &CelType<'a>) -> bool {
        match (given, wanted) {
            _ if given == wanted => true,
            (other, CelType::Variable(number)) | (CelType::Variable(number), other) => self.bind(*number, other),
            _ if given.is("dyn") || wanted.is("dyn") => true,
            (CelType::Named("null"), other) | (other, CelType::Named("null")) => other.can_be_null(),
            (CelType::Generic(name, given), CelType::Generic(other, wanted)) => {
                name == other && (*name == "type" || self.all_fit(given, wanted))
            }
            _ => false,
        }
    }

    fn bind(&mut self, number: usize, other: &CelType<'a>) -> bool {
        let known = self.types[number].clone();
        let new = match &known {
            Some(known) if !self.fits(other, known) => return false,
            Some(known) => other.clone().more_general(known.clone()),
            None => other.clone(),
        };
        // A type cannot contain itself.
        if self.mentions(&new, number) {
            return known.is_some() || self.resolve(&new) == CelType::Variable(number);
        }
        self.trail.push((number, known));
        self.types[number] = Some(new);
        true
    }

    fn mentions(&self, within: &CelType<'a>, number: usize) -> bool {
        match within {
            CelType::Variable(own) => {
                *own == number || self.types[*own].as_ref().is_some_and(|it| self.mentions(it, number))
            }
            other => other.parameters().iter().any(|parameter| self.mentions(parameter, number)),
        }
    }
}
