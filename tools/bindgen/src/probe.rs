//! Asks the C compiler for every layout and constant, and writes its answers as a Rust test.
//!
//! Only the names come from the surface, and every expected value comes from the C compiler. So the
//! test does not merely compare libclang with itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::compiler;
use crate::emit::Emitter;
use crate::error::{Error, Result};
use crate::model::{Field, Shape, Type, Value};

/// rustc is slow on very long functions.
const FACTS_IN_A_FUNCTION: usize = 200;

const C_HELPERS: &str = r#"
int printf(const char *, ...);
#define NATPTR_INTEGER(v) printf((v) < 0 ? "%lld\n" : "%llu\n", (long long)(v));
#define NATPTR_REAL(v) { union { double d; unsigned long long n; } u = {v}; printf("%llu\n", u.d == u.d ? u.n : 0); }
#define NATPTR_TEXT(v) { for (const char *p = v; *p; p++) printf("%d ", (unsigned char)*p); printf("\n"); }
#define NATPTR_BITS(T, m) { \
    union { T value; unsigned char bytes[sizeof(T)]; } u; int first = -1, count = 0; \
    for (int bit = 0; bit < 8 * sizeof u; bit++) { \
        __builtin_memset(u.bytes, 0, sizeof u); u.bytes[bit / 8] = 1 << bit % 8; \
        if (u.value.m && !count++) first = bit; \
    } \
    __builtin_memset(u.bytes, 255, sizeof u); printf("%d %d %d\n", first, first + count, u.value.m < 0); }
"#;

const RUST_HELPERS: &str = r#"#[allow(dead_code)]
type NatptrRaw<View> = <View as RUNTIME::PointerType>::Element;
type NatptrFacts = ::std::vec::Vec<(&'static str, ::std::string::String, &'static str)>;
#[allow(dead_code)]
fn natptr_text(value: &dyn ::std::fmt::Display) -> ::std::string::String { value.to_string() }
#[allow(dead_code)]
fn natptr_real(value: f64) -> u64 { if value.is_nan() { 0 } else { value.to_bits() } }
#[allow(dead_code)]
fn natptr_bytes(value: &::std::ffi::CStr) -> ::std::string::String { value.to_bytes().iter().map(|it| format!("{it} ")).collect() }
#[allow(dead_code)]
fn natptr_offset<View: RUNTIME::PointerType>(member: &str) -> usize { View::offsetof(member).unwrap() }
#[allow(dead_code)]
fn natptr_bits<View: RUNTIME::PointerType>(member: &str) -> ::std::string::String {
    let found = View::BIT_FIELDS.iter().find(|it| it.name == member).unwrap();
    format!("{} {} {}", found.start, found.end, u8::from(found.is_signed))
}
"#;

/// One value to compare, with the C statement that prints it and the Rust expression that gives it.
struct Fact {
    key: String,
    c: String,
    rust: String,
}

/// The facts by the release whose headers have them. Constants come before members, because the C
/// code for a member undefines any macro of the member's name.
type Facts = BTreeMap<usize, Vec<Fact>>;

impl Emitter<'_> {
    fn constant_fact(&self, name: &str, type_: &Type, value: &Value) -> Fact {
        let rust = self.names.value(name);
        let address = format!("NATPTR_INTEGER((__UINTPTR_TYPE__)({name}))");
        let (c, rust) = match (value, type_) {
            (Value::Text(_), _) => {
                (format!("NATPTR_TEXT({name})"), format!("natptr_bytes({rust})"))
            }
            (Value::Real(_), _) => {
                (format!("NATPTR_REAL({name})"), format!("natptr_real({rust}.into())"))
            }
            (_, Type::Pointer { .. }) => (address, format!("{rust}.addr()")),
            (_, Type::Named(it))
                if matches!(self.surface.model.shape(it), Some(Shape::Callback(_))) =>
            {
                (address, format!("{rust}.address()"))
            }
            (_, Type::Named(_)) => (format!("NATPTR_INTEGER({name})"), format!("{rust}.0")),
            _ => (format!("NATPTR_INTEGER({name})"), format!("{rust} as i128")),
        };
        Fact { key: format!("constant {name}"), c, rust }
    }

    fn member_fact(&self, record: &str, spelling: &str, Field { name, bits, .. }: &Field) -> Fact {
        let (view, flat) = (self.names.type_(record), name.replace(['.', '$'], "_"));
        // A macro may have a member's name, as `sa_handler` does.
        let undefined: String = name
            .split('.')
            .filter(|it| *it != "defined")
            .map(|part| format!("#undef {part}\n"))
            .collect();
        let (kind, c, rust) = match bits {
            Some(_) => ("bit-field", format!("NATPTR_BITS({spelling}, {name})"), "natptr_bits"),
            None => (
                "offset",
                format!("NATPTR_INTEGER(__builtin_offsetof({spelling}, {name}))"),
                "natptr_offset",
            ),
        };
        Fact {
            key: format!("{kind} {record}.{name}"),
            c: undefined + &c,
            rust: format!("{rust}::<{view}>({flat:?})"),
        }
    }

    fn facts(&self) -> Facts {
        let (surface, mut facts) = (self.surface, Facts::new());
        let enums = surface
            .model
            .enum_values()
            .filter(|(type_name, ..)| surface.model.types[*type_name].home.is_none())
            .map(|(type_name, name, value)| {
                (name, Type::Named(type_name.into()), Value::Integer(value))
            });
        let constants = surface
            .model
            .constants
            .iter()
            .map(|(name, it)| (name.as_str(), it.type_.clone(), it.value.clone()));
        for (name, type_, value) in enums.chain(constants) {
            let newest = surface.values[name].last().map_or(0, |(release, _)| *release);
            facts.entry(newest).or_default().push(self.constant_fact(name, &type_, &value));
        }
        for (name, declaration) in surface.model.types.iter().filter(|(_, it)| it.home.is_none()) {
            let (Some(spelling), rust) = (&declaration.spelling, self.names.type_(name)) else {
                continue;
            };
            let (raw, leaves) = match &declaration.shape {
                Shape::Record(Some(body)) => (format!("NatptrRaw<{rust}>"), body.leaves()),
                Shape::Enum { values, .. } if !values.is_empty() => (rust.into(), Vec::new()),
                _ => continue,
            };
            let measure = |(kind, c, rust): (&str, &str, &str)| Fact {
                key: format!("{kind} {name}"),
                c: format!("NATPTR_INTEGER({c}({spelling}))"),
                rust: format!("::std::mem::{rust}::<{raw}>()"),
            };
            let listed = facts.entry(surface.origins[name]).or_default();
            listed.extend(
                [("size", "sizeof", "size_of"), ("alignment", "_Alignof", "align_of")].map(measure),
            );
            listed.extend(leaves.iter().map(|leaf| self.member_fact(name, spelling, leaf)));
        }
        facts
    }

    /// The test. `scratch` is a path for the C program, which is removed afterwards.
    pub(crate) fn layout_test(&self, scratch: &Path) -> Result<String> {
        let mut statements = Vec::new();
        for (release, facts) in self.facts() {
            let (model, source) =
                (&self.surface.releases[release].model, scratch.with_extension("c"));
            let body: Vec<&str> = facts.iter().map(|fact| fact.c.as_str()).collect();
            let program = format!(
                "{}{C_HELPERS}int main(void) {{\n{}\nreturn 0;\n}}\n",
                model.source,
                body.join("\n")
            );
            std::fs::write(&source, program).map_err(Error::at(&source))?;
            let built = compiler::output_of(
                compiler::command()
                    .arg("-w")
                    .args(&model.arguments)
                    .arg(&source)
                    .arg("-o")
                    .arg(scratch),
            );
            let answers = built.and_then(|_| compiler::output_of(&mut Command::new(scratch)));
            _ = [std::fs::remove_file(&source), std::fs::remove_file(scratch)];
            let answers = String::from_utf8_lossy(&answers?).into_owned();
            if answers.lines().count() != facts.len() {
                return Err(Error::new("the C program that prints the layouts left some out"));
            }
            let statement = |(Fact { key, rust, .. }, answer): (&Fact, &str)| {
                format!("    natptr_facts.push(({key:?}, natptr_text(&({rust})), {answer:?}));\n")
            };
            statements.extend(facts.iter().zip(answers.lines()).map(statement));
        }
        let mut test = format!(
            "// @generated by natptr-bindgen. Do not edit.\n\n{}",
            RUST_HELPERS.replace("RUNTIME", &self.surface.preset.runtime)
        );
        let mut calls = String::new();
        for (number, piece) in statements.chunks(FACTS_IN_A_FUNCTION).enumerate() {
            test += &format!(
                "\nfn natptr_add_{number}(natptr_facts: &mut NatptrFacts) {{\n{}}}\n",
                piece.concat()
            );
            calls += &format!("    natptr_add_{number}(&mut natptr_facts);\n");
        }
        Ok(format!(
            r#"{test}
#[test]
fn the_c_compiler_agrees() {{
    let mut natptr_facts = NatptrFacts::new();
{calls}    for kind in ["size", "offset", "bit-field", "constant"] {{
        println!("{{}} {{kind}}s", natptr_facts.iter().filter(|it| it.0.starts_with(kind)).count());
    }}
    natptr_facts.retain(|it| it.1 != it.2);
    assert!(natptr_facts.is_empty(), "Rust's value, and then C's: {{natptr_facts:#?}}");
}}
"#
        ))
    }
}
