//! C functions that a header declares only when it is read as C++.

use std::collections::HashSet;

use clang::{Entity, EntityKind, EntityVisitResult};

use super::{Parser, Reader};
use crate::error::Result;

/// The name of the typedef or the class that a type leads to, through pointers and arrays.
fn name_behind(type_: clang::Type<'_>) -> Option<String> {
    match type_.get_declaration() {
        Some(declaration) => declaration.get_name(),
        None => name_behind(type_.get_pointee_type().or(type_.get_element_type())?),
    }
}

impl Reader<'_> {
    /// Declares the preset's `cpp_functions`. `c_entities` is what the headers declare in C.
    pub(super) fn read_cpp_functions(
        &mut self,
        parser: &Parser<'_>,
        c_entities: &[Entity<'_>],
    ) -> Result<()> {
        if self.preset.cpp_functions.is_empty() {
            return Ok(());
        }
        let mut arguments = self.input.arguments.clone();
        arguments.retain(|argument| !argument.starts_with("-std="));
        arguments.push("-xc++".into());
        // Errors in the C++ parts that are not asked for do no harm.
        let (unit, mut functions) = (parser.parse(&self.model.source, &arguments)?, Vec::new());
        unit.get_entity().visit_children(|entity, _| {
            match (entity.get_kind(), entity.get_name()) {
                (EntityKind::LinkageSpec | EntityKind::UnexposedDecl, _) => {
                    EntityVisitResult::Recurse
                }
                (EntityKind::FunctionDecl, Some(name))
                    if self.preset.cpp_functions.matches(&name) =>
                {
                    functions.push(entity);
                    EntityVisitResult::Continue
                }
                _ => EntityVisitResult::Continue,
            }
        });
        for function in functions.iter().filter(|it| !it.is_invalid_declaration()) {
            let parameters = function.get_arguments().unwrap_or_default();
            let types = parameters.iter().filter_map(Entity::get_type);
            let mut names: HashSet<String> =
                types.chain(function.get_result_type()).filter_map(name_behind).collect();
            // A class stands for the C typedef of its name, which is converted first.
            for typedef in c_entities.iter().filter(|it| it.get_kind() == EntityKind::TypedefDecl) {
                if typedef.get_name().is_some_and(|name| names.remove(&name)) {
                    self.convert_typedef(typedef);
                }
            }
            if let Some(class) = names.iter().min() {
                let name = function.get_name().unwrap_or_default();
                self.omit(&name, format!("it takes {class}, and C has no typedef of that name"));
            } else {
                self.is_reading_cpp = true;
                self.declare(function);
                self.is_reading_cpp = false;
            }
        }
        Ok(())
    }
}
