//! The calls in a Java body: of the preset's own methods, and of the few of Java's and JavaCPP's that
//! presets use.

use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::MemberRef;

use super::bodies::{Frame, is_cast_constructor, unusual};
use super::classes::{Method, POINTER, Type, element_of};
use super::form::Unbound;
use super::selection::Role;
use super::values::{Literal, UNUSUAL, Value};

fn parameters_of<'m>(member: &'m MemberRef<'_>) -> &'m str {
    member.name_and_type.descriptor.get(1..).and_then(|it| it.split(')').next()).unwrap_or_default()
}

impl<'a> Frame<'a, '_> {
    pub(super) fn invoke_static(&mut self, member: &'a MemberRef<'a>) -> Result<(), Unbound> {
        let (name, descriptor) = (&*member.name_and_type.name, parameters_of(member));
        match (&*member.class_name, name, descriptor) {
            ("org/bytedeco/javacpp/Loader", "load", "") => self.stack.push(Value::Null),
            ("java/lang/Math", "min", "II") => {
                let pair = self.pop_many(2)?;
                self.stack.push(Value::Erased(
                    format!("{}.min({})", pair[0].number('I')?, pair[1].number('I')?),
                    Type::INT,
                ));
            }
            ("java/lang/Math", "sqrt", "D") => {
                let value = self.pop()?.number('D')?;
                self.stack.push(Value::Erased(format!("{value}.sqrt()"), Type::Primitive('D')));
            }
            (class, ..) => {
                let method =
                    self.binder.types.classes.method(class, name, descriptor).ok_or(UNUSUAL)?;
                let (form, arguments) = (
                    self.binder.form(method.class, method)?,
                    self.pop_many(method.parameters.len())?,
                );
                let result = match self.evaluate(method, &arguments) {
                    Some(literal) => Some(Value::Literal(literal, method.result.clone())),
                    None => self.call(&form, &Value::Null, &arguments)?,
                };
                self.stack.extend(result);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, method: &Method<'a>, arguments: &[Value<'a>]) -> Option<Literal> {
        let integer = |value: &Value<'_>| match value {
            Value::Literal(Literal::Integer(value), Type::Primitive(_)) => Some(*value),
            _ => None,
        };
        let arguments: Vec<i64> = arguments
            .iter()
            .map(integer)
            .collect::<Option<_>>()
            .filter(|_| self.evaluates && method.is_native)?;
        // A macro with arguments is a formula. One without may be whatever the system's headers say.
        self.is_of_platform |= arguments.is_empty();
        self.binder.evaluator.call(
            self.binder.types.libraries.of(method.class)?,
            method,
            &arguments,
        )
    }

    /// Puts a finished object where its unmade self was: on the stack, or in a constructor's `this`.
    fn finish(&mut self, unmade: &Value<'a>, made: Value<'a>) {
        match self.stack.last_mut() {
            Some(top) if top == unmade => *top = made,
            _ => drop(self.locals.insert(0, made)),
        }
    }

    pub(super) fn construct(&mut self, member: &'a MemberRef<'a>) -> Result<(), Unbound> {
        let (types, descriptor) = (&self.binder.types, parameters_of(member));
        let (declaring, method) = (
            types.classes.get(&member.class_name),
            types.classes.method(&member.class_name, "<init>", descriptor),
        );
        let count = match method {
            Some(method) => method.parameters.len(),
            None if descriptor.is_empty() => 0,
            None if descriptor == Type::Object(POINTER).descriptor() => 1,
            None => return unusual(),
        };
        let (arguments, unmade) = (self.pop_many(count)?, self.pop()?);
        let Value::Unmade(class) = unmade else { return unusual() };
        let of = Type::Object(class);
        let made = match (method.filter(|it| !is_cast_constructor(it)), &arguments[..]) {
            (_, [.., value]) if declaring.is_some_and(|it| it.enum_value.is_some()) => {
                match value {
                    Value::Literal(literal, _) => Value::Literal(literal.clone(), of),
                    value => Value::Erased(value.number('J')?, of),
                }
            }
            (_, [_]) if declaring.is_some_and(|it| it.is_deallocator) => Value::Deallocator(class),
            // `allocate` follows, or else the pointer is null.
            (None, [] | [Value::Null]) if self.stack.last() != Some(&unmade) => return Ok(()),
            (None, [] | [Value::Null]) => {
                self.declare("_rt::Reference::NULL.again()", &types.rust(class)?, &of)
            }
            (None, [Value::Owned(name, _, own)])
                if *own == of && self.stack.last() != Some(&unmade) =>
            {
                self.declare(name, &types.rust(class)?, &of)
            }
            (None, [other]) => self.declare(
                &format!("{}.again::<_rt::Pointer>().cast()", other.reference(false)?),
                &types.rust(class)?,
                &of,
            ),
            (Some(method), _) => {
                let made = self
                    .call(&self.binder.form(method.class, method)?, &Value::Null, &arguments)?
                    .ok_or(UNUSUAL)?;
                let (code, output) = self.result(&made, &of)?;
                if made.of() == Some(&of) { made } else { self.declare(&code, output.rust(), &of) }
            }
            _ => return unusual(),
        };
        self.finish(&unmade, made);
        Ok(())
    }

    pub(super) fn invoke(
        &mut self,
        member: &'a MemberRef<'a>,
        is_virtual: bool,
    ) -> Result<(), Unbound> {
        let (types, name, descriptor) =
            (&self.binder.types, &*member.name_and_type.name, parameters_of(member));
        // An abstract method of a merged class is found in the class that it is merged into.
        let is_merged = is_virtual
            && types.role(&member.class_name) == Some(Role::Merged)
            && types.classes.extends(self.class, &member.class_name);
        let class = if is_merged { self.class } else { &*member.class_name };
        let Some(method) = types.classes.method(class, name, descriptor) else {
            return self.invoke_of_pointer(class, name, descriptor);
        };
        let (arguments, this) = (self.pop_many(method.parameters.len())?, self.pop()?);
        if let Value::Unmade(_) = this {
            let made = self
                .call(&self.binder.form(class, method)?, &Value::Null, &arguments)?
                .ok_or(UNUSUAL)?;
            self.locals.insert(0, made);
        } else {
            let result = self.call(&self.binder.form(class, method)?, &this, &arguments)?;
            // A form may give less than Java does.
            self.stack
                .extend(result.or((method.result != Type::Void).then_some(Value::Unmade(""))));
        }
        Ok(())
    }

    /// The few methods of JavaCPP's own pointers that presets call.
    fn invoke_of_pointer(
        &mut self,
        class: &'a str,
        name: &str,
        descriptor: &str,
    ) -> Result<(), Unbound> {
        let root = self.binder.types.classes.root(class).ok_or(UNUSUAL)?;
        let count = if descriptor.ends_with(';') || descriptor.starts_with('[') {
            1
        } else {
            descriptor.len()
        };
        let (arguments, this) = (self.pop_many(count)?, self.pop()?);
        let typed = || {
            Ok::<_, Unbound>(format!(
                "{}.again::<{}>()",
                this.reference(false)?,
                self.binder.types.rust(root)?
            ))
        };
        let element = [("i32", 'I'), ("i64", 'J'), ("f32", 'F'), ("f64", 'D')]
            .into_iter()
            .find(|it| element_of(root) == Some(it.0));
        let statement = match (name, &arguments[..], &this, element) {
            // Rust has no constant objects, so each use makes its own.
            ("retainReference", [], ..) => String::new(),
            ("deallocate", [], ..) => {
                self.statements.push(format!(
                    "{}.again::<_rt::Pointer>().try_deallocate()?;",
                    this.reference(false)?
                ));
                return Ok(());
            }
            ("get", [index], _, Some((rust, letter))) if descriptor == "J" => {
                let value = self.declare(
                    &format!("{}.get({})?", typed()?, index.number('J')?),
                    rust,
                    &Type::Primitive(letter),
                );
                self.stack.push(value);
                return Ok(());
            }
            ("put", [index, value], _, Some((_, letter))) => {
                format!("{}.put({}, {})?;", typed()?, index.number('J')?, value.number(letter)?)
            }
            ("put", [Value::Erased(array, Type::Array(_))], ..) if descriptor.len() == 2 => {
                format!("_rt::copy_elements(&{array}, &{})?;", typed()?)
            }
            ("deallocator", [Value::Deallocator(deallocator)], Value::Owned(name, rust, of), _) => {
                let free = self.destructor(deallocator, rust, of)?;
                format!("_rt::free_with(&mut {name}, |mut _s| {{ {free} _rt::Ok(()) }})?;")
            }
            _ => return unusual(),
        };
        self.statements.extend(Some(statement).filter(|it| !it.is_empty()));
        self.stack.push(this);
        Ok(())
    }

    /// The statements that free `_s`. A preset's deallocator passes itself to one global function.
    fn destructor(
        &mut self,
        deallocator: &'a str,
        rust: &str,
        of: &Type<'a>,
    ) -> Result<String, Unbound> {
        let body =
            self.binder.types.classes.method(deallocator, "deallocate", "").ok_or(UNUSUAL)?;
        let mut calls = body.code.iter().filter_map(|(_, op)| {
            if let Opcode::Invokestatic(member) = op { Some(member) } else { None }
        });
        let (Some(member), None) = (calls.next(), calls.next()) else { return unusual() };
        let mut frame = self.binder.frame(deallocator);
        frame.stack.push(Value::Owned("_s".into(), rust.into(), of.clone()));
        frame.invoke_static(member)?;
        self.natives.extend(frame.natives);
        Ok(frame.statements.join(" "))
    }
}
