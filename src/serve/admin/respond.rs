//! How the admin port's handlers answer.

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde::Serialize;

use crate::model::status::Status;
use crate::util::text;

/// Indented, since people read it with curl.
pub struct PrettyJson<T>(pub T);

impl<T: Serialize> IntoResponse for PrettyJson<T> {
    fn into_response(self) -> Response {
        match serde_json::to_string_pretty(&self.0) {
            Ok(json) => ([(CONTENT_TYPE, "application/json")], text::printable(&json) + "\n").into_response(),
            Err(error) => IntoResponse::into_response(Status::internal(error.to_string())),
        }
    }
}

/// Off the async threads: a page of a million workspaces takes a while, and an explanation waits for the store.
pub async fn blocking<T: Send + 'static>(
    answer: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<PrettyJson<T>, Status> {
    let answered = tokio::task::spawn_blocking(answer).await.map_err(|error| Status::internal(error.to_string()))?;
    answered.map(PrettyJson)
}
