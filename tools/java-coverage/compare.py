#!/usr/bin/env python3
"""Compares the generated names with those of JavaCPP's CUDA presets, found by reflection.

Needs Java, Maven and binutils. Exits with 1 if any kind of name is under 98% covered.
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

Names = dict[str, set[str]]


def java_names(version: str) -> Names:
    """Every public name in the presets' cudart, nvml, nvrtc and nppc modules."""
    with tempfile.TemporaryDirectory() as jars:
        for artifact in (f"cuda:{version}", f"javacpp:{version.rpartition('-')[2]}"):
            options = [f"-Dartifact=org.bytedeco:{artifact}", f"-DoutputDirectory={jars}"]
            maven = ["mvn", "--batch-mode", "--quiet", "dependency:copy", *options]
            subprocess.run(maven, check=True, cwd=jars, stdout=sys.stderr)
        java = ["java", "-cp", f"{jars}/*", f"{HERE}/Reflect.java", f"{jars}/cuda-{version}.jar"]
        rows = subprocess.check_output(java, text=True).splitlines()
    names: Names = defaultdict(set)
    for kind, name in map(str.split, rows):
        if not CPP_CLASSES.match(name) or kind not in ("struct", "field"):
            # JavaCPP puts an underscore before a field that is named like a method of Pointer.
            names[kind].add(re.sub(r"\._(free|address)$", r".\1", name))
    return names


def members(body: str) -> Iterator[str]:
    """A struct's members, with inline groups flattened as both sides do it."""
    groups: list[str] = []
    for line in map(str.strip, body.splitlines()):
        name = line.partition(":")[0]
        if line.startswith("#["):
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
        if name.endswith("_cuda12"):
            fields[name.removesuffix("_cuda12")] |= fields[name]
    for alias, target in re.findall(r"^pub type (\w+) = (\w+);", text, re.MULTILINE):
        if target in fields:
            fields[alias] = fields[target]
    return {
        "struct": set(fields),
        "field": {f"{name}.{field}" for name, names in fields.items() for field in names},
        "constant": set(re.findall(r"^(?:pub const | {8})(\w+)(?::.*)? = ", text, re.MULTILINE)),
        "function": set(re.findall(r"pub (?:un)?safe fn (\w+)", text)),
    }


def exported(functions: set[str]) -> set[str]:
    """Leaves out inline and C++ functions, which no library of NVIDIA's exports."""
    presets = STRUCTS / "presets"
    subprocess.run([presets / "fetch", HEADERS, *presets.glob("*.toml")], check=True)
    listings = HEADERS.glob("*/*.exports")
    exports = {symbol for listing in listings for symbol in listing.read_text().split()}
    # The driver and NVML come in no wheel. Their prefixes tell, but for these inline helpers.
    inline = max(HEADERS.glob("*/include/cuComplex.h")).read_text()
    return {
        name
        for name in functions
        if name in exports or (re.match(r"(cu|nvml)[A-Z]", name) and name not in inline)
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", default=PRESETS, help="of org.bytedeco:cuda")
    parser.add_argument("--missing", action="store_true", help="list the names that we lack")
    arguments = parser.parse_args()
    ours, passed = rust_names(), True
    for version in arguments.versions:
        theirs = java_names(version)
        unexported = theirs["function"] - exported(theirs["function"])
        theirs["function"] -= unexported
        print(f"org.bytedeco:cuda:{version} ({len(unexported)} inline or C++ functions aside)")
        for kind in KINDS:
            missing = theirs[kind] - ours[kind]
            total = len(theirs[kind])
            found = total - len(missing)
            passed &= found >= REQUIRED * total
            print(f"  {kind + 's':<10}{found:>5} of {total:<5}{found / total:8.2%}")
            if arguments.missing:
                print("".join(f"    {name}\n" for name in sorted(missing)), end="")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
