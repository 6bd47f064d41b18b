//! Content hashes.

use std::fmt;

use serde::{Serialize, Serializer};

/// 128 bits of BLAKE3, which is enough to treat equal digests as equal content even across tenants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        Self::of_bytes(&crate::openapi::json::to_vec(value))
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::from(blake3::hash(bytes))
    }

    pub fn combine(parts: impl IntoIterator<Item = Digest>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&part.0);
        }
        Self::from(hasher.finalize())
    }

    /// Derives a different digest for each label.
    pub fn labelled(self, label: &[u8]) -> Self {
        Self::from(blake3::Hasher::new().update(&self.0).update(label).finalize())
    }

    pub fn hex(self) -> [u8; 32] {
        const DIGITS: &[u8; 16] = b"0123456789ABCDEF";
        std::array::from_fn(|index| DIGITS[usize::from(self.0[index / 2] >> (4 - index % 2 * 4) & 15)])
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.hex()))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
