use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::documents::{BundleOptions, Document, Naming, Style, build_unspliced};
use crate::manifests::parse::{BooleanKeys, Item, parse};
use crate::manifests::tree;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::embedded::BUILTINS;
use crate::openapi::json::Object;
use crate::openapi::{protobuf, schema};

/// A manifest file. Whatever is accepted as a CRD must give documents with no dangling reference.
pub fn manifest(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    parse("-".as_ref(), text, 0, BooleanKeys::AsWritten, &mut |_, item| {
        if let Item::Object(manifest) = item
            && let Some(api) = tree::api_of(&manifest)
        {
            publish(&ApiSet::of(BARE.clone(), &[api]));
        }
    });
}

static BARE: LazyLock<Arc<Builtins>> = LazyLock::new(|| Arc::new(BUILTINS.retain(|_, _| false)));

fn publish(set: &ApiSet) {
    let v2 = Value::from(build_unspliced(set, &Document::V2));
    protobuf::encode(&v2, protobuf::v2::document);
    let [long, short] = [Naming::Long, Naming::Short].map(|naming| {
        let options = BundleOptions { style: Style { naming, ..Style::default() }, ..BundleOptions::default() };
        Value::from(build_unspliced(set, &Document::Bundle(options.into())))
    });
    for (document, place) in [(&v2, "/definitions"), (&long, "/components/schemas"), (&short, "/components/schemas")] {
        let schemas = document.pointer(place).unwrap();
        let resolves = &mut |node: &mut Object| {
            let target = node.get("$ref").and_then(Value::as_str);
            assert!(target.is_none_or(|target| document.pointer(&target[1..]).is_some()), "{target:?} leads nowhere");
        };
        for root in schema::objects(schemas.clone().as_object_mut().unwrap().values_mut()) {
            schema::walk(root, resolves);
        }
    }
    for kind in crate::documents::kinds(set) {
        assert!(build_unspliced(set, &Document::JsonSchema((&kind).into())).contains_key("properties"));
        assert!(build_unspliced(set, &Document::ReferencePage((&kind).into())).contains_key("example"));
    }
}
