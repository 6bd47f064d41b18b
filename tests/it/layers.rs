//! The imports keep the order that `docs/architecture.md` gives, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;

use walkdir::WalkDir;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// Such as `["catalog", "read"]`.
type Module = Vec<String>;

/// Each file's module, and the modules that its `use` lines name.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let root = format!("{PROJECT}/src/");
    let mut texts = BTreeMap::new();
    for entry in WalkDir::new(&root) {
        let file = entry.unwrap().path().display().to_string();
        if let Some(name) = file.strip_prefix(&root).unwrap().strip_suffix(".rs") {
            let module: Module = name.trim_end_matches("/mod").split('/').map(str::to_owned).collect();
            texts.insert(module, read_to_string(&file).unwrap());
        }
    }
    let file_of = |mut path: Module| {
        while !path.is_empty() && !texts.contains_key(&path) {
            path.pop();
        }
        path
    };
    let imported = |(module, text): (&Module, &String)| {
        let mut files: BTreeSet<Module> = used_paths(module, text).into_iter().map(file_of).collect();
        files.retain(|file| !file.is_empty() && file != module);
        (module.clone(), files)
    };
    texts.iter().map(imported).collect()
}

/// The paths within the crate that a file's top-level `use` lines name, from the crate's root.
fn used_paths(module: &Module, text: &str) -> Vec<Module> {
    let mut paths = Vec::new();
    for from_use in text.replace("\npub use ", "\nuse ").split("\nuse ").skip(1) {
        let tree: String = from_use.split(';').next().unwrap().split_whitespace().collect();
        let (start, names) = tree.split_once('{').unwrap_or(("", &tree));
        for name in names.trim_end_matches('}').split(',').filter(|name| !name.is_empty()) {
            let mut segments: Module = format!("{start}{name}").split("::").map(str::to_owned).collect();
            let base = match segments.remove(0).as_str() {
                "crate" => &[][..],
                "self" => module,
                "super" => &module[..module.len() - 1],
                _ => continue,
            };
            paths.push([base, &segments].concat());
        }
    }
    paths
}

#[test]
fn a_module_imports_only_from_those_above_it_in_the_architecture_page() {
    let page = read_to_string(format!("{PROJECT}/docs/architecture.md")).unwrap();
    let table = page.split("## Modules").nth(1).unwrap().split("\n## ").next().unwrap();
    let first_cells = table.lines().filter_map(|row| row.split('|').nth(1));
    let order: Vec<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let rank = |module: &Module| {
        let is_its_row = |name: &&str| module.starts_with(&Vec::from_iter(name.split('/').map(str::to_owned)));
        order.iter().position(is_its_row).unwrap_or_else(|| panic!("{module:?} is not on the page"))
    };
    for (module, imported) in imports() {
        if ["lib", "main", "fuzz"].contains(&module[0].as_str()) || imported.is_empty() {
            continue;
        }
        for other in &imported {
            assert!(rank(other) <= rank(&module), "{module:?} imports {other:?}");
        }
    }
}

#[test]
fn every_path_on_the_architecture_page_exists() {
    let page = read_to_string(format!("{PROJECT}/docs/architecture.md")).unwrap();
    let paths =
        Vec::from_iter(page.split('`').skip(1).step_by(2).filter(|code| code.contains('/') && !code.contains(' ')));
    let exists =
        |path: &&str| ["src", "."].iter().any(|top| std::fs::exists(format!("{PROJECT}/{top}/{path}")).unwrap());
    let missing = Vec::from_iter(paths.iter().filter(|path| !exists(path)));
    assert!(paths.len() > 50 && missing.is_empty(), "{missing:?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut remaining = imports();
    assert!(remaining.values().flatten().count() > remaining.len(), "too few imports were found");
    while let Some(leaf) = remaining.iter().find(|(_, imported)| imported.is_empty()).map(|(module, _)| module.clone())
    {
        remaining.remove(&leaf);
        for imported in remaining.values_mut() {
            imported.remove(&leaf);
        }
    }
    assert!(remaining.is_empty(), "these are in a circle, or import one: {remaining:#?}");
}
