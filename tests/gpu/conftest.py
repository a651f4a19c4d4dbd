import sys

import pytest
from gpu.simulator import simulated

import irgrad as paddle


@pytest.fixture(autouse=True)
def back_to_the_cpu():
    yield
    paddle.set_device("cpu")


@pytest.fixture
def simulate(tmp_path):
    """Starts a simulator with some options, as the only GPU for the rest of the test."""
    if sys.platform != "linux":
        pytest.skip("the simulator needs Linux")
    with pytest.MonkeyPatch.context() as patch:
        yield lambda **options: simulated(patch, tmp_path, **options)
        paddle.device.synchronize("cpu")  # no eager call may stay pending


@pytest.fixture(params=["simulator", pytest.param("device", marks=pytest.mark.gpu)])
def cuda(request):
    """The target's name, once on the simulator and once on a real GPU."""
    if request.param == "simulator":
        request.getfixturevalue("simulate")()
    return "cuda"
