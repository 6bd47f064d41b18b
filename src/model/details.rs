//! The parts of a definition that OpenAPI does not show. An API recovered from a server's documents lacks them.

use serde::Serialize;
use serde_json::{Value, json};

/// A server refuses a CRD in one of Kubernetes' own domains without this annotation.
pub const APPROVAL: &str = "api-approved.kubernetes.io";

/// Whether a definition of this group must have [`APPROVAL`].
pub fn needs_approval(group: &str) -> bool {
    ["k8s.io", "kubernetes.io"].iter().any(|domain| group == *domain || group.ends_with(&format!(".{domain}")))
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct DefinitionDetails {
    /// Includes the versions that are not served.
    pub versions: Vec<VersionDetails>,
    /// Kept from manifests only, for `diff`.
    pub conversion: Value,
    /// The value of [`APPROVAL`].
    pub approval: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct VersionDetails {
    pub name: String,
    pub is_stored: bool,
    pub is_deprecated: bool,
    pub deprecation_warning: Value,
    pub scale: Option<ScalePaths>,
    pub printer_columns: Value,
}

/// Each path has the form `.spec.replicas`, or is empty.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalePaths {
    pub spec_replicas: String,
    pub status_replicas: String,
    pub label_selector: String,
}

impl DefinitionDetails {
    pub fn version(&self, name: &str) -> Option<&VersionDetails> {
        self.versions.iter().find(|version| version.name == name)
    }
}

impl ScalePaths {
    pub fn read(scale: &Value) -> Self {
        let path = |field: &str| scale[field].as_str().unwrap_or_default().to_owned();
        Self {
            spec_replicas: path("specReplicasPath"),
            status_replicas: path("statusReplicasPath"),
            label_selector: path("labelSelectorPath"),
        }
    }

    pub fn to_json(&self) -> Value {
        let mut scale = json!({"specReplicasPath": self.spec_replicas, "statusReplicasPath": self.status_replicas});
        if !self.label_selector.is_empty() {
            scale["labelSelectorPath"] = self.label_selector.as_str().into();
        }
        scale
    }

    /// Returns the fields of each path, and whether the path leads to a replica count.
    pub fn fields(&self) -> impl Iterator<Item = (Vec<&str>, bool)> {
        let paths = [(&self.spec_replicas, true), (&self.status_replicas, true), (&self.label_selector, false)];
        paths
            .into_iter()
            .filter_map(|(path, is_replicas)| Some((path.strip_prefix('.')?.split('.').collect(), is_replicas)))
    }
}
