//! specgate's error responses, as Kubernetes `Status` objects.

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Response, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use crate::openapi::json::{self, ObjectExt, object};
use crate::util::text;

#[derive(Clone, Debug)]
pub struct Status {
    pub code: StatusCode,
    content: Content,
    /// Adds `Retry-After`. Clients then repeat even a write, so set it only if the request was never forwarded.
    retry: bool,
}

#[derive(Clone, Debug)]
enum Content {
    Message(String),
    /// An upstream's own Status.
    Relayed(Bytes),
}

/// The schema of the response body, for the status API's OpenAPI document.
#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Status)]
pub struct StatusBody {
    kind: String,
    message: String,
    reason: String,
    code: u16,
}

impl Status {
    pub fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self { code, content: Content::Message(message.into()), retry: false }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorized() -> Self {
        let message = "Unauthorized: no valid bearer token or client certificate (kubectl sends them only over HTTPS)";
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    /// Forbidden and unknown workspaces get the same response, so that a caller cannot tell which exist.
    pub fn forbidden_workspace() -> Self {
        Self::new(StatusCode::FORBIDDEN, "workspace access not permitted: it does not exist, or you may not use it")
    }

    /// Like [`Status::forbidden_workspace`], for an export's address.
    pub fn forbidden_export() -> Self {
        Self::new(StatusCode::FORBIDDEN, "export access not permitted: it does not exist, or you may not use it")
    }

    pub fn no_consumer(name: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("there is no consumer of this export by the name {name:?}"))
    }

    /// Makes a client list again.
    pub fn expired(message: impl Into<String>) -> Self {
        Self::new(StatusCode::GONE, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn read_only(method: &Method) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("this can only be read, so {method} is not allowed"))
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn too_many_requests(message: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon()
    }

    pub fn retry_soon(self) -> Self {
        Self { retry: true, ..self }
    }

    /// Relays an upstream's error response, and wraps its body in a Status if it is not one.
    pub fn relay(answer: &Response<Bytes>) -> Self {
        let is_status = serde_json::from_slice::<Value>(answer.body()).is_ok_and(|body| body["kind"] == "Status");
        let content = if is_status {
            Content::Relayed(Bytes::copy_from_slice(answer.body()))
        } else {
            Content::Message(format!("the upstream says: {}", text::excerpt(&String::from_utf8_lossy(answer.body()))))
        };
        Self { code: answer.status(), content, retry: answer.headers().contains_key(RETRY_AFTER) }
    }

    /// Relays an upstream's Status with `origin` before its message, and drops metadata that the client cannot use.
    pub fn relay_from(origin: &str, mut status: Value) -> Self {
        let code = status["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        let code = code.filter(|code| code.as_u16() >= 400).unwrap_or(StatusCode::BAD_GATEWAY);
        let message = format!("{origin}: {}", json::text(&status["message"]));
        let Some(members) = status.as_object_mut() else { return Self::new(code, message) };
        members.extend(object! {"message": message, "metadata": {}, "code": code.as_u16()});
        Self { code, content: Content::Relayed(json::to_vec(&status).into()), retry: false }
    }

    /// Whether authentication or authorization failed.
    pub fn is_denial(&self) -> bool {
        matches!(self.code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    pub fn message(&self) -> String {
        match &self.content {
            Content::Message(message) => message.clone(),
            Content::Relayed(body) => {
                json::text(&serde_json::from_slice::<Value>(body).unwrap_or_default()["message"]).to_owned()
            }
        }
    }

    fn reason(&self) -> &'static str {
        match self.code.as_u16() {
            400 | 414 | 431 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            406 => "NotAcceptable",
            410 => "Expired",
            412 => "Conflict",
            413 => "RequestEntityTooLarge",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            408 | 504 => "Timeout",
            _ => "InternalError",
        }
    }

    pub fn to_json(&self) -> Bytes {
        match &self.content {
            Content::Relayed(body) => body.clone(),
            Content::Message(message) => {
                let own = StatusBody {
                    kind: "Status".into(),
                    message: message.clone(),
                    reason: self.reason().into(),
                    code: self.code.as_u16(),
                };
                let mut body = object! {"apiVersion": "v1", "metadata": {}, "status": "Failure"};
                body.extend(json::into_object(json!(own)));
                if self.retry {
                    body.set("details", json!({"retryAfterSeconds": 1}));
                }
                json::to_vec(&body).into()
            }
        }
    }

    pub fn into_response(self) -> Response<Bytes> {
        let mut response = Response::new(self.to_json());
        *response.status_mut() = self.code;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if self.retry {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if self.code == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if self.code == StatusCode::METHOD_NOT_ALLOWED {
            headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        }
        response
    }
}

impl axum::response::IntoResponse for Status {
    fn into_response(self) -> axum::response::Response {
        Status::into_response(self).map(axum::body::Body::from)
    }
}
