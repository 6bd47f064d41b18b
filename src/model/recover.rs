//! Reconstructs custom APIs from a server's v3 documents and discovery.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::api::{Api, Names, Verbs, Version};
use super::definition::{MAX_OBJECT_BYTES, compact_schema, complete_names};
use super::discovery::ApiResource;
use crate::openapi::json::{Object, ObjectExt, elements, text};
use crate::openapi::names::plural_in;
use crate::openapi::schema::{GVK, SELECTABLE_FIELDS, V3_PREFIX};
use crate::openapi::{operations, publish};

/// The title of the v3 document of custom resources.
pub const CUSTOM_TITLE: &str = "Kubernetes CRD Swagger";

/// Names are cut to this length: a longer one stays invalid, and is cheap to copy for each path.
const MAX_NAME_LEN: usize = 64;

/// The custom resources in one group version's v3 document, by plural.
#[derive(Debug, Default)]
pub struct RecoveredSchemas(HashMap<String, RecoveredResource>);

#[derive(Clone, Debug, Default)]
struct RecoveredResource {
    list_kind: String,
    selectable_fields: Arc<[String]>,
    schema: Option<Arc<str>>,
}

/// Leaves schemas unparsed, so that one that nests too deeply does not fail the whole document.
#[derive(Deserialize)]
struct UnparsedV3<'a> {
    #[serde(default)]
    info: Value,
    #[serde(default, borrow)]
    paths: BTreeMap<String, &'a RawValue>,
    #[serde(default, borrow)]
    components: Components<'a>,
}

#[derive(Default, Deserialize)]
struct Components<'a> {
    #[serde(default, borrow)]
    schemas: HashMap<String, &'a RawValue>,
}

impl RecoveredSchemas {
    /// Returns `None` if the document describes built-in resources.
    pub fn read(document: &[u8]) -> serde_json::Result<Option<Self>> {
        let document: UnparsedV3 = serde_json::from_slice(document)?;
        if document.info["title"] != CUSTOM_TITLE {
            return Ok(None);
        }
        let definition = |name: &str| -> Object {
            let raw = document.components.schemas.get(name).filter(|raw| raw.get().len() <= MAX_OBJECT_BYTES);
            raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
        };
        // Each definition is parsed once, however many paths refer to it.
        let mut lists: HashMap<String, (String, Option<String>)> = HashMap::new();
        let mut roots: HashMap<String, RecoveredResource> = HashMap::new();
        let mut recovered = HashMap::new();
        for (path, item) in document.paths.iter().filter(|(path, _)| !path.contains("{name}")) {
            let item: Value = serde_json::from_str(item.get())?;
            let Some(plural) = plural_in(path) else { continue };
            let Some(created) = operations::response_of(&item["post"]) else { continue };
            let list = operations::response_of(&item["get"]).unwrap_or_default();
            let (list_kind, listed) =
                lists.entry(list.to_owned()).or_insert_with_key(|name| read_list(&definition(name)));
            let root = listed.as_deref().unwrap_or(created);
            let shape = roots.entry(root.to_owned()).or_insert_with_key(|name| read_root(definition(name)));
            recovered.insert(plural.to_owned(), RecoveredResource { list_kind: list_kind.clone(), ..shape.clone() });
        }
        Ok(Some(Self(recovered)))
    }

    pub fn has(&self, plural: &str) -> bool {
        self.0.contains_key(plural)
    }

    pub fn size(&self) -> usize {
        self.0.values().map(|shape| 256 + shape.schema.as_ref().map_or(0, |schema| schema.len())).sum()
    }

    /// Builds one version of `resource`, with no schema if the document lacks it. `names` lists its group version.
    pub fn api(
        &self,
        group: &str,
        version: &str,
        resource: &ApiResource,
        names: &HashSet<&str>,
    ) -> anyhow::Result<Api> {
        let shape = self.0.get(&resource.name).cloned().unwrap_or_default();
        let has = |subresource| names.contains(format!("{}/{subresource}", resource.name).as_str());
        let allows = |verb: &str| resource.verbs.iter().any(|allowed| allowed == verb);
        let mut api = Api {
            group: group.to_owned(),
            names: Names {
                plural: resource.name.clone(),
                singular: resource.singular_name.clone(),
                kind: resource.kind.clone(),
                list_kind: shape.list_kind,
                short_names: resource.short_names.clone(),
                categories: resource.categories.clone(),
            },
            namespaced: resource.namespaced,
            verbs: match (allows("create"), allows("delete")) {
                (true, _) => Verbs::All,
                (false, true) => Verbs::Terminating,
                (false, false) => Verbs::ReadOnly,
            },
            storage_version_hash: resource.storage_version_hash.clone(),
            versions: vec![Version {
                name: version.to_owned(),
                has_status: has("status"),
                has_scale: has("scale"),
                selectable_fields: shape.selectable_fields.to_vec(),
                schema: shape.schema,
                ..Version::default()
            }],
            ..Api::default()
        };
        complete_names(&mut api)?;
        Ok(api)
    }
}

/// Returns a list's kind and the definition name of its items.
fn read_list(list: &Object) -> (String, Option<String>) {
    let kind = text(&list.at(GVK)[0]["kind"]).chars().take(MAX_NAME_LEN).collect();
    let listed = text(&list.at("properties")["items"]["items"]["$ref"]).strip_prefix(V3_PREFIX);
    (kind, listed.map(str::to_owned))
}

fn read_root(root: Object) -> RecoveredResource {
    let field_path = |field: &Value| text(&field["fieldPath"]).to_owned();
    RecoveredResource {
        list_kind: String::new(),
        selectable_fields: elements(root.at(SELECTABLE_FIELDS)).iter().map(field_path).collect(),
        schema: publish::recover(root).and_then(|schema| compact_schema(schema.into()).ok()),
    }
}
