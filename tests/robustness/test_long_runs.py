"""Nothing piles up over many steps, or over code that is loaded and dropped."""

import gc
import subprocess
import sys

import pytest
from trainers import TRAINERS, Recurrent

UNLOADING = """
import gc, resource, llvmlite.binding as llvm
from irgrad_runtime import jit

source = "define i64 @f() { ret i64 1 }"
code, peaks = jit.compile_modules([source], llvm.get_process_triple()), []
for _ in range(20):
    for _ in range(100):
        cycle = [jit.parse(source), jit.load(code, "f")]
        cycle.append(cycle)
    gc.collect()
    peaks.append(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
print(peaks[-1] - peaks[4])
"""


@pytest.mark.parametrize("kind", [*TRAINERS, Recurrent])
def test_steps_leave_nothing_behind(kind):
    trainer, blocks = kind(), []
    for _ in range(2):
        for _ in range(1000):
            trainer.step()
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[1] - blocks[0] < 200


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_code_in_a_cycle_of_garbage_is_freed_whole():
    assert int(subprocess.check_output([sys.executable, "-c", UNLOADING])) < 4 * 2**20
