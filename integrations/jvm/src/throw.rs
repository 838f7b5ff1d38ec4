//! Errors and panics as Java's exceptions.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::errors::{Error as JniError, ErrorPolicy};
use jni::objects::JThrowable;
use jni::strings::{JNIStr, JNIString};
use jni::{Env, EnvUnowned, jni_str};
use natptr::ErrorKind;

use crate::error::{Error, Result};

/// Runs the body of a native method. Its error or panic is thrown as [`Throw`] describes.
pub fn run<'local, T: Default + 'local>(
    mut env: EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    env.with_env(body).resolve::<Throw>()
}

/// The error policy that throws what JavaCPP would, for `jni`'s macros and `resolve`.
///
/// | Failure | Exception |
/// |---|---|
/// | `NullPointer`, `Released` | `NullPointerException` |
/// | `OutOfBounds` | `IndexOutOfBoundsException` |
/// | `InvalidArgument`, `Misaligned` | `IllegalArgumentException` |
/// | `LimitExceeded`, `OutOfMemory`, `TimedOut` | `OutOfMemoryError` |
/// | `Borrowed`, `Closed`, `Inaccessible`, `Leaked` | `IllegalStateException` |
/// | `NumberFormat` | `NumberFormatException` |
/// | `Unsupported` | `UnsupportedOperationException` |
/// | `LibraryNotFound`, `SymbolNotFound` | `UnsatisfiedLinkError` |
/// | an exception that `jni` caught | that exception |
/// | a panic, or any other error | `RuntimeException` |
///
/// An exception that is pending already stays the one that Java sees. The failure is added to it
/// as a suppressed exception.
#[derive(Debug)]
#[non_exhaustive]
pub struct Throw;

impl<T: Default, E: Into<Error>> ErrorPolicy<T, E> for Throw {
    type Captures<'local: 'method, 'method> = ();

    fn on_error<'local: 'method, 'method>(
        env: &mut Env<'local>,
        (): &mut (),
        error: E,
    ) -> jni::errors::Result<T> {
        throw(env, error.into());
        Ok(T::default())
    }

    fn on_panic<'local: 'method, 'method>(
        env: &mut Env<'local>,
        (): &mut (),
        payload: Box<dyn Any + Send>,
    ) -> jni::errors::Result<T> {
        throw(env, panicked(payload).into());
        Ok(T::default())
    }
}

/// Leaves an exception pending. An exception that is pending already stays, and otherwise one is
/// thrown for `error`.
fn throw(env: &mut Env<'_>, error: Error) {
    if env.exception_check()
        && matches!(&error, Error::Jni(error) if matches!(**error, JniError::JavaException))
    {
        return;
    }
    let earlier = take_pending(env);
    raise(env, &error);
    if let Some(earlier) = earlier {
        // If the later exception cannot be attached as a suppressed one, the earlier one must still
        // be thrown.
        if let Some(later) = take_pending(env) {
            _ = earlier.add_suppressed(env, &later);
            env.exception_clear();
        }
        _ = env.throw(&earlier);
    }
}

pub(crate) fn take_pending<'local>(env: &mut Env<'local>) -> Option<JThrowable<'local>> {
    env.exception_occurred().inspect(|_| env.exception_clear())
}

/// The error for a panic with this payload.
pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> natptr::Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let error = natptr::Error::new(ErrorKind::Panicked, format!("Rust panicked: {text}"));
    // The payload's own drop may panic too.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(second);
    }
    error
}

/// Throws an exception for `error`. The `jni` crate returns an `Err` even for a successful throw,
/// so the results are ignored.
fn raise(env: &mut Env<'_>, error: &Error) {
    if let Some(caught) = caught(error) {
        _ = env.throw(caught);
        return;
    }
    _ = env.throw_new(class_for(error), JNIString::new(error.to_string()));
    if !env.exception_check() {
        // The exception's class was not found, and `jni` has cleared the exception of that lookup.
        // Java must still not see a success.
        _ = env.throw(error.to_string());
    }
}

fn caught(error: &Error) -> Option<&JThrowable<'static>> {
    let Error::Jni(error) = error else { return None };
    let exception = match &**error {
        JniError::CaughtJavaException { exception, .. } => exception,
        JniError::NoClassDefFound { cause, .. }
        | JniError::LinkageError { cause, .. }
        | JniError::ExceptionInInitializer { exception: cause } => cause.as_ref()?,
        _ => return None,
    };
    (!exception.is_null()).then_some(exception)
}

fn class_for(error: &Error) -> &'static JNIStr {
    use ErrorKind::*;
    let kind = match error {
        Error::Natptr(error) => Some(error.kind()),
        Error::Jni(error) => match **error {
            JniError::NullPtr(_) => Some(NullPointer),
            JniError::IndexOutOfBounds => Some(OutOfBounds),
            JniError::JniCall(jni::errors::JniError::NoMemory) => Some(OutOfMemory),
            _ => None,
        },
    };
    match kind {
        Some(NullPointer | Released) => jni_str!("java/lang/NullPointerException"),
        Some(OutOfBounds) => jni_str!("java/lang/IndexOutOfBoundsException"),
        Some(InvalidArgument | Misaligned) => jni_str!("java/lang/IllegalArgumentException"),
        Some(LimitExceeded | OutOfMemory | TimedOut) => jni_str!("java/lang/OutOfMemoryError"),
        Some(Borrowed | Closed | Inaccessible | Leaked) => {
            jni_str!("java/lang/IllegalStateException")
        }
        Some(NumberFormat) => jni_str!("java/lang/NumberFormatException"),
        Some(Unsupported) => jni_str!("java/lang/UnsupportedOperationException"),
        Some(LibraryNotFound | SymbolNotFound) => jni_str!("java/lang/UnsatisfiedLinkError"),
        _ => jni_str!("java/lang/RuntimeException"),
    }
}
