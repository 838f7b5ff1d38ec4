//! Calls into Java from any thread, whether or not it is attached to the JVM.

use jni::errors::{Error, Result};
use jni::objects::JString;
use jni::{AttachConfig, AttachmentExceptionPolicy, Env, JavaVM, jni_sig, jni_str};
use natptr::ErrorKind;

use crate::throw::take_pending;

/// Runs `call` on this thread, and returns its exception as an error.
///
/// A thread that Rust started is attached only during the call, so that it cannot keep the JVM from
/// ending. An exception that is pending already is set aside, and then restored.
pub(crate) fn call_java(call: impl FnOnce(&mut Env<'_>) -> Result<()>) -> natptr::Result<()> {
    // Exceptions are handled below, because the `jni` crate's own policies take a local reference
    // for each frame of an exception's stack.
    let config =
        || AttachConfig::new().scoped(true).exceptions_policy(AttachmentExceptionPolicy::Ignore);
    let attached = |env: &mut Env<'_>| {
        let earlier = take_pending(env);
        let outcome = call(env).map_err(|error| describe(env, &error));
        if let Some(earlier) = earlier {
            _ = env.throw(&earlier);
        }
        Ok(outcome)
    };
    JavaVM::singleton()
        .and_then(|vm| vm.attach_current_thread_with_config(config, Some(8), attached))
        .unwrap_or_else(|error| Err(format!("the JVM cannot be reached: {error}")))
        .map_err(|message| natptr::Error::new(ErrorKind::Status, message))
}

/// Clears the pending exception and returns its text. Without one, it returns the text of `error`.
fn describe(env: &mut Env<'_>, error: &Error) -> String {
    let text = take_pending(env).and_then(|thrown| {
        let text =
            env.call_method(&thrown, jni_str!("toString"), jni_sig!("()Ljava/lang/String;"), &[]);
        env.cast_local::<JString<'_>>(text.ok()?.l().ok()?).ok()?.try_to_string(env).ok()
    });
    env.exception_clear();
    text.unwrap_or_else(|| error.to_string())
}
