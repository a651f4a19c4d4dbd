"""Ctrl-C at each place where Python looks for signals: a function's start, and a builtin's end."""

import gc
import itertools
import signal
import sys

import numpy as np
import pytest
from trainers import TRAINERS, Eager, Recurrent, Static

import irgrad as paddle
from irgrad import static
from irgrad.frontend.dtypes import on_default_change


def run_until(place, action):
    """Runs `action` with a Ctrl-C at that place, counting from 0. Gives how many it passed."""
    passed = 0

    def watch(frame, event, _):
        nonlocal passed
        if event in ("call", "c_return"):
            passed += 1
            if passed == place + 1:
                signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(watch)
        action()
        sys.setprofile(None)
    except KeyboardInterrupt:
        sys.setprofile(None)
    return passed


def is_close(left, right):
    return left.shape == right.shape and np.allclose(left, right, 1e-5, 1e-6)


@pytest.mark.parametrize("kind", [*TRAINERS, Recurrent])
def test_a_step_is_made_whole_or_not_at_all(kind):
    trainer, twin = kind(), kind()
    for _ in range(3):
        trainer.step(), twin.step()
    for place in itertools.count():
        before, loss, after = twin.state(), twin.step(), twin.state()
        trainer.loss = None
        if run_until(place, trainer.step) <= place:
            break
        assert paddle.in_dynamic_mode() and paddle.is_grad_enabled(), place
        if trainer.loss is not None:
            assert trainer.loss.item() == pytest.approx(loss, 1e-5), place
        if is_close(trainer.state(), before):
            trainer.step()
        assert is_close(trainer.state(), after), place
    assert place > 10


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", TRAINERS)
def test_training_goes_on_after_tracing_or_compiling_is_stopped(kind, tmp_path, monkeypatch):
    def start_cold(number):
        monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path / str(number)))
        for forget in on_default_change:
            forget()
        trainer = kind()
        return trainer, lambda: [trainer.step() for _ in range(2)]

    twin, steps = start_cold("twin")
    places, course = run_until(-1, steps), [twin.step() for _ in range(2)]
    for place in np.geomspace(places / 30, places, 4, False).astype(int):
        trainer, steps = start_cold(place)
        run_until(place, steps)
        assert paddle.in_dynamic_mode() and paddle.is_grad_enabled() and gc.isenabled()
        losses = [trainer.step() for _ in range(3)]
        assert any(loss == pytest.approx(course[0], 1e-5) for loss in losses), place


def _loads_layer():
    trainer = Eager()
    old, new = ({k: v.numpy() + n for k, v in trainer.net.state_dict().items()} for n in (0, 1))
    return trainer, old, new, trainer.net.set_state_dict


def _loads_program():
    def load(state):
        with static.scope_guard(trainer.scope):
            static.set_program_state(trainer.program, state)

    trainer = Static()
    names = [each.name for each in trainer.program.all_parameters()]
    return trainer, *({name: trainer.scope.read(name) + n for name in names} for n in (0, 1)), load


@pytest.mark.parametrize("prepare", [_loads_layer, _loads_program])
def test_a_state_is_loaded_whole_or_not_at_all(prepare, monkeypatch):
    monkeypatch.setattr("irgrad.frontend.scope._global", static.Scope())
    trainer, old, new, load = prepare()
    states = [(load(each), trainer.state())[1] for each in (new, old)]
    for place in itertools.count(0, 7):
        if run_until(place, lambda: load(new)) <= place:
            break
        assert any(is_close(trainer.state(), state) for state in states), place
        load(old)
