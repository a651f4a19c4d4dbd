"""Lowers the sizes from which the compiler changes its method, so small programs reach each."""

import math

from irgrad.codegen.cpu import scatters, vectors
from irgrad.passes import (
    join_products,
    pack_weights,
    permute_contractions,
    split_reductions,
    winograd,
)
from irgrad.passes.fuse import reuse
from irgrad.passes.layout import narrow
from irgrad.passes.schedule import tasks, tiles
from irgrad.passes.schedule import vectors as vector_schedule
from irgrad.passes.targets import find_target

LOWERED = [
    (join_products, {"FEWEST_TERMS": 2}),
    (narrow, {"LEAST_PRODUCTS": 0}),
    (narrow, {"LEAST_PRODUCTS": 0, "MOST_SHARE": math.inf}),
    (pack_weights, {"LEAST_BYTES": 0}),
    (permute_contractions, {"MIN_COLUMNS": 2}),
    (reuse, {"WORTH_KEEPING": 1, "SHORTEST_ROW": 2}),
    (scatters, {"BATCH": 32}),
    (split_reductions, {"TASK_ELEMENTS": 32, "CACHED_ELEMENTS": 96, "LONGEST_CHAIN": 8}),
    (tasks, {"TASK_CYCLES": 40, "WIDE_ROW": 32}),
    (tasks.choose_block, {"__defaults__": (40,)}),
    (tiles, {"PACKED_ROWS": 16, "TASK_CYCLES": 100}),
    (vector_schedule, {"TRANSPOSE_WORTH": 0}),
    (vectors, {"MOST_MASKED": 0}),
    (winograd, {"LEAST_CYCLES": 0, "MOST_SHARE": math.inf}),
]


def lower_some(patch, choices, target):
    if choices.random() < 0.5:
        for name, size in (("first_cache", 256), ("second_cache", 8192)):
            patch.setitem(vars(find_target(target)), name, size)
    for owner, values in LOWERED:
        for name, value in values.items() if choices.random() < 0.6 else ():
            patch.setattr(owner, name, value)
