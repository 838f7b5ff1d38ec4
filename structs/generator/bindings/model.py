"""What one release's headers declare: names, layouts and signatures."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from .releases import Release


@dataclass(frozen=True)
class Scalar:
    """A number, `c_char` or `c_void`."""

    rust: str
    size: int
    alias: str = field(default="", compare=False)


@dataclass(frozen=True)
class Named:
    """An enum, record or callback that is declared on its own."""

    name: str


@dataclass(frozen=True)
class Pointer:
    target: Type
    const: bool


@dataclass(frozen=True)
class Array:
    element: Type
    length: int


@dataclass(frozen=True)
class Field:
    """A member at a byte offset in its parent. An anonymous member has an empty name."""

    name: str
    type: Type
    offset: int
    size: int


@dataclass(frozen=True)
class Group:
    """The body of a struct or union. As a field's type, it is one without a name of its own."""

    union: bool
    fields: tuple[Field, ...]
    size: int
    align: int

    def leaves(self, path: tuple[str, ...] = (), base: int = 0) -> Iterator[Field]:
        """The members that get accessors, named by their C path and placed from `base`."""
        for member in self.fields:
            here = (*path, member.name) if member.name else path
            if isinstance(member.type, Group):
                yield from member.type.leaves(here, base + member.offset)
            else:
                yield Field(".".join(here), member.type, base + member.offset, member.size)


Type = Scalar | Named | Pointer | Array | Group
VOID = Scalar("c_void", 0)


@dataclass(frozen=True)
class Signature:
    parameters: tuple[tuple[str, Type], ...]
    result: Type

    @property
    def types(self) -> tuple[Type, ...]:
        return (*(type_ for _, type_ in self.parameters), self.result)


@dataclass(frozen=True)
class Record:
    """A struct or union, which is opaque if it has no body."""

    header: str
    spelling: str
    body: Group | None


@dataclass(frozen=True)
class Enum:
    header: str
    spelling: str
    repr: Scalar
    values: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Callback:
    header: str
    signature: Signature


Declaration = Record | Enum | Callback


@dataclass(frozen=True)
class Alias:
    header: str
    target: Type


@dataclass(frozen=True)
class Constant:
    header: str
    type: Type
    value: int | float | str


@dataclass(frozen=True)
class Function:
    header: str
    topic: str
    signature: Signature


@dataclass
class Model:
    """`functions` is keyed by symbol; `renames` holds the macros that stand for a symbol."""

    release: Release
    types: dict[str, Declaration] = field(default_factory=dict)
    aliases: dict[str, Alias] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    renames: dict[str, str] = field(default_factory=dict)

    def symbol(self, name: str) -> str | None:
        """The symbol that a C program gets when it calls `name`."""
        symbol = self.renames.get(name, name)
        return symbol if symbol in self.functions else None


def mentioned(type_: Type) -> Iterator[str]:
    """The declarations that a type names directly."""
    match type_:
        case Named(name):
            yield name
        case Pointer(inner, _) | Array(inner, _):
            yield from mentioned(inner)
        case Group():
            for member in type_.fields:
                yield from mentioned(member.type)
