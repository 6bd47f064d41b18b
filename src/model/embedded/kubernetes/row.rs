//! The table row of one built-in resource, from which its schemas, paths and discovery entries are built.

use crate::model::api::SUBRESOURCE_VERBS;
use crate::model::discovery::{self, ApiResource, strings};
use crate::openapi::common::CommonComponents;
use crate::openapi::json::{Object, ObjectExt};
use crate::openapi::operations::{self, OperationStyle, ResourceOperations, Subresource};
use crate::openapi::parameters::Parameters;
use crate::openapi::publish;
use crate::openapi::schema::{self, GVK};

pub const STORED: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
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
        if self.verbs.contains(&"watch") {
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
