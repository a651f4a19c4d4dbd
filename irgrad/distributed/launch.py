"""Starts a job on this machine: `python -m irgrad.distributed.launch train.py`."""

import argparse
import os

from irgrad.distributed.spawning import DEFAULT_RANKS, job_command


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m irgrad.distributed.launch",
        description="Runs a script in several processes on this machine.",
    )
    parser.add_argument(
        "--nproc_per_node",
        "-n",
        type=int,
        default=DEFAULT_RANKS,
        help="how many (default: %(default)s)",
    )
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    options = parser.parse_args()
    if not os.path.exists(options.script):
        parser.error(f"there is no script {options.script!r}")
    try:
        command = job_command(options.nproc_per_node, options.script, *options.arguments)
    except (ImportError, ValueError) as error:
        parser.error(str(error))
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
