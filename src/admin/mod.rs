//! The operators' port: metrics and the status API, kept off the tenants' port.

mod prometheus;
mod status_api;

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use tokio::net::TcpListener;

use crate::gateway::Shared;
use crate::server;
use crate::status::Status;

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    loop {
        let (socket, _) = server::accept(&listener).await;
        let shared = shared.clone();
        let service = service_fn(move |request: Request<_>| {
            let shared = shared.clone();
            let request = request.map(drop);
            async move {
                // A page of a million workspaces takes a while, and an explanation waits for the store.
                let answered = tokio::task::spawn_blocking(move || answer(&shared, &request)).await;
                let answered = answered.unwrap_or_else(|error| Err(internal(error)));
                Ok::<_, Infallible>(answered.unwrap_or_else(Status::into_response).map(Full::new))
            }
        });
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service));
    }
}

fn answer(shared: &Arc<Shared>, request: &Request<()>) -> Result<Response<Bytes>, Status> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return Err(Status::new(StatusCode::METHOD_NOT_ALLOWED, "everything here can only be read"));
    }
    let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
    match (path.as_ref(), path.strip_prefix("/workspaces/")) {
        ("/metrics", _) => Ok(respond(prometheus::CONTENT_TYPE, prometheus::render(shared).map_err(internal)?.into())),
        ("/livez", _) => Ok(respond("text/plain", "ok".into())),
        ("/readyz" | "/healthz", _) => shared.readiness().map(|()| respond("text/plain", "ok".into())),
        ("/openapi.json", _) => json(&status_api::document()),
        ("/status", _) => json(&status_api::status(shared)),
        ("/workspaces", _) => json(&status_api::workspaces(shared, request.uri().query().unwrap_or_default())?),
        (_, Some(name)) => json(&status_api::workspace(shared, name)?),
        _ => Err(Status::not_found(
            "this port has /metrics, /status, /workspaces, /workspaces/<workspace> and /openapi.json",
        )),
    }
}

fn internal(error: impl ToString) -> Status {
    Status::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

fn json(value: &impl Serialize) -> Result<Response<Bytes>, Status> {
    Ok(respond("application/json", (serde_json::to_string_pretty(value).map_err(internal)? + "\n").into()))
}

fn respond(content_type: &'static str, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
