//! The ops on indexes and indexers.

use natptr::indexer::Kind;
use natptr::prelude::*;

use crate::replay::{Outcome, Scenario, bad, none, ok};
use crate::tokens::{Token, parse, parse_bits, quote};

macro_rules! kinds {
    ($d:tt $($name:literal $alias:ident),*) => {
        #[allow(clippy::enum_variant_names, reason = "they are the names of the types")]
        pub enum AnyIndexer {
            $($alias($alias)),*
        }

        $(impl From<$alias> for AnyIndexer {
            fn from(indexer: $alias) -> Self {
                Self::$alias(indexer)
            }
        })*

        impl Scenario {
            fn new_indexer(&self, op: &str, kind: &str, p: &str, x: &str) -> Outcome<AnyIndexer> {
                let index = (x != "none").then(|| self.indexes.get(x).cloned()).transpose()?;
                match kind {
                    $($name => Ok(AnyIndexer::$alias(create(op, &self.typed(p)?, index)?)),)*
                    _ => Err(bad(format!("unknown kind {kind}"))),
                }
            }
        }

        macro_rules! with_indexer {
            ($d any:expr, |$d indexer:ident| $d body:expr) => {
                match $d any {
                    $(AnyIndexer::$alias($d indexer) => $d body),*
                }
            };
        }
    };
}

kinds! {$
    "byte" ByteIndexer, "ubyte" UByteIndexer, "short" ShortIndexer, "ushort" UShortIndexer,
    "int" IntIndexer, "uint" UIntIndexer, "long" LongIndexer, "ulong" ULongIndexer,
    "float" FloatIndexer, "double" DoubleIndexer, "char" CharIndexer, "boolean" BooleanIndexer,
    "half" HalfIndexer, "bfloat16" Bfloat16Indexer
}

fn create<K: Kind>(op: &str, p: &Pointer<K::Element>, index: Option<Index>) -> Outcome<Indexer<K>> {
    Ok(match index {
        None => Indexer::create(p)?,
        Some(index) if op == "copyindexer" => Indexer::create_copy(p, index)?,
        Some(index) => Indexer::create_with(p, index)?,
    })
}

fn coordinates(token: &str) -> Outcome<Vec<i64>> {
    parse(token)
}

fn elements<K: Kind<Value: Token>>(
    ix: &mut Indexer<K>,
    op: &str,
    arguments: &[&str],
) -> Outcome<Option<String>> {
    Ok(Some(match (op, arguments) {
        ("iget", [c]) => ix.get(&coordinates(c)?)?.show(),
        ("iput", [c, value]) => ok(ix.put(&coordinates(c)?, parse(value)?)?),
        ("igetd", [c]) => ix.get_double(&coordinates(c)?)?.show(),
        ("iputd", [c, value]) => ok(ix.put_double(&coordinates(c)?, parse(value)?)?),
        ("igetn", [c, n]) => {
            let mut values = vec![K::Value::default(); parse::<u32>(n)? as usize];
            ix.get_slice(&coordinates(c)?, &mut values)?;
            values.show()
        }
        ("iputn", [c, values]) => ok(ix.put_slice(&coordinates(c)?, &parse::<Vec<_>>(values)?)?),
        ("irelease", []) => ok(ix.release()?),
        ("istring", []) => quote(&ix.try_to_string()?),
        ("ishape", []) => {
            let sizes = [Some(ix.rank()), ix.rows(), ix.cols(), ix.channels()];
            sizes.map(|size| size.map_or(-1, |size| size as i64).to_string()).join(" ")
        }
        _ => return Ok(None),
    }))
}

fn strided(sizes: &str, strides: &str) -> Outcome<Index> {
    let sizes: Vec<usize> = parse(sizes)?;
    Ok(match strides {
        "none" => Index::new(&sizes)?,
        _ => Index::strided(&sizes, &parse::<Vec<_>>(strides)?)?,
    })
}

impl Scenario {
    pub fn indexer(&mut self, tokens: &[&str]) -> Outcome<Option<String>> {
        Ok(Some(match *tokens {
            ["linear", x, n] => self.bind_index(x, Index::linear(parse(n)?))?,
            ["strided", x, sizes, strides] => self.bind_index(x, strided(sizes, strides)?)?,
            ["slab", x, sizes, strides, offsets, steps, counts, blocks] => {
                let [offsets, steps, counts, blocks] =
                    [offsets, steps, counts, blocks].map(parse::<Vec<_>>);
                self.bind_index(
                    x,
                    strided(sizes, strides)?.hyperslab(&offsets?, &steps?, &counts?, &blocks?)?,
                )?
            }
            ["at" | "atv", x, c] => self.indexes.get(x)?.index(&coordinates(c)?)?.to_string(),
            [op @ ("indexer" | "copyindexer"), ix, kind, p, x] => {
                self.bind_indexer(ix, self.new_indexer(op, kind, p, x)?)?
            }
            ["reindex", new, ix, x] => {
                let index = self.indexes.get(x)?.clone();
                self.bind_indexer(
                    new,
                    with_indexer!(self.indexers.get(ix)?, |ix| ix.reindex(index).into()),
                )?
            }
            ["iget" | "iput" | "igetd" | "iputd" | "igetn" | "iputn", ix, ..]
            | ["irelease" | "istring" | "ishape", ix] => {
                return with_indexer!(self.indexers.get_mut(ix)?, |ix| elements(
                    ix,
                    tokens[0],
                    &tokens[2..]
                ));
            }
            ["igetas", ix, t, i] => get_as(self.byte_indexer(ix)?, t, parse(i)?)?,
            ["iputas", ix, t, i, value] => put_as(self.byte_indexer(ix)?, t, parse(i)?, value)?,
            ["tohalf", value] => format!("{:#06x}", HalfIndexer::from_float(parse(value)?)),
            ["tobf16", value] => format!("{:#06x}", Bfloat16Indexer::from_float(parse(value)?)),
            ["fromhalf", bits] => HalfIndexer::to_float(parse_bits(bits)? as u16).show(),
            ["frombf16", bits] => Bfloat16Indexer::to_float(parse_bits(bits)? as u16).show(),
            _ => return Ok(None),
        }))
    }

    fn bind_index(&mut self, name: &str, index: Index) -> Outcome {
        let index = self.indexes.bind(name, index)?;
        let strides = index.strides().map_or_else(none, |strides| strides.to_vec().show());
        Ok(format!("{} {strides}", index.sizes().to_vec().show()))
    }

    fn bind_indexer(&mut self, name: &str, indexer: AnyIndexer) -> Outcome {
        Ok(with_indexer!(self.indexers.bind(name, indexer)?, |ix| ix.sizes()).to_vec().show())
    }

    fn byte_indexer(&self, name: &str) -> Outcome<&ByteIndexer> {
        match self.indexers.get(name)? {
            AnyIndexer::ByteIndexer(indexer) => Ok(indexer),
            _ => Err(bad(format!("{name} is not a byte indexer"))),
        }
    }
}

macro_rules! accessors {
    ($($name:literal $get:ident $put:ident),*) => {
        fn get_as(bytes: &ByteIndexer, name: &str, offset: i64) -> Outcome {
            match name {
                $($name => Ok(bytes.$get(offset)?.show()),)*
                _ => Err(bad(format!("unknown type {name}"))),
            }
        }

        fn put_as(bytes: &ByteIndexer, name: &str, offset: i64, value: &str) -> Outcome {
            match name {
                $($name => Ok(ok(bytes.$put(offset, parse(value)?)?)),)*
                _ => Err(bad(format!("unknown type {name}"))),
            }
        }
    };
}

accessors! {
    "byte" get_byte put_byte, "short" get_short put_short, "int" get_int put_int,
    "long" get_long put_long, "float" get_float put_float, "double" get_double_at put_double_at,
    "char" get_char put_char, "boolean" get_boolean put_boolean
}
