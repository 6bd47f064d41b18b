//! The APIs that specgate serves for every workspace when it has no upstream.

mod kcp;
mod kubernetes;

use std::sync::{Arc, LazyLock};

use self::kubernetes::Server;
pub use self::kubernetes::{crd_definitions, metadata_definitions};
use crate::model::api::Api;
use crate::model::builtins::Builtins;

/// The built-in types that kcp serves, as of Kubernetes 1.34.
pub static BUILTINS: LazyLock<Arc<Builtins>> = LazyLock::new(|| Arc::new(kubernetes::builtins(Server::Kcp)));

/// Every kind that kube-apiserver 1.34 serves by default.
pub static KUBERNETES: LazyLock<Arc<Builtins>> = LazyLock::new(|| Arc::new(kubernetes::builtins(Server::Kubernetes)));

/// kcp's core APIs, as of 0.32.
pub static KCP_APIS: LazyLock<Vec<Arc<Api>>> = LazyLock::new(kcp::apis);

/// kcp's APIs that a workspace of manifests has only if it binds their export in root, which is named after their group.
pub static OPTIONAL_KCP_APIS: LazyLock<Vec<Arc<Api>>> = LazyLock::new(kcp::optional_apis);

/// Shards exist only in the root workspace.
pub fn is_root_only(api: &Api) -> bool {
    api.is("core.kcp.io", "shards")
}
