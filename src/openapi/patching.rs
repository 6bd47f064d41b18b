//! Translates server-side apply's list types into the strategies of a strategic merge patch.

use super::json::{Object, ObjectExt, elements};
use super::schema::{self, LIST_MAP_KEYS, LIST_TYPE, PATCH_MERGE_KEY, PATCH_STRATEGY};

/// Adds strategic merge patch extensions that match each list type. An existing strategy is kept.
pub fn add_strategies(root: &mut Object) {
    schema::walk(root, &mut |node| {
        if !is_merged(node) || node.contains_key(PATCH_STRATEGY) {
            return;
        }
        node.set(PATCH_STRATEGY, "merge");
        // If the list has several keys, kustomize uses them all.
        if let Some(key) = elements(node.at(LIST_MAP_KEYS)).first().cloned() {
            node.set(PATCH_MERGE_KEY, key);
        }
    });
}

/// A patch cannot merge a set of objects or lists.
fn is_merged(node: &Object) -> bool {
    let item_type = &node.at("items")["type"];
    node.at(LIST_TYPE) == "map" || (node.at(LIST_TYPE) == "set" && item_type != "object" && item_type != "array")
}

/// Whether this schema or any schema inside it is a merged list.
pub fn has_merged_list(node: &mut Object) -> bool {
    let mut is_found = is_merged(node);
    schema::for_each_child(node, &mut |child| is_found = is_found || has_merged_list(child));
    is_found
}
