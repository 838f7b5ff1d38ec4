//! The C compiler agrees on every size, offset, bit-field and constant.

#![allow(clippy::all, dead_code)]

macro_rules! layout_tests {
    ($($name:ident)*) => {$(
        mod $name {
            use ports::$name::*;
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), "_test.rs"));
        }
    )*};
}

layout_tests!(ffmpeg kinds llvm python sqlite);
