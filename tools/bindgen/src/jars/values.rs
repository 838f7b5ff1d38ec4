//! What is on the stack while a Java body is translated, and the arithmetic on it.

use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::{LiteralConstant, Loadable};

use super::classes::{STRING, Type, primitive_names};
use super::form::Unbound;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Literal {
    /// Also a `boolean`, or an enum's value.
    Integer(i64),
    Float(f64),
    Text(String),
}

impl Literal {
    /// The Rust literal of the primitive type with this letter.
    pub(super) fn rust(&self, letter: char) -> String {
        let rust = primitive_names(letter).1;
        match (self, letter) {
            (Self::Text(text), _) => format!("{text:?}"),
            (Self::Integer(value), 'Z') => (*value != 0).to_string(),
            (Self::Integer(value), _) => format!("{value}_{rust}"),
            (Self::Float(value), _) if value.is_nan() => format!("{rust}::NAN"),
            (Self::Float(value), _) if value.is_infinite() => {
                format!("{rust}::{}INFINITY", if *value < 0.0 { "NEG_" } else { "" })
            }
            (Self::Float(value), 'F') => format!("{:?}_f32", *value as f32),
            (Self::Float(value), _) => format!("{value:?}_f64"),
        }
    }

    /// Java's conversion to the primitive type with this letter.
    pub(super) fn convert(&self, letter: char) -> Self {
        match (self, letter) {
            (Self::Text(_), _) | (Self::Float(_), 'D') => self.clone(),
            (Self::Float(value), 'F') => Self::Float((*value as f32).into()),
            (Self::Float(value), 'J') => Self::Integer(*value as i64),
            (Self::Float(value), _) => Self::Integer((*value as i32).into()),
            (&Self::Integer(value), 'F') => Self::Float((value as f32).into()),
            (&Self::Integer(value), 'D') => Self::Float(value as f64),
            (&Self::Integer(value), _) => Self::Integer(match letter {
                'B' => (value as i8).into(),
                'C' => (value as u16).into(),
                'S' => (value as i16).into(),
                'J' => value,
                _ => (value as i32).into(),
            }),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Null,
    Literal(Literal, Type<'a>),
    /// An expression for what `natptr::jars::rt` calls a value: a number, a `Reference` and so on.
    Erased(String, Type<'a>),
    /// A variable that owns an object, a string or an array, and its Rust type.
    Owned(String, String, Type<'a>),
    /// An object whose constructor has not run.
    Unmade(&'a str),
    /// An object of this class, which implements `Pointer.Deallocator`.
    Deallocator(&'a str),
}

impl<'a> Value<'a> {
    pub(super) fn of_constant(constant: &LiteralConstant<'_>) -> Option<Self> {
        let (literal, of) = match constant {
            LiteralConstant::Integer(value) => (Literal::Integer((*value).into()), Type::INT),
            LiteralConstant::Long(value) => (Literal::Integer(*value), Type::Primitive('J')),
            LiteralConstant::Float(value) => {
                (Literal::Float((*value).into()), Type::Primitive('F'))
            }
            LiteralConstant::Double(value) => (Literal::Float(*value), Type::Primitive('D')),
            LiteralConstant::String(text) => {
                (Literal::Text(text.to_string()), Type::Object(STRING))
            }
            LiteralConstant::StringBytes(_) => return None,
        };
        Some(Self::Literal(literal, of))
    }

    /// What an instruction pushes, if that is a constant.
    pub(super) fn pushed_by(op: &Opcode<'_>) -> Option<Self> {
        use Opcode::*;
        let (value, letter) = match op {
            AconstNull => return Some(Self::Null),
            Ldc(Loadable::LiteralConstant(it))
            | LdcW(Loadable::LiteralConstant(it))
            | Ldc2W(Loadable::LiteralConstant(it)) => return Self::of_constant(it),
            Bipush(value) => ((*value).into(), 'I'),
            Sipush(value) => ((*value).into(), 'I'),
            IconstM1 => (-1, 'I'),
            Iconst0 => (0, 'I'),
            Iconst1 => (1, 'I'),
            Iconst2 => (2, 'I'),
            Iconst3 => (3, 'I'),
            Iconst4 => (4, 'I'),
            Iconst5 => (5, 'I'),
            Lconst0 => (0, 'J'),
            Lconst1 => (1, 'J'),
            Fconst0 => (0, 'F'),
            Fconst1 => (1, 'F'),
            Fconst2 => (2, 'F'),
            Dconst0 => (0, 'D'),
            Dconst1 => (1, 'D'),
            _ => return None,
        };
        Some(Self::Literal(Literal::Integer(value).convert(letter), Type::Primitive(letter)))
    }

    pub(super) fn of(&self) -> Option<&Type<'a>> {
        match self {
            Self::Literal(_, of) | Self::Erased(_, of) | Self::Owned(_, _, of) => Some(of),
            _ => None,
        }
    }

    /// An expression of the primitive type with this letter. An enum is a `long`.
    pub(super) fn number(&self, letter: char) -> Result<String, Unbound> {
        Ok(match self {
            Self::Literal(literal, _) => format!("({})", literal.convert(letter).rust(letter)),
            Self::Erased(code, Type::Primitive(own)) if *own == letter => code.clone(),
            Self::Erased(code, _) if letter == 'Z' => format!("({code} != 0)"),
            Self::Erased(code, _) => format!("({code} as {})", primitive_names(letter).1),
            _ => return Err(UNUSUAL.into()),
        })
    }

    pub(super) fn converted(&self, letter: char) -> Result<Self, Unbound> {
        Ok(match self {
            Self::Literal(literal, _) => {
                Self::Literal(literal.convert(letter), Type::Primitive(letter))
            }
            _ => Self::Erased(self.number(letter)?, Type::Primitive(letter)),
        })
    }

    /// An expression for a `Reference`.
    pub(super) fn reference(&self, is_mutable: bool) -> Result<String, Unbound> {
        Ok(match self {
            Self::Null => "_rt::Reference::NULL".into(),
            Self::Erased(code, _) => code.clone(),
            Self::Owned(name, ..) if is_mutable => format!("_rt::Reference::to_mut(&mut {name})"),
            Self::Owned(name, ..) => format!("_rt::Reference::to(&{name})"),
            _ => return Err(UNUSUAL.into()),
        })
    }
}

pub(super) const UNUSUAL: &str =
    "it is written in Java, and not in a way that natptr-bindgen knows";

/// The letter of the type that an instruction converts to.
pub(super) fn conversion(op: &Opcode<'_>) -> Option<char> {
    use Opcode::*;
    Some(match op {
        I2b => 'B',
        I2c => 'C',
        I2s => 'S',
        L2i | F2i | D2i => 'I',
        I2l | F2l | D2l => 'J',
        I2f | L2f | D2f => 'F',
        I2d | L2d | F2d => 'D',
        _ => return None,
    })
}

/// The result of an instruction on two numbers, or `None` if it is no such instruction.
pub(super) fn arithmetic<'a>(
    op: &Opcode<'_>,
    left: &Value<'a>,
    right: &Value<'a>,
) -> Option<Value<'a>> {
    use Opcode::*;
    let letter = match left.of()? {
        Type::Primitive(letter @ ('J' | 'F' | 'D')) => *letter,
        _ => 'I',
    };
    let bits = if letter == 'J' { 63 } else { 31 };
    let (code, fold): (&str, &dyn Fn(i64, i64) -> i64) = match op {
        Iadd | Ladd => ("@.wrapping_add(#)", &i64::wrapping_add),
        Isub | Lsub => ("@.wrapping_sub(#)", &i64::wrapping_sub),
        Imul | Lmul => ("@.wrapping_mul(#)", &i64::wrapping_mul),
        Iand | Land => ("(@ & #)", &|a, b| a & b),
        Ior | Lor => ("(@ | #)", &|a, b| a | b),
        Ixor | Lxor => ("(@ ^ #)", &|a, b| a ^ b),
        Ishl | Lshl => ("@.wrapping_shl(# as u32)", &|a, b| a << (b & bits)),
        Ishr | Lshr => ("@.wrapping_shr(# as u32)", &|a, b| a >> (b & bits)),
        Lcmp => ("((@ > #) as i32 - (@ < #) as i32)", &|a, b| a.cmp(&b) as i64),
        Fadd | Dadd | Fsub | Dsub | Fmul | Dmul | Fdiv | Ddiv => {
            let sign = match op {
                Fadd | Dadd => '+',
                Fsub | Dsub => '-',
                Fmul | Dmul => '*',
                _ => '/',
            };
            let code =
                format!("({} {sign} {})", left.number(letter).ok()?, right.number(letter).ok()?);
            return Some(Value::Erased(code, Type::Primitive(letter)));
        }
        _ => return None,
    };
    let result = if matches!(op, Lcmp) { 'I' } else { letter };
    Some(match (left, right) {
        (Value::Literal(Literal::Integer(a), _), Value::Literal(Literal::Integer(b), _)) => {
            Value::Literal(Literal::Integer(fold(*a, *b)).convert(result), Type::Primitive(result))
        }
        _ => {
            let (left, right) = (left.number(letter).ok()?, right.number(letter).ok()?);
            let parts = code.chars().map(|it| match it {
                '@' => left.clone(),
                '#' => right.clone(),
                other => other.into(),
            });
            Value::Erased(parts.collect(), Type::Primitive(result))
        }
    })
}
