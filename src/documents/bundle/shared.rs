//! The schemas that custom kinds refer to, which a bundle has once for all of them.

use std::ops::BitOr;

use super::operations::DELETED;
use super::schemas::INT_OR_STRING_NAME;
use crate::documents::bundle_options::PatchType;
use crate::openapi::schema::{SCALE, meta};

const COUNT: usize = 8;

/// One text for each of them. The last is for the body of a patch.
pub type Shared = [String; COUNT];

/// What a custom kind's draft calls them.
pub fn keys(patch: PatchType) -> Shared {
    [
        meta("ObjectMeta"),
        meta("ListMeta"),
        meta("Status"),
        meta("DeleteOptions"),
        SCALE.into(),
        INT_OR_STRING_NAME.into(),
        DELETED.into(),
        patch.schema_name().into(),
    ]
}

/// Some of them, by their positions.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Needs(pub u8);

impl Needs {
    pub fn of(position: usize) -> Self {
        Self(1 << position)
    }

    pub fn has(self, position: usize) -> bool {
        self.0 & Self::of(position).0 != 0
    }
}

impl BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
