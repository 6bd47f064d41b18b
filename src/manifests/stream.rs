//! Parses inputs of any size on all cores, with only one batch of pieces in memory.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::input::Input;
use super::parse::{BooleanKeys, Item, parse};
use super::pieces::{Piece, Pieces};

pub const MAX_PIPE_BYTES: u64 = 4 << 30;
const BATCH_BYTES_PER_CORE: usize = 256 << 10;
/// A smaller piece counts as this much of a batch.
const MIN_PIECE_WEIGHT: usize = 512;

/// One piece of an input, or the error that ended it.
pub struct Part {
    pub input: Input,
    pub piece: io::Result<Piece>,
}

impl Part {
    pub fn contains(&self, text: &str) -> bool {
        self.piece.as_ref().is_ok_and(|piece| piece.text.contains(text))
    }

    /// The `templates` folder, if this is a Helm template and so not what a server would get.
    pub fn template_folder(&self) -> Option<Arc<Path>> {
        self.input.templates.clone().filter(|_| self.contains("{{"))
    }

    pub fn parse(&self, sink: &mut dyn FnMut(usize, Item)) {
        if let Ok(piece) = &self.piece {
            parse(&self.input.name, &piece.text, piece.lines_before, BooleanKeys::AsKubectl, sink);
        }
    }
}

/// Runs `work` on the parts in parallel, and gives its results to `finish` in the order of the input.
pub fn map_in_order<T: Send>(
    files: impl Iterator<Item = Input> + Send,
    work: impl Fn(Part) -> T + Sync,
    mut finish: impl FnMut(T) -> anyhow::Result<()> + Send,
) -> anyhow::Result<()> {
    let mut parts = files.flat_map(parts_of);
    let mut batch = Vec::new();
    let mut results = Vec::new();
    loop {
        let finish_and_read = || results.into_iter().try_for_each(&mut finish).map(|()| next_batch(&mut parts));
        let (next, new_results) =
            rayon::join(finish_and_read, || batch.into_par_iter().with_max_len(1).map(&work).collect::<Vec<T>>());
        batch = next?;
        results = new_results;
        if batch.is_empty() && results.is_empty() {
            return Ok(());
        }
    }
}

fn next_batch(parts: &mut impl Iterator<Item = Part>) -> Vec<Part> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    let cores = rayon::current_num_threads();
    while (bytes < BATCH_BYTES_PER_CORE * cores || batch.len() < cores)
        && let Some(part) = parts.next()
    {
        bytes += part.piece.as_ref().map_or(0, |piece| piece.text.len()).max(MIN_PIECE_WEIGHT);
        batch.push(part);
    }
    batch
}

fn parts_of(input: Input) -> impl Iterator<Item = Part> + Send {
    let mut rest = Some(input.open().map(Pieces::new));
    std::iter::from_fn(move || {
        let piece = rest.take()?.and_then(|mut pieces| {
            let piece = pieces.next_piece()?;
            rest = Some(Ok(pieces));
            Ok(piece)
        });
        Some(Part { input: input.clone(), piece: piece.transpose()? })
    })
}
