"""`irgrad-run --bisect` and `--reduce`, on a compiler with a planted bug."""

import shlex
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from differential import build
from fuzz.planted import BUGS
from guard_pages import guard_buffers

from irgrad import ir
from irgrad.dialects.core.transcendental import ExpOp
from irgrad.dialects.extents import Extent
from irgrad_tools import run
from irgrad_tools.faults.reference import Call, Reference

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

MODEL = """\
func.func @f(%x: tensor<?x3xf32>, %rows: tensor<2x3xf32>) -> (tensor<?x3xf32>, tensor<3xf32>) {
  %w = builtin.parameter {parameter_name = "a w"} : tensor<3x3xf32>
  %h = core.matmul %x, %w : tensor<?x3xf32>
  %n = core.dim %x {axis = 0} : tensor<i64>
  %zeros = core.full %n {value = 0.0} : tensor<?x3xf32>
  %minus = core.subtract %zeros, %h : tensor<?x3xf32>
  %y = core.exp %minus : tensor<?x3xf32>
  %first = core.reduce_sum %y {axes = [0]} : tensor<3xf32>
  %last = core.scan %first, %rows {carried = 1, sliced = 1} : tensor<3xf32> {
  ^bb0(%state: tensor<3xf32>, %row: tensor<3xf32>):
    %flipped = core.flip %state {axes = [0]} : tensor<3xf32>
    %product = core.multiply %flipped, %row : tensor<3xf32>
    %next = core.tanh %product : tensor<3xf32>
    core.yield %next
  }
  func.return %y, %last : tensor<?x3xf32>, tensor<3xf32>
}
"""
INPUTS = "f.mlir -i 5x3=0.25 -i 2x3=[1,-2,3,2,1,0.5] --parameter 'a w=3x3=[1,2,3,4,5,6,7,8,9]'"


@pytest.fixture
def tool(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path / "cache"))  # keeps faulty code apart
    Path("f.mlir").write_text(MODEL)
    return lambda line: (run.main(shlex.split(line)), "".join(capfd.readouterr()))


@pytest.mark.parametrize(
    ("bug", "start"),
    [
        ("subtraction_folds_a_zero_on_its_left", "f.mlir:6:3: error: the pass specialize is at "),
        ("tanh_is_off_by_a_hundred_thousandth", "f.mlir:13:5: error: kernel"),
        ("loops_do_not_swap_their_state", "f.mlir:9:3: error: the memory plan, or the code "),
    ],
)
def test_the_culprit_is_named(tool, monkeypatch, bug, start):
    BUGS[bug](monkeypatch)
    status, printed = tool(f"{INPUTS} --bisect")
    assert status == 1
    assert printed.startswith(start)


def test_a_kernel_that_crashes_is_named(tool, monkeypatch):
    guard_buffers(monkeypatch)
    BUGS["vector_tails_take_a_lane_too_many"](monkeypatch)
    assert "is at fault: the process ends with SIGSEGV" in tool(f"{INPUTS} --bisect")[1]


def test_a_fault_that_needs_run_time_sizes_is_found(tool, monkeypatch):
    def fold(x):
        return x if isinstance(x.shape[0], Extent) else None

    monkeypatch.setattr(ExpOp, "fold", staticmethod(fold))
    expected = "f.mlir:7:3: error: with sizes left to run time, the pass specialize is at fault"
    assert tool(f"{INPUTS} --bisect")[1].startswith(expected)


@pytest.mark.parametrize(
    ("bug", "ops"),
    [
        ("subtraction_folds_a_zero_on_its_left", {"core.full", "core.subtract"}),
        ("tanh_is_off_by_a_hundred_thousandth", {"core.tanh"}),
    ],
)
def test_the_reduced_module_replays(tool, monkeypatch, bug, ops):
    with pytest.MonkeyPatch.context() as patch:
        BUGS[bug](patch)
        assert tool(f"{INPUTS} --reduce small")[0] == 1
        monkeypatch.chdir("small")
        left = {op.name for op in ir.load("reduced.mlir").op.walk() if op.name[:4] == "core"}
        assert left - {"core.dim"} == ops
        command = Path("reduced.mlir").read_text().splitlines()[0].removeprefix("// irgrad-run ")
        assert "is at fault" in tool(command)[1]
    monkeypatch.setenv("IRGRAD_CACHE_DIR", "fresh")
    assert tool(command)[0] == 0


def test_bfloat16_comes_back_from_a_file(tool):
    np.save("x.npy", x := np.array([1.5], ml_dtypes.bfloat16))
    Path("g.mlir").write_text(str(build(lambda x: x, x)))
    assert tool("g.mlir -i x.npy --interpret") == (0, "result 0: bfloat16[1] = [1.5]\n")


def judge(function, x, answer):
    call = Call(build(function, x).op, [x], {})
    return Reference(call).disagreement({"result 0": np.asarray(answer, x.dtype)})


def test_plain_arithmetic_must_be_exact():
    x = np.array([1, 0], "float32")
    assert judge(lambda x: x * 3, x, [3, 0]) is None
    assert "[0] is 3.0000002, not 3.0" in judge(lambda x: x * 3, x, [3.0000002, 0])
    assert "[1] is -0.0, not 0.0" in judge(lambda x: x * 3, x, [3, -0.0])


def test_a_sum_that_cancels_gets_room_for_that_alone():
    x = np.array([[1e6, 1, -1e6], [1e-6, 1e-6, 1e-6]], "float32")
    assert judge(lambda x: x.sum([1]), x, [1.1, 3e-6]) is None
    assert "[1] is" in judge(lambda x: x.sum([1]), x, [1, 3.01e-6])


def test_a_near_tie_may_go_either_way():
    def is_positive(x):
        return (x.sum([1]) > 0).astype(x.dtype)

    x = np.array([[1, 1e-9, -1], [1, 1, -1]], "float32")
    assert judge(is_positive, x, [0, 1]) is None
    assert "[1] is 0.0, not 1.0" in judge(is_positive, x, [1, 0])
