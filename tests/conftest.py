import os
import tempfile

from hypothesis import settings

# Set before any test imports irgrad, and inherited by the processes that tests start.
_cache = tempfile.TemporaryDirectory(prefix="irgrad-cache-")
os.environ["IRGRAD_CACHE_DIR"] = _cache.name
os.environ.pop("IRGRAD_DUMP", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    _cache.cleanup()
