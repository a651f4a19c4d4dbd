import numpy as np
import pytest

import irgrad as paddle
from irgrad import static


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def place(request):
    """The device that every executor in these tests runs on."""
    return paddle.CUDAPlace(0) if request.param == "gpu" else paddle.CPUPlace()


@pytest.fixture(autouse=True)
def fresh_programs():
    """Static mode, with new default programs, names, scope and random state."""
    paddle.enable_static()
    paddle.seed(0)
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
    ):
        yield
    paddle.disable_static()


@pytest.fixture
def main(fresh_programs):
    return static.default_main_program()


@pytest.fixture
def exe(place):
    return static.Executor(place)


@pytest.fixture
def compilations(main):
    """Counts the versions of the main program that have been compiled."""
    return lambda: sum(plan.run_by_name.compilations for plan in main.recorder.plans.values())


@pytest.fixture
def start(exe):
    """Runs the startup program."""
    return lambda: exe.run(static.default_startup_program())


@pytest.fixture
def stored():
    """Reads a tensor's value from the global scope."""
    return lambda tensor: np.array(static.global_scope().find_var(tensor.name).get_tensor())


@pytest.fixture
def parameter():
    """Creates a parameter that starts at the given values."""

    def create(values, name=None, **options):
        array = np.asarray(values)
        attr = paddle.ParamAttr(name, paddle.nn.initializer.Assign(array), **options)
        return paddle.create_parameter(array.shape, array.dtype, attr=attr)

    return create


@pytest.fixture(params=["fixed", "open"])
def check(request, exe, start):
    """Compares a function of fed arrays with an expected array, in shape, dtype and values.

    It does so with every size declared, and again with the first axis of each input left open.
    """

    def compare(function, expected, *arrays):
        feed = {f"input{at}": np.asarray(array) for at, array in enumerate(arrays)}
        is_open = request.param == "open"
        inputs = [
            static.data(name, [None, *x.shape[1:]] if is_open and x.ndim else x.shape, x.dtype)
            for name, x in feed.items()
        ]
        result = function(*inputs)
        start()
        (got,) = exe.run(feed=feed, fetch_list=[result])
        assert all(
            declared in (size, -1) for declared, size in zip(result.shape, got.shape, strict=True)
        )
        assert is_open or -1 not in result.shape
        assert result.dtype == got.dtype
        if got.dtype.kind == "f":
            tolerance = 1e-5 if got.dtype == np.float32 else 1e-9
            np.testing.assert_allclose(got, expected, tolerance, tolerance / 10, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)

    return compare


@pytest.fixture
def in_float64():
    """Layers create float64 parameters."""
    paddle.set_default_dtype("float64")
    yield
    paddle.set_default_dtype("float32")
