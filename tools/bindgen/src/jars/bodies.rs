//! Java bodies as Rust blocks.
//!
//! JavaCPP's parser writes its bodies from a few patterns: a constructor that calls `allocate`, a
//! method that passes on to another, a constant that a native method computes. All are a row of
//! calls, with at most a plain `if`. So one pass over the instructions turns them into Rust, with
//! each Java method that they call written in place. Nothing is run, and a loop is not translated.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::{MemberRef, ObjectArrayType};

use super::classes::{Field, Method, POINTER, STRING, Type};
use super::evaluate::Evaluator;
use super::form::{Body, Form, Output, Parameter, Unbound};
use super::natives::{Types, is_cast};
use super::selection::Role;
use super::values::{Literal, UNUSUAL, Value, arithmetic, conversion};

type Translated<'a> = Result<Rc<Form<'a>>, Unbound>;
type Code<'a> = &'a [(usize, Opcode<'a>)];

/// Writes the block of a method that has none that could be translated, if it knows the method.
pub(super) type Handwritten =
    for<'a> fn(&Binder<'a>, &'a str, &'a Method<'a>) -> Option<Result<Form<'a>, Unbound>>;

/// Gives the form of any method.
pub(super) struct Binder<'a> {
    pub(super) types: Types<'a>,
    pub(super) evaluator: Evaluator,
    handwritten: Handwritten,
    /// By the class of the receiver, and the method's address.
    forms: RefCell<HashMap<(&'a str, usize), Translated<'a>>>,
    /// The fields whose initialisers are being translated.
    open_fields: RefCell<Vec<(&'a str, &'a str)>>,
}

/// What a static final field holds.
pub(super) struct Constant<'a> {
    /// Its value, if that is known now.
    pub(super) literal: Option<Literal>,
    /// Whether the library gave that value, so that another platform's may give another.
    pub(super) is_of_platform: bool,
    /// A block that computes it, and the Rust type of that.
    pub(super) block: (String, String),
    pub(super) natives: Vec<&'a Method<'a>>,
}

/// The translation of one body.
pub(super) struct Frame<'a, 'b> {
    pub(super) binder: &'b Binder<'a>,
    /// The class of the receiver, or the one that a constructor makes.
    pub(super) class: &'a str,
    parameters: Vec<Parameter<'a>>,
    pub(super) locals: HashMap<u16, Value<'a>>,
    pub(super) stack: Vec<Value<'a>>,
    pub(super) statements: Vec<String>,
    pub(super) natives: Vec<&'a Method<'a>>,
    /// The last call, if its arguments were the body's own parameters.
    passed_on: Option<Rc<Form<'a>>>,
    /// Whether native methods with constant arguments are called now.
    pub(super) evaluates: bool,
    pub(super) is_of_platform: bool,
    variables: usize,
}

pub(super) fn unusual<T>() -> Result<T, Unbound> {
    Err(UNUSUAL.into())
}

/// Whether it is Java's `new Mat(Pointer)`.
pub(super) fn is_cast_constructor(method: &Method<'_>) -> bool {
    let passes_on = matches!(
        method.code,
        [(_, Opcode::Aload(0)), (_, Opcode::Aload(1)), (_, Opcode::Invokespecial(_)), ..]
    );
    method.is_constructor() && method.parameters == [Type::Object(POINTER)] && passes_on
}

impl<'a> Binder<'a> {
    pub(super) fn new(types: Types<'a>, handwritten: Handwritten) -> Self {
        Self {
            types,
            evaluator: Evaluator::default(),
            handwritten,
            forms: RefCell::default(),
            open_fields: RefCell::default(),
        }
    }

    /// The form of `method`, for a receiver of `class`.
    pub(super) fn form(&self, class: &'a str, method: &'a Method<'a>) -> Translated<'a> {
        // Only a merged class's methods depend on which class they are merged into.
        let is_merged = !method.is_static && self.types.role(method.class) == Some(Role::Merged);
        let class = if is_merged { class } else { method.class };
        let key = (class, std::ptr::from_ref(method).addr());
        if let Some(known) = self.forms.borrow().get(&key) {
            return known.clone();
        }
        // A body that calls itself finds this.
        self.forms.borrow_mut().insert(key, unusual());
        let form = match method.is_native {
            true => self.types.native(method),
            false => (self.handwritten)(self, class, method)
                .unwrap_or_else(|| self.translate(class, method)),
        };
        let form = form.map(Rc::new);
        self.forms.borrow_mut().insert(key, form.clone());
        form
    }

    /// The form of the method that Java finds from `class` by this name and these parameters.
    pub(super) fn named(&self, class: &'a str, name: &str, descriptor: &str) -> Translated<'a> {
        let method = self.types.classes.method(class, name, descriptor);
        self.form(
            class,
            method.ok_or_else(|| {
                format!("{} has no method {name}({descriptor})", Type::Object(class))
            })?,
        )
    }

    pub(super) fn frame(&self, class: &'a str) -> Frame<'a, '_> {
        let (parameters, locals, stack, statements, natives, passed_on) = Default::default();
        Frame {
            binder: self,
            class,
            parameters,
            locals,
            stack,
            statements,
            natives,
            passed_on,
            evaluates: false,
            is_of_platform: false,
            variables: 0,
        }
    }

    pub(super) fn translate(
        &self,
        class: &'a str,
        method: &'a Method<'a>,
    ) -> Result<Form<'a>, Unbound> {
        let mut frame = self.frame(class);
        frame.parameters = method
            .parameters
            .iter()
            .map(|it| self.types.plain_parameter(it))
            .collect::<Result<_, _>>()?;
        let this = if method.is_constructor() {
            Value::Unmade(class)
        } else {
            Value::Erased("_t".into(), Type::Object(class))
        };
        let mut slot = u16::from(!method.is_static);
        frame.locals.insert(0, this.clone());
        for (at, of) in method.parameters.iter().enumerate() {
            frame.locals.insert(slot, Value::Erased(format!("_{at}"), of.clone()));
            slot += if matches!(of, Type::Primitive('J' | 'D')) { 2 } else { 1 };
        }
        let Some(((_, last), code)) = method.code.split_last() else { return unusual() };
        frame.run(code)?;
        let (result, output) = match last {
            Opcode::Return if method.is_constructor() => {
                let made =
                    frame.locals.remove(&0).filter(|it| it.of().is_some()).unwrap_or(Value::Null);
                frame.result(&made, &Type::Object(class))?
            }
            Opcode::Return => (String::new(), Output::unit()),
            Opcode::Areturn if !method.is_static && frame.stack.last() == Some(&this) => {
                (String::new(), Output::This)
            }
            Opcode::Areturn
            | Opcode::Ireturn
            | Opcode::Lreturn
            | Opcode::Freturn
            | Opcode::Dreturn => {
                let value = frame.pop()?;
                frame.result(&value, &method.result)?
            }
            _ => return unusual(),
        };
        let Frame { parameters, statements, natives, passed_on, .. } = frame;
        // Most constructors only pass their arguments to `allocate`, and need no block.
        let is_allocator = |it: &Rc<Form<'_>>| {
            it.method.is_native && it.output == output && it.method.parameters == method.parameters
        };
        let allocator = passed_on
            .filter(|it| method.is_constructor() && statements.len() == 1 && is_allocator(it));
        Ok(match allocator {
            Some(it) if is_cast(it.method) && parameters.len() == 1 => Form {
                method,
                parameters,
                output,
                body: Body::Block(format!("{} _rt::cast_of(_0, {result})?", statements[0])),
                natives,
            },
            Some(it) if ["allocate", "allocateArray"].contains(&it.method.name) => {
                Form { method, ..(*it).clone() }
            }
            _ => Form {
                method,
                parameters,
                output,
                body: Body::Block(format!("{} {result}", statements.join(" "))),
                natives,
            },
        })
    }

    /// The field that Java finds from `class` by this name, and the class that declares it.
    fn field(&self, class: &str, name: &str) -> Option<(&'a str, &'a Field<'a>)> {
        self.types
            .classes
            .lineage(class)
            .find_map(|it| Some((it.name, it.fields.iter().find(|field| field.name == name)?)))
    }

    /// Runs the part of the class's initialiser that sets `field`.
    fn initialise(
        &self,
        class: &'a str,
        field: &'a Field<'a>,
        frame: &mut Frame<'a, '_>,
    ) -> Result<Value<'a>, Unbound> {
        if let Some(literal) = field.literal {
            return Value::of_constant(literal).ok_or_else(|| UNUSUAL.into());
        }
        let code = self.types.classes.method(class, "<clinit>", "").ok_or(UNUSUAL)?.code;
        let sets = |op: &Opcode<'_>| matches!(op, Opcode::Putstatic(it) if it.name_and_type.name == field.name);
        let end = code.iter().position(|(_, op)| sets(op)).ok_or(UNUSUAL)?;
        let start = code[..end]
            .iter()
            .rposition(|(_, op)| matches!(op, Opcode::Putstatic(_)))
            .map_or(0, |at| at + 1);
        if self.open_fields.borrow().contains(&(class, field.name)) {
            return unusual();
        }
        self.open_fields.borrow_mut().push((class, field.name));
        let ran = frame.run(&code[start..end]);
        self.open_fields.borrow_mut().pop();
        ran.and_then(|()| frame.pop())
    }

    /// The field's value if it can be known now, and whether it may depend on the platform.
    fn literal(&self, class: &'a str, field: &'a Field<'a>) -> Option<(Literal, bool)> {
        let mut now = Frame { evaluates: true, ..self.frame(class) };
        match self.initialise(class, field, &mut now) {
            Ok(Value::Literal(literal, _)) if now.statements.is_empty() => {
                Some((literal, now.is_of_platform))
            }
            _ => None,
        }
    }

    pub(super) fn constant(
        &self,
        class: &'a str,
        field: &'a Field<'a>,
    ) -> Result<Constant<'a>, Unbound> {
        let (literal, is_of_platform) = self.literal(class, field).unzip();
        let mut later = self.frame(class);
        let value = self.initialise(class, field, &mut later)?;
        let (result, output) = later.result(&value, &field.of)?;
        let block = (format!("{} {result}", later.statements.join(" ")), output.rust().to_owned());
        Ok(Constant {
            literal,
            is_of_platform: is_of_platform == Some(true),
            block,
            natives: later.natives,
        })
    }
}

impl<'a> Frame<'a, '_> {
    pub(super) fn pop(&mut self) -> Result<Value<'a>, Unbound> {
        self.stack.pop().ok_or_else(|| UNUSUAL.into())
    }

    pub(super) fn pop_many(&mut self, count: usize) -> Result<Vec<Value<'a>>, Unbound> {
        let at = self.stack.len().checked_sub(count).ok_or(UNUSUAL)?;
        Ok(self.stack.split_off(at))
    }

    fn is_enum(&self, of: &Type<'_>) -> bool {
        matches!(of, Type::Object(class) if self.binder.types.role(class) == Some(Role::Enum))
    }

    /// Evaluates `code` once, into a variable.
    pub(super) fn declare(&mut self, code: &str, rust: &str, of: &Type<'a>) -> Value<'a> {
        self.variables += 1;
        let name = format!("_{}", 100 + self.variables);
        self.statements.push(format!("let mut {name}: {rust} = {code};"));
        match of {
            Type::Primitive(_) => Value::Erased(name, of.clone()),
            _ if self.is_enum(of) => {
                Value::Erased(format!("_rt::Enum::to_long({name})"), of.clone())
            }
            _ => Value::Owned(name, rust.into(), of.clone()),
        }
    }

    /// The last expression of a block that gives `value` as the Java type `of`.
    pub(super) fn result(
        &self,
        value: &Value<'a>,
        of: &Type<'a>,
    ) -> Result<(String, Output<'a>), Unbound> {
        let received = || self.binder.types.received(of, Default::default()).map(|(_, rust)| rust);
        let (code, rust) = match (value, of) {
            (_, Type::Primitive(letter)) => (value.number(*letter)?, received()?),
            _ if self.is_enum(of) => {
                (format!("_rt::Enum::from_long({})", value.number('J')?), received()?)
            }
            (Value::Literal(text, _), _) => {
                (format!("_rt::String::from({})", text.rust('I')), "_rt::String".into())
            }
            (Value::Owned(name, rust, own), _) if own == of => (name.clone(), rust.clone()),
            (_, Type::Object(class)) if self.binder.types.classes.root(class).is_some() => {
                (format!("{}.again::<{}>()", value.reference(false)?, received()?), received()?)
            }
            _ => return unusual(),
        };
        Ok((code, Output::Value(rust, of.clone())))
    }

    /// `value` as what a form takes for `parameter`.
    fn argument(
        &mut self,
        value: &Value<'a>,
        parameter: &Parameter<'a>,
    ) -> Result<String, Unbound> {
        Ok(match (value, &parameter.of) {
            (_, Type::Primitive(letter)) => value.number(*letter)?,
            (_, of) if self.is_enum(of) => value.number('J')?,
            (Value::Null, Type::Array(element)) if !matches!(**element, Type::Primitive(_)) => {
                return unusual();
            }
            (Value::Null, _) => format!("_rt::null::<{}>()", parameter.marker()),
            (Value::Literal(text, _), _) => format!("_rt::Some({})", text.rust('I')),
            (Value::Owned(name, rust, _), Type::Object(STRING)) if rust == "_rt::String" => {
                format!("_rt::Some(&*{name})")
            }
            (Value::Owned(name, ..), Type::Object(STRING)) => format!("{name}.as_deref()"),
            (Value::Owned(..), Type::Array(_)) => return unusual(),
            (Value::Erased(code, _), Type::Array(_)) => format!("{code}.clone()"),
            (Value::Erased(code, _), _) if parameter.is_out => {
                let own = code
                    .strip_prefix('_')
                    .and_then(|at| self.parameters.get_mut(at.parse::<usize>().ok()?));
                own.ok_or(UNUSUAL)?.is_out = true;
                code.clone()
            }
            _ => value.reference(parameter.is_out)?,
        })
    }

    /// Writes a call, and returns its result.
    pub(super) fn call(
        &mut self,
        form: &Rc<Form<'a>>,
        this: &Value<'a>,
        arguments: &[Value<'a>],
    ) -> Result<Option<Value<'a>>, Unbound> {
        let values = arguments
            .iter()
            .zip(&form.parameters)
            .map(|(value, it)| self.argument(value, it))
            .collect::<Result<Vec<_>, _>>()?;
        let is_own = |(at, value): (usize, &Value<'_>)| matches!(value, Value::Erased(code, _) if *code == format!("_{at}"));
        self.passed_on = arguments.iter().enumerate().all(is_own).then(|| Rc::clone(form));
        self.natives.extend(&form.natives);
        let code = form.call(&this.reference(false)?, &values);
        Ok(match &form.output {
            Output::Value(rust, of) if *of != Type::Void => Some(self.declare(&code, rust, of)),
            output => {
                self.statements.push(format!("{code};"));
                (*output == Output::This).then(|| this.clone())
            }
        })
    }

    fn run(&mut self, code: Code<'a>) -> Result<(), Unbound> {
        use Opcode::*;
        let mut at = 0;
        while let Some((_, op)) = code.get(at) {
            match op {
                Aload(slot) | Iload(slot) | Lload(slot) | Fload(slot) | Dload(slot) => {
                    self.stack.push(self.locals.get(slot).ok_or(UNUSUAL)?.clone())
                }
                Astore(slot) | Istore(slot) | Lstore(slot) | Fstore(slot) | Dstore(slot) => {
                    let value = self.pop()?;
                    self.locals.insert(*slot, value);
                }
                Dup => self.stack.push(self.stack.last().ok_or(UNUSUAL)?.clone()),
                DupX1 => {
                    let pair = self.pop_many(2)?;
                    self.stack.extend([&pair[1], &pair[0], &pair[1]].map(Value::clone));
                }
                Pop | Pop2 => drop(self.pop()?),
                New(class) if class.starts_with("java/") => return unusual(),
                New(class) => self.stack.push(Value::Unmade(class)),
                Checkcast(ObjectArrayType::BinaryName(class)) => self.cast(class)?,
                Arraylength => {
                    let Value::Erased(array, _) = self.pop()? else { return unusual() };
                    self.stack.push(Value::Erased(format!("({array}.len() as i32)"), Type::INT));
                }
                Getstatic(member) => self.get_static(member)?,
                Getfield(member) if member.name_and_type.name == "value" => {
                    let constant = self.pop()?;
                    let of = constant
                        .of()
                        .and_then(Type::class)
                        .and_then(|it| self.binder.types.classes.get(it));
                    self.stack
                        .push(constant.converted(of.and_then(|it| it.enum_value).ok_or(UNUSUAL)?)?);
                }
                Putfield(member) => self.put_field(member)?,
                Invokestatic(member) => self.invoke_static(member)?,
                Invokespecial(member) if member.name_and_type.name == "<init>" => {
                    self.construct(member)?
                }
                Invokespecial(member) | Invokevirtual(member) => {
                    self.invoke(member, matches!(op, Invokevirtual(_)))?
                }
                _ => {
                    if let Some(constant) = Value::pushed_by(op) {
                        self.stack.push(constant);
                    } else if let Some(letter) = conversion(op) {
                        let value = self.pop()?.converted(letter)?;
                        self.stack.push(value);
                    } else if let Some((condition, distance)) = self.condition(op)? {
                        at = self.branch(code, at, &condition, distance)?;
                        continue;
                    } else {
                        let pair = self.pop_many(2)?;
                        self.stack.push(arithmetic(op, &pair[0], &pair[1]).ok_or(UNUSUAL)?);
                    }
                }
            }
            at += 1;
        }
        Ok(())
    }

    /// For a conditional jump: when it is not taken, and how far it leads.
    fn condition(&mut self, op: &Opcode<'_>) -> Result<Option<(String, i32)>, Unbound> {
        use Opcode::*;
        let (sign, distance) = match op {
            Ifnull(by) | Ifnonnull(by) => {
                let not = if matches!(op, Ifnull(_)) { "!" } else { "" };
                let value = self.pop()?;
                value
                    .of()
                    .and_then(Type::class)
                    .and_then(|it| self.binder.types.classes.root(it))
                    .ok_or(UNUSUAL)?;
                return Ok(Some((
                    format!("{not}{}.again::<_rt::Pointer>().is_null()", value.reference(false)?),
                    *by,
                )));
            }
            Ifeq(by) | IfIcmpeq(by) => ("!=", by),
            Ifne(by) | IfIcmpne(by) => ("==", by),
            Iflt(by) | IfIcmplt(by) => (">=", by),
            Ifge(by) | IfIcmpge(by) => ("<", by),
            Ifgt(by) | IfIcmpgt(by) => ("<=", by),
            Ifle(by) | IfIcmple(by) => (">", by),
            _ => return Ok(None),
        };
        let is_with_zero = matches!(op, Ifeq(_) | Ifne(_) | Iflt(_) | Ifge(_) | Ifgt(_) | Ifle(_));
        let right = if is_with_zero { "0".into() } else { self.pop()?.number('I')? };
        Ok(Some((format!("{} {sign} {right}", self.pop()?.number('I')?), *distance)))
    }

    /// Translates an `if` without an `else`, or a choice between two numbers. Returns the number of
    /// the instruction after it.
    fn branch(
        &mut self,
        code: Code<'a>,
        at: usize,
        condition: &str,
        distance: i32,
    ) -> Result<usize, Unbound> {
        let target = |from: usize, distance: i32| {
            let offset = code[from].0
                + usize::try_from(distance).ok().filter(|it| *it > 0).ok_or(UNUSUAL)?;
            Ok::<_, Unbound>(code.partition_point(|(start, _)| *start < offset))
        };
        let (otherwise, before) = (
            target(at, distance)?,
            (self.locals.clone(), self.stack.clone(), self.statements.len()),
        );
        if let Opcode::Goto(distance) = code[otherwise - 1].1 {
            let end = target(otherwise - 1, distance)?;
            self.run(&code[at + 1..otherwise - 1])?;
            self.run(&code[otherwise..end])?;
            let pair = self.pop_many(2)?;
            let Some(&Type::Primitive(letter)) = pair[0]
                .of()
                .filter(|_| (&self.stack, self.statements.len()) == (&before.1, before.2))
            else {
                return unusual();
            };
            let letter = if "JFD".contains(letter) { letter } else { 'I' };
            let choice = format!(
                "(if {condition} {{ {} }} else {{ {} }})",
                pair[0].number(letter)?,
                pair[1].number(letter)?
            );
            self.stack.push(Value::Erased(choice, Type::Primitive(letter)));
            return Ok(end);
        }
        self.statements.push(format!("if {condition} {{"));
        self.run(&code[at + 1..otherwise])?;
        self.statements.push("}".into());
        if (&self.locals, &self.stack) == (&before.0, &before.1) {
            Ok(otherwise)
        } else {
            unusual()
        }
    }

    fn cast(&mut self, class: &'a str) -> Result<(), Unbound> {
        let value = self.pop()?;
        let own = value.of().and_then(Type::class);
        let cast = match own {
            Some(own) if !self.binder.types.classes.extends(own, class) => {
                let (code, output) = self.result(&value, &Type::Object(class))?;
                self.declare(&code, output.rust(), &Type::Object(class))
            }
            _ => value,
        };
        self.stack.push(cast);
        Ok(())
    }

    fn get_static(&mut self, member: &'a MemberRef<'a>) -> Result<(), Unbound> {
        let (class, field) =
            self.binder.field(&member.class_name, &member.name_and_type.name).ok_or(UNUSUAL)?;
        let known = (!self.evaluates).then(|| self.binder.literal(class, field)).flatten();
        let value = match known {
            Some((literal, false)) => Value::Literal(literal, field.of.clone()),
            _ => self.binder.initialise(class, field, self)?,
        };
        self.stack.push(value);
        Ok(())
    }

    /// Presets have fields only to keep a pointer alive.
    fn put_field(&mut self, member: &MemberRef<'_>) -> Result<(), Unbound> {
        let pair = self.pop_many(2)?;
        pair[1]
            .of()
            .and_then(Type::class)
            .and_then(|it| self.binder.types.classes.root(it))
            .filter(|_| member.name_and_type.name == "pointer")
            .ok_or(UNUSUAL)?;
        // A constructor's native method has kept it already.
        if self.passed_on.as_ref().is_none_or(|it| it.method.name != "allocate") {
            self.statements.push(format!(
                "_rt::keep({}, \"pointer\", {});",
                pair[0].reference(false)?,
                pair[1].reference(false)?
            ));
        }
        Ok(())
    }
}

/// Whether it is a method such as `asAlgorithm()`, which a subclass overrides to convert itself.
pub(super) fn is_upcast(method: &Method<'_>) -> bool {
    let base = method.result.class().map(super::classes::simple_name);
    !method.is_native
        && method.parameters.is_empty()
        && base.is_some()
        && method.name.strip_prefix("as") == base
        && method.code.len() <= 3
}
