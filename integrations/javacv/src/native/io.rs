//! Rust's readers and writers as FFmpeg's input and output.

use std::io::{self, ErrorKind::Interrupted, SeekFrom};
use std::ptr::NonNull;
use std::sync::OnceLock;

use natptr::jars::Class;
use natptr::{Budget, BytePointer, Error, ErrorKind, Pointer, Result};

use super::log::made_once;
use super::{AVERROR_EOF, allocated, ff};
use crate::streams::Stream;

const BUFFER_BYTES: i32 = 32 << 10;
const FAILED: i32 = ff::AVERROR_EXTERNAL;

struct State<'a> {
    stream: Box<dyn Stream + 'a>,
    /// Why the stream has failed. FFmpeg only passes a status on.
    failure: Option<io::Error>,
}

/// An `AVIOContext`, whose `opaque` is the state.
pub(super) struct Io<'a> {
    pub(super) context: ff::AVIOContext,
    state: NonNull<State<'a>>,
}

// SAFETY: this owns the state as a box would, and the stream is `Send`.
unsafe impl Send for Io<'_> {}

/// Runs one operation for FFmpeg.
///
/// # Safety
/// `opaque` is the state of an `Io` that a call of FFmpeg is using.
unsafe fn serve(
    opaque: &Pointer,
    mut work: impl FnMut(&mut dyn Stream) -> io::Result<i64>,
) -> Result<i64> {
    // SAFETY: the owner does not touch the state during that call.
    let state = unsafe { &mut *opaque.as_ptr()?.cast::<State<'_>>() };
    loop {
        match work(&mut *state.stream) {
            Ok(result) => return Ok(result),
            Err(cause) if cause.kind() == Interrupted => {}
            // FFmpeg often asks for what it can do without, such as the size.
            Err(cause) if cause.kind() == io::ErrorKind::NotSeekable => return Ok(FAILED.into()),
            Err(cause) => {
                state.failure.get_or_insert(cause);
                return Ok(FAILED.into());
            }
        }
    }
}

unsafe fn read(opaque: &Pointer, buffer: &BytePointer, len: i32) -> Result<i32> {
    // SAFETY: FFmpeg lends `len` bytes, which are zeroed since a reader may look at them.
    unsafe {
        let (start, len) = (buffer.as_ptr()?, len.max(0) as usize);
        start.write_bytes(0, len);
        let buffer = std::slice::from_raw_parts_mut(start, len);
        let count = serve(opaque, |stream| Ok(stream.read(buffer)?.min(len) as i64))?;
        Ok(if count == 0 { AVERROR_EOF } else { count as i32 })
    }
}

unsafe fn write(opaque: &Pointer, buffer: &BytePointer, len: i32) -> Result<i32> {
    // SAFETY: FFmpeg lends `len` bytes that it has written.
    unsafe {
        let bytes = std::slice::from_raw_parts(buffer.as_ptr()?, len.max(0) as usize);
        Ok(serve(opaque, |stream| stream.write_all(bytes).map(|()| len.into()))? as i32)
    }
}

fn seek(stream: &mut dyn Stream, offset: i64, whence: i32) -> io::Result<i64> {
    let place = match whence & !ff::AVSEEK_FORCE {
        0 => stream.seek(SeekFrom::Start(offset.try_into().or(Err(io::ErrorKind::NotSeekable))?)),
        1 => stream.seek(SeekFrom::Current(offset)),
        2 => stream.seek(SeekFrom::End(offset)),
        _ => {
            let (here, end) = (stream.seek(SeekFrom::Current(0))?, stream.seek(SeekFrom::End(0))?);
            stream.seek(SeekFrom::Start(here)).map(|_| end)
        }
    };
    place?.try_into().map_err(io::Error::other)
}

impl<'a> Io<'a> {
    pub(super) fn new(stream: Box<dyn Stream + 'a>, is_output: bool) -> Result<Self> {
        static READ: OnceLock<ff::Read_packet_Pointer_BytePointer_int> = OnceLock::new();
        static WRITE: OnceLock<ff::Write_packet_Pointer_BytePointer_int> = OnceLock::new();
        static SEEK: OnceLock<ff::Seek_Pointer_long_int> = OnceLock::new();

        let can_seek = stream.can_seek();
        let state = NonNull::from(Box::leak(Box::new(State { stream, failure: None })));
        let mut io = Self { context: ff::AVIOContext::null(), state };
        // SAFETY: FFmpeg calls back with the `opaque` that is given here, and only inside its own calls.
        unsafe {
            let read = made_once(&READ, || {
                ff::Read_packet_Pointer_BytePointer_int::new(FAILED, |it, to, len| {
                    read(&it, &to, len)
                })
            })?;
            let write = made_once(&WRITE, || {
                ff::Write_packet_Pointer_BytePointer_int::new(FAILED, |it, from, len| {
                    write(&it, &from, len)
                })
            })?;
            let seek = made_once(&SEEK, || {
                ff::Seek_Pointer_long_int::new(FAILED.into(), |it, offset, whence| {
                    serve(&it, |stream| seek(stream, offset, whence))
                })
            })?;
            let buffer: BytePointer = allocated(ff::av_malloc(BUFFER_BYTES.into())?)?.cast();
            let opaque: Pointer = Pointer::from_ptr(state.as_ptr());
            let (read, write) = ((!is_output).then_some(read), is_output.then_some(write));
            let arguments = (
                &buffer,
                BUFFER_BYTES,
                i32::from(is_output),
                &opaque,
                read,
                write,
                can_seek.then_some(seek),
            );
            let context = ff::avio_alloc_context(arguments).and_then(allocated);
            io.context = context.inspect_err(|_| _ = ff::av_free(&buffer))?;
        }
        Ok(io)
    }

    fn state(&mut self) -> &mut State<'a> {
        // SAFETY: the state is ours, and no call of FFmpeg is using it.
        unsafe { self.state.as_mut() }
    }

    /// The stream's own error in place of `outcome`, if the stream has failed since the last time.
    pub(super) fn explain<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.state().failure.take().map_or(outcome, |cause| Err(stream_failure(cause)))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.state().stream.flush().map_err(stream_failure)
    }
}

fn stream_failure(cause: io::Error) -> Error {
    Error::new(ErrorKind::Os, format!("the stream failed: {cause}")).with_source(cause)
}

impl Drop for Io<'_> {
    fn drop(&mut self) {
        // In an overdrawn budget, the getter would fail.
        let entered = Budget::root().enter();
        // SAFETY: the context and the state are ours. FFmpeg may have replaced the buffer.
        unsafe {
            _ = self.context.buffer().and_then(|buffer| ff::av_free(&buffer));
            _ = ff::avio_context_free(&mut self.context);
            drop(entered);
            drop(Box::from_raw(self.state.as_ptr()));
        }
    }
}
