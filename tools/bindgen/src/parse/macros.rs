//! `#define`s. The compiler says what each one is: a constant, a function, a variable or none.

use std::collections::{BTreeMap, HashMap, HashSet};

use clang::diagnostic::Severity;
use clang::{Entity, EntityKind, EvaluationResult, TypeKind};

use super::types::Place;
use super::{Parser, Reader};
use crate::error::Result;
use crate::model::{Constant, Shape, Type, Value};

const VALUE: &str = "natptr_value_";
/// libclang evaluates a pointer only after a cast to an integer.
const ADDRESS: &str = "natptr_address_";

/// The last definition of every macro, with its tokens read on demand.
struct Macros<'tu>(HashMap<String, Entity<'tu>>);

impl Macros<'_> {
    /// A token right after a line's `\` comes with that, so the `\` is removed.
    fn tokens(&self, name: &str) -> Vec<String> {
        let range = self.0.get(name).and_then(Entity::get_range);
        range
            .iter()
            .flat_map(|range| range.tokenize())
            .skip(1)
            .map(|it| it.get_spelling().replace(['\\', '\n', '\r'], ""))
            .collect()
    }

    /// Whether the expansion could make the parser lose its place, and so spoil the next probes, or
    /// has a value that depends on where or when it is expanded.
    fn is_unfit_to_probe(&self, name: &str, seen: &mut HashSet<String>) -> bool {
        if ["__FILE__", "__LINE__", "__COUNTER__", "__DATE__", "__TIME__", "__TIMESTAMP__"]
            .contains(&name)
        {
            return true;
        } else if !self.0.contains_key(name) || !seen.insert(name.into()) {
            return false;
        }
        let tokens = self.tokens(name);
        let count = |wanted: &str| tokens.iter().filter(|token| *token == wanted).count();
        [("(", ")"), ("{", "}"), ("[", "]")].iter().any(|(open, close)| count(open) != count(close))
            || count(";") > 0
            || tokens.iter().any(|token| self.is_unfit_to_probe(token, seen))
    }

    /// The identifier that a macro stands for, through other macros.
    fn sole_word(&self, name: &str) -> Option<String> {
        let (mut word, mut seen) = (name.to_owned(), HashSet::new());
        while self.0.contains_key(&word) && seen.insert(word.clone()) {
            [word] = self.tokens(&word).try_into().ok()?;
        }
        Some(word)
    }
}

/// The declaration that an expression does nothing but name, or take the address of.
fn sole_reference<'tu>(expression: Entity<'tu>, through_address: bool) -> Option<Entity<'tu>> {
    match (expression.get_kind(), &expression.get_children()[..]) {
        (EntityKind::DeclRefExpr, _) => expression.get_reference(),
        (EntityKind::ParenExpr | EntityKind::UnexposedExpr, &[inner]) => {
            sole_reference(inner, through_address)
        }
        (EntityKind::UnaryOperator | EntityKind::CStyleCastExpr, &[.., inner])
            if through_address =>
        {
            sole_reference(inner, true)
        }
        _ => None,
    }
}

fn evaluate(variable: &Entity<'_>) -> Option<Value> {
    Some(match variable.evaluate()? {
        EvaluationResult::SignedInteger(value) => Value::Integer(value.into()),
        EvaluationResult::UnsignedInteger(value) => Value::Integer(value.into()),
        EvaluationResult::Float(value) => Value::Real(value),
        EvaluationResult::String(text) => Value::Text(text.into_bytes()),
        _ => return None,
    })
}

impl Reader<'_> {
    pub(super) fn read_macros(
        &mut self,
        parser: &Parser<'_>,
        all: &[Entity<'_>],
        own: &[Entity<'_>],
    ) -> Result<()> {
        fn definitions<'a, 'tu>(
            entities: &'a [Entity<'tu>],
        ) -> impl Iterator<Item = (String, Entity<'tu>)> + 'a {
            let macros = entities.iter().filter(|it| it.get_kind() == EntityKind::MacroDefinition);
            macros.filter_map(|entity| Some((entity.get_name()?, *entity)))
        }
        let (macros, preset) = (Macros(definitions(all).collect()), self.preset);
        let mut wanted: BTreeMap<String, Entity<'_>> = definitions(own).collect();
        wanted.retain(|name, _| {
            !preset.exclude.matches(name)
                && !preset.exclude_macros.matches(name)
                && !macros.tokens(name).is_empty()
        });

        let mut source = self.model.source.clone();
        for (name, entity) in &wanted {
            if !entity.is_function_like_macro()
                && !macros.is_unfit_to_probe(name, &mut HashSet::new())
            {
                source += &format!(
                    "#ifdef {name}\nstatic const __auto_type {VALUE}{name} = {name};\n\
                     static const unsigned long long {ADDRESS}{name} = (__UINTPTR_TYPE__)({name});\n#endif\n"
                );
            }
        }
        let unit = parser.parse(&source, &self.input.arguments)?;
        let errors =
            unit.get_diagnostics().into_iter().filter(|it| it.get_severity() >= Severity::Error);
        let broken: HashSet<u32> =
            errors.map(|it| it.get_location().get_expansion_location().line).collect();
        let is_probe = |it: &Entity<'_>| {
            it.get_kind() == EntityKind::VarDecl
                && super::place_of(it).is_some_and(|(_, line)| !broken.contains(&line))
        };
        let probes = unit.get_entity().get_children().into_iter().filter(is_probe);
        let probes: HashMap<String, Entity<'_>> =
            probes.filter_map(|it| Some((it.get_name()?, it))).collect();
        let enums: HashMap<String, String> = self
            .model
            .enum_values()
            .map(|(name, constant, _)| (constant.into(), name.into()))
            .collect();

        for (name, entity) in &wanted {
            let model = &self.model;
            let is_declared = enums.contains_key(name)
                || model.constants.contains_key(name)
                || model.globals.contains_key(name);
            let probe = |prefix: &str| probes.get(&format!("{prefix}{name}"));
            let is_bound = is_declared
                || probe(VALUE)
                    .is_some_and(|value| self.read_probe(name, value, probe(ADDRESS), &enums))
                || macros.sole_word(name).is_some_and(|word| self.read_type_macro(name, &word))
                || self.model.functions.contains_key(name);
            if !is_bound {
                let is_call = entity.is_function_like_macro();
                self.omit(
                    name,
                    if is_call {
                        "it is a macro with parameters"
                    } else {
                        "it is a macro that is no number, string, function or type"
                    },
                );
            }
        }
        Ok(())
    }

    fn read_type_macro(&mut self, name: &str, word: &str) -> bool {
        let declared = self.model.types.contains_key(word).then(|| Type::Named(word.into()));
        let Some(target) = self.model.aliases.get(word).cloned().or(declared) else { return false };
        if name != word && !self.model.types.contains_key(name) {
            self.model.aliases.insert(name.into(), target);
        }
        true
    }

    fn read_probe(
        &mut self,
        name: &str,
        probe: &Entity<'_>,
        address: Option<&Entity<'_>>,
        enums: &HashMap<String, String>,
    ) -> bool {
        let Some(expression) = probe.get_children().pop() else { return false };
        let named = |through_address| {
            sole_reference(expression, through_address).and_then(|it| it.get_name())
        };
        let is_pointer = expression
            .get_type()
            .is_some_and(|it| it.get_canonical_type().get_kind() == TypeKind::Pointer);
        let is_record = |type_: &Type| matches!(type_, Type::Named(it) if matches!(self.model.shape(it), Some(Shape::Record(_))));

        if let Some(function) = named(false).filter(|it| self.model.functions.contains_key(it)) {
            self.model.renames.extend((function != name).then(|| (name.into(), function)));
        } else if let (Some(type_), Some(value)) =
            (named(false).and_then(|it| enums.get(&it)), evaluate(probe))
        {
            self.model
                .constants
                .insert(name.into(), Constant { type_: Type::Named(type_.clone()), value });
        } else if let Some(global) = named(true)
            .and_then(|it| self.model.globals.get(&it))
            .filter(|it| is_pointer && is_record(&it.type_))
        {
            // The variable's view is a pointer to it, which is what the macro gives.
            self.model.globals.insert(name.into(), global.clone());
        } else {
            return self.read_constant(name, probe, address);
        }
        true
    }

    /// Declares a variable's value as a constant, if it has one that Rust can hold.
    pub(super) fn read_constant(
        &mut self,
        name: &str,
        variable: &Entity<'_>,
        address: Option<&Entity<'_>>,
    ) -> bool {
        let Some(canonical) = variable.get_type().map(|it| it.get_canonical_type()) else {
            return false;
        };
        // libclang gives only the real part of a complex number.
        if canonical.get_display_name().contains("_Complex") {
            return false;
        }
        let target = canonical.get_pointee_type().or(canonical.get_element_type());
        let Some(value) =
            evaluate(variable).or_else(|| evaluate(address.filter(|_| target.is_some())?))
        else {
            return false;
        };
        if matches!(value, Value::Text(_))
            && target.is_none_or(|letter| letter.get_sizeof() != Ok(1))
        {
            return false;
        }
        // A function type is known by its typedef, which only the expression has kept.
        let written = variable.get_children().pop().and_then(|expression| expression.get_type());
        let is_callback = target.is_some_and(|it| it.get_result_type().is_some());
        let place = Place { name: format!("{name}_type"), ..Place::of(variable) };
        let type_ = self.convert(written.filter(|_| is_callback).unwrap_or(canonical), &place);
        let fits = !matches!(type_, Type::Foreign { .. } | Type::Scalar { size: 16, .. });
        self.model.constants.extend(fits.then(|| (name.into(), Constant { type_, value })));
        fits
    }
}
