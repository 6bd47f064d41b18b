//! The tenants' port as a tower service. Each request comes with its `Arc<Peer>` as an extension.

mod access_log;
mod catch_panic;
mod cors;
mod dispatch;
pub mod health;
mod measure;
mod pages;
mod request_id;

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use tower::layer::layer_fn;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::body::UnsyncBoxBody;

use self::access_log::AccessLog;
use self::dispatch::Dispatcher;
use self::request_id::RequestId;
use crate::serve::handler::Shared;

pub type BoxedBody = UnsyncBoxBody<Bytes, BoxError>;
pub type RequestService = BoxCloneSyncService<Request<Incoming>, Response<BoxedBody>, Infallible>;

/// Must be called on the worker's runtime, where its upstream connections are to live.
pub fn for_worker(shared: &Arc<Shared>) -> RequestService {
    let dispatcher = Arc::new(Dispatcher::new(shared));
    let service = ServiceBuilder::new()
        .layer(catch_panic::layer())
        .service_fn(move |request| dispatcher.clone().dispatch(request));
    if shared.config.cors_origins.is_empty() {
        return observed(service, shared);
    }
    observed(cors::around(BoxCloneSyncService::new(service), shared), shared)
}

fn observed<S>(service: S, shared: &Shared) -> RequestService
where
    S: Service<Request<Incoming>, Response = Response<BoxedBody>, Error = Infallible, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    let service = measure::around(service, &shared.metrics);
    if !shared.config.access_log {
        return BoxCloneSyncService::new(service);
    }
    let path_prefix: Arc<str> = shared.config.path_prefix.as_str().into();
    let logged = ServiceBuilder::new()
        .layer(layer_fn(|inner| RequestId { inner }))
        .layer(layer_fn(|inner| AccessLog { inner, path_prefix: path_prefix.clone() }))
        .service(service);
    BoxCloneSyncService::new(logged)
}
