"""Lists of places, for the code that runs a program on each."""

import os
from collections.abc import Sequence

from irgrad.frontend.arguments import as_list
from irgrad.frontend.places import CPUPlace, CUDAPlace, selected_gpus


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """The CPU so many times: by default as the variable `CPU_NUM` says, or once."""
    return [CPUPlace()] * (
        int(os.environ.get("CPU_NUM", "1")) if device_count is None else device_count
    )


def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[CUDAPlace]:
    """Those GPUs: by default the ones in the variable `FLAGS_selected_gpus`, or all."""
    return list(map(CUDAPlace, selected_gpus() if device_ids is None else as_list(device_ids)))
