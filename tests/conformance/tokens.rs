//! The text of a trace's values.

use natptr::{Address, Bool, Boolean, CLong, Void};

use crate::replay::{Outcome, bad};

/// A value that has a token.
pub trait Token: Sized {
    fn parse(token: &str) -> Outcome<Self>;
    fn show(&self) -> String;
}

pub fn parse<T: Token>(token: &str) -> Outcome<T> {
    T::parse(token)
}

/// An integer keeps its low bits, as in a Java cast.
macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Token for $integer {
            fn parse(token: &str) -> Outcome<Self> {
                let wide = token.parse::<i128>().map(|wide| wide as Self);
                wide.map_err(|_| bad(format!("{token} is not an integer")))
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

pub fn parse_bits(token: &str) -> Outcome<u64> {
    let bits = token.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    bits.ok_or_else(|| bad(format!("{token} is not a bit pattern")))
}

impl Token for f32 {
    fn parse(token: &str) -> Outcome<Self> {
        Ok(Self::from_bits(parse_bits(token)? as u32))
    }

    fn show(&self) -> String {
        format!("{:#010x}", self.to_bits())
    }
}

impl Token for f64 {
    fn parse(token: &str) -> Outcome<Self> {
        parse_bits(token).map(Self::from_bits)
    }

    fn show(&self) -> String {
        format!("{:#018x}", self.to_bits())
    }
}

impl Token for bool {
    fn parse(token: &str) -> Outcome<Self> {
        token.parse().map_err(|_| bad(format!("{token} is not a boolean")))
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl<T: Token> Token for Vec<T> {
    fn parse(token: &str) -> Outcome<Self> {
        items(token)?.into_iter().map(T::parse).collect()
    }

    fn show(&self) -> String {
        list(self.iter().map(T::show))
    }
}

/// A pointer's element, which may be written as another type: Java's bytes are signed.
pub trait Element: natptr::Element {
    fn parse(token: &str) -> Outcome<Self>;
    fn show(self) -> String;

    fn parse_list(token: &str) -> Outcome<Vec<Self>> {
        items(token)?.into_iter().map(Self::parse).collect()
    }
}

macro_rules! elements {
    ($($element:ty: $written:ty, $from:expr, $into:expr;)*) => {$(
        impl Element for $element {
            fn parse(token: &str) -> Outcome<Self> {
                parse::<$written>(token).map($from)
            }

            fn show(self) -> String {
                <$written as Token>::show(&$into(self))
            }
        }
    )*};
    ($($element:ty),*) => { elements! { $($element: $element, From::from, From::from;)* } };
}

elements!(i16, i32, i64, f32, f64, u16, usize);
elements! {
    u8: i8, i8::cast_unsigned, u8::cast_signed;
    Bool: bool, From::from, From::from;
    Boolean: bool, From::from, From::from;
    CLong: std::ffi::c_long, From::from, From::from;
    Address: usize, Address, |address: Address| address.0;
}

impl Element for Void {
    fn parse(_: &str) -> Outcome<Self> {
        Err(bad("an untyped pointer has no values"))
    }

    fn show(self) -> String {
        format!("{self:?}")
    }
}

pub fn items(token: &str) -> Outcome<Vec<&str>> {
    let inside = token.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    Ok(inside.ok_or_else(|| bad(format!("{token} is not a list")))?.split_terminator(',').collect())
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(","))
}

pub fn unquote(token: &str) -> Outcome<String> {
    let decode = || {
        let mut parts = token.strip_prefix('"')?.strip_suffix('"')?.split('\\');
        let mut bytes = parts.next()?.as_bytes().to_vec();
        for part in parts {
            let (escape, plain) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(escape, 16).ok()?);
            bytes.extend(plain.bytes());
        }
        String::from_utf8(bytes).ok()
    };
    decode().ok_or_else(|| bad(format!("{token} is not a string")))
}

pub fn quote(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_graphic() && !br#""\,[]="#.contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:02x}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold("x".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}
