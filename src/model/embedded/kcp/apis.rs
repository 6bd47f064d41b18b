//! APIResourceSchema and APIConversion, of `apis.kcp.io`.

use schemars::JsonSchema;

use super::common::{AtomicList, Marker, NonEmpty};

#[derive(JsonSchema)]
struct VersionName(#[schemars(length(min = 1), pattern(r"^v[1-9][0-9]*([a-z]+[1-9][0-9]*)?$"))] String);

/// An unchangeable definition of a resource, for an APIExport to offer. Named `<prefix>.<plural>.<group>`.
#[derive(JsonSchema)]
pub struct ResourceSchema {
    /// The definition.
    spec: Option<ResourceSchemaSpec>,
}

#[derive(JsonSchema)]
struct ResourceSchemaSpec {
    /// The API group; empty for the core group.
    group: String,
    /// What the resource and its kind are called.
    names: Names,
    /// Whether objects live in namespaces.
    scope: Scope,
    /// The versions of the resource. Exactly one is the stored one.
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    versions: Vec<Version>,
    /// How objects get from one version to another. Needed with several versions.
    conversion: Option<ConversionMethod>,
    /// The rule that the names of objects must meet.
    #[schemars(extend("default" = "DNS1123Subdomain"))]
    name_validation: Option<NameRule>,
}

#[derive(JsonSchema)]
enum Scope {
    Cluster,
    Namespaced,
}

#[derive(JsonSchema)]
enum NameRule {
    #[schemars(rename = "DNS1123Subdomain")]
    Subdomain,
    PathSegmentName,
}

#[derive(JsonSchema)]
struct Names {
    /// The name in URLs, in lower case.
    plural: String,
    /// The name for one object, in lower case.
    singular: Option<String>,
    /// What objects have as their `kind`.
    kind: String,
    /// What lists have as their `kind`.
    list_kind: Option<String>,
    /// Abbreviations that kubectl accepts.
    short_names: Option<AtomicList<String>>,
    /// Collective names, such as `all`, that include this resource.
    categories: Option<AtomicList<String>>,
}

#[derive(JsonSchema)]
struct Version {
    /// The version, such as `v1beta1`.
    name: VersionName,
    /// Whether clients can use this version.
    #[schemars(extend("default" = true))]
    served: bool,
    /// Whether objects are stored in this version.
    storage: bool,
    /// The structural OpenAPI v3 schema of objects, with no `openAPIV3Schema` around it.
    #[schemars(extend("x-kubernetes-map-type" = "atomic", "x-kubernetes-preserve-unknown-fields" = true))]
    schema: Marker,
    /// Whether requests for this version get a warning.
    deprecated: Option<bool>,
    /// The text of that warning.
    deprecation_warning: Option<String>,
    /// The subresources that objects have.
    subresources: Option<Subresources>,
    /// Further columns for `kubectl get`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    additional_printer_columns: Option<Vec<Column>>,
}

#[derive(JsonSchema)]
struct Subresources {
    /// Serves `/status`, and lets only that change `.status`.
    status: Option<Marker>,
    /// Serves `/scale`, for `kubectl scale` and autoscalers.
    scale: Option<Scale>,
}

#[derive(JsonSchema)]
struct Scale {
    /// The field under `.spec` with the number of replicas wanted.
    spec_replicas_path: String,
    /// The field under `.status` with the number of replicas there are.
    status_replicas_path: String,
    /// The field with the label selector of the replicas, as text.
    label_selector_path: Option<String>,
}

#[derive(JsonSchema)]
struct Column {
    /// The heading.
    name: String,
    /// The OpenAPI type of the values.
    r#type: String,
    /// Where in an object the value is.
    json_path: String,
    /// What the column shows.
    description: Option<String>,
    /// The OpenAPI format of the values.
    format: Option<String>,
    /// Above 0, the column appears only in wide output.
    priority: Option<i32>,
}

#[derive(JsonSchema)]
struct ConversionMethod {
    /// `None` changes only `apiVersion`; `Webhook` asks a server.
    strategy: Strategy,
    /// The server to ask.
    webhook: Option<Webhook>,
}

#[derive(JsonSchema)]
enum Strategy {
    None,
    Webhook,
}

#[derive(JsonSchema)]
struct Webhook {
    /// How to reach it.
    client_config: Option<WebhookClient>,
    /// The versions of ConversionReview that it understands, the preferred one first.
    conversion_review_versions: AtomicList<String>,
}

#[derive(JsonSchema)]
struct WebhookClient {
    /// Its HTTPS address.
    #[schemars(extend("format" = "uri"))]
    url: Option<String>,
    /// The PEM certificates that vouch for it.
    #[schemars(extend("format" = "byte"))]
    ca_bundle: Option<String>,
}

/// Rules that convert between the versions of the APIResourceSchema with the same name.
#[derive(JsonSchema)]
pub struct Conversion {
    metadata: Marker,
    /// The rules.
    spec: ConversionSpec,
}

#[derive(JsonSchema)]
struct ConversionSpec {
    /// One entry for each direction between two versions.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["from", "to"]))]
    conversions: Vec<Direction>,
}

#[derive(JsonSchema)]
struct Direction {
    /// The version to convert from.
    from: VersionName,
    /// The version to convert to.
    to: VersionName,
    /// The fields that move or change.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["destination"]))]
    rules: Vec<Rule>,
    /// Fields that the target lacks, kept in an annotation for the way back.
    preserve: Option<Vec<String>>,
}

#[derive(JsonSchema)]
struct Rule {
    /// The path of the field to read, such as `.spec.name`.
    field: NonEmpty,
    /// The path of the field to write.
    destination: NonEmpty,
    /// A CEL expression that makes the new value from the old one, `self`.
    transformation: Option<String>,
}
