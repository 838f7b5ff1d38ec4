"""Joins the crates' rustdoc JSON, and finds the paths by which a user reaches each item."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from workspace import Json, Workspace, crate_name

# A set of the workspace's feature selections, with one bit for each.
Gate = int
ALWAYS: Gate = -1

# Marks what a user has no path to.
PRIVATE = "(private)"

TYPES = ("struct", "enum", "union", "trait")
NAMESPACES = {"function": "value", "constant": "value", "static": "value", "macro": "macro"}


@dataclass(eq=False)
class Item:
    crate: "Crate"
    json: Json = field(repr=False)

    def __post_init__(self) -> None:
        self.name: str = self.json["name"]
        self.kind: str
        ((self.kind, self.inner),) = self.json["inner"].items()
        self.is_public: bool = self.json["visibility"] == "public"
        self.is_hidden: bool = {"other": "#[doc(hidden)]"} in self.json["attrs"]
        self.is_exhaustive: bool = "non_exhaustive" not in self.json["attrs"]
        self.file: str = (self.json["span"] or {}).get("filename", "")

    def children(self, ids: list[int]) -> list["Item"]:
        return [self.crate.items[id] for id in ids]

    @cached_property
    def lines(self) -> range:
        """The lines of a module. For `mod name { .. }`, rustdoc gives only the first."""
        (first, column), (last, _) = self.json["span"]["begin"], self.json["span"]["end"]
        text = (self.crate.world.workspace.root / self.file).read_text().splitlines()
        if first == last and text and text[first - 1].endswith("{"):
            # rustfmt puts the closing brace under the module's first word.
            last = text.index(" " * (column - 1) + "}", first) + 1
        return range(first, last + 1)

    @cached_property
    def gate(self) -> Gate:
        """The selections that compile this item, going by its `cfg` and its modules'."""
        gate = self.crate.own_gate(self)
        if self.kind != "module" and self.file:
            # rustdoc does not say which module an impl is in, but its place in the file does.
            for module in self.crate.modules_in[self.file]:
                if self.json["span"]["begin"][0] in module.lines:
                    gate &= module.gate
        elif parent := self.crate.parents.get(self.json["id"]):
            gate &= parent.gate
        return gate


@dataclass(frozen=True)
class Foreign:
    """An item of the standard library or of a dependency."""

    name: str
    kind: str


class Crate:
    def __init__(self, world: "World", package: str, json: Json) -> None:
        self.world, self.package, self.paths = world, package, json["paths"]
        self.items = {item["id"]: Item(self, item) for item in json["index"].values()}
        self.root = self.items[json["root"]]
        self.by_path = {
            (*entry["path"], entry["kind"]): self.items[int(id)]
            for id, entry in self.paths.items()
            if entry["crate_id"] == 0 and int(id) in self.items
        }
        self.modules_in: dict[str, list[Item]] = defaultdict(list)
        self.parents: dict[int, Item] = {}
        for item in self.items.values():
            if item.kind == "module":
                self.modules_in[item.file].append(item)
                self.parents |= dict.fromkeys(item.inner["items"], item)

    def resolve(self, id: int) -> Item | Foreign:
        if id in self.items and self.items[id].json["crate_id"] == 0:
            return self.items[id]
        if str(id) not in self.paths:
            return Foreign(PRIVATE, "struct")  # It is declared in a block, as some macros do.
        path, kind = self.paths[str(id)]["path"], self.paths[str(id)]["kind"]
        if path[0] in self.world.crates:
            return self.world.crates[path[0]].by_path[(*path, kind)]
        # These paths go through private modules, which change between versions. The first module
        # of the standard library stays, to tell `fmt::Error` from `io::Error`.
        start = ["std", *path[1:-1][:1]] if path[0] in ("core", "alloc", "std") else path[:1]
        return Foreign("::".join(start + path[1:][-1:]), kind)

    def own_gate(self, item: Item) -> Gate:
        gate = ALWAYS
        for attribute in item.json["attrs"]:
            text = attribute.get("other", "") if isinstance(attribute, dict) else ""
            if text.startswith("#[attr = CfgTrace("):
                tokens = re.findall(r"NameValue \{.*?\}|\w*\(|\)", text)
                gate &= self._condition(iter(tokens))[0]
        return gate

    def _condition(self, tokens: Iterator[str], operator: str = "All(") -> tuple[Gate, Gate]:
        """The selections under which a `cfg` can be true, and those under which it can be false."""
        operands = []
        for token in tokens:
            if token == ")":
                break
            if feature := re.match(r'NameValue \{ name: "feature", value: Some\("(.*?)"', token):
                on = self.world.gate_of(self.package, feature[1])
                operands.append((on, ~on))
            elif token.startswith("NameValue"):
                operands.append((ALWAYS, ALWAYS))
            elif token in ("All(", "Any(", "Not(", "CfgTrace("):
                operands.append(self._condition(tokens, token))
            else:
                self._condition(tokens)  # Parentheses in a source position.
        # `any(a, b)` is `not(all(not(a), not(b)))`.
        if operator == "Any(":
            operands = [(false, true) for true, false in operands]
        every, some = ALWAYS, 0
        for true, false in operands:
            every, some = every & true, some | false
        return (some, every) if operator in ("Any(", "Not(") else (every, some)


Exports = dict[tuple[str, str, Item | Foreign], Gate]


class World:
    """The workspace's crates in one build."""

    def __init__(self, workspace: Workspace, all_features: bool) -> None:
        self.workspace = workspace
        self.crates = {
            crate_name(package): Crate(self, package, json)
            for package, json in workspace.document(all_features).items()
        }
        facade = crate_name(workspace.facade)
        self.paths = list(self._walk(facade, (self.crates[facade].root,), ALWAYS))

    def gate_of(self, package: str, feature: str) -> Gate:
        enabled = self.workspace.enabled
        return sum(1 << bit for bit, on in enumerate(enabled) if (package, feature) in on)

    def _walk(
        self, prefix: str, modules: tuple[Item, ...], outer: Gate
    ) -> Iterator[tuple[str, Item | Foreign, Gate]]:
        for (name, _, item), gate in self._exports(modules[-1], ()).items():
            path = f"{prefix}::{name}"
            yield path, item, outer & gate
            if isinstance(item, Item) and item.kind == "module" and item not in modules:
                yield from self._walk(path, (*modules, item), outer & gate)

    def _exports(self, module: Item, globbing: tuple[Item, ...]) -> Exports:
        """What a module or an enum offers by name and namespace, with its globs expanded."""
        named: Exports = defaultdict(int)
        globbed: Exports = defaultdict(int)
        taken = set()
        for child in module.children(module.inner.get("items") or module.inner.get("variants", [])):
            is_api = (child.is_public or child.kind == "variant") and not child.is_hidden
            name = child.name
            item: Item | Foreign = child
            if child.kind == "impl" or (child.kind == "use" and not is_api):
                continue
            if child.kind == "use":
                name, item = child.inner["name"], child.crate.resolve(child.inner["id"])
                if child.inner["is_glob"] and isinstance(item, Item):
                    if item not in globbing:
                        for key, gate in self._exports(item, (*globbing, module)).items():
                            globbed[key] |= gate & child.gate
                    continue
                name = "*" if child.inner["is_glob"] else name
            namespace = NAMESPACES.get(item.kind, "type")
            taken.add((name, namespace))
            if is_api and isinstance(item, Foreign):
                named[name, namespace, item] |= child.gate
            elif is_api and isinstance(item, Item) and not item.is_hidden:
                named[name, namespace, item] |= child.gate & item.gate
        # A module's own name hides a glob's, and a name that two globs disagree on is unusable.
        offers: dict[tuple[str, str], int] = defaultdict(int)
        for key in globbed:
            offers[key[:2]] += 1
        for key, gate in globbed.items():
            if key[0] in ("_", "*") or (key[:2] not in taken and offers[key[:2]] == 1):
                named[key] |= gate
        return named
