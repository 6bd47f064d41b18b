//! The demo's two endpoints. They stand for two shards of kcp, and keep their objects in memory.

mod read;
mod request;
mod store;
mod write;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{Method, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use self::request::{Failure, Request};
use self::store::Store;
use crate::catalog::Catalog;
use crate::model::target::Target;
use crate::net::tls::client::Trust;
use crate::sources::{Source, folder};

/// Starts the endpoints, and returns the demo's workspaces with routes to them.
pub async fn start(trust: Trust) -> anyhow::Result<Box<dyn Source>> {
    let listeners = [TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?];
    let [east, west] = [listeners[0].local_addr()?, listeners[1].local_addr()?].map(|it| format!("http://{it}"));
    let routes = include_str!("routes.yaml").replace("$EAST", &east).replace("$WEST", &west);
    let (source, catalog) =
        folder::demo(routes, Arc::new(east.parse::<Target>().map_err(|cause| anyhow::anyhow!("{cause}"))?), trust);
    for listener in listeners {
        tokio::spawn(serve(listener, catalog.clone()));
    }
    Ok(source)
}

async fn serve(listener: TcpListener, catalog: Arc<Catalog>) {
    let store = Arc::new(Store::default());
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // The process is out of files.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (store, catalog) = (store.clone(), catalog.clone());
        let service = service_fn(move |request| {
            let (store, catalog) = (store.clone(), catalog.clone());
            async move { Ok::<_, Infallible>(answer(request, store, &catalog).await.unwrap_or_else(Failure::into_response)) }
        });
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service));
    }
}

async fn answer(
    request: http::Request<Incoming>,
    store: Arc<Store>,
    catalog: &Catalog,
) -> Result<Response<Body>, Failure> {
    let request = Request::read(request, catalog).await?;
    let is_in_one_place = request.cluster != "*" && request.api.namespaced != request.namespace.is_empty();
    let is_watch = !["", "0", "false"].contains(&&*request.parameter("watch").to_lowercase());
    match (&request.method, request.name.is_empty()) {
        (&Method::GET, true) if is_watch => read::watch(request, store),
        (&Method::GET, false) if is_watch => Err(Failure::lacks("a watch at an object's URL. Use a fieldSelector")),
        (&Method::GET, true) => read::list(&request, &store),
        _ if !is_in_one_place => Err(Failure::bad_request("name one workspace, and a namespace if the kind has them")),
        (&Method::GET, false) => Ok(request::json(StatusCode::OK, &*request.stored(&store.lock())?)),
        (&Method::POST, true) => write::create(&request, &mut store.lock()),
        (&Method::PUT | &Method::PATCH, false) => write::update(&request, &mut store.lock()),
        (&Method::DELETE, _) if !request.is_status => write::delete(&request, &mut store.lock()),
        (method, _) => Err(Failure::lacks(&format!("{method} at this path"))),
    }
}
