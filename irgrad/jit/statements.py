"""Rewrites a function so that its branches and loops can be run by Python, or be recorded.

    if a > b:          def body():
        y = a              nonlocal y
                           y = a
                       runtime.branch(runtime.truth(a > b), body, orelse)

So each variable that a block uses is a closure cell, which the runtime can read and set.
"""

import ast
from typing import Any

from irgrad.jit import syntax
from irgrad.jit.expressions import OPERATORS, ExpressionRewriter
from irgrad.jit.jumps import RESULT, JumpRemover
from irgrad.jit.syntax import PREFIX, assigned_names, holds, load, runtime, thunk
from irgrad.jit.tracer import refuse

_BODY, _ORELSE, _TEST, _ITEM = (PREFIX + name for name in ("body", "orelse", "test", "item"))


def rewrite_function(node: ast.FunctionDef, class_name: str, keeps_flow: bool = False) -> None:
    """Changes the body in place. With `keeps_flow`, and in a generator, Python runs every block."""
    first = [*node.args.posonlyargs, *node.args.args][:1]
    keeps_flow = keeps_flow or holds(node.body, ast.Yield, ast.YieldFrom)
    kind = _StatementRewriter if keeps_flow else _FlowRewriter
    node.body = kind(node, class_name, first[0].arg if first else None).function_body()
    node.returns = None


class _StatementRewriter(ExpressionRewriter):
    def __init__(self, function: ast.FunctionDef, class_name: str, receiver: str | None) -> None:
        super().__init__(class_name, receiver)
        self.function = function
        self.globals = syntax.declared_names(function.body, ast.Global)
        self.nonlocals = syntax.declared_names(function.body, ast.Nonlocal)

    def function_body(self) -> list[ast.stmt]:
        return [*self.preamble(), *self.block(self.function.body)]

    def preamble(self) -> list[ast.stmt]:
        """Tells the runtime which outer variables the function may assign to."""
        if not self.globals and not self.nonlocals:
            return []
        cells = thunk(ast.Tuple(list(map(load, sorted(self.nonlocals))), ast.Load()))
        notice = ast.Expr(runtime("will_assign", cells, tuple(sorted(self.globals))))
        return [*self.declarations(self.globals | self.nonlocals), notice]

    def declarations(self, names: set[str]) -> list[ast.stmt]:
        groups = ((ast.Global, names & self.globals), (ast.Nonlocal, names - self.globals))
        return [kind(sorted(group)) for kind, group in groups if group]

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(statements, [])
        self.generic_visit(holder)
        return holder.body

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        node.decorator_list = [runtime("callee", self.visit(x)) for x in node.decorator_list]
        node.args = self.visit(node.args)
        rewrite_function(node, self.class_name)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return ast.Pass()
        return ast.Assign([self.visit(node.target)], self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        name, target = f"i{OPERATORS[type(node.op)]}", self.visit(node.target)
        value = self.visit(node.value)
        if isinstance(target, ast.Name):
            return ast.Assign(
                [target], runtime("operate", name, self.visit(load(target.id)), value)
            )
        return ast.Expr(ast.Call(runtime("updater", name, target.value, target.slice), [value], []))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.Assert(
            runtime("passes", self.condition(node.test)), node.msg and self.visit(node.msg)
        )

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        self.generic_visit(node)
        node.context_expr = runtime("manager", node.context_expr)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(runtime("caught")))
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module, names = "." * node.level + (node.module or ""), tuple(x.name for x in node.names)
        return [node, ast.Expr(runtime("imported", thunk(ast.Constant(None)), module, names))]

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard, node.body = node.guard and self.condition(node.guard), self.block(node.body)
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        patterns = [x for x in syntax.in_scope([node]) if isinstance(x, ast.MatchClass)]
        if any(pattern.patterns or pattern.kwd_patterns for pattern in patterns):
            refuse(f"the `match` of line {node.lineno} reads attributes")
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.stmt) -> Any:
        refuse(f"line {node.lineno} has a `class`, an `async def` or an `except*`")

    visit_AsyncFunctionDef = visit_TryStar = visit_ClassDef

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        node.iter = runtime("iterable", node.iter)
        return node


class _FlowRewriter(_StatementRewriter):
    def function_body(self) -> list[ast.stmt]:
        self._jumps = JumpRemover()
        body = self._jumps.function_body(self.function.body)
        given = {node.arg for node in ast.walk(self.function.args) if isinstance(node, ast.arg)}
        own = (assigned_names(body) | {RESULT}) - given - self.globals - self.nonlocals
        ending = ast.Return(runtime("result", load(RESULT)))
        return [*self.preamble(), *syntax.declare(own), *self.block(body), ending]

    def _closure(self, name: str, body: list[ast.stmt], *parameters: str) -> ast.FunctionDef:
        declarations = self.declarations(assigned_names(body))
        arguments = syntax.parameters(*parameters)
        return syntax.define(name, arguments, [*declarations, *self.block(body)])

    def _stop(self, loop: ast.stmt) -> ast.expr:
        flag = self._jumps.stop_flags.get(loop)
        return ast.Constant(None) if flag is None else thunk(load(flag))

    def _check(
        self, flag: ast.expr, raising: list[ast.stmt], rest: list[ast.stmt]
    ) -> list[ast.stmt]:
        check = ast.If(runtime("passes", flag), [ast.Pass()], self.block(raising))
        return [check, *self.block(rest)]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        flag = self.condition(node.test)
        match node:
            case ast.If(body=[ast.Raise()]):
                return self._check(runtime("negate", flag), node.body, node.orelse)
            case ast.If(orelse=[ast.Raise()]):
                return self._check(flag, node.orelse, node.body)
        call = runtime("branch", flag, load(_BODY), load(_ORELSE))
        return [
            self._closure(_BODY, node.body),
            self._closure(_ORELSE, node.orelse),
            ast.Expr(call),
        ]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        declarations = self.declarations(assigned_names([node.test]))
        answer = ast.Return(self.condition(node.test))
        test = syntax.define(_TEST, syntax.parameters(), [*declarations, answer])
        call = runtime("repeat", load(_TEST), load(_BODY), self._stop(node))
        return [test, self._closure(_BODY, node.body), ast.Expr(call)]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        body = self._closure(_BODY, [ast.Assign([node.target], load(_ITEM)), *node.body], _ITEM)
        call = runtime("for_each", self.visit(node.iter), load(_BODY), self._stop(node))
        return [body, ast.Expr(call)]
