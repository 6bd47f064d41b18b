//! Finds the end of a JSON array that arrives in chunks, and counts its objects.
//!
//! It scans every byte of a merged list, so it loads 64 bytes at a time and visits only the brackets.

use wide::u8x16;

const BLOCK: usize = 64;
/// Setting this bit turns `[` into `{` and `]` into `}`, so one comparison finds both.
const BRACKET_TO_BRACE: u8 = 0x20;

/// Scanning starts just after the array's opening bracket.
#[derive(Default)]
pub struct ArrayScanner {
    /// How many of the array's elements have started, counting only objects and arrays.
    pub count: usize,
    /// The nesting depth inside the array.
    depth: usize,
    is_in_string: bool,
    /// The last byte was a backslash that escapes the next.
    is_escaping: bool,
}

/// One bit for each byte of a block. The lowest bit is the first byte.
#[derive(Default)]
struct BlockMasks {
    quotes: u64,
    backslashes: u64,
    openers: u64,
    closers: u64,
}

impl BlockMasks {
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut masks = Self::default();
        for (index, part) in block.as_chunks::<16>().0.iter().enumerate() {
            let bytes = u8x16::from_array(*part);
            let braces = bytes | u8x16::splat(BRACKET_TO_BRACE);
            let equal = |bytes: u8x16, byte| u64::from(bytes.simd_eq(u8x16::splat(byte)).to_bitmask()) << (index * 16);
            masks.quotes |= equal(bytes, b'"');
            masks.backslashes |= equal(bytes, b'\\');
            masks.openers |= equal(braces, b'{');
            masks.closers |= equal(braces, b'}');
        }
        masks
    }
}

impl ArrayScanner {
    /// The position of the array's closing bracket, if it is in `chunk`.
    pub fn scan(&mut self, chunk: &[u8]) -> Option<usize> {
        let (blocks, rest) = chunk.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(end) = self.scan_block(block) {
                return Some(index * BLOCK + end);
            }
        }
        Some(blocks.len() * BLOCK + self.scan_bytes(rest)?)
    }

    /// Scans a whole JSON object byte by byte. Returns true if `byte` opens an array that is one of its members.
    pub fn opens_member_array(&mut self, byte: u8) -> bool {
        self.scan_bytes(&[byte]);
        byte == b'[' && !self.is_in_string && self.depth == 2
    }

    fn scan_block(&mut self, block: &[u8; BLOCK]) -> Option<usize> {
        let masks = BlockMasks::of(block);
        let quotes = masks.quotes & !self.escaped(masks.backslashes);
        let in_string = if self.is_in_string { !running_parity(quotes) } else { running_parity(quotes) };
        self.is_in_string = in_string >> (BLOCK - 1) == 1;
        let mut brackets = (masks.openers | masks.closers) & !in_string;
        while brackets != 0 {
            let position = brackets.trailing_zeros();
            let opens = masks.openers >> position & 1 == 1;
            if self.visit_bracket(opens) {
                return Some(position as usize);
            }
            brackets &= brackets - 1;
        }
        None
    }

    /// The bytes of a block that a backslash escapes.
    fn escaped(&mut self, backslashes: u64) -> u64 {
        let mut escaped = u64::from(self.is_escaping);
        let mut escaping = backslashes & !escaped;
        self.is_escaping = false;
        while escaping != 0 {
            let first = escaping & escaping.wrapping_neg();
            let next_byte = first << 1;
            escaped |= next_byte;
            self.is_escaping = next_byte == 0;
            escaping &= !(first | next_byte);
        }
        escaped
    }

    fn scan_bytes(&mut self, bytes: &[u8]) -> Option<usize> {
        for (position, byte) in bytes.iter().enumerate() {
            let is_escaped = std::mem::take(&mut self.is_escaping);
            let is_bracket = !self.is_in_string && matches!(byte, b'{' | b'[' | b'}' | b']');
            if is_bracket && self.visit_bracket(matches!(byte, b'{' | b'[')) {
                return Some(position);
            }
            self.is_escaping = *byte == b'\\' && !is_escaped;
            self.is_in_string ^= *byte == b'"' && !is_escaped;
        }
        None
    }

    /// Updates the depth and the count. Returns true if the bracket closes the array.
    fn visit_bracket(&mut self, opens: bool) -> bool {
        if self.depth == 0 {
            if !opens {
                return true;
            }
            self.count += 1;
        }
        self.depth = if opens { self.depth + 1 } else { self.depth - 1 };
        false
    }
}

/// Each bit tells whether an odd number of bits is set up to and including its own.
fn running_parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_scan_matches_byte_scan() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let alphabet = random.choice([&br#"{{[}]"\"#[..], br#"{{{["\\\\\}a"#, b"{{}\";=\x1b\x1d\xfb\xdd"]).unwrap();
            let bytes: Vec<u8> = (0..random.usize(..400)).map(|_| *random.choice(alphabet).unwrap()).collect();
            let mut plain = ArrayScanner::default();
            let mut fast = ArrayScanner::default();
            let (first, second) = bytes.split_at(random.usize(..=bytes.len()));
            let end = fast.scan(first).or_else(|| Some(first.len() + fast.scan(second)?));
            assert_eq!((end, fast.count), (plain.scan_bytes(&bytes), plain.count), "{}", bytes.escape_ascii());
        }
    }
}
