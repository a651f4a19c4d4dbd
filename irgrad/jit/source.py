"""Finds the source of a function, and compiles its rewritten form under the same file and lines."""

import ast
import copy
import dis
import importlib
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CellType, CodeType, FunctionType

from irgrad.jit import syntax
from irgrad.jit.statements import rewrite_function
from irgrad.jit.syntax import PREFIX, RUNTIME
from irgrad.jit.tracer import refuse

_MARK = f"{PREFIX}converted"
"""A constant of each code object that the conversion makes."""
_TELLING = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hascompare, dis.opmap["BINARY_OP"]}


def is_converted(function: FunctionType) -> bool:
    return _MARK in function.__code__.co_consts[-1:]


def converted(function: FunctionType, keeps_flow: bool = False) -> FunctionType:
    """A function that does the same through `runtime`, and shares its globals and its cells."""
    original = function.__code__
    linecache.lazycache(original.co_filename, function.__globals__)
    code = _converted_code(original.co_filename, original, original.co_qualname, keeps_flow)
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[RUNTIME] = CellType(importlib.import_module("irgrad.jit.runtime"))
    return with_code(function, code, tuple(cells[name] for name in code.co_freevars))


def with_code(function: FunctionType, code: CodeType, cells: tuple[CellType, ...]) -> FunctionType:
    made = FunctionType(code, function.__globals__, None, function.__defaults__, cells)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


@lru_cache(maxsize=1024)
def global_names(code: CodeType) -> frozenset[str]:
    """The globals that the code, or a function within it, may read."""
    instructions = (each for inner in _codes(code) for each in dis.get_instructions(inner))
    return frozenset(each.argval for each in instructions if each.opname == "LOAD_GLOBAL")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@lru_cache(maxsize=1024)
def _converted_code(file: str, code: CodeType, qualname: str, keeps_flow: bool) -> CodeType:
    """Code objects from different places can be equal, so the place is part of the key."""
    found = copy.deepcopy(_definition(file, code))
    body: list[ast.stmt] = [ast.Return(found.body)] if isinstance(found, ast.Lambda) else found.body
    function = ast.copy_location(syntax.define(f"{PREFIX}function", found.args, body), found)
    function.args.defaults, function.args.kw_defaults = [], [None] * len(found.args.kwonlyargs)
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    rewrite_function(function, _class_name(qualname), keeps_flow)
    outer = [*syntax.declare([*code.co_freevars, RUNTIME]), function]
    module = ast.Module([syntax.define("outer", syntax.parameters(), outer)], [])
    compiled = compile(syntax.located(module), file, "exec", dont_inherit=True)
    made = next(each for each in _codes(compiled) if each.co_name == function.name)
    return _marked(made, code.co_name).replace(co_qualname=qualname)


def _marked(code: CodeType, name: str) -> CodeType:
    """In a traceback, the blocks of a function go by its name."""
    name = name if code.co_name.startswith(PREFIX) else code.co_name
    constants = (_marked(x, name) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_name=name, co_consts=(*constants, _MARK))


def _class_name(qualname: str) -> str:
    *outer, _ = parts = qualname.split(".")
    pairs = zip(outer, parts[1:], strict=True)
    return ["", *(name for name, inner in pairs if "<locals>" not in (name, inner))][-1]


@lru_cache(maxsize=32)
def _parsed(file: str, text: str) -> tuple[ast.Module, list[CodeType]]:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return ast.parse(text, file), list(_codes(compile(text, file, "exec", flags, True)))


def _definition(file: str, code: CodeType) -> ast.FunctionDef | ast.Lambda:
    tree, codes = _parsed(file, "".join(linecache.getlines(file)))
    spans = [x for x in code.co_positions() if x[2] is not None and (x[2] or x[3])]
    fitting = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda) and _may_define(node, code, spans)
    ]
    if not fitting:
        refuse(f"the source of {code.co_qualname} is not in {file}")
    # The walk goes from the outside in, and the code of a lambda starts its own body.
    node = fitting[-1]
    asserts = (each for each in ast.walk(node) if isinstance(each, ast.Assert))
    rewritten = {line for x in asserts for line in range(x.lineno, (x.end_lineno or 0) + 1)}
    same_line = (each for each in codes if each.co_firstlineno == code.co_firstlineno)
    if _operands(code, rewritten) not in (_operands(each, rewritten) for each in same_line):
        refuse(f"{file} has changed since {code.co_qualname} was loaded from it")
    return node


def _may_define(node: ast.FunctionDef | ast.Lambda, code: CodeType, spans: list[tuple]) -> bool:
    if isinstance(node, ast.FunctionDef):
        line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return node.name == code.co_name and line == code.co_firstlineno
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and all(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in spans
    )


def _operands(code: CodeType, left_out: set[int]) -> set[tuple[int | None, str]]:
    """The names, constants and operators by line. Test runners rewrite the lines of asserts."""
    return {
        (each.positions.lineno, repr(each.argval))
        for inner in _codes(code)
        for each in dis.get_instructions(inner)
        if each.opcode in _TELLING
        and each.positions
        and each.positions.lineno not in left_out
        and not isinstance(each.argval, CodeType | frozenset | None)
    }
