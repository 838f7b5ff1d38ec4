//! What natptr-bindgen and the runtime for jars must agree on: where the native files lie, how they
//! are loaded, and how a native method is named and described.
//!
//! Each jar has a folder, `<root>/<jar>/<platform>`. natptr-bindgen writes it, and loads from it to
//! compute constants. It need not build the runtime for that, so this is a crate of its own.

pub mod flags;
pub mod how;
mod load;
mod places;

pub use self::load::{Loaded, file_names, load, program};
pub use self::places::{BESIDE_THE_PROGRAM, cache, find, platform};

/// The name of a native method's function, without the suffix that tells overloads apart.
pub fn short_symbol(class: &str, method: &str) -> String {
    format!("Java_{}_{}", mangle(class), mangle(method))
}

/// The name with that suffix. `parameters` is what a descriptor has between its parentheses.
pub fn long_symbol(class: &str, method: &str, parameters: &str) -> String {
    format!("{}__{}", short_symbol(class, method), mangle(parameters))
}

fn mangle(name: &str) -> String {
    let mut mangled = String::with_capacity(name.len() + 8);
    for unit in name.encode_utf16() {
        match u8::try_from(unit) {
            Ok(b'/') => mangled.push('_'),
            Ok(b'_') => mangled.push_str("_1"),
            Ok(b';') => mangled.push_str("_2"),
            Ok(b'[') => mangled.push_str("_3"),
            Ok(plain) if plain.is_ascii_alphanumeric() => mangled.push(plain.into()),
            _ => mangled.push_str(&format!("_0{unit:04x}")),
        }
    }
    mangled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_follow_the_jni_specification() {
        assert_eq!(short_symbol("a/b_c/D$É", "get_x"), "Java_a_b_1c_D_00024_000c9_get_1x");
        assert_eq!(
            long_symbol("D", "f", "[ILjava/lang/String;"),
            "Java_D_f___3ILjava_lang_String_2"
        );
    }
}
