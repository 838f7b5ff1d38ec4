"""Has gcc and rustc each print every layout and constant, and compares the two.

The surface supplies only names. gcc reads NVIDIA's headers, and rustc the committed crate, whose
offsets come from the table that its accessors use.
"""

import os
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .merge import Surface
from .model import Enum, Named, Pointer, Record, Scalar, Type
from .releases import APIS, CACHE, GENERATOR, Api, Release

WORK = CACHE.parent / "layout"

_C = """\
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#define INTEGER(key, v) printf((v) < 0 ? "%s %lld\\n" : "%s %llu\\n", key, (long long)(v));
#define REAL(key, v) { double d = v; long long n; memcpy(&n, &d, 8); INTEGER(key, n) }
#define TEXT(key, v) printf("%s %s\\n", key, v);
"""

_MANIFEST = """\
[package]
name = "layout"
edition = "2024"

[dependencies]
pointer-core.path = "{root}/pointer-core"
pointer-structs.path = "{root}/structs"

[profile.dev]
debug = false
incremental = false

[workspace]
"""

_RUST = """\
#![allow(unused_imports)]
type Raw<View> = <View as pointer_core::PointerType>::Element;
fn show(key: &str, value: &dyn std::fmt::Display) { println!("{key} {value}"); }
"""


@dataclass(frozen=True)
class Fact:
    """One number, as each language asks for it. `release` has the header that declares it."""

    key: str
    release: Release
    c: str
    rust: str
    printer: str = "INTEGER"


def _constant(name: str, type_: Type, value: float | str, release: Release) -> Fact:
    key = f"value:{name}"
    if isinstance(value, str):
        return Fact(key, release, name, f"{name}.to_string_lossy()", "TEXT")
    if isinstance(type_, Scalar) and type_.rust.startswith("f"):
        return Fact(key, release, name, f"(f64::from({name}).to_bits() as i64)", "REAL")
    if isinstance(type_, Pointer):
        return Fact(key, release, f"(size_t){name}", f"{name}.addr()")
    return Fact(key, release, name, f"{name}.0" if isinstance(type_, Named) else name)


def _facts(surface: Surface) -> Iterator[Fact]:
    newest = {name: values[-1][0] for name, values in surface.values.items()}
    for name, item in surface.model.types.items():
        release = surface.origins[name]
        if isinstance(item, Record) and item.body:
            c = item.spelling
            yield Fact(f"size:{name}", release, f"sizeof({c})", f"size_of::<Raw<{name}>>()")
            yield Fact(f"alignment:{name}", release, f"_Alignof({c})", f"align_of::<Raw<{name}>>()")
            for leaf in item.body.leaves():
                rust = f'{name}::offsetof("{leaf.name.replace(".", "_")}").unwrap()'
                yield Fact(
                    f"offset:{name}.{leaf.name}", release, f"offsetof({c}, {leaf.name})", rust
                )
        elif isinstance(item, Enum):
            yield Fact(f"enum:{name}", release, f"sizeof({item.spelling})", f"size_of::<{name}>()")
            yield from (_constant(n, Named(name), v, newest[n]) for n, v in item.values)
    for name, constant in surface.model.constants.items():
        yield _constant(name, constant.type, constant.value, newest[name])


def _answers(output: str) -> dict[str, str]:
    return dict(line.split(" ", 1) for line in output.splitlines())


def _ask_gcc(api: Api, facts: list[Fact]) -> dict[str, str]:
    statements = defaultdict(list)
    for fact in facts:
        statements[fact.release].append(f'{fact.printer}("{fact.key}", {fact.c})\n')
    answers: dict[str, str] = {}
    for release, lines in statements.items():
        source, program = WORK / "ask.c", WORK / "ask"
        source.write_text(f"{api.prologue}{_C}int main(void) {{\n{''.join(lines)}}}\n")
        subprocess.run(["gcc", *release.flags, source, "-o", program], check=True)
        answers |= _answers(subprocess.check_output([program], text=True))
    return answers


def _ask_rustc(facts: dict[str, list[Fact]]) -> dict[str, str]:
    root, calls, functions = GENERATOR.parent.parent, [], []
    for api, listed in facts.items():
        # In pieces, because rustc is slow on very long functions.
        for start in range(0, len(listed), 200):
            body = "".join(f'show("{f.key}", &{f.rust});\n' for f in listed[start : start + 200])
            functions.append(f"fn {api}{start}() {{ use pointer_structs::{api}::*;\n{body}}}\n")
            calls.append(f"{api}{start}();")
    (WORK / "src").mkdir(exist_ok=True)
    (WORK / "src/main.rs").write_text(
        f"{_RUST}{''.join(functions)}fn main() {{ {' '.join(calls)} }}"
    )
    (WORK / "Cargo.toml").write_text(_MANIFEST.format(root=root))
    shutil.copy(root / "Cargo.lock", WORK)
    cargo = [os.environ.get("CARGO", "cargo"), "run", "--quiet"]
    return _answers(subprocess.check_output(cargo, cwd=WORK, text=True))


def disagreements(surfaces: dict[str, Surface]) -> list[str]:
    """One line for each number on which the compilers differ."""
    WORK.mkdir(parents=True, exist_ok=True)
    facts = {name: list(_facts(surface)) for name, surface in surfaces.items()}
    gcc = {key: v for api in APIS for key, v in _ask_gcc(api, facts[api.name]).items()}
    rustc = _ask_rustc(facts)
    keys = [fact.key for listed in facts.values() for fact in listed]
    counts = Counter(key.partition(":")[0] for key in keys)
    print("compared with gcc:", ", ".join(f"{count} {kind}s" for kind, count in counts.items()))
    return [f"{k}: gcc has {gcc[k]}, rustc has {rustc[k]}" for k in keys if gcc[k] != rustc[k]]
