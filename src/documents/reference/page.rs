//! One kind's v3 schema, with all that it refers to and an object to start from.

use serde_json::Value;

use super::example;
use crate::documents::kinds::{self, Kind, KindName};
use crate::model::api_set::ApiSet;
use crate::openapi::json::{Object, ObjectExt, members, object};
use crate::openapi::schema;

/// Returns one kind's v3 schema, the definitions that it refers to, and an example object.
pub fn page(set: &ApiSet, name: &KindName) -> Option<Object> {
    let kind = kinds::find(set, name)?;
    let spec = kind.spec(set);
    let own = kind.definition(&spec)?;
    let root = schema::reference(&own);
    let mut definitions = schema::closure(std::slice::from_ref(&root), &spec.schemas);
    let built_in = definitions.iter_mut().filter(|(name, _)| set.builtins().has_definition(name));
    for definition in schema::objects(built_in.map(|(_, definition)| definition)) {
        schema::walk(definition, &mut drop_go_zero);
    }
    restore_name_constraints(&kind, &own, &mut definitions);
    let example = example::of(&kind, &root, &definitions);
    Some(object! {"schema": root, "definitions": definitions, "example": example})
}

/// Publishing drops constraints on `metadata.name`. This puts them back, with all of ObjectMeta's fields.
fn restore_name_constraints(kind: &Kind, own: &str, definitions: &mut Object) -> Option<()> {
    let (_, version) = kind.custom_version()?;
    let original: Value = serde_json::from_str(version.schema.as_deref()?).ok()?;
    let constrained = original["properties"]["metadata"].get("properties")?;
    let object_meta = schema::referent(definitions.at(own)["properties"]["metadata"].as_object()?)?;
    let mut fields = definitions.at(object_meta)["properties"].as_object()?.clone();
    for (name, constraints) in members(constrained) {
        fields.child(name)?.extend(constraints.as_object()?.clone());
    }
    definitions.child(own)?.child("properties")?.child("metadata")?.set("properties", fields);
    Some(())
}

/// Kubernetes publishes Go's zero values as defaults, which no server applies.
fn drop_go_zero(node: &mut Object) {
    let default = node.at("default");
    if default == "" || default == 0 || default == false || *default == Value::from(Object::new()) {
        node.remove("default");
    }
}
