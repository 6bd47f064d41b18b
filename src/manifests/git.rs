//! The manifests at a path of a commit, read with the user's `git`.

use std::collections::HashSet;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use super::file::is_manifest;
use super::input::{Content, Input, templates_above};
use crate::util::text;

const LINK: &str = "120000 ";
const LINKED_FOLDER: &str = "it is a link to a folder, which is not followed in git: name its target instead";

/// `path` is taken from the current folder, as a path on disk would be.
pub fn in_git(reference: &str, path: &str) -> anyhow::Result<Vec<Input>> {
    let tree = git(&["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{tree}}")], Stdio::null());
    let tree = String::from_utf8(tree.with_context(|| format!("git does not know {reference:?}"))?)?;
    let path = if path.is_empty() { "." } else { path };
    let list = |options: &[&str]| -> anyhow::Result<Vec<String>> {
        let command = [&["--literal-pathspecs", "ls-tree", "-r", "-z"], options, &[tree.trim(), "--", path]];
        let listing = git(&command.concat(), Stdio::null())?;
        Ok(String::from_utf8_lossy(&listing).split_terminator('\0').map(str::to_owned).collect())
    };
    let [files, entries] = [list(&["--name-only"])?, list(&["--full-name"])?];
    ensure!(!files.is_empty(), "there is no {path} in {reference}");

    let start = std::path::absolute(path)?;
    let known: HashSet<&Path> = files.iter().map(Path::new).collect();
    let mut inputs = Vec::new();
    let mut requests = tempfile::tempfile()?;
    for (file, entry) in files.iter().zip(entries).filter(|(file, _)| !file.contains('\n')) {
        let from_top = entry.split_once('\t').unwrap_or_default().1;
        let depth = parts_of(&std::path::absolute(file)?).saturating_sub(parts_of(&start));
        let is_hidden = file.rsplit('/').take(depth).any(|part| part.starts_with('.'));
        if depth == 0 || ((is_manifest(Path::new(file)) || entry.starts_with(LINK)) && !is_hidden) {
            writeln!(requests, "{}:{from_top}", tree.trim())?;
            let name = PathBuf::from(format!("git:{reference}:./{file}"));
            let templates = templates_above(Path::new(file), |chart| known.contains(chart));
            inputs.push(Input { name: name.into(), depth, content: Content::Folder, templates });
        }
    }
    requests.rewind()?;
    let answers = git(&["cat-file", "--batch", "--follow-symlinks"], requests.into())?;
    let mut rest = answers.as_slice();
    for input in &mut inputs {
        input.content = next_answer(&mut rest).context("git's answer cannot be read")?;
    }
    let is_linked_folder =
        |input: &Input| matches!(&input.content, Content::Unreadable(cause) if cause == LINKED_FOLDER);
    inputs.retain(|input| input.depth == 0 || is_manifest(&input.name) || is_linked_folder(input));
    Ok(inputs)
}

/// How deep an absolute path is, once each `..` is taken back.
fn parts_of(path: &Path) -> usize {
    path.iter().fold(0, |depth, part| if part == ".." { depth.saturating_sub(1) } else { depth + 1 })
}

/// A line that ends in a size, and that many bytes; or a line that says `missing`.
fn next_answer(rest: &mut &[u8]) -> Option<Content> {
    let (head, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
    let head = str::from_utf8(head).ok()?.trim_end();
    *rest = after;
    if let Ok(size) = head.rsplit(' ').next()?.parse() {
        *rest = after.get(size + 1..)?;
        if head.contains(" blob ") {
            return Some(Content::Bytes(after[..size].into()));
        }
        if head.contains(" tree ") {
            return Some(Content::Unreadable(LINKED_FOLDER.into()));
        }
    }
    Some(Content::Unreadable("it is no file of this repository".into()))
}

fn git(arguments: &[&str], input: Stdio) -> anyhow::Result<Vec<u8>> {
    let output = Command::new("git").args(arguments).stdin(input).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", text::excerpt(&String::from_utf8_lossy(&output.stderr)));
    Ok(output.stdout)
}
