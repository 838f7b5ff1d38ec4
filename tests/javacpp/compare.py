#!/usr/bin/env python3
"""Compares the generated names with those of JavaCPP's CUDA presets, found by reflection.

Needs Java, Maven and binutils, and reads many gigabytes of NVIDIA's libraries to learn what they
export. Exits with 1 if any kind of name is under 98% covered.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
STRUCTS = HERE.parent.parent / "structs"
HEADERS = Path(os.environ.get("NATPTR_HEADER_CACHE", HERE.parent.parent / "target")) / "headers"

PRESETS = ("12.3-8.9-1.5.10", "13.3-9.25-1.5.14")
KINDS = ("struct", "field", "constant", "function")
REQUIRED = 0.98
# The 16-bit float classes, which the headers hide from a C compiler.
CPP_CLASSES = re.compile(r"(__half|__nv_bfloat16)2?(\.|$)")

OLDER_FORM = re.compile(r"_cu[a-z]+\d+(_\d+)*$")

Names = dict[str, set[str]]


def java_names(version: str) -> dict[str, Names]:
    """Every public name in each module that natptr has a preset for."""
    with tempfile.TemporaryDirectory() as jars:
        for artifact in (f"cuda:{version}", f"javacpp:{version.rpartition('-')[2]}"):
            options = [f"-Dartifact=org.bytedeco:{artifact}", f"-DoutputDirectory={jars}"]
            maven = ["mvn", "--batch-mode", "--quiet", "dependency:copy", *options]
            subprocess.run(maven, check=True, cwd=jars, stdout=sys.stderr)
        java = ["java", "-cp", f"{jars}/*", f"{HERE}/Reflect.java", f"{jars}/cuda-{version}.jar"]
        rows = subprocess.check_output(java, text=True).splitlines()
    names: dict[str, Names] = defaultdict(lambda: defaultdict(set))
    for module, kind, name in map(str.split, rows):
        if not CPP_CLASSES.match(name) or kind not in ("struct", "field"):
            # JavaCPP puts an underscore before a field that is named like a method of Pointer.
            names[module][kind].add(re.sub(r"\._(free|address)$", r".\1", name))
    return names


def members(body: str) -> Iterator[str]:
    """A struct's members, with inline groups flattened as both sides do it."""
    groups: list[str] = []
    for line in map(str.strip, body.splitlines()):
        name = re.sub(r"^#\[.*?\]\s*", "", line).partition(":")[0]
        if not name:
            continue
        if line.endswith("{"):
            groups.append(name)
        elif line == "},":
            groups.pop()
        elif name != "_":
            yield "_".join(part for part in (*groups, name) if part != "_")


def rust_names() -> Names:
    """Every name in the committed generated code."""
    text = "".join(file.read_text() for file in STRUCTS.glob("src/*/sys/**/*.rs"))
    bodies = re.findall(
        r"^    pub (?:struct|union) (\w+)(?:;| \{\n(.*?)^    \})", text, re.MULTILINE | re.DOTALL
    )
    fields = {name: set(members(body)) for name, body in bodies}
    for name, body in bodies:
        # JavaCPP flattens an array of unnamed structs; ours is an array of `parent_member`.
        for member in re.findall(rf"\[struct {name}_(\w+);", body):
            fields[name] |= {f"{member}_{inner}" for inner in fields[f"{name}_{member}"]}
        if (plain := OLDER_FORM.sub("", name)) != name:
            fields[plain] |= fields[name]
    for alias, target in re.findall(r"^pub type (\w+) = (\w+);", text, re.MULTILINE):
        if target in fields:
            fields[alias] = fields[target]
    # A handle that C declares as `void*` is another name of `Pointer`.
    handles = re.findall(r"^pub type (\w+) = \S+Pointer<\S+Void>;", text, re.MULTILINE)
    return {
        "struct": {*fields, *handles},
        "field": {f"{name}.{field}" for name, names in fields.items() for field in names},
        "constant": set(re.findall(r"^(?:pub const | {8})(\w+)(?::.*)? = ", text, re.MULTILINE)),
        "function": set(re.findall(r"pub (?:un)?safe fn (\w+)", text)),
    }


def exported(functions: set[str]) -> set[str]:
    """Leaves out inline and C++ functions, which no library of NVIDIA's exports."""
    listings = HEADERS.glob("*/exports/*.exports")
    exports = {symbol for listing in listings for symbol in listing.read_text().split()}
    # The driver and NVML come in no wheel. Their prefixes tell, but for these inline helpers.
    inline = max(HEADERS.glob("*/include/cuComplex.h")).read_text()
    return {
        name
        for name in functions
        if name in exports or (re.match(r"(cu(?!File)|nvml)[A-Z]", name) and name not in inline)
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", default=PRESETS, help="of org.bytedeco:cuda")
    parser.add_argument("--missing", action="store_true", help="list the names that we lack")
    arguments = parser.parse_args()
    presets = STRUCTS / "presets"
    fetch = [presets / "fetch.py", HEADERS, *presets.glob("**/*.toml")]
    subprocess.run([*fetch, "--exports"], check=True)
    ours, passed = rust_names(), True
    for version in arguments.versions:
        print(f"org.bytedeco:cuda:{version}")
        modules = java_names(version)
        for theirs in modules.values():
            theirs["function"] = exported(theirs["function"])
        everything = {kind: set().union(*(it[kind] for it in modules.values())) for kind in KINDS}
        for module, theirs in (modules | {"all": everything}).items():
            found = {kind: len(theirs[kind] & ours[kind]) for kind in KINDS}
            counts = (f"{kind}s {found[kind]:>5}/{len(theirs[kind]):<5}" for kind in KINDS)
            print(f"  {module:<11}", *counts)
            if module == "all":
                passed &= all(found[kind] >= REQUIRED * len(theirs[kind]) for kind in KINDS)
            elif arguments.missing:
                missing = (name for kind in KINDS for name in sorted(theirs[kind] - ours[kind]))
                print("".join(f"    {name}\n" for name in missing), end="")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
