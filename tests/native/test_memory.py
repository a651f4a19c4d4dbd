"""Tensors past 32-bit counts, memory that cannot be had, and the guard pages themselves."""

import numpy as np
import pytest
from differential import build, cpu_targets, symbolic
from guard_pages import guard_buffers

import irgrad as paddle
from irgrad.codegen.cpu.vectors import VectorWriter
from irgrad.dialects.control import loop
from irgrad_tools.faults.isolation import Crash, in_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
HUGE = 2**25
"""No process can address its square, however freely the system promises memory."""


@pytest.mark.parametrize("open_axes", [[], [(0, 0)]], ids=["constant", "open"])
def test_places_past_32_bits(open_axes):
    def read(x, at):
        last = (x > 4).where(x.positions(0), 0).max()
        return (
            x.emitter.call("core.gather", x, at),
            x.slice((2**31 - 1,), (3,), (38,)),
            x.sum(),
            last,
        )

    x, at = np.zeros(2**31 + 77, "int8"), np.array([2**31, 2**31 + 76])  # its pages stay empty
    x[[2**31 - 1, 2**31, 2**31 + 37, 2**31 + 75, 2**31 + 76]] = 1, 2, 3, 4, 5
    module = symbolic(build(read, x, at, open_axes=open_axes), [x, at])
    assert [y.tolist() for y in module.compile()(x, at)] == [[2, 5], [1, 3, 4], 15, 2**31 + 76]


def _running_sums_of_a_table(x):
    table = x.broadcast([x.size(0), x.size(0)])
    return x.emitter.call("core.cumsum", table + table.positions(0, x.dtype)).mT.max([0])


def _stacked_states(x):
    return loop(x.emitter, lambda state, _: [state + 1, state], [x], [x])[1].max([0])


@pytest.mark.parametrize("function", [_running_sums_of_a_table, _stacked_states])
def test_a_step_that_finds_no_memory_raises_and_works_again(function):
    small = np.arange(3, dtype="int8")
    module = build(function, small, open_axes=[(0, 0)])
    compiled = module.compile()
    with pytest.raises(MemoryError, match="Unable to allocate"):
        compiled(np.zeros(HUGE, "int8"))
    np.testing.assert_array_equal(compiled(small), module.interpret(small))


def test_a_size_past_64_bits_is_refused():
    compiled = build(lambda x: x.broadcast([x.size(0)] * 3), np.zeros(1), open_axes=[(0, 0)])
    with pytest.raises(MemoryError, match=r"would need 3.02e\+23 bytes"):
        symbolic(compiled, [np.zeros(2)]).compile()(np.zeros(HUGE))


def test_an_eager_call_that_finds_no_memory_names_its_line():
    for _ in range(3):  # interpreted, and then compiled
        with pytest.raises(MemoryError, match=r"test_memory.py:\d+:\d+: Unable to allocate"):
            paddle.ones([HUGE, HUGE]).numpy()


@pytest.mark.parametrize("target", cpu_targets("avx512", "avx2", "sse2", "neon"))
@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_a_float_that_an_integer_cannot_hold_is_still_checked_as_an_index(dtype, target):
    def look_up(x, table):
        at = x.astype(np.dtype(dtype))
        return x.emitter.call("core.gather", table, at % 3), at // at.maximum(1) * 0

    x, table = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 2]), np.full(3, 7)
    found, zeros = build(look_up, x, table).compile(target=target)(x, table)
    assert (found.tolist(), zeros.tolist()) == ([7] * 6, [0] * 6)


def test_guard_pages_stop_a_stray_vector(monkeypatch):
    def run():
        x = np.ones(37, "float32")
        yield build(lambda x: x + x, x).compile()(x)[0].sum()

    guard_buffers(monkeypatch)
    assert list(in_child(run)) == [74]
    monkeypatch.setattr(VectorWriter, "lanes_below", lambda *_: None)
    with pytest.raises(Crash, match="SIGSEGV|SIGBUS"):
        list(in_child(run))
