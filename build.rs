//! Digests the source and the lock file, so that every ETag moves when the program does.

use std::{fs, io, path::Path};

fn digest(path: &Path, hasher: &mut blake3::Hasher) -> io::Result<()> {
    if path.is_file() {
        hasher.update(&fs::read(path)?);
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| digest(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for input in ["src", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
        digest(Path::new(input), &mut hasher)?;
    }
    println!("cargo::rerun-if-changed=config/demo");
    println!("cargo::rustc-env=SPECGATE_SOURCE_DIGEST={}", hasher.finalize());
    Ok(())
}
