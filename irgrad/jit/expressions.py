"""Rewrites expressions into calls of `runtime`, which sees each read, call and operator."""

import ast
from typing import Any

from irgrad.jit.syntax import holds, load, runtime, thunk

# By the names of the functions in the module `operator`.
OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}


def _can_defer(nodes: list[ast.expr]) -> bool:
    """Whether the expressions mean the same inside a lambda."""
    return not holds(nodes, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


class ExpressionRewriter(ast.NodeTransformer):
    """`receiver` is the function's first parameter, and `class_name` that of a class around it."""

    def __init__(self, class_name: str, receiver: str | None) -> None:
        self.class_name, self.receiver = class_name, receiver

    def visit(self, node: ast.AST) -> Any:
        made = super().visit(node)
        for each in made if isinstance(made, list) else [made]:
            if not hasattr(each, "lineno"):
                ast.copy_location(each, node)
        return made

    def condition(self, node: ast.expr) -> ast.expr:
        """Only the truth of a condition counts, so the sides of an `or` need not be alike."""
        if isinstance(node, ast.BoolOp) and _can_defer(node.values):
            return ast.copy_location(
                self._chain(node, list(map(self.condition, node.values))), node
            )
        return ast.copy_location(runtime("truth", self.visit(node)), node)

    def mangled(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__") and self.class_name
        return f"_{self.class_name.lstrip('_')}{name}" if is_private else name

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return runtime("defined", node, node.id) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner, name = self.visit(node.value), self.mangled(node.attr)
        if isinstance(node.ctx, ast.Load):
            return runtime("attribute", owner, name)
        return ast.Subscript(runtime("Attributes", owner), ast.Constant(name), node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return ast.Subscript(
            runtime("Items", self.visit(node.value)), self.visit(node.slice), node.ctx
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[]) if self.receiver:
                node.args = [load("__class__"), load(self.receiver)]
        self.generic_visit(node)
        node.func = runtime("callee", node.func)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        operands = self.visit(node.left), self.visit(node.right)
        return runtime("operate", OPERATORS[type(node.op)], *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return runtime("negate", self.condition(node.operand))
        return runtime("operate", OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if not _can_defer(node.comparators[1:]):
            return self.generic_visit(node)
        left, right, *others = map(self.visit, (node.left, *node.comparators))
        names = tuple(OPERATORS[type(op)] for op in node.ops)
        return runtime("compare", names, left, right, *map(thunk, others))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not _can_defer(node.values):
            return self.generic_visit(node)
        return self._chain(node, list(map(self.visit, node.values)))

    def _chain(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name, chain = "both" if isinstance(node.op, ast.And) else "either", values[-1]
        for value in reversed(values[:-1]):
            chain = runtime(name, value, thunk(chain))
        return chain

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _can_defer(sides := [node.body, node.orelse]):
            return self.generic_visit(node)
        return runtime("choose", self.condition(node.test), *map(thunk, map(self.visit, sides)))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        node.value = runtime("printable", node.value)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = runtime("iterable", node.value)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.target, node.iter = self.visit(node.target), runtime("iterable", self.visit(node.iter))
        node.ifs = list(map(self.condition, node.ifs))
        return node

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node
