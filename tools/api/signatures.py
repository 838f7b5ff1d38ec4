"""Writes types and signatures in one spelling, so that equal text means the same API.

Aliases and `Self` are expanded, generic parameters are numbered, parameter names are left out,
and all bounds go into one sorted `where` clause.
"""

from collections.abc import Callable

from crates import Crate, Foreign, Item
from workspace import Json

Namer = Callable[[Item | Foreign], str]


class Writer:
    def __init__(self, crate: Crate, name: Namer, scope: dict[str, str] | None = None) -> None:
        self.crate, self.name, self.scope = crate, name, dict(scope or {})
        self.conditions: set[str] = set()

    def nested(self) -> "Writer":
        return Writer(self.crate, self.name, self.scope)

    def declare(self, generics: Json) -> str:
        """Brings generic parameters into scope, and adds their bounds to `conditions`."""
        parameters = self._number(generics["params"])
        written = []
        for parameter in parameters:
            name = self.scope[parameter["name"]]
            ((kind, inner),) = parameter["kind"].items()
            if kind == "lifetime":
                self.conditions |= {f"{name}: {self.lifetime(one)}" for one in inner["outlives"]}
            elif kind == "type":
                self.conditions |= {f"{name}: {self.bound(one)}" for one in inner["bounds"]}
                name += f" = {self.type(inner['default'])}" if inner["default"] else ""
            else:
                name += f": {self.type(inner['type'])}"
                name += f" = {inner['default']}" if inner["default"] else ""
            written.append(name)
        for predicate in generics["where_predicates"]:
            ((kind, inner),) = predicate.items()
            if kind == "bound_predicate":
                writer = self._binding(inner["generic_params"])
                subject = writer.type(inner["type"])
                self.conditions |= {f"{subject}: {writer.bound(one)}" for one in inner["bounds"]}
            elif kind == "lifetime_predicate":
                subject = self.lifetime(inner["lifetime"])
                self.conditions |= {f"{subject}: {self.lifetime(one)}" for one in inner["outlives"]}
            else:
                self.conditions.add(f"{self.type(inner['lhs'])} = {self._term(inner['rhs'])}")
        return _angled(written)

    def where(self) -> str:
        return " where " + ", ".join(sorted(self.conditions)) if self.conditions else ""

    def _number(self, parameters: list[Json]) -> list[Json]:
        # rustdoc also lists each `impl Trait` argument as a parameter.
        named = [one for one in parameters if not one["kind"].get("type", {}).get("is_synthetic")]
        for parameter in named:
            # Types and lifetimes are counted apart, so that one does not renumber the other.
            is_lifetime = "lifetime" in parameter["kind"]
            number = sum(
                name.startswith("'") == is_lifetime for name in self.scope.keys() - {"Self"}
            )
            self.scope[parameter["name"]] = f"'l{number}" if is_lifetime else f"T{number}"
        return named

    def _binding(self, parameters: list[Json]) -> "Writer":
        """A writer for what follows `for<'a>`."""
        writer = self.nested()
        writer._number(parameters)
        return writer

    def lifetime(self, name: str | None) -> str:
        return self.scope.get(name, name) if name else "'_"

    def bound(self, bound: Json) -> str:
        ((kind, inner),) = bound.items()
        if kind == "outlives":
            return self.lifetime(inner)
        if kind == "use":
            names = (name for captured in inner for name in captured.values())
            return "use" + _angled(sorted(self.scope.get(name, name) for name in names))
        prefix = "?" if inner.get("modifier") == "maybe" else ""
        return prefix + self._binding(inner["generic_params"]).path(inner["trait"])

    def bounds(self, bounds: list[Json]) -> str:
        return " + ".join(sorted(map(self.bound, bounds)))

    def path(self, path: Json) -> str:
        item = self.crate.resolve(path["id"])
        if isinstance(item, Item) and item.kind == "type_alias":
            return self._expand(item, path["args"])
        return self.name(item) + self._arguments(path["args"])

    def _expand(self, alias: Item, arguments: Json) -> str:
        given = arguments["angle_bracketed"]["args"] if arguments else []
        lifetimes = [self._argument(one) for one in given if "lifetime" in one]
        others = [self._argument(one) for one in given if "lifetime" not in one]
        writer = Writer(alias.crate, self.name)
        for parameter in alias.inner["generics"]["params"]:
            ((kind, inner),) = parameter["kind"].items()
            if kind == "lifetime":
                value = lifetimes.pop(0) if lifetimes else "'_"
            elif others:
                value = others.pop(0)
            else:
                value = writer.type(inner["default"]) if kind == "type" else inner["default"]
            writer.scope[parameter["name"]] = value
        return writer.type(alias.inner["type"])

    def _arguments(self, arguments: Json) -> str:
        if not arguments:
            return ""
        if call := arguments.get("parenthesized"):
            return self._call(call["inputs"], call["output"])
        inner = arguments["angle_bracketed"]
        constraints = [
            f"{one['name']}{self._arguments(one['args'])}"
            + (
                f" = {self._term(one['binding']['equality'])}"
                if "equality" in one["binding"]
                else f": {self.bounds(one['binding']['constraint'])}"
            )
            for one in inner["constraints"]
        ]
        written = [text for text in map(self._argument, inner["args"]) if text != "'_"]
        return _angled(written + sorted(constraints))

    def _argument(self, argument: Json) -> str:
        if "lifetime" in argument:
            return self.lifetime(argument["lifetime"])
        return self._term(argument)

    def _term(self, term: Json) -> str:
        ((kind, inner),) = term.items()
        return self.type(inner) if kind == "type" else self._constant(inner["expr"])

    def _constant(self, expression: str) -> str:
        return self.scope.get(expression, expression)

    def _call(self, inputs: list[Json], output: Json) -> str:
        returned = self.type(output) if output else "()"
        return f"({', '.join(map(self.type, inputs))})" + f" -> {returned}" * (returned != "()")

    def function(self, function: Json, generics: str = "") -> str:
        header, signature = function["header"], function["sig"]
        rest = " ..." if signature["is_c_variadic"] else ""
        words = [word for word in ("const", "async", "unsafe") if header[f"is_{word}"]]
        if (abi := header["abi"]) != "Rust":
            ((convention, options),) = abi.items()
            words.append(f'extern "{convention}{"-unwind" * options["unwind"]}"')
        call = self._call([type for _, type in signature["inputs"]], signature["output"])
        return " ".join([*words, f"fn{generics}"]) + call + rest

    def type(self, type: Json) -> str:
        ((kind, inner),) = type.items()
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "primitive" | "generic":
                return self._constant(inner)
            case "tuple":
                return f"({', '.join(map(self.type, inner))}{',' * (len(inner) == 1)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {self._constant(inner['len'])}]"
            case "raw_pointer":
                return f"*{'mut' if inner['is_mutable'] else 'const'} {self.type(inner['type'])}"
            case "borrowed_ref":
                lifetime = f"{self.lifetime(inner['lifetime'])} ".removeprefix("'_ ")
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
            case "function_pointer":
                return self._binding(inner["generic_params"]).function(inner)
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                bounds = [{"trait_bound": one} for one in inner["traits"]]
                bounds += [{"outlives": inner["lifetime"]}] if inner["lifetime"] else []
                return f"(dyn {self.bounds(bounds)})"
            case "qualified_path":
                # The trait is left out, since `T::Item` and `<T as Iterator>::Item` are one type.
                owner = self.type(inner["self_type"])
                return f"{owner}::{inner['name']}{self._arguments(inner['args'])}"
        raise NotImplementedError(f"rustdoc has a new kind of type: {type}")


def _angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""
