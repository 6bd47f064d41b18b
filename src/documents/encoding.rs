//! The formats and compression in which a document is served.

use crate::model::digest::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Json,
    IndentedJson,
    Yaml,
    Protobuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub format: Format,
    pub gzip: bool,
}

impl Encoding {
    /// Returns the ETag of a document with this digest in this encoding.
    pub fn tag(self, digest: Digest) -> Digest {
        digest.labelled(&[self.format as u8, u8::from(self.gzip)])
    }
}
