//! The typed schema that `validate`, `check` and `diff` share.

mod built_in;
pub mod enforced;
mod go_type;
mod reach;
mod read;
mod rule_value;
mod schema;

pub use self::built_in::BuiltInTypes;
pub use self::go_type::GoType;
pub use self::reach::Reach;
pub use self::rule_value::rule_value;
pub use self::schema::{Additional, Bound, Count, ListType, Rule, Schema, Type};
pub use crate::openapi::field_path::{FieldCursor, FieldPath, Step};
