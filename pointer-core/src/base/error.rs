//! The one error type.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::base::refusal::Refusal;

/// The result of anything that would throw or crash in Java.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs to match on. [`Error`]'s `Display` says it for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pointer is null.
    #[doc(alias = "NullPointerException")]
    NullPointer,
    /// The memory was released, through this handle or another.
    Released,
    /// An index or a length reaches outside the allocation.
    #[doc(alias = "IndexOutOfBoundsException")]
    OutOfBounds,
    /// An argument makes no sense, or a size overflows.
    #[doc(alias = "IllegalArgumentException")]
    InvalidArgument,
    /// An open guard, or work that still runs, forbids this access.
    Borrowed,
    /// The address does not suit the element type, so no slice can be made.
    Misaligned,
    /// The address is device memory, or came from C with no known bounds.
    Inaccessible,
    /// A limit refused the bytes. [`Error::refusal`] has the figures.
    #[doc(alias = "OutOfMemoryError")]
    LimitExceeded,
    /// The allocator, the driver or a bounded pool had nothing left.
    OutOfMemory,
    /// The budget, or one above it, was closed.
    Closed,
    /// A wait for room reached its deadline. [`Error::refusal`] has the figures.
    TimedOut,
    /// Text is not a size.
    #[doc(alias = "NumberFormatException")]
    NumberFormat,
    /// An environment variable holds a value that cannot be used.
    InvalidSetting,
    /// The operation does not exist for this object or this library version.
    #[doc(alias = "UnsupportedOperationException")]
    Unsupported,
    /// A C library could not be loaded.
    #[doc(alias = "UnsatisfiedLinkError")]
    LibraryNotFound,
    /// A C library lacks a function.
    SymbolNotFound,
    /// A C function returned a failure. [`Error::status_code`] has its code.
    Status,
    /// A C++ function threw an exception. The message has its text.
    #[doc(alias = "RuntimeException")]
    Exception,
    /// A deallocator, reclaimer or callback panicked.
    Panicked,
    /// Memory that should have been freed is still charged.
    Leaked,
    /// The operating system refused a request.
    Os,
}

/// A failure, with a message that names its cause.
///
/// Where that cause is another error, such as the operating system's,
/// [`source`](std::error::Error::source) returns it.
#[derive(Clone)]
pub struct Error(Repr);

#[derive(Clone)]
enum Repr {
    /// Has no heap part, because the heap has just run out.
    Allocator {
        bytes: usize,
    },
    Described(Arc<Described>),
}

#[derive(Clone)]
struct Described {
    kind: ErrorKind,
    message: String,
    status_code: Option<i64>,
    refusal: Option<Box<Refusal>>,
    source: Option<Arc<Source>>,
}

/// A source is only ever read, so a panic cannot leave it half changed.
type Source = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

impl Error {
    /// An error of your own, for a binding or a deallocator.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Described::new(kind, message.into()).into_error()
    }

    /// The failure of the C function `function`, with its status's code, name and text.
    #[cold]
    pub fn status(function: &str, code: i64, name: &str, text: &str) -> Self {
        let separator = if text.is_empty() { "" } else { ": " };
        let message = format!("{function} failed with {name} ({code}){separator}{text}");
        Described { status_code: Some(code), ..Described::new(ErrorKind::Status, message) }
            .into_error()
    }

    /// The same error under another kind. The message and the status code stay.
    #[cold]
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Described { kind, ..self.into_described() }.into_error()
    }

    /// The same error, with `context` in front of its message.
    #[cold]
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        let described = self.into_described();
        Described { message: format!("{context}: {}", described.message), ..described }.into_error()
    }

    /// The same error, with `source` as what [`source`](std::error::Error::source) returns. The
    /// message stays as it is.
    #[cold]
    #[must_use]
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let source: Arc<Source> = Arc::new(AssertUnwindSafe(Box::new(source)));
        Described { source: Some(source), ..self.into_described() }.into_error()
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Repr::Allocator { .. } => ErrorKind::OutOfMemory,
            Repr::Described(described) => described.kind,
        }
    }

    /// The figures behind a refusal or a wait that timed out.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.described()?.refusal.as_deref()
    }

    /// The code that a C function failed with.
    pub fn status_code(&self) -> Option<i64> {
        self.described()?.status_code
    }

    /// An error that says "`what`: `cause`", and has `cause` as its source.
    #[doc(hidden)]
    #[cold]
    pub fn caused(
        kind: ErrorKind,
        what: impl fmt::Display,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, format!("{what}: {cause}")).with_source(cause)
    }

    #[cold]
    pub(crate) fn allocator(bytes: usize) -> Self {
        Self(Repr::Allocator { bytes })
    }

    /// The error that `make` returns, in a form that lets a loop with `?` in it be vectorised.
    ///
    /// A `Result` encodes `Ok` as a spare value of the error's tag. If a function that is not
    /// inlined returns the whole error, the optimiser must assume that the tag could mean `Ok` and
    /// the loop could go on. Here the tag is written inline, so the optimiser sees the loop end.
    #[inline(always)]
    pub(crate) fn leaving_loop(make: impl FnOnce() -> Self) -> Self {
        #[cold]
        #[inline(never)]
        fn described(make: impl FnOnce() -> Error) -> Arc<Described> {
            Arc::new(make().into_described())
        }
        Self(Repr::Described(described(make)))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    #[cold]
    pub(crate) fn refused(refusal: Refusal) -> Self {
        let described = Described::new(ErrorKind::LimitExceeded, refusal.to_string());
        Described { refusal: Some(Box::new(refusal)), ..described }.into_error()
    }

    fn described(&self) -> Option<&Described> {
        match &self.0 {
            Repr::Allocator { .. } => None,
            Repr::Described(described) => Some(described),
        }
    }

    fn into_described(self) -> Described {
        match self.0 {
            Repr::Allocator { .. } => Described::new(self.kind(), self.to_string()),
            Repr::Described(described) => Arc::unwrap_or_clone(described),
        }
    }
}

impl Described {
    fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, status_code: None, refusal: None, source: None }
    }

    fn into_error(self) -> Error {
        Error(Repr::Described(Arc::new(self)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Allocator { bytes } => write!(f, "the allocator could not supply {bytes} bytes"),
            Repr::Described(described) => f.write_str(&described.message),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.described()?.source.as_ref()?.0)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        use std::io::ErrorKind as Io;
        let kind = match error.kind() {
            ErrorKind::LimitExceeded | ErrorKind::OutOfMemory => Io::OutOfMemory,
            ErrorKind::TimedOut => Io::TimedOut,
            ErrorKind::InvalidArgument | ErrorKind::OutOfBounds => Io::InvalidInput,
            ErrorKind::Borrowed => Io::ResourceBusy,
            ErrorKind::Unsupported => Io::Unsupported,
            _ => Io::Other,
        };
        Self::new(kind, error)
    }
}
