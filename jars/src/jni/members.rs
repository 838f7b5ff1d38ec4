//! The classes, fields and methods that JNI code looks up by name.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::object::Object;
use crate::signature::Forwarder;

const POINTER: &str = "org/bytedeco/javacpp/Pointer";

/// What a `jmethodID` points to.
#[derive(Debug)]
pub(crate) enum Method {
    /// `Pointer.init`.
    Init,
    /// `Loader.putMemberOffset`.
    PutMemberOffset,
    /// `Charset.forName`.
    CharsetForName,
    /// Gives its receiver, since a string, its bytes and an exception are all the same object here.
    Identity,
    /// The constructor of a string or an exception, which is the text that it is given.
    FromText,
    /// `Buffer.arrayOffset`.
    ArrayOffset,
    /// A callback's or a virtual method.
    Upcall(Upcall),
}

#[derive(Debug)]
pub(crate) struct Upcall {
    pub(crate) class: &'static str,
    pub(crate) name: String,
    /// What the descriptor has between its parentheses.
    pub(crate) parameters: String,
    /// For a virtual method: its native method, by name.
    pub(crate) native: OnceLock<(&'static str, Forwarder)>,
}

/// A class is a string with its name. There is one for each name, and it is never freed.
pub(super) fn class(name: &str) -> *mut Object {
    static CLASSES: Mutex<BTreeMap<&'static str, usize>> = Mutex::new(BTreeMap::new());

    let mut classes = CLASSES.lock().unwrap_or_else(PoisonError::into_inner);
    let address = classes.get(name).copied().unwrap_or_else(|| {
        let name: &'static str = name.to_owned().leak();
        let class = Box::into_raw(Box::new(Object::borrowing(name.as_ptr(), name.len())));
        *classes.entry(name).or_insert(class.expose_provenance())
    });
    std::ptr::with_exposed_provenance_mut(address)
}

/// The ID of a field. It is its offset plus 1, because JNI code takes 0 for a failure.
pub(super) fn field(class: &str, name: &str, descriptor: &str) -> Option<usize> {
    let offset = match (class, name, descriptor) {
        (POINTER, "address", "J") => offset_of!(Object, address),
        (POINTER, "position", "J") | ("java/nio/Buffer", "position", "I") => {
            offset_of!(Object, position)
        }
        (POINTER, "limit", "J") | ("java/nio/Buffer", "limit", "I") => offset_of!(Object, limit),
        (POINTER, "capacity", "J") | ("java/nio/Buffer", "capacity", "I") => {
            offset_of!(Object, capacity)
        }
        // An object is its own deallocator.
        (POINTER, "deallocator", _) | (_, "ownerAddress", "J") => offset_of!(Object, owner),
        (_, "value", "Z" | "B" | "S" | "I" | "J") => offset_of!(Object, value),
        _ => return None,
    };
    Some(offset + 1)
}

pub(super) fn method(class: &'static str, name: &str, descriptor: &str) -> Option<&'static Method> {
    static UPCALLS: Mutex<BTreeMap<String, &'static Method>> = Mutex::new(BTreeMap::new());

    let is_of_runtime =
        class.starts_with("java/") || class == POINTER || class.ends_with("javacpp/Loader");
    Some(match (class, name, descriptor) {
        (POINTER, "init", "(JJJJ)V") => &Method::Init,
        (_, "putMemberOffset", "(Ljava/lang/String;Ljava/lang/String;I)Ljava/lang/Class;") => {
            &Method::PutMemberOffset
        }
        ("java/nio/charset/Charset", "forName", _) => &Method::CharsetForName,
        ("java/nio/Buffer", "arrayOffset", _) => &Method::ArrayOffset,
        ("java/nio/Buffer", "array", _)
        | ("java/lang/String", "getBytes", _)
        | ("java/lang/Object", "toString", _) => &Method::Identity,
        ("java/lang/String", "<init>", _) | (_, "<init>", "(Ljava/lang/String;)V") => {
            &Method::FromText
        }
        _ if is_of_runtime || name == "<init>" => return None,
        _ => {
            let parameters = descriptor.strip_prefix('(')?.split_once(')')?.0.to_owned();
            let upcall =
                Upcall { class, name: name.to_owned(), parameters, native: OnceLock::new() };
            let mut upcalls = UPCALLS.lock().unwrap_or_else(PoisonError::into_inner);
            let entry = upcalls.entry(format!("{class}.{name}{descriptor}"));
            *entry.or_insert_with(|| Box::leak(Box::new(Method::Upcall(upcall))))
        }
    })
}
