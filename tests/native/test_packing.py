"""Packed copies of weights give the right values, and never outlive or lag behind the weights."""

import gc

import numpy as np
import pytest
from differential import cpu_targets

import irgrad as paddle
from irgrad import ir, nn, static
from irgrad.engine import packing
from irgrad.engine.compiler import CompiledFunction
from irgrad.engine.interpreter import interpret

random = np.random.default_rng(0)
CONVOLUTION = {"low": (1, 1), "high": (1, 1), "dilation": (1, 1)}


def normal(*shape):
    return random.standard_normal(shape, "float32")


def conv(x, w, stride=1, groups=1):
    return x.emitter.call("core.conv", x, w, stride=(stride,) * 2, groups=groups, **CONVOLUTION)


def in_bfloat16(x, w):
    half = np.dtype("bfloat16")
    return (x.astype(half) @ w.astype(half)).astype(x.dtype)


CASES = {
    "dense": (lambda x, w: (x @ w).tanh(), (128,), (128, 256)),
    "long sum": (lambda x, w: x @ w, (2100,), (2100, 128)),
    "transposed": (lambda x, w: x @ (w * 2).mT, (128,), (192, 128)),
    "used twice": (lambda x, w: (x @ w).tanh() @ w + (x @ w.mT), (192,), (192, 192)),
    "a slice": (lambda x, w: x @ w.slice((0, 64), (128, 128)).exp(), (128,), (128, 256)),
    "bfloat16": (in_bfloat16, (256,), (256, 256)),
    "strided": (lambda x, w: conv(x, w, 2), (24, 9, 9), (128, 24, 3, 3)),
    "grouped": (lambda x, w: conv(x, w, 2, 2), (32, 5, 5), (256, 16, 3, 3)),
    "winograd": (conv, (48, 16, 16), (64, 48, 3, 3)),
}


@pytest.fixture
def packs(monkeypatch):
    """A list that grows by one for each array that is packed."""
    made, allocate = [], packing.aligned_empty
    monkeypatch.setattr(packing, "aligned_empty", lambda *spec: made.append(0) or allocate(*spec))
    return made


@pytest.mark.parametrize("target", cpu_targets("host", "avx2"))
@pytest.mark.parametrize("case", CASES)
def test_values_equal_the_interpreters(case, target, packs):
    body, row, shape = CASES[case]
    module, w = ir.Module(), normal(*shape) / 16
    with module.function("f") as f:
        f.returns(body(f.argument([None, *row]), f.parameter("w", shape)))
    function = CompiledFunction(module.op, target=target, packs=True)
    for rows in (70, 1, 7):
        (want,) = interpret(module.op, [x := normal(rows, *row)], {"w": w})
        tolerance = (2**-7 if case == "bfloat16" else 3e-5) * np.abs(want).max()
        np.testing.assert_allclose(function.run([x], (w,))[0], want, atol=tolerance)
    assert packs


def test_a_program_sees_each_change_of_its_weights(packs):
    paddle.enable_static()
    main, startup, scope = static.Program(), static.Program(), static.Scope()
    with static.program_guard(main, startup):
        layer = nn.Linear(128, 256, bias_attr=False)
        y = layer(static.data("x", [4, 128]))
        test = main.clone(for_test=True)
        paddle.optimizer.SGD(1.0).minimize(y.sum())
    paddle.disable_static()
    executor, feed = static.Executor(), {"x": normal(4, 128)}
    weight = scope.var(layer.weight.name)
    changes = [
        lambda: executor.run(startup, scope=scope),
        lambda: executor.run(main, feed, scope=scope),
        lambda: weight.set(normal(128, 256)),
        lambda: executor.run(startup, scope=scope),
    ]
    for number, change in enumerate(changes):
        change()
        for _ in range(3):
            (got,) = executor.run(test, feed, [y], scope=scope)
            np.testing.assert_allclose(got, feed["x"] @ np.array(weight), atol=1e-3)
        assert len(packs) == number + 1


def test_eager_inference_sees_each_change_and_frees_its_copies(packs):
    paddle.disable_static()
    gc.collect()
    before, x = set(packing.versions), normal(4, 128)
    layer = nn.Linear(128, 256, bias_attr=False)
    optimizer = paddle.optimizer.SGD(0.1, layer.parameters())
    for turn in range(5):
        with paddle.no_grad():
            for _ in range(4):
                got = layer(paddle.to_tensor(x)).numpy()
                np.testing.assert_allclose(got, x @ layer.weight.numpy(), atol=1e-3)
        assert len(packs) == turn + 1
        layer(paddle.to_tensor(x)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        layer.weight.numpy()
    del layer, optimizer
    gc.collect()
    assert set(packing.versions) <= before and set(packing._kept) <= before


def test_training_that_reads_its_loss_first_packs_nothing(packs):
    paddle.disable_static()
    layer = nn.Linear(128, 256)
    optimizer = paddle.optimizer.SGD(0.1, layer.parameters())
    for _ in range(6):
        loss = layer(paddle.to_tensor(normal(4, 128))).square().mean()
        loss.item()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    assert not packs
