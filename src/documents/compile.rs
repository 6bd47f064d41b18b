//! Builds the OpenAPI of a custom resource, of a set's base APIs, or of a group version, as JSON values.

use serde_json::{Value, json};

use super::v3_index::{custom_group, v3_members};
use crate::model::api::{Api, SUBRESOURCE_VERBS, Verbs, Version};
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::embedded::BUILTINS;
use crate::model::recover::CUSTOM_TITLE;
use crate::openapi::json::{Object, ObjectExt, members, object};
use crate::openapi::merge::Spec;
use crate::openapi::operations::{self, OperationStyle, ResourceOperations, Subresource};
use crate::openapi::publish::{self, Dialect};
use crate::openapi::schema::{self, GVK, SCALE, SELECTABLE_FIELDS};
use crate::openapi::v2::Swagger;

/// Returns one version's paths and its object and list definitions, without the common schemas.
pub fn custom(api: &Api, version: &Version, dialect: Dialect, builtins: &Builtins) -> Spec {
    custom_in(OperationStyle::Custom, api, version, dialect, builtins)
}

pub fn custom_for_bundle(api: &Api, version: &Version, builtins: &Builtins) -> Spec {
    custom_in(OperationStyle::CustomInBundle, api, version, Dialect::V3, builtins)
}

fn custom_in(style: OperationStyle, api: &Api, version: &Version, dialect: Dialect, builtins: &Builtins) -> Spec {
    let names = &api.names;
    let common = &builtins.common;
    let definition = builtins.definition_name(&api.group, &version.name, &names.kind);
    let list_definition = builtins.definition_name(&api.group, &version.name, &names.list_kind);

    let hidden = dialect == Dialect::V2 && api.preserves_unknown_fields;
    let schema = match &version.schema {
        Some(json) if !hidden => serde_json::from_str(json).ok(),
        _ => None,
    };
    let root = publish::kind(schema, dialect, common);
    let description = format!("{} is a list of {}", names.list_kind, names.kind);
    let list = publish::list(&definition, description, &names.plural, common);
    let mut schemas = Object::new();
    for (name, kind, mut schema) in [(&definition, &names.kind, root), (&list_definition, &names.list_kind, list)] {
        schema.set(GVK, [schema::gvk(&api.group, &version.name, kind)]);
        if !version.selectable_fields.is_empty() {
            let fields = version.selectable_fields.iter().map(|path| json!({"fieldPath": path}));
            schema.set(SELECTABLE_FIELDS, Value::from_iter(fields));
        }
        schemas.set(name, schema);
    }

    let subresource = |name, definition| Subresource { name, verbs: SUBRESOURCE_VERBS, definition, kind: None };
    let status = version.has_status.then(|| subresource("status", &definition));
    let scale = version.has_scale.then(|| subresource("scale", SCALE));
    let resource = ResourceOperations {
        group: &api.group,
        version: &version.name,
        plural: &names.plural,
        kind: &names.kind,
        namespaced: api.namespaced,
        verbs: Verbs::All.names(),
        definition: &definition,
        list_definition: &list_definition,
        subresources: status.into_iter().chain(scale).collect(),
        style,
    };
    Spec { paths: operations::paths(&resource, &common.parameters), schemas }
}

/// Returns all versions of `apis` as v2.
pub fn custom_v2<'a>(apis: impl IntoIterator<Item = &'a Api>, dialect: Dialect, builtins: &Builtins) -> Swagger {
    let mut spec = Spec::default();
    for api in apis {
        for version in &api.versions {
            spec.extend(custom(api, version, dialect, builtins));
        }
    }
    to_v2(spec, dialect)
}

fn to_v2(mut spec: Spec, dialect: Dialect) -> Swagger {
    if dialect == Dialect::Kustomize {
        schema::objects(spec.schemas.values_mut()).for_each(publish::add_strategies);
    }
    spec.into()
}

/// Merges a set's built-ins into one spec, with every schema that its own APIs can refer to.
pub fn built_in(set: &ApiSet, visible: &Builtins) -> Spec {
    let mut spec = Builtins::merged(&visible.documents);
    set.builtins().common.complete(&mut spec);
    spec
}

/// Returns the v2 document of a set's base APIs.
pub fn base_v2(set: &ApiSet, dialect: Dialect) -> Object {
    let all = set.builtins();
    let visible = set.visible_builtins();
    let mut swagger = to_v2(built_in(set, &visible), dialect);
    let custom = custom_v2(set.base.apis.iter().map(AsRef::as_ref), dialect, all);
    swagger.paths.extend(custom.paths);
    swagger.definitions.extend(custom.definitions);
    // The set's own APIs refer to these parameters. Any namespaced resource uses all of them.
    let any = Api { namespaced: true, versions: vec![Version::default()], ..Api::default() };
    swagger.parameters.extend(custom_v2([&any], dialect, all).parameters);

    let core = visible.documents.get("api/v1").map(|document| document.parse().1).unwrap_or_default();
    let info = core.get("info").cloned().unwrap_or_else(|| json!({"title": "Kubernetes", "version": "unversioned"}));
    let mut document = object! {"swagger": "2.0", "info": info};
    let schemes = &core.at("components")["securitySchemes"];
    if schemes.is_object() {
        document.set("security", Value::from_iter(members(schemes).map(|(name, _)| json!({name: []}))));
        document.set("securityDefinitions", schemes.clone());
    }
    document.set("paths", swagger.paths);
    document.set("definitions", swagger.definitions);
    document.set("parameters", swagger.parameters);
    document
}

/// Returns the members of a custom resources' v3 document other than paths and schemas.
pub fn custom_v3_head() -> Object {
    object! {"openapi": "3.0.0", "info": {"title": CUSTOM_TITLE, "version": "v0.1.0"}}
}

/// Builds one complete v3 document.
pub fn v3(set: &ApiSet, key: &str) -> Object {
    let builtins = set.builtins();
    let published = set.visible_builtins().documents.get(key).map(|document| document.parse());
    let (mut spec, rest) = published.unwrap_or_else(|| (Spec::default(), custom_v3_head()));
    if let Some(group) = custom_group(set, key).filter(|_| spec.paths.is_empty()) {
        let with_group_schema = builtins.documents.get("apis").or_else(|| BUILTINS.documents.get("apis"));
        let schemas = with_group_schema.map(|document| document.parse().0.schemas).unwrap_or_default();
        spec = Spec { paths: operations::group_path(group), schemas };
        spec.prune();
    }
    let members = v3_members(set, key);
    for member in &members {
        spec.extend(custom(&member.api, member.version(), Dialect::V3, builtins));
    }
    if !members.is_empty() {
        spec.schemas.extend(builtins.common.schemas_for(members.iter().any(|member| member.version().has_scale)));
    }
    spec.into_document(rest)
}
