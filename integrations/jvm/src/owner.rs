//! A deallocator that was taken over from JavaCPP.

#![allow(unsafe_code)]

use jni::objects::JObject;
use jni::refs::Global;
use jni::{Env, JavaVM, jni_sig, jni_str};
use natptr::{Deallocator, NativeDeallocator};

use crate::attach::call_java;

/// Frees Java's memory when it is dropped.
pub(crate) struct Owner(Option<Original>);

enum Original {
    /// A C function, which can be called without the JVM.
    Native(NativeDeallocator),
    /// A `Pointer.Deallocator`.
    Java(Global<JObject<'static>>),
}

impl Owner {
    /// # Safety
    /// `function` and `argument` are the fields of one of JavaCPP's `NativeDeallocator`s, and
    /// neither is 0. Java will not call the function itself.
    pub(crate) unsafe fn native(function: usize, argument: usize) -> Self {
        let function = std::ptr::with_exposed_provenance::<()>(function);
        // SAFETY: JavaCPP calls this address as a `void (*)(void*)`, once and on any thread.
        let deallocator = unsafe {
            NativeDeallocator::new(
                std::mem::transmute::<*const (), unsafe extern "C" fn(_)>(function),
                std::ptr::with_exposed_provenance_mut(argument),
            )
        };
        Self(Some(Original::Native(deallocator)))
    }

    pub(crate) fn java(deallocator: Global<JObject<'static>>) -> Self {
        Self(Some(Original::Java(deallocator)))
    }

    /// Frees the memory while JavaCPP is calling this crate. If a Java deallocator throws, its
    /// exception stays pending. It then reaches the code that closed the pointer, as it would
    /// without natptr.
    pub(crate) fn free_for_java(mut self) {
        if let (Some(Original::Java(deallocator)), Ok(vm)) = (&self.0, JavaVM::singleton()) {
            _ = vm.with_local_frame(4, |env| deallocate(env, deallocator));
            self.0 = None;
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let freed = match self.0.take() {
            None => Ok(()),
            Some(Original::Native(deallocator)) => Box::new(deallocator).deallocate(),
            Some(Original::Java(deallocator)) => {
                call_java(move |env| deallocate(env, &deallocator))
            }
        };
        natptr::extend::report(freed.map_err(|error| error.context("freeing Java's memory")));
    }
}

fn deallocate(env: &mut Env<'_>, deallocator: &JObject<'_>) -> jni::errors::Result<()> {
    env.call_method(deallocator, jni_str!("deallocate"), jni_sig!("()V"), &[]).map(drop)
}
