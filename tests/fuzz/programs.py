"""A seed's program: a random function, the transformations to apply to it, and its inputs."""

import itertools
import random
from dataclasses import dataclass, replace

import numpy as np

from irgrad import ir
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.errors import BadIndexError, ShapeError
from irgrad.dialects.functions import find_function
from irgrad.dialects.names import set_name
from irgrad.dialects.specs import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, kind_of
from irgrad.dialects.state import ParameterOp
from irgrad.engine.compiler import isolate
from irgrad.engine.pipeline_text import parse_pipeline
from irgrad.engine.pipelines import run_passes
from irgrad_tools.faults.reference import Call

from .regions import grow
from .writer import Style, Writer

TRANSFORMATIONS = {
    (): 40,
    ("reverse",): 30,
    ("forward",): 5,
    ("reverse", "reverse"): 6,
    ("reverse", "forward"): 3,
    ("vectorize",): 5,
    ("reverse", "vectorize"): 3,
    ("vectorize", "reverse"): 2,
    ("mixed-precision", "reverse"): 2,
    ("reverse", "eval-mode"): 2,
    ("reverse", "recompute"): 2,
}
MOST_OPS = [40] * 8 + [80, 400]
"""A few long programs would take most of a campaign's time."""


@dataclass(frozen=True)
class Stage:
    """The calls of a program before and after one transformation."""

    name: str
    before: list[Call]
    after: list[Call]
    batched: tuple[bool, ...] = ()


@dataclass(frozen=True)
class Program:
    style: Style
    stages: list[Stage]
    calls: list[Call]
    """Of the final function: one, or two with different open sizes."""

    @property
    def size(self):
        return len(list(self.calls[0].function.body.walk()))


def write_program(seed):
    choices, rng = random.Random(seed), np.random.default_rng(seed)
    (names,) = choices.choices(list(TRANSFORMATIONS), list(TRANSFORMATIONS.values()))
    is_smooth = bool({"reverse", "forward"} & set(names)) and choices.random() < 0.35
    is_smooth &= not {"mixed-precision", "eval-mode"} & set(names)
    floats = choices.choice([FLOAT32] * 6 + [FLOAT64, FLOAT16, BFLOAT16])
    style = Style(
        floats=FLOAT64 if is_smooth else floats,
        is_large=choices.random() < 0.08 and len(names) < 2,
        is_smooth=is_smooth,
        is_batched="vectorize" in names,
        has_specials=not is_smooth and choices.random() < 0.3,
        has_bad_indices=not names and choices.random() < 0.1,
        open_share=choices.choice([0, 0, 0.4]),
        parameter_share=choices.choice([0.1, 0.2, 0.7]),
        writes_parameters="vectorize" not in names and choices.random() < 0.6,
    )
    steps = max(choices.choice([2, 2, 3, 3, 4, 4, 5, 6, 9]) - len(names), 1)
    most_ops = choices.choice(MOST_OPS)
    for attempt in itertools.count():
        try:
            calls = _write_function(f"{seed}.{attempt}", rng, style, max(steps - attempt // 2, 1))
        except (ShapeError, BadIndexError):  # an open size may be too small for an op
            continue
        stages = []
        for name in names:
            stages.append(_transform(name, calls, rng))
            calls = stages[-1].after
        if (program := Program(style, stages, calls)).size <= most_ops:
            return program


def _write_function(seed, rng, style, steps):
    module = ir.Module()
    with module.function() as function:
        w = Writer(seed, style, function)
        w.values.append(w.input(w.shape(w.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4])), w.dtype()))
        grow(w, steps)
        if style.writes_parameters:
            _update_parameters(w)
        unused = [x for x in w.values if x.ref.first_use is None]
        function.returns(*unused[-3:], *w.sample(w.values, not unused or w.chance(0.3)))
    remove_dead(reversed(find_function(module.op).body.block.ops))

    def make_call(number, style):
        inputs = [x.make(rng, number, style) for x in (*w.arguments, *w.data)]
        return Call(module.op, inputs, {n: x.make(rng, 0, style) for n, x in w.parameters.items()})

    count = 2 if w.opened else 1
    calls = [make_call(at, replace(style, has_bad_indices=False)) for at in range(count)]
    for call in calls:
        call.interpret()
    return [make_call(0, style)] if style.has_bad_indices else calls


def _update_parameters(w):
    for op in [op for op in w.builder.block.ops if isinstance(op, ParameterOp) and w.chance(0.6)]:
        old = w.builder.value(op.results[0])
        new = w.like(old)
        if old.rank and old.shape[0] and w.chance(0.3):
            at = w.indices([w.size(9)], old.shape[0])
            new = w.op("core.scatter_set", old, w.op("core.gather", new, at), at)
        elif old.rank and w.chance(0.2):  # an element may not be overwritten as it is read
            new = w.op("core.flip", old, axes=(0,)).maximum(new)
        elif kind_of(old.dtype) != "b" and w.chance(0.8):
            new = old - new
        w.function.set_parameter(op.attrs["parameter_name"], new)


def transformed(module, pipeline, func):
    module = module.clone()
    run_passes(module, parse_pipeline(pipeline))
    return isolate(module, func)


def _transform(name, calls, rng):
    function = calls[0].function
    own, count = function.sym_name.data, len(function.args)
    if name == "vectorize":
        batched = tuple(at == 0 or rng.random() < 0.5 for at in range(len(calls[0].inputs)))
        size, axes = rng.choice([1, 2, 3]), ",".join("0" if flag else "none" for flag in batched)
        options = f"in-axes={axes} " * bool(axes) + f"size={size}" * (rng.random() < 0.5)
        if not batched:
            return Stage("none", calls, calls)
        module = transformed(calls[0].module, f"vectorize{{into=g{own} {options}}}", f"g{own}")
        after = [
            Call(
                module,
                [
                    _examples(rng, x, size) if flag else x
                    for x, flag in zip(call.inputs, batched, strict=True)
                ],
                call.parameters,
            )
            for call in calls
        ]
        return Stage(name, calls, after, batched)
    if name == "recompute":
        module = calls[0].module.clone()
        ops = find_function(module).body.block.ops
        values = [y for op in ops if getattr(op, "role", "") == "forward" for y in op.results]
        if not values:
            return Stage("none", calls, calls)
        set_name(values[rng.integers(len(values))], "kept")
        module = transformed(module, "recompute{checkpoints=kept}", own)
        return Stage(name, calls, [call.of(module) for call in calls])
    if name not in ("reverse", "forward"):
        module = transformed(calls[0].module, name, own)
        return Stage(name, calls, [call.of(module) for call in calls])
    module, after = (
        transformed(calls[0].module, f"autodiff{{mode={name} into=g{own}}}", f"g{own}"),
        [],
    )
    for call in calls:
        models = results_of(call.interpret()) if name == "reverse" else variables_of(call)
        seeds = [np.asarray(rng.normal(size=x.shape), x.dtype) for x in floats_of(models)]
        after.append(
            Call(module, [*call.inputs[:count], *seeds, *call.inputs[count:]], call.parameters)
        )
    return Stage(name, calls, after)


def _examples(rng, x, count):
    """Variants of an input that are as valid as it is."""
    if kind_of(x.dtype) == "f":
        return np.stack([x, *np.asarray(rng.normal(size=(count - 1, *x.shape)), x.dtype)])
    if not x.ndim and kind_of(x.dtype) != "b":
        return np.stack([x // (at + 1) for at in range(count)])
    return np.stack([rng.permutation(x.ravel()).reshape(x.shape) for _ in range(count)])


def floats_of(arrays):
    return [x for x in arrays if kind_of(x.dtype) == "f"]


def results_of(outputs):
    return [y for name, y in outputs.items() if name.startswith("result")]


def read_parameters(call):
    ops = call.function.body.block.ops
    return [op.attrs["parameter_name"] for op in ops if isinstance(op, ParameterOp)]


def variables_of(call):
    """The inputs and then the parameters, in the order in which `autodiff` takes their floats."""
    return [*call.inputs, *(call.parameters[name] for name in read_parameters(call))]
