"""Replaces `break`, `continue` and `return` by flags, since a region has a single exit.

    for x in xs:              for x in xs:  # until `stop`
        if a:                     skip = False
            break                 if a:
        f(x)                          skip = stop = True
                                  else:
                                      f(x)

What follows a statement that only sometimes jumps goes under `if not skip`.
"""

import ast
from dataclasses import dataclass
from itertools import count

from irgrad.jit.syntax import PREFIX, assign, assigned_names, in_scope, load
from irgrad.jit.tracer import refuse

RESULT, _RETURNED = f"{PREFIX}result", f"{PREFIX}returned"


@dataclass
class _Loop:
    skip: str
    """Set once the rest of this trip is to be left out."""
    stop: str
    """Set once there is to be no further trip."""


def _breaks(statements: list[ast.stmt]) -> bool:
    """Whether a `break` among the statements leaves the loop that holds them."""
    loops = [x for x in in_scope(statements) if isinstance(x, ast.For | ast.While)]
    inner = {node for loop in loops for node in in_scope(loop.body)}
    return any(isinstance(x, ast.Break) and x not in inner for x in in_scope(statements))


def _always_jumps(statements: list[ast.stmt]) -> bool:
    match statements[-1:]:
        case [ast.Return() | ast.Break() | ast.Continue() | ast.Raise()]:
            return True
        case [ast.If(body=body, orelse=orelse)]:
            return _always_jumps(body) and _always_jumps(orelse)
        case [ast.With(body=body)]:
            return _always_jumps(body)
        case [ast.While(test=ast.Constant(value=value), body=body)]:
            return bool(value) and not _breaks(body)
    return False


class JumpRemover:
    """For the body of one function, whose result is left in the variable `RESULT`."""

    def __init__(self) -> None:
        self.stop_flags: dict[ast.stmt, str] = {}
        """For each loop that may end early."""
        self._loops: list[_Loop] = []
        self._numbers = count()

    def function_body(self, body: list[ast.stmt]) -> list[ast.stmt]:
        ending = [] if _always_jumps(body) else [ast.Return(None)]
        return [assign(_RETURNED, False), *self._block([*body, *ending])]

    @property
    def _skip(self) -> str:
        return self._loops[-1].skip if self._loops else _RETURNED

    def _unless(self, flag: str, body: list[ast.stmt], at: ast.stmt) -> list[ast.stmt]:
        return [ast.copy_location(ast.If(load(flag), [], body), at)] if body else []

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for position, statement in enumerate(statements):
            rest = statements[position + 1 :]
            if _always_jumps([statement]):
                return done + self._statement(statement)
            if isinstance(statement, ast.If):
                for leaving, staying in (("body", "orelse"), ("orelse", "body")):
                    if _always_jumps(getattr(statement, leaving)):
                        getattr(statement, staying).extend(rest)
                        return done + self._statement(statement)
            done += (replaced := self._statement(statement))
            if self._skip in assigned_names(replaced):
                return done + self._unless(self._skip, self._block(rest), statement)
        return done

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Return():
                flags = [flag for loop in self._loops for flag in (loop.skip, loop.stop)]
                result = ast.copy_location(assign(RESULT, node.value), node)
                return [result, *(assign(flag, True) for flag in (*flags, _RETURNED))]
            case ast.Break():
                return [assign(self._skip, True), assign(self._loops[-1].stop, True)]
            case ast.Continue():
                return [assign(self._skip, True)]
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.If():
                node.body, node.orelse = self._block(node.body), self._block(node.orelse)
            case ast.With():
                node.body = self._block(node.body)
            case ast.Match():
                for case in node.cases:
                    case.body = self._block(case.body)
            case ast.Try():
                self._try(node)
        return [node]

    def _try(self, node: ast.Try) -> None:
        node.body = self._block(node.body)
        for handler in node.handlers:
            handler.body = self._block(handler.body)
        node.orelse, node.finalbody = self._block(node.orelse), self._block(node.finalbody)
        if self._skip in assigned_names(node.body):
            node.orelse = self._unless(self._skip, node.orelse, node)
        if self._skip in assigned_names(node.finalbody):
            refuse(f"the `finally` block of line {node.lineno} jumps out")

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        number = next(self._numbers)
        self._loops.append(loop := _Loop(f"{PREFIX}skip{number}", f"{PREFIX}stop{number}"))
        node.body = self._block(node.body)
        self._loops.pop()
        flags, orelse, node.orelse = assigned_names(node.body), self._block(node.orelse), []
        if loop.skip in flags:
            node.body.insert(0, assign(loop.skip, False))
        if loop.stop not in flags:
            return [node, *orelse]
        self.stop_flags[node] = loop.stop
        return [assign(loop.stop, False), node, *self._unless(loop.stop, orelse, node)]
