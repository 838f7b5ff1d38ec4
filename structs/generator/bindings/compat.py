"""Whether a library of one release can be given the types of another."""

from collections.abc import Iterator

from . import policy
from .model import (
    Array,
    Callback,
    Enum,
    Field,
    Group,
    Model,
    Named,
    Pointer,
    Record,
    Scalar,
    Signature,
    Type,
)


def _members(model: Model, group: Group, prefix: str = "", base: int = 0) -> Iterator[Field]:
    """A record's members, with those of nested records in place of the records."""
    for leaf in group.leaves(base=base):
        nested = model.types[leaf.type.name] if isinstance(leaf.type, Named) else None
        if isinstance(nested, Record) and nested.body:
            yield from _members(model, nested.body, f"{prefix}{leaf.name}.", leaf.offset)
        else:
            yield Field(prefix + leaf.name, leaf.type, leaf.offset, leaf.size)


def states_its_version(record: Record) -> bool:
    """Whether the caller tells NVML, in the first member, which layout it passes."""
    body = record.body
    return record.header == "nvml.h" and body is not None and body.fields[0].name == "version"


class Comparison:
    """Compares the types that a caller has, `ours`, with those that a library expects."""

    def __init__(self, ours: Model, library: Model) -> None:
        self.ours, self.library = ours, library
        self.known: dict[tuple[str, str], bool] = {}

    def signatures(self, ours: Signature, theirs: Signature) -> bool:
        return len(ours.types) == len(theirs.types) and all(
            self.types(a, b) for a, b in zip(ours.types, theirs.types, strict=True)
        )

    def types(self, ours: Type, theirs: Type, behind_pointer: bool = False) -> bool:
        match ours, theirs:
            case Scalar(a, a_size), Scalar(b, b_size):
                return a_size == b_size and a.startswith("f") == b.startswith("f")
            case Pointer(a_target, _), Pointer(b_target, _):
                return self.types(a_target, b_target, behind_pointer=True)
            case Array(a_element, a_length), Array(b_element, b_length):
                return a_length == b_length and self.types(a_element, b_element)
            case Named(a), Named(b):
                return self.named(a, b) and self.sizes(a, b, behind_pointer)
        return False

    def sizes(self, ours: str, theirs: str, behind_pointer: bool) -> bool:
        a, b = self.ours.types[ours], self.library.types[theirs]
        if not (isinstance(a, Record) and isinstance(b, Record) and a.body and b.body):
            return True
        if behind_pointer and states_its_version(a) and states_its_version(b):
            return True
        if behind_pointer and ours in policy.NEVER_IN_ARRAYS:
            return a.body.size >= b.body.size
        return a.body.size == b.body.size

    def named(self, ours: str, theirs: str) -> bool:
        """Whether all that the library's declaration holds is in ours, in the same place."""
        if (ours, theirs) not in self.known:
            # Assumed while it is examined, since a record may point to itself.
            self.known[ours, theirs] = True
            self.known[ours, theirs] = self.examine(ours, theirs)
        return self.known[ours, theirs]

    def examine(self, ours: str, theirs: str) -> bool:
        a, b = self.ours.types[ours], self.library.types[theirs]
        if isinstance(a, Callback) and isinstance(b, Callback):
            return self.signatures(a.signature, b.signature)
        if isinstance(a, Enum) and isinstance(b, Enum):
            values = dict(a.values)
            kept = (values.get(n, v) == v or policy.is_summary(n) for n, v in b.values)
            # Statuses that moved are translated when a call returns.
            return a.repr.size == b.repr.size and (ours == "NppStatus" or all(kept))
        if isinstance(a, Record) and isinstance(b, Record):
            if not (a.body and b.body):
                return a.body is b.body and ours == theirs
            return (states_its_version(a) and states_its_version(b)) or self.holds(a.body, b.body)
        return False

    def holds(self, ours: Group, theirs: Group) -> bool:
        members = list(_members(self.ours, ours))
        names = {member.name for member in members}
        return all(
            policy.is_spare(wanted.name)
            or any(
                member.offset == wanted.offset
                and (member.name == wanted.name or wanted.name not in names)
                and self.types(member.type, wanted.type)
                for member in members
            )
            for wanted in _members(self.library, theirs)
        )
