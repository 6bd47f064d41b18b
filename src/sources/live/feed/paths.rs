//! Where the resources that several sources watch are listed. Newer versions come first.

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const EXPORTS: [&str; 2] = ["/apis/apis.kcp.io/v1alpha2/apiexports", "/apis/apis.kcp.io/v1alpha1/apiexports"];
pub const SLICES: &str = "/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";
pub const SCHEMAS: &str = "/apis/apis.kcp.io/v1alpha1/apiresourceschemas";
