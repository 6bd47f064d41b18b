//! What a feed lists and watches, and where.

use crate::catalog::SourceKind;
use crate::catalog::object::Kind;
use crate::catalog::read::Reader;
use crate::model::discovery::strings;
use crate::sources::live::client::KubeClient;

/// The resources that several sources watch. Newer versions come first.
pub mod paths {
    pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    pub const EXPORTS: [&str; 2] = ["/apis/apis.kcp.io/v1alpha2/apiexports", "/apis/apis.kcp.io/v1alpha1/apiexports"];
    pub const SLICES: &str = "/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";
    pub const SCHEMAS: &str = "/apis/apis.kcp.io/v1alpha1/apiresourceschemas";
}

pub struct Feed {
    /// Shown in logs, metrics and the status API.
    pub name: String,
    pub client: KubeClient,
    pub kind: Kind,
    /// Tried in turn while the server answers 404, as older releases lack newer versions.
    pub paths: Vec<String>,
    /// A label or field selector, as a query parameter.
    pub selector: Option<(&'static str, String)>,
    /// Until the resource has been listed once, a 404 means that there are no objects.
    pub optional: bool,
    /// For an optional resource, a 403 does not hold up the start either.
    pub may_be_forbidden: bool,
    pub reader: Reader,
}

impl Feed {
    pub fn new(kind: Kind, client: &KubeClient, paths: &[&str], source_kind: SourceKind) -> Self {
        Self {
            name: format!("{}s", kind.name()),
            client: client.clone(),
            kind,
            paths: strings(paths),
            selector: None,
            optional: false,
            may_be_forbidden: false,
            reader: Reader::new(source_kind),
        }
    }

    pub fn only_named(self, name: &str) -> Self {
        Self { selector: Some(("fieldSelector", format!("metadata.name={name}"))), ..self }
    }

    pub(super) fn url(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        query.extend_pairs(&self.selector);
        format!("{path}?{}", query.finish())
    }
}
