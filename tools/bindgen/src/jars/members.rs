//! The members of a class: their Rust names, and which forms share each name.

use std::collections::{BTreeMap, HashSet};

use pointer_names::snake_case;

use super::bodies::{Binder, Constant, is_cast_constructor};
use super::classes::{Class, FUNCTION_POINTER, Field, Method, Type};
use super::form::{Form, Unbound};
use super::natives::{Accessor, NO_FUNCTION, is_upcast_native, pointer_for_buffer};
use super::selection::{Role, identifier};

/// Java methods whose place the runtime or a generic helper takes.
const PROVIDED: [&str; 8] = [
    "<clinit>",
    "position",
    "getPointer",
    "toString",
    "createIndexer",
    "createBuffer",
    "init",
    "map",
];

/// The forms of one Rust name.
pub(super) struct Group<'a> {
    pub(super) name: String,
    pub(super) forms: Vec<Form<'a>>,
    /// Forms that are not bound count too, so that binding one later changes no call.
    pub(super) is_overloaded: bool,
}

#[derive(Default)]
pub(super) struct Members<'a> {
    pub(super) constants: Vec<(String, &'a Field<'a>, Constant<'a>)>,
    pub(super) groups: Vec<Group<'a>>,
    /// The names in use.
    pub(super) taken: HashSet<String>,
}

/// What is not bound, and how many native methods are.
#[derive(Default)]
pub(super) struct Tally<'a> {
    pub(super) omitted: Vec<(String, Unbound)>,
    /// The native methods that a Java program can call.
    pub(super) wanted: HashSet<*const Method<'a>>,
    pub(super) callable: HashSet<*const Method<'a>>,
}

impl<'a> Tally<'a> {
    pub(super) fn omit(&mut self, method: &Method<'_>, reason: Unbound) {
        self.omitted.push((format!("{}: {method}", method.class.replace(['/', '$'], ".")), reason));
    }

    pub(super) fn omit_field(&mut self, class: &Class<'_>, field: &Field<'_>, reason: Unbound) {
        self.omitted
            .push((format!("{}: {}", class.name.replace(['/', '$'], "."), field.name), reason));
    }

    pub(super) fn bind(&mut self, natives: &[&'a Method<'a>]) {
        self.callable.extend(natives.iter().map(|it| std::ptr::from_ref(*it)));
    }
}

impl Members<'_> {
    pub(super) fn take(&mut self, wished: &str) -> String {
        let mut name = identifier(wished);
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

/// The class, and the superclasses that are merged into it.
pub(super) fn parts<'a>(binder: &Binder<'a>, class: &'a Class<'a>) -> Vec<&'a Class<'a>> {
    let above = binder.types.classes.lineage(class.name).skip(1);
    [class]
        .into_iter()
        .chain(above.take_while(|it| binder.types.role(it.name) == Some(Role::Merged)))
        .collect()
}

/// Whether the class has the same method with pointers in place of this one's buffers.
fn is_buffer_twin(binder: &Binder<'_>, method: &Method<'_>) -> bool {
    let with_pointer = |of: &Type<'_>| match of {
        Type::Object(class) => pointer_for_buffer(class).map(|it| format!("L{it};")),
        _ => None,
    };
    let twin = || {
        method
            .parameters
            .iter()
            .map(|it| with_pointer(it).unwrap_or_else(|| it.descriptor()))
            .collect::<String>()
    };
    method.parameters.iter().any(|it| with_pointer(it).is_some())
        && binder.types.classes.method(method.class, method.name, &twin()).is_some()
}

/// The Rust name that a method would like, before clashes.
fn wished_name<'a>(binder: &Binder<'a>, method: &Method<'a>, is_global: bool) -> String {
    let name = if is_global { method.name.to_owned() } else { snake_case(method.name) };
    match (binder.types.accessor(method), method.parameters.len()) {
        _ if method.is_constructor() => "new".into(),
        (Some(Accessor::Getter), 1..) => format!("{name}_at"),
        (Some(Accessor::Setter), 1) => format!("set_{name}"),
        (Some(Accessor::Setter), _) => format!("set_{name}_at"),
        _ => name,
    }
}

fn is_offered<'a>(binder: &Binder<'a>, method: &Method<'a>) -> bool {
    let is_provided =
        !method.is_native && (PROVIDED.contains(&method.name) || is_cast_constructor(method));
    let is_merged = binder.types.role(method.class) == Some(Role::Merged);
    let is_callback = binder.types.classes.root(method.class) == Some(FUNCTION_POINTER);
    let is_pointer = binder.types.classes.root(method.class).is_some();
    method.is_visible
        && !is_provided
        && (is_pointer || method.is_static)
        && !(method.is_constructor() && (is_merged || is_callback))
        && !is_buffer_twin(binder, method)
}

/// `reserved` are the names of further items.
pub(super) fn members<'a>(
    binder: &Binder<'a>,
    class: &'a Class<'a>,
    reserved: &[&str],
    tally: &mut Tally<'a>,
) -> Members<'a> {
    let is_global = binder.types.role(class.name) == Some(Role::Module);
    let mut found =
        Members { taken: reserved.iter().map(|it| it.to_string()).collect(), ..Members::default() };
    let parts = parts(binder, class);
    // A module gets its superclass's members by a glob import. A struct must declare them again.
    let lineage = || {
        binder.types.classes.lineage(class.name).take(if is_global {
            parts.len()
        } else {
            usize::MAX
        })
    };
    for (part, field) in
        lineage().flat_map(|part| part.fields.iter().map(move |field| (part, field)))
    {
        if field.is_visible && !found.taken.contains(&identifier(field.name)) {
            match binder.constant(part.name, field) {
                Ok(constant) => {
                    tally.bind(&constant.natives);
                    let name = found.take(field.name);
                    found.constants.push((name, field, constant));
                }
                Err(reason) => tally.omit_field(part, field, reason),
            }
        }
    }

    // Java finds a superclass's overloads too, while a Rust method hides all of its name.
    let own: Vec<&Method<'a>> = parts.iter().flat_map(|part| &part.methods).collect();
    let own_names: HashSet<&str> = own.iter().map(|it| it.name).collect();
    let above =
        binder.types.classes.lineage(class.name).skip(parts.len()).flat_map(|it| &it.methods);
    let inherited = above.filter(|it| {
        !it.is_constructor()
            && if it.is_static && !is_global {
                !is_upcast_native(it)
            } else {
                own_names.contains(it.name)
            }
    });
    let constants: HashSet<&str> = found.constants.iter().map(|it| it.1.name).collect();
    let mut seen = HashSet::new();
    // In a clash, the name stays with the method that Java spells that way, and with a non-static one.
    let mut groups: BTreeMap<_, (usize, Vec<Form<'a>>)> = BTreeMap::new();
    for (at, method) in own.iter().copied().chain(inherited).enumerate() {
        let is_own = at < own.len();
        if !seen.insert((method.name, &method.descriptor)) {
            continue;
        }
        let form = binder.form(class.name, method);
        let is_wanted = method.is_native
            && !is_buffer_twin(binder, method)
            && form.as_ref().err().is_none_or(|it| it != NO_FUNCTION);
        if is_own && is_wanted {
            tally.wanted.insert(method);
        }
        // Java has a constant and its getter under one name.
        let is_getter_of_constant = method.is_static
            && method.parameters.is_empty()
            && tally.callable.contains(&std::ptr::from_ref(method))
            && constants.contains(method.name);
        if !is_offered(binder, method) || is_getter_of_constant {
            continue;
        }
        let wished = wished_name(binder, method, is_global);
        let key = (
            !method.is_constructor(),
            wished != method.name,
            method.is_static,
            wished,
            method.name,
        );
        if is_own || method.is_static || groups.contains_key(&key) {
            let (count, forms) = groups.entry(key).or_default();
            *count += 1;
            match form {
                Ok(form) => forms.push((*form).clone()),
                Err(reason) if is_own => tally.omit(method, reason),
                Err(_) => {}
            }
        }
    }
    let groups = groups.into_iter().filter(|(_, (_, forms))| !forms.is_empty());
    found.groups = groups
        .map(|(key, (count, forms))| Group {
            name: found.take(&key.3),
            forms,
            is_overloaded: count > 1,
        })
        .collect();
    found.groups.sort_by(|a, b| a.name.cmp(&b.name));
    found
}
