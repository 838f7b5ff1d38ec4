"""Reads one release's headers with libclang."""

import bisect
import ctypes
import functools
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

from clang import cindex  # type: ignore[import-untyped, import-not-found, unused-ignore]

from .model import (
    VOID,
    Alias,
    Array,
    Callback,
    Constant,
    Enum,
    Field,
    Function,
    Group,
    Model,
    Named,
    Pointer,
    Record,
    Scalar,
    Signature,
    Type,
)
from .releases import Api, Release

# libclang's Python classes carry no annotations.
Cursor = Any
CType = Any
Kind = cindex.CursorKind
TypeKind = cindex.TypeKind

_PRIMITIVES = {
    "VOID": "c_void",
    "BOOL": "u8",
    "CHAR_S": "c_char",
    "SCHAR": "i8",
    "UCHAR": "u8",
    "SHORT": "i16",
    "USHORT": "u16",
    "INT": "i32",
    "UINT": "u32",
    "LONG": "i64",
    "ULONG": "u64",
    "LONGLONG": "i64",
    "ULONGLONG": "u64",
    "FLOAT": "f32",
    "DOUBLE": "f64",
}
_PROBE = "natptr_probe_"


@functools.cache
def _compiler_headers() -> str:
    return subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()


@functools.cache
def _topics(header: str) -> list[tuple[int, str]]:
    """From which line on each of a header's documentation groups is the innermost open one."""
    changes, open_groups, announced = [(0, "")], [""], ""
    for number, line in enumerate(Path(header).read_text(errors="replace").splitlines(), 1):
        for group, brace in re.findall(r"[\\@](?:(?:defgroup|addtogroup)\s+(\w+)|([{}]))", line):
            if group:
                announced = group
            elif brace == "{":
                open_groups.append(announced or open_groups[-1])
                announced = ""
            elif len(open_groups) > 1:
                open_groups.pop()
            changes.append((number, open_groups[-1]))
    return changes


def _evaluate(variable: Cursor) -> int | float | str | None:
    """The value of a variable's initialiser, through calls that the Python binding lacks."""

    def call(name: str, result: Any, argument: Any) -> Any:
        function = getattr(cindex.conf.lib, f"clang_{name}")
        function.restype, function.argtypes = result, [type(argument)]
        return function(argument)

    handle = ctypes.c_void_p(call("Cursor_Evaluate", ctypes.c_void_p, variable))
    if not handle:
        return None
    value: int | float | str | None = None
    match call("EvalResult_getKind", ctypes.c_int, handle):
        case 1 if call("EvalResult_isUnsignedInt", ctypes.c_uint, handle):
            value = call("EvalResult_getAsUnsigned", ctypes.c_ulonglong, handle)
        case 1:
            value = call("EvalResult_getAsLongLong", ctypes.c_longlong, handle)
        case 2:
            value = call("EvalResult_getAsDouble", ctypes.c_double, handle)
        case 4:
            value = call("EvalResult_getAsStr", ctypes.c_char_p, handle).decode()
    call("EvalResult_dispose", None, handle)
    return value


def _unwrap(ctype: CType) -> CType:
    while ctype.kind == TypeKind.ELABORATED:
        ctype = ctype.get_named_type()
    return ctype


def _tag(declaration: Cursor) -> str:
    """The tag of a record or enum, or nothing. libclang lends an untagged one its typedef's."""
    tagged = re.fullmatch(r"(?:struct|union|enum) (\w+)", declaration.type.spelling)
    return tagged[1] if tagged else ""


class _Reader:
    def __init__(self, api: Api, release: Release) -> None:
        self.api = api
        self.model = Model(release)
        self.names: dict[str, str] = {}
        self.converted: dict[str, Type] = {}
        self.macros: dict[str, tuple[str, list[str]]] = {}
        wheels = (release.wheel, *(w for w in release.needs if "profiler" in w.project))
        self.owned = tuple(f"{wheel.include}/" for wheel in wheels)

    def parse(self, source: str) -> Any:
        flags = [*self.model.release.flags, "-isystem", _compiler_headers(), "-ferror-limit=0"]
        options = cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
        options |= cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
        return cindex.Index.create().parse("all.c", flags, [("all.c", source)], options)

    def header(self, cursor: Cursor) -> str:
        """The file that declares `cursor` if it belongs to this API, or nothing."""
        file = cursor.location.file
        return Path(file.name).name if file and file.name.startswith(self.owned) else ""

    def read(self) -> Model:
        unit = self.parse(self.api.prologue)
        errors = [str(d) for d in unit.diagnostics if d.severity >= cindex.Diagnostic.Error]
        if errors:
            raise ValueError("\n".join(errors))
        cursors = [c for c in unit.cursor.get_children() if c.kind != Kind.MACRO_INSTANTIATION]
        for cursor in cursors:
            if cursor.kind == Kind.TYPEDEF_DECL:
                self.choose_name(cursor)
        # NPP declares most primitives twice. The twin without a context is gone from NPP 13.
        twins = {c.spelling[:-4] for c in cursors if c.spelling.endswith("_Ctx")}
        twins -= self.api.releases[-1].wheel.exports().keys()
        for cursor in cursors:
            if cursor.spelling not in twins and (header := self.header(cursor)):
                self.declare(cursor, header)
        self.read_macros()
        if self.api.superseded:
            unit = self.parse(f"#define {self.api.superseded}\n{self.api.prologue}")
            for cursor in unit.cursor.get_children():
                if cursor.kind == Kind.FUNCTION_DECL and re.search(r"_v\d$", cursor.spelling):
                    self.declare(cursor, self.header(cursor))
        return self.model

    def choose_name(self, typedef: Cursor) -> None:
        """Names a type after its first typedef, unless its tag is what programs spell."""
        target = _unwrap(typedef.underlying_typedef_type)
        if target.kind in (TypeKind.RECORD, TypeKind.ENUM):
            declaration = target.get_declaration()
            tag = _tag(declaration)
            keeps_tag = tag.startswith("cuda") and not tag.endswith(("_st", "_enum", "_union"))
            self.names.setdefault(declaration.get_usr(), tag if keeps_tag else typedef.spelling)

    def declare(self, cursor: Cursor, header: str) -> None:
        name = cursor.spelling
        if cursor.kind in (Kind.STRUCT_DECL, Kind.UNION_DECL, Kind.ENUM_DECL):
            self.convert(cursor.type)
        elif cursor.kind == Kind.TYPEDEF_DECL:
            self.declare_typedef(cursor, header)
        elif cursor.kind == Kind.FUNCTION_DECL and cursor.linkage == cindex.LinkageKind.EXTERNAL:
            topics = _topics(cursor.location.file.name)
            _, topic = topics[bisect.bisect(topics, cursor.location.line, key=lambda t: t[0]) - 1]
            signature = self.signature(cursor.type, cursor)
            self.model.functions.setdefault(name, Function(header, topic, signature))
        elif cursor.kind == Kind.MACRO_DEFINITION and not name.startswith("_"):
            self.macros[name] = header, [token.spelling for token in cursor.get_tokens()][1:]

    def declare_typedef(self, cursor: Cursor, header: str) -> None:
        target = self.convert(cursor.type)
        if isinstance(target, Pointer) and self.is_handle(target):
            target = target.target
        if target != Named(cursor.spelling):
            self.model.aliases[cursor.spelling] = Alias(header, target)

    def is_handle(self, pointer: Pointer) -> bool:
        """A typedef of a pointer to a record names the record's view, which is a pointer too."""
        target = pointer.target
        return isinstance(target, Named) and isinstance(self.model.types[target.name], Record)

    def signature(self, ctype: CType, cursor: Cursor) -> Signature:
        declared = [c for c in cursor.get_children() if c.kind == Kind.PARM_DECL]
        if ctype.kind == TypeKind.FUNCTIONPROTO and ctype.is_function_variadic():
            raise ValueError(f"{cursor.spelling} is variadic")
        parameters = []
        for index, parameter in enumerate(declared):
            callback = self.callback(
                f"{cursor.spelling}_{parameter.spelling}", parameter.type, parameter
            )
            type_ = callback or self.convert(parameter.type)
            if isinstance(type_, Array):
                # As in JavaCPP, a matrix is passed as a pointer to its first element.
                while isinstance(type_, Array):
                    type_ = type_.element
                const = parameter.type.get_canonical().spelling.startswith("const ")
                type_ = Pointer(type_, const and not isinstance(type_, Pointer))
            parameters.append((parameter.spelling or f"arg{index}", type_))
        return Signature(tuple(parameters), self.convert(ctype.get_result()))

    def convert(self, ctype: CType) -> Type:
        spelling = ctype.spelling
        if spelling not in self.converted:
            self.converted[spelling] = self.convert_new(_unwrap(ctype))
        return self.converted[spelling]

    def convert_new(self, ctype: CType) -> Type:
        kind = ctype.kind
        if kind == TypeKind.TYPEDEF:
            return self.convert_typedef(ctype.get_declaration())
        if kind == TypeKind.POINTER:
            target = ctype.get_pointee()
            return Pointer(self.convert(target), target.get_canonical().is_const_qualified())
        if kind in (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY):
            return Array(self.convert(ctype.element_type), max(ctype.get_array_size(), 0))
        if kind == TypeKind.RECORD:
            return self.convert_record(ctype.get_declaration())
        if kind == TypeKind.ENUM:
            return self.convert_enum(ctype.get_declaration())
        rust = _PRIMITIVES[kind.name]
        return VOID if rust == VOID.rust else Scalar(rust, ctype.get_size())

    def convert_typedef(self, typedef: Cursor) -> Type:
        name, target = typedef.spelling, typedef.underlying_typedef_type
        if name == "size_t":
            return Scalar("usize", 8)
        type_ = self.callback(name, target, typedef) or self.convert(target)
        if isinstance(type_, Scalar) and type_ != VOID and self.header(typedef):
            return Scalar(type_.rust, type_.size, name)
        return type_

    def callback(self, name: str, ctype: CType, cursor: Cursor) -> Named | None:
        """Declares `ctype` under `name` if it spells out a function pointer."""
        if ctype.kind != TypeKind.POINTER:
            return None
        function = ctype.get_pointee()
        if function.get_canonical().kind != TypeKind.FUNCTIONPROTO:
            return None
        if name not in self.model.types:
            self.model.types[name] = Callback(self.header(cursor), self.signature(function, cursor))
        return Named(name)

    def register(self, declaration: Cursor) -> str:
        """The name of a record or enum, if it has one; its tag becomes an alias."""
        tag = _tag(declaration)
        name = self.names.get(declaration.get_usr(), tag)
        if tag and tag != name:
            self.model.aliases.setdefault(tag, Alias(self.header(declaration), Named(name)))
        return name

    def convert_record(self, declaration: Cursor) -> Type:
        name = self.register(declaration)
        definition = declaration.get_definition()
        if not name:
            return self.group(definition)
        if name not in self.model.types:
            header, spelling = self.header(definition or declaration), declaration.type.spelling
            # Opaque until its body is read, because the body may point to it.
            self.model.types[name] = Record(header, spelling, None)
            if definition:
                record = Record(header, spelling, self.group(definition))
                self.model.types[name] = self.name_array_elements(name, record)
        return Named(name)

    def name_array_elements(self, name: str, record: Record) -> Record:
        """Declares the element of an array of unnamed structs as `parent_member`."""
        assert record.body
        fields = list(record.body.fields)
        for index, member in enumerate(fields):
            if isinstance(member.type, Array) and isinstance(member.type.element, Group):
                element = f"{name}_{member.name}"
                spelling = f"__typeof__((({record.spelling} *)0)->{member.name}[0])"
                self.model.types[element] = Record(record.header, spelling, member.type.element)
                fields[index] = replace(member, type=Array(Named(element), member.type.length))
        return replace(record, body=replace(record.body, fields=tuple(fields)))

    def group(self, definition: Cursor) -> Group:
        ctype, fields = definition.type, []
        for member in ctype.get_fields():
            if member.is_bitfield():
                raise ValueError(f"{ctype.spelling} has a bit-field")
            name = member.spelling if member.spelling.isidentifier() else ""
            offset, size = member.get_field_offsetof() // 8, max(member.type.get_size(), 0)
            type_, inner = self.convert(member.type), member.type.get_declaration()
            if inner.kind == Kind.STRUCT_DECL and inner.lexical_parent == definition:
                # JavaCPP flattens a struct that is defined in place, even one with a tag.
                type_ = self.group(inner)
            fields.append(Field(name, type_, offset, size))
        union = definition.kind == Kind.UNION_DECL
        return Group(union, tuple(fields), ctype.get_size(), ctype.get_align())

    def convert_enum(self, declaration: Cursor) -> Type:
        name = self.register(declaration)
        if name in self.model.types:
            return Named(name)
        declaration = declaration.get_definition()
        header, repr_ = self.header(declaration), self.convert(declaration.enum_type)
        assert isinstance(repr_, Scalar)
        members = (c for c in declaration.get_children() if c.kind == Kind.ENUM_CONSTANT_DECL)
        values = tuple((member.spelling, member.enum_value) for member in members)
        if not name:
            self.model.constants.update((n, Constant(header, repr_, v)) for n, v in values)
            return repr_
        self.model.types[name] = Enum(header, declaration.type.spelling, repr_, values)
        return Named(name)

    def read_macros(self) -> None:
        """Has the compiler say what each macro is: a constant, a function, a type or none."""
        lines = [self.api.prologue]
        for name, (_, tokens) in self.macros.items():
            if tokens and not {"{", ";"} & set(tokens):
                lines += [
                    f"#ifdef {name}",
                    f"static const __auto_type {_PROBE}value_{name} = {name};",
                    f"static const unsigned long {_PROBE}bits_{name} = (unsigned long)({name});",
                    "#endif",
                ]
        unit = self.parse("\n".join(lines))
        broken = {
            d.location.line for d in unit.diagnostics if d.severity >= cindex.Diagnostic.Error
        }
        probes = {
            cursor.spelling.removeprefix(_PROBE): cursor
            for cursor in unit.cursor.get_children()
            if cursor.kind == Kind.VAR_DECL and cursor.location.line not in broken
        }
        enums = {
            value: (name, number)
            for name, enum in self.model.types.items()
            if isinstance(enum, Enum)
            for value, number in enum.values
        }
        for name, (header, tokens) in self.macros.items():
            word = self.sole_word(tokens)
            if word in enums:
                enum, number = enums[word]
                self.model.constants[name] = Constant(header, Named(enum), number)
            elif word in self.model.functions and word != name:
                self.model.renames[name] = word
            elif word in self.model.types or word in self.model.aliases:
                alias = self.model.aliases.get(word)
                self.model.aliases[name] = Alias(header, alias.target if alias else Named(word))
            elif variable := probes.get(f"value_{name}"):
                self.read_constant(name, header, variable, probes.get(f"bits_{name}"))

    def sole_word(self, tokens: list[str]) -> str:
        """The identifier that a macro stands for, past brackets and per-thread stream wrappers."""
        words = [t for t in tokens if t not in "()" and not re.match(r"__CUDA\w*_API_PT", t)]
        if len(words) != 1:
            return ""
        word = words[0]
        expands = word in self.macros and word not in self.macros[word][1]
        return (expands and self.sole_word(self.macros[word][1])) or word

    def read_constant(self, name: str, header: str, variable: Cursor, bits: Cursor) -> None:
        ctype, value = variable.type.get_canonical(), _evaluate(variable)
        if value is None and ctype.kind == TypeKind.POINTER and bits:
            value = _evaluate(bits)
        if value is not None:
            self.model.constants[name] = Constant(header, self.convert(ctype), value)


def read(api: Api, release: Release) -> Model:
    """Parses a release of an API."""
    return _Reader(api, release).read()
