//! A native method as a form: what JavaCPP's annotations say about its parameters and result.
//!
//! The markers and flags are those of `natptr::jars::rt`.

use std::collections::BTreeMap;

use cafebabe::attributes::AnnotationElementValue;
use pointer_natives::flags::{ACCESSOR, ADDS, ARRAY, CATCHES, KEYED, LENDS, READS, VIRTUAL};
use pointer_natives::how::{COPIED, FUNCTION, HELD, KEPT, REQUIRED, SHARED, TABLE, TEXT};

use super::classes::{
    Annotations, Class, Classes, FUNCTION_POINTER, Method, POINTER, STRING, Type, annotation_class,
    element_of, primitive_names, simple_name, values,
};
use super::form::{Body, Form, Output, Parameter, Unbound};
use super::libraries::Libraries;
use super::selection::{Bound, Role};

const MOST_PARAMETERS: usize = 32;

/// What a method is to a member of C++.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Accessor {
    Getter,
    Setter,
    /// `get` or `put`, for an element or the value itself.
    Element,
}

/// The classes of a run, and what is known about each.
pub(super) struct Types<'a> {
    pub(super) classes: &'a Classes<'a>,
    pub(super) libraries: &'a Libraries<'a>,
    pub(super) bound: BTreeMap<&'a str, Bound>,
}

/// `ByteBuffer` gives `BytePointer`.
pub(super) fn pointer_for_buffer(class: &str) -> Option<String> {
    let element = class.strip_prefix("java/nio/")?.strip_suffix("Buffer")?;
    Some(format!("org/bytedeco/javacpp/{element}Pointer")).filter(|it| element_of(it).is_some())
}

/// Whether objects of this class are likely to point into others, as iterators and slices do.
fn is_view(class: &str) -> bool {
    let name = simple_name(class);
    ["Iterator", "iterator", "View", "_view", "Ref", "Reference", "MatSize", "putArray", "Span"]
        .iter()
        .any(|end| name.ends_with(end))
}

fn is_constant(annotations: Annotations<'_>) -> bool {
    annotations.get("Const").is_some_and(|it| {
        !matches!(values(it, "value").first(), Some(AnnotationElementValue::BooleanConstant(0)))
    })
}

impl<'a> Types<'a> {
    pub(super) fn role(&self, class: &str) -> Option<Role> {
        self.bound.get(class).map(|it| it.role)
    }

    /// The Rust type of a pointer class or an enum.
    pub(super) fn rust(&self, class: &str) -> Result<String, Unbound> {
        match self.bound.get(class) {
            Some(bound) if matches!(bound.role, Role::Pointer | Role::Enum) => {
                Ok(bound.unique.clone())
            }
            _ if element_of(class).is_some() => Ok(format!("_rt::{}", simple_name(class))),
            _ if class.starts_with("java/") || self.classes.get(class).is_some() => {
                Err(format!("{} is not bound", Type::Object(class)))
            }
            _ => Err(format!(
                "no jar has the class {}; add its artifact with --maven",
                class.replace('/', ".")
            )),
        }
    }

    /// The name of the adapter that converts the value in C++.
    fn adapter(&self, annotations: Annotations<'a>) -> Option<&'a str> {
        let of = |annotation| match annotation_class(annotation)
            .strip_prefix("org/bytedeco/javacpp/annotation/")
        {
            Some(own) => (own.starts_with("Std")
                || ["SharedPtr", "UniquePtr", "Optional"].contains(&own))
            .then_some(own),
            None => {
                let meta = self.classes.get(annotation_class(annotation))?.annotations;
                meta.string("Adapter", "value").or_else(|| {
                    meta.0
                        .iter()
                        .map(annotation_class)
                        .map(simple_name)
                        .find(|it| it.starts_with("Std"))
                })
            }
        };
        annotations.string("Adapter", "value").or_else(|| annotations.0.iter().find_map(of))
    }

    /// The parameter of a Java body, which has no annotations.
    pub(super) fn plain_parameter(&self, of: &Type<'a>) -> Result<Parameter<'a>, Unbound> {
        let marker = match of {
            Type::Primitive(letter) => primitive_names(*letter).1.to_owned(),
            Type::Object(STRING) => "_rt::Text".into(),
            Type::Object(POINTER) => "_rt::Any".into(),
            Type::Object(class) if self.role(class) == Some(Role::Enum) => {
                format!("_rt::Of<{}>", self.rust(class)?)
            }
            Type::Object(class) => match pointer_for_buffer(class) {
                Some(pointer) => format!("_rt::Buffer<{}>", self.rust(&pointer)?),
                None => self.rust(class)?,
            },
            Type::Array(element) => match **element {
                Type::Primitive(letter) => format!("_rt::Array<{}>", element_name(letter)),
                _ => format!("_rt::List<{}>", self.plain_parameter(element)?.marker()),
            },
            Type::Void => return Err("a parameter is void".into()),
        };
        Ok(Parameter { of: of.clone(), base: marker, how: 0, is_out: false, is_exact: false })
    }

    fn parameter(
        &self,
        method: &Method<'a>,
        at: usize,
        accessor: Option<Accessor>,
    ) -> Result<Parameter<'a>, Unbound> {
        let (of, annotations) = (&method.parameters[at], method.annotations_of(at));
        // A setter's value has the annotations of its getter.
        let getter = self
            .paired_getter(method)
            .filter(|_| at + 1 == method.parameters.len() && annotations.0.is_empty());
        let annotations = getter.map_or(annotations, |getter| getter.annotations);
        let (mut parameter, adapter) = (self.plain_parameter(of)?, self.adapter(annotations));
        match of {
            _ if annotations.has("Raw") => return Err("it takes a Java object".into()),
            Type::Array(element) if !matches!(**element, Type::Primitive(_)) => {
                return Err(format!("it takes a {of}"));
            }
            Type::Array(_) if is_constant(annotations) && adapter.is_none() => {
                parameter.base = parameter.base.replace('>', ", true>")
            }
            Type::Object(class) if self.classes.root(class).is_some() => {
                let is_adapted = |kinds: &[&str]| {
                    adapter.is_some_and(|adapter| kinds.iter().any(|kind| adapter.contains(kind)))
                };
                let is_moved = is_adapted(&["Move", "Unique"]);
                parameter.is_out = accessor != Some(Accessor::Setter)
                    && (annotations.has("ByPtrPtr")
                        || annotations.has("ByPtrRef")
                        || (is_moved && !is_constant(annotations)));
                let is_shared = is_adapted(&["Ptr"]) && !is_moved;
                let is_copied = is_adapted(&["Vector", "Str", "ArrayRef"]);
                let is_plain = adapter.is_none() && !parameter.is_out && !annotations.has("ByVal");
                let is_callback = self.classes.root(class) == Some(FUNCTION_POINTER);
                let has_virtuals = self.classes.lineage(class).any(|it| it.has_virtuals);
                // A subclass of `IntPointer` and its kin has only numbers in it.
                let is_stored = self.classes.root(class) == Some(POINTER)
                    && *class != POINTER
                    && (self.is_allocator(method) && !is_cast(method)
                        || is_setter(method, accessor));
                parameter.how = [
                    (COPIED, is_copied),
                    (TEXT, is_adapted(&["Str"])),
                    (
                        KEPT,
                        is_callback
                            || (is_plain && self.keeps(method, class, annotations, accessor)),
                    ),
                    (
                        HELD,
                        is_shared
                            || (adapter.is_none()
                                && !parameter.is_out
                                && (has_virtuals || is_stored)),
                    ),
                    (SHARED, is_shared),
                    (FUNCTION, is_callback && is_plain && !annotations.has("ByRef")),
                    (REQUIRED, is_adapted(&["Move"])),
                    (TABLE, class.ends_with("/PointerPointer")),
                ]
                .iter()
                .fold(0, |how, (flag, is_set)| if *is_set { how | flag } else { how });
            }
            _ => {}
        }
        Ok(parameter)
    }

    /// Whether C++ may go on using a pointer or reference of this class after the call.
    fn keeps(
        &self,
        method: &Method<'a>,
        class: &str,
        annotations: Annotations<'a>,
        accessor: Option<Accessor>,
    ) -> bool {
        let (is_reference, is_constant) = (annotations.has("ByRef"), is_constant(annotations));
        if self.is_allocator(method) {
            // A constant reference is copied. Keeping it would chain each copy to the one before.
            let is_copied =
                is_reference && is_constant && (class == method.class || !is_view(method.class));
            return !is_copied && !is_cast(method);
        }
        let is_factory = method.is_static
            && self.owns_result(method)
            && element_of(class).is_some()
            && !is_constant;
        // A callback's user data must live as long as the callback, unless only the call uses both.
        let is_user_data = element_of(class).is_some()
            && !is_constant
            && self.takes_callback(method)
            && (registers(method) || (method.is_static && method.result.class().is_some()));
        !is_reference && (is_setter(method, accessor) || is_factory || is_user_data)
    }

    fn takes_callback(&self, method: &Method<'a>) -> bool {
        method
            .parameters
            .iter()
            .filter_map(Type::class)
            .any(|it| self.classes.root(it) == Some(FUNCTION_POINTER))
    }

    pub(super) fn owns_result(&self, method: &Method<'a>) -> bool {
        let is_object =
            matches!(method.result, Type::Object(class) if self.classes.root(class).is_some());
        is_object && (method.annotations.has("ByVal") || self.adapter(method.annotations).is_some())
    }

    fn is_allocator(&self, method: &Method<'a>) -> bool {
        let is_marked =
            method.annotations.has("Allocator") || method.annotations.has("ArrayAllocator");
        !method.is_static
            && method.result == Type::Void
            && (is_marked || ["allocate", "allocateArray"].contains(&method.name))
    }

    /// The marker and the Rust type of something that comes from C++.
    pub(super) fn received(
        &self,
        of: &Type<'a>,
        annotations: Annotations<'a>,
    ) -> Result<(String, String), Unbound> {
        let same = |name: String| Ok((name.clone(), name));
        match of {
            _ if annotations.has("Raw") => Err("it has a Java object".into()),
            Type::Void => same("()".into()),
            Type::Primitive(letter) => same(primitive_names(*letter).1.into()),
            Type::Object(STRING) if self.adapter(annotations).is_some() => {
                Ok(("_rt::Text".into(), "_rt::String".into()))
            }
            Type::Object(STRING) => {
                Ok(("_rt::MaybeText".into(), "_rt::Option<_rt::String>".into()))
            }
            Type::Object(class) => match pointer_for_buffer(class) {
                Some(pointer) => Ok((self.plain_parameter(of)?.base, self.rust(&pointer)?)),
                None if self.role(class) == Some(Role::Enum) => {
                    Ok((self.plain_parameter(of)?.base, self.rust(class)?))
                }
                None => same(self.rust(class)?),
            },
            Type::Array(element) => match **element {
                Type::Primitive(letter) => Ok((
                    self.plain_parameter(of)?.base,
                    format!("_rt::Vec<{}>", element_name(letter)),
                )),
                _ => Err(format!("it has a {of}")),
            },
        }
    }

    /// The methods that could be the other half of a getter and its setter.
    fn siblings(&self, method: &Method<'a>) -> impl Iterator<Item = &'a Method<'a>> + use<'a> {
        let (is_native, class) = (method.is_native, self.classes.get(method.class));
        let names = if ["get", "put"].contains(&method.name) {
            vec!["get", "put"]
        } else {
            vec![method.name]
        };
        let named = move |name| class.into_iter().flat_map(move |class| class.methods_named(name));
        names.into_iter().flat_map(named).filter(move |it| it.is_native == is_native)
    }

    fn paired_getter(&self, setter: &Method<'a>) -> Option<&'a Method<'a>> {
        could_set(setter).then(|| self.siblings(setter).find(|getter| is_pair(getter, setter)))?
    }

    /// Tells accessors from functions as JavaCPP does.
    pub(super) fn accessor(&self, method: &Method<'a>) -> Option<Accessor> {
        let has = |name| method.annotations.has(name);
        let is_element = ["get", "put"].contains(&method.name);
        if has("Function") || method.is_constructor() {
            None
        } else if has("ValueGetter") || has("ValueSetter") || (is_element && has("Index")) {
            Some(Accessor::Element)
        } else if has("MemberSetter") || self.paired_getter(method).is_some() {
            Some(if is_element { Accessor::Element } else { Accessor::Setter })
        } else if has("MemberGetter")
            || (method.result != Type::Void
                && self.siblings(method).any(|setter| is_pair(method, setter)))
        {
            Some(if is_element { Accessor::Element } else { Accessor::Getter })
        } else {
            None
        }
    }

    /// Whether `@NoException` is on the class, as JavaCPP looks for it.
    fn never_catches(&self, class: &Class<'a>) -> bool {
        // Looking in more classes than JavaCPP does only makes `malloc` refuse less.
        let is_marked = |class: &Class<'_>| class.annotations.has("NoException");
        let presets = class
            .annotations
            .get("Properties")
            .map(|it| super::classes::strings(it, "inherit"))
            .unwrap_or_default();
        let near = std::iter::successors(Some(class), |it| self.classes.outer(it))
            .flat_map(|it| self.classes.lineage(it.name));
        near.chain(presets.into_iter().flat_map(|it| self.classes.lineage(it))).any(is_marked)
    }

    pub(super) fn native(&self, method: &'a Method<'a>) -> Result<Form<'a>, Unbound> {
        let (class, declaring) = self
            .classes
            .get(method.class)
            .zip(self.bound.get(method.class))
            .ok_or("its class is not bound")?;
        if self.libraries.of(method.class).and_then(|library| library.symbol(method)).is_none() {
            return Err(NO_FUNCTION.into());
        } else if method.parameters.len() > MOST_PARAMETERS {
            return Err(format!("it has more than {MOST_PARAMETERS} parameters"));
        }
        let accessor = self.accessor(method);
        let parameters: Vec<_> = (0..method.parameters.len())
            .map(|at| self.parameter(method, at, accessor))
            .collect::<Result<_, _>>()?;
        let is_allocator = self.is_allocator(method);
        let is_setter = method.annotations.has("ValueSetter")
            || accessor == Some(Accessor::Setter)
            || (accessor.is_some() && could_set(method) && method.name == "put");
        let (marker, output) = match self.received(&method.result, method.annotations)? {
            _ if is_allocator => (
                format!("_rt::New<{}>", declaring.unique),
                Output::Value(declaring.unique.clone(), Type::Object(method.class)),
            ),
            _ if is_setter && !method.is_static && method.result != Type::Void => {
                ("_rt::This".into(), Output::This)
            }
            (marker, rust)
                if method.annotations.has("ByVal")
                    && self.adapter(method.annotations).is_none()
                    && method.result.class().and_then(element_of).is_some() =>
            {
                (format!("_rt::Unsized<{marker}>"), Output::Value(rust, method.result.clone()))
            }
            (marker, rust) => {
                let is_tied = !method.is_static
                    && self.owns_result(method)
                    && method.result.class().is_some_and(is_view);
                (
                    if is_tied { format!("_rt::Tied<{marker}>") } else { marker },
                    Output::Value(rust, method.result.clone()),
                )
            }
        };
        let takes_only_numbers =
            method.parameters.iter().all(|it| matches!(it, Type::Primitive(_)));
        let gives_number = matches!(method.result, Type::Primitive(_))
            || method.result.class().and_then(|it| self.role(it)) == Some(Role::Enum);
        let gives_part = method.result.class().is_some()
            && !self.owns_result(method)
            && method.result != Type::Object(method.class);
        let flags = [
            (
                CATCHES,
                accessor.is_none()
                    && !method.annotations.has("NoException")
                    && !self.never_catches(class),
            ),
            (ACCESSOR, accessor.is_some()),
            (
                READS,
                !method.is_static
                    && !is_setter
                    && takes_only_numbers
                    && (gives_number || gives_part),
            ),
            (ARRAY, is_allocator && method.name == "allocateArray"),
            (KEYED, registers(method) && self.takes_callback(method)),
            (
                LENDS,
                !self.owns_result(method)
                    && (method.annotations.has("ByRef") || is_upcast_native(method)),
            ),
            (VIRTUAL, method.annotations.has("Virtual")),
            (
                ADDS,
                parameters.iter().any(|it| it.how & (KEPT | HELD) != 0)
                    && !is_allocator
                    && accessor.is_none()
                    && [
                        "add",
                        "register",
                        "push",
                        "insert",
                        "append",
                        "emplace",
                        "connect",
                        "subscribe",
                    ]
                    .iter()
                    .any(|it| starts_with(method, it)),
            ),
        ];
        let flags =
            flags.iter().fold(0, |all, (flag, is_set)| if *is_set { all | flag } else { all });
        let body = Body::Native { class: declaring.unique.clone(), result: marker, flags };
        Ok(Form { method, parameters, output, body, natives: vec![method] })
    }
}

/// Java cannot call such a method either.
pub(super) const NO_FUNCTION: &str = "this platform's jar has no native code for it";

/// The bytes of an array are unsigned, like those of a `BytePointer`.
pub(super) fn element_name(letter: char) -> &'static str {
    if letter == 'B' { "u8" } else { primitive_names(letter).1 }
}

/// Whether a constructor's native method is a downcast.
pub(super) fn is_cast(allocator: &Method<'_>) -> bool {
    allocator.annotations.string("Name", "value").is_some_and(|name| name.contains("_cast<"))
}

/// Whether the name starts with this word, in either case.
fn starts_with(method: &Method<'_>, word: &str) -> bool {
    let split = method.name.trim_start_matches('_').split_at_checked(word.len());
    split.is_some_and(|(first, rest)| {
        first.eq_ignore_ascii_case(word) && !rest.starts_with(char::is_lowercase)
    })
}

fn is_setter(method: &Method<'_>, accessor: Option<Accessor>) -> bool {
    matches!(accessor, Some(Accessor::Setter | Accessor::Element)) || starts_with(method, "set")
}

fn registers(method: &Method<'_>) -> bool {
    starts_with(method, "set") || starts_with(method, "create")
}

/// Whether it is a static method such as `asAlgorithm(ORB)`, which serves its own class.
pub(super) fn is_upcast_native(method: &Method<'_>) -> bool {
    method.is_static
        && starts_with(method, "as")
        && method.parameters == [Type::Object(method.class)]
}

fn could_set(method: &Method<'_>) -> bool {
    !method.parameters.is_empty()
        && (method.result == Type::Void
            || method.result == Type::Object(method.class)
            || !method.is_native)
}

fn is_pair(getter: &Method<'_>, setter: &Method<'_>) -> bool {
    let is_element = (getter.name, setter.name) == ("get", "put");
    let Some((value, indices)) =
        setter.parameters.split_last().filter(|_| is_element || getter.name == setter.name)
    else {
        return false;
    };
    let has_index =
        is_element || getter.annotations.has("Index") || setter.annotations.has("Index");
    let names = |annotations: Annotations<'_>| {
        annotations.0.iter().map(|it| annotation_class(it).to_owned()).collect::<Vec<_>>()
    };
    let of_value = setter.annotations_of(indices.len());
    could_set(setter)
        && (*value == getter.result && indices == getter.parameters)
        && (has_index || indices.iter().all(|it| matches!(it, Type::Primitive('I' | 'J'))))
        && (of_value.0.is_empty() || names(of_value) == names(getter.annotations))
        && !getter.annotations.has("Function")
        && !setter.annotations.has("Function")
}
