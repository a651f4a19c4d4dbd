import os
import signal
import tempfile

import pytest
from gpu.simulator import simulated
from guard_pages import guard_buffers
from hypothesis import settings

from irgrad.frontend.eager.trace import flush
from irgrad_runtime.cuda.driver import count_devices

# Set before any test compiles, and inherited by the processes that tests start.
_cache = tempfile.TemporaryDirectory(prefix="irgrad-cache-")
os.environ["IRGRAD_CACHE_DIR"] = _cache.name
os.environ["IRGRAD_PLUGINS"] = ""
os.environ.pop("IRGRAD_DUMP", None)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--simulate", action="store_true", help="run GPU tests on the simulator")
    parser.addoption("--guard", action="store_true", help="put guard pages around kernels' buffers")


@pytest.fixture(autouse=True, scope="session")
def guarded_on_request(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("guard"):
            guard_buffers(patch)
        yield


@pytest.fixture(autouse=True)
def simulated_on_request(request, monkeypatch):
    if request.config.getoption("simulate") and request.node.get_closest_marker("gpu"):
        simulated(monkeypatch, os.path.join(_cache.name, "simulated"))
        request.addfinalizer(flush)  # the next test's calls must not join this device's trace


def pytest_collection_modifyitems(config, items):
    for item in items if config.getoption("guard") else ():
        if "ctrl_c" in item.name:
            item.add_marker(pytest.mark.skip(reason="the guard's callback cannot pass it on"))
    marked = [item for item in items if item.get_closest_marker("gpu")]
    if marked and not (config.getoption("simulate") or count_devices()):
        for item in marked:
            item.add_marker(pytest.mark.skip(reason="this machine has no NVIDIA GPU"))


def pytest_unconfigure():
    _cache.cleanup()
