"""Declaring a program's inputs, and the tensors that last from one run to the next."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.extents import OPEN
from irgrad.dialects.specs import TensorSpec
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import require_choice
from irgrad.frontend.dtypes import declared_spec, to_dtype
from irgrad.frontend.eager.capture import Capture
from irgrad.frontend.eager.devices import beside, on_current_device
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.trace import Slot, holding
from irgrad.frontend.eager.writes import set_slot
from irgrad.frontend.generator import process_generator
from irgrad.frontend.mode import in_dynamic_mode, process, thread
from irgrad.frontend.program import default_main_program, default_startup_program, program_guard
from irgrad.frontend.recording import recording
from irgrad.frontend.static_recorder import ProgramError, StaticRecorder
from irgrad.frontend.tensor import Tensor
from irgrad_runtime.memory import aligned_copy

T = TypeVar("T", bound=Tensor)


def data(
    name: str,
    shape: Sequence[int | None],
    dtype: Any = None,
    lod_level: int = 0,
    *,
    check_shape: bool = True,
) -> Tensor:
    """Declares an input that `Executor.run` feeds. A size of None or -1 is left open.

    With `lod_level=1` its rows are packed sequences, and it is fed by `create_lod_tensor`.
    Without `check_shape` every size is open, and `shape` only tells layers what to expect.
    """
    require_choice("lod_level", lod_level, (0, 1))
    if not isinstance(name, str):
        raise TypeError(f"the name of an input must be a string, but is {name!r}")
    if in_dynamic_mode():
        raise RuntimeError("static.data needs static mode: call enable_static() first")
    with recording("data"):
        usual = declared_spec(shape, dtype)
        spec = usual if check_shape else usual.with_shape([OPEN] * usual.rank)
        if lod_level and spec.shape[:1] != (OPEN,):
            raise ShapeError(f"a ragged input needs None as its first size, but has {list(shape)}")
        tensor = default_main_program().recorder.add_input(name, spec, bool(lod_level))
        tensor.usual_spec = None if check_shape else usual
        return tensor


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Tensor:
    """A tensor to assign to, which takes the shape of its first value."""
    if in_dynamic_mode():
        tensor = tensor_of(holding(np.empty(0, to_dtype(dtype))))
        tensor._name, tensor.persistable = name, persistable
        return tensor
    return default_main_program().current_block().create_var(name, None, dtype, persistable)


def fixed_spec(shape: Sequence[int], dtype: Any) -> TensorSpec:
    """The spec of a persistable tensor, which has no open size."""
    if any(size is None or size < 0 for size in shape):
        raise ShapeError(f"a parameter needs a known size on each axis, but gets {list(shape)}")
    return TensorSpec(tuple(map(operator.index, shape)), to_dtype(dtype))


def _first_value(spec: TensorSpec, initial: Callable[[TensorSpec], Value]) -> Slot:
    """It is interpreted, as a startup program is, so that a seed gives the same weights."""
    with Capture("initializer") as capture, recording("initializer") as recorder:
        value = recorder.wrap(initial(spec), True, "initializer")
    captured = capture.finish([value])
    state = [process_generator.reserve_draws(captured.draws)] if captured.draws else []
    return holding(aligned_copy(captured.template.evaluate(state)[0]))


def initialize(
    tensor: Tensor, initial: Callable[[TensorSpec], Value], role: str = "forward"
) -> None:
    """Makes the startup program write `initial(tensor.spec)`, in the place of any earlier value.

    An eager tensor gets that value at once.
    """
    if tensor.is_eager:
        return set_slot(tensor, beside(_first_value(tensor.spec, initial), tensor._slot))
    startup = default_startup_program()
    with program_guard(startup), recording("initializer", role) as recorder:
        recorder.rebind(tensor, initial(tensor.spec))
    startup.recorder.is_startup = True


def declare(tensor: T, initial: Callable[[TensorSpec], Value], role: str = "forward") -> T:
    """Adds a persistable tensor to the default programs. One of the same name is shared.

    Outside static mode it becomes an eager tensor, unless it is one already.
    """
    if thread.capture is not None or not process.is_static:
        if not tensor.is_eager:
            tensor._slot = _first_value(tensor.spec, initial)
            if role != "update":  # an optimizer's state follows its parameters
                tensor._slot = on_current_device(tensor._slot)
            tensor.spec = tensor._slot.spec
        return tensor
    main, startup = default_main_program().recorder, default_startup_program().recorder
    with recording("parameter", role):
        if tensor.name in main.tensors:
            shared = main.find(tensor)
            if not (shared.persistable and isinstance(shared, type(tensor))):
                raise ProgramError(f"the program already has a value named '{tensor.name}'")
            return shared
        tensor.home = main.program
        if tensor.name in startup.writes:
            startup.find(tensor)
        else:
            initialize(tensor, initial, role)
        main.read(tensor)
    return tensor


def undo_unless(flag: Tensor, recorder: StaticRecorder, counts: Mapping[str, int]) -> None:
    """Makes the assignments since tensors had `counts` versions hold only if `flag` is true."""
    for name, versions in list(recorder.versions.items()):
        old, *later = map(recorder.value, versions[counts.get(name, 1) - 1 :])
        if later:
            condition = recorder.read(flag).broadcast_like(old)
            recorder.rebind(recorder.tensors[name], condition.where(later[-1], old))
