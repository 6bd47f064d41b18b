//! A plan says how to assemble a document from fragments. It holds no fragment, so the cache can evict any.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::cache::{Cache, Key};
use super::fragment::{BodyState, Fragment, FragmentInfo, Section};
use crate::openapi::protobuf;
use crate::util::budget::Owner;

/// Shorter pieces are copied into one buffer, because a write or a frame for each would cost more.
const MIN_CHUNK_BYTES: usize = 2048;

/// The inputs of a document's fragments, which are numbered from 0.
pub trait Parts: Send + Sync {
    fn layout(&self) -> io::Result<Layout>;
    fn key(&self, number: usize) -> Key;
    fn compile(&self, number: usize) -> io::Result<Fragment>;

    /// Returns the bytes of memory that only this value holds.
    fn size(&self) -> usize {
        0
    }
}

pub struct Plan {
    pub cache: Arc<Cache<Fragment>>,
    pub parts: Arc<dyn Parts>,
    pub layout: Layout,
    /// The number of fragments.
    pub count: usize,
}

pub struct Layout {
    pub lists: Vec<List>,
    pub end: &'static [u8],
    /// The pieces are deflate blocks.
    pub gzip: bool,
}

/// One section from each fragment in a range.
pub struct List {
    pub prefix: Prefix,
    pub section: Section,
    pub numbers: Range<usize>,
}

pub enum Prefix {
    Text(Cow<'static, [u8]>),
    /// The list is a protobuf message nested in these fields, whose headers need its length.
    Fields(&'static [u32]),
}

impl Prefix {
    pub const NOTHING: Self = Self::text(b"");

    pub const fn text(text: &'static [u8]) -> Self {
        Self::Text(Cow::Borrowed(text))
    }
}

impl Plan {
    pub fn new(cache: &Arc<Cache<Fragment>>, parts: impl Parts + 'static) -> io::Result<Self> {
        let layout = parts.layout()?;
        let count = layout.lists.iter().map(|list| list.numbers.end).max().unwrap_or(0);
        Ok(Self { cache: cache.clone(), parts: Arc::new(parts), layout, count })
    }

    pub async fn fragment(&self, number: usize, owner: Owner) -> io::Result<Arc<Fragment>> {
        let parts = self.parts.clone();
        self.cache.get_or_build(self.parts.key(number), owner, move || parts.compile(number)).await
    }

    /// Returns `None` unless every fragment is cached.
    pub fn cached_fragments(&self) -> Option<Vec<Arc<Fragment>>> {
        let mut fragments = Vec::with_capacity(self.count);
        for number in 0..self.count {
            fragments.push(self.cache.get(&self.parts.key(number))?);
        }
        Some(fragments)
    }
}

impl List {
    /// Calls `info_of` only for protobuf.
    pub fn prefix(&self, info_of: impl Fn(usize) -> FragmentInfo) -> Cow<'_, [u8]> {
        match &self.prefix {
            Prefix::Text(text) => Cow::Borrowed(text),
            Prefix::Fields(fields) => {
                let lengths = self.numbers.clone().map(|number| info_of(number)[self.section as usize].alone.length);
                protobuf::headers(fields, lengths.sum()).into()
            }
        }
    }
}

impl Layout {
    /// One section of `count` fragments, with nothing around them.
    pub fn concatenation(section: Section, count: usize, gzip: bool) -> Self {
        Self { lists: vec![List { prefix: Prefix::NOTHING, section, numbers: 0..count }], end: b"", gzip }
    }

    /// Whether every fragment's size must be known before anything can be written.
    pub fn needs_sizes(&self) -> bool {
        self.lists.iter().any(|list| matches!(list.prefix, Prefix::Fields(_)))
    }

    /// Returns the body as a list of chunks, none of them empty.
    pub fn splice(&self, fragments: &[Arc<Fragment>]) -> Vec<Bytes> {
        let mut chunks = Vec::new();
        let mut buffer = Vec::new();
        let mut state = BodyState::start(self.gzip, &mut buffer);
        let take = |buffer: &mut Vec<u8>| (!buffer.is_empty()).then(|| Bytes::from(std::mem::take(buffer)));
        for list in &self.lists {
            state.delimiter(&list.prefix(|number| fragments[number].info()), &mut buffer);
            for piece in fragments[list.numbers.clone()].iter().map(|fragment| fragment.piece(list.section)) {
                let range = state.piece(&piece.info);
                if range.len() < MIN_CHUNK_BYTES {
                    buffer.extend_from_slice(&piece.bytes[range]);
                } else {
                    chunks.extend(take(&mut buffer));
                    chunks.push(piece.bytes.slice(range));
                }
            }
        }
        state.finish(self.end, &mut buffer);
        chunks.extend(take(&mut buffer));
        chunks
    }

    /// Fixes the protobuf headers, so that writing no longer needs the sizes, and returns the body's length.
    pub fn resolve_length(&mut self, infos: &[FragmentInfo]) -> usize {
        let mut delimiters = Vec::new();
        let mut state = BodyState::start(self.gzip, &mut delimiters);
        let mut length = 0;
        for list in &mut self.lists {
            let prefix = list.prefix(|number| infos[number]).into_owned();
            state.delimiter(&prefix, &mut delimiters);
            list.prefix = Prefix::Text(prefix.into());
            for info in &infos[list.numbers.clone()] {
                length += state.piece(&info[list.section as usize]).len();
            }
        }
        state.finish(self.end, &mut delimiters);
        length + delimiters.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::documents::fragment::Piece;
    use std::io::Read;

    #[test]
    fn spliced_gzip_inflates_to_the_joined_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let mut text = |most: usize| -> Vec<u8> {
                let length = random.usize(..most) * random.usize(..2);
                (0..length).map(|_| random.u8(b'a'..b'f')).collect()
            };
            let delimiter = text(70_000);
            let entries: Vec<Vec<u8>> = [10, 40_000, 100, 3_000, 9_000].map(&mut text).into();
            let filled: Vec<&[u8]> = entries.iter().map(Vec::as_slice).filter(|entry| !entry.is_empty()).collect();
            for gzip in [false, true] {
                let fragment =
                    |entry: &Vec<u8>| Fragment::with_only(Section::Head, Piece::new(b",", entry, gzip).unwrap());
                let fragments = Vec::from_iter(entries.iter().map(fragment).map(Arc::new));
                let mut layout = Layout::concatenation(Section::Head, fragments.len(), gzip);
                layout.lists[0].prefix = Prefix::Text(delimiter.clone().into());
                let mut body = layout.splice(&fragments).concat();
                assert_eq!(body.len(), layout.resolve_length(&Vec::from_iter(fragments.iter().map(|one| one.info()))));
                if gzip {
                    flate2::read::GzDecoder::new(&std::mem::take(&mut body)[..]).read_to_end(&mut body).unwrap();
                }
                assert!(body == [delimiter.clone(), filled.join(&b',')].concat());
            }
        }
    }
}
