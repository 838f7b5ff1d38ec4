//! Ports zlib with the two public macros, and streams data through `deflate` and `inflate`. zlib's
//! own state comes from callbacks that allocate accounted pointers. It needs zlib.

#![allow(unsafe_code, missing_docs)]

use std::collections::HashMap;
use std::ffi::{c_ulong, c_void};
use std::io::Write;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use natptr::ffi::Status;
use natptr::prelude::*;
use natptr::{Error, Result, c_library, c_struct};

/// The padding between an `int` and a `long`. Windows has none, because its `long` has 32 bits.
const BEFORE_LONG: usize = size_of::<c_ulong>() - 4;

c_struct! {
    pub enum Flush: i32 { Z_NO_FLUSH = 0, Z_FINISH = 4 }
    pub enum Code: i32 {
        Z_OK = 0, Z_STREAM_END = 1, Z_NEED_DICT = 2, Z_STREAM_ERROR = -2, Z_DATA_ERROR = -3,
        Z_MEM_ERROR = -4, Z_BUF_ERROR = -5, Z_VERSION_ERROR = -6,
    }
    pub type alloc_func = fn(opaque: *mut c_void, items: u32, size: u32) -> *mut c_void;
    pub type free_func = fn(opaque: *mut c_void, address: *mut c_void);

    pub struct z_stream {
        next_in: *const u8,
        avail_in: u32,
        _: [u8; BEFORE_LONG],
        total_in: c_ulong,
        next_out: *mut u8,
        avail_out: u32,
        _: [u8; BEFORE_LONG],
        total_out: c_ulong,
        msg: *const c_char,
        state: *mut c_void,
        zalloc: fn alloc_func,
        zfree: fn free_func,
        opaque: *mut c_void,
        data_type: i32,
        _: [u8; BEFORE_LONG],
        adler: c_ulong,
        reserved: c_ulong,
        _: [u8; 4 - BEFORE_LONG],
    }
}

c_library! {
    static ZLIB = ["libz.so.1", "libz.dylib", "zlib1.dll"];

    unsafe extern ZLIB {
        safe fn zlibVersion() -> &'static CStr;
        unsafe fn deflateInit_(
            stream: *mut struct z_stream, level: i32, version: *const c_char, size: i32,
        ) -> status Code;
        unsafe fn deflate(stream: *mut struct z_stream, flush: Flush) -> status Code;
        unsafe fn deflateEnd(stream: *mut struct z_stream) -> status Code;
        unsafe fn inflateInit_(
            stream: *mut struct z_stream, version: *const c_char, size: i32,
        ) -> status Code;
        unsafe fn inflate(stream: *mut struct z_stream, flush: Flush) -> status Code;
        unsafe fn inflateEnd(stream: *mut struct z_stream) -> status Code;
    }
}

impl Status for Code {
    type Success = Self;

    fn check(self, function: &'static str) -> Result<Self> {
        match self {
            Z_OK | Z_STREAM_END => Ok(self),
            _ => Err(Error::status(function, self.0.into(), self.name().unwrap_or("a status"), "")),
        }
    }
}

const CHUNK: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    Deflate,
    Inflate,
}

/// A stream whose callbacks allocate in `budget`. The struct's fields keep them alive.
fn new_stream(budget: &Budget) -> Result<z_stream> {
    let blocks = Arc::new(Mutex::new(HashMap::new()));
    let (held, budget) = (Arc::clone(&blocks), budget.clone());
    let zalloc = alloc_func::new(null_mut(), move |_, items, size| {
        // zlib turns a refusal into Z_MEM_ERROR.
        let Ok(block) = BytePointer::new_in(items as usize * size as usize, &budget) else {
            return null_mut();
        };
        let address = block.as_ptr().map_or(null_mut(), |address| address.cast());
        held.lock().unwrap().insert(block.address(), block);
        address
    })?;
    let zfree = free_func::new((), move |_, address: *mut c_void| {
        if let Some(mut block) = blocks.lock().unwrap().remove(&address.addr()) {
            block.deallocate();
        }
    })?;
    let mut stream = z_stream::try_default()?;
    stream.set_zalloc(&zalloc)?.set_zfree(&zfree)?;
    Ok(stream)
}

/// Streams `data` through zlib, a chunk at a time, with zlib's state charged to `state`.
pub fn transcode(direction: Direction, data: &[u8], state: &Budget) -> Result<Vec<u8>> {
    let _scope = PointerScope::open();
    let mut stream = new_stream(state)?;
    let (input, output) = (BytePointer::new(CHUNK)?, BytePointer::new(CHUNK)?);
    let (version, size) = (zlibVersion()?, z_stream::sizeof() as i32);
    // SAFETY: the stream is zeroed but for its callbacks, which live as long as it does.
    unsafe {
        match direction {
            Direction::Deflate => deflateInit_(&stream, 6, version, size)?,
            Direction::Inflate => inflateInit_(&stream, version, size)?,
        }
    };

    let (mut chunks, mut result) = (data.chunks(CHUNK), Vec::new());
    let mut code = Z_OK;
    while code != Z_STREAM_END {
        if stream.avail_in()? == 0
            && let Some(chunk) = chunks.next()
        {
            stream.set_next_in(input.put_slice(chunk)?)?.set_avail_in(chunk.len() as u32)?;
        }
        stream.set_next_out(&output)?.set_avail_out(CHUNK as u32)?;
        // SAFETY: the stream is initialised, and its counts lie within `input` and `output`.
        code = unsafe {
            match direction {
                Direction::Deflate if chunks.len() == 0 => deflate(&stream, Z_FINISH)?,
                Direction::Deflate => deflate(&stream, Z_NO_FLUSH)?,
                Direction::Inflate => inflate(&stream, Z_NO_FLUSH)?,
            }
        };
        result.extend(&output.read()?[..CHUNK - stream.avail_out()? as usize]);
    }

    // SAFETY: the stream is initialised. After an error above, the scope frees zlib's state.
    unsafe {
        match direction {
            Direction::Deflate => deflateEnd(&stream)?,
            Direction::Inflate => inflateEnd(&stream)?,
        }
    };
    state.check_leaks().map(|()| result)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut text = Vec::new();
    for number in 0..50_000u64 {
        writeln!(text, "{number} squared is {}", number * number)?;
    }
    let state = Budget::root().child("zlib");
    let packed = transcode(Direction::Deflate, &text, &state)?;
    let unpacked = transcode(Direction::Inflate, &packed, &state)?;
    assert!(unpacked == text, "the round trip changed the data");

    let version = zlibVersion()?.to_string_lossy();
    println!("zlib {version}: {} -> {} -> {} bytes", text.len(), packed.len(), unpacked.len());
    println!("zlib's own state peaked at {} bytes", state.usage(MemoryKind::Host).peak_bytes());
    let (bytes, count) = (natptr::total_bytes(), natptr::total_count());
    println!("still charged: {bytes} bytes in {count} allocations");
    assert_eq!((bytes, count), (0, 0));
    Ok(())
}
