import os
import tempfile

import pytest
from hypothesis import settings

from irgrad_runtime.cuda.driver import count_devices

# Set before any test imports irgrad, and inherited by the processes that tests start.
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


def pytest_unconfigure():
    _cache.cleanup()
