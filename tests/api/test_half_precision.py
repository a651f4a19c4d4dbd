"""float16 and bfloat16 through the public API."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import irgrad as paddle
from irgrad import static
from irgrad.nn import functional as F


@pytest.fixture(params=[paddle.float16, paddle.bfloat16], ids=str)
def half(request):
    return request.param


def test_promotion(half):
    x = static.data("x", [2], half)
    assert (x * 0.5).dtype == (x + 1).dtype == (x + half.type(1)).dtype == half
    assert (x + x.astype("float32")).dtype == paddle.float32
    assert (x.astype("float16") + x.astype("bfloat16")).dtype == paddle.float32


def test_a_model_trains_and_is_saved(half, exe, start, parameter, stored, main, tmp_path):
    x, w = static.data("x", [None, 2], half), parameter(np.ones((2, 1), half), "w")
    y = x @ w
    inference = main.clone(for_test=True)
    paddle.optimizer.SGD(0.25).minimize(y.sum())
    start()
    exe.run(feed={"x": [[1.0, 2.0]]}, fetch_list=[y])
    assert stored(w).dtype == half and stored(w).tolist() == [[0.75], [0.5]]
    static.save_inference_model(str(tmp_path / "m"), [x], [y], exe, program=inference)
    with static.scope_guard(static.Scope()):
        program, _, fetches = static.load_inference_model(str(tmp_path / "m"), exe)
        (got,) = exe.run(program, {"x": np.array([[4, 2]], half)}, fetches)
    assert got.dtype == half and got.tolist() == [[4.0]]


def test_statistics_of_many_large_elements_do_not_overflow(half, exe):
    values = np.tile([200.0, -600.0], 40_000)
    x = static.data("x", values.shape, half)
    fetches = [x.mean(), (x / 4).var(), F.layer_norm(x, x.shape), F.rms_norm(x, x.shape)]
    expected = [-200, 10_000, (values + 200) / 400, values / np.sqrt(200_000)]
    for got, exact in zip(
        exe.run(feed={"x": values.astype(half)}, fetch_list=fetches), expected, strict=True
    ):
        assert got.dtype == half
        assert_allclose(got.astype(float), exact, rtol=2**-8)


def test_random_numbers(half, exe):
    fetches = [paddle.rand([50_000], half), paddle.randn([50_000], half)]
    unit, normal = (x.astype(float) for x in exe.run(fetch_list=fetches))
    assert_array_equal((unit >= 0) & (unit < 1), True)
    assert_allclose([unit.mean(), normal.std()], [0.5, 1], atol=0.015)
    assert abs(normal).max() > 3.5
