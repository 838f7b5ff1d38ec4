//! The generated bindings, as they are.

macro_rules! bindings {
    ($($name:ident)*) => {$(
        pub mod $name {
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    )*};
}

bindings!(ffmpeg kinds llvm python sqlite);
