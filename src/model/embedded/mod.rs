//! The APIs that specgate serves for every workspace when it has no upstream.

mod kcp;
mod kubernetes;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

pub use self::kubernetes::{Release, Server, crd_definitions, metadata_definitions};
use crate::model::api::Api;
use crate::model::builtins::Builtins;

type BuiltSets = HashMap<(Server, Release), Arc<Builtins>>;

/// Building a set is slow, so each is built once, when it is first used.
static BUILT: LazyLock<Mutex<BuiltSets>> = LazyLock::new(Mutex::default);

/// The built-in types that kcp serves, with their descriptions. They stand in for what an upstream does not publish.
pub static BUILTINS: LazyLock<Arc<Builtins>> = LazyLock::new(|| builtins(Server::Kcp, Release::EMBEDDED));

/// kcp's core APIs, as of 0.32.
pub static KCP_APIS: LazyLock<Vec<Arc<Api>>> = LazyLock::new(kcp::apis);

/// kcp's APIs that a workspace of manifests has only if it binds their export in root, which is named after their group.
pub static OPTIONAL_KCP_APIS: LazyLock<Vec<Arc<Api>>> = LazyLock::new(kcp::optional_apis);

/// Shards exist only in the root workspace.
pub fn is_root_only(api: &Api) -> bool {
    api.is("core.kcp.io", "shards")
}

/// The kinds of a Kubernetes release that a server has by default.
pub fn builtins(server: Server, release: Release) -> Arc<Builtins> {
    BUILT.lock().entry((server, release)).or_insert_with(|| kubernetes::builtins(server, release).into()).clone()
}

/// Whether these are the embedded built-ins of kcp, in any release.
pub fn is_of_kcp(builtins: &Builtins) -> bool {
    BUILT.lock().iter().any(|((server, _), built)| *server == Server::Kcp && built.digest == builtins.digest)
}
