//! The ops that create pointers, move their windows, and end their lives.

#![allow(unsafe_code)]

use std::sync::Arc;

use natptr::prelude::*;
use natptr::{Address, Bool, Boolean, CLong, CustomDeallocator, PointerClass, ScopeHandle, Void};

use crate::replay::{Outcome, Scenario, bad, none, ok};
use crate::tokens::{Element, items, list, parse, unquote};

macro_rules! pointer_types {
    ($d:tt $($name:literal $variant:ident $element:ty),*) => {
        pub enum AnyPointer {
            $($variant(Pointer<$element>)),*
        }

        impl AnyPointer {
            fn type_name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name),*
                }
            }
        }

        $(impl From<Pointer<$element>> for AnyPointer {
            fn from(pointer: Pointer<$element>) -> Self {
                Self::$variant(pointer)
            }
        })*

        /// Evaluates the body for the pointer inside, whatever its type.
        macro_rules! with_pointer {
            ($d any:expr, |$d pointer:ident| $d body:expr) => {
                match $d any {
                    $($crate::pointers::AnyPointer::$variant($d pointer) => $d body),*
                }
            };
        }

        /// Evaluates the body with an alias for the element type that a token names.
        macro_rules! with_type {
            ($d token:expr, |$d alias:ident| $d body:expr) => {
                match $d token {
                    $($name => {
                        type $d alias = $element;
                        $d body
                    })*
                    other => return Err(bad(format!("unknown type {other}"))),
                }
            };
        }
    };
}

pointer_types! {$
    "void" Void Void, "byte" Byte u8, "short" Short i16, "int" Int i32, "long" Long i64,
    "float" Float f32, "double" Double f64, "char" Char u16, "bool" Bool Bool,
    "boolean" Boolean Boolean, "size_t" SizeT usize, "clong" CLong CLong, "ptr" Ptr Address
}

impl Scenario {
    /// The pointer `name`, which must be a `P`.
    pub fn typed<P: PointerType>(&self, name: &str) -> Outcome<P> {
        let any: &dyn std::any::Any = with_pointer!(self.pointers.get(name)?, |pointer| pointer);
        let pointer = any.downcast_ref().cloned();
        pointer.map(P::from_pointer).ok_or_else(|| bad(format!("{name} is not a {:?}", P::class())))
    }

    /// STATE.
    pub fn show(&self, any: &AnyPointer) -> String {
        with_pointer!(any, |p| format!(
            "{} {} {} {} {} {}",
            any.type_name(),
            self.address(p.address()),
            p.position() as i64,
            p.limit() as i64,
            p.capacity() as i64,
            p.reference_count()
        ))
    }

    pub fn state(&self, name: &str) -> Outcome {
        Ok(self.show(self.pointers.get(name)?))
    }

    fn bind(&mut self, name: &str, pointer: AnyPointer) -> Outcome {
        self.pointers.bind(name, pointer)?;
        self.state(name)
    }

    fn name_block(&mut self, name: &str, mut block: BytePointer, bytes: usize) -> Outcome<()> {
        block.set_position(0).set_capacity(bytes);
        self.blocks.bind(name, block).map(drop)
    }

    fn bind_owner(&mut self, name: &str, owner: AnyPointer) -> Outcome {
        with_pointer!(&owner, |p| self.name_block(name, p.cast(), p.capacity() * p.sizeof())?);
        self.bind(name, owner)
    }

    fn bind_manual(&mut self, name: &str, pointer: Pointer, bytes: usize) -> Outcome {
        self.name_block(name, pointer.cast(), bytes)?;
        self.bind(name, pointer.into())
    }

    pub fn create(&mut self, tokens: &[&str]) -> Outcome<Option<String>> {
        let result = match *tokens {
            ["alloc", v, t, n] => {
                self.bind_owner(v, with_type!(t, |T| Pointer::<T>::new(parse(n)?)?.into()))
            }
            ["from", v, t, values] => self.bind_owner(v, from_list(t, values)?),
            ["fromheap", v, t, values, position, limit] => {
                let mut owner = from_list(t, values)?;
                let (position, limit) = (parse::<i64>(position)?, parse(limit)?);
                with_pointer!(&mut owner, |p| _ = p.set_position(position).set_limit(limit));
                self.bind_owner(v, owner)
            }
            ["fromstr", v, "byte", text] => {
                self.bind_owner(v, BytePointer::from_string(&unquote(text)?)?.into())
            }
            ["fromstr", v, "char", text] => {
                self.bind_owner(v, CharPointer::from_string(&unquote(text)?)?.into())
            }
            ["fromstr", v, "int", text] => {
                self.bind_owner(v, IntPointer::from_string(&unquote(text)?)?.into())
            }
            ["fromstrs", v, texts] => self.bind_strings(v, texts),
            ["frombuffer", v, p] => {
                self.bind(v, with_pointer!(self.pointers.get(p)?, |p| p.as_buffer()?.into()))
            }
            ["null", v, t] => self.bind(v, with_type!(t, |T| Pointer::<T>::null().into())),
            ["malloc", v, n] => self.bind_manual(v, natptr::malloc(parse(n)?)?, parse(n)?),
            ["calloc", v, n, size] => {
                let (n, size) = (parse(n)?, parse(size)?);
                self.bind_manual(v, natptr::calloc(n, size)?, n * size)
            }
            ["realloc", v, p, n] => {
                let moved =
                    with_pointer!(self.pointers.get(p)?, |p| natptr::realloc(p, parse(n)?)?);
                self.bind_manual(v, moved, parse(n)?)
            }
            ["adopt", v, n] => self.bind_owner(v, self.adopt(v, parse(n)?)?.into()),
            ["cast", v, t, p] => {
                let from = self.pointers.get(p)?;
                self.bind(
                    v,
                    with_type!(t, |T| with_pointer!(from, |p| p.cast::<Pointer<T>>()).into()),
                )
            }
            ["view", v, p, i] => {
                let i = parse::<i64>(i)?;
                self.bind(v, with_pointer!(self.pointers.get(p)?, |p| p.get_pointer(i)?.into()))
            }
            ["viewas", v, t, p] => return self.create(&["viewas", v, t, p, "0"]),
            ["viewas", v, t, p, i] => {
                let (from, i) = (self.pointers.get(p)?, parse::<i64>(i)?);
                let view = with_type!(t, |T| with_pointer!(from, |p| p
                    .get_pointer_as::<Pointer<T>>(i))?
                .into());
                self.bind(v, view)
            }
            ["getptr", v, t, p, i] => {
                let (table, i) = (self.typed::<PointerPointer>(p)?, parse::<i64>(i)?);
                match with_type!(t, |T| table.get_as::<Pointer<T>>(i)?.into()) {
                    entry if with_pointer!(&entry, |p| p.is_null()) => Ok(none()),
                    entry => self.bind(v, entry),
                }
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn bind_strings(&mut self, name: &str, texts: &str) -> Outcome {
        let texts = items(texts)?
            .into_iter()
            .map(|text| (text != "none").then(|| unquote(text)).transpose());
        let texts: Vec<Option<String>> = texts.collect::<Outcome<_>>()?;
        let table = PointerPointer::from_strings(texts.iter().map(Option::as_deref))?;
        for (i, text) in texts.iter().enumerate() {
            if let Some(text) = text {
                self.name_block(&format!("{name}.{i}"), table.get_as(i)?, text.len() + 1)?;
            }
        }
        self.bind_owner(name, table.as_pointer().clone().into())
    }

    fn adopt(&self, name: &str, len: usize) -> Outcome<BytePointer> {
        let memory = natptr::calloc(len, 1)?;
        let mut foreign = BytePointer::from_address(memory.address());
        foreign.set_capacity(len);
        let (freed, name) = (Arc::clone(&self.freed), name.to_owned());
        let deallocator = CustomDeallocator::new(move || {
            natptr::free(&memory).unwrap();
            freed.lock().unwrap().push(name);
        });
        // SAFETY: the bytes are zeroed, and the only other handle to them is the deallocator's.
        Ok(unsafe { foreign.with_deallocator(deallocator) }?)
    }

    pub fn handle(&mut self, tokens: &[&str]) -> Outcome<Option<String>> {
        macro_rules! ask {
            ($name:ident, $answer:expr) => {
                with_pointer!(self.pointers.get($name)?, |$name| $answer)
            };
        }
        macro_rules! change {
            ($name:ident, $change:expr) => {{
                with_pointer!(self.pointers.get_mut($name)?, |$name| _ = $change);
                self.state($name)?
            }};
        }
        Ok(Some(match *tokens {
            ["state", p] => self.state(p)?,
            ["position", p, n] => change!(p, p.set_position(parse::<i64>(n)?)),
            ["limit", p, n] => change!(p, p.set_limit(parse(n)?)),
            ["capacity", p, n] => change!(p, p.set_capacity(parse(n)?)),
            ["setnull", p] => change!(p, p.set_null()),
            ["close", p] => change!(p, p.close()),
            ["deallocate", p] => change!(p, p.deallocate()),
            ["untrack", p] => change!(p, p.untrack()),
            ["sizeof", p] => ask!(p, p.sizeof()).to_string(),
            ["typesize", t] => with_type!(t, |T| size_of::<T>()).to_string(),
            ["isnull", p] | ["equals", p, "none"] => ask!(p, p.is_null()).to_string(),
            ["equals", p, q] => ask!(p, ask!(q, p.equals(q))).to_string(),
            ["samehash", p, q] => (ask!(p, p.hash_code()) == ask!(q, q.hash_code())).to_string(),
            ["tostring", p] => {
                let (text, address) = ask!(p, (p.to_string(), p.address()));
                text.replacen(&format!("{address:#x}"), &self.address(address), 1)
            }
            ["refs", p] => ask!(p, p.reference_count()).to_string(),
            ["retain", p] => ask!(p, p.retain_reference().reference_count()).to_string(),
            ["release", p] => ask!(p, p.release_reference()).to_string(),
            ["free", p] => ok(ask!(p, natptr::free(p))?),
            ["totals"] => {
                let (bytes, count) = self.totals_before;
                let since = |now: u64, before: u64| i128::from(now) - i128::from(before);
                format!(
                    "{} {}",
                    since(natptr::total_bytes(), bytes),
                    since(natptr::total_count(), count)
                )
            }
            ["maxbytes", n] => {
                // Java's 0 is no limit.
                natptr::set_max_bytes(Some(parse(n)?).filter(|&bytes| bytes > 0));
                ok(())
            }
            ["live", a] => (!self.blocks.get(a)?.is_null()).to_string(),
            ["freed"] => list(self.freed.lock().unwrap().clone()),
            _ => return Ok(None),
        }))
    }

    pub fn scope(&mut self, tokens: &[&str]) -> Outcome<Option<String>> {
        Ok(Some(match *tokens {
            ["scope", s] => ok(self.scopes.bind(s, PointerScope::open())?),
            ["scope", s, types] => {
                let classes: Vec<_> =
                    items(types)?.into_iter().map(class).collect::<Outcome<_>>()?;
                ok(self.scopes.bind(s, PointerScope::open_for(&classes))?)
            }
            ["attach", s, p] => {
                with_pointer!(self.pointers.get(p)?, |p| self.scopes.get(s)?.attach(p))?;
                self.state(p)?
            }
            ["detach", s, p] => {
                with_pointer!(self.pointers.get(p)?, |p| self.scopes.get(s)?.detach(p));
                self.state(p)?
            }
            ["extend", s] => ok(self.scopes.get(s)?.extend()),
            ["sclose", s] => ok(self.scopes.get(s).inspect(|scope| scope.close())?),
            ["sdeallocate", s] => ok(self.scopes.get(s).inspect(|scope| scope.deallocate())?),
            ["inner"] => PointerScope::inner().map_or_else(none, |scope| self.scope_name(&scope)),
            ["scopes"] => list(PointerScope::iter().map(|scope| self.scope_name(&scope))),
            _ => return Ok(None),
        }))
    }

    fn scope_name(&self, handle: &ScopeHandle) -> String {
        let named = self.scopes.0.iter().find(|(_, scope)| scope.handle() == *handle);
        named.map_or("unnamed", |(name, _)| name).to_owned()
    }
}

fn from_list(element: &str, values: &str) -> Outcome<AnyPointer> {
    Ok(with_type!(element, |T| Pointer::from_slice(&T::parse_list(values)?)?.into()))
}

fn class(element: &str) -> Outcome<PointerClass> {
    Ok(with_type!(element, |T| Pointer::<T>::class()))
}
