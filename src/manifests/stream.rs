//! Works through the objects' files on all cores, with only a batch of them in memory.

use std::io;

use rayon::prelude::*;

use crate::manifests::input::{Content, Given, Input};
use crate::manifests::pieces::{Piece, Pieces};

/// For each core.
const BYTES_OF_A_BATCH: usize = 256 << 10;
const LEAST_BYTES_OF_A_PIECE: usize = 512;

pub struct Part {
    pub input: Input,
    pub piece: io::Result<Piece>,
}

/// `finish` gets the results in the order of the input.
pub fn map_in_order<T: Send>(
    given: &[Given],
    work: impl Fn(Part) -> T + Sync,
    mut finish: impl FnMut(T) -> anyhow::Result<()> + Send,
) -> anyhow::Result<()> {
    // These are YAML too, but a tool's and not the server's.
    let is_of_a_tool = |input: &Input| input.depth > 0 && (input.is_kustomization() || input.has_name(&["Chart.yaml"]));
    let files = given
        .iter()
        .flat_map(Given::inputs)
        .filter(|input| !matches!(input.content, Content::Folder) && !is_of_a_tool(input));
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
    while (bytes < BYTES_OF_A_BATCH * cores || batch.len() < cores)
        && let Some(part) = parts.next()
    {
        bytes += part.piece.as_ref().map_or(0, |piece| piece.text.len()).max(LEAST_BYTES_OF_A_PIECE);
        batch.push(part);
    }
    batch
}

/// An error is an input's last part.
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
