"""Lists the API as facts: lines of text that each stay true for as long as nothing breaks."""

import re
from collections import defaultdict
from collections.abc import Iterator

import promises
from crates import ALWAYS, PRIVATE, TYPES, Foreign, Gate, Item, World
from signatures import Writer
from workspace import Json, Workspace, crate_name

# Each fact, with the features under which it holds, such as "cuda" or "cuda+nvml".
Listing = dict[str, frozenset[str]]
NO_FEATURES, ALL_FEATURES = "(none)", "(all)"

# Facts with these words are not compared letter by letter. See `check.py`.
AT_MOST = " needs at most: "
FOR_NOW = " follows the headers, now "

AUTO_TRAITS = ("Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe")


def listing(workspace: Workspace, released: Listing) -> Listing:
    # A type can have several paths. Signatures use the one that the release's listing used.
    used = {match[1] for fact in released if (match := re.fullmatch(r"\S+ is \w+ (\S+)", fact))}
    bare = Facts(World(workspace, all_features=False), used)
    full = Facts(World(workspace, all_features=True), used | set(bare.names.values()))
    full.add_values()
    full.add_manifests()
    smallest = {gate: _smallest(workspace, gate) for gate in set(full.gates.values())}
    result = {fact: smallest[gate] | {ALL_FEATURES} for fact, gate in full.gates.items()}
    # A `cfg` can be out of rustdoc's sight, so only a real build shows what needs no feature.
    for fact in bare.gates:
        result[fact] = result.get(fact, frozenset()) | {NO_FEATURES}
    return result


def _smallest(workspace: Workspace, gate: Gate) -> frozenset[str]:
    """The selections in `gate` that have no feature to spare."""
    found: list[tuple[str, ...]] = []
    for bit, chosen in enumerate(workspace.selections):
        if gate >> bit & 1 and not any(set(smaller) <= set(chosen) for smaller in found):
            found.append(chosen)
    return frozenset("+".join(chosen) for chosen in found if chosen)


class Facts:
    def __init__(self, world: World, preferred: set[str]) -> None:
        self.world = world
        self.gates: dict[str, Gate] = defaultdict(int)
        self.constants: list[tuple[str, Item, Writer]] = []
        self.mentioned: set[Item] = set()
        self.names: dict[Item, str] = {}
        self.reach: dict[Item, Gate] = defaultdict(int)
        self.impls = [
            item
            for crate in world.crates.values()
            for item in crate.items.values()
            if item.kind == "impl" and item.json["crate_id"] == 0 and not item.inner["blanket_impl"]
        ]
        self.paths = [
            (path, item, gate)
            for path, item, gate in world.paths
            if isinstance(item, Foreign)
            or item.kind != "struct"
            or not promises.is_reserved(path, item)
        ]
        self._choose_names(preferred)
        types = list(self.names)
        self._name_sealed_halves()
        for path, item, gate in self.paths:
            self._path(path, item, gate)
        for item in types:
            self._type(item)
        for item in self.impls:
            self._impl(item)

    def _choose_names(self, preferred: set[str]) -> None:
        candidates = defaultdict(list)
        for path, item, gate in self.paths:
            target = _behind_aliases(item)
            if isinstance(target, Item) and target.kind in TYPES:
                rank = (path not in preferred, path.endswith("::_"), target is not item)
                candidates[target].append((*rank, "::prelude::" in path, len(path), path))
                self.reach[target] |= gate
        self.names = {item: min(paths)[-1] for item, paths in candidates.items()}

    def _name_sealed_halves(self) -> None:
        """After `impl<A: Private> Public for A`, the impls of `Private` are what users rely on."""
        for impl in self.impls:
            trait = impl.inner["trait"] and impl.crate.resolve(impl.inner["trait"]["id"])
            if trait in self.names and "generic" in impl.inner["for"]:
                for half in _supertraits(trait):
                    if half not in self.names:
                        self.names[half] = f"(sealed){self.names[trait]}"
                        self.reach[half] = self.reach[trait]

    def _name(self, item: Item | Foreign) -> str:
        if isinstance(item, Foreign):
            return item.name
        self.mentioned.add(item)
        return self.names.get(item) or PRIVATE + item.name

    def _writer(self, item: Item) -> Writer:
        return Writer(item.crate, self._name)

    def add(self, fact: str, gate: Gate) -> None:
        self.gates[fact] |= gate

    def _path(self, path: str, item: Item | Foreign, gate: Gate) -> None:
        target = _behind_aliases(item)
        if isinstance(target, Foreign) or target.kind in TYPES:
            self.add(f"{path} is {target.kind} {self._name(target)}", gate)
            # An alias names the same type, but cannot be called to make one.
            if isinstance(item, Item) and item.kind == "struct" and _has_constructor(item):
                self.add(f"{path} is a constructor", gate)
        elif target.kind in ("module", "macro", "variant"):
            self.add(f"{path} is a {target.kind}", gate)
        else:
            writer = self._writer(target)
            self.add(f"{path}: {_declaration(target, writer)}", gate)
            if target.kind == "constant":
                self.constants.append((path, target, writer))

    def _type(self, item: Item) -> None:
        name, gate, writer = self.names[item], self.reach[item], self._writer(item)
        generics = writer.declare(item.inner["generics"])
        self.add(f"{name}: {item.kind}{generics}{writer.where()}", gate)
        for attribute in item.json["attrs"]:
            if isinstance(attribute, dict) and "repr" in attribute:
                for key, value in attribute["repr"].items():
                    # Over a private field, a `repr` is the library's own business.
                    if value not in (None, "rust") and (item.kind == "enum" or _is_open(item)):
                        self.add(f"{name} has repr {key} {value}", gate)
        if item.kind == "trait":
            self._trait(item, writer)
        elif item.kind == "enum":
            variants = item.children(item.inner["variants"])
            if item.is_exhaustive and not any(variant.is_hidden for variant in variants):
                names = ", ".join(sorted(variant.name for variant in variants))
                self.add(f"{name} has no variants but: {names}", gate)
            for variant in (variant for variant in variants if not variant.is_hidden):
                path = f"{name}::{variant.name}"
                self.add(f"{path} is a {_shape(variant)} variant", gate & variant.gate)
                if number := variant.inner["discriminant"]:
                    self.add(f"{path} = {number['value']}", gate & variant.gate)
                self._fields(path, variant, writer, gate & variant.gate)
        else:
            self._fields(name, item, writer, gate)

    def _fields(self, name: str, item: Item, writer: Writer, gate: Gate) -> None:
        fields = _fields_of(item)
        kept = [field for field in fields if not promises.is_reserved(name, field)]
        for field in kept:
            if (field.is_public or item.kind == "variant") and not field.is_hidden:
                self.add(f"{name}.{field.name}: {writer.type(field.inner)}", gate & field.gate)
        # One more field would break a literal or a pattern that names them all.
        if _is_open(item) and kept == fields:
            names = ", ".join(sorted(field.name for field in fields))
            self.add(f"{name} has no fields but: {names}", gate)

    def _trait(self, trait: Item, writer: Writer) -> None:
        name, gate = self.names[trait], self.reach[trait]
        members = trait.children(trait.inner["items"])
        bounds = {writer.bound(bound) for bound in trait.inner["bounds"]}
        for bound in bounds:
            if PRIVATE not in bound:
                self.add(f"{name} implies {bound}", gate)
        if trait.inner["is_dyn_compatible"]:
            self.add(f"{name} can be used with dyn", gate)
        for member in members:
            if not member.is_hidden:
                declaration = _declaration(member, writer.nested())
                self.add(f"{name}::{member.name}: {declaration}", gate & member.gate)
        if not self._is_sealed(trait):
            needs = bounds | {member.name for member in members if _is_required(member)}
            safety = "unsafe" if trait.inner["is_unsafe"] else "safe"
            self.add(f"a user's {safety} impl of {name}{AT_MOST}{' | '.join(sorted(needs))}", gate)

    def _is_sealed(self, trait: Item) -> bool:
        is_private = self.names.get(trait, PRIVATE).startswith("(")
        return is_private or any(map(self._is_sealed, _supertraits(trait)))

    def _impl(self, impl: Item) -> None:
        inner, writer = impl.inner, self._writer(impl)
        self.mentioned.clear()
        writer.declare(inner["generics"])
        owner = writer.scope["Self"] = writer.type(inner["for"])
        trait = writer.path(inner["trait"]) if inner["trait"] else ""
        is_excepted = not trait and owner.partition("<")[0].endswith(f"::{promises.HIDDEN_BUT_API}")
        if PRIVATE in owner + trait or inner["is_negative"] or (impl.is_hidden and not is_excepted):
            return
        gate = impl.gate
        for item in self.mentioned & self.reach.keys():
            gate &= self.reach[item]
        members = [member for member in impl.children(inner["items"]) if not member.is_hidden]
        if not trait:
            for member in members:
                if member.is_public and not promises.is_reserved(owner, member):
                    nested = writer.nested()
                    nested.conditions |= writer.conditions
                    path = f"{owner}::{member.name}"
                    self.add(f"{path}: {_declaration(member, nested)}", gate & member.gate)
                    if member.kind == "assoc_const":
                        self.constants.append((path, member, nested))
        elif trait.startswith("std::") and trait.rpartition("::")[2] in AUTO_TRAITS:
            # The compiler derives these bounds from private fields, so they may well loosen.
            needs = {PRIVATE if PRIVATE in one else one for one in writer.conditions}
            self.add(f"{owner}: {trait}{AT_MOST}{' | '.join(sorted(needs))}", gate)
        elif not inner["is_synthetic"] and trait != "std::ops::Drop":
            self.add(f"{owner} implements {trait}{writer.where()}", gate)
            for member in members:
                if member.kind == "assoc_type" and not trait.startswith("(sealed)"):
                    declaration = _declaration(member, writer.nested())
                    self.add(f"<{owner} as {trait}>::{member.name}: {declaration}", gate)

    def add_values(self) -> None:
        known = [
            (path, item, writer.type(item.inner["type"]), expression)
            for path, item, writer in self.constants
            # A constant of a generic type has no single value.
            if not writer.scope.keys() - {"Self"}
            and (expression := _as_integer(path, item.inner["type"], writer))
        ]
        values = self.world.workspace.evaluate([expression for *_, expression in known])
        enums = defaultdict(list)
        for (_, _, type, expression), value in zip(known, values, strict=True):
            if expression.endswith(".0 as i128"):
                enums[type].append(int(value))
        for (path, item, type, _), value in zip(known, values, strict=True):
            follows = promises.follows_headers(item, int(value), enums.get(type))
            self.add(f"{path}{FOR_NOW if follows else ' = '}{value}", ALWAYS)

    def add_manifests(self) -> None:
        workspace = self.world.workspace
        mentioned = set(re.findall(r"(?<![\w:])(\w+)::", "\n".join(self.gates)))
        for package in workspace.packages.values():
            for dependency in package["dependencies"]:
                crate = crate_name(dependency["name"])
                is_foreign = dependency["kind"] is None and crate not in self.world.crates
                version = re.search(r"(0\.)*\d+", dependency["req"])
                if is_foreign and crate in mentioned and version:
                    self.add(f"the API has types of {crate} {version[0]}", ALWAYS)
        for feature in workspace.features:
            for name, enabled in workspace.enabled_by((feature,)):
                if enabled and (name == workspace.facade or enabled != "default"):
                    self.add(f"feature {feature} enables {name}/{enabled}", ALWAYS)
        for source in workspace.sources():
            for name in promises.SOURCE_NAME.findall(source):
                self.add(f'the source has the name "{name}"', ALWAYS)


def _behind_aliases(item: Item | Foreign) -> Item | Foreign:
    """The type that `type A = B;` is one more path to. Other items stand for themselves."""
    if isinstance(item, Item) and item.kind == "type_alias":
        path = item.inner["type"].get("resolved_path")
        if path and not path["args"] and not item.inner["generics"]["params"]:
            return _behind_aliases(item.crate.resolve(path["id"]))
    return item


def _supertraits(trait: Item) -> Iterator[Item]:
    for bound in trait.inner["bounds"]:
        if "trait_bound" in bound:
            parent = trait.crate.resolve(bound["trait_bound"]["trait"]["id"])
            if isinstance(parent, Item):
                yield parent


def _is_required(member: Item) -> bool:
    default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[member.kind]
    return not member.inner[default]


def _shape(item: Item) -> str:
    kind: str | dict[str, Json] = item.inner["kind"]
    return "unit" if isinstance(kind, str) else next(iter(kind))


def _fields_of(item: Item) -> list[Item]:
    if item.kind == "union":
        return item.children(item.inner["fields"])
    if (shape := _shape(item)) == "unit":
        return []
    inner = item.inner["kind"][shape]
    return item.children(inner if shape == "tuple" else inner["fields"])


def _is_open(item: Item) -> bool:
    """Whether a user can build this struct or variant from its fields."""
    return item.is_exhaustive and all(
        (field.is_public or item.kind == "variant") and not field.is_hidden
        for field in _fields_of(item)
    )


def _has_constructor(struct: Item) -> bool:
    return _shape(struct) != "plain" and _is_open(struct)


def _declaration(item: Item, writer: Writer) -> str:
    inner = item.inner
    generics = writer.declare(inner["generics"]) if "generics" in inner else ""
    match item.kind:
        case "function":
            is_method = [name for name, _ in inner["sig"]["inputs"][:1]] == ["self"]
            text = "method " * is_method + writer.function(inner, generics)
        case "constant" | "assoc_const":
            text = f"const {writer.type(inner['type'])}"
        case "static":
            words = "unsafe " * inner["is_unsafe"] + "static " + "mut " * inner["is_mutable"]
            text = words + writer.type(inner["type"])
        case "type_alias" | "assoc_type":
            text = f"type{generics}"
            text += f": {writer.bounds(inner['bounds'])}" if inner.get("bounds") else ""
            text += f" = {writer.type(inner['type'])}" if inner["type"] else ""
        case _:
            raise NotImplementedError(f"{item.name} is a {item.kind}, which is not listed yet")
    return text + writer.where()


def _as_integer(value: str, type: Json, writer: Writer) -> str | None:
    """A Rust expression that turns a constant into an `i128`, if its type allows one."""
    name = writer.type(type).replace("'static ", "")
    if re.fullmatch(r"[iu](\d+|size)|bool|char|std::ffi::c_(?!void)\w+", name):
        return f"{value} as i128"
    if name.startswith("*"):
        return f"address({value})"
    known = {
        "f32": f"{value}.to_bits() as i128",
        "f64": f"{value}.to_bits() as i128",
        "&str": f"digest({value}.as_bytes())",
        "&[u8]": f"digest({value})",
        "&std::ffi::CStr": f"digest({value}.to_bytes())",
        "std::time::Duration": f"{value}.as_nanos() as i128",
    }
    if name in known or "resolved_path" not in type:
        return known.get(name)
    item = _behind_aliases(writer.crate.resolve(type["resolved_path"]["id"]))
    if isinstance(item, Item) and item.kind == "struct" and not item.inner["generics"]["params"]:
        fields = _fields_of(item)
        if len(fields) == 1 and fields[0].is_public:
            inner = Writer(item.crate, writer.name)
            return _as_integer(f"{value}.{fields[0].name}", fields[0].inner, inner)
    return None
