"""Finds the first pass, or else the first kernel, that changes what a function computes."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass

from irgrad.codegen.step import steps_of
from irgrad.dialects import extents, text
from irgrad.dialects.errors import IRError, ShapeError
from irgrad.dialects.functions import find_function
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.literals import to_attribute
from irgrad.dialects.op import copy_op, structure_of
from irgrad.dialects.specs import BOOL, TensorSpec, type_of
from irgrad.dialects.state import SetParameterOp
from irgrad.dialects.verifier import verify
from irgrad.engine.artifact import Artifact
from irgrad.engine.compiler import CompiledFunction
from irgrad.engine.interpreter import UNFIT_SIZES, Rules
from irgrad.engine.kernel_info import KernelInfo
from irgrad.engine.kernel_interpreter import run_kernel, start_results
from irgrad.engine.machines import open_machine
from irgrad.engine.pipelines import Compile, Lower, run_passes
from irgrad.passes.specialize import Specialize
from irgrad_runtime.step import Extents
from irgrad_tools.faults.isolation import Crash, in_child
from irgrad_tools.faults.reference import Call, Outputs, Reference

Arrays = list[np.ndarray]
PACKING = "the pass pack-weights, or a kernel that reads its copies,"


@dataclass(frozen=True)
class Fault:
    culprit: str
    symptom: str
    place: str | None = None
    is_native: bool = False
    """Whether the module is still right after the last pass."""

    def __str__(self) -> str:
        return f"{self.culprit} is at fault: {self.symptom}"


@dataclass(frozen=True)
class Bisection:
    """Native code runs in other processes, so a crash is a symptom like any other."""

    target: str = "host"
    symbolic: bool = False
    """Whether open sizes are left to run time."""

    def find_fault(self, reference: Reference) -> Fault | None:
        if fault := self.first_faulty_pass(reference):
            return fault
        if not (symptom := self._judge_compiled(reference)):
            packed = self._judge_compiled(reference, packs=True)
            return Fault(PACKING, packed, is_native=True) if packed else None
        between = Fault("the memory plan, or the code between kernels,", symptom, is_native=True)
        return self._first_faulty_kernel(reference) or between

    def shows(self, fault: Fault, reference: Reference) -> bool:
        """Whether another call goes wrong at the same stage."""
        if fault.is_native:
            return self._judge_compiled(reference, fault.culprit == PACKING) is not None
        other = self.first_faulty_pass(reference)
        return other is not None and other.culprit == fault.culprit

    def first_faulty_pass(self, reference: Reference, reparses: bool = False) -> Fault | None:
        """Interprets the module after each pass. If it `reparses`, that is from its text."""
        call = reference.call
        module, structure = call.module.clone(), structure_of(call.function)
        for step in self._lowering(call):
            try:
                run_passes(module, [step])
                if structure == (structure := structure_of(find_function(module))):
                    continue
                verify(module)
                module = _reparsed(module) if reparses else module
                symptom = reference.disagreement(call.of(module).interpret())
            except Exception as error:  # noqa: BLE001 (a faulty pass may raise anything)
                is_refusal = isinstance(error, ShapeError) and step.name == Specialize.name
                if is_refusal and (self.symbolic or UNFIT_SIZES in str(error)):
                    return None  # the driver then uses constant sizes, or the interpreter
                symptom = _describe(error)
            if symptom:
                return Fault(f"the pass {step.name}", symptom)
        return None

    def _lowering(self, call: Call) -> list[ModulePass]:
        return Lower(None, call.open_sizes, self.symbolic, self.target).passes()

    def _judge_compiled(self, reference: Reference, packs: bool = False) -> str | None:
        def run() -> Outputs:
            function = CompiledFunction(reference.call.module, target=self.target, packs=packs)
            function.sizes_vary = self.symbolic
            return reference.call.run(function)

        return _judge_apart(reference, run)

    def _first_faulty_kernel(self, reference: Reference) -> Fault | None:
        """Interprets the lowered function, with more and more of its kernels as native code."""
        call = reference.call.of(reference.call.module.clone())
        run_passes(call.module, self._lowering(reference.call))
        launches = [op for op in steps_of(call.function.body.block) if isinstance(op, LaunchOp)]
        load = cache(partial(_Kernel, self.target))

        @cache
        def symptom(last: int) -> str | None:
            def launch(op: LaunchOp, operands: Arrays, sizes: dict[str, int]) -> Arrays:
                if launches.index(op) > last:
                    return run_kernel(op, operands, sizes)
                return load(op, tuple(sizes))(operands, sizes)

            return _judge_apart(reference, partial(call.interpret, Rules(launch=launch)))

        at = bisect_left(range(len(launches)), True, key=lambda last: symptom(last) is not None)
        if at == len(launches):
            return None
        kernel = KernelInfo.of(launches[at])
        return Fault(f"kernel{at} ({kernel.summary})", str(symptom(at)), kernel.place, True)


def _reparsed(module: ModuleOp) -> ModuleOp:
    module = text.parse(printed := text.to_text(module), "<printed>")
    if text.to_text(module) != printed:
        raise IRError("the module's text does not read back the same")
    return module


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, IRError | Crash) else repr(error)


def _judge_apart(reference: Reference, run: Callable[[], Outputs]) -> str | None:
    def work() -> Iterator[Outputs | str]:
        try:
            yield run()
        except Exception as error:  # noqa: BLE001
            yield _describe(error)

    try:
        (outcome,) = in_child(work)
    except Crash as crash:
        return str(crash)
    return outcome if isinstance(outcome, str) else reference.disagreement(outcome)


class _Kernel:
    """One launch as a step of its own. Its results are parameters, so they can start as given."""

    def __init__(self, target: str, launch: LaunchOp, symbols: Sequence[str]) -> None:
        self.launch = launch
        self.machine: Any = open_machine(target, 0, False)
        named = type_of(TensorSpec(tuple(map(extents.symbol, symbols)), BOOL))
        block = Block(arg_types=[*launch.operand_types, named])
        block.add_op(own := copy_op(launch, {}))
        assert isinstance(own, LaunchOp)
        own.operands = block.args[:-1]
        own.attrs["places"] = ("parameter",) * len(own.results)
        for at, result in enumerate(own.results):
            block.add_op(SetParameterOp.make([result], {"parameter_name": str(at)}))
        block.add_op(ReturnOp())
        function = FuncOp("main", (block.arg_types, []), Region(block))
        function.attributes["arena"] = to_attribute(0)
        run_passes(module := ModuleOp([function]), Compile(target=target).passes()[-1:])
        self.step: Any = self.machine.load(Artifact.build(module, self.machine.target))

    def __call__(self, operands: Arrays, sizes: Mapping[str, int]) -> Arrays:
        results = [self.machine.place(y, True) for y in start_results(self.launch, operands, sizes)]
        values = np.array([sizes[name] for name in sorted(sizes)], np.int64)
        self.step(Extents(values, 0, [], 0), [*operands, np.zeros(0, BOOL)], results)
        return list(map(self.machine.fetch, results))
