//! The built-in resources that kcp serves, published from k8s-openapi's schemas.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    admissionregistration::v1 as admission, authentication::v1 as authentication, authorization::v1 as authorization,
    autoscaling::v1 as autoscaling, certificates::v1 as certificates, coordination::v1 as coordination,
    core::v1 as core, events::v1 as events, rbac::v1 as rbac,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions;
use k8s_openapi::apimachinery::pkg::{apis::meta::v1 as meta, version::Info};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::corrections;
use crate::model::api::SUBRESOURCE_VERBS;
use crate::model::builtins::{Builtins, Published};
use crate::model::discovery::{self, Group, GroupVersion, strings};
use crate::openapi::commons::Commons;
use crate::openapi::json::{self, Object, ObjectExt, object};
use crate::openapi::media::{JSON, PROTOBUF, YAML};
use crate::openapi::merge::Spec;
use crate::openapi::names::{group_identifier, group_version_path};
use crate::openapi::operations::{self, Style};
use crate::openapi::parameters::Parameters;
use crate::openapi::publish;
use crate::openapi::schema::{self, GVK};

const STORED: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
const CREATE: &[&str] = &["create"];
const STATUS: &[(&str, &[&str])] = &[("status", SUBRESOURCE_VERBS)];
const EXTENSIONS: &[&str] = &["api-extensions"];

#[derive(Clone, Default)]
struct Row {
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    definition: String,
    namespaced: bool,
    verbs: &'static [&'static str],
    short_names: &'static [&'static str],
    categories: &'static [&'static str],
    subresources: &'static [(&'static str, &'static [&'static str])],
    delete_returns_object: bool,
}

/// Collects the schemas of the types that it is asked about.
struct Types {
    generator: SchemaGenerator,
    kinds: Vec<(String, Value)>,
}

impl Types {
    fn kind<T: k8s_openapi::Resource + JsonSchema>(&mut self) {
        self.generator.subschema_for::<T>();
        self.kinds.push((T::schema_name().into_owned(), schema::gvk(T::GROUP, T::VERSION, T::KIND)));
    }

    fn cluster<T: k8s_openapi::Resource + JsonSchema>(&mut self, verbs: &'static [&'static str]) -> Row {
        self.kind::<T>();
        let definition = T::schema_name().into_owned();
        Row { group: T::GROUP, kind: T::KIND, plural: T::URL_PATH_SEGMENT, definition, verbs, ..Row::default() }
    }

    fn namespaced<T: k8s_openapi::Resource + JsonSchema>(&mut self, verbs: &'static [&'static str]) -> Row {
        Row { namespaced: true, ..self.cluster::<T>(verbs) }
    }
}

/// Groups in the order of kube-apiserver's discovery, and resources by name.
fn rows(types: &mut Types) -> Vec<Row> {
    let extension = |row: Row| Row { categories: EXTENSIONS, ..row };
    vec![
        Row { short_names: &["cm"], ..types.namespaced::<core::ConfigMap>(STORED) },
        Row { short_names: &["ev"], ..types.namespaced::<core::Event>(STORED) },
        Row {
            short_names: &["ns"],
            subresources: &[("finalize", &["update"]), ("status", SUBRESOURCE_VERBS)],
            ..types.cluster::<core::Namespace>(&["create", "delete", "get", "list", "patch", "update", "watch"])
        },
        Row {
            short_names: &["quota"],
            subresources: STATUS,
            delete_returns_object: true,
            ..types.namespaced::<core::ResourceQuota>(STORED)
        },
        types.namespaced::<core::Secret>(STORED),
        Row {
            short_names: &["sa"],
            subresources: &[("token", CREATE)],
            delete_returns_object: true,
            ..types.namespaced::<core::ServiceAccount>(STORED)
        },
        Row { short_names: &["ev"], ..types.namespaced::<events::Event>(STORED) },
        types.cluster::<authentication::SelfSubjectReview>(CREATE),
        types.cluster::<authentication::TokenReview>(CREATE),
        types.namespaced::<authorization::LocalSubjectAccessReview>(CREATE),
        types.cluster::<authorization::SelfSubjectAccessReview>(CREATE),
        types.cluster::<authorization::SelfSubjectRulesReview>(CREATE),
        types.cluster::<authorization::SubjectAccessReview>(CREATE),
        Row {
            short_names: &["csr"],
            subresources: &[("approval", SUBRESOURCE_VERBS), ("status", SUBRESOURCE_VERBS)],
            ..types.cluster::<certificates::CertificateSigningRequest>(STORED)
        },
        types.cluster::<rbac::ClusterRoleBinding>(STORED),
        types.cluster::<rbac::ClusterRole>(STORED),
        types.namespaced::<rbac::RoleBinding>(STORED),
        types.namespaced::<rbac::Role>(STORED),
        extension(types.cluster::<admission::MutatingWebhookConfiguration>(STORED)),
        extension(Row { subresources: STATUS, ..types.cluster::<admission::ValidatingAdmissionPolicy>(STORED) }),
        extension(types.cluster::<admission::ValidatingAdmissionPolicyBinding>(STORED)),
        extension(types.cluster::<admission::ValidatingWebhookConfiguration>(STORED)),
        extension(Row {
            short_names: &["crd", "crds"],
            subresources: STATUS,
            ..types.cluster::<apiextensions::CustomResourceDefinition>(STORED)
        }),
        types.namespaced::<coordination::Lease>(STORED),
    ]
}

fn schemas(mut types: Types, rows: &[Row]) -> Object {
    types.kind::<authentication::TokenRequest>();
    types.kind::<autoscaling::Scale>();
    types.kind::<meta::APIGroup>();
    types.kind::<meta::APIGroupList>();
    types.kind::<meta::APIResourceList>();
    types.kind::<meta::APIVersions>();
    types.kind::<meta::Status>();
    types.generator.subschema_for::<meta::DeleteOptions>();
    types.generator.subschema_for::<meta::Patch>();
    types.generator.subschema_for::<meta::WatchEvent<()>>();
    types.generator.subschema_for::<Info>();
    let mut schemas = types.generator.take_definitions(false);
    corrections::apply(&mut schemas);
    let mut groups: Vec<&str> = rows.iter().map(|row| row.group).collect();
    groups.sort_unstable();
    groups.dedup();
    let in_every_group =
        |kind| (schema::meta(kind), groups.iter().map(|group| schema::gvk(group, "v1", kind)).collect());
    let kinds = types.kinds.into_iter().map(|(name, kind)| (name, vec![kind]));
    for (name, kinds) in kinds.chain(["DeleteOptions", "WatchEvent"].map(in_every_group)) {
        if let Some(schema) = schemas.child(&name) {
            schema.set(GVK, kinds);
        }
    }
    schemas
}

impl Row {
    fn list(&self, commons: &Commons) -> Object {
        let description = format!("A list of {} objects.", self.kind);
        let mut list = publish::list(&self.definition, description, self.plural, commons);
        list.set(GVK, [schema::gvk(self.group, "v1", &format!("{}List", self.kind))]);
        list
    }

    fn paths(&self, parameters: &Parameters) -> Object {
        let token = authentication::TokenRequest::schema_name();
        let subresource = |&(name, verbs)| match name {
            "token" => {
                let kind = Some(schema::gvk("authentication.k8s.io", "v1", "TokenRequest"));
                operations::Subresource { name, verbs, definition: &token, kind }
            }
            _ => operations::Subresource { name, verbs, definition: &self.definition, kind: None },
        };
        let resource = operations::ResourceOperations {
            group: self.group,
            version: "v1",
            plural: self.plural,
            kind: self.kind,
            namespaced: self.namespaced,
            verbs: self.verbs,
            definition: &self.definition,
            list_definition: &format!("{}List", self.definition),
            subresources: self.subresources.iter().map(subresource).collect(),
            style: Style::BuiltIn { delete_returns_object: self.delete_returns_object },
        };
        operations::paths(&resource, parameters)
    }

    fn resources(&self) -> Vec<discovery::ApiResource> {
        let entry = |name: String, verbs| discovery::ApiResource {
            name,
            namespaced: self.namespaced,
            kind: self.kind.into(),
            verbs: strings(verbs),
            ..discovery::ApiResource::default()
        };
        let mut main = entry(self.plural.into(), self.verbs);
        main.singular_name = self.kind.to_lowercase();
        main.short_names = strings(self.short_names);
        main.categories = strings(self.categories);
        if self.verbs != CREATE {
            let (group, version) = match self.kind {
                "Event" => ("", "v1"),
                "CustomResourceDefinition" => (self.group, "v1beta1"),
                _ => (self.group, "v1"),
            };
            main.storage_version_hash = discovery::storage_version_hash(group, version, self.kind);
        }
        let subresources = self.subresources.iter().map(|&(name, verbs)| {
            let mut subresource = entry(format!("{}/{name}", self.plural), verbs);
            if name == "token" {
                subresource.group = "authentication.k8s.io".into();
                subresource.version = "v1".into();
                subresource.kind = "TokenRequest".into();
            }
            subresource
        });
        std::iter::once(main).chain(subresources).collect()
    }
}

fn discovery_path(key: &str, tag: &str, id: &str, definition: &str) -> Object {
    let media_types: &[&str] = if key == "version" { &[JSON] } else { &[JSON, YAML, PROTOBUF] };
    let responses = operations::responses(&[200], &operations::content(media_types, definition));
    let description = format!("read what the server offers at /{key}");
    object! {format!("/{key}/"): {"get": {"tags": [tag], "description": description, "operationId": id, "responses": responses}}}
}

pub fn builtins() -> Builtins {
    let settings = SchemaSettings::default().with(|settings| settings.definitions_path = "/components/schemas/".into());
    let mut types = Types { generator: settings.into_generator(), kinds: Vec::new() };
    let rows = rows(&mut types);
    let mut schemas = schemas(types, &rows);
    let commons = Commons::new(Parameters::embedded(), &schemas);

    let mut paths = BTreeMap::new();
    let mut add_root = |key: &str, tag: &str, id: &str, definition: &str| {
        paths.insert(key.to_owned(), discovery_path(key, tag, id, definition));
    };
    add_root("version", "version", "getCodeVersion", &Info::schema_name());
    add_root("api", "core", "getCoreAPIVersions", &schema::meta("APIVersions"));
    add_root("apis", "apis", "getAPIVersions", &schema::meta("APIGroupList"));
    let mut groups = Vec::new();
    for rows in rows.chunk_by(|a, b| a.group == b.group) {
        let group = rows[0].group;
        let tag = group_identifier(group, false);
        let id = group_identifier(group, true);
        let key = group_version_path(group, "v1");
        add_root(&key, &format!("{tag}_v1"), &format!("get{id}V1APIResources"), &schema::meta("APIResourceList"));
        if !group.is_empty() {
            add_root(&format!("apis/{group}"), &tag, &format!("get{id}APIGroup"), &schema::meta("APIGroup"));
        }
        let version = GroupVersion {
            version: "v1".into(),
            resources: rows.iter().flat_map(Row::resources).collect(),
            stale: false,
        };
        groups.push(Group { name: group.into(), versions: vec![version], follows_custom: false });
    }
    for row in &rows {
        schemas.set(&format!("{}List", row.definition), row.list(&commons));
        paths.entry(group_version_path(row.group, "v1")).or_default().extend(row.paths(&commons.parameters));
    }

    let publish = |(key, paths): (String, Object)| {
        let schemas = schema::closure(&[paths.clone().into()], &schemas);
        let token = json!({"type": "apiKey", "description": "A bearer token", "name": "authorization", "in": "header"});
        let rest = object! {
            "openapi": "3.0.0",
            "info": {"title": "Kubernetes", "version": "1.34"},
            "components": {"securitySchemes": {"BearerToken": token}},
        };
        (key, Published::new(json::to_vec(&Spec { paths, schemas }.into_document(rest))))
    };
    Builtins::new(version(), groups, paths.into_iter().map(publish).collect(), &commons)
}

fn version() -> Value {
    json!({
        "major": "1",
        "minor": "34",
        "gitVersion": concat!("v1.34.0+specgate-v", env!("CARGO_PKG_VERSION")),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    })
}
