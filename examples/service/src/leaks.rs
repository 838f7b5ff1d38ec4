//! Leaks on demand, to try the report and the heap profile on.

use std::any::Any;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::post;
use natptr::prelude::*;
use serde::Deserialize;

use crate::rejection::Rejection;

const PIECE: usize = 1 << 10;

type Leak = Box<dyn Any + Send>;

#[derive(Deserialize)]
struct Size {
    bytes: usize,
}

pub fn routes() -> Router {
    Router::new().route("/leak/{kind}", post(plant))
}

pub fn planted() -> MutexGuard<'static, Vec<Leak>> {
    static PLANTED: Mutex<Vec<Leak>> = Mutex::new(Vec::new());
    PLANTED.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn plant(Path(kind): Path<String>, Query(size): Query<Size>) -> Result<(), Rejection> {
    let leak = match kind.as_str() {
        "rust" => leak_in_a_collection,
        "c" => leak_in_sqlite,
        "pointer" => leak_pointers,
        "task" => leak_in_the_background,
        _ => return Err(format!("{kind:?} is not one of rust, c, pointer and task").into()),
    };
    let leak = leak(size.bytes / PIECE)?;
    planted().push(leak);
    Ok(())
}

fn leak_in_a_collection(pieces: usize) -> Result<Leak, Rejection> {
    let mut kept = Vec::new();
    for _ in 0..pieces {
        kept.push(vec![1_u8; PIECE]);
    }
    Ok(Box::new(kept))
}

/// Leaves a database open, whose pages SQLite keeps in the C heap.
fn leak_in_sqlite(pieces: usize) -> Result<Leak, Rejection> {
    const FILL: &str = "CREATE TABLE kept AS SELECT zeroblob(?1)";
    let database = rusqlite::Connection::open_in_memory()?;
    database.execute(FILL, [pieces * PIECE])?;
    Ok(Box::new(database))
}

fn leak_pointers(pieces: usize) -> Result<Leak, Rejection> {
    let mut kept = Vec::new();
    for _ in 0..pieces {
        kept.push(BytePointer::new(PIECE)?);
    }
    Ok(Box::new(kept))
}

/// Starts a thread that belongs to no tenant, and whose queue nobody empties.
fn leak_in_the_background(pieces: usize) -> Result<Leak, Rejection> {
    #[inline(never)]
    fn queue_for_export(queue: &Sender<Vec<u8>>) {
        _ = queue.send(vec![1; PIECE]);
    }
    let (queue, unread) = channel();
    let export = move || (0..pieces).for_each(|_| queue_for_export(&queue));
    std::thread::Builder::new().name("exporter".into()).spawn(export)?;
    Ok(Box::new(unread))
}
