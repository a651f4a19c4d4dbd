import os
import tempfile

import pytest
from hypothesis import settings

from irgrad.dialects.errors import IRError
from irgrad_runtime.cuda.driver import count_devices

# Set before any test compiles, and inherited by the processes that tests start.
_cache = tempfile.TemporaryDirectory(prefix="irgrad-cache-")
os.environ["IRGRAD_CACHE_DIR"] = _cache.name
os.environ["IRGRAD_PLUGINS"] = ""
os.environ.pop("IRGRAD_DUMP", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    marked = [item for item in items if item.get_closest_marker("gpu")]
    if marked and not count_devices():
        for item in marked:
            item.add_marker(pytest.mark.skip(reason="this machine has no NVIDIA GPU"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Shared tables of cases hold some that the GPU refuses. Those are skipped, with its reason."""
    try:
        return (yield)
    except IRError as error:
        is_on_gpu = item.get_closest_marker("gpu") or item.path.parent.name == "gpu"
        if is_on_gpu and "run only on the CPU" in str(error):
            pytest.skip(str(error).rpartition(": ")[2])
        raise


def pytest_unconfigure():
    _cache.cleanup()
