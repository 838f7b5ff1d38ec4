//! The layer's own answers. None names a budget.

use http::header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use http::request::Parts;
use http::{Response, StatusCode, Version};
use pointer_core::extend::service::{Observed, last_room};
use pointer_core::{Budget, Error, max_physical_bytes};

pub(super) const REFUSED: &str = "not enough memory for this request";
const GRPC_STATUS: &str = "grpc-status";
const RESOURCE_EXHAUSTED: &str = "8";
/// A server keeps a buffer for each idle connection, as large as a body that passed through it needed.
const LARGE_BODY_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(super) enum Protocol {
    Http(Version),
    /// With the request's content type.
    Grpc(HeaderValue),
}

impl Protocol {
    pub(super) fn of(request: &Parts) -> Self {
        let grpc = request
            .headers
            .get(CONTENT_TYPE)
            .filter(|it| it.as_bytes().starts_with(b"application/grpc"));
        grpc.map_or(Self::Http(request.version), |content_type| Self::Grpc(content_type.clone()))
    }

    pub(super) fn is_grpc(&self) -> bool {
        matches!(self, Self::Grpc(_))
    }

    /// Whether a connection carries one request at a time.
    pub(super) fn is_http1(&self) -> bool {
        matches!(self, Self::Http(Version::HTTP_10 | Version::HTTP_11))
    }

    /// A refusal with the text of its body.
    pub(super) fn refusal(&self, error: Error) -> Response<&'static str> {
        let mut response = Response::new("");
        if let Self::Grpc(content_type) = self {
            *response.headers_mut() = grpc_refusal();
            response.headers_mut().insert(CONTENT_TYPE, content_type.clone());
        } else {
            *response.body_mut() = "not enough memory for this request\n";
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            response
                .headers_mut()
                .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response.extensions_mut().insert(error);
        response
    }

    /// Ends the connection after a large body, once half of the memory is in use.
    pub(super) fn free_buffers<B>(&self, response: &mut Response<B>, largest_body: u64) {
        if largest_body >= LARGE_BODY_BYTES
            && self.is_http1()
            && response.status() != StatusCode::SWITCHING_PROTOCOLS
            && max_physical_bytes().is_some_and(|limit| last_room() < limit / 2)
        {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }
}

/// The headers or the trailers of a refused gRPC call.
pub(super) fn grpc_refusal() -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(GRPC_STATUS, HeaderValue::from_static(RESOURCE_EXHAUSTED));
    headers.insert("grpc-message", HeaderValue::from_static(REFUSED));
    headers
}

pub(super) fn has_grpc_error(headers: &HeaderMap) -> bool {
    headers.get(GRPC_STATUS).is_some_and(|status| status != "0")
}

pub(super) fn is_failure<B>(response: &Response<B>) -> bool {
    response.status().is_client_error()
        || response.status().is_server_error()
        || has_grpc_error(response.headers())
}

pub(super) fn has_met_a_refusal(request: &Budget) -> bool {
    let request = Observed::new(request);
    request.kinds().any(|kind| request.refusals(kind).iter().any(|&count| count > 0))
}
