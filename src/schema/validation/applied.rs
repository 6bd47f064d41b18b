//! `kubectl apply` removes a field only if the last applied manifest had it. What a controller, a webhook or the
//! server has added stays, so a manifest that lacks it changes nothing.

use std::collections::HashMap;

use serde_json::Value;

use super::metadata::is_stored;
use crate::openapi::json::{elements, text};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Removes such fields from a stored object, so that it can be compared with the manifest.
pub fn drop_added_fields(old: &mut Value, manifest: &Value, is_built_in: bool) {
    if is_stored(manifest) || !is_stored(old) {
        return;
    }
    let applied: Value = serde_json::from_str(text(&old["metadata"]["annotations"][LAST_APPLIED])).unwrap_or_default();
    let is_compared = |name: &str| if is_built_in { name == "spec" } else { !matches!(name, "metadata" | "status") };
    for (name, value) in old.as_object_mut().into_iter().flatten().filter(|(name, _)| is_compared(name)) {
        drop_below(value, &manifest[name], &applied[name], is_built_in);
    }
}

fn drop_below(old: &mut Value, manifest: &Value, applied: &Value, is_built_in: bool) {
    match old {
        Value::Object(fields) => fields.retain(|name, value| {
            // Nothing adds to a workload's selector, and Helm and server-side apply leave no last applied manifest.
            if is_built_in && name == "selector" && !manifest[name].is_null() {
                return true;
            }
            drop_below(value, &manifest[name], &applied[name], is_built_in);
            manifest.get(name).is_some() || applied.get(name).is_some()
        }),
        // A custom object's lists are replaced whole. Containers, volumes and the like are merged by name.
        Value::Array(items) if is_built_in => {
            let (manifest, applied) = (by_name(manifest), by_name(applied));
            items.retain_mut(|item| {
                let Some(name) = item["name"].as_str() else { return true };
                let [manifest, applied] = [&manifest, &applied].map(|items| items.get(name).copied());
                drop_below(item, manifest.unwrap_or(&Value::Null), applied.unwrap_or(&Value::Null), is_built_in);
                manifest.or(applied).is_some()
            });
        }
        _ => {}
    }
}

fn by_name(list: &Value) -> HashMap<&str, &Value> {
    elements(list).iter().map(|item| (text(&item["name"]), item)).collect()
}
