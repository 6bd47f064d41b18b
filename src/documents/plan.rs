//! How one document is put together from fragments. A plan holds none of them, so it pins nothing.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::cache::{Cache, Key};
use super::fragment::{Fragment, Section};
use super::splice::{Chunks, Measure, Splicer, Tally};
use crate::openapi::protobuf;
use crate::util::budget::Owner;

/// What a document's fragments are compiled from, by their number.
pub trait Parts: Send + Sync {
    fn count(&self) -> usize;
    fn key(&self, number: usize) -> Key;
    fn compile(&self, number: usize) -> io::Result<Fragment>;

    /// The bytes that it holds and shares with nothing.
    fn size(&self) -> usize {
        0
    }
}

pub struct Plan {
    pub cache: Arc<Cache<Fragment>>,
    pub parts: Arc<dyn Parts>,
    pub layout: Layout,
}

pub struct Layout {
    pub lists: Vec<List>,
    pub end: &'static [u8],
    /// The pieces are deflate blocks.
    pub gzip: bool,
}

/// One section of each of some fragments.
pub struct List {
    pub opening: Opening,
    pub section: Section,
    pub numbers: Range<usize>,
}

pub enum Opening {
    Text(Cow<'static, [u8]>),
    /// The list is a protobuf message, nested in these fields. They say its length.
    Fields(&'static [u32]),
}

impl Opening {
    pub const NOTHING: Self = Self::text(b"");

    pub const fn text(text: &'static [u8]) -> Self {
        Self::Text(Cow::Borrowed(text))
    }
}

/// The measures of one fragment's pieces, by [`Section`].
pub type Measures = [Measure; 3];

pub fn measure(fragment: &Fragment) -> Measures {
    fragment.0.each_ref().map(|piece| piece.measure)
}

impl Plan {
    pub fn new(cache: &Arc<Cache<Fragment>>, layout: Layout, parts: impl Parts + 'static) -> Self {
        Self { cache: cache.clone(), parts: Arc::new(parts), layout }
    }

    pub async fn fragment(&self, number: usize, owner: Owner) -> io::Result<Arc<Fragment>> {
        let parts = self.parts.clone();
        self.cache.get_or_build(self.parts.key(number), owner, move || parts.compile(number)).await
    }

    /// `None` unless all are there.
    pub fn cached_fragments(&self) -> Option<Vec<Arc<Fragment>>> {
        let mut fragments = Vec::with_capacity(self.parts.count());
        for number in 0..self.parts.count() {
            fragments.push(self.cache.get(&self.parts.key(number))?);
        }
        Some(fragments)
    }
}

impl List {
    /// `measure_of` is asked only for protobuf.
    pub fn opening(&self, measure_of: impl Fn(usize) -> Measures) -> Cow<'_, [u8]> {
        match &self.opening {
            Opening::Text(text) => Cow::Borrowed(text),
            Opening::Fields(fields) => {
                let lengths =
                    self.numbers.clone().map(|number| measure_of(number)[self.section as usize].plain_length());
                protobuf::headers(fields, lengths.sum()).into()
            }
        }
    }
}

impl Layout {
    /// Whether nothing can be written until every fragment has been measured.
    pub fn needs_measures(&self) -> bool {
        self.lists.iter().any(|list| matches!(list.opening, Opening::Fields(_)))
    }

    pub fn splice(&self, fragments: &[Arc<Fragment>]) -> Chunks {
        let mut body = Splicer::new(self.gzip);
        for list in &self.lists {
            body.glue(&list.opening(|number| measure(&fragments[number])));
            body.list(fragments[list.numbers.clone()].iter().map(|fragment| fragment.piece(list.section)));
        }
        body.glue(self.end);
        body.finish()
    }

    /// After this, it needs no measures.
    pub fn settle_openings(&mut self, measures: &[Measures]) {
        for list in &mut self.lists {
            list.opening = Opening::Text(list.opening(|number| measures[number]).into_owned().into());
        }
    }

    /// Of what [`Layout::splice`] would give.
    pub fn length(&self, measures: &[Measures]) -> usize {
        let mut glue = Vec::new();
        let mut tally = Tally::start(self.gzip, &mut glue);
        let mut length = 0;
        for list in &self.lists {
            tally.glue(&list.opening(|number| measures[number]), &mut glue);
            for measures in &measures[list.numbers.clone()] {
                length += tally.piece(&measures[list.section as usize]).len();
            }
        }
        tally.glue(self.end, &mut glue);
        tally.finish(&mut glue);
        length + glue.len()
    }
}
