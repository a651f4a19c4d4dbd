"""Resuming an optimizer, parameter groups, and averaging in eager mode."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import resumed_training
from resumed_training import OPTIMIZERS, Training

import irgrad as paddle
from irgrad import nn, optimizer, static

FROM_PADDLE = Path(__file__).parent / "saved" / "paddle"
fresh_names = paddle.utils.unique_name.guard


@pytest.fixture(autouse=True)
def eager(fresh_programs):
    paddle.disable_static()


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_loaded_state_is_the_saved_one(kind, tmp_path):
    resumed_training.start(paddle, tmp_path, kind)
    np.testing.assert_allclose(*resumed_training.resume(paddle, tmp_path, kind), 1e-6)
    with fresh_names():
        loaded = Training(paddle, kind).optimizer
    loaded.set_state_dict(saved := paddle.load(tmp_path / f"{kind}.pdopt", return_numpy=True))
    paddle.save(loaded.state_dict(), again := tmp_path / "again.safetensors")
    np.testing.assert_equal(paddle.load(again, return_numpy=True), saved)


@pytest.mark.parametrize("kind", ["Adam", "RMSProp"])
def test_training_goes_on_from_the_files_of_paddle(kind):
    np.testing.assert_allclose(*resumed_training.resume(paddle, FROM_PADDLE, kind), 1e-4)


def test_paddle_goes_on_from_our_files(tmp_path):
    """PADDLE_PYTHON may name another interpreter that has Paddle."""
    if "PADDLE_PYTHON" not in os.environ and not importlib.util.find_spec("paddle"):
        pytest.skip("needs Paddle")
    for kind in OPTIMIZERS:
        resumed_training.start(paddle, tmp_path, kind)
    python = os.environ.get("PADDLE_PYTHON", sys.executable)
    subprocess.run([python, resumed_training.__file__, "resume", tmp_path], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("linear_1.b_0_moment2_0"), r"lacks \['linear_1.b_0_moment2'\]"),
        (lambda state: state.pop("LR_Scheduler"), "the state for StepDecay lacks"),
        (lambda state: state.update(other_moment1_0=0), "unique_name.guard"),
        (lambda state: state.update({"linear_1.b_0_velocity_0": 0}), "another kind of optimizer"),
        (lambda state: state.update({"linear_1.b_0_moment1_0": np.ones(2, "f")}), "b_0_moment1"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    training = Training(paddle, "Adam")
    training.steps(1)
    before, state = training.optimizer.state_dict(), paddle.load(FROM_PADDLE / "Adam.pdopt")
    change(state)
    with pytest.raises(ValueError, match=message):
        training.optimizer.set_state_dict(state)
    after = training.optimizer.state_dict()
    assert after.pop("LR_Scheduler") == before.pop("LR_Scheduler")
    assert {k: x.tolist() for k, x in after.items()} == {k: x.tolist() for k, x in before.items()}


def step_some(adam, weights):
    sum((w**3).sum() for w in weights).backward()
    adam.step()
    adam.clear_grad(set_to_zero=False)


def test_a_skipped_parameter_keeps_its_own_step_count(parameter):
    joint, apart = ([parameter([1.0, at]) for at in (2, 3, 4)] for _ in range(2))
    adam = optimizer.Adam(0.1, parameters=joint)
    singles = [optimizer.Adam(0.1, parameters=[w]) for w in apart]
    for step, chosen in enumerate([(0, 1, 2), (1, 2), (0, 1, 2), (1,), (0, 1, 2), (0, 2)]):
        if step == 3:
            state, adam = adam.state_dict(), optimizer.Adam(0.1, parameters=joint)
            adam.set_state_dict(state)
        step_some(adam, [joint[at] for at in chosen])
        for at in chosen:
            step_some(singles[at], [apart[at]])
    np.testing.assert_allclose(paddle.stack(joint), paddle.stack(apart), 1e-12)


@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("SGD", {"weight_decay": 0.5, "grad_clip": nn.ClipGradByValue(1)}),
        ("Momentum", {"momentum": 0.5, "use_nesterov": True}),
        ("AdamW", {"beta1": 0.5, "weight_decay": 0.3}),
        ("Lamb", {"lamb_weight_decay": 0.5}),
        ("Adagrad", {"initial_accumulator_value": 2.0}),
        ("RMSProp", {"centered": True, "rho": 0.5}),
    ],
)
def test_groups_act_as_separate_optimizers(kind, options, is_static, parameter, stored):
    if is_static:
        paddle.enable_static()
    create, weights = getattr(optimizer, kind), [parameter([1.0, 2.0]) for _ in range(4)]
    groups = [{"params": weights[0]}, {"params": [weights[1]], "learning_rate": 0.5, **options}]
    optimizers = [
        create(0.2, parameters=groups),
        create(0.2, parameters=[weights[2]]),
        create(0.1, parameters=[weights[3]], **options),
    ]
    if is_static:
        loss = sum((w**3).sum() for w in weights)
        for each, pairs in [(each, each.backward(loss)) for each in optimizers]:
            each.apply_gradients(pairs)
        static.Executor().run(static.default_startup_program())
    for _ in range(3):
        if is_static:
            static.Executor().run()
        else:
            for each in optimizers:
                step_some(each, each._parameters)
        for each in optimizers:
            each.set_lr(each.get_lr() / 2)
    values = list(map(stored if is_static else np.array, weights))
    np.testing.assert_allclose(values[:2], values[2:], 1e-12)
    assert not np.allclose(values[0], values[1])


@pytest.mark.parametrize(
    ("second", "message"),
    [({"lr": 0.1}, "but is 'lr'"), ({"beta1": 1.5}, "beta1 must be"), ({}, "more than one group")],
)
def test_bad_groups(second, message):
    weights = nn.Linear(1, 1).parameters()
    with pytest.raises(ValueError, match=message):
        optimizer.Adam(parameters=[{"params": weights}, {"params": weights, **second}])


def test_an_eager_average_covers_two_windows(parameter):
    w = parameter(0.0)
    average = paddle.incubate.ModelAverage(1, [w], 3, 3)
    for value in range(1, 9):
        w.set_value(np.float64(value))
        average.step() if value % 2 else average.minimize(w)
    with average.apply():
        assert w.item() == np.mean(range(4, 9))
    assert w.item() == 8
    with average.apply(need_restore=False):
        pass
    assert w.item() == 6
    average.restore()
    assert w.item() == 8


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["SGD", "Momentum", "Adam", "AdamW", "Lamb"])
def test_a_master_weight_adds_up_small_steps(kind, dtype, parameter):
    half, single = (parameter(np.array([1, -2], each)) for each in (dtype, "float32"))
    for w in half, single:
        state = {}
        for _ in range(5):
            stepper = getattr(optimizer, kind)(
                1e-4 if dtype == "float16" else 1e-3, parameters=[w], multi_precision=True
            )
            stepper.set_state_dict(state)
            w.grad = paddle.ones_like(w)
            stepper.step()
            state = stepper.state_dict()
    np.testing.assert_array_equal(half.numpy(), single.numpy().astype(dtype), strict=True)


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_half_parameter_takes_the_rounded_step(kind, parameter):
    weights = [parameter(np.array([1, -2], each)) for each in ("bfloat16", "float32")]
    for w in weights:
        w.grad = paddle.full_like(w, 2**-10)
    getattr(optimizer, kind)(8.0, parameters=weights).step()
    np.testing.assert_array_equal(weights[0].numpy(), weights[1].numpy().astype("bfloat16"))
