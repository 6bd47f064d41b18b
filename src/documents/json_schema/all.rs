//! One schema for editors, which selects the kind by `apiVersion` and `kind`.
//!
//! Its fragments are the base APIs, then each of the set's own. Their `if`/`then` choices use the paths section.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use serde_json::{Value, json};

use super::DRAFT;
use crate::documents::cache::Key;
use crate::documents::compile;
use crate::documents::fragment::{Encoding, Fragment, Piece, Section, json_members};
use crate::documents::kinds::{self, Kind};
use crate::documents::plan::{Layout, List, Parts, Prefix};
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, into_object, object};
use crate::openapi::merge::Spec;
use crate::openapi::publish::Dialect;
use crate::openapi::schema::{self, meta};

/// The choices and definitions of some kinds.
#[derive(Default)]
struct KindSchemas {
    choices: Vec<Value>,
    definitions: Object,
}

impl KindSchemas {
    fn of_base(set: &ApiSet) -> Self {
        let spec = compile::built_in(set, &set.visible_builtins());
        // An `allOf` cannot be empty.
        let mut schemas = Self { choices: vec![json!({})], ..Self::default() };
        let mut roots = vec![schema::reference(&meta("ObjectMeta"))];
        for kind in kinds::kinds(set).iter().filter(|kind| kind.custom.is_none()) {
            roots.extend(kind.definition(&spec).map(|name| spec.schemas.at(&name).clone()));
            schemas.add(kind, &spec);
        }
        schemas.definitions.extend(super::definitions(schema::closure(&roots, &spec.schemas)));
        set.base.apis.iter().for_each(|api| schemas.add_custom(set, api));
        schemas
    }

    fn add_custom(&mut self, set: &ApiSet, api: &Arc<Api>) {
        for (position, version) in api.versions.iter().enumerate() {
            self.add(&Kind::custom(api, position), &compile::custom(api, version, Dialect::V3, set.builtins()));
        }
    }

    fn add(&mut self, kind: &Kind, spec: &Spec) {
        let Some(name) = kind.definition(spec) else { return };
        // The key has colons to differ from the published name, because a kind may also be the type of a field.
        let key = [kind.group_name(), kind.version, kind.name].join(":");
        self.definitions.set(&key, super::root(kind, &name, into_object(spec.schemas.at(&name).clone())));
        let fields =
            json!({"apiVersion": {"const": api_version(kind.group, kind.version)}, "kind": {"const": kind.name}});
        let condition = json!({"type": "object", "properties": fields, "required": ["apiVersion", "kind"]});
        self.choices.push(json!({"if": condition, "then": {"$ref": format!("#/definitions/{key}")}}));
    }
}

/// Lists the valid `apiVersion` and `kind` values. Otherwise a misspelt `kind` would match no choice and pass.
fn head(set: &ApiSet) -> Object {
    // kubectl accepts a List wherever it accepts an object.
    let mut kinds_by_version = BTreeMap::from([("v1".to_owned(), BTreeSet::from(["List"]))]);
    for kind in kinds::unsorted(set, |_| true) {
        kinds_by_version.entry(api_version(kind.group, kind.version)).or_default().insert(kind.name);
    }
    let kinds_of = |(version, kinds)| {
        let condition = json!({"properties": {"apiVersion": {"const": version}}});
        json!({"if": condition, "then": {"properties": {"kind": {"enum": kinds}}}})
    };
    object! {
        "$schema": DRAFT,
        "title": "Any object of this workspace",
        "type": ["object", "null"],
        "required": ["apiVersion", "kind"],
        "properties": {"apiVersion": {"enum": Vec::from_iter(kinds_by_version.keys())}, "kind": {"type": "string"}},
        "dependencies": {"apiVersion": {"allOf": Vec::from_iter(kinds_by_version.iter().map(kinds_of))}},
    }
}

/// Builds the schema without splicing. Tests check that the spliced one equals it.
pub fn build(set: &ApiSet) -> Object {
    let mut schemas = KindSchemas::of_base(set);
    set.own.iter().for_each(|api| schemas.add_custom(set, api));
    let mut all = head(set);
    all.set("allOf", schemas.choices);
    all.set("definitions", schemas.definitions);
    all
}

pub struct AllParts {
    pub set: ApiSet,
    pub encoding: Encoding,
}

impl Parts for AllParts {
    /// The head grows with the workspace, so it is a fragment too, and comes last.
    fn layout(&self) -> io::Result<Layout> {
        let head = self.set.own.len() + 1;
        let lists = vec![
            List { prefix: Prefix::text(b"{"), section: Section::Head, numbers: head..head + 1 },
            List { prefix: Prefix::text(br#","allOf":["#), section: Section::Paths, numbers: 0..head },
            List { prefix: Prefix::text(br#"],"definitions":{"#), section: Section::Definitions, numbers: 0..head },
        ];
        Ok(Layout { lists, end: b"}}", gzip: self.encoding.gzip })
    }

    fn key(&self, number: usize) -> Key {
        let content = match number.checked_sub(1) {
            None => self.set.visible_base_digest(),
            Some(own) => self.set.own.get(own).map_or(self.set.digest, |api| api.digest),
        };
        Key { content, context: self.set.builtins().common_digest.labelled(b"all"), encoding: Some(self.encoding) }
    }

    fn compile(&self, number: usize) -> io::Result<Fragment> {
        let gzip = self.encoding.gzip;
        let mut schemas = KindSchemas::default();
        match number.checked_sub(1).map(|own| self.set.own.get(own)) {
            None => schemas = KindSchemas::of_base(&self.set),
            Some(Some(api)) => schemas.add_custom(&self.set, api),
            Some(None) => return Ok(Fragment::with_only(Section::Head, json_members(&head(&self.set).into(), gzip)?)),
        }
        let choices = json_members(&schemas.choices.into(), gzip)?;
        Ok(Fragment([Piece::default(), choices, json_members(&schemas.definitions.into(), gzip)?]))
    }
}
