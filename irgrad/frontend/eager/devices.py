"""Eager values on a GPU: their slots, their traces, and the device that each call runs on.

Nothing here runs until a GPU is first used.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeGuard, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from irgrad.dialects.errors import IRError
from irgrad.dialects.specs import BOOL, Axes
from irgrad.engine.compiler import CompiledFunction
from irgrad.frontend import places
from irgrad.frontend.eager import running
from irgrad.frontend.eager.interpreting import interpret_calls
from irgrad.frontend.eager.primitives import Rows
from irgrad.frontend.eager.step import Step, Steps
from irgrad.frontend.eager.template import Callee, shared_spec
from irgrad.frontend.eager.trace import Loose, Slot, Trace, current, flush, holding
from irgrad.frontend.mode import process
from irgrad.frontend.watching import run_watched
from irgrad_runtime.cuda.driver import Device
from irgrad_runtime.cuda.memory import DeviceArray
from irgrad_runtime.cuda.pool import PooledArray

_steps: dict[tuple, Steps] = {}
_runners: dict[tuple, CompiledFunction] = {}


class PlaceError(IRError, ValueError):
    """The tensors of one call are on different devices."""


class DeviceSlot(Slot):
    """Its `array` is a `DeviceArray`."""

    __slots__ = ()

    @property
    def device(self) -> Device | None:
        """None for a slot that an error has spoilt."""
        return getattr(self.trace or self.array, "device", None)

    def held(self) -> Any:
        """The `DeviceArray`, once it is computed."""
        return super().read()

    def read(self) -> np.ndarray:
        return self.held().read()

    def as_operand(self, trace: Trace | None) -> Slot:
        if trace is None or self.trace is not trace:
            self.held()
        return self


def resident(array: DeviceArray) -> DeviceSlot:
    """As `holding`, for an array on a GPU."""
    _begin_placing()
    return DeviceSlot(shared_spec(array.shape, array.dtype), array)


def device_of(slot: Slot) -> Device | None:
    """None stands for the host."""
    if isinstance(slot, Rows):
        return device_of(slot.parts[0]) if slot.parts else None
    return slot.device if isinstance(slot, DeviceSlot) else None


def moved(slot: Slot, device: Device | None) -> Slot:
    """The same value on `device`."""
    if device_of(slot) is device:
        return slot
    return holding(slot.read()) if device is None else resident(PooledArray.of(device, slot.read()))


def beside(slot: Slot, other: Slot) -> Slot:
    """The value of `slot` on the device of `other`."""
    return moved(slot, device_of(other))


def _compile(module: ModuleOp, device: Device) -> CompiledFunction:
    return CompiledFunction(module, target="cuda", device=device.number, keeps_results=True)


class _DeviceStep(Step):
    def __init__(self, device: Device, *trace: Any) -> None:
        self.device, self._false = device, DeviceArray.copy_of(device, np.zeros((), BOOL))
        super().__init__(*trace)

    def compile(self, module: ModuleOp) -> CompiledFunction:
        return _compile(module, self.device)

    def writable(self, arrays: list[Any]) -> tuple[list[Any], Any]:
        copy = partial(PooledArray.of, self.device)
        state = [x if isinstance(x, DeviceArray) else copy(x) for x in self.unshared(arrays, copy)]
        return state, copy(self._false)


class DeviceTrace(Trace):
    """It is compiled the first time, since the interpreter would compute on the host."""

    __slots__ = ("device",)
    slot_type = DeviceSlot

    def __init__(self, device: Device) -> None:
        super().__init__()
        self.device = device

    def successor(self) -> Trace:
        return DeviceTrace(self.device)

    def settle(self, slots: list[Any]) -> None:
        calls, arrays, is_dead = self.calls, self.arrays, tuple([x is None for x in slots])
        if not all(is_dead):
            if (steps := _steps.get(key := (self.device, tuple(calls), is_dead))) is None:
                steps = Steps(calls, is_dead, partial(_DeviceStep, self.device))
                _remember(_steps, key, steps)
            try:
                step = steps.for_arrays(arrays)
                return run_watched("compiled trace", partial(step.run, calls, arrays, slots))
            except IRError:
                arrays[:] = map(np.asarray, arrays)  # the interpreter can tell what is still sound
        try:
            interpret_calls(calls, arrays, slots)
        finally:
            for slot in slots:
                if slot is not None and isinstance(slot.array, np.ndarray):
                    slot.array = PooledArray.of(self.device, slot.array)


def _remember(known: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(known) >= running.MAX_STEPS:
        known.pop(next(iter(known)), None)
    known[key] = value
    return value


def _is_cleared(slot: Slot) -> TypeGuard[Rows]:
    """Whether it is a gradient of zeros, which lies nowhere yet."""
    return isinstance(slot, Rows) and not slot.parts


def _demands(callee: Callee, operands: Sequence[Slot]) -> Iterator[tuple[Device | None, bool]]:
    """The device of each operand that has one, and whether the call must run there.

    A number on the host goes along to a GPU. So does what the call updates, such as the state of
    an optimizer.
    """
    updated = [old for old, _ in callee.updates]
    for at, slot in enumerate(operands):
        if isinstance(slot, DeviceSlot) and slot.device is None:
            slot.held()  # raises the error that spoilt it
        if not (isinstance(slot, Loose) or _is_cleared(slot)):
            device = device_of(slot)
            yield device, device is not None or bool(slot.spec.rank and at not in updated)


def _choose_device(callee: Callee, operands: Sequence[Slot]) -> Device | None:
    demands = dict.fromkeys(_demands(callee, operands))
    firm = [device for device, is_firm in demands if is_firm]
    if len(firm) > 1:
        first, second, *_ = map(places.place_of, firm)
        message = f"needs tensors on one device, but gets {first} and {second}: use cuda() or cpu()"
        raise PlaceError(message).at(callee.location)
    return firm[0] if firm else None if demands else places.current_gpu()


def _place_call(callee: Callee, operands: Sequence[Slot], at_once: bool) -> list[Slot] | None:
    """Runs a call that cannot wait, or else makes the thread's trace one of the call's device."""
    device = _choose_device(callee, operands)
    for slot in filter(_is_cleared, operands):
        slot.write_out(
            moved(holding(np.zeros(cast(Axes, slot.spec.shape), slot.spec.dtype)), device)
        )
    if device is not None and at_once:
        return _run_alone(callee, [x.as_operand(None) for x in operands], device)
    if getattr(current.trace, "device", None) is not device:
        flush()
        current.trace = Trace() if device is None else DeviceTrace(device)
    return None


def _run_alone(callee: Callee, operands: Sequence[Slot], device: Device) -> list[Slot]:
    specs = tuple([slot.spec for slot in operands])
    if (runner := _runners.get(key := (callee, callee.inputs_for(specs), device))) is None:
        runner = _remember(_runners, key, _compile(callee.as_module(specs), device))
    arrays: list[Any] = [slot.array for slot in operands]
    results = run_watched("compiled call", partial(runner.run, arrays, ()))
    if process.checks_finite:
        running.require_finite(callee, arrays, results)
    return list(map(resident, results))


def _begin_placing() -> None:
    process.place_call, process.has_detours = _place_call, True


def on_current_device(slot: Slot) -> Slot:
    """For a new tensor."""
    return slot if (device := places.current_gpu()) is None else moved(slot, device)


places.on_gpu_chosen.append(_begin_placing)
