"""Small tools for reading and making Python syntax trees."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

PREFIX = "_irgrad_"
"""Starts each name that the conversion adds."""
RUNTIME = f"{PREFIX}runtime"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NAMING = (*_SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all within them, less the insides of inner functions and classes."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from in_scope([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from in_scope(ast.iter_child_nodes(node))


def holds(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in in_scope(nodes))


def assigned_names(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str | None] = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names.add(node.rest)
        elif isinstance(node, _NAMING):
            names.add(getattr(node, "name", None))
    return {name for name in names if name}


def declared_names(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in in_scope(nodes) if isinstance(node, kind) for name in node.names}


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: Any) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], _expression(value))


def declare(names: Iterable[str]) -> list[ast.stmt]:
    """Makes the names local to a function, and leaves them without values."""
    return [
        ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1)
        for name in sorted(names)
    ]


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def define(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    function = ast.parse(f"def {name}(): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.args, function.body = arguments, body or [ast.Pass()]
    del function.lineno, function.end_lineno, function.col_offset, function.end_col_offset
    return function


def thunk(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameters(), value)


def runtime(name: str, *arguments: Any) -> ast.Call:
    """A call of a function of `runtime`. An argument that is no node is a constant."""
    function = ast.Attribute(load(RUNTIME), name, ast.Load())
    return ast.Call(function, list(map(_expression, arguments)), [])


def located(module: ast.Module) -> ast.Module:
    """Gives each new node the place of the statement or the expression that it stands for."""
    for node in ast.walk(ast.fix_missing_locations(module)):
        match node:
            case ast.Attribute(value=ast.Name(id=name)) if name == RUNTIME:
                # Python reports a method call at the last line of the attribute.
                node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
    return module


def _expression(value: Any) -> ast.expr:
    return value if isinstance(value, ast.expr) else ast.Constant(value)
