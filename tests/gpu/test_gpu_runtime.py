"""Steps on a GPU: state, bad indices, changing sizes, threads, and a driver that refuses."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from differential import assert_close, build
from native.test_driver import STATEFUL

from irgrad import ir
from irgrad.dialects.errors import BadIndexError, IRError
from irgrad.engine.compiler import CompiledFunction
from irgrad_runtime.cuda import driver, step
from irgrad_runtime.cuda.driver import DeviceError, DeviceMemoryError
from irgrad_runtime.cuda.memory import DeviceArray

X = np.arange(12, dtype="float32").reshape(3, 4)

UPDATE = """
func.func @step(%labels: tensor<40xi64>) -> tensor<40xf32> {
  %a = builtin.parameter {parameter_name = "a"} : tensor<8xf32>
  %b = builtin.parameter {parameter_name = "b"} : tensor<8xf32>
  %squared = core.multiply %a, %a : tensor<8xf32>
  %doubled = core.add %b, %b : tensor<8xf32>
  builtin.set_parameter %squared {parameter_name = "a"}
  builtin.set_parameter %doubled {parameter_name = "b"}
  %picked = core.gather %b, %labels : tensor<40xf32>
  func.return %picked : tensor<40xf32>
}
"""


def row_sums(target, **options):
    module = build(lambda x: x.sum([1]), X, open_axes=[(0, 0)])
    return CompiledFunction(module.op, target=target, **options)


@pytest.mark.parametrize("source", [STATEFUL, UPDATE], ids=["copied", "in place"])
@pytest.mark.parametrize("bad", [8, -1, 2**62])
def test_a_bad_index_names_its_line_and_writes_no_parameter(cuda, source, bad):
    module = ir.parse(source, "step.mlir")
    function = CompiledFunction(module.op, target=cuda)
    values = {"a": np.arange(8, dtype="float32"), "b": np.arange(10, 18, dtype="float32")}
    state = tuple(DeviceArray.copy_of(driver.get_device(0), x) for x in values.values())
    good = np.arange(40) % 8
    for _ in range(2):
        with pytest.raises(BadIndexError, match=f"step.mlir:9:.*index {bad} is out.*below 8"):
            function.run([np.append(good[1:], bad)], state)
        assert_close([x.read() for x in state], list(values.values()))
        assert_close(function.run([good], state), module.interpret(good, parameters=values))
        assert_close([x.read() for x in state], list(values.values()))


def test_new_sizes_compile_only_once_more(cuda, monkeypatch):
    monkeypatch.setattr(step, "MAX_GRAPHS", 3)
    function = row_sums(cuda)
    for rows in (3, 5, 700, 2, 5, 9, 11, 3000, 700, 3):
        x = np.resize(X, (rows, 4))
        assert_close(function([x]), [x.sum(1)])
    assert function.compilations == 2


@pytest.mark.parametrize("size", [0, 1, 5000, 300_001])
def test_feeds_may_be_strided_and_fetches_are_fresh(cuda, size):
    x = np.arange(2 * size, dtype="float32")[::-2]
    function = build(lambda x, y: [x, x + y], x, x).compile(target=cuda)
    first, second = function(x, x), function(-x, x)
    assert_close([*first, *second], [x, 2 * x, -x, 0 * x])


def test_threads_may_share_a_function(cuda):
    function = row_sums(cuda)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda n: function([X * n])[0], range(40)))
    assert_close(results, [(X * n).sum(1) for n in range(40)])


def test_a_call_after_ctrl_c_is_right(cuda, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    function = row_sums(cuda)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step.DeviceStep, "_await", interrupt)
        function([-X])
    assert_close(function([X]), [X.sum(1)])


def test_profile_times_each_kernel(cuda):
    values = dict.fromkeys("ab", np.arange(8, dtype="float32"))
    compiled = ir.parse(STATEFUL, "step.mlir").compile(target=cuda)
    times = compiled.profile(np.zeros(40, "int64"), parameters=values)
    assert len(times) > 1 and all(0 < each.seconds < 1 for each in times)
    np.testing.assert_array_equal(values["a"], np.arange(8))


def test_running_out_of_memory_raises_and_the_process_goes_on(cuda):
    def huge(x):
        wide = x.broadcast([2**20, 2**20])
        return x.emitter.call("core.concat", wide, wide, axis=0).sum([1])

    x = np.ones(1, "float32")
    with pytest.raises(DeviceMemoryError, match="GPU 0 is out of memory: it cannot allocate 8,"):
        build(huge, x).compile(target=cuda)(x)
    assert_close(row_sums(cuda)([X]), [X.sum(1)])


def test_a_wrong_device_number_raises(cuda):
    for number in (-1, 99):
        with pytest.raises(DeviceError, match=f"there is no GPU {number}: the driver finds"):
            row_sums(cuda, device=number)
    with pytest.raises(IRError, match="only a GPU has a device number"):
        row_sums("host", device=1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_told_why_it_cannot_go_on(cuda):
    function = row_sums(cuda)
    function([X])
    if (child := os.fork()) == 0:
        try:
            function([X])
        except DeviceError as error:
            os._exit(0 if "'spawn'" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_close(function([X]), [X.sum(1)])


def test_a_step_is_one_graph_launch(simulate):
    library, function = simulate(), row_sums("cuda")
    function([X])
    gc.collect()
    library.calls.clear()
    function([X])
    assert library.calls == ["cuCtxSetCurrent", "cuGraphLaunch", "cuCtxSetCurrent", "cuStreamQuery"]


def test_compiled_kernels_are_cached_and_their_memory_is_freed(simulate):
    library = simulate()
    for is_first in (True, False):
        library.calls.clear()
        row_sums("cuda")([X])
        gc.collect()
        assert ("cuLinkComplete" in library.calls) == is_first
        assert not library.buffers and len(library.objects) == 2  # the context and the stream


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"version": 11080}, "too old: it supports CUDA 11.8, and irgrad needs 12.3 or later"),
        ({"devices": 0}, "there is no GPU 0: the driver finds 0"),
        ({"capability": (6, 1)}, "GPU 0 has compute capability 6.1; irgrad needs 7.5"),
    ],
)
def test_an_unfit_machine_is_refused(simulate, options, message):
    simulate(**options)
    with pytest.raises(DeviceError, match=message):
        row_sums("cuda")


def test_no_driver(monkeypatch):
    monkeypatch.setattr(driver, "LIBRARY", "libno-such-driver.so")
    monkeypatch.setattr(driver, "get_driver", driver.Driver)
    with pytest.raises(DeviceError, match="there is no NVIDIA driver"):
        row_sums("cuda")
    assert driver.count_devices() == 0


def test_an_older_gpu_gets_code_of_its_own(simulate):
    library = simulate(capability=(8, 6))
    assert_close(row_sums("cuda")([X]), [X.sum(1)])
    assert library.edges == {None}
