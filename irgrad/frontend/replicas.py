"""Parameters of which each rank holds a copy, and how those copies are kept equal."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from itertools import compress, count, zip_longest
from typing import Any

import numpy as np
from xdsl.ir import Block

from irgrad.dialects.builder import Builder
from irgrad.dialects.callers import caller_location
from irgrad.dialects.dist import BroadcastFromOp
from irgrad.dialects.specs import type_of
from irgrad.frontend.collectives import exchange, gather_objects
from irgrad.frontend.contents import array_of, set_all
from irgrad.frontend.eager.graph import tensor_of
from irgrad.frontend.eager.primitives import Rows
from irgrad.frontend.eager.template import Template
from irgrad.frontend.eager.trace import record
from irgrad.frontend.eager.writes import set_slot
from irgrad.frontend.mode import process
from irgrad.frontend.program import program_guard, program_of
from irgrad.frontend.recording import recording
from irgrad.frontend.scope import global_scope
from irgrad.frontend.static_recorder import holders_of
from irgrad.frontend.tensor import Tensor
from irgrad.passes.average_gradients import AverageGradients

MAX_TEMPLATES = 64


class Replicas:
    """The state of one model. Its tensors keep it alive, so no garbage collector affects a rank.

    `ranks` are the members of the group with the number `group`. The sizes are in bytes.
    """

    _numbers = count()

    def __init__(
        self,
        state: Mapping[str, Tensor],
        group: int,
        ranks: Sequence[int],
        bucket_sizes: tuple[int, int],
        finds_unused: bool,
    ) -> None:
        self.number = next(self._numbers)
        self.pauses = 0
        """How many `no_sync` blocks are open."""
        self._names = {tensor: name for name, tensor in state.items()}
        self._group, self._finds_unused = group, finds_unused
        self._averaging = AverageGradients(None, (), len(ranks), group, *bucket_sizes)
        self._templates: dict[tuple, Template] = {}
        options = f"buckets of {bucket_sizes} bytes and find_unused_parameters={finds_unused}"
        self._require_alike([*map(self._describe, self._names), options], ranks)
        for tensor in self._names:
            tensor._replicas = self
        process.after_backward = _average

    def _describe(self, tensor: Tensor) -> str:
        return f"{'frozen ' * tensor.stop_gradient}'{self._names[tensor]}' as {tensor.spec}"

    def _require_alike(self, lines: list[str], ranks: Sequence[int]) -> None:
        first, *others = gather_objects(lines, self._group, "the descriptions of a model")
        for rank, theirs in zip(ranks[1:], others, strict=True):
            for one, other in zip_longest(first[:-1], theirs[:-1], fillvalue="nothing more"):
                _require_same(ranks[0], one, rank, other)
            _require_same(ranks[0], first[-1], rank, theirs[-1])

    def equalize(self) -> None:
        """Gives each rank the first one's values: now, and at the end of any startup program."""
        for tensor, name in self._names.items():
            if tensor.is_eager or tensor.name in global_scope():
                set_all([(name, tensor, exchange(array_of(tensor), "broadcast", self._group))])
            for holder in () if tensor.is_eager else holders_of(tensor):
                if holder.is_startup and tensor.name in holder.writes:
                    with holder.editing("DataParallel"):
                        own = holder.read(tensor)
                        first = holder.emit(BroadcastFromOp, own, root=0, group=self._group)
                        holder.rebind(tensor, first)

    def _label(self, chosen: Sequence[Tensor]) -> str:
        """Differs between ranks that would average different gradients."""
        digest = zlib.crc32(repr([self._names[x] for x in chosen]).encode())
        label, present = f"gradients (set {digest:08x})", set(chosen)
        for tensor, name in self._names.items():
            if not (tensor.stop_gradient or tensor in present):
                return f"{label} that lack '{name}': try find_unused_parameters=True"
        return label

    def average_now(self) -> None:
        """Adds one call to the trace, whose buckets do not depend on where that is cut."""
        used: Any = [not x.stop_gradient and x._grad is not None for x in self._names]
        if self._finds_unused:
            used = exchange(np.array(used, np.uint8), "max", self._group, label="usage flags")
        gradients = []
        for parameter in (chosen := list(compress(self._names, used))):
            if parameter._grad is None:
                parameter._grad = tensor_of(Rows(parameter.spec))
            gradients.append(parameter._grad)
        key = (*map(id, chosen), *[id(x.spec) for x in gradients])
        template = self._templates.get(key) or self._add_template(key, chosen, gradients)
        means = record(template, [x._slot for x in gradients])
        for gradient, mean in zip(gradients, means, strict=True):
            set_slot(gradient, mean)

    def _add_template(self, key: tuple, chosen: list[Tensor], gradients: list[Tensor]) -> Template:
        builder = Builder(block := Block(arg_types=[type_of(x.spec) for x in gradients]))
        builder.location = caller_location()
        means = self._averaging.means(list(map(builder.value, block.args)), self._label(chosen))
        if len(self._templates) >= MAX_TEMPLATES:
            self._templates.clear()
        self._templates[key] = template = Template(block, [mean.ref for mean in means])
        return template

    def average_in_program(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        """Appends the means of the gradients, which take over their names."""
        parameters, gradients = zip(*pairs, strict=True)
        with (
            program_guard(program_of(gradients[0])),
            recording("gradients", "backward") as recorder,
        ):
            own = list(map(recorder.read, gradients))
            means = self._averaging.means(own, self._label(parameters))
            for gradient, mean in zip(gradients, means, strict=True):
                recorder.rebind(gradient, mean)


def _require_same(rank: int, line: str, other_rank: int, other_line: str) -> None:
    if line != other_line:
        raise ValueError(
            f"the ranks have different models: rank {rank} has {line}, "
            f"where rank {other_rank} has {other_line}"
        )


def _average(pairs: Mapping[Tensor, Any]) -> None:
    """`pairs` are the leaves that a backward pass has reached, each with its gradient."""
    models = {x._replicas for x in pairs if x._replicas and not x._replicas.pauses}
    for model in sorted(models, key=lambda model: model.number):
        if next(iter(pairs)).is_eager:
            model.average_now()
        else:
            model.average_in_program([pair for pair in pairs.items() if pair[0]._replicas is model])
