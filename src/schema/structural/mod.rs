//! The typed schema that `validate`, `check` and `diff` share.

pub mod built_in;
pub mod field_usage;
mod read;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::{fmt, io};

use serde::Serialize;
use serde_json::Value;

use crate::gocompat::Pattern;
use crate::gocompat::expression::Expression;
use crate::gocompat::names::NameRule;
pub use crate::openapi::field_path::{FieldCursor, FieldPath, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

impl Type {
    pub const ALL: [Self; 6] = [Self::Object, Self::Array, Self::String, Self::Integer, Self::Number, Self::Boolean];

    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::Array => "array",
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
        }
    }

    /// Returns `None` for null.
    pub fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_i64() => Self::Integer,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub limit: f64,
    pub is_exclusive: bool,
}

impl fmt::Display for Bound {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", self.limit, if self.is_exclusive { " (exclusive)" } else { "" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    Int32,
    Int64,
    Float,
}

impl Range {
    pub fn name(self) -> &'static str {
        match self {
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float => "float",
        }
    }

    pub fn contains(self, number: f64) -> bool {
        match self {
            Self::Int32 => number.fract() == 0.0 && (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number),
            // The server holds a bound as a float, and so rounds the largest int64 up and out of range.
            Self::Int64 => number.fract() == 0.0 && number.abs() < i64::MAX as f64,
            Self::Float => (number as f32).is_finite(),
        }
    }
}

/// Limits on the number of characters, items or fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub min: Option<i64>,
    pub max: Option<i64>,
}

impl Count {
    pub fn is_limited(self) -> bool {
        self != Self::default()
    }
}

/// The value of `additionalProperties`.
#[derive(Debug, Default, PartialEq)]
pub enum Additional {
    #[default]
    Unset,
    /// `true` allows any key, but the server prunes all fields below it.
    Allowed(bool),
    Values(Arc<Schema>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ListType {
    #[default]
    Atomic,
    Set,
    Map,
}

/// An entry of `x-kubernetes-validations`.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub condition: Expression,
    pub message: String,
    pub message_expression: Option<Expression>,
    pub reason: String,
    pub field_path: String,
    pub optional_old_self: Option<bool>,
}

impl Rule {
    /// Returns false if the rule does not compile.
    pub fn uses_old_self(&self) -> bool {
        self.condition.program().is_ok_and(|program| program.uses_old_self)
    }

    pub fn runs_on_create(&self) -> bool {
        !self.uses_old_self() || self.is_old_self_optional()
    }

    /// If so, the rule also runs on a create, where `oldSelf` is an empty optional.
    pub fn is_old_self_optional(&self) -> bool {
        self.optional_old_self == Some(true)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Schema {
    pub declared_type: Option<Type>,
    pub is_int_or_string: bool,
    /// Set only in built-in kinds.
    pub go_type: Option<GoType>,
    /// Such as `core.v1.Container`. Set only in built-in kinds.
    pub go_name: String,
    pub format: String,
    /// Set for the formats `k8s-short-name` and `k8s-long-name`, if the release checks them.
    pub name_format: Option<NameRule>,
    /// Set if the release checks that a number, and each of its bounds, fits the type and format.
    pub range: Option<Range>,
    pub is_nullable: bool,
    pub default: Option<Value>,
    /// The size of the default as JSON, once the defaults of its fields and items are applied to it.
    pub default_len: usize,
    /// `enum`
    pub allowed: Vec<Value>,
    /// The JSON of each value, if the enum is long.
    pub allowed_index: BTreeSet<String>,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    pub length: Count,
    pub pattern: Option<Pattern>,
    pub items: Option<Arc<Schema>>,
    pub item_count: Count,
    pub list_type: ListType,
    pub list_keys: Vec<String>,
    pub properties: BTreeMap<String, Arc<Schema>>,
    pub additional: Additional,
    pub property_count: Count,
    pub required: Vec<String>,
    pub is_atomic_map: bool,
    pub preserves_unknown: bool,
    pub is_embedded: bool,
    pub all_of: Vec<Schema>,
    pub any_of: Vec<Schema>,
    pub one_of: Vec<Schema>,
    pub not: Option<Box<Schema>>,
    pub rules: Vec<Rule>,
    /// Whether this schema or any below it has rules.
    pub has_rules: bool,
    /// The keywords that do not affect validation, such as `description`.
    pub annotations: BTreeMap<&'static str, Value>,
}

impl Schema {
    /// The allowed types. Empty if any type is allowed.
    pub fn types(&self) -> &[Type] {
        if self.is_int_or_string { &[Type::Integer, Type::String] } else { self.declared_type.as_slice() }
    }

    pub fn type_name(&self) -> &'static str {
        match self.types() {
            [] => "any type",
            [only] => only.name(),
            _ => "integer or string",
        }
    }

    /// Whether a rule sees the string as bytes, a time or a duration.
    pub fn is_converted_for_rules(&self) -> bool {
        ["byte", "date", "date-time", "duration"].contains(&self.format.as_str())
    }

    /// A bound that is out of range. The server then refuses every value.
    pub fn bound_out_of_range(&self) -> Option<(&'static str, f64)> {
        let [minimum, maximum] = [self.minimum, self.maximum].map(|bound| bound.map(|bound| bound.limit));
        let bounds = [("minimum", minimum), ("maximum", maximum), ("multipleOf", self.multiple_of)];
        let range = self.range?;
        bounds.into_iter().find_map(|(keyword, limit)| Some((keyword, limit.filter(|limit| !range.contains(*limit))?)))
    }

    /// The schema of a map's values.
    pub fn values(&self) -> Option<&Schema> {
        match &self.additional {
            Additional::Values(values) => Some(values),
            _ => None,
        }
    }

    /// The schema of a property, or else of the map's values.
    pub fn field(&self, name: &str) -> Option<&Schema> {
        self.properties.get(name).map(Arc::as_ref).or(self.values())
    }

    pub fn children(&self) -> impl Iterator<Item = &Schema> {
        self.properties.values().chain(&self.items).map(Arc::as_ref).chain(self.values())
    }

    /// The schemas in `allOf`, `anyOf`, `oneOf` and `not`.
    pub fn branches(&self) -> impl Iterator<Item = &Schema> {
        self.all_of.iter().chain(&self.any_of).chain(&self.one_of).chain(self.not.as_deref())
    }

    /// Computes a value's JSON size with defaults, without applying them, because nested defaults can multiply.
    pub fn len_with_defaults(&self, value: &Value) -> usize {
        match value {
            Value::Null if self.default.is_some() && !self.is_nullable => self.default_len,
            Value::Object(fields) => {
                let given = fields.iter().map(|(name, value)| {
                    (name, self.field(name).map_or_else(|| json_len(value), |field| field.len_with_defaults(value)))
                });
                let defaulted = (self.properties.iter())
                    .filter(|(name, property)| property.default.is_some() && !fields.contains_key(*name))
                    .map(|(name, property)| (name, property.default_len));
                container_len(given.chain(defaulted).map(|(name, len)| len.saturating_add(json_len(name) + ":".len())))
            }
            Value::Array(items) if let Some(item_schema) = &self.items => {
                container_len(items.iter().map(|item| item_schema.len_with_defaults(item)))
            }
            _ => json_len(value),
        }
    }

    /// Follows a path such as `.spec['a.b']`. Returns its field names and the last field's schema.
    pub fn follow(&self, path: &str) -> Option<(Vec<String>, &Schema)> {
        let mut fields = Vec::new();
        let mut schema = self;
        let mut rest = path;
        while !rest.is_empty() {
            let name;
            (name, rest) = first_field(rest)?;
            schema = schema.field(&name)?;
            fields.push(name);
        }
        Some((fields, schema))
    }
}

/// The size of a JSON object or array, with its brackets and commas.
fn container_len(entry_lens: impl Iterator<Item = usize>) -> usize {
    entry_lens.fold(1_usize, |total, len| total.saturating_add(len).saturating_add(1)).max("[]".len())
}

fn json_len(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

fn first_field(path: &str) -> Option<(String, &str)> {
    if let Some(rest) = path.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
        return (!name.is_empty()).then(|| (name.to_owned(), rest));
    }
    let quoted = path.strip_prefix("['")?;
    let (end, _) = quoted.match_indices('\'').find(|(at, _)| !quoted[..*at].ends_with('\\'))?;
    let name = quoted[..end].replace("\\'", "'").replace("\\\\", "\\");
    Some((name, quoted[end..].strip_prefix("']")?))
}

/// A Go type with its own JSON decoder, which accepts other values than its schema says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GoType {
    Quantity,
    IntOrString,
    Time,
    MicroTime,
    /// Declared as an object, but accepts any JSON.
    Raw,
}

impl GoType {
    pub fn of(definition: &str) -> Option<Self> {
        Some(match definition.strip_prefix("io.k8s.apimachinery.pkg.")? {
            "api.resource.Quantity" => Self::Quantity,
            "util.intstr.IntOrString" => Self::IntOrString,
            "apis.meta.v1.Time" => Self::Time,
            "apis.meta.v1.MicroTime" => Self::MicroTime,
            "apis.meta.v1.FieldsV1" | "runtime.RawExtension" => Self::Raw,
            _ => return None,
        })
    }
}
