import pytest

import irgrad as paddle
from irgrad.engine.compiler import CompiledFunction
from irgrad.frontend.dtypes import on_default_change
from irgrad.frontend.eager import running, trace


@pytest.fixture(autouse=True)
def fresh_state():
    """Eager mode, with nothing pending, and new names and random state."""
    paddle.disable_static()
    paddle.seed(0)
    trace.flush()
    running._recent.clear()
    for forget in on_default_change:  # so that no test finds calls that another has traced
        forget()
    with paddle.utils.unique_name.guard():
        yield


@pytest.fixture
def compiled(monkeypatch):
    """A list that grows by one for each piece of native code that is made or loaded."""
    made, build = [], CompiledFunction._build
    monkeypatch.setattr(CompiledFunction, "_build", lambda *args: made.append(0) or build(*args))
    return made


@pytest.fixture
def runs(monkeypatch):
    """A list that gets the number of calls in each trace that runs."""
    sizes, run = [], running.run
    monkeypatch.setattr(running, "run", lambda *args: sizes.append(len(args[0])) or run(*args))
    return sizes
