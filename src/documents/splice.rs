//! Joins separately compiled pieces into one body, gzipped or not, without copying or compressing them.
//!
//! Each piece is a run of raw deflate blocks that ends on a byte boundary and refers to nothing
//! before it, so runs can follow each other in any order. Their CRCs combine arithmetically.

use std::io::{self, Write};
use std::ops::Range;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use zlib_rs::crc32::{crc32, crc32_combine_gen, crc32_combine_op};

/// A piece shorter than this is copied to its neighbours: a write or a frame of its own costs more.
const JOIN_BELOW: usize = 2048;
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const FINAL_EMPTY_BLOCK: [u8; 2] = [3, 0];

/// What a gzip trailer needs to know of some plain bytes.
#[derive(Clone, Copy, Default)]
struct Checksum {
    crc: u32,
    length: usize,
    /// Advances another CRC over `length` bytes.
    shift: u32,
}

impl Checksum {
    fn of(separator: &[u8], plain: &[u8]) -> Self {
        let length = separator.len() + plain.len();
        Self { crc: crc32(crc32(0, separator), plain), length, shift: crc32_combine_gen(length as u64) }
    }
}

/// Some entries of a list, stored behind the separator that all but the first piece need.
#[derive(Clone, Default)]
pub struct Piece {
    pub bytes: Bytes,
    pub measure: Measure,
}

/// All that is needed of a piece but its bytes.
#[derive(Clone, Copy, Default)]
pub struct Measure {
    size: usize,
    separator_length: usize,
    alone: Checksum,
    with_separator: Checksum,
}

impl Measure {
    pub fn plain_length(&self) -> usize {
        self.alone.length
    }
}

impl Piece {
    /// For a body that is not gzipped here, whatever its bytes are.
    pub fn opaque(bytes: Bytes) -> Self {
        let alone = Checksum { length: bytes.len(), ..Checksum::default() };
        Self { measure: Measure { size: bytes.len(), separator_length: 0, alone, with_separator: alone }, bytes }
    }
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
        let with_separator = Checksum::of(separator, plain);
        let measure = Measure { size: bytes.len(), separator_length, alone, with_separator };
        Ok(Self { bytes: bytes.into_boxed_slice().into(), measure })
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

/// Appends bytes as they are, or as uncompressed deflate blocks.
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

/// A body, in the parts in which it is written.
#[derive(Default)]
pub struct Chunks {
    pub parts: Vec<Bytes>,
    pub length: usize,
}

/// Keeps track of separators and of gzip's checksum while a body is written.
pub struct Tally {
    gzip: bool,
    crc: u32,
    plain_length: usize,
    is_list_empty: bool,
}

impl Tally {
    pub fn start(gzip: bool, out: &mut Vec<u8>) -> Self {
        if gzip {
            out.extend(GZIP_HEADER);
        }
        Self { gzip, crc: 0, plain_length: 0, is_list_empty: true }
    }

    /// A few bytes between lists.
    pub fn glue(&mut self, plain: &[u8], out: &mut Vec<u8>) {
        literal(plain, self.gzip, out);
        self.crc = crc32(self.crc, plain);
        self.plain_length += plain.len();
        self.is_list_empty = true;
    }

    /// Which of the piece's bytes come next.
    pub fn piece(&mut self, measure: &Measure) -> Range<usize> {
        if measure.alone.length == 0 {
            return 0..0;
        }
        let is_first = std::mem::replace(&mut self.is_list_empty, false);
        let checksum = if is_first { measure.alone } else { measure.with_separator };
        if self.gzip {
            self.crc = crc32_combine_op(self.crc, checksum.crc, checksum.shift);
            self.plain_length += checksum.length;
        }
        let start = if is_first { measure.separator_length } else { 0 };
        start..measure.size
    }

    pub fn finish(&self, out: &mut Vec<u8>) {
        if self.gzip {
            out.extend(FINAL_EMPTY_BLOCK);
            out.extend([self.crc.to_le_bytes(), (self.plain_length as u32).to_le_bytes()].as_flattened());
        }
    }
}

pub struct Splicer {
    tally: Tally,
    chunks: Chunks,
    joined: Vec<u8>,
}

impl Splicer {
    pub fn new(gzip: bool) -> Self {
        let mut joined = Vec::new();
        Self { tally: Tally::start(gzip, &mut joined), chunks: Chunks::default(), joined }
    }

    pub fn glue(&mut self, plain: &[u8]) {
        self.tally.glue(plain, &mut self.joined);
    }

    /// The pieces of one list, with separators between them.
    pub fn list<'a>(&mut self, pieces: impl IntoIterator<Item = &'a Piece>) {
        for piece in pieces {
            let range = self.tally.piece(&piece.measure);
            if range.len() < JOIN_BELOW {
                self.joined.extend_from_slice(&piece.bytes[range]);
            } else {
                self.end_joined();
                self.push(piece.bytes.slice(range));
            }
        }
    }

    pub fn finish(mut self) -> Chunks {
        self.tally.finish(&mut self.joined);
        self.end_joined();
        self.chunks
    }

    fn end_joined(&mut self) {
        if !self.joined.is_empty() {
            let joined = std::mem::take(&mut self.joined);
            self.push(joined.into());
        }
    }

    fn push(&mut self, part: Bytes) {
        self.chunks.length += part.len();
        self.chunks.parts.push(part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;

    #[test]
    fn spliced_gzip_inflates_to_the_joined_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let mut text = |most: usize| -> Vec<u8> {
                let length = random.usize(..most) * random.usize(..2);
                (0..length).map(|_| random.u8(b'a'..b'f')).collect()
            };
            let glue = text(70_000);
            let entries: Vec<Vec<u8>> = [10, 40_000, 100, 3_000, 9_000].map(&mut text).into();
            let filled: Vec<&[u8]> = entries.iter().map(Vec::as_slice).filter(|entry| !entry.is_empty()).collect();
            for gzip in [false, true] {
                let pieces: Vec<Piece> = entries.iter().map(|entry| Piece::new(b",", entry, gzip).unwrap()).collect();
                let mut splicer = Splicer::new(gzip);
                splicer.glue(&glue);
                splicer.list(&pieces);
                let chunks = splicer.finish();
                let mut body = chunks.parts.concat();
                assert_eq!(body.len(), chunks.length);
                if gzip {
                    flate2::read::GzDecoder::new(&std::mem::take(&mut body)[..]).read_to_end(&mut body).unwrap();
                }
                assert!(body == [glue.clone(), filled.join(&b',')].concat());
            }
        }
    }
}
