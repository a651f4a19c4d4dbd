"""`python -m fuzz FIRST STOP`, in the folder `tests`."""

import argparse
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from .campaign import faults_in
from .checks import Trial
from .planted import BUGS

parser = argparse.ArgumentParser("python -m fuzz", description="Checks random programs.")
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("stop", type=int, help="the seed after the last")
parser.add_argument("--reduce", type=Path, metavar="DIR", help="shrink each fault into DIR/SEED")
parser.add_argument("--plant", choices=BUGS, metavar="BUG", help="stop at its first symptom")
options = parser.parse_args()

counts = Counter()
if options.plant:
    BUGS[options.plant](pytest.MonkeyPatch())
with suppress(KeyboardInterrupt):
    for seed, fault in faults_in(range(options.first, options.stop), counts):
        counts["faults"] += 1
        print(f"seed {seed}: {fault}", flush=True)
        if options.reduce:
            print(Trial(seed).reduce(options.reduce / str(seed)), flush=True)
        if options.plant:
            break
for name, count in sorted(counts.items()):
    print(f"{count:8.0f} {name}")
sys.exit(bool(counts["faults"]))
