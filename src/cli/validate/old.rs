//! Holds the objects of `--old`, and finds the one that an object replaces.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::Value;

use super::files::{Files, absolute};
use crate::manifests::input::{Content, Input};
use crate::manifests::parse::Item;
use crate::manifests::stream::{self, Part};
use crate::openapi::json::text;
use crate::schema::validation::Validator;

/// An object's group, kind, namespace and name.
type Key = [String; 4];

struct OldObject {
    /// Below the path that was given.
    file: PathBuf,
    /// Its absolute path in the working tree, if it is from git.
    checked_out: Option<PathBuf>,
    json: String,
}

/// By cluster, which is empty for an object that names none. Overlays can have several objects of one name.
#[derive(Default)]
pub struct OldObjects(HashMap<Key, BTreeMap<String, Vec<OldObject>>>);

pub enum Found {
    Nothing,
    One(Value),
    /// They differ, and nothing says which one the object replaces.
    Several,
}

impl OldObjects {
    pub fn read(files: &Files, validator: &Validator) -> anyhow::Result<Self> {
        let mut all = Self::default();
        let keep = |objects: anyhow::Result<Vec<(Key, String, OldObject)>>| {
            for (key, cluster, object) in objects.context("not all of --old can be read")? {
                let candidates = all.0.entry(key).or_default().entry(cluster).or_default();
                candidates.pop_if(|last| last.file == object.file && last.json == object.json);
                candidates.push(object);
            }
            Ok(())
        };
        stream::map_in_order(
            files.all().filter(|file| !files.is_patch(file)),
            |part| read_part(&part, validator),
            keep,
        )?;
        Ok(all)
    }

    pub fn find(&self, object: &Value, file: &Input, validator: &Validator) -> Found {
        let by_cluster =
            Some(self).filter(|all| !all.0.is_empty()).and_then(|all| all.0.get(&key_of(object, validator)?));
        let Some(by_cluster) = by_cluster else { return Found::Nothing };
        let candidates = match (by_cluster.get(cluster_of(object)), by_cluster.first_key_value()) {
            (Some(candidates), _) => candidates,
            _ if !cluster_of(object).is_empty() => return Found::Nothing,
            // A manifest names no cluster, and an object that was read from its workspace does.
            (None, Some((_, candidates))) if by_cluster.len() == 1 => candidates,
            _ => return Found::Several,
        };
        choose_by_file(candidates, file)
    }
}

/// Chooses among old objects of one name: the one in the same file, or else the one that may have moved to it.
fn choose_by_file(candidates: &[OldObject], file: &Input) -> Found {
    let (relative, path) = (file.relative_path(), absolute(file.path()));
    let parsed = |old: &OldObject| serde_json::from_str(&old.json).map_or(Found::Nothing, Found::One);
    let checked_out_here = candidates.iter().rfind(|old| old.checked_out.as_ref() == Some(&path));
    if let Some(old) = checked_out_here.or_else(|| candidates.iter().rfind(|old| old.file == relative)) {
        return parsed(old);
    }
    // An object whose file is still there, in another folder, belongs to another overlay.
    let may_have_moved = |old: &&OldObject| {
        let now = old.checked_out.clone().unwrap_or_else(|| absolute(&file.top().join(&old.file)));
        let is_in_tree = old.checked_out.is_some() || (file.depth > 0 && old.file.iter().count() > 1);
        !matches!(file.content, Content::File) || !is_in_tree || now.parent() == path.parent() || !now.exists()
    };
    let mut moved = candidates.iter().filter(may_have_moved);
    match moved.next() {
        None => Found::Nothing,
        Some(first) if moved.any(|other| other.json != first.json) => Found::Several,
        Some(first) => parsed(first),
    }
}

pub fn cluster_of(object: &Value) -> &str {
    text(&object["metadata"]["annotations"]["kcp.io/cluster"])
}

/// A file that SOPS has encrypted holds ciphertext in place of its values.
pub fn is_encrypted(object: &Value) -> bool {
    object["sops"]["mac"].is_string()
}

fn key_of(object: &Value, validator: &Validator) -> Option<Key> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| text(&object[field]));
    let name = object["metadata"]["name"].as_str()?;
    let namespace = match text(&object["metadata"]["namespace"]) {
        _ if validator.is_cluster_scoped(api_version, kind) => "",
        "" => "default",
        namespace => namespace,
    };
    Some([api_version.rsplit_once('/').unwrap_or_default().0, kind, namespace, name].map(str::to_owned))
}

/// Fails for what cannot be read, because an object that is missed would pass as a create.
fn read_part(part: &Part, validator: &Validator) -> anyhow::Result<Vec<(Key, String, OldObject)>> {
    let name = part.input.name.display();
    if let Err(error) = &part.piece {
        bail!("{name}: {error}");
    }
    let (mut objects, mut first_error) = (Vec::new(), None);
    if part.template_folder().is_none() {
        part.parse(&mut |line, item| match item {
            Item::Object(manifest) => {
                let object = manifest.value().ok().filter(|object| !is_encrypted(object)).unwrap_or_default();
                let checked_out = part.input.is_in_git().then(|| absolute(part.input.path()));
                let old = OldObject { file: part.input.relative_path(), checked_out, json: object.to_string() };
                objects.extend(key_of(&object, validator).map(|key| (key, cluster_of(&object).to_owned(), old)));
            }
            Item::Error(cause) => _ = first_error.get_or_insert((line, cause)),
            Item::Other | Item::Warning(_) => {}
        });
    }
    match first_error {
        Some((line, cause)) => bail!("{name}:{line}: {cause}"),
        None => Ok(objects),
    }
}
