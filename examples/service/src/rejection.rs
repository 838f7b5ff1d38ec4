//! A handler's failure.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

pub type Answer = Result<String, Rejection>;

/// Answers 400 with the cause. After a refusal of memory, the layer sends its own 503 instead.
pub struct Rejection(String);

impl<E: Display> From<E> for Rejection {
    fn from(cause: E) -> Self {
        Self(format!("{cause}\n"))
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, self.0).into_response()
    }
}
