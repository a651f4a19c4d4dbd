"""Stands in for platforms that lack some of Linux."""

import subprocess
import sys

WITHOUT_LINUX = """
import os, sys
import irgrad as paddle
for name in ("sched_getaffinity", "memfd_create"):
    vars(os).pop(name, None)
net = paddle.nn.Linear(2048, 512)
rows = paddle.io.TensorDataset([paddle.ones([16, 2048])])
sums = [net(x).sum().item() for (x,) in paddle.io.DataLoader(rows, batch_size=4, num_workers=2)]
assert len(sums) == 4 and max(sums) - min(sums) < 0.01
paddle.save(net.state_dict(), sys.argv[1])
"""


def test_the_import_needs_no_fcntl():
    script = "import sys; sys.modules['fcntl'] = None; import irgrad"
    assert subprocess.call([sys.executable, "-c", script]) == 0


def test_training_needs_no_call_that_only_linux_has(tmp_path):
    assert subprocess.call([sys.executable, "-c", WITHOUT_LINUX, tmp_path / "w.pdparams"]) == 0
