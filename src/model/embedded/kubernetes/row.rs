//! The table row of one built-in resource, from which its schemas, paths and discovery entries are built.

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::apimachinery::pkg::version::Info;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::corrections;
use super::releases::{Release, Resource};
use crate::model::api::SUBRESOURCE_VERBS;
use crate::model::discovery::{self, ApiResource, strings};
use crate::openapi::common::{CommonComponents, Parameters};
use crate::openapi::json::{Object, ObjectExt};
use crate::openapi::operations::{self, OperationStyle, ResourceOperations, Subresource};
use crate::openapi::publish;
use crate::openapi::schema::{self, GVK};

const STORED: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
pub const CREATE: &[&str] = &["create"];
/// These subresources return a stream or a connection, so they appear only in discovery.
const STREAMS: [&str; 5] = ["attach", "exec", "log", "portforward", "proxy"];

#[derive(Default)]
pub struct Row {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub definition: String,
    pub namespaced: bool,
    pub verbs: &'static [&'static str],
    pub short_names: Vec<&'static str>,
    pub categories: Vec<&'static str>,
    pub subresources: Vec<&'static str>,
    pub delete_returns_object: bool,
    /// Set if it differs from the embedded release's.
    pub storage_version_hash: Option<&'static str>,
}

impl Row {
    pub fn verbs(self, verbs: &'static [&'static str]) -> Self {
        Self { verbs, ..self }
    }

    pub fn short(mut self, name: &'static str) -> Self {
        self.short_names.push(name);
        self
    }

    pub fn category(mut self, name: &'static str) -> Self {
        self.categories.push(name);
        self
    }

    /// `subresources` are separated by spaces.
    pub fn with(self, subresources: &'static str) -> Self {
        Self { subresources: subresources.split(' ').collect(), ..self }
    }

    pub fn returned_on_delete(self) -> Self {
        Self { delete_returns_object: true, ..self }
    }

    pub fn changed_to(self, resource: &'static Resource) -> Self {
        Self {
            kind: resource.kind,
            namespaced: resource.namespaced,
            verbs: &resource.verbs,
            short_names: resource.short_names.clone(),
            categories: resource.categories.clone(),
            subresources: resource.subresources.clone(),
            storage_version_hash: resource.storage_version_hash,
            ..self
        }
    }

    pub fn list(&self, common: &CommonComponents) -> Object {
        let description = format!("A list of {} objects.", self.kind);
        let mut list = publish::list(&self.definition, description, self.plural, common);
        list.set(GVK, [schema::gvk(self.group, self.version, &format!("{}List", self.kind))]);
        list
    }

    pub fn paths(&self, parameters: &Parameters) -> Object {
        let subresource = |name: &&'static str| {
            let foreign = foreign_kind(name);
            let definition = foreign.map_or(self.definition.as_str(), |(.., definition)| definition);
            let kind = foreign.map(|(group, kind, _)| schema::gvk(group, "v1", kind));
            Subresource { name, verbs: verbs_of(name), definition, kind }
        };
        let resource = ResourceOperations {
            group: self.group,
            version: self.version,
            plural: self.plural,
            kind: self.kind,
            namespaced: self.namespaced,
            verbs: self.verbs,
            definition: &self.definition,
            list_definition: &format!("{}List", self.definition),
            subresources: self.subresources.iter().filter(|name| !STREAMS.contains(name)).map(subresource).collect(),
            style: OperationStyle::BuiltIn { delete_returns_object: self.delete_returns_object },
        };
        operations::paths(&resource, parameters)
    }

    pub fn resources(&self) -> Vec<ApiResource> {
        let mut main = self.entry(self.plural.into(), self.verbs);
        main.singular_name = self.kind.to_lowercase();
        main.short_names = strings(&self.short_names);
        main.categories = strings(&self.categories);
        if let Some(hash) = self.storage_version_hash {
            main.storage_version_hash = hash.into();
        } else if self.verbs.contains(&"watch") {
            let (group, version) = match (self.group, self.kind) {
                (_, "Event") => ("", "v1"),
                (_, "CustomResourceDefinition" | "VolumeAttributesClass") => (self.group, "v1beta1"),
                ("resource.k8s.io", _) => (self.group, "v1beta2"),
                ("autoscaling", _) => (self.group, "v2"),
                _ => (self.group, self.version),
            };
            main.storage_version_hash = discovery::storage_version_hash(group, version, self.kind);
        }
        std::iter::once(main).chain(self.subresources.iter().map(|name| self.subresource_entry(name))).collect()
    }

    fn entry(&self, name: String, verbs: &[&str]) -> ApiResource {
        let kind = self.kind.into();
        ApiResource { name, namespaced: self.namespaced, kind, verbs: strings(verbs), ..ApiResource::default() }
    }

    fn subresource_entry(&self, name: &str) -> ApiResource {
        let mut entry = self.entry(format!("{}/{name}", self.plural), verbs_of(name));
        entry.kind += match name {
            "attach" => "AttachOptions",
            "exec" => "ExecOptions",
            "portforward" => "PortForwardOptions",
            "proxy" => "ProxyOptions",
            _ => "",
        };
        if let Some((group, kind, _)) = foreign_kind(name) {
            entry.kind = kind.into();
            if group != self.group {
                entry.group = group.into();
                entry.version = "v1".into();
            }
        }
        entry
    }
}

fn verbs_of(subresource: &str) -> &'static [&'static str] {
    match subresource {
        "binding" | "eviction" | "token" => CREATE,
        "finalize" => &["update"],
        "log" => &["get"],
        "attach" | "exec" | "portforward" => &["create", "get"],
        "proxy" => &["create", "delete", "get", "patch", "update"],
        _ => SUBRESOURCE_VERBS,
    }
}

/// Returns the group, kind and definition of a subresource whose kind differs from its parent's.
fn foreign_kind(subresource: &str) -> Option<(&'static str, &'static str, &'static str)> {
    Some(match subresource {
        "binding" => ("", "Binding", "io.k8s.api.core.v1.Binding"),
        "eviction" => ("policy", "Eviction", "io.k8s.api.policy.v1.Eviction"),
        "scale" => ("autoscaling", "Scale", schema::SCALE),
        "token" => ("authentication.k8s.io", "TokenRequest", "io.k8s.api.authentication.v1.TokenRequest"),
        _ => return None,
    })
}

pub struct Types {
    generator: SchemaGenerator,
    kinds: Vec<(String, Value)>,
}

impl Types {
    pub fn new() -> Self {
        let settings =
            SchemaSettings::default().with(|settings| settings.definitions_path = "/components/schemas/".into());
        Self { generator: settings.into_generator(), kinds: Vec::new() }
    }

    pub fn kind<T: k8s_openapi::Resource + JsonSchema>(&mut self) {
        self.generator.subschema_for::<T>();
        self.kinds.push((T::schema_name().into_owned(), schema::gvk(T::GROUP, T::VERSION, T::KIND)));
    }

    pub fn cluster<T: k8s_openapi::Resource + JsonSchema>(&mut self) -> Row {
        self.kind::<T>();
        Row {
            group: T::GROUP,
            version: T::VERSION,
            kind: T::KIND,
            plural: T::URL_PATH_SEGMENT,
            definition: T::schema_name().into_owned(),
            verbs: STORED,
            ..Row::default()
        }
    }

    pub fn namespaced<T: k8s_openapi::Resource + JsonSchema>(&mut self) -> Row {
        Row { namespaced: true, ..self.cluster::<T>() }
    }

    fn take_definitions(&mut self, release: Release) -> Object {
        let mut definitions = self.generator.take_definitions(false);
        corrections::apply(&mut definitions);
        release.differences().apply_to(&mut definitions);
        corrections::add_later_values(&mut definitions, release);
        definitions
    }

    /// Returns the collected schemas, plus those that every server has.
    pub fn into_schemas(mut self, rows: &[Row], release: Release) -> Object {
        self.kind::<TokenRequest>();
        self.kind::<Scale>();
        self.kind::<meta::APIGroup>();
        self.kind::<meta::APIGroupList>();
        self.kind::<meta::APIResourceList>();
        self.kind::<meta::APIVersions>();
        self.kind::<meta::Status>();
        self.generator.subschema_for::<meta::DeleteOptions>();
        self.generator.subschema_for::<meta::Patch>();
        self.generator.subschema_for::<meta::WatchEvent<()>>();
        self.generator.subschema_for::<Info>();
        let mut schemas = self.take_definitions(release);
        let mut versions: Vec<(&str, &str)> = rows.iter().map(|row| (row.group, row.version)).collect();
        versions.sort_unstable();
        versions.dedup();
        let in_every_version = |kind| {
            (schema::meta(kind), versions.iter().map(|(group, version)| schema::gvk(group, version, kind)).collect())
        };
        let kinds = self.kinds.into_iter().map(|(name, kind)| (name, vec![kind]));
        for (name, kinds) in kinds.chain(["DeleteOptions", "WatchEvent"].map(in_every_version)) {
            if let Some(schema) = schemas.child(&name) {
                schema.set(GVK, kinds);
            }
        }
        schemas
    }
}

/// Returns one type of the newest release and the types that it refers to, which is cheaper than building whole documents.
fn definitions_of<T: JsonSchema>() -> Object {
    let mut types = Types::new();
    types.generator.subschema_for::<T>();
    types.take_definitions(Release::newest())
}

pub fn metadata_definitions() -> Object {
    definitions_of::<meta::ObjectMeta>()
}

pub fn crd_definitions() -> Object {
    definitions_of::<CustomResourceDefinition>()
}
