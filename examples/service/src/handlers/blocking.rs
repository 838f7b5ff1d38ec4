//! Work on the blocking threads, which nothing can stop once it has begun.

use std::hint::black_box;
use std::io::Cursor;

use axum::Router;
use axum::body::Bytes;
use axum::extract::Query;
use axum::routing::post;
use serde::Deserialize;
use tokio::task::JoinHandle;

use crate::rejection::Answer;

type Job = Box<dyn FnOnce() -> Answer + Send>;

#[derive(Deserialize)]
struct Size {
    #[serde(default)]
    rows: usize,
}

pub fn routes(spawn: fn(Job) -> JoinHandle<Answer>) -> Router {
    let on_thread = |work: fn(&[u8], usize) -> Answer| {
        post(move |Query(Size { rows }), body: Bytes| async move {
            spawn(Box::new(move || work(&body, rows))).await?
        })
    };
    let routes = Router::new()
        .route("/unzip", on_thread(unzip))
        .route("/image", on_thread(decode))
        .route("/fill", on_thread(fill))
        .route("/strings", on_thread(sort_strings))
        .route("/sort", on_thread(sort_in_sqlite));
    #[cfg(feature = "xml")]
    let routes = routes.route("/xml", on_thread(xml::parse));
    routes
}

fn unzip(body: &[u8], _: usize) -> Answer {
    Ok(format!("{} bytes\n", zstd::decode_all(body)?.len()))
}

fn decode(body: &[u8], _: usize) -> Answer {
    let image = image::ImageReader::new(Cursor::new(body)).with_guessed_format()?.decode()?;
    Ok(format!("{}x{}\n", image.width(), image.height()))
}

fn fill(_: &[u8], rows: usize) -> Answer {
    let mut numbers = vec![0_u64; rows];
    numbers.iter_mut().zip(0..).for_each(|(place, number)| *place = number);
    Ok(format!("{}\n", black_box(numbers).iter().sum::<u64>()))
}

fn sort_strings(_: &[u8], rows: usize) -> Answer {
    let name = |row: usize| format!("{:064}", row.wrapping_mul(0x9e37_79b9) % rows);
    let mut names: Vec<String> = (0..rows).map(name).collect();
    names.sort();
    Ok(format!("{} names, sorted: {}\n", names.len(), names.is_sorted()))
}

fn sort_in_sqlite(_: &[u8], rows: usize) -> Answer {
    const QUERY: &str = "
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
        SELECT randomblob(200) FROM numbers ORDER BY 1";
    let database = rusqlite::Connection::open_in_memory()?;
    database.pragma_update(None, "temp_store", "memory")?;
    let mut query = database.prepare(QUERY)?;
    let sorted = query.query_map([rows], |_| Ok(1))?.sum::<rusqlite::Result<u64>>()?;
    Ok(format!("{sorted} rows\n"))
}

#[cfg(feature = "xml")]
mod xml {
    use std::ffi::{c_int, c_ulong, c_void};

    use crate::rejection::Answer;

    #[link(name = "xml2")]
    unsafe extern "C" {
        fn xmlParseMemory(text: *const u8, len: c_int) -> *mut c_void;
        fn xmlDocGetRootElement(document: *mut c_void) -> *mut c_void;
        fn xmlChildElementCount(element: *mut c_void) -> c_ulong;
        fn xmlFreeDoc(document: *mut c_void);
    }

    /// Parses the body `copies` times, and holds all the documents at once.
    pub fn parse(body: &[u8], copies: usize) -> Answer {
        let len = c_int::try_from(body.len())?;
        // SAFETY: the body has `len` bytes. Each function accepts null, and a document is freed once.
        unsafe {
            let documents: Vec<_> =
                (0..copies).map(|_| xmlParseMemory(body.as_ptr(), len)).collect();
            let count = |&document| xmlChildElementCount(xmlDocGetRootElement(document));
            let elements: c_ulong = documents.iter().map(count).sum();
            documents.into_iter().for_each(|document| xmlFreeDoc(document));
            Ok(format!("{elements} elements\n"))
        }
    }
}
