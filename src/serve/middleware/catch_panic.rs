//! Turns a panic into a 500, so that it costs one request and not a connection's worth.

use std::any::Any;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use tower_http::catch_panic::CatchPanicLayer;

use crate::model::status::Status;
use crate::util::metrics::RouteLabel;

type Respond = fn(Box<dyn Any + Send>) -> Response<Full<Bytes>>;

pub fn layer() -> CatchPanicLayer<Respond> {
    CatchPanicLayer::custom(respond)
}

/// The panic's message may tell of another tenant, so only the log has it.
fn respond(_: Box<dyn Any + Send>) -> Response<Full<Bytes>> {
    let mut response = Status::internal("specgate failed on this request; its log has the cause").into_response();
    response.extensions_mut().insert(RouteLabel("panic"));
    response.map(Full::new)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::Request;
    use http_body_util::BodyExt;
    use tower::{ServiceBuilder, ServiceExt};

    use super::*;

    async fn fail(_: Request<()>) -> Result<Response<Full<Bytes>>, Infallible> {
        panic!("a secret")
    }

    #[tokio::test]
    async fn a_panic_is_a_status_that_keeps_its_message_to_itself() {
        let response = ServiceBuilder::new().layer(layer()).service_fn(fail).oneshot(Request::new(())).await.unwrap();
        assert_eq!(response.status(), 500);
        assert_eq!(response.extensions().get::<RouteLabel>().unwrap().0, "panic");
        let body = response.into_body().collect().await.unwrap().to_bytes();
        let status: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(status["reason"], "InternalError");
        assert!(!status.to_string().contains("secret"));
    }
}
