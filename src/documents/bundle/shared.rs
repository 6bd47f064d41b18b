//! The schemas that custom kinds refer to. A bundle has one copy of them, in its base unit.

use super::operations::{DELETED, patch_body};
use super::schemas::INT_OR_STRING_NAME;
use crate::documents::bundle_options::PatchType;
use crate::openapi::schema::{SCALE, meta};

/// One name for each shared schema. The last is the body of a patch.
pub type Shared = [String; 8];

/// Returns the keys by which a custom kind's unit refers to the shared schemas.
pub fn keys(patch: PatchType) -> Shared {
    [
        meta("ObjectMeta"),
        meta("ListMeta"),
        meta("Status"),
        meta("DeleteOptions"),
        SCALE.into(),
        INT_OR_STRING_NAME.into(),
        DELETED.into(),
        patch_body(patch).1.into(),
    ]
}

/// A set of shared schemas, with one bit for each position in [`SharedNames`].
pub type Needs = u8;
