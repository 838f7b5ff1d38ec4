#!/usr/bin/env python3
"""Fails if the source files of a crate import each other in a circle.

A file imports another when it names one of that file's items by a path that starts with `crate`,
`super`, `self` or a child module. A re-export counts for whoever uses the name, and not for the file
that passes the name on. Test modules and the `$crate` paths of macros are left out.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATES = [
    "jars",
    "pointer-core",
    "pointer-core/macros",
    "service",
    "structs",
    "tools/bindgen",
    "integrations/datafusion",
    "integrations/jvm",
]

RustPath = tuple[str, ...]

COMMENT_OR_STRING = re.compile(r'//[^\n]*|\'"\'|"(?:[^"\\]|\\.)*"', re.DOTALL)
TEST_MODULE = re.compile(r"^#\[cfg\((?:all\()?test\b[^\n]*\nmod \w+ \{.*", re.DOTALL | re.MULTILINE)
USE = re.compile(r"(pub(?:\([^)]*\))? )?\buse ([^;]+);")
INLINE_PATH = re.compile(r"(?<![$\w:])(?<!\(in )((?:\w+::)+\w+)")


@dataclass
class Module:
    file: Path
    imports: list[RustPath] = field(default_factory=list)
    reexports: dict[str, RustPath] = field(default_factory=dict)


def flatten(tree: str) -> Iterator[tuple[RustPath, str]]:
    """Each path of a `use` tree, with the name that the path is known by."""
    if group := re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree):
        leaves = ",".join(group[1] + leaf.strip() for leaf in group[2].split(",") if leaf.strip())
        yield from flatten(tree[: group.start()] + leaves + tree[group.end() :])
        return
    for leaf in tree.split(","):
        written, _, alias = leaf.strip().partition(" as ")
        path = tuple(written.removesuffix("::self").split("::"))
        yield path, alias or path[-1]


def read_module(file: Path) -> Module:
    module = Module(file)
    code = COMMENT_OR_STRING.sub("", TEST_MODULE.sub("", file.read_text()))
    for visibility, tree in USE.findall(code):
        for path, name in flatten(tree):
            if visibility:
                module.reexports[name] = path
            else:
                module.imports.append(path)
    code = USE.sub("", code)
    module.imports += [tuple(path.split("::")) for path in INLINE_PATH.findall(code)]
    words = set(re.findall(r"\w+", re.sub(r"\bmod \w+;", "", code)))
    module.imports += [path for name, path in module.reexports.items() if name in words]
    return module


def defining_module(
    modules: dict[RustPath, Module], at: RustPath, path: RustPath
) -> RustPath | None:
    """The module that defines what `path` names in the module `at`. None for another crate's item."""
    for index, segment in enumerate(path):
        if segment == "crate":
            at = ()
        elif segment == "super":
            at = at[:-1]
        elif (*at, segment) in modules:
            at = (*at, segment)
        elif index == 0 and segment != "self":
            return None
        elif segment in modules[at].reexports:
            return defining_module(modules, at, modules[at].reexports[segment])
        elif segment != "self":
            break
    return at


def find_circle(source: Path) -> list[Path]:
    modules = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        # The files of a generated `sys` folder are the parts of one namespace.
        if "sys" not in parts[:-1] or parts[-1] == "mod":
            modules[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = read_module(file)
    graph = {}
    for name, module in modules.items():
        targets = (defining_module(modules, name, path) for path in module.imports)
        graph[module.file] = {
            modules[target].file for target in targets if target not in (None, name)
        }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    circles = [circle for crate in CRATES if (circle := find_circle(ROOT / crate / "src"))]
    for circle in circles:
        print("\n  imports ".join(str(file.relative_to(ROOT)) for file in circle), file=sys.stderr)
    return int(bool(circles))


if __name__ == "__main__":
    sys.exit(main())
