//! The Rust items for a class's members.

use std::fmt::Write;

use cafebabe::attributes::AnnotationElementValue;

use pointer_names::snake_case;

use super::bodies::{Binder, Constant, is_upcast};
use super::classes::{Class, Field, Method, STRING, Type, primitive_names, values};
use super::form::{Body, Form, Output, Unbound, tuple, variables};
use super::members::{Group, Members, Tally};
use super::overloads::resolve;
use super::selection::Role;

/// Text from a jar, made safe for a comment.
pub(super) fn comment(text: impl ToString) -> String {
    text.to_string()
        .chars()
        .map(|it| if it.is_control() || "`*{}".contains(it) { '_' } else { it })
        .collect()
}

/// Writes the items of one class.
pub(super) struct Items<'a, 'b> {
    pub(super) binder: &'b Binder<'a>,
    pub(super) class: &'a Class<'a>,
    pub(super) tally: &'b mut Tally<'a>,
    /// The class's own items.
    pub(super) text: String,
    /// Those for the hidden module `_forms`.
    pub(super) forms: &'b mut String,
}

impl<'a> Items<'a, '_> {
    fn unique(&self) -> &str {
        &self.binder.types.bound[self.class.name].unique
    }

    pub(super) fn constant(&mut self, name: &str, field: &Field<'a>, constant: &Constant<'a>) {
        let function = |gate: &str| {
            let (block, rust) = &constant.block;
            format!(
                "/// `static final {} {}`\n{gate}#[inline] #[track_caller] pub unsafe fn {name}() -> _rt::Result<{rust}> {{ _rt::Ok({{ {block} }}) }}\n",
                comment(&field.of),
                comment(field.name)
            )
        };
        let value = constant.literal.as_ref().and_then(|literal| match field.of {
            Type::Primitive(letter) => {
                Some((primitive_names(letter).1.to_owned(), literal.convert(letter).rust(letter)))
            }
            Type::Object(STRING) => Some(("&'static str".into(), literal.rust('I'))),
            Type::Object(class) => {
                let (rust, letter) = (
                    self.binder.types.rust(class).ok()?,
                    self.binder.types.classes.get(class)?.enum_value?,
                );
                Some((
                    rust.clone(),
                    format!("{rust} {{ value: {} }}", literal.convert(letter).rust(letter)),
                ))
            }
            _ => None,
        });
        self.text += &match value {
            None => function(""),
            Some((rust, value)) if constant.is_of_platform => {
                let here = format!(
                    "all(target_os = {:?}, target_arch = {:?})",
                    std::env::consts::OS,
                    std::env::consts::ARCH
                );
                format!(
                    "#[cfg({here})] pub const {name}: {rust} = {value};\n{}",
                    function(&format!("#[cfg(not({here}))] "))
                )
            }
            Some((rust, value)) => format!("pub const {name}: {rust} = {value};\n"),
        };
    }

    pub(super) fn group(&mut self, group: &Group<'a>) {
        let first = group.forms[0].method;
        let has_receiver = !first.is_static && !first.is_constructor();
        let is_setter = group.forms.iter().all(|it| it.output == Output::This);
        let java = if first.is_constructor() { "allocate" } else { first.name };
        let receiver = if has_receiver { "&self, " } else { "" };
        let call = |form: &str, arguments: &str| match (has_receiver, is_setter) {
            (true, true) => format!("_rt::setter::<{form}, _>(self, {java:?}, {arguments})"),
            (true, false) => format!("_rt::method::<{form}>(self, {java:?}, {arguments})"),
            (false, _) => format!("_rt::call::<{form}>({java:?}, {arguments})"),
        };
        let mut forms = group.forms.clone();
        for form in forms.iter_mut().filter(|it| it.output == Output::This && !is_setter) {
            let block =
                format!("{}; _t.again::<{}>()", form.call("_t", &values_of(form)), self.unique());
            (form.body, form.output) = (
                Body::Block(block),
                Output::Value(self.unique().into(), Type::Object(self.class.name)),
            );
        }
        let (choices, lost) = resolve(self.binder.types.classes, forms);
        lost.iter().for_each(|form| {
            self.tally.omit(form.method, "another form takes the same Rust arguments".into())
        });
        let forms: Vec<&Form<'a>> =
            choices.iter().flat_map(|it| it.specific.iter().chain([&it.general])).collect();
        forms.iter().for_each(|form| self.tally.bind(&form.natives));
        let signatures: Vec<String> = group.forms.iter().map(|it| comment(it.method)).collect();
        let output = match forms[0].output.rust() {
            _ if is_setter => "&Self",
            rust if forms.iter().all(|it| it.output.rust() == rust) => rust,
            _ => "_F::Output",
        };
        // Only a call that can make an owner has a use for its caller's line.
        let makes_pointer = |it: &&Form<'_>| {
            matches!(&it.output, Output::Value(_, of) if of.class().is_some())
                || it.parameters.iter().any(|it| it.is_out || it.how != 0)
        };
        let start = format!(
            "{}pub unsafe fn {}",
            if forms.iter().any(makes_pointer) { "#[track_caller] " } else { "" },
            group.name
        );
        let item = match &forms[..] {
            [form] if first.is_constructor() || group.is_overloaded => {
                let (of, markers) = (self.form_type(form, &group.name, 0), form.markers());
                format!(
                    "{start}({receiver}_0: impl _rt::Args<{markers}>) -> _rt::Result<{output}> {{ {} }}",
                    call(&of, "_0")
                )
            }
            [form] => {
                let of = self.form_type(form, &group.name, 0);
                let parameter = |(at, it): (usize, &super::form::Parameter<'_>)| match &it.of {
                    Type::Primitive(_) => format!("_{at}: {}", it.base),
                    Type::Object(class) if self.binder.types.role(class) == Some(Role::Enum) => {
                        format!("_{at}: {}", self.binder.types.bound[class].unique)
                    }
                    _ => format!("_{at}: impl _rt::Arg<{}>", it.marker()),
                };
                let list = form
                    .parameters
                    .iter()
                    .enumerate()
                    .map(parameter)
                    .collect::<Vec<_>>()
                    .join(", ");
                // Without this, a library crate would compile every function that is not generic.
                let inline = if list.contains("impl ") { "" } else { "#[inline] " };
                format!(
                    "{inline}{start}({receiver}{list}) -> _rt::Result<{output}> {{ {} }}",
                    call(&of, &variables(form.parameters.len()))
                )
            }
            _ => {
                let name = format!("{}_{}", self.unique(), group.name);
                let notes: String =
                    signatures.iter().map(|it| format!(", note = {it:?}")).collect();
                let message = format!("no form of `{}` takes `{{Self}}`", group.name);
                _ = writeln!(
                    self.forms,
                    "#[diagnostic::on_unimplemented(message = {message:?}, label = \"Java has the forms below\"{notes})] pub trait _{name}<_F> {{}}"
                );
                let mut number = 0;
                for choice in &choices {
                    let mut next = |form| {
                        number += 1;
                        self.form_type(form, &group.name, number)
                    };
                    let general = next(&choice.general);
                    let of =
                        choice.specific.iter().rev().fold(general, |wider, form| {
                            format!("_rt::Or<{}, {wider}>", next(form))
                        });
                    _ = writeln!(
                        self.forms,
                        "#[diagnostic::do_not_recommend] impl<_A: _rt::Args<{}>> _{name}<{of}> for _A {{}}",
                        choice.general.markers()
                    );
                }
                let (bound, count) = (
                    format!("_forms::_{name}<_F> + _rt::Args<_F::Parameters>"),
                    forms[0].parameters.len(),
                );
                if forms.iter().all(|it| returns_last_argument(it) && it.parameters.len() == count)
                {
                    let others: Vec<String> = (1..count).map(|at| format!("_A{at}")).collect();
                    let (arguments, others) = (
                        tuple(others.iter().map(String::as_str).chain(["&'a _M"])),
                        others.join(", "),
                    );
                    format!(
                        "{start}<'a, _F: _rt::Form, _M: _rt::Referent, {others}>({receiver}_0: {arguments}) -> _rt::Result<_M> where {arguments}: {bound} \
                         {{ let _s = ::core::clone::Clone::clone(_0.{}); {}.map(|_| _s) }}",
                        count - 1,
                        call("_F", "_0")
                    )
                } else {
                    let gives = if is_setter || output == "_F::Output" {
                        String::new()
                    } else {
                        format!("<Output = {output}>")
                    };
                    format!(
                        "{start}<_F: _rt::Form{gives}>({receiver}_0: impl {bound}) -> _rt::Result<{output}> {{ {} }}",
                        call("_F", "_0")
                    )
                }
            }
        };
        _ = match &signatures[..] {
            [one] if !first.is_constructor() && !group.is_overloaded => {
                writeln!(self.text, "/// `{one}`\n{item}")
            }
            all => writeln!(
                self.text,
                "/** Takes a tuple for one of these:\n- `{}`\n*/\n{item}",
                all.join("`\n- `")
            ),
        };
    }

    /// The type that stands for a form. A block gets a new one.
    fn form_type(&mut self, form: &Form<'a>, name: &str, number: usize) -> String {
        let Body::Block(block) = &form.body else { return form.native_type().unwrap_or_default() };
        let (name, markers, output) =
            (format!("_{}_{name}_{number}", self.unique()), form.markers(), form.output.rust());
        _ = writeln!(
            self.forms,
            "pub enum {name} {{}} impl _rt::Form for {name} {{ type Parameters = {markers}; type Output = {output}; \
             #[inline] unsafe fn call(_: &'static str, _t: _rt::Reference<'_>, {}: _rt::Values<'_, {markers}>) -> _rt::Result<{output}> {{ _rt::Ok({{ {block} }}) }} }}",
            variables(form.parameters.len())
        );
        format!("_forms::{name}")
    }

    /// For a closure that C++ calls as `method`: the markers and the Rust types of its arguments,
    /// and what C++ gets if it fails.
    fn closure(&self, method: &Method<'a>) -> Result<Closure, Unbound> {
        let types = &self.binder.types;
        let arguments = method
            .parameters
            .iter()
            .enumerate()
            .map(|(at, of)| types.received(of, method.annotations_of(at)));
        let (markers, arguments): (Vec<_>, Vec<_>) =
            arguments.collect::<Result<Vec<_>, _>>()?.into_iter().unzip();
        let (result_marker, result) = types.received(&method.result, method.annotations)?;
        let is_enum = method.result.class().and_then(|it| types.role(it)) == Some(Role::Enum);
        let fallback = match method.result.class().and_then(|it| types.classes.root(it)) {
            Some(_) if method.annotations.has("ByVal") || method.annotations.has("ByRef") => {
                "_rt::None"
            }
            Some(_) => "_rt::Some(_rt::Reference::NULL.again())",
            None if is_enum => "_rt::Some(_rt::Enum::from_long(0))",
            None => "_rt::Some(::core::default::Default::default())",
        };
        let gives_number = is_enum || matches!(method.result, Type::Primitive(_));
        Ok(Closure {
            markers: tuple(markers),
            arguments,
            result_marker,
            result,
            fallback,
            gives_number,
        })
    }

    /// The constructor of a function pointer.
    pub(super) fn callback(&mut self) {
        let is_called = |it: &&Method<'_>| {
            !it.is_static
                && it.is_visible
                && (it.name.starts_with("call") || it.name.starts_with("apply"))
        };
        let allocator = self
            .binder
            .named(self.class.name, "allocate", "")
            .ok()
            .filter(|it| it.method.class == self.class.name);
        let (Some(method), Some(allocator)) =
            (self.class.methods.iter().find(is_called), allocator)
        else {
            return;
        };
        let it = match self.closure(method) {
            Ok(closure) => closure,
            Err(reason) => return self.tally.omit(allocator.method, reason),
        };
        self.tally.bind(&allocator.natives);
        let (first, fallback, note) = match it.gives_number {
            true => (
                format!("fallback: {}, ", it.result),
                "_rt::Some(fallback)",
                " C++ gets `fallback` if it fails.",
            ),
            false => (String::new(), it.fallback, ""),
        };
        _ = writeln!(
            self.text,
            "/// A closure as `{}`.{note}\n#[track_caller] pub unsafe fn new({first}_s: impl _rt::Fn({}) -> _rt::Result<{}> + _rt::Send + _rt::Sync + 'static) -> _rt::Result<Self> \
             {{ _rt::callback::<Self, {}, {}>({fallback}, move |{all}| _s{all}) }}",
            comment(method),
            it.arguments.join(", "),
            it.result,
            it.markers,
            it.result_marker,
            all = variables(method.parameters.len()),
        );
    }

    /// The methods that override virtual ones.
    pub(super) fn overrides(&mut self, members: &mut Members<'a>) {
        for method in
            self.class.methods.iter().filter(|it| it.is_native && it.annotations.has("Virtual"))
        {
            let Some(native) =
                self.binder.form(self.class.name, method).ok().and_then(|it| it.native_type())
            else {
                continue;
            };
            let it = match self.closure(method) {
                Ok(closure) => closure,
                Err(reason) => {
                    self.tally.omit(method, format!("it cannot be overridden: {reason}"));
                    continue;
                }
            };
            let wished = format!("override_{}", snake_case(method.name.trim_start_matches('_')));
            let free = (1..)
                .map(
                    |number| {
                        if number == 1 { wished.clone() } else { format!("{wished}_{number}") }
                    },
                )
                .find(|it| !members.taken.contains(it));
            let values: String =
                (0..method.parameters.len()).map(|at| format!("_{at}, ")).collect();
            _ = writeln!(
                self.text,
                "/// Overrides `{}` for this object.\npub unsafe fn {}(&self, _s: impl _rt::Fn(&Self, {}) -> _rt::Result<{}> + _rt::Send + _rt::Sync + 'static) -> _rt::Result<&Self> \
                 {{ <{native}>::override_with::<{}>(self, {:?}, {}, move |_t, {}| _s(_t, {values})).map(|()| self) }}",
                comment(method),
                members.take(&free.unwrap_or_default()),
                it.arguments.join(", "),
                it.result,
                it.markers,
                method.name,
                it.fallback,
                variables(method.parameters.len()),
            );
        }
    }

    /// The class's entries for `ClassInfo::dispatch`.
    pub(super) fn dispatch(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        let methods = self.binder.types.classes.lineage(self.class.name).flat_map(|it| &it.methods);
        let entry = |method: &'a Method<'a>| {
            if is_upcast(method) {
                let of = Type::Object(method.class).descriptor();
                let native =
                    self.binder.named(method.class, method.name, &of).ok()?.native_type()?;
                return Some(format!(
                    "_rt::Dispatch::Upcast({:?}, _rt::upcast_by::<{native}>)",
                    method.name
                ));
            }
            let annotation = method.annotations.get("Virtual")?;
            let is_inherited = !matches!(
                values(annotation, "subclasses"),
                [AnnotationElementValue::BooleanConstant(0)]
            );
            let native = self
                .binder
                .form(method.class, method)
                .ok()
                .filter(|_| is_inherited || method.class == self.class.name)?
                .native_type()?;
            let called = method
                .annotations
                .string("Virtual", "method")
                .filter(|it| !it.is_empty())
                .unwrap_or(method.name);
            Some(format!(
                "_rt::Dispatch::Virtual({called:?}, {:?}, <{native}>::forwarder)",
                method.name
            ))
        };
        methods.filter(|it| seen.insert((it.name, &it.descriptor))).filter_map(entry).collect()
    }
}

struct Closure {
    markers: String,
    arguments: Vec<String>,
    result_marker: String,
    result: String,
    fallback: &'static str,
    gives_number: bool,
}

fn values_of(form: &Form<'_>) -> Vec<String> {
    (0..form.parameters.len()).map(|at| format!("_{at}")).collect()
}

/// Whether it is like `<M extends Module> M register_module(String, M)`.
fn returns_last_argument(form: &Form<'_>) -> bool {
    let last =
        format!(" _{}.again::<{}>()", form.parameters.len().saturating_sub(1), form.output.rust());
    form.method.is_generic && matches!(&form.body, Body::Block(block) if block.ends_with(&last))
}
