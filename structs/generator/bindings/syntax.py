"""Writes one declaration in the syntax of `c_struct!` and `c_library!`."""

import itertools
import struct
from collections.abc import Iterable, Iterator

from . import policy
from .merge import LEGACY, Binding, Surface, unversioned
from .model import (
    VOID,
    Array,
    Callback,
    Constant,
    Enum,
    Group,
    Named,
    Pointer,
    Record,
    Scalar,
    Signature,
    Type,
)
from .releases import Release

WIDTH = 96
_KEYWORDS = frozenset(
    {"as", "box", "fn", "gen", "in", "loop", "match", "mod", "ref", "type", "use"}
)
_APIS = {"cuda": "DRIVER", "cudart": "RUNTIME", "nvml": "NVML", "nvrtc": "NVRTC"}


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _wrap(opening: str, items: list[str], closing: str, width: float = WIDTH - 4) -> list[str]:
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) <= width:
        return [line]
    return [opening, *indent(f"{item}," for item in items), closing]


def _version(release: Release) -> str:
    return f"v({', '.join(map(str, (*release.version, 0)[:3]))})"


class Syntax:
    """The Rust spelling of a surface's items."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self.types = surface.model.types

    def type(self, type_: Type) -> str:
        match type_:
            case Scalar(rust, _, alias):
                return alias or rust
            case Pointer(target, const):
                return f"*{'const' if const else 'mut'} {self.type(target)}"
            case Array(element, length):
                return f"[{self.type(element)}; {length}]"
            case Named(name):
                marker = {Record: "struct ", Callback: "fn ", Enum: ""}[type(self.types[name])]
                return marker + name
        raise ValueError(f"an unnamed record cannot be spelled here: {type_}")

    def alignment(self, type_: Type) -> int:
        """The alignment that Rust gives a type unasked."""
        match type_:
            case Scalar(_, size, _):
                return size
            case Array(element, _):
                return self.alignment(element)
            case Group():
                return max(self.alignment(member.type) for member in type_.fields)
            case Named(name):
                declared = self.types[name]
                if isinstance(declared, Record) and declared.body:
                    return declared.body.align
                if isinstance(declared, Enum):
                    return declared.repr.size
        return 8

    def members(self, group: Group) -> Iterator[str]:
        end = 0
        for member in group.fields:
            if member.offset > end:
                yield f"_: [u8; {member.offset - end}],"
            end = member.offset + member.size
            name = f"r#{member.name}" if member.name in _KEYWORDS else member.name or "_"
            if isinstance(member.type, Group):
                yield f"{name}: {'union' if member.type.union else 'struct'} {{"
                yield from indent(self.members(member.type))
                yield "},"
            else:
                yield f"{name}: {self.type(member.type)},"
        if group.size > end and not group.union:
            yield f"_: [u8; {group.size - end}],"

    def record(self, name: str, record: Record) -> Iterator[str]:
        if name.endswith(LEGACY):
            yield f"/// `{name.removesuffix(LEGACY)}` as CUDA 12 lays it out."
        body = record.body
        if not body:
            yield f"pub struct {name};"
            return
        if body.align > self.alignment(body):
            yield f"#[repr(align({body.align}))]"
        yield f"pub {'union' if body.union else 'struct'} {name} {{"
        yield from indent(self.members(body))
        yield "}"

    def history(self, name: str, current: float | str) -> Iterator[str]:
        """A doc line for a constant to which an earlier release gave another value."""
        earlier = []
        for value, run in itertools.groupby(self.surface.values[name], key=lambda pair: pair[1]):
            labels = [release.label for release, _ in run]
            if value != current:
                span = labels[0] if len(labels) == 1 else f"{labels[0]} to {labels[-1]}"
                earlier.append(f"{value} in {span}")
        if earlier and "VER" not in name and not policy.is_summary(name):
            yield f"/// Was {', '.join(earlier)}."

    def enum(self, name: str, enum: Enum) -> Iterator[str]:
        yield f"pub enum {name}: {enum.repr.rust} {{"
        for constant, value in enum.values:
            yield from indent([*self.history(constant, value), f"{constant} = {value},"])
        yield "}"

    def renumbered(self, name: str) -> Iterator[str]:
        """The release that renumbered an enum, and the earlier number of each value that moved."""
        enum = self.types[name]
        assert isinstance(enum, Enum)
        moves = [
            (release, before, constant)
            for constant, _ in enum.values
            for (_, before), (release, after) in itertools.pairwise(self.surface.values[constant])
            if before != after
        ]
        (release,) = {release for release, _, _ in moves}
        yield f"pub(crate) const RENUMBERED_IN: Version = {_version(release)};"
        yield ""
        yield f"pub(crate) const EARLIER_NUMBERS: &[({enum.repr.rust}, {name})] = &["
        yield from indent(f"({before}, {constant})," for _, before, constant in moves)
        yield "];"

    def upgrade(self, name: str) -> Iterator[str]:
        """A function that copies each field of CUDA 12's layout of a record into today's."""
        new, old = self.types[name], self.types[name + LEGACY]
        assert isinstance(new, Record) and new.body and isinstance(old, Record) and old.body
        known = {(member.name, member.type) for member in old.body.fields}
        shared = [m.name for m in new.body.fields if (m.name, m.type) in known]
        yield f"pub(crate) fn upgrade_{name}(old: &{name}{LEGACY}_raw) -> {name}_raw {{"
        yield f"    {name}_raw {{"
        yield from (f"        {n}: old.{n}," for n in shared if not policy.is_spare(n))
        yield from ("        ..bytemuck::Zeroable::zeroed()", "    }", "}")

    def parameters(self, signature: Signature, safe: bool = False) -> list[str]:
        spelled = []
        for name, type_ in signature.parameters:
            text = self.type(type_)
            if safe and isinstance(type_, Pointer):
                text = f"&mut {self.type(type_.target)}"
            spelled.append(f"{name}{'_' * (name in _KEYWORDS)}: {text}")
        return spelled

    def callback(self, name: str, callback: Callback) -> list[str]:
        result = callback.signature.result
        closing = ");" if result == VOID else f") -> {self.type(result)};"
        return _wrap(f"pub type {name} = fn(", self.parameters(callback.signature), closing)

    def alias(self, name: str, target: Type) -> str:
        spelled = target.rust if isinstance(target, Scalar) else self.type(target).split()[-1]
        if not isinstance(target, Scalar | Named):
            raise TypeError(f"{name} stands for a type that has no plain Rust name")
        return f"pub type {name} = {spelled};"

    def constant(self, name: str, constant: Constant) -> Iterator[str]:
        yield from self.history(name, constant.value)
        type_, value = constant.type, constant.value
        if isinstance(value, str):
            rust, text = "&CStr", f'c"{value}"'
        elif isinstance(type_, Named):
            rust, text = type_.name, f"{type_.name}({value})"
        elif isinstance(type_, Pointer):
            target = f"{type_.target.name}_raw" if isinstance(type_.target, Named) else "c_void"
            rust, text = f"*mut {target}", f"without_provenance_mut({value})"
        else:
            assert isinstance(type_, Scalar)
            rust, text = type_.rust, _number(type_, value)
            # Flags and sizes are written as `int` but passed as `unsigned`. NPP's are limits.
            if rust.startswith("i") and value >= 0 and not name.startswith("NPP"):
                rust = f"u{rust[1:]}"
        yield f"pub const {name}: {rust} = {text};"

    def link(self, name: str, binding: Binding) -> list[str]:
        (_, first), *later = binding.steps
        if not later:
            return [] if first == name else [f'#[link_name = "{first}"]']
        api = _APIS.get(binding.library, "NPP")
        if first is None and [symbol for _, symbol in later] == [name] and api == "NPP":
            return [f'#[link_with({api}.since("{name}", {_version(later[0][0])}))]']
        other = unversioned(name) + LEGACY * (name == unversioned(name))
        steps = []
        for index, (release, symbol) in enumerate(binding.steps):
            if symbol:
                steps.append(f'({_version(release)}, Symbol("{symbol}"))')
            elif self.is_callable(other, release):
                steps.append(f'({_version(release)}, Use("{other}"))')
            elif index > 0:
                raise ValueError(f"{name} stops working in {release.label}, with no successor")
        return _wrap(f'#[link_with({api}.choose("{name}", &[', steps, "]))]")

    def is_callable(self, name: str, release: Release) -> bool:
        steps = self.surface.bindings[name].steps if name in self.surface.bindings else ()
        reached = [symbol for start, symbol in steps if start.version <= release.version]
        return bool(reached and reached[-1])

    def is_safe(self, name: str, binding: Binding) -> bool:
        """A suffixed twin of a safe function may add a handle, which nothing can check."""
        pointers = (t for _, t in binding.function.signature.parameters if isinstance(t, Pointer))
        targets = (self.types[t.target.name] for t in pointers if isinstance(t.target, Named))
        takes_handle = any(isinstance(t, Record) and not t.body for t in targets)
        return unversioned(name) in policy.SAFE and not takes_handle

    def function(self, name: str, binding: Binding) -> Iterator[str]:
        if name.endswith(LEGACY):
            yield f"/// `{name.removesuffix(LEGACY)}` as CUDA 12 declares it."
        yield from self.link(name, binding)
        if hook := policy.CHARGES.get(unversioned(name)):
            yield f"#[__hook(charge::{hook})]"
        signature, safe = binding.function.signature, self.is_safe(name, binding)
        result = signature.result
        if name in policy.STATIC_TEXT:
            closing = ") -> &'static CStr;"
        elif isinstance(result, Named) and result.name in policy.STATUSES:
            closing = f") -> status {result.name};"
        else:
            closing = ");" if result == VOID else f") -> {self.type(result)};"
        opening = f"pub {'safe' if safe else 'unsafe'} fn {name}("
        # NPP's thousands of near twins are easier to tell apart at a line each.
        width = float("inf") if binding.library.startswith("npp") else WIDTH - 4
        yield from _wrap(opening, self.parameters(signature, safe), closing, width)


def _number(type_: Scalar, value: float) -> str:
    """The shortest literal that gives the value back."""
    if type_.rust != "f32":
        return repr(value)
    spellings = (f"{value:.{digits}e}" for digits in range(9))
    return next(s for s in spellings if _as_f32(float(s)) == value).replace("e+", "e")


def _as_f32(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return float("inf")
