//! Which classes are bound, what each becomes, and its Rust name.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::classes::{Class, Classes, simple_name};
use super::libraries::Libraries;
use super::sources::Source;
use crate::error::{Error, Result};
use crate::keywords::{KEYWORDS, has};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A subclass of `Pointer`, which becomes a struct.
    Pointer,
    Enum,
    /// A class of static members, which becomes a module.
    Module,
    /// A superclass that only adds members to its subclass, such as `AbstractMat` or a preset's
    /// helper. Its members are bound as the subclass's.
    Merged,
}

pub(super) struct Bound {
    pub(super) role: Role,
    /// The module that it is declared in, or that it is.
    pub(super) module: Vec<String>,
    /// Its name in that module.
    pub(super) name: String,
    /// A name that no other class has, by which the bindings refer to it.
    pub(super) unique: String,
}

/// A Java name as a Rust identifier.
pub(super) fn identifier(name: &str) -> String {
    let plain: String =
        name.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    let is_taken = has(KEYWORDS, &plain) || plain.is_empty();
    // The bindings' own names start with `_` and then a digit, or are one of these.
    let is_own = has("_rt _all _forms _A _F _M _t _s", &plain)
        || plain.strip_prefix('_').is_some_and(|it| it.parse::<u32>().is_ok());
    match plain.starts_with(|first: char| first.is_ascii_digit()) {
        true => format!("_{plain}_"),
        false if is_taken || is_own => plain + "_",
        false => plain,
    }
}

fn role_of(
    class: &Class<'_>,
    classes: &Classes<'_>,
    extended: &HashSet<&str>,
    libraries: &Libraries<'_>,
) -> Option<Role> {
    let has_natives = class.methods.iter().any(|it| it.is_native);
    if class.enum_value.is_some() {
        Some(Role::Enum)
    } else if classes.root(class.name).is_some() {
        let is_helper =
            class.is_abstract && !has_natives && simple_name(class.name).starts_with("Abstract");
        let is_wanted = (class.is_public || has_natives || extended.contains(class.name))
            && !class.is_deallocator;
        is_wanted.then_some(if is_helper { Role::Merged } else { Role::Pointer })
    } else if !classes.is_of_javacpp(class) {
        None
    } else if simple_name(class.package()) == "global" && classes.outer(class).is_none() {
        Some(Role::Module)
    } else if extended.contains(class.name)
        && ["presets", "helper"].contains(&simple_name(class.package()))
    {
        Some(Role::Merged)
    } else {
        let has_nested = || {
            classes.all().any(|it| {
                classes.outer(it).is_some_and(|outer| outer.name == class.name)
                    && classes.root(it.name).is_some()
            })
        };
        (has_natives || libraries.of(class.name).is_some() || has_nested()).then_some(Role::Module)
    }
}

fn is_in_package(class: &Class<'_>, package: &str) -> bool {
    let package = package.replace('.', "/");
    format!("/{}/", class.name.replace('$', "/")).contains(&format!("/{package}/"))
        || package
            .rsplit_once('/')
            .is_some_and(|(above, last)| class.name == format!("{above}/global/{last}"))
}

/// The classes that the user wants, and all that those need.
///
/// A class comes with its whole library and package, so that it has the functions that work on it.
fn needed<'a>(
    roles: &BTreeMap<&'a str, Role>,
    mut waiting: Vec<&'a str>,
    classes: &Classes<'a>,
    libraries: &Libraries<'a>,
) -> HashSet<&'a str> {
    let (mut found, mut packages, mut numbers) = (HashSet::new(), HashSet::new(), HashSet::new());
    while let Some(name) = waiting.pop() {
        let Some(class) =
            classes.get(name).filter(|_| roles.contains_key(name) && found.insert(name))
        else {
            continue;
        };
        let is_type = |name: &str| matches!(roles[name], Role::Pointer | Role::Enum);
        let natives = class.methods.iter().filter(|it| it.is_native);
        waiting.extend(
            natives
                .flat_map(|it| it.parameters.iter().chain([&it.result]))
                .filter_map(|it| it.class()),
        );
        waiting.extend(class.superclass.into_iter().chain(classes.outer(class).map(|it| it.name)));
        let nested = format!("{name}$");
        waiting.extend(
            roles
                .range(name..)
                .skip(1)
                .map(|(name, _)| *name)
                .take_while(|it| it.starts_with(&nested)),
        );
        if is_type(name) && classes.outer(class).is_none() && packages.insert(class.package()) {
            waiting.extend(
                classes.all().filter(|it| it.package() == class.package()).map(|it| it.name),
            );
        }
        if let Some(number) = libraries.of_class.get(name).filter(|&&number| numbers.insert(number))
        {
            waiting.extend(
                libraries.of_class.iter().filter(|(_, it)| *it == number).map(|(name, _)| *name),
            );
        }
    }
    found
}

pub(super) fn select<'a>(
    classes: &Classes<'a>,
    libraries: &Libraries<'a>,
    sources: &[Source],
    packages: &[String],
) -> Result<BTreeMap<&'a str, Bound>> {
    let extended: HashSet<&str> = classes.all().filter_map(|class| class.superclass).collect();
    let mut roles: BTreeMap<&str, Role> = classes
        .all()
        .filter_map(|it| Some((it.name, role_of(it, classes, &extended, libraries)?)))
        .collect();
    let candidates = || classes.all().filter(|it| roles.contains_key(it.name));
    if let Some(package) =
        packages.iter().find(|package| !candidates().any(|class| is_in_package(class, package)))
    {
        let known: std::collections::BTreeSet<String> =
            candidates().map(|it| it.package().replace('/', ".")).collect();
        return Err(Error::new(format!(
            "the jars have no package {package}, but these: {}",
            Vec::from_iter(known).join(", ")
        )));
    }
    let is_wanted = |class: &&Class<'_>| match packages {
        [] => {
            sources[class.source].is_wanted
                && (roles[class.name] != Role::Enum || classes.is_of_javacpp(class))
        }
        _ => packages.iter().any(|package| is_in_package(class, package)),
    };
    let needed = needed(
        &roles,
        candidates().filter(is_wanted).map(|it| it.name).collect(),
        classes,
        libraries,
    );
    roles.retain(|name, _| needed.contains(name));

    let mut bound = BTreeMap::new();
    let mut taken: HashSet<(Vec<String>, String)> = HashSet::new();
    for (&name, &role) in &roles {
        let (mut module, mut own) = place(name, &roles, classes);
        while !taken.insert((module.clone(), own.clone())) {
            own.push('_');
        }
        if role == Role::Module {
            module.push(own.clone());
        }
        bound.insert(name, Bound { role, module, name: own, unique: String::new() });
    }
    let mut uses: HashMap<String, usize> = HashMap::new();
    bound.values().for_each(|it| *uses.entry(it.name.clone()).or_default() += 1);
    for (number, it) in bound.values_mut().enumerate() {
        let is_alone = uses[&it.name] == 1 && matches!(it.role, Role::Pointer | Role::Enum);
        it.unique = if is_alone { it.name.clone() } else { format!("_{number}_{}", it.name) };
    }
    Ok(bound)
}

/// The module that a class is declared in, and its name there.
fn place(name: &str, roles: &BTreeMap<&str, Role>, classes: &Classes<'_>) -> (Vec<String>, String) {
    let path = |name: &str| {
        name.split('/').filter(|it| !it.is_empty()).map(identifier).collect::<Vec<_>>()
    };
    let (package, simple) = name.rsplit_once('/').unwrap_or(("", name));
    let Some((top, inner)) = simple.split_once('$') else {
        return (path(package), identifier(simple));
    };
    let top = &name[..name.len() - simple.len() + top.len()];
    let is_home = |(module, role): &(&&str, &Role)| {
        **role == Role::Module && classes.lineage(module).any(|it| it.name == top)
    };
    let home = roles.get_key_value(top).filter(is_home).or_else(|| roles.iter().find(is_home));
    home.map_or_else(
        || (path(package), identifier(simple)),
        |(home, _)| (path(home), identifier(inner)),
    )
}
