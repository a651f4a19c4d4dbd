"""Shrinks a call for as long as it still shows a fault."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from irgrad.dialects.control import RegionOp, WhileOp
from irgrad.dialects.dead_code import remove_dead
from irgrad.dialects.errors import IRError, describe_location
from irgrad.dialects.functions import parameters_of
from irgrad.dialects.op import copy_op
from irgrad.dialects.state import DataOp, inputs_of
from irgrad.dialects.verifier import verify
from irgrad.engine.interpreter import interpret
from irgrad.engine.pipelines import run_passes
from irgrad.passes.specialize import Specialize
from irgrad_tools.faults.reference import Call, Reference

Candidate = Callable[[], Call]


class _Parts:
    """Makes smaller calls out of the ops of one."""

    def __init__(self, call: Call) -> None:
        self.call, self.arrays = call, dict(zip(inputs_of(call.function), call.inputs, strict=True))
        *ops, end = call.function.body.block.ops
        self.ops = [op for op in ops if not isinstance(op, DataOp)]
        self.results = list(end.operands)
        interpret(call.module, call.inputs, dict(call.parameters), inspect=self._note)

    def _note(self, op: Operation, operands: Sequence[np.ndarray], results: Sequence) -> None:
        self.arrays.update(zip((*op.operands, *op.results), (*operands, *results), strict=False))

    def made_of(self, ops: Sequence[Operation], results: Sequence[SSAValue]) -> Call:
        """Any other value that they need becomes an input, and is fed what it was before."""
        made = {y for op in ops for y in op.results}
        used = dict.fromkeys([*(x for op in ops for x in op.operands), *results])
        taken = [x for x in used if x not in made]
        if not self.arrays.keys() >= set(taken):
            raise IRError("a value has never been computed")
        block = Block(arg_types=[x.type for x in taken])
        values: dict[SSAValue, SSAValue] = dict(zip(taken, block.args, strict=True))
        block.add_ops(copy_op(op, values) for op in ops)
        block.add_op(ReturnOp(*(values[y] for y in results)))
        function = FuncOp("main", (block.arg_types, [y.type for y in results]), Region(block))
        function.attributes.update(self.call.function.attributes)
        inputs = [np.array(self.arrays[x], order="C") for x in taken]
        return _tidied(Call(ModuleOp([function]), inputs, self.call.parameters))

    def first(self, count: int) -> Call:
        """The first ops, which give all that the later ones need of them."""
        needed = {*self.results, *(x for op in self.ops[count:] for x in op.operands)}
        ops = self.ops[:count]
        return self.made_of(ops, [y for op in ops for y in op.results if y in needed])

    def candidates(self) -> Iterator[Candidate]:
        """The boldest come first."""
        ops, results = self.ops, self.results
        if self.call.open_sizes:
            yield self._with_constant_sizes
        for others in _without_runs(results):
            yield partial(self.made_of, ops, others)
        for fewer in _without_runs(ops):
            yield partial(self.made_of, fewer, results)
        for op in ops:
            if not set(op.results).isdisjoint(results):
                for x in op.operands:
                    yield partial(self.made_of, ops, [x if y.owner is op else y for y in results])
            for block in op.blocks if isinstance(op, RegionOp) else ():
                *inner, end = block.ops
                yield partial(self.made_of, inner, [y for y in end.operands if y.owner in inner])
        for number, each in enumerate(self.call.module.walk()):
            if len(each.results) == 1 and not isinstance(each.parent_op(), WhileOp):
                for at in (at for at, x in enumerate(each.operands) if x.type in each.result_types):
                    yield partial(self._bypassing, number, at)

    def _with_constant_sizes(self) -> Call:
        run_passes(module := self.call.module.clone(), [Specialize(None, self.call.open_sizes)])
        return _tidied(self.call.of(module))

    def _bypassing(self, number: int, operand: int) -> Call:
        op = next(islice((module := self.call.module.clone()).walk(), number, None))
        op.results[0].replace_all_uses_with(op.operands[operand])
        return _tidied(self.call.of(module))


def _without_runs(items: list) -> Iterator[list]:
    """The items less each half of them, then less each quarter, and so on."""
    length = len(items)
    while length:
        length //= 2
        for start in range(0, len(items), max(length, 1)) if length or len(items) == 1 else ():
            yield items[:start] + items[start + max(length, 1) :]


def _tidied(call: Call) -> Call:
    """Without the ops, the arguments and the parameters that nothing needs."""
    function, inputs = call.function, list(call.inputs)
    remove_dead(reversed((block := function.body.block).ops))
    for argument in reversed(block.args):
        if not argument.uses:
            del inputs[argument.index]
            block.erase_arg(argument)
    function.update_function_type()
    verify(call.module)
    needed = {name: x for name, x in call.parameters.items() if name in parameters_of(function)}
    return Call(call.module, inputs, needed)


def _size_of(call: Call) -> tuple[int, ...]:
    return len(list(call.module.walk())), len(call.function.function_type.outputs), len(call.inputs)


class Reducer:
    """`fails` says whether a variant of the reference's call still shows the fault."""

    def __init__(self, reference: Reference, fails: Callable[[Reference], bool]) -> None:
        self.call, self.most_steps, self.fails = reference.call, reference.most_steps, fails

    def _attempt(self, candidate: Candidate, limit: tuple[int, ...] | None = None) -> Call | None:
        try:
            call = candidate()
            if limit and _size_of(call) >= limit:
                return None
            reference = Reference(call, most_steps=self.most_steps)
        except IRError:
            return None
        return call if self.fails(reference) else None

    def _ops_needed(self, parts: _Parts) -> int:
        def is_enough(count: int) -> bool:
            return self._attempt(partial(parts.first, count)) is not None

        return bisect_left(range(len(parts.ops)), True, key=is_enough)

    def place(self) -> str | None:
        """The line of the op with which the fault first shows."""
        count = self._ops_needed(parts := _Parts(self.call))
        return describe_location(parts.ops[count - 1].location) if count else None

    def reduce(self) -> Call:
        parts = _Parts(call := self.call)
        call = self._attempt(partial(parts.first, self._ops_needed(parts))) or call
        passed = 0  # a candidate that has failed seldom works later, so others come first
        while True:
            candidates = list(enumerate(_Parts(call).candidates()))
            for number, candidate in candidates[passed:] + candidates[:passed]:
                if smaller := self._attempt(candidate, _size_of(call)):
                    call, passed = smaller, number
                    break
            else:
                return call
