//! A fragment is one cached part of a document, in one encoding.

use std::io;

use serde_json::Value;

use super::splice::Piece;
use crate::openapi::json;

/// The lists that a document is made of.
#[derive(Clone, Copy)]
pub enum Section {
    /// All that is neither paths nor definitions. Only the first fragment has any.
    Head,
    Paths,
    Definitions,
}

/// One piece for each [`Section`].
#[derive(Default)]
pub struct Fragment(pub [Piece; 3]);

impl Fragment {
    pub fn with_only(section: Section, piece: Piece) -> Self {
        let mut fragment = Self::default();
        fragment.0[section as usize] = piece;
        fragment
    }

    pub fn piece(&self, section: Section) -> &Piece {
        &self.0[section as usize]
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|piece| piece.bytes.len()).sum()
    }
}

/// Encodes the members of an object or an array without the enclosing brackets.
pub fn json_members(object: &Value, gzip: bool) -> io::Result<Piece> {
    let text = json::to_vec(object);
    Piece::new(b",", text.get(1..text.len().saturating_sub(1)).unwrap_or_default(), gzip)
}

pub fn yaml(value: &impl serde::Serialize) -> io::Result<String> {
    serde_saphyr::to_string(value).map_err(io::Error::other)
}
