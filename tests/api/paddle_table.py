"""Checks a table of API calls against NumPy, finite differences, the interpreter and Paddle.

A row is an expression, so that Paddle can evaluate the same text in another process. It may use
`paddle`, `nn`, `F`, `np`, `filled` and the names of the table's inputs. A test file needs only:

    TABLE = Table({"x": rng.normal(size=(3, 4))}, [Row("paddle.exp(x)", "np.exp(x)")])
    test_row, test_row_as_in_paddle = TABLE.tests()

The comparison with Paddle runs if it is installed, or if `IRGRAD_PADDLE_PYTHON` names a Python that
has it. That Python runs this file as a script, and needs neither irgrad nor pytest.
"""

import importlib.util
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

STEP = 1e-6
TOLERANCES = {"float64": 1e-9, "float32": 2e-5, "float16": 2e-3}
DIFFERENCE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Row:
    call: str
    """It gives a tensor, or nested lists of them."""
    expected: str | None = None
    """The same in terms of arrays, with `np` and the table's `helpers`."""
    order: int = 2
    """How many derivatives by the float64 inputs are compared with finite differences."""
    differs: str | None = None
    """Why Paddle is not compared at all."""
    gradient_differs: str | None = None
    """Why Paddle's gradient is not compared."""
    in_float32: str | None = None
    """Why Paddle is compared in float32 alone."""
    open: bool = True
    """Whether the compiled program leaves the first axis of each input open."""
    static: bool = True
    """Whether the call can be part of a static program."""


def pattern(shape, phase=0):
    """Numbers without structure, which every process agrees on."""
    return np.cos(np.arange(int(np.prod(shape))) * 1.7 + phase).reshape(shape)


def filled(layer):
    """Gives a layer's parameters the same values in every framework."""
    for at, weights in enumerate(layer.parameters()):
        weights.set_value((pattern(weights.shape, at) * 0.5).astype(_dtype_name(weights)))
    return layer


def _dtype_name(tensor):
    return str(tensor.dtype).rpartition(".")[2].lower()


def _flattened(result):
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _flattened(item)]
    return [] if result is None else [result]


def _evaluate(paddle, call, tensors):
    scope = {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional, "np": np}
    return _flattened(eval(call, scope | {"filled": filled} | tensors))


def _weighted_sum(paddle, tensors, shapes, phase=0):
    """One number that depends on every element of the float tensors, or None."""
    terms = [
        (x * paddle.to_tensor(pattern(shape, phase + at).astype(_dtype_name(x)))).sum()
        for at, (x, shape) in enumerate(zip(tensors, shapes, strict=True))
        if x is not None and "float" in _dtype_name(x) and not x.stop_gradient
    ]
    return sum((term.astype("float64") for term in terms[1:]), terms[0]) if terms else None


def _arrays(gradients, sources):
    pairs = zip(gradients, sources, strict=True)
    return [np.zeros(x.shape, _dtype_name(x)) if g is None else g.numpy() for g, x in pairs]


def run_eagerly(paddle, call, inputs, dtype, order):
    """The results, then the gradients of their weighted sum, then those of theirs, and so on."""
    paddle.set_default_dtype(dtype)
    tensors, sources = {}, []
    for name, array in inputs.items():
        if is_source := array.dtype == np.float64:
            array = array.astype(dtype)
        tensors[name] = paddle.to_tensor(array, stop_gradient=not (is_source and order))
        sources += [tensors[name]] * is_source
    level = _evaluate(paddle, call, tensors)
    levels = [[y.numpy() for y in level]]
    for done in range(order):
        total = _weighted_sum(paddle, level, [y.shape for y in levels[-1]], done)
        level = [None] * len(sources)
        if total is not None and sources:
            level = paddle.grad([total], sources, create_graph=done + 1 < order, allow_unused=True)
        levels.append(_arrays(level, sources))
    return levels


def _compiled(paddle, row, inputs, shapes):
    """A function from inputs to the results and the gradients, which runs a static program."""
    paddle.enable_static()
    tensors = {}
    for name, x in inputs.items():
        shape = [None, *x.shape[1:]] if row.open and x.ndim else x.shape
        tensors[name] = paddle.static.data(name, shape, x.dtype)
        tensors[name].stop_gradient = x.dtype != np.float64
    sources = [x for x in tensors.values() if not x.stop_gradient] if row.order else []
    results = _evaluate(paddle, row.call, tensors)
    total = _weighted_sum(paddle, results, shapes) if sources else None
    found = [None] * len(sources) if total is None else paddle.static.gradients([total], sources)
    gradients = [
        paddle.zeros_like(x) if g is None else g for g, x in zip(found, sources, strict=True)
    ]
    executor = paddle.static.Executor()
    executor.run(paddle.static.default_startup_program())

    def run(feed):
        fetched = executor.run(feed=feed, fetch_list=[*results, *gradients])
        return [fetched[: len(results)], fetched[len(results) :]]

    return run


def assert_same(got, expected, what, dtypes=True):
    assert len(got) == len(expected), f"the count of {what}"
    for at, (mine, theirs) in enumerate(zip(got, map(np.asarray, expected), strict=True)):
        place = f"{what}, number {at}"
        assert mine.shape == theirs.shape, place
        assert mine.dtype == theirs.dtype or not dtypes, place
        if tolerance := TOLERANCES.get(mine.dtype.name):
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(mine, theirs, tolerance, tolerance * scale / 10, True, place)
        else:
            np.testing.assert_array_equal(mine, theirs, place)


def _assert_slopes(run, inputs, levels):
    """Each level of gradients must predict how the level before it changes along a direction."""
    rng = np.random.default_rng(0)
    moves = {name: rng.normal(size=x.shape) for name, x in inputs.items() if x.dtype == np.float64}
    ahead, behind = (
        run(inputs | {name: np.asarray(inputs[name] + step * moves[name]) for name in moves})
        for step in (STEP, -STEP)
    )
    for done, gradients in enumerate(levels[1:]):
        measured = sum(
            ((high - low) * pattern(high.shape, done + at)).sum() / (2 * STEP)
            for at, (high, low) in enumerate(zip(ahead[done], behind[done], strict=True))
            if high.dtype.kind == "f"
        )
        claimed = sum((g * move).sum() for g, move in zip(gradients, moves.values(), strict=True))
        tolerance, place = DIFFERENCE_TOLERANCE, f"derivative {done + 1}"
        np.testing.assert_allclose(claimed, measured, tolerance, tolerance, False, place)


class Table:
    """Rows, the arrays that they name, and what else their `expected` may use."""

    def __init__(self, inputs, rows, helpers=None):
        self.inputs = {name: np.asarray(array) for name, array in inputs.items()}
        self.rows, self.helpers = rows, {"np": np} | (helpers or {})

    def _inputs_of(self, row):
        code = compile(row.call, "<row>", "eval")
        inner = [each for each in code.co_consts if hasattr(each, "co_names")]
        names = {name for each in (code, *inner) for name in each.co_names}
        return {name: array for name, array in self.inputs.items() if name in names}

    def check(self, paddle, row):
        inputs = self._inputs_of(row)
        levels = run_eagerly(paddle, row.call, inputs, "float64", row.order)
        if row.expected is not None:
            with np.errstate(all="ignore"):
                expected = _flattened(eval(row.expected, self.helpers | self.inputs))
            assert_same(levels[0], expected, "the results against NumPy", dtypes=False)
        if row.static:
            run = _compiled(paddle, row, inputs, [y.shape for y in levels[0]])
            for compiled, interpreted in zip(run(inputs), levels, strict=False):
                assert_same(compiled, interpreted, "compiled against interpreted")
        else:

            def run(feed):
                return run_eagerly(paddle, row.call, feed, "float64", max(row.order - 1, 0))

        if row.order:
            _assert_slopes(run, inputs, levels)

    def _requests(self, row):
        order = 0 if row.gradient_differs else min(row.order, 1)
        dtypes = ["float32"] if row.in_float32 else ["float64", "float32"]
        return [(row.call, self._inputs_of(row), dtype, order) for dtype in dtypes]

    @cached_property
    def _paddles_answers(self):
        requests = {row.call: self._requests(row) for row in self.rows if not row.differs}
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "exchange")).write_bytes(pickle.dumps(requests))
            subprocess.run([python_with_paddle(), __file__, path], check=True)
            return pickle.loads(path.read_bytes())

    def compare_with_paddle(self, paddle, row):
        for request, theirs in zip(
            self._requests(row), self._paddles_answers[row.call], strict=True
        ):
            assert not isinstance(theirs, str), f"Paddle raises in {request[2]}: {theirs}"
            levels = zip(run_eagerly(paddle, *request), theirs, strict=True)
            for (mine, expected), what in zip(levels, ("results", "gradients"), strict=False):
                assert_same(mine, expected, f"the {what} against Paddle in {request[2]}")

    def tests(self):
        """The two test functions, each with a case for each row."""
        import pytest

        import irgrad

        def for_each(rows, check):
            @pytest.mark.parametrize("row", rows, ids=lambda row: row.call)
            def test(row):
                irgrad.disable_static()
                try:
                    check(irgrad, row)
                finally:
                    irgrad.set_default_dtype("float32")

            return test

        needs_paddle = pytest.mark.skipif(not python_with_paddle(), reason="needs Paddle")
        compared = [row for row in self.rows if not row.differs]
        return (
            for_each(self.rows, self.check),
            needs_paddle(for_each(compared, self.compare_with_paddle)),
        )


def python_with_paddle():
    installed = importlib.util.find_spec("paddle") and sys.executable
    return os.environ.get("IRGRAD_PADDLE_PYTHON", installed)


def _run_in_paddle(request):
    return run_eagerly(sys.modules["paddle"], *request)


def _answer(request):
    """In a fork, since some calls crash Paddle. An error fails that row's test alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
        outcome = fork.submit(_run_in_paddle, request)
        return repr(outcome.exception()) if outcome.exception() else outcome.result()


def _answer_in_paddle(path):
    importlib.import_module("paddle")
    requests = pickle.loads(path.read_bytes())
    answers = {call: list(map(_answer, asked)) for call, asked in requests.items()}
    path.write_bytes(pickle.dumps(answers))


if __name__ == "__main__":
    _answer_in_paddle(Path(sys.argv[1]))
