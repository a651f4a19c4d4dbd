"""A step with control flow for a GPU. It runs on the host, and lists its launches in a trace."""

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from irgrad.codegen.dynamic_step import DynamicStepWriter
from irgrad.codegen.llvm import Function, Integer, Ref
from irgrad.codegen.step import KernelOf, Signature, copies_of
from irgrad.dialects.control import LoopOp
from irgrad.dialects.kernel import LaunchOp
from irgrad.passes.group_waves import waves_in
from irgrad_runtime import abi

_MOVE_WAVE, _MOVE_WORDS = 0, 5


def list_traced_waves(signature: Signature) -> list[list[int | str]]:
    numbers = {launch: number for number, launch in enumerate(signature.launches)}
    waves: list[list[int | str]] = [[abi.MOVE]]
    return waves + [[numbers[op] for op in wave] for wave in waves_in(signature.launches)]


def count_trace_words(source: FuncOp, signature: Signature) -> int:
    """The most that the step can list between the ends of two trips: each of its ops once."""
    states = sum(op.carried for op in signature.dynamic_ops if isinstance(op, LoopOp))
    moves = len(signature.launches) + states + len(list(copies_of(source)))
    members = [1 + len(op.body.args) for op in signature.launches] + [_MOVE_WORDS] * moves
    return sum(2 + len(signature.symbols) + words for words in members)


class TracedStepWriter(DynamicStepWriter):
    def __init__(
        self, function: Function, source: FuncOp, signature: Signature, kernel_of: KernelOf
    ) -> None:
        super().__init__(function, source, signature, kernel_of)
        self.on_gpu = True
        waves = enumerate(waves_in(signature.launches), _MOVE_WAVE + 1)
        self.waves: dict[Operation, tuple[int, list[LaunchOp]]] = {
            wave[0]: (number, wave) for number, wave in waves
        }
        self.length = function.offset(self.runtime, "i64", abi.TRACE_LENGTH)

    def write_launch(self, op: LaunchOp) -> None:
        """The first kernel of a wave stands for them all."""
        if op not in self.waves:
            return
        number, wave = self.waves[op]
        for launch in wave:
            self.prepare_results(launch)
        members = [
            [self.size(self.kernel_of(x)[1]), *map(self.address, (*x.operands, *x.results))]
            for x in wave
        ]
        if any(member[0] != 0 for member in members):
            self._list(number, members)

    def _list(self, wave: int, members: Sequence[Sequence[Integer]]) -> None:
        function, length = self.function, self._load(self.length)
        words: list[Integer] = [wave, *self.sizes.values()]
        for member in members:
            words += [len(member), *member]
        end = function.offset(self.runtime, "i64", length)
        for at, word in enumerate(words, abi.TRACE_WORDS):
            self._store(function.offset(end, "i64", at), word)
        self._store(self.length, function.add(length, len(words)))

    def _move(self, target: Ref, source: Ref, copied: Integer, total: Integer) -> None:
        function, per_block = self.function, abi.COPY_UNIT * abi.BLOCK_THREADS
        blocks = function.floordiv(function.add(total, per_block - 1), per_block)
        self._list(_MOVE_WAVE, [[blocks, target, source, copied, total]])

    def copy(self, target: Ref, value: SSAValue, count: Integer | None = None) -> None:
        count = self.byte_count(value) if count is None else count
        self._move(target, self.address(value), count, count)

    def inherit(self, result: SSAValue, base: SSAValue) -> None:
        function, target, source = self.function, self.address(result), self.address(base)
        wanted = self.byte_count(result)
        kept = function.minimum(self.byte_count(base), wanted)
        # In place, only the zeros after what is kept remain to be written.
        done = function.select(function.binary("icmp eq", target, source), kept, 0)
        with function.when(function.binary("icmp slt", done, wanted)):
            target, source = (function.offset(each, "i8", done) for each in (target, source))
            self._move(
                target, source, function.subtract(kept, done), function.subtract(wanted, done)
            )

    def read(self, pointer: Ref, element: str) -> Ref:
        function = self.function
        self._store(value := function.offset(self.runtime, "i64", abi.TRACE_VALUE), pointer)
        self._store(function.offset(self.frame, "i64", abi.FRAME_BYTES), int(element[1:]) // 8)
        self._call_back(abi.READ)
        return self._load(value, element)

    def count_work(self, block: Block) -> None:
        """The length of the trace tells when to poll."""

    def poll(self) -> None:
        is_long = self.function.binary("icmp sgt", self._load(self.length), abi.TRACE_LIMIT)
        with self.function.when(is_long):
            self._call_back(abi.POLL)
