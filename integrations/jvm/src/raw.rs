//! Typed access to Java's objects, for the calls that every crossing makes.
//!
//! `jni`'s own accessors ask the JVM for a pending exception around each field access, and that
//! question costs more than the access. Here a crossing asks once at its start, and then only after
//! the calls that can throw.
//!
//! The parameter `K` names a Java class. An `Object<K>` is an instance of that class, and a
//! `Field<K, _>` or a `Method<K>` is a member of it. The types cannot be mixed up, because the
//! members for each `K` are looked up in one [`Class`] only.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use jni::Env;
use jni::ids::{JFieldID, JMethodID, JStaticMethodID};
use jni::objects::{JClass, JObject};
use jni::refs::Global;
use jni::signature::{RuntimeFieldSignature, RuntimeMethodSignature};
use jni::strings::JNIString;
use jni::sys::{self, jvalue};

use crate::error::{Error, Result};

/// Calls an entry of JNI's function table.
macro_rules! jni {
    ($thread:expr, $version:ident.$function:ident($($argument:expr),*)) => {
        ((**$thread.env).$version.$function)($thread.env $(, $argument)*)
    };
}

/// Any class.
pub(crate) enum Any {}

/// An attached thread with no pending exception. After any call here returns an `Err`, an exception
/// is pending, and the `Thread` must not be used again.
#[derive(Clone, Copy)]
pub(crate) struct Thread<'local> {
    env: *mut sys::JNIEnv,
    frame: PhantomData<&'local ()>,
}

pub(crate) struct Class<K> {
    class: Global<JClass<'static>>,
    name: String,
    instances: PhantomData<fn() -> K>,
}

/// A field of the class `K`. `V` is `i64`, `i32`, or `To<L>` for an object.
pub(crate) struct Field<K, V>(JFieldID, PhantomData<fn() -> (K, V)>);

pub(crate) struct To<L>(PhantomData<L>);

pub(crate) struct Method<K>(JMethodID, PhantomData<fn() -> K>);

/// A method without parameters. `R` is `()`, `bool` or `i32`.
pub(crate) struct Action<K, R>(JMethodID, PhantomData<fn() -> (K, R)>);

pub(crate) struct StaticMethod<K>(JStaticMethodID, PhantomData<fn() -> K>);

/// A JNI reference that is not null. Dropping this value deletes the reference, unless it was
/// borrowed from the caller.
pub(crate) struct Object<'local, K> {
    thread: Thread<'local>,
    raw: sys::jobject,
    is_ours: bool,
    class: PhantomData<K>,
}

impl<'local> Thread<'local> {
    pub(crate) fn new(env: &mut Env<'local>) -> Result<Self> {
        env.assert_top();
        let thread = Self { env: env.get_raw(), frame: PhantomData };
        thread.checked(thread)
    }

    /// The caller's reference, unless it is null.
    pub(crate) fn borrow<'a>(self, object: &'a JObject<'_>) -> Option<Object<'a, Any>>
    where
        'local: 'a,
    {
        let raw = object.as_raw();
        (!raw.is_null()).then_some(Object { thread: self, raw, is_ours: false, class: PhantomData })
    }

    fn checked<T>(self, value: T) -> Result<T> {
        // SAFETY: the thread is attached, and this call is allowed in any state.
        if unsafe { jni!(self, v1_2.ExceptionCheck()) } { Err(Error::pending()) } else { Ok(value) }
    }

    /// Owns `raw`, which a JNI call has just returned as an instance of `K`.
    fn own<K>(self, raw: sys::jobject) -> Option<Object<'local, K>> {
        (!raw.is_null()).then(|| Object { thread: self, raw, is_ours: true, class: PhantomData })
    }
}

impl<K> Class<K> {
    /// # Safety
    /// Every instance of the class `name` is an instance of the Java class that `K` stands for. For
    /// each `K`, members are looked up in one class only.
    pub(crate) unsafe fn find(env: &mut Env<'_>, name: &str) -> Result<Self> {
        let local = env.find_class(JNIString::new(name))?;
        let class = env.new_global_ref(&local);
        env.delete_local_ref(local);
        Ok(Self { class: class?, name: name.replace('/', "."), instances: PhantomData })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn as_class(&self) -> &JClass<'static> {
        &self.class
    }

    pub(crate) fn long(&self, env: &mut Env<'_>, name: &str) -> Result<Field<K, i64>> {
        self.field(env, name, "J")
    }

    pub(crate) fn int(&self, env: &mut Env<'_>, name: &str) -> Result<Field<K, i32>> {
        self.field(env, name, "I")
    }

    /// A field whose declared type is `class`.
    pub(crate) fn reference<L>(
        &self,
        env: &mut Env<'_>,
        name: &str,
        class: &Class<L>,
    ) -> Result<Field<K, To<L>>> {
        self.field(env, name, &format!("L{};", class.name.replace('.', "/")))
    }

    fn field<V>(&self, env: &mut Env<'_>, name: &str, signature: &str) -> Result<Field<K, V>> {
        let signature = RuntimeFieldSignature::from_str(signature)?;
        let id = env.get_field_id(&self.class, JNIString::new(name), signature.field_signature());
        Ok(Field(id?, PhantomData))
    }

    pub(crate) fn method(
        &self,
        env: &mut Env<'_>,
        name: &str,
        signature: &str,
    ) -> Result<Method<K>> {
        let signature = RuntimeMethodSignature::from_str(signature)?;
        let id = env.get_method_id(&self.class, JNIString::new(name), signature.method_signature());
        Ok(Method(id?, PhantomData))
    }

    pub(crate) fn action<R: Returned>(
        &self,
        env: &mut Env<'_>,
        name: &str,
    ) -> Result<Action<K, R>> {
        Ok(Action(self.method(env, name, R::SIGNATURE)?.0, PhantomData))
    }

    pub(crate) fn static_method(
        &self,
        env: &mut Env<'_>,
        name: &str,
        signature: &str,
    ) -> Result<StaticMethod<K>> {
        let (name, signature) =
            (JNIString::new(name), RuntimeMethodSignature::from_str(signature)?);
        let id = env.get_static_method_id(&self.class, name, signature.method_signature());
        Ok(StaticMethod(id?, PhantomData))
    }

    /// An instance whose fields are all zero. No constructor runs.
    pub(crate) fn allocate<'local>(&self, thread: Thread<'local>) -> Result<Object<'local, K>> {
        // SAFETY: the class is live. Null comes with an exception.
        thread
            .own(unsafe { jni!(thread, v1_1.AllocObject(self.class.as_raw())) })
            .ok_or_else(Error::pending)
    }

    /// # Safety
    /// `constructor` is a constructor, and takes `arguments`.
    pub(crate) unsafe fn construct<'local>(
        &self,
        thread: Thread<'local>,
        constructor: &Method<K>,
        arguments: &[jvalue],
    ) -> Result<Object<'local, K>> {
        let (class, id) = (self.class.as_raw(), constructor.0.into_raw());
        // SAFETY: the class is live, and the caller guarantees that `id` is a constructor that
        // takes these arguments.
        let made = unsafe { jni!(thread, v1_1.NewObjectA(class, id, arguments.as_ptr())) };
        thread.checked(thread.own(made))?.ok_or_else(Error::pending)
    }

    /// # Safety
    /// `method` takes `arguments`, and returns an `L`.
    pub(crate) unsafe fn call<'local, L>(
        &self,
        thread: Thread<'local>,
        method: &StaticMethod<K>,
        arguments: &[jvalue],
    ) -> Result<Option<Object<'local, L>>> {
        let (class, id) = (self.class.as_raw(), method.0.into_raw());
        // SAFETY: the class has this method, and the caller guarantees its arguments and its
        // result's type.
        let result =
            unsafe { jni!(thread, v1_1.CallStaticObjectMethodA(class, id, arguments.as_ptr())) };
        thread.checked(result).map(|result| thread.own(result))
    }
}

impl<'local, K> Object<'local, K> {
    pub(crate) fn thread(&self) -> Thread<'local> {
        self.thread
    }

    pub(crate) fn is<L>(&self, class: &Class<L>) -> bool {
        // SAFETY: both references are live.
        unsafe { jni!(self.thread, v1_1.IsInstanceOf(self.raw, class.class.as_raw())) }
    }

    pub(crate) fn is_same<L>(&self, other: &Object<'_, L>) -> bool {
        // SAFETY: both references are live.
        unsafe { jni!(self.thread, v1_1.IsSameObject(self.raw, other.raw)) }
    }

    /// This reference as an instance of `class`. If it is not one, it comes back as the error.
    pub(crate) fn cast<L>(self, class: &Class<L>) -> Result<Object<'local, L>, Self> {
        if !self.is(class) {
            return Err(self);
        }
        let Self { thread, raw, is_ours, .. } = *ManuallyDrop::new(self);
        Ok(Object { thread, raw, is_ours, class: PhantomData })
    }

    pub(crate) fn long(&self, field: &Field<K, i64>) -> i64 {
        // SAFETY: the object has this field, of this type.
        unsafe { jni!(self.thread, v1_1.GetLongField(self.raw, field.0.into_raw())) }
    }

    pub(crate) fn set_long(&self, field: &Field<K, i64>, value: i64) {
        // SAFETY: the object has this field, of this type.
        unsafe { jni!(self.thread, v1_1.SetLongField(self.raw, field.0.into_raw(), value)) }
    }

    pub(crate) fn int(&self, field: &Field<K, i32>) -> i32 {
        // SAFETY: the object has this field, of this type.
        unsafe { jni!(self.thread, v1_1.GetIntField(self.raw, field.0.into_raw())) }
    }

    pub(crate) fn get<L>(&self, field: &Field<K, To<L>>) -> Option<Object<'local, L>> {
        // SAFETY: the object has this field, of this type.
        self.thread
            .own(unsafe { jni!(self.thread, v1_1.GetObjectField(self.raw, field.0.into_raw())) })
    }

    pub(crate) fn set<L, M: Extends<L>>(
        &self,
        field: &Field<K, To<L>>,
        value: Option<&Object<'_, M>>,
    ) {
        let value = value.map_or(std::ptr::null_mut(), |value| value.raw);
        // SAFETY: the object has this field, whose type the value has.
        unsafe { jni!(self.thread, v1_1.SetObjectField(self.raw, field.0.into_raw(), value)) }
    }

    pub(crate) fn run<R: Returned>(&self, action: &Action<K, R>) -> Result<R> {
        // SAFETY: the object has this method, which takes nothing and returns an `R`.
        self.thread.checked(unsafe { R::call(self.thread, self.raw, action.0.into_raw()) })
    }

    /// Runs `action` as `base` defines it, whatever overrides it.
    pub(crate) fn run_inherited<L>(&self, base: &Class<L>, action: &Action<L, ()>) -> Result<()>
    where
        K: Extends<L>,
    {
        let (thread, class, id) = (self.thread, base.class.as_raw(), action.0.into_raw());
        // SAFETY: the object is an instance of `base`, whose method takes and returns nothing.
        unsafe {
            jni!(thread, v1_1.CallNonvirtualVoidMethodA(self.raw, class, id, std::ptr::null()))
        };
        thread.checked(())
    }

    /// Calls `method`, and drops the object that it returns.
    ///
    /// # Safety
    /// `method` takes `arguments`, and returns an object.
    pub(crate) unsafe fn call(&self, method: &Method<K>, arguments: &[jvalue]) -> Result<()> {
        let (thread, id) = (self.thread, method.0.into_raw());
        // SAFETY: the object has this method, and the caller guarantees that it takes these
        // arguments and returns an object.
        let result =
            unsafe { jni!(thread, v1_1.CallObjectMethodA(self.raw, id, arguments.as_ptr())) };
        thread.checked(result).map(|result| drop(thread.own::<Any>(result)))
    }

    /// Where a direct buffer's first element lies. `None` for any other object.
    pub(crate) fn direct_address(&self) -> Option<usize> {
        // SAFETY: both calls take any live reference.
        unsafe {
            let address = jni!(self.thread, v1_4.GetDirectBufferAddress(self.raw));
            (!address.is_null() || jni!(self.thread, v1_4.GetDirectBufferCapacity(self.raw)) >= 0)
                .then(|| address.expose_provenance())
        }
    }

    pub(crate) fn as_argument(&self) -> jvalue {
        jvalue { l: self.raw }
    }

    /// This reference, for `jni`'s own functions.
    pub(crate) fn as_object(&self) -> &JObject<'local> {
        // SAFETY: `JObject` is a transparent wrapper of a reference, and does not delete it.
        unsafe { &*std::ptr::from_ref(&self.raw).cast() }
    }

    /// Hands this reference to the caller's frame.
    pub(crate) fn into_object(self, env: &Env<'local>) -> JObject<'local> {
        // SAFETY: the reference is a local one of that frame, and is not deleted here.
        unsafe { JObject::from_raw(env, ManuallyDrop::new(self).raw) }
    }
}

impl<K> Drop for Object<'_, K> {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: the local reference is this value's own. The call is allowed in any state.
            unsafe { jni!(self.thread, v1_1.DeleteLocalRef(self.raw)) }
        }
    }
}

/// # Safety
/// Every instance of the class `Self` is one of the class `L`.
pub(crate) unsafe trait Extends<L> {}

// SAFETY: every instance of a class is an instance of that same class.
unsafe impl<K> Extends<K> for K {}

/// What an [`Action`] can return.
pub(crate) trait Returned {
    const SIGNATURE: &str;

    /// # Safety
    /// `object` has the method `id`, whose signature is [`SIGNATURE`](Self::SIGNATURE).
    unsafe fn call(thread: Thread<'_>, object: sys::jobject, id: sys::jmethodID) -> Self;
}

macro_rules! returned {
    ($($type:ty: $signature:literal, $function:ident;)*) => {$(
        impl Returned for $type {
            const SIGNATURE: &str = $signature;

            unsafe fn call(thread: Thread<'_>, object: sys::jobject, id: sys::jmethodID) -> Self {
                // SAFETY: the caller guarantees that the object has this method, which takes no
                // arguments and returns this type.
                unsafe { jni!(thread, v1_1.$function(object, id, std::ptr::null())) }
            }
        }
    )*};
}

returned! {
    (): "()V", CallVoidMethodA;
    bool: "()Z", CallBooleanMethodA;
    i32: "()I", CallIntMethodA;
}
