//! What a grabber reads and a recorder writes.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

/// Java's default for a stream's `maximumSize`.
const MOST_REMEMBERED: u64 = i32::MAX as u64 - 8;
const MOST_IN_MEMORY: usize = 4 << 20;

/// A reader or a writer. What it cannot do is an error.
pub(crate) trait Stream: Send {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::Unsupported.into())
    }

    fn write_all(&mut self, _: &[u8]) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn can_seek(&self) -> bool;

    fn seek(&mut self, to: SeekFrom) -> io::Result<u64>;
}

type SeekFn<T> = Option<fn(&mut T, SeekFrom) -> io::Result<u64>>;

struct Reading<R>(R, SeekFn<R>);
struct Writing<W>(W, SeekFn<W>);

impl<R: Read + Send> Stream for Reading<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }

    fn can_seek(&self) -> bool {
        self.1.is_some()
    }

    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.1.ok_or(ErrorKind::NotSeekable)?(&mut self.0, to)
    }
}

impl<W: Write + Send> Stream for Writing<W> {
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn can_seek(&self) -> bool {
        self.1.is_some()
    }

    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.1.ok_or(ErrorKind::NotSeekable)?(&mut self.0, to)
    }
}

/// Lets a plain reader go back, by keeping what it has read. It never reads on only to learn the size, since a
/// live stream has none.
struct Remembering<R> {
    reader: R,
    /// `None` once the reader has given more than `most` bytes.
    kept: Option<SpooledTempFile>,
    most: u64,
    place: u64,
    read_bytes: u64,
    has_ended: bool,
}

impl<R: Read> Remembering<R> {
    fn read_on(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let new = buffer.get(..count).ok_or(ErrorKind::InvalidData)?;
        self.has_ended = count == 0;
        self.read_bytes += count as u64;
        let keep = |mut kept: SpooledTempFile| {
            kept.seek(SeekFrom::End(0)).and_then(|_| kept.write_all(new)).ok().map(|()| kept)
        };
        // Without room on the disk, the stream still plays to its end.
        self.kept = self.kept.take().filter(|_| self.read_bytes <= self.most).and_then(keep);
        Ok(count)
    }
}

impl<R: Read + Send> Stream for Remembering<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.read_bytes < self.place {
            let gap = (self.place - self.read_bytes).min(buffer.len() as u64) as usize;
            if self.read_on(&mut buffer[..gap])? == 0 {
                return Ok(0);
            }
        }
        let count = match &mut self.kept {
            Some(kept) if self.place < self.read_bytes => {
                kept.seek(SeekFrom::Start(self.place)).and_then(|_| kept.read(buffer))?
            }
            _ => self.read_on(buffer)?,
        };
        self.place += count as u64;
        Ok(count)
    }

    fn can_seek(&self) -> bool {
        true
    }

    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let place = match to {
            SeekFrom::Start(place) => Some(place),
            SeekFrom::Current(offset) => self.place.checked_add_signed(offset),
            SeekFrom::End(offset) => {
                self.read_bytes.checked_add_signed(offset).filter(|_| self.has_ended)
            }
        };
        let reachable = place.filter(|&place| self.kept.is_some() || place >= self.read_bytes);
        self.place = reachable.ok_or(ErrorKind::NotSeekable)?;
        Ok(self.place)
    }
}

pub(crate) enum Place<'a> {
    /// A URL, or a file's name as FFmpeg takes it.
    Name(String),
    /// `None` once it has been used.
    Stream(Option<Box<dyn Stream + 'a>>),
    /// A path that is not Unicode, which FFmpeg cannot be given.
    Unusable(PathBuf),
}

impl<'a> Place<'a> {
    fn stream(stream: impl Stream + 'a) -> Self {
        Self::Stream(Some(Box::new(stream)))
    }

    /// A name that looks like a URL, such as `12:30.mp4`, must not be taken for one.
    fn path(path: &Path) -> Self {
        let name =
            |name: &str| if name.contains(':') { format!("file:{name}") } else { name.into() };
        path.to_str().map_or_else(|| Self::Unusable(path.into()), |it| Self::Name(name(it)))
    }

    /// The name, which is empty for a stream, and the stream.
    pub(crate) fn open(&mut self) -> natptr::Result<(String, Option<Box<dyn Stream + 'a>>)> {
        let refusal = match self {
            Self::Name(name) => return Ok((name.clone(), None)),
            Self::Stream(stream @ Some(_)) => return Ok((String::new(), stream.take())),
            Self::Stream(None) => "a stream can be started only once".into(),
            Self::Unusable(path) => {
                format!("the path {path:?} is not Unicode; pass the open file instead")
            }
        };
        Err(crate::native::invalid(refusal))
    }
}

impl fmt::Debug for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Stream(_) => f.write_str("a stream"),
            Self::Unusable(path) => path.fmt(f),
        }
    }
}

/// What a grabber reads. A URL, a path and a [`File`] convert to it.
#[derive(Debug)]
pub struct Source<'a>(pub(crate) Place<'a>);

/// What a recorder writes. A URL, a path and a [`File`] convert to it.
#[derive(Debug)]
pub struct Target<'a>(pub(crate) Place<'a>);

impl<'a> Source<'a> {
    /// Java's `InputStream`. So that FFmpeg can go back, the first 2 GiB are kept: 4 MiB in memory, and
    /// more in a temporary file.
    pub fn reader(reader: impl Read + Send + 'a) -> Self {
        Self::reader_with(reader, MOST_REMEMBERED)
    }

    /// The same, with Java's `maximumSize`. Pass 0 for a live stream, which need not be kept.
    pub fn reader_with(reader: impl Read + Send + 'a, maximum_size: u64) -> Self {
        let kept = Some(SpooledTempFile::new(MOST_IN_MEMORY));
        Self(match maximum_size {
            0 => Place::stream(Reading(reader, None)),
            most => Place::stream(Remembering {
                reader,
                kept,
                most,
                place: 0,
                read_bytes: 0,
                has_ended: false,
            }),
        })
    }

    /// A reader that can seek, and so needs nothing kept.
    pub fn seekable<R: Read + Seek + Send + 'a>(reader: R) -> Self {
        Self(Place::stream(Reading(reader, Some(R::seek))))
    }
}

impl<'a> Target<'a> {
    /// Java's `OutputStream`. The recorder needs `set_format`, with a format that never goes back.
    pub fn writer(writer: impl Write + Send + 'a) -> Self {
        Self(Place::stream(Writing(writer, None)))
    }

    /// A writer that can seek, as MP4 needs. The recorder needs `set_format`.
    pub fn seekable<W: Write + Seek + Send + 'a>(writer: W) -> Self {
        Self(Place::stream(Writing(writer, Some(W::seek))))
    }
}

macro_rules! conversions {
    ($($end:ident)*) => {$(
        conversions!(@ $end, it:
            &str => Place::Name(it.into()), String => Place::Name(it), &String => Place::Name(it.clone()),
            &Path => Place::path(it), PathBuf => Place::path(&it), &PathBuf => Place::path(it),
            File => $end::seekable(it).0);
    )*};
    (@ $end:ident, $it:ident: $($from:ty => $place:expr),*) => {$(
        impl From<$from> for $end<'_> {
            fn from($it: $from) -> Self {
                Self($place)
            }
        }
    )*};
}

conversions!(Source Target);
