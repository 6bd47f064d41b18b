//! Liveness and readiness, on both ports.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::any;

use super::pages;
use crate::model::status::Status;
use crate::serve::handler::Shared;
use crate::serve::handler::address::Address;

pub fn router() -> Router<Arc<Shared>> {
    Router::new().route("/livez", any(live)).route("/readyz", any(ready)).route("/healthz", any(ready))
}

/// Below a workspace, these paths are the upstream's.
pub(super) fn path_of(address: &Address) -> Option<&'static str> {
    if address.workspace.is_some() {
        return None;
    }
    ["/livez", "/readyz", "/healthz"].into_iter().find(|path| *path == address.path())
}

async fn live() -> Response {
    pages::text("ok")
}

async fn ready(State(shared): State<Arc<Shared>>) -> Result<Response, Status> {
    shared.readiness()?;
    Ok(pages::text("ok"))
}
