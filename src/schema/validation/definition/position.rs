//! Where a schema stands.

#[derive(Clone, Copy, Default)]
pub struct Position {
    pub is_root: bool,
    /// In a list that has no keys, an item has no earlier self.
    pub is_uncorrelated: bool,
    pub is_in_resource_fields: bool,
    pub forbids_defaults: bool,
}
