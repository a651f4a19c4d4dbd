"""A module as a graph, in Graphviz's language DOT and as SVG.

A box is an op, or a kernel with the ops that were fused into it. Parameters, constants and sizes
are lines in the boxes that use them. Regions and functions are clusters.
"""

import html
import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from io import StringIO
from itertools import count, groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.printer import Printer

from irgrad.dialects.control import IfOp, LoopOp, RegionOp, YieldOp
from irgrad.dialects.core import DenseOp, DimOp, FullOp
from irgrad.dialects.errors import describe_location
from irgrad.dialects.functions import functions_of
from irgrad.dialects.kernel import CodeOp, LaunchOp
from irgrad.dialects.literals import print_literal
from irgrad.dialects.names import unique_names
from irgrad.dialects.op import Op
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import DataOp, ParameterOp, SetParameterOp
from irgrad.engine.kernel_info import KernelInfo
from irgrad.passes.estimates import even_part
from irgrad_runtime.extras import import_extra
from irgrad_runtime.forks import fork_safe_lock

PART_NODES = 100
"""A larger graph is laid out in parts, since Graphviz's time grows much faster than its input."""
LONGEST_EDGE = 20
"""In boxes. In all but a small graph, longer ones would hide the rest."""
MAX_LINE, MAX_LINES = 44, 12
COLOURS = {
    "boundary": "#f1f3f5",
    "forward": "#dbeafe",
    "backward": "#ffe4d1",
    "update": "#d9f2dc",
    "product": "#e6dcfa",
    "reduction": "#d3f1ee",
    "pointwise": "#fdf3c8",
}
"""For inputs and results, for ops by their role, and for kernels by their loops."""

_STYLE = """\
graph [fontname=Helvetica fontsize=11 labeljust=l color="#9aa5b1" style=rounded
  ranksep=0.28 nodesep=0.22 tooltip=" "]
node [shape=box style="rounded,filled" color="#7b8794" fontname=Helvetica fontsize=10
  margin="0.09,0.04" height=0.25]
edge [color="#7b8794" arrowsize=0.6 tooltip=" "]"""
_layout_lock = fork_safe_lock()

Cluster = tuple[int, str]
"""Its number and its title."""


@dataclass(eq=False)
class _Node:
    key: str
    title: str
    kind: str
    clusters: tuple[Cluster, ...]
    lines: list[str]
    sources: list["_Node"] = field(default_factory=list)


def to_dot(module: ModuleOp) -> str:
    """The whole module as one graph."""
    return _write(_Graph(module).nodes)


def to_svgs(module: ModuleOp, prefix: str = "") -> list[str]:
    """Consecutive parts of the graph. The id of each box is `prefix` and a name like `kernel3`."""
    graphviz = import_extra("pygraphviz", "pictures")
    nodes = _Graph(module, prefix).nodes
    size, parts = even_part(len(nodes), PART_NODES), []
    reach = LONGEST_EDGE if len(nodes) > PART_NODES // 2 else math.inf
    for start in range(0, len(nodes), size):
        with _layout_lock:  # Graphviz has global state
            graph = graphviz.AGraph(string=_write(nodes[start : start + size], reach))
            text = graph.draw(format="svg", prog="dot").decode()
        parts.append(text[text.index("<svg") :])
    return parts


class _Graph:
    def __init__(self, module: ModuleOp, prefix: str = "") -> None:
        self.nodes: list[_Node] = []
        self.origins: dict[SSAValue, _Node | str] = {}
        """The box that makes each value, or the line that stands for it."""
        self.prefix, self.numbers, self.kernels = prefix, count(), count()
        functions = functions_of(module)
        for name, function in functions.items():
            self.names = unique_names(function)
            clusters = self.inside((), f"@{name}") if len(functions) > 1 else ()
            for at, argument in enumerate(function.args):
                self.add_value(argument, f"input {at}", clusters)
            self.add_block(function.body.block, clusters)

    def inside(self, clusters: tuple[Cluster, ...], title: str) -> tuple[Cluster, ...]:
        return (*clusters, (next(self.numbers), title))

    def add(
        self,
        title: str,
        kind: str,
        clusters: tuple[Cluster, ...],
        operands: Iterable[SSAValue] = (),
        lines: Iterable[str] = (),
        results: Sequence[SSAValue] = (),
    ) -> _Node:
        origins = dict.fromkeys(map(self.origins.__getitem__, operands))
        details = [*lines, *(each for each in origins if isinstance(each, str))]
        passed_on = (
            y for y in results if not isinstance(y.get_user_of_unique_use(), SetParameterOp)
        )
        node = _Node(
            f"{self.prefix}node{next(self.numbers)}",
            title,
            kind,
            clusters,
            [*details, *map(self.describe, passed_on)],
            [each for each in origins if isinstance(each, _Node)],
        )
        self.origins.update(dict.fromkeys(results, node))
        self.nodes.append(node)
        return node

    def add_value(
        self, value: SSAValue, title: str, clusters: tuple[Cluster, ...], *sources: SSAValue
    ) -> None:
        self.add(title, "boundary", clusters, sources, results=[value])

    def describe(self, value: SSAValue) -> str:
        name = f" %{self.names[value]}" if value in self.names else ""
        return f"→ {spec_of(value.type)}{name}"

    def add_block(self, block: Block, clusters: tuple[Cluster, ...]) -> None:
        for op in block.ops:
            match op:
                case ParameterOp():
                    self.origins[op.results[0]] = f"reads {op.attrs['parameter_name']}"
                case DimOp():
                    name = self.names.get(op.operands[0])
                    tensor = f"%{name}" if name else spec_of(op.operands[0].type)
                    self.origins[op.results[0]] = f"size {op.attrs['axis']} of {tensor}"
                case FullOp():
                    self.origins[op.results[0]] = f"constant {_literal(op.attrs['value'])}"
                case DenseOp():
                    self.origins[op.results[0]] = f"constant {op.spec}"
                case SetParameterOp() if isinstance(node := self.origins[op.operands[0]], _Node):
                    name = op.attrs["parameter_name"]
                    verb = "updates" if f"reads {name}" in node.lines else "writes"
                    node.lines = [x for x in node.lines if x != f"reads {name}"]
                    node.lines.append(f"{verb} {name}")
                case DataOp():
                    self.add_value(op.results[0], f"input {op.attrs['name']}", clusters)
                case ReturnOp():
                    for at, value in enumerate(op.operands):
                        self.add(f"result {at}", "boundary", clusters, [value])
                case LaunchOp():
                    self.add_kernel(op, clusters)
                case RegionOp():
                    self.add_regions(op, clusters)
                case CodeOp() | YieldOp():
                    pass
                case _:
                    role = op.role if isinstance(op, Op) else "forward"
                    self.add(op.name, role, clusters, op.operands, _attributes(op), op.results)

    def add_kernel(self, op: LaunchOp, clusters: tuple[Cluster, ...]) -> None:
        number, info = next(self.kernels), KernelInfo.of(op)
        counts = Counter(name.removeprefix("core.") for name in info.ops)
        fused = (name if n == 1 else f"{name}×{n}" for name, n in counts.items())
        lines = textwrap.wrap(", ".join(fused) or "copy", MAX_LINE - 8)
        if place := describe_location(op.location):
            lines.append(place.rpartition("/")[2].rpartition(":")[0])
        kind = "product" if op.contraction else "reduction" if op.loops else "pointwise"
        title = f"kernel {number}  {list(op.attrs['space'])}"
        node = self.add(title, kind, clusters, op.operands, lines, op.results)
        node.key = f"{self.prefix}kernel{number}"

    def add_regions(self, op: RegionOp, clusters: tuple[Cluster, ...]) -> None:
        """The op's own box comes last, and takes what its regions yield."""
        clusters = self.inside(clusters, op.name)
        own, yielded = op.operands[: op.own_operand_count], list[SSAValue]()
        titles = ("then", "else") if isinstance(op, IfOp) else ("value", "gradient")
        for block, title in zip(op.blocks, titles, strict=False):
            inner = clusters if len(op.blocks) == 1 else self.inside(clusters, title)
            arguments, captures = op.split_arguments(block)
            for argument, capture in zip(captures, op.captures, strict=True):
                self.origins[argument] = self.origins[capture]
            for at, argument in enumerate(arguments):
                title = f"argument {at}"
                if isinstance(op, LoopOp):
                    title = f"state {at}" if at < op.carried else f"row {at - op.carried}"
                sources = own[at : at + 1] if block is op.blocks[0] else ()
                self.add_value(argument, title, inner, *sources)
            self.add_block(block, inner)
            yielded += block.last_op.operands if block.last_op else ()
        operands = [*own, *yielded] if isinstance(op, IfOp) else yielded
        self.add(op.name, op.role, clusters, operands, _attributes(op), op.results)


def _attributes(op: Operation) -> list[str]:
    if isinstance(op, CallOp):
        return [f"@{op.callee.string_value()}"]
    stated = op.stated() if isinstance(op, Op) else {}
    return [f"{name} = {_literal(value)}" for name, value in stated.items()]


def _literal(value: object) -> str:
    print_literal(Printer(stream := StringIO()), value)
    return stream.getvalue()


def _write(nodes: Sequence[_Node], reach: float = math.inf) -> str:
    """A source outside `nodes`, or more than `reach` boxes back, is drawn as a small link to it."""
    places, links = {node: at for at, node in enumerate(nodes)}, count()

    def write(members: Iterable[_Node], depth: int) -> Iterator[str]:
        for rest, group in groupby(members, lambda node: node.clusters[depth : depth + 1]):
            if rest:
                yield f"subgraph cluster{rest[0][0]} {{ label=<<b>{_text(rest[0][1])}</b>>"
                yield from (*write(group, depth + 1), "}")
                continue
            for node in group:
                colour = COLOURS[node.kind]
                yield f'{node.key} [id={node.key} fillcolor="{colour}" label=<{_label(node)}>]'
                for source in node.sources:
                    if source in places and places[node] - places[source] <= reach:
                        edges.append(f"{source.key} -> {node.key}")
                        continue
                    link, title = f"link{next(links)}", _text(source.title.partition("  ")[0])
                    yield f'{link} [href="#{source.key}" style="rounded,dashed" label=<↑ {title}>]'
                    edges.append(f"{link} -> {node.key} [style=dashed]")

    edges: list[str] = []
    return "\n".join(["digraph module {", _STYLE, *write(nodes, 0), *edges, "}"])


def _label(node: _Node) -> str:
    lines = node.lines
    if len(lines) > MAX_LINES:
        lines = [*lines[: MAX_LINES - 1], f"and {len(lines) - MAX_LINES + 1} more lines"]
    rows = [f"<b>{_text(node.title)}</b>", *map(_text, lines)]
    cells = "".join(f'<tr><td align="left">{row}</td></tr>' for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


def _text(text: str) -> str:
    """For a label in DOT's kind of HTML, where a backslash is an escape too."""
    short = text if len(text) <= MAX_LINE else text[: MAX_LINE - 1] + "…"
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in short)
    return html.escape(visible).replace("\\", "\\\\")
