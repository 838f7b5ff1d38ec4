//! Work that outlives its handler.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::get;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{spawn, upgraded};

pub fn routes() -> Router {
    Router::new()
        .route("/events", get(events))
        .route("/chat", get(async |socket: WebSocketUpgrade| socket.on_upgrade(upgraded(chat))))
        .route("/plain/chat", get(async |socket: WebSocketUpgrade| socket.on_upgrade(chat)))
}

/// Makes events whether or not the client reads them.
async fn events() -> impl IntoResponse {
    let (sender, receiver) = tokio::sync::mpsc::unbounded_channel::<Result<_, Infallible>>();
    spawn(async move {
        while sender.send(Ok(Event::default().data("x".repeat(256 << 10)))).is_ok() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    });
    Sse::new(UnboundedReceiverStream::new(receiver))
}

/// Keeps the whole conversation, and answers each message with their number.
async fn chat(mut socket: WebSocket) {
    let mut history = Vec::new();
    while let Some(Ok(message)) = socket.recv().await {
        history.push(message.into_data().to_vec());
        if socket.send(Message::text(history.len().to_string())).await.is_err() {
            return;
        }
    }
}
