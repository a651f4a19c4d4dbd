"""What the IR can say. Importing this package registers every op."""

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.dialects.func import Func

from irgrad.dialects import (
    control,
    core,
    dist,
    kernel,
    nn,
    ordering,
    ragged,
    routines,
    state,
    training,
)
from irgrad.dialects.extents_syntax import ExtentAttr
from irgrad.dialects.op import OPS
from irgrad.dialects.plugins import load_plugins

__all__ = [
    "control",
    "core",
    "dist",
    "kernel",
    "make_context",
    "nn",
    "ordering",
    "ragged",
    "routines",
    "state",
    "training",
]


def make_context() -> Context:
    """An xDSL context that can parse irgrad's IR."""
    load_plugins()
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(Func)
    context.load_attr_or_type(ExtentAttr)
    for op in OPS.values():
        context.load_op(op)
    return context
