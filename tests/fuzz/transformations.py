"""Checks `autodiff` against finite differences, and `vectorize` against a loop."""

import numpy as np

from irgrad.dialects.specs import kind_of
from irgrad_tools.faults.reference import Call, Reference

from .programs import floats_of, read_parameters, results_of, transformed, variables_of

STEP = 1e-5


def check_stage(trial, stage, style):
    trial.doing = f"checking {stage.name}"
    before, after = stage.before[0], stage.after[0]
    if stage.name == "vectorize":
        trial.require("vectorize against a loop", _check_examples(before, after, stage.batched))
    elif stage.name == "recompute":
        trial.require("recompute", Reference(before).disagreement(after.interpret()))
    elif stage.name in ("reverse", "forward") and style.is_smooth:
        with np.errstate(all="ignore"):
            _check_derivatives(trial, stage.name, before, after)


def _check_examples(before, after, batched):
    outputs = after.interpret()
    for at in range(len(after.inputs[0])):
        inputs = [x[at, ...] if flag else x for x, flag in zip(after.inputs, batched, strict=True)]
        example = {n: y[at, ...] if n.startswith("result") else y for n, y in outputs.items()}
        if fault := Reference(Call(before.module, inputs, before.parameters)).disagreement(example):
            return f"example {at}: {fault}"
    return None


def _moved(call, directions, distance):
    pending = iter(directions)
    values = [
        np.asarray(x + distance * next(pending)) if kind_of(x.dtype) == "f" else x
        for x in variables_of(call)
    ]
    count = len(call.inputs)
    moved = dict(zip(read_parameters(call), values[count:], strict=True))
    return Call(call.module, values[:count], {**call.parameters, **moved})


def _check_derivatives(trial, mode, before, after):
    """Tangents must match the differences, and gradients must be their transposes."""
    count, rng = len(before.function.args), np.random.default_rng(trial.seed)
    seeds = after.inputs[count : len(after.function.args)]
    directions, forward = seeds, after
    if mode == "reverse":
        directions = [np.asarray(rng.normal(size=x.shape)) for x in floats_of(variables_of(before))]
        module = transformed(before.module, "autodiff{mode=forward into=tangent}", "tangent")
        inputs = [*before.inputs[:count], *directions, *before.inputs[count:]]
        forward = Call(module, inputs, before.parameters)
    centre = Reference(before, reorders=True)
    own = len(results_of(centre.outputs))
    tangents = results_of(forward.interpret())[own:]
    trial.require("finite differences", _check_differences(centre, directions, tangents))
    if mode == "reverse":
        gradients = results_of(after.interpret())[own:]
        left = [a * b for a, b in zip(seeds, tangents, strict=True)]
        right = [a * b for a, b in zip(gradients, directions, strict=True)]
        size, gap = (
            sum(abs(x).sum() for x in left + right),
            sum(map(np.sum, left)) - sum(map(np.sum, right)),
        )
        is_wrong = abs(gap) > 1e-7 * (size + 1)
        if is_wrong:  # terms may have cancelled on the way
            spreads = (Reference(x, reorders=True).sample(8) for x in (forward, after))
            is_wrong = abs(gap) > 100 * sum(y.sum() for x in spreads for y in results_of(x))
        trial.require("reverse against forward", is_wrong and f"the products differ by {gap}")


def _check_differences(centre, directions, tangents):
    """The disagreement of four one-sided slopes bounds their error, at a kink or a jump too."""
    names = [n for n, y in centre.outputs.items() if n.startswith("result") and floats_of([y])]
    distances = STEP * np.array([-1, 1, -0.37, 0.37])
    nearby = [_moved(centre.call, directions, distance).interpret() for distance in distances]
    for name, tangent in zip(names, tangents, strict=True):
        y = centre.outputs[name]
        if any(outputs[name].shape != y.shape for outputs in nearby):
            continue
        slopes = np.array(
            [(near[name] - y) / by for near, by in zip(nearby, distances, strict=True)]
        )
        excess = abs(tangent - slopes.mean(0)) - 4 * np.ptp(slopes, axis=0) - 1e-7 * (1 + abs(y))
        if (excess > 0).any() and (excess > 40 * centre.sample(8)[name] / STEP).any():
            at = np.unravel_index(np.nanargmax(excess), y.shape)
            return f"{name} has the tangent {tangent[at]}, but the slope {slopes.mean(0)[at]}"
    return None
