//! A fragment is one cached part of a document, in one encoding. Fragments join without copying or recompressing.
//!
//! Each piece is a run of raw deflate blocks that ends on a byte boundary and refers to nothing
//! before it, so runs can follow each other in any order. Their CRCs combine arithmetically.

use std::io::{self, Write};
use std::ops::Range;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde_json::Value;
use zlib_rs::crc32::{crc32, crc32_combine_gen, crc32_combine_op};

use crate::model::digest::Digest;
use crate::openapi::json;

const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const FINAL_EMPTY_BLOCK: [u8; 2] = [3, 0];

/// The lists that a document is made of.
#[derive(Clone, Copy)]
pub enum Section {
    /// Everything other than paths and definitions. Only one fragment of a document has it.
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

    pub fn info(&self) -> FragmentInfo {
        self.0.each_ref().map(|piece| piece.info)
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

/// The CRC and length of some uncompressed bytes, for the gzip trailer.
#[derive(Clone, Copy, Default)]
pub struct Checksum {
    crc: u32,
    pub length: usize,
    /// The operator that advances another CRC over `length` bytes.
    shift: u32,
}

impl Checksum {
    fn of(separator: &[u8], plain: &[u8]) -> Self {
        let length = separator.len() + plain.len();
        Self { crc: crc32(crc32(0, separator), plain), length, shift: crc32_combine_gen(length as u64) }
    }
}

/// Some entries of a list, preceded by a separator that is skipped if the piece comes first.
#[derive(Clone, Default)]
pub struct Piece {
    pub bytes: Bytes,
    pub info: PieceInfo,
}

/// The size and checksums of a piece.
#[derive(Clone, Copy, Default)]
pub struct PieceInfo {
    size: usize,
    separator_length: usize,
    pub alone: Checksum,
    with_separator: Checksum,
}

/// One for each [`Section`].
pub type FragmentInfo = [PieceInfo; 3];

impl Piece {
    pub fn new(separator: &[u8], plain: &[u8], gzip: bool) -> io::Result<Self> {
        let mut bytes = Vec::new();
        literal(separator, gzip, &mut bytes);
        let separator_length = bytes.len();
        if gzip {
            // A fresh compressor has no history to refer back to, and a flush leaves the stream open.
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(plain)?;
            encoder.flush()?;
            bytes.extend_from_slice(encoder.get_ref());
        } else {
            bytes.extend_from_slice(plain);
        }
        let alone = Checksum::of(&[], plain);
        let with_separator = if separator.is_empty() { alone } else { Checksum::of(separator, plain) };
        let info = PieceInfo { size: bytes.len(), separator_length, alone, with_separator };
        Ok(Self { bytes: bytes.into_boxed_slice().into(), info })
    }
}

/// Appends bytes unchanged, or for gzip as stored deflate blocks.
fn literal(plain: &[u8], gzip: bool, out: &mut Vec<u8>) {
    for block in plain.chunks(usize::from(u16::MAX)) {
        if gzip {
            let length = block.len() as u16;
            out.push(0);
            out.extend([length.to_le_bytes(), (!length).to_le_bytes()].as_flattened());
        }
        out.extend_from_slice(block);
    }
}

/// Tracks separators and the gzip checksum while a body is written.
pub struct BodyState {
    gzip: bool,
    crc: u32,
    plain_length: usize,
    is_list_empty: bool,
}

impl BodyState {
    pub fn start(gzip: bool, out: &mut Vec<u8>) -> Self {
        if gzip {
            out.extend(GZIP_HEADER);
        }
        Self { gzip, crc: 0, plain_length: 0, is_list_empty: true }
    }

    /// Writes the text that stands between two lists.
    pub fn delimiter(&mut self, plain: &[u8], out: &mut Vec<u8>) {
        literal(plain, self.gzip, out);
        self.crc = crc32(self.crc, plain);
        self.plain_length += plain.len();
        self.is_list_empty = true;
    }

    /// Accounts for the next piece, and returns the range of its bytes to write.
    pub fn piece(&mut self, info: &PieceInfo) -> Range<usize> {
        if info.alone.length == 0 {
            return 0..0;
        }
        let is_first = std::mem::replace(&mut self.is_list_empty, false);
        let checksum = if is_first { info.alone } else { info.with_separator };
        if self.gzip {
            self.crc = crc32_combine_op(self.crc, checksum.crc, checksum.shift);
            self.plain_length += checksum.length;
        }
        let start = if is_first { info.separator_length } else { 0 };
        start..info.size
    }

    pub fn finish(&mut self, end: &[u8], out: &mut Vec<u8>) {
        self.delimiter(end, out);
        if self.gzip {
            out.extend(FINAL_EMPTY_BLOCK);
            out.extend([self.crc.to_le_bytes(), (self.plain_length as u32).to_le_bytes()].as_flattened());
        }
    }
}
