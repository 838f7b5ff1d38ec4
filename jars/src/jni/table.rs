//! The functions of a `JNIEnv`. Their slots and contracts are those of the JNI specification.
//!
//! # Safety
//! JNI code calls each function with live objects of the kinds that the specification names, and
//! with an environment of its own thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr::{self, null_mut};

use pointer_core::{Error, ErrorKind};

use super::env::Env;
use super::members::{self, Method};
use super::object::{Free, Object, Raw};
use super::upcalls;
use crate::ownership::native_owner;

pub(super) const VERSION: i32 = 0x1_0006;

/// The offsets of members, by class and member.
pub(crate) type Offsets = HashMap<String, HashMap<String, usize>>;

thread_local! {
    /// What the library that is being loaded has reported.
    pub(super) static OFFSETS: RefCell<Offsets> = RefCell::default();
}

type Ref = *mut Object;

/// `None` for null and for a token.
#[inline(always)]
unsafe fn object<'a>(it: Ref) -> Option<&'a mut Object> {
    // SAFETY: any other reference is a live object.
    if it.addr() & 1 == 0 { unsafe { it.as_mut() } } else { None }
}

unsafe fn text<'a>(it: Ref) -> std::borrow::Cow<'a, str> {
    // SAFETY: the caller passes a string, a class or an exception, or null.
    String::from_utf8_lossy(unsafe { object(it).map_or(&[], |it| it.elements()) })
}

unsafe fn name<'a>(it: *const c_char) -> &'a str {
    // SAFETY: JNI code passes a terminated string.
    unsafe { CStr::from_ptr(it) }.to_str().unwrap_or_default()
}

/// Makes the local reference of a new array or string.
#[inline(always)]
fn add_elements(env: &Env, made: Option<Object>) -> Ref {
    let Some(made) = made else {
        env.throw(Error::new(ErrorKind::OutOfMemory, "there is no memory for the result"));
        return null_mut();
    };
    env.latest.set(env.add(made));
    env.latest.get()
}

/// Declares functions whose bodies rely on the contract at the top of this file.
macro_rules! functions {
    ($($(#[$meta:meta])* fn $name:ident $(<$T:ident $(: $bound:path)?>)? ($($parameter:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$meta])*
        #[allow(unused_unsafe)]
        unsafe extern "system" fn $name $(<$T $(: $bound)?>)? ($($parameter)*) $(-> $result)? {
            // SAFETY: JNI code keeps the contract of the JNI function.
            unsafe { $body }
        }
    )*};
}

functions! {
    fn version(_: &Env) -> i32 { VERSION }
    fn zero(_: &Env) -> usize { 0 }
    fn yes(_: &Env) -> u8 { 1 }
    fn same(_: &Env, it: Ref) -> Ref { it }

    fn find_class(_: &Env, class: *const c_char) -> Ref { members::class(name(class)) }

    fn field_id(env: &Env, class: Ref, field: *const c_char, descriptor: *const c_char) -> usize {
        let (class, field, descriptor) = (text(class), name(field), name(descriptor));
        members::field(&class, field, descriptor).unwrap_or_else(|| {
            env.throw_unsupported(format_args!("the field {class}.{field} of type {descriptor}"));
            0
        })
    }

    fn method_id(env: &Env, class: Ref, method: *const c_char, descriptor: *const c_char) -> Option<&'static Method> {
        let class = object(class).and_then(|class| str::from_utf8(class.elements()).ok())?;
        let (method, descriptor) = (name(method), name(descriptor));
        let found = members::method(class, method, descriptor);
        if found.is_none() {
            env.throw_unsupported(format_args!("the method {class}.{method}{descriptor}"));
        }
        found
    }

    fn throw(env: &Env, exception: Ref) -> i32 {
        env.throw(Error::new(ErrorKind::Exception, text(exception).trim_end()));
        0
    }

    fn throw_new(env: &Env, class: Ref, message: *const c_char) -> i32 {
        let is_null = text(class).ends_with("NullPointerException");
        let kind = if is_null { ErrorKind::NullPointer } else { ErrorKind::Exception };
        env.throw(Error::new(kind, CStr::from_ptr(message).to_string_lossy()));
        0
    }

    fn exception_occurred(env: &Env) -> Ref {
        env.thrown().map_or(null_mut(), |error| {
            let message = error.to_string();
            env.give(Object::borrowing(message.as_ptr(), message.len()), Box::new(message))
        })
    }

    fn exception_clear(env: &Env) { env.take_thrown(); }
    fn exception_check(env: &Env) -> u8 { env.thrown().is_some().into() }

    fn alloc_object(env: &Env, _: Ref) -> Ref { env.add(Object::EMPTY) }

    fn delete_local(env: &Env, it: Ref) {
        if object(it).is_some() {
            env.delete(it);
        }
    }

    /// JNI code asks for this only to stand in for a callback that was released.
    fn new_global(env: &Env, it: Ref) -> Ref {
        if object(it).is_none_or(|it| it.references == 0) {
            return it;
        }
        env.delete(it);
        ptr::without_provenance_mut(upcalls::NOBODY)
    }

    /// Of a class, or of the object that a constructor was given. A callback's constructor asks
    /// before it has allocated.
    fn new_weak(env: &Env, it: Ref) -> Ref {
        let Some(made) = object(it).filter(|it| it.address == 0 || it.free.is_some()) else { return it };
        let token = match made.address {
            0 => upcalls::new_callback_token(),
            address => upcalls::object_token(address),
        };
        made.value = token as i64;
        env.latest.set(it);
        ptr::without_provenance_mut(token)
    }

    /// The arguments come as a `va_list`, whose layout differs by platform. They are not needed:
    /// JNI code constructs only strings and exceptions, each from the text that it has just made.
    fn new_object(env: &Env, _: Ref, _: &Method) -> Ref {
        object(env.latest.get()).into_iter().for_each(|text| text.references += 1);
        env.latest.get()
    }

    fn charset_for_name(env: &Env, class: Ref, _: &Method) -> Ref {
        let charset = text(env.latest.get()).into_owned();
        env.delete(env.latest.get());
        if !charset.eq_ignore_ascii_case("UTF-8") {
            env.throw_unsupported(format_args!("strings in {charset}"));
        }
        class
    }

    fn put_member_offset(env: &Env, _: Ref, _: &Method, arguments: *const u64) -> Ref {
        let [class, member] = [0, 1].map(|at| Ref::narrow(arguments.add(at)));
        if let (false, Ok(offset)) = (member.is_null(), usize::try_from(i32::narrow(arguments.add(2)))) {
            OFFSETS.with_borrow_mut(|offsets| {
                offsets.entry(text(class).into()).or_default().insert(text(member).into(), offset)
            });
        }
        [member, class].into_iter().for_each(|it| delete_local(env, it));
        null_mut()
    }

    fn init(env: &Env, it: Ref, _: Ref, _: &Method, arguments: &[usize; 4]) {
        let [address, size, owner, free] = *arguments;
        let free = std::mem::transmute::<usize, Option<Free>>(free);
        match object(if it.addr() & 1 == 0 { it } else { env.latest.get() }) {
            Some(it) => {
                (it.address, it.limit, it.capacity) = (address, size as i64, size as i64);
                (it.owner, it.free) = (owner, free);
            }
            None => Object { owner, free, ..Object::EMPTY }.discard(),
        }
    }

    fn call_method<T: Raw>(env: &Env, it: Ref, method: &Method, arguments: *const u64) -> T {
        let Method::Upcall(upcall) = method else {
            env.throw_unsupported(format_args!("{method:?} to take an array of arguments"));
            return T::ZERO;
        };
        T::narrow(&upcall.answer(env, it.addr(), arguments))
    }

    fn deallocator(_: &Env, it: Ref, _: usize) -> Ref {
        let Some(pointer) = object(it) else { return null_mut() };
        if let (0, Some(source)) = (pointer.owner, pointer.source) {
            pointer.owner = native_owner(source.as_ref(), pointer.address);
        }
        if pointer.owner == 0 { null_mut() } else { it }
    }

    /// Every field has 8 bytes, so a narrower read gives the low bits on the little-endian
    /// processors that natptr supports.
    fn get_field<T: Raw>(_: &Env, it: Ref, id: usize) -> T {
        it.byte_add(id - 1).cast::<T>().read()
    }

    fn set_field<T: Into<i64>>(_: &Env, it: Ref, id: usize, value: T) {
        if object(it).is_some() {
            it.byte_add(id - 1).cast::<i64>().write(value.into());
        }
    }

    fn length(_: &Env, it: Ref) -> i32 { object(it).map_or(0, |it| it.limit as i32) }
    fn address(_: &Env, it: Ref) -> usize { object(it).map_or(0, |it| it.address) }
    fn capacity(_: &Env, it: Ref) -> i64 { object(it).map_or(0, |it| it.capacity) }

    fn new_array<T>(env: &Env, len: i32) -> Ref {
        add_elements(env, Object::zeros::<T>(len.max(0) as usize))
    }

    fn get_region<T: Copy>(_: &Env, it: Ref, start: i32, len: i32, to: *mut T) {
        if let Some(array) = object(it).filter(|_| len > 0) {
            to.copy_from_nonoverlapping(array.start::<T>().add(start as usize), len as usize);
        }
    }

    fn set_region<T: Copy>(_: &Env, it: Ref, start: i32, len: i32, from: *const T) {
        if let Some(array) = object(it).filter(|_| len > 0) {
            from.copy_to_nonoverlapping(array.start::<T>().add(start as usize), len as usize);
        }
    }

    fn new_buffer(env: &Env, address: usize, bytes: i64) -> Ref {
        env.add(Object { address, limit: bytes, capacity: bytes, ..Object::EMPTY })
    }

    fn new_string(env: &Env, string: *const c_char) -> Ref {
        add_elements(env, Object::copy_of(CStr::from_ptr(string).to_bytes()))
    }

    fn string_bytes(_: &Env, it: Ref) -> *mut c_char {
        CString::new(&*text(it)).unwrap_or_default().into_raw()
    }

    fn release_string_bytes(_: &Env, _: Ref, bytes: *mut c_char) { drop(CString::from_raw(bytes)) }

    fn new_utf16_string(env: &Env, units: *const u16, len: i32) -> Ref {
        let string = String::from_utf16_lossy(std::slice::from_raw_parts(units, len as usize));
        add_elements(env, Object::copy_of(string.as_bytes()))
    }

    fn utf16_length(_: &Env, it: Ref) -> i32 { text(it).encode_utf16().count() as i32 }

    fn utf16_region(_: &Env, it: Ref, start: i32, len: i32, to: *mut u16) {
        for (at, unit) in text(it).encode_utf16().skip(start as usize).take(len as usize).enumerate() {
            to.add(at).write(unit);
        }
    }
}

extern "system" fn missing<const SLOT: usize>(env: &Env) -> usize {
    env.throw_unsupported(format_args!("the JNI function {}", name_of(SLOT)));
    0
}

/// The specification's name for a slot of the table.
#[cold]
fn name_of(slot: usize) -> String {
    const TYPES: [&str; 10] =
        ["Object", "Boolean", "Byte", "Char", "Short", "Int", "Long", "Float", "Double", "Void"];
    // `*` stands for each type and each way to pass arguments, `%` for each type of a field, and `#`
    // for each primitive type.
    const NAMES: &str = "reserved reserved reserved reserved GetVersion DefineClass FindClass \
        FromReflectedMethod FromReflectedField ToReflectedMethod GetSuperclass IsAssignableFrom \
        ToReflectedField Throw ThrowNew ExceptionOccurred ExceptionDescribe ExceptionClear FatalError \
        PushLocalFrame PopLocalFrame NewGlobalRef DeleteGlobalRef DeleteLocalRef IsSameObject \
        NewLocalRef EnsureLocalCapacity AllocObject NewObject NewObjectV NewObjectA GetObjectClass \
        IsInstanceOf GetMethodID Call*Method CallNonvirtual*Method GetFieldID Get%Field Set%Field \
        GetStaticMethodID CallStatic*Method GetStaticFieldID GetStatic%Field SetStatic%Field \
        NewString GetStringLength GetStringChars ReleaseStringChars NewStringUTF GetStringUTFLength \
        GetStringUTFChars ReleaseStringUTFChars GetArrayLength NewObjectArray GetObjectArrayElement \
        SetObjectArrayElement New#Array Get#ArrayElements Release#ArrayElements Get#ArrayRegion \
        Set#ArrayRegion RegisterNatives UnregisterNatives MonitorEnter MonitorExit GetJavaVM \
        GetStringRegion GetStringUTFRegion GetPrimitiveArrayCritical ReleasePrimitiveArrayCritical \
        GetStringCritical ReleaseStringCritical NewWeakGlobalRef DeleteWeakGlobalRef ExceptionCheck \
        NewDirectByteBuffer GetDirectBufferAddress GetDirectBufferCapacity GetObjectRefType GetModule \
        IsVirtualThread GetStringUTFLengthAsLong";
    let expand = |name: &'static str| {
        let (types, suffixes): (&[&str], &[&str]) =
            match name.chars().find(|it| !it.is_alphabetic()) {
                Some('*') => (&TYPES, &["", "V", "A"]),
                Some('%') => (&TYPES[..9], &[""]),
                Some(_) => (&TYPES[1..9], &[""]),
                None => (&[""], &[""]),
            };
        let with =
            move |it| suffixes.iter().map(move |end| name.replace(['*', '%', '#'], it) + end);
        types.iter().copied().flat_map(with)
    };
    NAMES.split_whitespace().flat_map(expand).nth(slot).unwrap_or_else(|| format!("number {slot}"))
}

/// A table of functions, each of its own type.
#[repr(transparent)]
pub(super) struct Table<const N: usize>(pub(super) [*const (); N]);

// SAFETY: the entries are functions, and never change.
unsafe impl<const N: usize> Sync for Table<N> {}

static TABLE: Table<240> = {
    let mut table = [ptr::null(); 240];
    macro_rules! all_missing {
        ($($row:literal)*) => {$(all_missing!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);)*};
        ($row:literal: $($column:literal)*) => {
            $(table[16 * $row + $column] = missing::<{ 16 * $row + $column }> as *const ();)*
        };
    }
    all_missing!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);

    macro_rules! set {
        ($($function:expr => $($slot:expr),+;)*) => {$($(table[$slot] = $function as *const ();)+)*};
    }
    macro_rules! set_for_types {
        ($($index:literal: $type:ty),*) => {$(set! {
            call_method::<$type> => 39 + 3 * $index;
            new_array::<$type> => 175 + $index;
            address => 183 + $index;
            zero => 191 + $index;
            get_region::<$type> => 199 + $index;
            set_region::<$type> => 207 + $index;
        })*};
    }
    set_for_types!(0: u8, 1: i8, 2: u16, 3: i16, 4: i32, 5: i64, 6: f32, 7: f64);
    set! {
        version => 4;
        find_class => 6;
        throw => 13;
        throw_new => 14;
        exception_occurred => 15;
        exception_clear => 17;
        // Frames and global references need no record, no heap buffer has an offset, and elements
        // are never copied.
        zero => 19, 20, 22, 26, 50, 223, 227;
        new_global => 21;
        delete_local => 23;
        alloc_object => 27;
        new_object => 29;
        yes => 32;
        method_id => 33, 113;
        same => 35;
        call_method::<Ref> => 36;
        call_method::<()> => 63;
        init => 93;
        field_id => 94;
        deallocator => 95;
        get_field::<u8> => 96;
        get_field::<i8> => 97;
        get_field::<i16> => 99;
        get_field::<i32> => 100;
        get_field::<i64> => 101;
        set_field::<u8> => 105;
        set_field::<i8> => 106;
        set_field::<i16> => 108;
        set_field::<i32> => 109;
        set_field::<i64> => 110;
        charset_for_name => 115;
        put_member_offset => 116;
        new_utf16_string => 163;
        utf16_length => 164;
        new_string => 167;
        string_bytes => 169;
        release_string_bytes => 170;
        length => 171;
        utf16_region => 220;
        address => 222, 230;
        new_weak => 226;
        exception_check => 228;
        new_buffer => 229;
        capacity => 231;
    }
    Table(table)
};

/// A new environment. `catches` says whether its call catches C++ exceptions.
#[inline(always)]
pub(crate) const fn new_env(catches: bool, places: u32) -> Env {
    Env::new((&raw const TABLE).cast(), catches, places)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_that_is_missing_is_an_error_with_its_name() {
        for (slot, name) in [
            (5, "DefineClass"),
            (141, "CallStaticVoidMethod"),
            (172, "NewObjectArray"),
            (217, "MonitorEnter"),
        ] {
            let env = new_env(false, 0);
            // SAFETY: the slot holds `missing`.
            let function: extern "system" fn(&Env) -> usize =
                unsafe { std::mem::transmute(TABLE.0[slot]) };
            assert_eq!(function(&env), 0);
            let error = env.failure().unwrap();
            env.clear();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.to_string().contains(&format!("function {name},")), "{error}");
        }
    }
}
