"""Compares compiled code, and the module after each pass, with the interpreter."""

from unittest import mock

import numpy as np
import pytest

from irgrad import ir
from irgrad.dialects.specs import kind_of, spec_of, widened
from irgrad.engine import compiler
from irgrad.engine.pipelines import Lower
from irgrad.passes.targets import find_target, runs_here

# Of the largest element of a result: a few hundred roundings.
TOLERANCE = {np.dtype("float32"): 3e-5, np.dtype("float64"): 1e-12}
# Two float32 results that nearly agree may round to neighbouring halves.
TOLERANCE |= {np.dtype("float16"): 2**-10, np.dtype("bfloat16"): 2**-7}


def cpu_targets(*names):
    """Parameters for a test, each skipped where this machine cannot run it."""
    reason = "this machine lacks the instructions"
    return [
        pytest.param(
            name, marks=pytest.mark.skipif(not runs_here(find_target(name)), reason=reason)
        )
        for name in names
    ]


def build(function, *arrays, open_axes=()):
    """A module whose `f` applies `function`. `open_axes` holds pairs of an input and its axis."""
    module = ir.Module()
    with module.function("f") as f:
        arguments = [
            f.argument(
                [None if (at, axis) in open_axes else size for axis, size in enumerate(x.shape)],
                x.dtype,
            )
            for at, x in enumerate(arrays)
        ]
        results = function(*arguments)
        f.returns(*results if isinstance(results, list | tuple) else [results])
    return module


def with_gradient(module, arrays):
    """The module's `f_grad` alone, and inputs for it, with random seeds."""
    rng = np.random.default_rng(1)
    seeds = [
        rng.normal(size=y.shape).astype(y.dtype)
        for y in module.interpret(*arrays)
        if kind_of(y.dtype) == "f"
    ]
    return module.apply("autodiff,inline{func=f_grad}"), [*arrays, *seeds]


def assert_close(got, expected, what=""):
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected], what
    for position, (x, y) in enumerate(zip(got, expected, strict=True)):
        message = f"{what}: result {position}"
        if kind_of(y.dtype) == "f":
            tolerance, x, y = TOLERANCE[y.dtype], *(a.astype(widened(a.dtype)) for a in (x, y))
            scale = np.abs(y[np.isfinite(y)]).max(initial=0.1)
            np.testing.assert_allclose(x, y, 0, tolerance * scale, err_msg=message)
        else:
            np.testing.assert_array_equal(x, y, message)


def open_sizes(module, arrays):
    (function,) = module.op.ops
    shapes = [spec_of(argument.type).shape for argument in function.args]
    pairs = [
        pair
        for shape, x in zip(shapes, arrays, strict=True)
        for pair in zip(shape, x.shape, strict=True)
    ]
    return ",".join(str(actual) for size, actual in pairs if not isinstance(size, int))


def symbolic(module, arrays):
    """The module with run-time extents for its open sizes, and no way back to constants."""
    sizes = open_sizes(module, arrays)
    return module.apply(f"decompose,specialize{{sizes={sizes} symbolic}}") if sizes else module


def check_compiled(module, arrays, target="host"):
    expected = module.interpret(*arrays)
    with mock.patch.object(compiler, "interpret", side_effect=AssertionError("not run natively")):
        assert_close(module.compile(target=target)(*arrays), expected, target)


def check_each_pass(module, arrays):
    """After each pass, the module must print, read back the same, and mean the same."""
    expected, text = module.interpret(*arrays), None
    for step in Lower().passes():
        if text == (text := str(module.apply([step]))):
            continue
        module = ir.parse(text)
        assert str(module) == text, step.name
        assert_close(module.interpret(*arrays), expected, step.name)
