//! The two macros that port a JavaCPP preset. They pass `$crate` on to their procedural halves.

/// Declares C structs, unions, enums, opaque types and function types.
///
/// A struct's name becomes its *view*: a newtype that derefs to a [`Pointer`](crate::Pointer) to
/// `<name>_raw`, the plain `repr(C)` struct. The view has `try_default` (one element), `new`,
/// `new_in`, `cast_from`, `null`, `set_position`, `get_pointer`, `sizeof` and `offsetof`, and for
/// each field a getter and a chaining setter in snake case, which use the element at the position.
///
/// ```
/// # use pointer_core::*;
/// c_struct! {
///     pub enum Shape: u32 { SHAPE_LINE = 0, SHAPE_LOOP = 1 }
///     pub struct Point { x: f32, y: f32 }
///     pub struct Canvas;
///     pub type OnDraw = fn(canvas: *mut struct Canvas, user: *mut c_void) -> i32;
///
///     pub struct Path {
///         shape: Shape,
///         _: [u8; 4],
///         numPoints: usize,
///         points: *mut struct Point,
///         origin: struct Point,
///         label: [c_char; 16],
///         style: union { width: f32, pattern: *const u8 },
///         onDraw: fn OnDraw,
///     }
/// }
///
/// let mut path = Path::try_default()?;
/// path.set_shape(SHAPE_LOOP)?.set_num_points(3)?.set_points(&Point::new(3)?)?;
/// path.points()?.set_position(2).set_x(1.5)?;
/// path.origin()?.set_y(2.0)?;
/// assert_eq!((path.points()?.get(2)?.x, path.get(0)?.origin.y), (1.5, 2.0));
/// assert_eq!((Path::sizeof(), Path::offsetof("style_width")?), (64, 48));
/// # Result::<()>::Ok(())
/// ```
///
/// | Field type | The getter returns | The setter takes |
/// |---|---|---|
/// | a number, an enum, any [`Element`](crate::Element) | the value | the value |
/// | `*mut T`, `*const T`, `*mut c_void`, `*const c_char` | a non-owning `Pointer<T>` | a pointer, which the struct then keeps alive |
/// | `*mut struct S`, `*mut *mut T`, `fn F` | a non-owning `S`, [`PointerPointer`](crate::PointerPointer) or `F` | the same |
/// | `struct S` (for unions too) | a view into the struct | a view to copy |
/// | `[T; N]`, of any rank | a view into the struct | a slice; there is no setter for arrays of structs or pointers |
/// | `bool` | a `bool` | a `bool` |
/// | `struct { .. }`, `union { .. }` | | flattened as in JavaCPP: `style_width`. Name the group `_` for no prefix |
///
/// An array, a `*mut *mut T` and a pointer with `#[len]` also get Java's indexed accessors, as
/// `name_at(i)` and `set_name_at(i, value)`. `[T; 0]` at the end is a flexible array.
///
/// | Attribute | On | Effect |
/// |---|---|---|
/// | `#[len(other)]` | a pointer or array | its limit is that field's value, and an index is checked against it |
/// | `#[default(value)]` | a number or enum | its value in a new struct. On a nested struct, `#[default]` uses that struct's |
/// | `#[layout(size = N, align = N)]` | a struct | asserts what the C compiler makes of it |
/// | `#[offset(N)]`, `#[bits(A..B)]`, `#[bits(A..B, signed)]` | every field of a struct with `#[layout]` | places the field, for bit-fields and packed structs. `<name>_raw` is then plain bytes |
///
/// - Padding is written out as `_: [u8; N]`, at the end too. Padding left implicit, or a field that
///   is not an `Element` with `Debug`, is a compile error. `#[repr(align(N))]` is accepted.
/// - A view into the struct is bounded by the whole allocation, like any other. As in C, writing
///   past an array through its view changes the next field; the setter checks the length.
/// - An accessor gets a trailing `_` if its name is a keyword, a method of the view, or a common
///   method of `Pointer` such as `address` or `limit`. An accessor may hide any other method of
///   `Pointer`, which `as_pointer()` still reaches. `#[name = "other"]` on a field chooses its
///   accessors' name.
/// - An enum is a newtype over its integer, with `|` and `&`, so C may return any value.
/// - A function type is an alias of a [`FunctionPointer`](crate::FunctionPointer), with raw
///   pointers for its pointer parameters and [`Passed`](crate::ffi::Passed) for structs by value.
#[macro_export]
macro_rules! c_struct {
    ($($input:tt)*) => {
        $crate::__internal::c_struct! { $crate $($input)* }
    };
}

/// Declares the functions of a C library, which loads at the first call.
///
/// Every function returns a `Result`: the library or the symbol may be missing, and an argument may
/// be released or out of bounds. `unsafe extern` is your promise that the signatures are right.
///
/// ```
/// # use pointer_core::*;
/// c_library! {
///     pub static LIBM = ["libm.so.6", "libm.dylib", "ucrtbase.dll"];
///
///     unsafe extern LIBM {
///         pub safe fn frexp(value: f64, exponent: &mut i32) -> f64;
///         #[link_name = "nan"]
///         pub unsafe fn quiet_nan(tag: *const c_char) -> f64;
///     }
/// }
///
/// let exponent = IntPointer::new(1)?;
/// assert_eq!((frexp(12.0, &exponent)?, exponent.get(0)?), (0.75, 4));
/// // SAFETY: `nan` reads one C string.
/// assert!(unsafe { quiet_nan("")? }.is_nan());
/// # Result::<()>::Ok(())
/// ```
///
/// The `static` is a [`Library`](crate::ffi::Library), whose `load_from` takes a path. `extern`
/// also accepts the path of one declared elsewhere.
///
/// | Parameter type | Takes |
/// |---|---|
/// | a number or an enum | the value |
/// | `*const T`, `*mut T`, with `T` as in [`c_struct!`] | [`ConstPtr`](crate::ffi::ConstPtr), [`MutPtr`](crate::ffi::MutPtr) |
/// | `*mut *mut T` | [`PtrPtr`](crate::ffi::PtrPtr) |
/// | `&mut T`, `&mut struct S`: exactly one, not kept by C | [`Out`](crate::ffi::Out) |
/// | `struct S`, by value | [`ByValue`](crate::ffi::ByValue) |
/// | `fn F` | `&F`; in a trusted section [`FnPtr`](crate::ffi::FnPtr) |
/// | `...` | [`VarArgs`](crate::ffi::VarArgs), a tuple |
///
/// | Return type | Gives |
/// |---|---|
/// | none, a number or an enum | the value |
/// | `status T` | what [`Status::check`](crate::ffi::Status::check) makes of it |
/// | a pointer, or `fn F` | a [bare address](crate::Pointer::from_address); in a trusted section, a pointer is a [trusted view](crate::PointerType::from_c) |
/// | `struct S` | a new allocation |
/// | `&'static CStr` | the string; null is an error |
///
/// - A `safe fn` may take only numbers, enums and `&mut` parameters.
/// - With `#[trusted]` before `unsafe extern`, the pointers that an `unsafe fn` returns or stores
///   can be read, as in Java. Leave it out for a library that hands out device addresses.
/// - `static NAME: T;` in a section declares a variable, as the function `NAME()`. `static mut`
///   adds `set_NAME(value)`.
/// - `#[destructor]` marks the function that frees a struct, and gives its view `into_owner`. See
///   [`freed_by`](crate::PointerType::freed_by). `#[frees]` marks other functions that free their
///   first argument.
/// - `#[link_name = "symbol"]` binds another symbol. `#[link_with(expression)]` chooses it at the
///   first call, from a `Result<&'static str>`.
#[macro_export]
macro_rules! c_library {
    ($($input:tt)*) => {
        $crate::__internal::c_library! { $crate $($input)* }
    };
}

/// Lets one `#[cfg]` cover many items.
#[doc(hidden)]
#[macro_export]
macro_rules! __items {
    ($($items:tt)*) => { $($items)* };
}

/// Implements `Pod` for a struct without padding, which makes it an `Element`.
///
/// The checks that justify the `unsafe impl`s are in this same macro. So no input to the procedural
/// macros can leave the checks out, or apply them to another type.
#[doc(hidden)]
#[macro_export]
macro_rules! __plain_struct {
    ($raw:ident $title:literal { $($field:tt: $type:ty),* } $(as $abi:ident)?) => {
        const _: () = {
            fn _has_only_these(value: $raw) {
                let $raw { $($field: _),* } = value;
                $(let _: $type = value.$field;)*
            }
            $crate::__internal::check_no_padding(
                $title,
                &[$($crate::__internal::layout_of_element::<$type>()),*],
                ::core::alloc::Layout::new::<$raw>(),
            );
            $(::core::assert!(
                ::core::mem::size_of::<$raw>() == ::core::mem::size_of::<$abi>(),
                ::core::concat!("the padding at the end of `", $title, "` is not what C adds"),
            );)?
        };
        // SAFETY: the checks above show that every field is an `Element`, for which zero is a
        // value.
        unsafe impl $crate::__internal::Zeroable for $raw {}
        // SAFETY: any bytes are a value of each field, and the fields leave no padding.
        unsafe impl $crate::__internal::Pod for $raw {}
        $(
            // SAFETY: the check above shows that the sizes are equal.
            unsafe impl $crate::__internal::Aggregate for $raw {
                type Abi = $abi;
            }
        )?
    };
}

/// What a struct's view has beyond other array views.
#[doc(hidden)]
#[macro_export]
macro_rules! __struct_view {
    ($view:ident, $raw:ident) => {
        impl $crate::__internal::IntoValue<$raw> for $raw {
            #[inline]
            fn into_value(self) -> $crate::Result<Self> {
                Ok(self)
            }
        }

        impl $view {
            /// Allocates one zeroed element, as Java's constructor without arguments does.
            #[inline]
            #[track_caller]
            pub fn try_default() -> $crate::Result<Self> {
                Self::new(1)
            }

            /// The size of one element in bytes.
            #[inline]
            pub const fn sizeof() -> usize {
                ::core::mem::size_of::<$raw>()
            }

            /// The offset in bytes of the field with this C name.
            #[inline]
            pub fn offsetof(member: &str) -> $crate::Result<usize> {
                <Self as $crate::PointerType>::offsetof(member)
            }
        }
    };
}

/// The methods and conversions of a C enum.
#[doc(hidden)]
#[macro_export]
macro_rules! __c_enum {
    ($name:ident, $integer:ty, $text:literal, $names:tt) => {
        impl $name {
            /// The name of the first constant that has this value.
            #[inline]
            pub fn name(self) -> ::core::option::Option<&'static str> {
                const NAMES: &[($integer, &str)] = &$names;
                $crate::__internal::name_of(NAMES, self.0)
            }
        }

        impl ::core::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => f.debug_tuple($text).field(&self.0).finish(),
                }
            }
        }

        impl ::core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl ::core::ops::BitAnd for $name {
            type Output = Self;

            #[inline]
            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }
    };
}

/// The first name in `names` for `value`.
pub fn name_of<T: PartialEq>(names: &[(T, &'static str)], value: T) -> Option<&'static str> {
    names.iter().find(|(named, _)| *named == value).map(|&(_, name)| name)
}
