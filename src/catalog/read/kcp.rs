//! Reads CRDs and kcp's objects, in every version from kcp 0.27 on.

use std::sync::{Arc, LazyLock};

use anyhow::{anyhow, bail};
use serde::Deserialize;
use serde_json::Value;

use super::envelope::{Envelope, parse, valid_path};
use crate::catalog::object::{
    Binding, BoundResource, Claim, Endpoint, Export, ExportReference, Kind, ObjectData, Shard, Slice, SourceKind,
};
use crate::model::api::{Names, Verbs};
use crate::model::definition::{DefinitionSpec, Form, ParsedDefinition};
use crate::model::discovery::null_as_default;
use crate::model::path::Name;
use crate::model::selector::{Labels, Selector};
use crate::model::target::Target;
use crate::openapi::json::text;
use crate::util::text::excerpt;
use crate::util::weak_map::Interner;

/// Go writes an empty list as `null` as often as it leaves it out.
type List<T> = Option<Vec<T>>;

pub fn definition(envelope: &Envelope, kind: Kind, source_kind: SourceKind) -> anyhow::Result<ObjectData> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        accepted_names: Option<Names>,
        #[serde(default)]
        conditions: Conditions,
    }

    let mut spec: DefinitionSpec = envelope.spec()?;
    if kind == Kind::Crd && source_kind != SourceKind::Manifests {
        let Status { accepted_names, conditions } = envelope.status()?;
        if !conditions.is_true("Established") {
            let failure = conditions.first_failure(&["NamesAccepted", "Established"]);
            let cause = failure.unwrap_or_else(|| "the server has not looked at it yet".into());
            return Ok(ObjectData::Excluded(format!("it is not Established: {cause}").into()));
        }
        spec.names = accepted_names.unwrap_or(spec.names);
    }
    let form = if kind == Kind::Crd { Form::Crd } else { Form::ResourceSchema };
    let mut details = spec.details(form);
    details.approval = envelope.metadata.annotations.approval.as_ref().map(|approval| approval.0.to_string());
    // A webhook's certificate is large, and is rotated.
    if source_kind != SourceKind::Manifests {
        (details.conversion, details.unserved_storage_schema) = (Value::Null, None);
    }
    let ParsedDefinition { mut api, schema_error } = spec.into_api(form).map_err(|cause| anyhow!("{cause:#}"))?;
    api.details = Some(details);
    if envelope.metadata.deletion_timestamp.is_some() && kind == Kind::Crd {
        api.verbs = Verbs::Terminating;
    }
    // kcp does not publish selectable fields, and a mirror must give the same documents as the on-demand source.
    if source_kind == SourceKind::Kcp {
        for version in &mut api.versions {
            version.selectable_fields.clear();
        }
    }
    match schema_error {
        Some(schema_error) if source_kind == SourceKind::Manifests => bail!("{schema_error}"),
        // A live server serves the resource even with an invalid schema, so clients must be able to find it.
        schema_error => Ok(ObjectData::Definition { api: api.intern(), schema_error: schema_error.map(Name::from) }),
    }
}

pub fn workspace(
    envelope: &Envelope,
    source_kind: SourceKind,
    shard: impl Fn() -> Option<Name>,
) -> anyhow::Result<Option<ObjectData>> {
    #[derive(Deserialize)]
    struct Spec {
        cluster: Option<String>,
    }
    #[derive(Deserialize)]
    struct Status {
        phase: Option<String>,
    }

    let cluster = envelope.spec::<Spec>()?.cluster.filter(|name| !name.is_empty());
    let cluster = cluster.map(|name| valid_path(&name, "spec.cluster")).transpose()?;
    if source_kind == SourceKind::Manifests {
        return Ok(Some(ObjectData::Link { cluster, shard: shard() }));
    }
    // Without a link, as for a mount, requests for the path go to kcp.
    let is_served = !matches!(envelope.status::<Status>()?.phase.as_deref(), Some("Scheduling" | "Unavailable"));
    let metadata = &envelope.metadata;
    let shard = metadata.annotations.shard.as_ref().filter(|_| metadata.deletion_timestamp.is_none());
    let shard = shard.map(|name| name.0.as_ref().into());
    Ok((is_served && cluster.is_some()).then_some(ObjectData::Link { cluster, shard }))
}

#[derive(Deserialize)]
struct Reference {
    path: Option<String>,
    name: Name,
}

impl Reference {
    fn resolve(self, own: &Name, field: &str) -> anyhow::Result<ExportReference> {
        let workspace =
            self.path.filter(|path| !path.is_empty()).map_or(Ok(own.clone()), |path| valid_path(&path, field))?;
        Ok(ExportReference { workspace, name: self.name })
    }
}

pub fn binding(envelope: &Envelope, own: &Name) -> anyhow::Result<Arc<Binding>> {
    static BINDINGS: LazyLock<Interner<Binding>> = LazyLock::new(Interner::default);
    #[derive(Deserialize)]
    struct Spec {
        reference: Wrapped,
    }
    #[derive(Deserialize)]
    struct Wrapped {
        export: Reference,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        api_export_cluster_name: Option<Name>,
        bound_resources: List<Bound>,
        #[serde(default)]
        conditions: Conditions,
    }
    #[derive(Deserialize)]
    struct Bound {
        #[serde(default)]
        group: String,
        resource: String,
        schema: Schema,
    }
    #[derive(Deserialize)]
    struct Schema {
        name: String,
        #[serde(rename = "UID", default)]
        uid: String,
    }

    let status: Status = envelope.status()?;
    let bound = |Bound { group, resource, schema }| BoundResource {
        group,
        plural: resource,
        schema_name: schema.name,
        schema_uid: schema.uid,
    };
    let failure = status.conditions.first_failure(&["APIExportValid", "BindingUpToDate", "InitialBindingCompleted"]);
    Ok(BINDINGS.intern(Binding {
        export: envelope.spec::<Spec>()?.reference.export.resolve(own, "spec.reference.export.path")?,
        export_cluster: status.api_export_cluster_name.filter(|name| !name.is_empty()),
        bound: status.bound_resources.into_iter().flatten().map(bound).collect(),
        refusal: failure.map(|failure| format!("kcp has not bound all of it: {failure}")),
        terminating: envelope.metadata.deletion_timestamp.is_some(),
    }))
}

#[derive(Deserialize)]
struct EndpointSpec {
    url: String,
    shards: Option<Shards>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shards {
    #[serde(default)]
    match_all: bool,
    selector: Option<Selector>,
}

fn endpoints(specs: List<EndpointSpec>, field: &str) -> anyhow::Result<Vec<Endpoint>> {
    let endpoint = |(index, spec): (usize, EndpointSpec)| {
        let shards = match spec.shards {
            Some(Shards { match_all: true, selector: Some(_) }) => {
                bail!("{field}[{index}].shards has both matchAll and a selector")
            }
            Some(Shards { match_all, selector }) => selector.or(match_all.then(Selector::default)),
            None => None,
        };
        Ok(Endpoint { url: Arc::new(target(&spec.url, &format!("{field}[{index}].url"))?), shards })
    };
    specs.into_iter().flatten().enumerate().map(endpoint).collect()
}

fn target(url: &str, field: &str) -> anyhow::Result<Target> {
    url.parse().map_err(|cause| anyhow!("{field}: {cause:#}"))
}

pub fn export(envelope: &Envelope, source_kind: SourceKind) -> anyhow::Result<ObjectData> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        latest_resource_schemas: List<String>,
        resources: List<ExportedResource>,
        permission_claims: List<ClaimSpec>,
    }
    #[derive(Deserialize)]
    struct ExportedResource {
        schema: String,
        #[serde(default)]
        storage: Value,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ClaimSpec {
        #[serde(default)]
        group: String,
        resource: String,
        identity_hash: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        virtual_workspaces: List<EndpointSpec>,
        identity_hash: Option<String>,
    }

    let spec: Spec = envelope.spec()?;
    // v1alpha1 has no field for resources with virtual storage, and moves them to an annotation.
    let hidden = envelope.metadata.annotations.hidden_schemas.as_ref();
    let hidden: List<ExportedResource> =
        hidden.map_or(Ok(None), |json| parse("the resource-schemas annotation", &json.0))?;
    let mut schemas = spec.latest_resource_schemas.unwrap_or_default();
    let mut cached_schemas = Vec::new();
    for ExportedResource { schema, storage } in spec.resources.into_iter().chain(hidden).flatten() {
        // Later releases put `Cluster` before the kind.
        if text(&storage["virtual"]["reference"]["kind"]).ends_with("CachedResourceEndpointSlice") {
            cached_schemas.push(schema.clone());
        }
        schemas.push(schema);
    }
    let status: Status = envelope.status()?;
    let identity = |hash: Option<String>| hash.filter(|hash| !hash.is_empty());
    let claim =
        |spec: ClaimSpec| Claim { group: spec.group, plural: spec.resource, identity: identity(spec.identity_hash) };
    Ok(ObjectData::Export(Box::new(Export {
        schemas,
        cached_schemas,
        claims: spec.permission_claims.into_iter().flatten().map(claim).collect(),
        identity: identity(status.identity_hash),
        endpoints: match endpoints(status.virtual_workspaces, "status.virtualWorkspaces") {
            // An error would keep the last good version of a live export, with endpoints that are out of date.
            Err(_) if source_kind != SourceKind::Manifests => Vec::new(),
            endpoints => endpoints?,
        },
    })))
}

pub fn slice(envelope: &Envelope, own: &Name) -> anyhow::Result<ObjectData> {
    #[derive(Deserialize)]
    struct Spec {
        export: Reference,
        partition: Option<String>,
    }
    #[derive(Deserialize)]
    struct Status {
        endpoints: List<EndpointSpec>,
        #[serde(default)]
        conditions: Conditions,
    }

    let spec: Spec = envelope.spec()?;
    let status: Status = envelope.status()?;
    Ok(ObjectData::Slice(Box::new(Slice {
        export: spec.export.resolve(own, "spec.export.path")?,
        endpoints: endpoints(status.endpoints, "status.endpoints")?,
        partition: spec.partition.filter(|name| !name.is_empty()),
        has_conditions: !status.conditions.0.is_empty(),
        failure: status.conditions.first_not_true(),
    })))
}

pub fn shard(envelope: &Envelope) -> anyhow::Result<ObjectData> {
    #[derive(Deserialize)]
    struct Spec {
        #[serde(rename = "baseURL")]
        base_url: String,
        #[serde(rename = "virtualWorkspaceURL")]
        virtual_workspace_url: Option<String>,
    }

    let spec: Spec = envelope.spec()?;
    let virtual_url = spec.virtual_workspace_url.as_ref().filter(|url| !url.is_empty()).unwrap_or(&spec.base_url);
    let mut labels: Labels = envelope.labels()?;
    // kcp adds this label itself, so a manifest need not have it.
    labels.entry("name".into()).or_insert_with(|| envelope.metadata.name.to_string());
    Ok(ObjectData::Shard(Arc::new(Shard {
        base_url: target(&spec.base_url, "spec.baseURL")?,
        virtual_workspace_url: target(virtual_url, "spec.virtualWorkspaceURL")?,
        labels,
    })))
}

/// `status.conditions`
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Conditions(#[serde(deserialize_with = "null_as_default")] Vec<Condition>);

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
}

impl Conditions {
    fn is_true(&self, wanted: &str) -> bool {
        self.0.iter().any(|condition| condition.r#type == wanted && condition.status == "True")
    }

    /// The reason and message of the first of `types` that is false.
    fn first_failure(&self, types: &[&str]) -> Option<String> {
        let failed =
            |wanted: &&str| self.0.iter().find(|condition| condition.r#type == *wanted && condition.status == "False");
        types.iter().find_map(failed).map(Condition::describe)
    }

    /// Describes the first condition that is false or unknown.
    fn first_not_true(&self) -> Option<String> {
        let condition = self.0.iter().find(|condition| condition.status != "True")?;
        Some(format!("its condition {} is not true ({})", excerpt(&condition.r#type), condition.describe()))
    }
}

impl Condition {
    fn describe(&self) -> String {
        let reason = excerpt(self.reason.as_ref().unwrap_or(&self.r#type));
        match &self.message {
            Some(message) => format!("{reason}: {}", excerpt(message)),
            None => reason,
        }
    }
}
