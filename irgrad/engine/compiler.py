"""The compile driver: specializes a function to the shapes that it meets, and calls the result."""

import os
import statistics
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakSet

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from irgrad.dialects import extents
from irgrad.dialects.core.logic import bad_index_message
from irgrad.dialects.dist import communicates
from irgrad.dialects.errors import BadIndexError, ShapeError, describe_location
from irgrad.dialects.extents import OPEN
from irgrad.dialects.functions import (
    SizeBinder,
    find_function,
    functions_of,
    parameters_of,
    require_match,
    require_parameter,
)
from irgrad.dialects.kernel import FoldOp, LaunchOp, MapOp
from irgrad.dialects.op import structure_of
from irgrad.dialects.specs import Axes, TensorSpec, spec_of
from irgrad.dialects.state import ParameterOp, SetParameterOp, inputs_of
from irgrad.dialects.text import to_text
from irgrad.engine import cache, packing
from irgrad.engine.artifact import Artifact, load_spec
from irgrad.engine.collectives import one_run, rewind
from irgrad.engine.interpreter import interpret, require_inputs
from irgrad.engine.kernel_info import KernelInfo, LaunchLog
from irgrad.engine.machines import Accelerator, open_machine
from irgrad.engine.packing import PackingStep
from irgrad.engine.pipelines import Compile, run_passes, without_collecting
from irgrad.engine.stored_sizes import load_size
from irgrad.passes.inline import inlined_copy
from irgrad.passes.targets import GPUS
from irgrad_runtime.dynamic_step import AssumptionFailed
from irgrad_runtime.forks import fork_safe_lock
from irgrad_runtime.interruptions import uninterrupted
from irgrad_runtime.step import CheckFailed, Extents

S = TypeVar("S")

MAX_REMEMBERED_SHAPES = 4096
INDEXED = LaunchOp | MapOp | FoldOp
"""The ops whose index maps native code trusts."""

_following_tf32: "WeakSet[CompiledFunction]" = WeakSet()


@dataclass(frozen=True)
class KernelTime:
    name: str
    place: str | None
    summary: str
    seconds: float


@without_collecting()
def isolate(module: ModuleOp, func: str | None) -> ModuleOp:
    """A new module that holds one function, with its calls inlined."""
    return ModuleOp([inlined_copy(find_function(module, func), functions_of(module))])


def open_sizes(specs: Sequence[TensorSpec], shapes: Sequence[tuple[S, ...]]) -> tuple[S, ...]:
    """The actual size of each open axis."""
    pairs = (
        pair
        for spec, shape in zip(specs, shapes, strict=True)
        for pair in zip(spec.shape, shape, strict=True)
    )
    return tuple(actual for declared, actual in pairs if declared is OPEN)


class _Specialization:
    def __init__(
        self,
        load: Callable[[Artifact], Any],
        parameters: Mapping[str, TensorSpec],
        artifact: Artifact,
        packer: Artifact | None = None,
    ) -> None:
        self.manifest = manifest = artifact.manifest
        self.step, names = load(artifact), manifest.parameters
        self.inputs, self.results = (
            list(map(load_spec, specs)) for specs in (manifest.inputs, manifest.results)
        )
        if packer is not None:
            self.step, names = PackingStep(self.step, packer), names + packer.manifest.parameters
            del self.inputs[-len(packer.manifest.results) :]
        # Passes may drop a parameter, or meet them in another order.
        positions = {name: at for at, name in enumerate(parameters)}
        self.positions = [positions[name] for name in names]

        self._bind_sizes = SizeBinder(self.inputs, map(load_size, manifest.guards))
        arena, specs = (
            load_size(manifest.arena),
            (*self.inputs, *parameters.values(), *self.results),
        )
        touched = sum((spec.count * spec.dtype.itemsize for spec in specs), arena)
        wanted = [arena, touched, *(size for spec in self.results for size in spec.shape)]
        # A size that depends on data counts as 0, since the step makes room for it itself.
        known = (0 if extents.data_symbols(size) else size for size in wanted)
        self._resolve = extents.evaluator(manifest.symbols, known)

    def bind(self, shapes: Sequence[tuple[int, ...]]) -> Extents | None:
        """What a call on inputs of `shapes` needs, or None if this code does not serve them."""
        if (sizes := self._bind_sizes(shapes)) is None:
            return None
        values = [sizes[name] for name in self.manifest.symbols]
        arena, touched, *others = self._resolve(*values)
        if touched > sys.maxsize:  # generated code counts bytes in 64 bits
            raise MemoryError(f"inputs of shapes {shapes} would need {touched:.3g} bytes")
        pending = iter(others)
        results = [(tuple(islice(pending, spec.rank)), spec.dtype) for spec in self.results]
        return Extents(np.array(values, np.int64), arena, results, touched)

    def run_logged(
        self, sizes: Extents, inputs: Sequence[np.ndarray], state: list[Any], log: list[LaunchLog]
    ) -> list[np.ndarray]:
        """Makes one call, and adds the times of its launches to `log`."""
        results, rows = self.step.run_timed(sizes, inputs, state)
        manifest = self.manifest
        log.append(LaunchLog(manifest.kernels, (manifest.frame or manifest).symbols, rows))
        return results

    def time_launches(
        self, sizes: Extents, inputs: Sequence[np.ndarray], state: list[Any]
    ) -> list[float]:
        """Makes one call, and gives the seconds in each kernel."""
        log: list[LaunchLog] = []
        self.run_logged(sizes, inputs, state, log)
        return log[0].seconds()

    def explain(self, failure: CheckFailed) -> BadIndexError:
        place = self.manifest.kernels[failure.launch].checks[failure.check]
        return BadIndexError(bad_index_message(failure.index, failure.limit), place)


class CompiledFunction:
    """One function of a module as native code. It works on its own copy of the module.

    The first shapes that it meets are compiled as constants. Once an open size varies, all become
    run-time values, so that further sizes compile nothing. `device` is the number of the GPU.
    With `keeps_results` they stay on it, and inputs may be there too.

    With `packs`, packed copies of weights are kept from call to call: see `packing.outdate`.
    """

    sizes_vary = False
    """Set by a caller who knows that, so that even the first sizes become run-time values."""

    def __init__(
        self,
        module: ModuleOp,
        func: str | None = None,
        target: str = "host",
        device: int = 0,
        fuses: bool = True,
        keeps_results: bool = False,
        packs: bool = False,
    ) -> None:
        self._machine: Any = open_machine(target, device, keeps_results)
        self._module = isolate(module, func)
        self._function = function = find_function(self._module)
        self.inputs: list[TensorSpec] = [spec_of(x.type) for x in inputs_of(function)]
        self.parameters: dict[str, TensorSpec] = parameters_of(function)
        """Each parameter that is read or written, in the order that `run` takes them."""
        ops = function.body.block.ops
        self.reads = {op.attrs["parameter_name"] for op in ops if isinstance(op, ParameterOp)}
        self.writes = {op.attrs["parameter_name"] for op in ops if isinstance(op, SetParameterOp)}
        self._options = fuses, packs and target not in GPUS and not self.writes
        self._has_kernels = any(isinstance(op, INDEXED) for op in function.walk())
        self._kinds = [(spec.rank, spec.dtype) for spec in self.inputs]
        self._specializations: list[_Specialization] = []
        self._calls: dict[tuple, tuple[_Specialization, Extents]] = {}
        self._lock = fork_safe_lock()
        if communicates(function):
            self.run = one_run()(self.run)  # type: ignore[method-assign]
        if target == "cuda":
            _following_tf32.add(self)

    @property
    def compilations(self) -> int:
        """How many specializations have been compiled or loaded."""
        return len(self._specializations)

    @property
    def kernels(self) -> list[KernelInfo]:
        """Those of the newest specialization."""
        return self._specializations[-1].manifest.kernels if self._specializations else []

    def run(
        self,
        inputs: Sequence[np.ndarray],
        state: tuple[Any, ...],
        log: list[LaunchLog] | None = None,
        made: list[Any] | None = None,
    ) -> list[np.ndarray]:
        """The fast path. It checks `inputs` fully, and takes any memory layout for them.

        `state` is trusted: one writable, C-contiguous array of the right spec for each of
        `parameters`, none overlapping another or an input. They are updated in place on success.
        For a GPU they are `DeviceArray`s on it. `log` gets the times of the launches.
        Without one, `made` is as for `Step`, unless the size of a result depends on data.
        """
        key = tuple([(array.shape, array.dtype) for array in inputs])
        code, sizes = self._calls.get(key) or self._prepare(key, inputs)
        if packing.versions and self.writes:  # Ctrl-C could keep it from doing so afterwards
            self._outdate(state)
        try:
            if log is None:
                return code.step(sizes, inputs, [state[at] for at in code.positions], made)
            return code.run_logged(sizes, inputs, [state[at] for at in code.positions], log)
        except CheckFailed as failure:
            raise code.explain(failure) from None
        except AssumptionFailed:
            if made:
                made.clear()
            return self._interpret(inputs, state)
        finally:
            if packing.versions and self.writes:
                self._outdate(state)

    def _outdate(self, state: tuple[Any, ...]) -> None:
        packing.outdate(compress(state, map(self.writes.__contains__, self.parameters)))

    def _interpret(self, inputs: Sequence[np.ndarray], state: tuple[Any, ...]) -> list[np.ndarray]:
        """For sizes that compiled code has refused: it names the fault, if they are one."""
        rewind()
        held = dict(zip(self.parameters, state, strict=True))
        values = {name: self._machine.fetch(array) for name, array in held.items()}
        results = interpret(self._module, list(map(np.asarray, inputs)), values)
        with uninterrupted():
            for name in self.writes:
                self._machine.store(held[name], values[name])
        return list(map(self._machine.deliver, results))

    def __call__(
        self,
        inputs: Sequence[np.ndarray] = (),
        parameters: MutableMapping[str, np.ndarray] | None = None,
        log: list[LaunchLog] | None = None,
    ) -> list[np.ndarray]:
        """As `interpret`: checks everything, and puts new arrays in `parameters` on success."""
        parameters = {} if parameters is None else parameters
        state = self._stage(parameters)
        results = self.run(inputs, tuple(state.values()), log)
        fetch = self._machine.fetch
        parameters.update({name: fetch(x) for name, x in state.items() if name in self.writes})
        return results

    def profile(
        self, inputs: Sequence[np.ndarray], parameters: Mapping[str, np.ndarray], repeats: int = 20
    ) -> list[KernelTime]:
        """The median time of each kernel, in the order they run. It changes no parameter."""
        code, sizes = self._prepare(tuple((array.shape, array.dtype) for array in inputs), inputs)
        staged = list(self._stage(parameters).values())
        state = [staged[at] for at in code.positions]
        try:
            runs = [code.time_launches(sizes, inputs, state) for _ in range(repeats)]
        except CheckFailed as failure:
            raise code.explain(failure) from None
        except AssumptionFailed:
            self._interpret(inputs, tuple(staged))
            raise ShapeError(
                "these inputs lead to sizes that only the interpreter serves"
            ) from None
        return [
            KernelTime(f"kernel{at}", kernel.place, kernel.summary, statistics.median(seconds))
            for at, (kernel, *seconds) in enumerate(zip(code.manifest.kernels, *runs, strict=True))
        ]

    def _stage(self, parameters: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """State for `run`, which leaves the caller's arrays as they are."""
        state = {}
        for name, spec in self.parameters.items():
            if name not in self.reads:
                state[name] = self._machine.empty(cast(Axes, spec.shape), spec.dtype)
                continue
            require_parameter(name, parameters)
            require_match(f"parameter '{name}'", TensorSpec.of(array := parameters[name]), spec)
            state[name] = self._machine.place(array, name in self.writes)
        return state

    def _prepare(self, key: tuple, inputs: Sequence[np.ndarray]) -> tuple[_Specialization, Extents]:
        if [(array.ndim, array.dtype) for array in inputs] != self._kinds:
            require_inputs(self._function, inputs)
        if self._has_kernels:  # native code trusts their index maps, but the interpreter does not
            zeros = {
                name: np.zeros(cast(Axes, x.shape), x.dtype) for name, x in self.parameters.items()
            }
            interpret(self._module, inputs, zeros)
        shapes = [array.shape for array in inputs]
        with self._lock:
            calls = ((code, code.bind(shapes)) for code in self._specializations)
            if (call := next(((code, sizes) for code, sizes in calls if sizes), None)) is None:
                require_inputs(self._function, inputs)
                call = self._specialize(shapes)
            if len(self._calls) >= MAX_REMEMBERED_SHAPES:
                self._calls.clear()
            self._calls[key] = call
        return call

    def _specialize(self, shapes: Sequence[tuple[int, ...]]) -> tuple[_Specialization, Extents]:
        sizes = open_sizes(self.inputs, shapes)
        # Where symbols will not do, constants either work or name the op that refuses them.
        for symbolic in (True, False) if self._specializations or self.sizes_vary else (False,):
            try:
                target = self._machine.target_name
                artifacts = self._build(Compile(None, sizes, symbolic, target, *self._options))
            except ShapeError:
                if symbolic:
                    continue
                raise
            code = _Specialization(self._machine.load, self.parameters, *artifacts)
            if bound := code.bind(shapes):
                self._specializations.append(code)
                return code, bound
        raise ShapeError(
            f"@{self._function.sym_name.data} was specialized for other shapes than {shapes}"
        )

    @without_collecting()
    def _build(self, pipeline: Compile) -> list[Artifact]:
        """The function's, and then that of its packer if it has one."""
        target = self._machine.target
        key = cache.make_key(_fingerprint(self._function), repr(pipeline.passes()), repr(target))
        if folder := os.environ.get("IRGRAD_DUMP"):
            _dump(self._module, str(pipeline), Path(folder), key)
        keys = key, cache.make_key("packer", key)
        if (stored := cache.read(key)) is not None:
            if len((artifact := Artifact.from_bytes(stored)).manifest.inputs) == len(self.inputs):
                return [artifact]
            if (stored := cache.read(keys[1])) is not None:
                return [artifact, Artifact.from_bytes(stored)]
        module = isolate(self._module, None)
        run_passes(module, pipeline.passes())
        artifacts = Artifact.build_each(module, target)
        for own_key, artifact in zip(keys, artifacts, strict=False):
            cache.write(own_key, artifact.to_bytes())
        return artifacts


def allow_tf32(is_allowed: bool) -> None:
    """Sets what the target `cuda` means, also for the functions that were made for it."""
    Accelerator.allows_tf32 = is_allowed
    for function in list(_following_tf32):
        with function._lock:
            function._machine.choose_target()
            function._specializations.clear()
            function._calls.clear()


def _fingerprint(function: FuncOp) -> str:
    """Differs wherever the function's text does, and is much quicker to get."""
    places = [describe_location(op.location) for op in function.walk()]
    return repr((structure_of(function), str(function.attributes), places))


def _dump(module: ModuleOp, pipeline: str, folder: Path, key: str) -> None:
    name = f"step-{key[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.pipeline").write_text(pipeline + "\n")
    text = f"// irgrad-opt {name}.mlir -p '{pipeline}'\n{to_text(module, locations=True)}"
    (folder / f"{name}.mlir").write_text(text, encoding="utf-8")
