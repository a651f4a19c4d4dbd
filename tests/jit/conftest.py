import pytest

import irgrad as paddle


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def pytest_collection_modifyitems(items):
    """A function that falls back to eager mode warns, and would otherwise pass any comparison."""
    for item in items:
        if item.path.parent.name == "jit":
            item.add_marker(pytest.mark.filterwarnings("error"))
