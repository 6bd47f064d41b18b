//! The operators' port: metrics and the status API, kept off the tenants' port.

mod prometheus;
mod status_api;
mod status_types;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use axum::routing::get;
use http::Method;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use self::status_api::PrettyJson;
use crate::model::status::Status;
use crate::serve::handler::Shared;
use crate::serve::listener;
use crate::serve::middleware::pages;

/// Uses hyper directly, because `axum::serve` has no timeout for reading headers.
pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let service = TowerToHyperService::new(router().with_state(shared));
    loop {
        let (socket, _) = listener::accept(&listener).await;
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service.clone()),
        );
    }
}

fn router() -> Router<Arc<Shared>> {
    let (status_api, document) = status_api::router().split_for_parts();
    status_api
        .route("/openapi.json", get(move || async { PrettyJson(document) }))
        .route("/metrics", get(prometheus::metrics))
        .merge(pages::health_router())
        .fallback(not_found)
        .layer(map_request(require_read))
}

async fn require_read(request: Request) -> Result<Request, Status> {
    match *request.method() {
        Method::GET | Method::HEAD => Ok(request),
        _ => Err(Status::read_only(request.method())),
    }
}

async fn not_found() -> Status {
    Status::not_found(
        "this port has /metrics, /status, /workspaces, /workspaces/<workspace>, /exports and /openapi.json",
    )
}
