"""Products on tensor cores. Small integers are exact in every type, so results must be equal."""

import numpy as np
import pytest
from differential import build
from gpu.test_gpu_numerics import sampled
from op_cases import apply

import irgrad as paddle
from irgrad.passes.schedule import panels

DTYPES = {"f16": "float16", "bf16": "bfloat16", "tf32": "float32"}


def integers(dtype, *shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def check_on_cores(module, arrays, cores):
    assert f'cores = "{cores}"' in str(module.apply("lower{target=cuda-tf32}"))
    got = module.compile(target="cuda-tf32")(*arrays)
    for result, expected in zip(got, module.interpret(*arrays), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


@sampled("panel", [p for cores in DTYPES for p in panels.list_panels(4, cores)], 17)
def test_each_panel(panel, cuda, monkeypatch, tmp_path):
    """Each factor is read both along its terms and across them."""
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(panels, "best_panel", lambda *_: (0.0, panel))
    rows, length, columns = panel.rows + 4, panel.depth + 4, panel.columns - 1
    shapes = (rows, length), (length, columns), (length, rows), (columns, length)
    arrays = [integers(DTYPES[panel.cores], *shape) for shape in shapes]
    check_on_cores(build(lambda a, b, c, d: [a @ b, c.mT @ d.mT], *arrays), arrays, panel.cores)


@sampled("cores", DTYPES, 2)
def test_a_convolution_and_its_gradients(cores, cuda):
    shapes = (2, 4, 6, 5), (6, 4, 3, 3), (2, 6, 3, 5)
    arrays = [integers(DTYPES[cores], *shape) for shape in shapes]
    geometry = {"stride": (2, 1), "dilation": (1, 1), "low": (1, 1), "high": (1, 1)}
    module = build(lambda x, w: apply("core.conv", x, w, **geometry), *arrays[:2])
    check_on_cores(module.apply("autodiff,inline{func=f_grad}"), arrays, cores)


def test_sizes_that_vary(cuda):
    a, b = integers("bfloat16", 2, 9, 21), integers("bfloat16", 2, 21, 10)
    module = build(lambda a, b: a @ b, a, b, open_axes=[(0, 1), (0, 2), (1, 1)])
    check_on_cores(module.apply("decompose,specialize{sizes=9,21,21 symbolic}"), [a, b], "bf16")


def test_tf32_is_used_only_while_it_is_allowed(cuda):
    x = np.diag(np.float32([1 + 2**-12, 1 + 3 * 2**-12, 1 + 2**-11, 1]))
    identity = np.eye(4, dtype="float32")
    function = build(lambda a, b: a @ b, x, x).compile(target=cuda)
    assert paddle.get_flags("FLAGS_allow_tf32") == {"FLAGS_allow_tf32": False}
    np.testing.assert_array_equal(function(x, identity)[0], x)
    paddle.set_flags({"FLAGS_allow_tf32": True})
    try:
        assert function(x, identity)[0].diagonal().tolist() == [1, 1 + 2**-10, 1 + 2**-10, 1]
    finally:
        paddle.set_flags({"FLAGS_allow_tf32": False})
    np.testing.assert_array_equal(function(x, identity)[0], x)


@pytest.mark.parametrize("capability", [(7, 5), (8, 6)], ids=str)
def test_older_gpus(simulate, capability):
    simulate(capability=capability)
    x = integers("bfloat16", 9, 9)
    (got,) = build(lambda a: a @ a, x).compile(target="cuda-tf32")(x)
    np.testing.assert_array_equal(got.astype(int), x.astype(int) @ x.astype(int))
