//! The one error type.

use std::fmt;

use natptr::ErrorKind;

/// The result of passing memory between Java and Rust, or of a native method's body.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of natptr or of JNI. `?` converts both.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// natptr or this crate refused.
    Natptr(natptr::Error),
    /// A JNI call failed, or Java threw.
    Jni(Box<jni::errors::Error>),
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        natptr::Error::new(kind, message).into()
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// Stands for the exception that is pending on this thread.
    #[cold]
    pub(crate) fn pending() -> Self {
        jni::errors::Error::JavaException.into()
    }
}

impl From<natptr::Error> for Error {
    fn from(error: natptr::Error) -> Self {
        Self::Natptr(error)
    }
}

impl From<jni::errors::Error> for Error {
    fn from(error: jni::errors::Error) -> Self {
        Self::Jni(Box::new(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Natptr(error) => error.fmt(f),
            Self::Jni(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Natptr(error) => error.source(),
            Self::Jni(error) => error.source(),
        }
    }
}
