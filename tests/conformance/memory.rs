//! The ops that read and write memory and strings.

use natptr::prelude::*;
use natptr::{memchr, memcmp, memcpy, memmove, memset};

use crate::pointers::AnyPointer;
use crate::replay::{Outcome, Scenario, bad, none, ok};
use crate::tokens::{Element, Token, hex, list, parse, quote, unquote};

fn elements<T: Element>(p: &Pointer<T>, op: &str, arguments: &[&str]) -> Outcome<Option<String>> {
    let range = |values: &[T], offset, len| {
        let (offset, len) = (parse::<usize>(offset)?, parse::<usize>(len)?);
        let end = offset.checked_add(len).filter(|&end| end <= values.len());
        Outcome::Ok(offset..end.ok_or_else(|| bad("the range is outside the list"))?)
    };
    Ok(Some(match (op, arguments) {
        ("get", [i]) => p.get(parse::<i64>(i)?)?.show(),
        ("put", [i, value]) => ok(p.put(parse::<i64>(i)?, T::parse(value)?)?),
        ("getn", [n]) => {
            let mut values = vec![T::zeroed(); parse::<u32>(n)? as usize];
            p.get_slice(&mut values)?;
            list(values.into_iter().map(T::show))
        }
        ("putn", [values]) => ok(p.put_slice(&T::parse_list(values)?)?),
        ("getrange", [values, offset, len]) => {
            let mut values = T::parse_list(values)?;
            let range = range(&values, offset, len)?;
            p.get_slice(&mut values[range])?;
            list(values.into_iter().map(T::show))
        }
        ("putrange", [values, offset, len]) => {
            let values = T::parse_list(values)?;
            ok(p.put_slice(&values[range(&values, offset, len)?])?)
        }
        ("fill", [byte]) => ok(p.fill(parse(byte)?)?),
        ("zero", []) => ok(p.zero()?),
        ("buffer", []) => buffer(&p.as_byte_buffer()?),
        ("typedbuffer", []) => buffer(&p.as_buffer()?),
        _ => return Ok(None),
    }))
}

fn buffer<T: Element>(buffer: &Pointer<T>) -> String {
    match buffer.is_null() {
        true => none(),
        false => format!("{} {} {}", buffer.position(), buffer.limit(), buffer.capacity()),
    }
}

/// Java's `asBuffer` is `asByteBuffer` in the classes that NIO has no buffer for.
fn has_no_typed_buffer(pointer: &AnyPointer) -> bool {
    matches!(pointer, AnyPointer::SizeT(_) | AnyPointer::CLong(_) | AnyPointer::Ptr(_))
}

impl Scenario {
    pub fn memory(&mut self, tokens: &[&str]) -> Outcome<Option<String>> {
        macro_rules! with {
            ($name:ident, $body:expr) => {
                with_pointer!(self.pointers.get($name)?, |$name| $body)
            };
        }
        let bytes = |name| self.typed::<BytePointer>(name);
        Ok(Some(match *tokens {
            ["typedbuffer", p] if has_no_typed_buffer(self.pointers.get(p)?) => {
                return self.memory(&["buffer", p]);
            }
            ["get" | "put" | "getn" | "putn" | "getrange" | "putrange", p, ..]
            | ["fill" | "zero" | "buffer" | "typedbuffer", p, ..] => {
                return with!(p, elements(p, tokens[0], &tokens[2..]));
            }
            ["getas", p, t, i] => get_as(&bytes(p)?, t, parse(i)?)?,
            ["putas", p, t, i, value] => put_as(&bytes(p)?, t, parse(i)?, value)?,
            ["getu", p, i] => bytes(p)?.get_unsigned(parse::<i64>(i)?)?.to_string(),
            ["putu", p, i, value] => ok(bytes(p)?.put_unsigned(parse::<i64>(i)?, parse(value)?)?),
            ["putptr", p, i, q] => {
                let (table, i) = (self.typed::<PointerPointer>(p)?, parse::<i64>(i)?);
                ok(if q == "none" {
                    table.put(i, &BytePointer::null())
                } else {
                    with!(q, table.put(i, q))
                }?)
            }
            ["copy", p, q] => with!(p, ok(with!(q, p.copy_from(q))?)),
            ["memcpy", p, q, n] => with!(p, same(p, with!(q, memcpy(p, q, parse(n)?))?)),
            ["memmove", p, q, n] => with!(p, same(p, with!(q, memmove(p, q, parse(n)?))?)),
            ["memset", p, byte, n] => with!(p, same(p, memset(p, parse(byte)?, parse(n)?)?)),
            ["memchr", p, byte, n] => {
                self.found(p, with!(p, memchr(p, parse(byte)?, parse(n)?))?)?
            }
            ["memcmp", p, q, n] => (with!(p, with!(q, memcmp(p, q, parse(n)?)))? as i8).to_string(),
            ["strlen", p] => bytes(p)?.strlen()?.to_string(),
            ["strcmp", p, q] => (bytes(p)?.strcmp(&bytes(q)?)? as i8).to_string(),
            ["strchr", p, byte] => self.found(p, bytes(p)?.strchr(parse(byte)?)?)?,
            ["strstr", p, q] => self.found(p, bytes(p)?.strstr(&bytes(q)?)?)?,
            ["dump", a] => hex(&self.blocks.get(a)?.to_vec()?),
            _ => return Ok(None),
        }))
    }

    pub fn text(&mut self, tokens: &[&str]) -> Outcome<Option<String>> {
        macro_rules! with_text {
            ($name:ident, $body:expr) => {
                match self.pointers.get_mut($name)? {
                    AnyPointer::Byte($name) => $body,
                    AnyPointer::Char($name) => $body,
                    AnyPointer::Int($name) => $body,
                    _ => return Err(bad(format!("{} holds no strings", $name))),
                }
            };
        }
        Ok(Some(match *tokens {
            ["getstr", p] => quote(&with_text!(p, p.get_string()?)),
            ["putstr", p, text] => {
                with_text!(p, _ = p.put_string(&unquote(text)?)?);
                self.state(p)?
            }
            ["strbytes", p] => hex(&self.typed::<BytePointer>(p)?.get_string_bytes()?),
            ["getstrat", p, i] => {
                let text = self.typed::<PointerPointer>(p)?.get_string(parse::<i64>(i)?)?;
                text.as_deref().map_or_else(none, quote)
            }
            ["formatbytes", n] => quote(&natptr::format_bytes(parse::<i64>(n)?)),
            ["parsebytes", text, whole] => {
                natptr::parse_bytes(&unquote(text)?, parse(whole)?)?.to_string()
            }
            _ => return Ok(None),
        }))
    }

    /// FOUND. Java hands the argument back where C returned the address that it was given.
    fn found(&self, argument: &str, found: Option<impl Into<AnyPointer>>) -> Outcome {
        let Some(found) = found.map(Into::into) else { return Ok(none()) };
        let address = |any: &AnyPointer| with_pointer!(any, |p| p.current_address());
        let is_same = address(&found)? == address(self.pointers.get(argument)?)?;
        Ok(if is_same { "same".to_owned() } else { self.show(&found) })
    }
}

fn same<P>(argument: &P, returned: &P) -> String {
    if std::ptr::eq(argument, returned) { "same" } else { "another" }.to_owned()
}

macro_rules! accessors {
    ($($name:literal $get:ident $put:ident),*) => {
        fn get_as(bytes: &BytePointer, name: &str, offset: i64) -> Outcome {
            match name {
                $($name => Ok(Token::show(&bytes.$get(offset)?)),)*
                _ => Err(bad(format!("unknown type {name}"))),
            }
        }

        fn put_as(bytes: &BytePointer, name: &str, offset: i64, value: &str) -> Outcome {
            match name {
                $($name => Ok(ok(bytes.$put(offset, parse(value)?)?)),)*
                _ => Err(bad(format!("unknown type {name}"))),
            }
        }
    };
}

accessors! {
    "short" get_short put_short, "int" get_int put_int, "long" get_long put_long,
    "float" get_float put_float, "double" get_double put_double, "char" get_char put_char,
    "bool" get_bool put_bool
}
