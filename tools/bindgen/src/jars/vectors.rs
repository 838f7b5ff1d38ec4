//! The loops that JavaCPP's parser writes for a `std::vector`, written once in Rust.

use cafebabe::bytecode::Opcode;

use super::classes::{Method, Type};
use super::form::{Output, Unbound};
use super::helpers::Calls;
use super::natives::element_name;

impl<'a> Calls<'a, '_> {
    /// A call on the element of a nested vector that the variables `_200` and on select, `depth` of
    /// them. `last` is a further argument, with its descriptor.
    pub(super) fn indexed(
        &mut self,
        name: &str,
        depth: usize,
        last: Option<(&str, &str)>,
    ) -> Result<String, Unbound> {
        let indices: Vec<String> = (0..depth).map(|at| format!("_{}", 200 + at)).collect();
        let values: Vec<&str> =
            indices.iter().map(String::as_str).chain(last.map(|it| it.0)).collect();
        self.own(name, &("J".repeat(depth) + last.map_or("", |it| it.1)), &values)
    }

    /// Fills a vector from the array `values`.
    fn fill(
        &mut self,
        values: &str,
        of: &Type<'a>,
        depth: usize,
        resizes: bool,
    ) -> Result<String, Unbound> {
        let Type::Array(element) = of else {
            let cast = if *of == Type::Primitive('B') { " as i8" } else { "" };
            return Ok(self.indexed(
                "put",
                depth,
                Some((&format!("{values}.clone(){cast}"), &of.descriptor())),
            )? + ";");
        };
        let (index, len) = (format!("_{}", 200 + depth), format!("({values}.len() as i64)"));
        let resize = match resizes {
            true => format!(
                "if {} != {len} {{ {}; }}",
                self.indexed("size", depth, None)?,
                self.indexed("resize", depth, Some((&len, "J")))?
            ),
            false => String::new(),
        };
        let each =
            self.fill(&format!("{values}[{index} as usize]"), element, depth + 1, resizes)?;
        Ok(format!("{resize} for {index} in 0..{len} {{ {each} }}"))
    }

    /// A vector's elements as a `Vec`, and its Rust type.
    fn collect(&mut self, of: &Type<'a>, depth: usize) -> Result<(String, String), Unbound> {
        let Type::Array(element) = of else {
            let rust =
                self.binder.named(self.class, "get", &"J".repeat(depth))?.output.rust().to_owned();
            let get = self.indexed("get", depth, None)?;
            return Ok(if *of == Type::Primitive('B') {
                (format!("({get} as u8)"), element_name('B').into())
            } else {
                (get, rust)
            });
        };
        let ((each, rust), size) =
            (self.collect(element, depth + 1)?, self.indexed("size", depth, None)?);
        let block = format!(
            "{{ let mut _s = _rt::Vec::new(); for _{} in 0..{size} {{ _s.push({each}); }} _s }}",
            200 + depth
        );
        Ok((block, format!("_rt::Vec<{rust}>")))
    }

    /// The block and the output of `method`, if it is such a loop.
    pub(super) fn of_vector(
        &mut self,
        method: &Method<'a>,
    ) -> Result<Option<(String, Output<'a>)>, Unbound> {
        let has_loop = method.code.iter().any(|(_, op)| matches!(op, Opcode::Goto(..0)));
        let calls_only = |names: &[&str]| {
            has_loop && !method.is_static && method.callees().all(|it| names.contains(&it))
        };
        Ok(Some(match (method.name, &method.parameters[..]) {
            ("put", [array @ Type::Array(_)]) if calls_only(&["size", "resize", "put"]) => (
                self.fill("_0", array, 0, method.callees().any(|it| it == "resize"))?,
                Output::This,
            ),
            ("put", [Type::Array(first), Type::Array(second)])
                if calls_only(&["first", "second"]) =>
            {
                let mut set = |name, values, of: &Type<'_>| {
                    let cast = if *of == Type::Primitive('B') { " as i8" } else { "" };
                    self.indexed(
                        name,
                        1,
                        Some((&format!("{values}[_200 as usize].clone(){cast}"), &of.descriptor())),
                    )
                };
                let each =
                    format!("{}; {};", set("first", "_0", first)?, set("second", "_1", second)?);
                (format!("for _200 in 0.._0.len().min(_1.len()) as i64 {{ {each} }}"), Output::This)
            }
            ("get", []) if calls_only(&["size", "get"]) => {
                let (block, rust) = self.collect(&method.result, 0)?;
                (block, Output::Value(rust, method.result.clone()))
            }
            // Java returns a pointer to the element that it has just destroyed.
            ("pop_back", [])
                if method
                    .result
                    .class()
                    .is_some_and(|it| self.binder.types.classes.root(it).is_some())
                    && !self
                        .binder
                        .types
                        .owns_result(self.binder.named(self.class, "get", "J")?.method) =>
            {
                let (size, resize) = (self.get("size")?, self.own("resize", "J", &["_s - 1"])?);
                (
                    format!(
                        "let _s = {size}; _rt::require(_s > 0, \"the vector is empty\")?; {resize};"
                    ),
                    Output::unit(),
                )
            }
            _ => return Ok(None),
        }))
    }
}
