//! What the bindings say about classes and methods. All of it is constant data.

use std::fmt;

use pointer_core::{Pointer, Result};

/// A JNI library, or a program that a jar ships.
#[derive(Debug)]
pub struct Library {
    /// As JavaCPP names it, such as `jniopencv_core`.
    pub name: &'static str,
    /// The folders of its jar and of the jars that this one depends on.
    pub jars: &'static [&'static str],
    /// The libraries to load first.
    pub preloads: &'static [&'static str],
    /// Whether it is a program, which is never loaded.
    pub is_program: bool,
}

/// A Java class, as a value: what `Mat.class` is in Java.
#[derive(Debug)]
pub struct ClassInfo {
    /// The class's binary name, and then those of its superclasses below `Pointer`.
    #[doc(hidden)]
    pub lineage: &'static [&'static str],
    #[doc(hidden)]
    pub library: Option<&'static Library>,
    /// The size of an element of one of natptr's own pointer types. 0 for a class of a jar.
    #[doc(hidden)]
    pub element_size: usize,
    #[doc(hidden)]
    pub dispatch: &'static [Dispatch],
}

/// A method that is chosen by the class that an object was made as.
#[derive(Debug)]
pub enum Dispatch {
    /// A method such as `asAlgorithm`, which converts to a base class as C++ does.
    Upcast(&'static str, unsafe fn(&'static str, Reference<'_>) -> Result<Pointer>),
    /// A virtual method: the name that C++ calls it by, its native method's name, and that method.
    Virtual(&'static str, &'static str, fn() -> Forwarder),
}

/// How to call a native method with the arguments that C++ gave to its virtual twin.
#[derive(Clone, Copy, Debug)]
pub struct Forwarder {
    pub(crate) signature: &'static Signature,
    /// Takes the native method's name, the upcall's environment, the object's address and the
    /// arguments.
    pub(crate) call: unsafe fn(&'static str, *const (), usize, *const u64) -> u64,
}

/// A pointer that is given to a call, with its type erased. Java's `null` has no pointer.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    /// If the declared class is one of a jar, this points to the start of an `Instance`.
    pub(crate) pointer: Option<std::ptr::NonNull<Pointer>>,
    pub(crate) declared: &'static ClassInfo,
    pub(crate) is_mutable: bool,
    pub(crate) borrow: std::marker::PhantomData<&'a Pointer>,
}

impl ClassInfo {
    /// A class of a jar that has no [`Dispatch`].
    #[doc(hidden)]
    pub const fn new(lineage: &'static [&'static str], library: Option<&'static Library>) -> Self {
        Self { lineage, library, element_size: 0, dispatch: &[] }
    }

    /// Java's name, with `/` between the packages.
    pub fn name(&self) -> &'static str {
        self.lineage.first().copied().unwrap_or("org/bytedeco/javacpp/Pointer")
    }

    pub(crate) fn simple_name(&self) -> &'static str {
        self.name().rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn extends(&self, base: &Self) -> bool {
        self.lineage.ends_with(base.lineage)
    }
}

/// The Java type of a parameter or a result.
#[derive(Clone, Copy, Debug)]
pub enum Type {
    /// By its letter in a descriptor.
    Primitive(char),
    /// An array of the primitive type with this letter.
    Array(char),
    /// A string, a buffer or an enum, by its binary name.
    Named(&'static str),
    /// A subclass of `Pointer`.
    Class(&'static ClassInfo),
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Primitive(letter) => write!(f, "{letter}"),
            Self::Array(letter) => write!(f, "[{letter}"),
            Self::Named(name) => write!(f, "L{name};"),
            Self::Class(class) => write!(f, "L{};", class.name()),
        }
    }
}

/// A native method, but for its name.
#[derive(Debug)]
pub struct Signature {
    pub(crate) class: &'static ClassInfo,
    pub(crate) parameters: &'static [Type],
}

impl Signature {
    /// What a descriptor has between its parentheses.
    pub(crate) fn descriptor(&self) -> String {
        self.parameters.iter().map(Type::to_string).collect()
    }
}
