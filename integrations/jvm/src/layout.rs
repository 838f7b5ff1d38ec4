//! The classes and members of JavaCPP that a crossing uses. Several are private to JavaCPP and
//! could change, so all are looked up, with their types, before any is used.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::sync::OnceLock;

use jni::errors::Error as JniError;
use jni::{Env, JValue, jni_sig, jni_str};
use natptr::{Address, Bool, Boolean, CLong, ErrorKind};

use crate::error::{Error, Result};
use crate::raw::{Action, Any, Class, Extends, Field, Method, StaticMethod, Thread, To};

/// `Pointer`.
pub(crate) struct Pointers {
    pub(crate) class: Class<Self>,
    pub(crate) address: Field<Self, i64>,
    pub(crate) position: Field<Self, i64>,
    pub(crate) limit: Field<Self, i64>,
    pub(crate) capacity: Field<Self, i64>,
    pub(crate) deallocator: Field<Self, To<Deallocators>>,
    pub(crate) sizeof: Action<Self, i32>,
    /// The subclass for each element type that has one.
    typed: Vec<(TypeId, Class<Self>)>,
}

/// `Pointer.Deallocator`.
pub(crate) enum Deallocators {}

/// `Pointer.DeallocatorReference`, which counts references and waits for the collector.
pub(crate) struct References {
    pub(crate) class: Class<Self>,
    pub(crate) base: Class<Phantoms>,
    pub(crate) bytes: Field<Self, i64>,
    pub(crate) count: Field<Self, To<Counts>>,
    pub(crate) next: Field<Self, To<Self>>,
    pub(crate) clear: Action<Phantoms, ()>,
    pub(crate) remove: Action<Self, ()>,
}

/// `PhantomReference`.
pub(crate) enum Phantoms {}

// SAFETY: `Layout::find` checks that `DeallocatorReference` extends `PhantomReference`.
unsafe impl Extends<Phantoms> for References {}

/// `AtomicInteger`.
pub(crate) enum Counts {}

/// `Pointer.NativeDeallocator`, which calls a C function with an address.
pub(crate) struct Natives {
    pub(crate) class: Class<Self>,
    pub(crate) new: Method<Self>,
    pub(crate) argument: Field<Self, i64>,
    pub(crate) function: Field<Self, i64>,
    pub(crate) bytes: Field<Self, i64>,
    pub(crate) count: Field<Self, To<Counts>>,
    pub(crate) add: Action<Self, ()>,
}

// SAFETY: `Layout::find` checks that `NativeDeallocator` implements `Deallocator`.
unsafe impl Extends<Deallocators> for Natives {}

/// `Pointer.ProxyDeallocator`, which leads from a view to what it was made from.
pub(crate) struct Proxies {
    pub(crate) class: Class<Self>,
    pub(crate) pointer: Field<Self, To<Pointers>>,
    pub(crate) buffer: Field<Self, To<Buffers>>,
}

/// `PointerScope`.
pub(crate) struct Scopes {
    pub(crate) class: Class<Self>,
    pub(crate) inner: StaticMethod<Self>,
    pub(crate) attach: Method<Self>,
}

/// `java.nio.Buffer`.
pub(crate) struct Buffers {
    pub(crate) class: Class<Self>,
    pub(crate) position: Field<Self, i32>,
    pub(crate) limit: Field<Self, i32>,
    pub(crate) capacity: Field<Self, i32>,
    pub(crate) is_read_only: Action<Self, bool>,
    /// Each subclass, with the size of its elements.
    pub(crate) typed: Vec<(Class<Any>, usize)>,
}

pub(crate) struct Layout {
    pub(crate) pointers: Pointers,
    pub(crate) references: References,
    pub(crate) natives: Natives,
    pub(crate) proxies: Proxies,
    pub(crate) scopes: Scopes,
    pub(crate) buffers: Buffers,
    /// False under `org.bytedeco.javacpp.nopointergc`.
    pub(crate) has_collector: bool,
}

/// Finds JavaCPP's classes, and checks that this crate knows their layout.
///
/// The first crossing does this too. Call it from `JNI_OnLoad` to fail early. Also call it there if
/// the first crossing may be on a thread that Rust started, because such a thread sees only the
/// classes of the system's class loader.
///
/// # Errors
/// [`ErrorKind::Unsupported`], with the member that is missing, for an unknown layout.
pub fn init(env: &mut Env<'_>) -> Result<()> {
    Thread::new(env)?;
    Layout::get(env).map(drop)
}

impl Layout {
    pub(crate) fn get(env: &mut Env<'_>) -> Result<&'static Self> {
        static LAYOUT: OnceLock<Layout> = OnceLock::new();
        if let Some(layout) = LAYOUT.get() {
            return Ok(layout);
        }
        // The search runs class initialisers, which may come back here, so it holds no lock.
        let found = env.with_local_frame(32, Self::find).map_err(explain)?;
        stay_loaded();
        Ok(LAYOUT.get_or_init(|| found))
    }

    #[cold]
    fn find(env: &mut Env<'_>) -> Result<Self> {
        let pointer = javacpp::<Pointers>(env, "Pointer")?;
        let deallocator = javacpp::<Deallocators>(env, "Pointer$Deallocator")?;
        let reference = javacpp::<References>(env, "Pointer$DeallocatorReference")?;
        let native = javacpp::<Natives>(env, "Pointer$NativeDeallocator")?;
        let proxy = javacpp::<Proxies>(env, "Pointer$ProxyDeallocator")?;
        let scope = javacpp::<Scopes>(env, "PointerScope")?;
        let count = class::<Counts>(env, "java/util/concurrent/atomic/AtomicInteger")?;
        let buffer = class::<Buffers>(env, "java/nio/Buffer")?;
        let phantom = class::<Phantoms>(env, "java/lang/ref/PhantomReference")?;
        require_subclass(env, &reference, &phantom)?;
        require_subclass(env, &native, &reference)?;
        require_subclass(env, &reference, &deallocator)?;
        let queue = jni_sig!("Ljava/lang/ref/ReferenceQueue;");
        let queue = env.get_static_field(pointer.as_class(), jni_str!("referenceQueue"), queue)?;

        let layout = Self {
            has_collector: !queue.l()?.is_null(),
            proxies: Proxies {
                pointer: proxy.reference(env, "pointer", &pointer)?,
                buffer: proxy.reference(env, "buffer", &buffer)?,
                class: proxy,
            },
            natives: Natives {
                new: native.method(env, "<init>", "(Lorg/bytedeco/javacpp/Pointer;JJ)V")?,
                argument: native.long(env, "ownerAddress")?,
                function: native.long(env, "deallocatorAddress")?,
                bytes: native.long(env, "bytes")?,
                count: native.reference(env, "count", &count)?,
                add: native.action(env, "add")?,
                class: native,
            },
            references: References {
                bytes: reference.long(env, "bytes")?,
                count: reference.reference(env, "count", &count)?,
                next: reference.reference(env, "next", &reference)?,
                clear: phantom.action(env, "clear")?,
                base: phantom,
                remove: reference.action(env, "remove")?,
                class: reference,
            },
            pointers: Pointers::find(env, pointer, &deallocator)?,
            scopes: Scopes::find(env, scope)?,
            buffers: Buffers::find(env, buffer)?,
        };
        layout.natives.check_linked(env)?;
        Ok(layout)
    }
}

impl Pointers {
    fn find(
        env: &mut Env<'_>,
        class: Class<Self>,
        deallocator: &Class<Deallocators>,
    ) -> Result<Self> {
        let names = [
            (TypeId::of::<u8>(), "BytePointer"),
            (TypeId::of::<f32>(), "FloatPointer"),
            (TypeId::of::<f64>(), "DoublePointer"),
            (TypeId::of::<i32>(), "IntPointer"),
            (TypeId::of::<i64>(), "LongPointer"),
            (TypeId::of::<i16>(), "ShortPointer"),
            (TypeId::of::<u16>(), "CharPointer"),
            (TypeId::of::<i8>(), "BytePointer"),
            (TypeId::of::<u32>(), "IntPointer"),
            (TypeId::of::<u64>(), "LongPointer"),
            (TypeId::of::<usize>(), "SizeTPointer"),
            (TypeId::of::<CLong>(), "CLongPointer"),
            (TypeId::of::<Bool>(), "BoolPointer"),
            (TypeId::of::<Boolean>(), "BooleanPointer"),
            (TypeId::of::<Address>(), "PointerPointer"),
        ];
        let typed = names.into_iter().map(|(element, name)| {
            let subclass = javacpp(env, name)?;
            require_subclass(env, &subclass, &class).map(|()| (element, subclass))
        });
        Ok(Self {
            typed: typed.collect::<Result<_>>()?,
            address: class.long(env, "address")?,
            position: class.long(env, "position")?,
            limit: class.long(env, "limit")?,
            capacity: class.long(env, "capacity")?,
            deallocator: class.reference(env, "deallocator", deallocator)?,
            sizeof: class.action(env, "sizeof")?,
            class,
        })
    }

    /// JavaCPP's class for pointers to `T`, if it has one.
    pub(crate) fn class_for<T: 'static>(&self) -> Option<&Class<Self>> {
        self.typed.iter().find(|(element, _)| *element == TypeId::of::<T>()).map(|(_, class)| class)
    }
}

impl Natives {
    /// Fails unless JavaCPP's native library is loaded. Java calls a deallocator's function through
    /// that library, so without it Java could never release memory that it got from Rust.
    fn check_linked(&self, env: &mut Env<'_>) -> Result<()> {
        let empty = self.class.allocate(Thread::new(env)?)?;
        let nothing = [JValue::Long(0), JValue::Long(0)];
        env.call_method(empty.as_object(), jni_str!("deallocate"), jni_sig!("(JJ)V"), &nothing)?;
        Ok(())
    }
}

impl Scopes {
    fn find(env: &mut Env<'_>, class: Class<Self>) -> Result<Self> {
        let attach = "(Lorg/bytedeco/javacpp/Pointer;)Lorg/bytedeco/javacpp/PointerScope;";
        Ok(Self {
            inner: class.static_method(
                env,
                "getInnerScope",
                "()Lorg/bytedeco/javacpp/PointerScope;",
            )?,
            attach: class.method(env, "attach", attach)?,
            class,
        })
    }
}

impl Buffers {
    fn find(env: &mut Env<'_>, buffer: Class<Self>) -> Result<Self> {
        let sizes = [
            ("Byte", 1),
            ("Float", 4),
            ("Int", 4),
            ("Double", 8),
            ("Long", 8),
            ("Short", 2),
            ("Char", 2),
        ];
        let typed = sizes
            .into_iter()
            .map(|(name, size)| Ok((class(env, &format!("java/nio/{name}Buffer"))?, size)));
        Ok(Self {
            typed: typed.collect::<Result<_>>()?,
            position: buffer.int(env, "position")?,
            limit: buffer.int(env, "limit")?,
            capacity: buffer.int(env, "capacity")?,
            is_read_only: buffer.action(env, "isReadOnly")?,
            class: buffer,
        })
    }
}

fn class<K>(env: &mut Env<'_>, name: &str) -> Result<Class<K>> {
    // SAFETY: for each `K`, this file looks up members in one class only. Any other class that gets
    // the same `K` is checked to be a subclass of that one, unless `K` is `Any`.
    unsafe { Class::find(env, name) }
}

fn javacpp<K>(env: &mut Env<'_>, name: &str) -> Result<Class<K>> {
    class(env, &format!("org/bytedeco/javacpp/{name}"))
}

fn require_subclass<K, L>(env: &mut Env<'_>, class: &Class<K>, base: &Class<L>) -> Result<()> {
    match env.is_assignable_from(class.as_class(), base.as_class())? {
        true => Ok(()),
        false => Err(unknown(format_args!("{} does not extend {}", class.name(), base.name()))),
    }
}

/// Turns the error for a missing class or member into one that says that this JavaCPP is
/// unsupported.
fn explain(error: Error) -> Error {
    let Error::Jni(cause) = &error else { return error };
    match &**cause {
        JniError::FieldNotFound { name, sig } => {
            unknown(format_args!("it has no field {name} of type {sig}"))
        }
        JniError::MethodNotFound { name, sig } => {
            unknown(format_args!("it has no method {name}{sig}"))
        }
        JniError::NoClassDefFound { requested, .. } if !requested.ends_with("/Pointer") => {
            unknown(format_args!("it has no class {requested}"))
        }
        _ => error,
    }
}

fn unknown(reason: std::fmt::Arguments<'_>) -> Error {
    let message = format!(
        "this JavaCPP has a layout that natptr-jvm does not know: {reason}; \
         JavaCPP 1.5.10 and 1.5.14 are known to work"
    );
    Error::new(ErrorKind::Unsupported, message)
}

/// Keeps this native library from ever being unloaded. Java's objects will point to its functions,
/// and can outlive the class loader that loaded it.
fn stay_loaded() {
    // SAFETY: `Dl_info` is plain data, and `dladdr` fills it with a name that lives as long as this
    // library. `RTLD_NOLOAD` loads nothing. If the code is in the executable, nothing is needed.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(stay_loaded as *const _, &raw mut library) != 0 {
            libc::dlopen(
                library.dli_fname,
                libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE,
            );
        }
    }
}
