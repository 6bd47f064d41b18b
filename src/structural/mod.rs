//! The typed schema that `validate`, `check` and `diff` share, and the kinds of text that it can ask for.

mod built_in;
pub mod format;
pub mod go;
pub mod names;
mod path;
mod pattern;
mod read;
mod schema;

pub use self::built_in::{BuiltInTypes, GoType};
pub use self::path::{FieldPath, Place, Step};
pub use self::pattern::{Pattern, PatternError};
pub use self::schema::{Additional, Bound, Count, ListType, Rule, Schema, Type};
