//! Reads the manifests at a path of a commit, with the user's `git`.

use std::collections::HashSet;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use super::file::is_manifest;
use super::input::{Content, Input, templates_above};
use crate::util::text;

const LINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchPath(pub String, pub PathBuf);

/// `path` is relative to the current folder, as a path on disk would be.
pub fn in_git(reference: &str, path: &str) -> anyhow::Result<Vec<Input>> {
    let here = Repository::Current;
    let tree =
        git(here, &["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{tree}}")], Stdio::null());
    let tree = String::from_utf8(tree.with_context(|| format!("git does not know {reference:?}"))?)?;
    let path = if path.is_empty() { "." } else { path };
    let reader = TreeReader { reference, start_depth: depth_of(Path::new(path))? };
    reader.read(here, Path::new(""), tree.trim(), path)
}

#[derive(Clone, Copy)]
enum Repository<'a> {
    /// The one that git finds from the current folder.
    Current,
    /// A submodule's `.git`, which is a folder or a file that names one.
    Submodule(&'a Path),
}

struct TreeReader<'a> {
    reference: &'a str,
    start_depth: usize,
}

impl TreeReader<'_> {
    /// A submodule that has since been moved or removed is still kept below its parent's `.git/modules`.
    fn read_submodule(
        &self,
        parent: Repository,
        folder: &Path,
        name: &str,
        commit: &str,
    ) -> anyhow::Result<Vec<Input>> {
        self.read(Repository::Submodule(&folder.join(".git")), folder, commit, ".").or_else(|_| {
            let kept = git(parent, &["rev-parse", "--git-path", &format!("modules/{name}")], Stdio::null())?;
            self.read(Repository::Submodule(Path::new(str::from_utf8(&kept)?.trim_end())), folder, commit, ".")
        })
    }

    /// Reads `path` of `tree`. The inputs are named as if they were below `folder`.
    fn read(&self, repository: Repository, folder: &Path, tree: &str, path: &str) -> anyhow::Result<Vec<Input>> {
        let list = |option| -> anyhow::Result<Vec<String>> {
            let command = ["--literal-pathspecs", "ls-tree", "-r", "-z", option, tree, "--", path];
            let listing = git(repository, &command, Stdio::null())?;
            Ok(String::from_utf8_lossy(&listing).split_terminator('\0').map(str::to_owned).collect())
        };
        let files = Vec::from_iter(list("--name-only")?.into_iter().map(|file| folder.join(file)));
        ensure!(!files.is_empty(), NoSuchPath(format!("there is no {path} in {}", self.reference), path.into()));

        let known: HashSet<&Path> = files.iter().map(PathBuf::as_path).collect();
        let (mut inputs, mut requested) = (Vec::new(), Vec::new());
        let mut requests = tempfile::tempfile()?;
        for (file, entry) in files.iter().zip(list("--full-name")?) {
            let (mode, rest) = entry.split_once(' ').unwrap_or_default();
            let (type_and_id, full_name) = rest.split_once('\t').unwrap_or_default();
            let id = type_and_id.rsplit(' ').next().unwrap_or_default();
            let depth = depth_of(file)?.saturating_sub(self.start_depth);
            let input = |content| Input {
                name: PathBuf::from(format!("git:{}:./{}", self.reference, file.display())).into(),
                depth,
                content,
                templates: templates_above(file, |chart| known.contains(chart)),
            };
            let unreadable = |cause: &str| input(Content::Unreadable(cause.into()));
            let request = match mode {
                _ if file.iter().rev().take(depth).any(|part| part.as_encoded_bytes().starts_with(b".")) => continue,
                SUBMODULE_MODE => {
                    let cause =
                        format!("it is a submodule whose commit {id} is missing: run `git submodule update --init`");
                    inputs.extend(
                        self.read_submodule(repository, file, full_name, id)
                            .unwrap_or_else(|_| vec![unreadable(&cause)]),
                    );
                    continue;
                }
                LINK_MODE if full_name.contains('\n') => {
                    inputs.push(unreadable("git cannot follow a link with a newline in its name"));
                    continue;
                }
                LINK_MODE => format!("{tree}:{full_name}"),
                _ if depth == 0 || is_manifest(file) => id.to_owned(),
                _ => continue,
            };
            writeln!(requests, "{request}")?;
            requested.push(input(Content::Folder));
        }
        requests.rewind()?;
        let output = git(repository, &["cat-file", "--batch", "--follow-symlinks"], requests.into())?;
        let mut rest = output.as_slice();
        for input in requested {
            let content = match next_object(&mut rest).context("git's output cannot be read")? {
                GitObject::Tree => Content::Unreadable(
                    "it is a link to a folder, which is not followed in git: name its target instead".into(),
                ),
                _ if input.depth > 0 && !is_manifest(&input.name) => continue,
                GitObject::Blob(bytes) => Content::Bytes(bytes.into()),
                GitObject::Missing => Content::Unreadable("it is not a file of this repository".into()),
            };
            inputs.push(Input { content, ..input });
        }
        inputs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(inputs)
    }
}

/// The number of components of the absolute path, with each `..` resolved.
fn depth_of(path: &Path) -> std::io::Result<usize> {
    let step = |depth: usize, part| if part == ".." { depth.saturating_sub(1) } else { depth + 1 };
    Ok(std::path::absolute(path)?.iter().fold(0, step))
}

enum GitObject<'a> {
    Blob(&'a [u8]),
    Tree,
    Missing,
}

/// `cat-file --batch` prints a line that ends in a size and then that many bytes, or a line that ends in `missing`.
fn next_object<'a>(rest: &mut &'a [u8]) -> Option<GitObject<'a>> {
    let (head, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
    let head = str::from_utf8(head).ok()?.trim_end();
    *rest = after;
    let Ok(size) = head.rsplit(' ').next()?.parse() else { return Some(GitObject::Missing) };
    *rest = after.get(size + 1..)?;
    Some(match head.split(' ').nth(1)? {
        "blob" => GitObject::Blob(&after[..size]),
        "tree" => GitObject::Tree,
        _ => GitObject::Missing,
    })
}

fn git(repository: Repository, arguments: &[&str], input: Stdio) -> anyhow::Result<Vec<u8>> {
    let mut command = Command::new("git");
    if let Repository::Submodule(git_dir) = repository {
        // In a hook, the variables name the parent repository.
        command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", ".").env_remove("GIT_COMMON_DIR");
    }
    let output = command.args(arguments).stdin(input).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", text::excerpt(&String::from_utf8_lossy(&output.stderr)));
    Ok(output.stdout)
}
