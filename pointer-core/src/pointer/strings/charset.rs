//! Encodings. Malformed input is replaced exactly as Java replaces it.

use std::borrow::Cow;
use std::char::REPLACEMENT_CHARACTER;
use std::str::FromStr;

use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};

mod sealed {
    use std::borrow::Cow;

    use crate::base::error::Result;

    pub trait Sealed: Clone {
        fn encode(text: &str) -> Cow<'_, [Self]>;
        fn decode(units: Vec<Self>) -> Result<String>;
    }
}

/// An element that strings are made of: `u8` for UTF-8, `u16` for UTF-16, `i32` for UTF-32. Sealed.
pub trait CodeUnit: Element + sealed::Sealed {}

impl CodeUnit for u8 {}
impl CodeUnit for u16 {}
impl CodeUnit for i32 {}

impl sealed::Sealed for u8 {
    fn encode(text: &str) -> Cow<'_, [u8]> {
        text.as_bytes().into()
    }

    fn decode(units: Vec<u8>) -> Result<String> {
        Ok(Charset::Utf8.decode(units))
    }
}

impl sealed::Sealed for u16 {
    fn encode(text: &str) -> Cow<'_, [u16]> {
        text.encode_utf16().collect()
    }

    fn decode(units: Vec<u16>) -> Result<String> {
        // A Java string keeps a lone surrogate, and gives `?` for it on the way to UTF-8.
        Ok(char::decode_utf16(units).map(|decoded| decoded.unwrap_or('?')).collect())
    }
}

impl sealed::Sealed for i32 {
    fn encode(text: &str) -> Cow<'_, [i32]> {
        text.chars().map(|character| character as i32).collect()
    }

    fn decode(points: Vec<i32>) -> Result<String> {
        // Through UTF-16, so that a surrogate pair that Java wrote reads as one character.
        let mut units = Vec::with_capacity(points.len());
        for point in points {
            match (u16::try_from(point), char::from_u32(point as u32)) {
                (Ok(unit), _) => units.push(unit),
                (_, Some(character)) => units.extend(&*character.encode_utf16(&mut [0; 2])),
                _ => return Err(Error::invalid(format!("{point:#x} is not a code point"))),
            }
        }
        u16::decode(units)
    }
}

/// One of Java's `StandardCharsets`. A name parses into one: `"ISO-8859-1".parse()`.
///
/// A character that the encoding lacks is written as `?`, and malformed bytes read as U+FFFD.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Charset {
    /// UTF-8.
    #[default]
    Utf8,
    /// US-ASCII.
    Ascii,
    /// ISO-8859-1.
    Latin1,
    /// UTF-16 with a byte order mark. It is written big-endian, and read so if the mark is missing.
    Utf16,
    /// UTF-16, big-endian.
    Utf16Be,
    /// UTF-16, little-endian.
    Utf16Le,
}

impl Charset {
    pub(super) fn encode(self, text: &str) -> Cow<'_, [u8]> {
        let narrow = |last: char| {
            text.chars()
                .map(|character| if character <= last { character as u8 } else { b'?' })
                .collect()
        };
        match self {
            Self::Utf8 => text.as_bytes().into(),
            Self::Ascii => narrow('\x7f'),
            Self::Latin1 => narrow('\u{ff}'),
            Self::Utf16 => {
                let mark = (!text.is_empty()).then_some(0xfeff);
                mark.into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect()
            }
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        }
    }

    pub(super) fn decode(self, bytes: Vec<u8>) -> String {
        let ascii = |&byte: &u8| if byte.is_ascii() { byte.into() } else { REPLACEMENT_CHARACTER };
        match (self, bytes.as_slice()) {
            (Self::Utf8, _) => String::from_utf8(bytes)
                .unwrap_or_else(|malformed| lossy_utf8(malformed.as_bytes())),
            (Self::Ascii, bytes) => bytes.iter().map(ascii).collect(),
            (Self::Latin1, bytes) => bytes.iter().copied().map(char::from).collect(),
            (Self::Utf16, [0xff, 0xfe, bytes @ ..]) | (Self::Utf16Le, bytes) => {
                lossy_utf16(bytes, u16::from_le_bytes)
            }
            (Self::Utf16, [0xfe, 0xff, bytes @ ..]) | (Self::Utf16 | Self::Utf16Be, bytes) => {
                lossy_utf16(bytes, u16::from_be_bytes)
            }
        }
    }
}

impl FromStr for Charset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Ok(Self::Utf8),
            "usascii" | "ascii" => Ok(Self::Ascii),
            "iso88591" | "latin1" => Ok(Self::Latin1),
            "utf16" => Ok(Self::Utf16),
            "utf16be" => Ok(Self::Utf16Be),
            "utf16le" => Ok(Self::Utf16Le),
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                format!("the charset {name:?} is not UTF-8, UTF-16, US-ASCII or ISO-8859-1"),
            )),
        }
    }
}

/// `String::from_utf8_lossy`, except that an encoded surrogate is one error and not three.
fn lossy_utf8(mut bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = match &bytes[chunk.valid().len()..] {
            [] => break,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, rest @ ..] | [0xed, 0xa0..=0xbf, rest @ ..] => rest,
            rest => &rest[chunk.invalid().len()..],
        };
        text.push(REPLACEMENT_CHARACTER);
    }
    text
}

fn lossy_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let (pairs, odd) = bytes.as_chunks();
    let characters = char::decode_utf16(pairs.iter().copied().map(unit));
    let characters = characters.map(|decoded| decoded.unwrap_or(REPLACEMENT_CHARACTER));
    characters.chain(odd.iter().map(|_| REPLACEMENT_CHARACTER)).collect()
}
