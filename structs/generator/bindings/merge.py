"""Joins the releases of an API into one surface, and works out what each function binds to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from . import policy
from .compat import Comparison, states_its_version
from .model import (
    Alias,
    Array,
    Callback,
    Declaration,
    Enum,
    Function,
    Group,
    Model,
    Named,
    Pointer,
    Record,
    Signature,
    Type,
)
from .releases import Release

# Marks what CUDA 12's headers mean by a name that has another layout or signature in CUDA 13.
LEGACY = "_cuda12"


@dataclass(frozen=True)
class Binding:
    """A Rust function. `steps` gives, from each release on, its symbol or `None` to refuse."""

    function: Function
    library: str
    steps: tuple[tuple[Release, str | None], ...]


@dataclass
class Surface:
    """The newest meaning of every name that any release declares."""

    releases: list[Model]
    model: Model
    origins: dict[str, Release] = field(default_factory=dict)
    bindings: dict[str, Binding] = field(default_factory=dict)
    values: dict[str, list[tuple[Release, int | float | str]]] = field(default_factory=dict)


def unversioned(name: str) -> str:
    return re.sub(r"(_v\d+)?$", "", name.removesuffix(LEGACY), count=1)


class _Merger:
    def __init__(self, releases: list[Model]) -> None:
        self.surface = Surface(releases, Model(releases[-1].release))
        self.model = self.surface.model
        self.exports = {m.release: m.release.wheel.exports() for m in releases}
        self.comparisons = {m.release: Comparison(self.model, m) for m in releases}

    def merge(self) -> Surface:
        newest_first = self.surface.releases[::-1]
        for release in newest_first:
            self.add_types(release)
        for release in self.surface.releases:
            self.record_values(release)
        for release in newest_first:
            for name in (*release.functions, *release.renames):
                self.add_function(name, release)
        return self.surface

    def is_taken(self, name: str) -> bool:
        return name in self.model.types or name in self.model.aliases

    def add_types(self, release: Model) -> None:
        added = [name for name in release.types if not self.is_taken(name)]
        for name in added:
            self.model.types[name] = release.types[name]
        for name in added:
            declaration = release.types[name]
            if isinstance(declaration, Enum):
                # Its values come below, unless a later release moved them to another enum.
                declaration = replace(declaration, values=())
            self.declare(name, declaration, release)
        for name, alias in release.aliases.items():
            if not self.is_taken(name):
                self.model.aliases[name] = Alias(alias.header, self.resolve(alias.target))

        enums = {name: e for name, e in self.model.types.items() if isinstance(e, Enum)}
        taken = {n for enum in enums.values() for n, _ in enum.values} | set(self.model.constants)
        for name, enum in enums.items():
            older = release.types.get(name)
            if isinstance(older, Enum):
                dropped = tuple((n, value) for n, value in older.values if n not in taken)
                self.model.types[name] = replace(enum, values=enum.values + dropped)
                taken.update(n for n, _ in dropped)
        for name, constant in release.constants.items():
            if name not in taken:
                self.model.constants[name] = constant

    def declare(self, name: str, declaration: Declaration, release: Model) -> None:
        self.model.types[name] = declaration
        self.surface.origins[name] = release.release
        if isinstance(declaration, Record) and declaration.body:
            body = self.adopt(declaration.body, release)
            assert isinstance(body, Group)
            self.model.types[name] = replace(declaration, body=body)
        elif isinstance(declaration, Callback):
            signature = self.adopt_signature(declaration.signature, release)
            self.model.types[name] = replace(declaration, signature=signature)

    def adopt(self, type_: Type, release: Model) -> Type:
        """Restates a release's type in the surface's names."""
        match type_:
            case Pointer(target, const):
                return Pointer(self.adopt(target, release), const)
            case Array(element, length):
                return Array(self.adopt(element, release), length)
            case Group():
                fields = (replace(f, type=self.adopt(f.type, release)) for f in type_.fields)
                return replace(type_, fields=tuple(fields))
            case Named(name):
                return self.adopt_name(name, release)
        return type_

    def resolve(self, type_: Type) -> Type:
        """Follows a name that a later release turned into an alias."""
        alias = self.model.aliases.get(type_.name) if isinstance(type_, Named) else None
        return alias.target if alias else type_

    def adopt_name(self, name: str, release: Model) -> Type:
        ours = self.resolve(Named(name))
        if self.model.types.get(name) is release.types[name]:
            return ours
        if self.surface.origins.get(name) == release.release:
            return ours
        if Comparison(self.model, release).types(ours, Named(name), behind_pointer=True):
            return ours
        if name + LEGACY not in self.model.types:
            _require_cuda12(name, release)
            self.declare(name + LEGACY, release.types[name], release)
        return Named(name + LEGACY)

    def adopt_signature(self, signature: Signature, release: Model) -> Signature:
        parameters = tuple((n, self.adopt(t, release)) for n, t in signature.parameters)
        return Signature(parameters, self.adopt(signature.result, release))

    def record_values(self, release: Model) -> None:
        values: dict[str, int | float | str] = {n: c.value for n, c in release.constants.items()}
        for enum in release.types.values():
            values.update(enum.values if isinstance(enum, Enum) else ())
        for name, value in values.items():
            self.surface.values.setdefault(name, []).append((release.release, value))

    def add_function(self, name: str, release: Model) -> None:
        symbol = release.symbol(name)
        assert symbol
        function = release.functions[symbol]
        library = self.library(symbol, release)
        if not library:
            return
        if known := self.surface.bindings.get(name):
            fits = self.fits(known.function.signature, release, symbol)
            # NPP changed thousands of lengths at once, early in version 12; those are refused.
            if fits or name + LEGACY in self.surface.bindings or library.startswith("npp"):
                return
            if library == "nvml" and all(symbol for _, symbol in known.steps):
                # A layout that NVIDIA withdrew, and that an older symbol spares us.
                return
            _require_cuda12(name, release)
            name += LEGACY
        function = replace(function, signature=self.adopt_signature(function.signature, release))
        steps = tuple(self.steps(name, symbol, function.signature, library, release))
        self.surface.bindings[name] = Binding(function, library, steps)
        self.require_steady_sizes(name, function.signature)

    def library(self, symbol: str, release: Model) -> str:
        """The library of a symbol, or nothing for one that is declared but not exported."""
        if symbol.startswith("nvml"):
            return "nvml"
        if re.match(r"cu[A-Z]", symbol):
            return "cuda"
        return self.exports[release.release].get(symbol, "")

    def fits(self, signature: Signature, release: Model, symbol: str) -> bool:
        theirs = release.functions.get(symbol)
        comparison = self.comparisons[release.release]
        return theirs is not None and comparison.signatures(signature, theirs.signature)

    def steps(
        self, name: str, symbol: str, signature: Signature, library: str, origin: Model
    ) -> Iterator[tuple[Release, str | None]]:
        previous: str | None = ""
        for release in self.surface.releases:
            candidates = [symbol, release.symbol(name) or symbol]
            if library == "cudart":
                # Version 13 dropped the suffixes, so one function has a new name in each.
                base = unversioned(name)
                candidates += [base, f"{base}_v2", f"{base}_v3"]
            elif library == "nvml" and symbol in release.functions:
                candidates.append(f"{unversioned(name)}_v2")
            chosen = next((c for c in candidates if self.fits(signature, release, c)), None)
            hidden = release.release.version < origin.release.version and (
                symbol in self.exports[release.release]
            )
            if not (hidden or any(c in release.functions for c in candidates)):
                # Either missing, which the call reports, or kept for programs built earlier.
                continue
            if chosen != previous:
                yield release.release, chosen
            previous = chosen

    def require_steady_sizes(self, name: str, signature: Signature) -> None:
        """Libraries newer than the pins are trusted, which holds while no argument ever grew."""
        for type_ in signature.types:
            while isinstance(type_, Pointer):
                type_ = type_.target
            if not isinstance(type_, Named) or type_.name in policy.STATUSES:
                continue
            sizes: dict[int, int] = {}
            for release in self.surface.releases:
                record = release.types.get(type_.name)
                if isinstance(record, Record) and record.body and not states_its_version(record):
                    size = record.body.size
                    if sizes.setdefault(release.release.version[0], size) != size:
                        raise ValueError(f"{name} takes {type_.name}, which a minor version grew")


def _require_cuda12(name: str, release: Model) -> None:
    if release.release.version[0] != 12:
        raise ValueError(f"{name} changed after {release.release.label}; no suffix names that")


def merge(releases: list[Model]) -> Surface:
    """Joins the releases of one API, given oldest first."""
    return _Merger(releases).merge()
