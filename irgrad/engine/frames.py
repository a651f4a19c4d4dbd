"""Turns what a manifest says of a step's frame into what the runtime needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects import extents
from irgrad.dialects.control.custom import run_on_host
from irgrad.dialects.control.regions import found_sizes
from irgrad.dialects.specs import TensorSpec
from irgrad.engine.artifact import HostCallInfo, Manifest, load_spec
from irgrad_runtime.dynamic_step import FrameLayout, HostCall, Layout


def frame_layout(manifest: Manifest) -> FrameLayout:
    frame = manifest.frame
    assert frame is not None
    results = enumerate(map(load_spec, manifest.results))
    return FrameLayout(
        len(frame.symbols),
        frame.buffers,
        frame.slots,
        [_host_call(call, frame.symbols) for call in frame.host_calls],
        {
            at: _layout(spec, frame.symbols)
            for at, spec in results
            if extents.data_symbols(*spec.shape)
        },
        frame.trace_words,
    )


def _layout(spec: TensorSpec, symbols: Sequence[str]) -> Layout:
    def layout(values: Sequence[int]) -> Any:
        sizes = dict(zip(symbols, values, strict=True))
        return tuple(extents.substitute(size, sizes) for size in spec.shape), spec.dtype

    return layout


def _host_call(call: HostCallInfo, symbols: list[str]) -> HostCall:
    declared = list(map(load_spec, call.results))

    def function(operands: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return run_on_host(call.callee, call.options, operands, declared, call.place)

    found = [
        {symbols.index(name): axis for name, axis in found_sizes(spec).items()} for spec in declared
    ]
    operands = [_layout(load_spec(spec), symbols) for spec in call.operands]
    return HostCall(function, operands, list(zip(call.slots, found, strict=True)))
