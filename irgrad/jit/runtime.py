"""All that converted code calls."""

from irgrad.jit.attributes import Attributes, Items, attribute, updater
from irgrad.jit.branches import both, branch, choose, either, negate, truth
from irgrad.jit.calls import callee, manager
from irgrad.jit.checks import passes
from irgrad.jit.loops import for_each, repeat
from irgrad.jit.operators import compare, operate, printable
from irgrad.jit.sequences import iterable
from irgrad.jit.variables import caught, defined, imported, result, will_assign

__all__ = [
    "Attributes",
    "Items",
    "attribute",
    "both",
    "branch",
    "callee",
    "caught",
    "choose",
    "compare",
    "defined",
    "either",
    "for_each",
    "imported",
    "iterable",
    "manager",
    "negate",
    "operate",
    "passes",
    "printable",
    "repeat",
    "result",
    "truth",
    "updater",
    "will_assign",
]
