//! The subclasses of `Pointer` that callers name. Each one's constructor and size are looked up
//! once.

#![allow(unsafe_code)]

use std::sync::{Mutex, OnceLock};

use jni::ids::JMethodID;
use jni::objects::{JClass, JObject};
use jni::refs::Global;
use jni::{Env, JValue, jni_sig, jni_str};

use crate::error::{Error, Result};
use crate::layout::Pointers;
use crate::lock;
use crate::raw::{Object, Thread};

pub(crate) struct Subclass {
    class: Global<JClass<'static>>,
    /// The constructor from a `Pointer`.
    constructor: JMethodID,
    size: OnceLock<usize>,
}

impl Subclass {
    pub(crate) fn get(
        env: &mut Env<'_>,
        pointers: &Pointers,
        class: &JClass<'_>,
    ) -> Result<&'static Self> {
        static KNOWN: Mutex<Vec<&Subclass>> = Mutex::new(Vec::new());
        let thread = Thread::new(env)?;
        let wanted = thread.borrow(class).ok_or_else(unfit)?;
        let is_wanted =
            |known: &&Self| thread.borrow(&known.class).is_some_and(|it| it.is_same(&wanted));
        if let Some(known) = lock(&KNOWN).iter().copied().find(is_wanted) {
            return Ok(known);
        } else if !env.is_assignable_from(class, pointers.class.as_class())? {
            return Err(unfit());
        }
        let signature = jni_sig!("(Lorg/bytedeco/javacpp/Pointer;)V");
        let constructor = env.get_method_id(class, jni_str!("<init>"), signature)?;
        let found = Self { class: env.new_global_ref(class)?, constructor, size: OnceLock::new() };
        let found = Box::leak(Box::new(found));
        lock(&KNOWN).push(found);
        Ok(found)
    }

    /// An instance that is a null pointer.
    pub(crate) fn null<'local>(&self, env: &mut Env<'local>) -> Result<JObject<'local>> {
        let arguments = [JValue::Object(&JObject::null()).as_jni()];
        // SAFETY: the constructor is this class's, and takes one object.
        Ok(unsafe { env.new_object_unchecked(&self.class, self.constructor, &arguments) }?)
    }

    /// The `sizeof` of the class that `instance` has, or 0 if it does not know.
    pub(crate) fn size(
        &self,
        pointers: &Pointers,
        instance: &Object<'_, Pointers>,
    ) -> Result<usize> {
        if let Some(&size) = self.size.get() {
            return Ok(size);
        }
        let size = usize::try_from(instance.run(&pointers.sizeof)?).unwrap_or(0);
        Ok(*self.size.get_or_init(|| size))
    }
}

#[cold]
pub(crate) fn unfit() -> Error {
    Error::invalid("the class is no JavaCPP Pointer that can start out null")
}
