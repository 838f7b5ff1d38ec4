//! Compares every size, offset and constant of the bindings with gcc's.

#![allow(clippy::all, non_snake_case, dead_code, unused_imports)]

include!(concat!(env!("NATPTR_LAYOUT_TESTS"), "/all.rs"));
