"""A wave as one GPU kernel, in which each member has a range of the blocks.

`irgrad_runtime.abi` says how it is called. Its members are the function's kernels, and the copies
that bring the inputs in and the results out.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from irgrad.codegen.llvm import Function, Integer, Ref, constant
from irgrad.codegen.ptx.assembly import KernelSource
from irgrad.codegen.ptx.cores import CoreWriter
from irgrad.codegen.ptx.function import ThreadFunction
from irgrad.codegen.ptx.panels import PanelWriter
from irgrad.codegen.ptx.teams import TeamWriter
from irgrad.codegen.ptx.threads import Frame
from irgrad.dialects.errors import IRError
from irgrad.dialects.extents import Size, atoms, call_of, product, symbol, terms_of
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.kernel.loops import index_attributes
from irgrad.dialects.specs import spec_of
from irgrad.passes.estimates import typical
from irgrad.passes.group_waves import count_blocks
from irgrad.passes.schedule.panels import fits_panels
from irgrad.passes.schedule.teams import fits_teams
from irgrad_runtime import abi

MAX_ARGUMENTS = 4000
"""A kernel's arguments, of 8 bytes each, must fit in 32,764 bytes."""
MAX_NARROW_INDEX = 2**30
"""It leaves room in 32 bits for the indices of masked elements, which overshoot."""

_RECORD = Ref("%record", "ptr")
_UNIT_WORDS = abi.COPY_UNIT // 8


@dataclass(frozen=True)
class Member:
    """The body of a function of `%block`, `%record`, the sizes, and so many `%argument`s."""

    body: str
    arguments: int
    declarations: tuple[str, ...]
    shared_bytes: int


def _member(
    index_type: str, arguments: int, write: Callable[[ThreadFunction, list[Ref]], None]
) -> Member:
    function = ThreadFunction({}, index_type)
    write(function, [Ref(f"%argument{at}", "ptr") for at in range(arguments)])
    return Member(function.finish(), arguments, tuple(function.declarations), function.shared_bytes)


def kernel_member(
    launch: LaunchOp, size_names: Sequence[str], first_check: int, is_guarded: bool
) -> Member:
    sizes = {name: Ref(f"%size{at}", "i64") for at, name in enumerate(size_names)}

    def write(function: ThreadFunction, buffers: list[Ref]) -> None:
        panel_writer = CoreWriter if launch.attrs["cores"] else PanelWriter
        writer = panel_writer if launch.attrs["panel"] else TeamWriter
        frame = Frame(buffers, sizes, _RECORD, first_check, is_guarded)
        if count_blocks(launch) != 0:
            writer(function, launch, frame).write_block()

    try:
        if len(launch.body.args) > MAX_ARGUMENTS:
            raise IRError(f"touches more than the {MAX_ARGUMENTS} tensors that a GPU kernel can")
        if not (fits_panels if launch.attrs["panel"] else fits_teams)(launch):
            raise IRError("has a schedule that does not fit it: run schedule again")
        return _member(_index_type(launch), len(launch.body.args), write)
    except IRError as error:
        raise error.at(launch.location, launch.name) from None


def _index_type(launch: LaunchOp) -> str:
    """32 bits, if every size is known and every index is sure to fit."""
    nests = [launch, *launch.loops]
    ends = {name: typical(extent) for nest in nests for name, extent in nest.axes.items()}
    indices = [op.attrs[name] for op in launch.body.walk() for name in index_attributes(op)]  # type: ignore[attr-defined]
    indices += [extent for nest in nests for extent in nest.axes.values()]
    calls = (call_of(atom) for index in indices for atom in atoms(index))
    indices += [call[1] for call in calls if call]
    counts = [
        count_blocks(launch) * abi.BLOCK_THREADS,
        *(product(ends[name] for name in nest.axes) for nest in nests),
        *(spec_of(buffer.type).count for buffer in launch.body.args),
        *(_magnitude(index, ends) for index in indices),
    ]
    return "i32" if all(isinstance(n, int) and n < MAX_NARROW_INDEX for n in counts) else "i64"


def _magnitude(index: Size, ends: Mapping[str, int]) -> Size:
    """A bound on `index` and on each of its terms, with every axis below its end."""

    def bound(atom: str) -> Size:
        if call := call_of(atom):
            left, right = (_magnitude(part, ends) for part in call[1:])
            is_quotient = call[0] == "floordiv" and isinstance(call[2], int)
            return left // right + 1 if is_quotient else left + right
        return ends.get(atom, symbol(atom))

    return sum(abs(scale) * product(map(bound, term)) for term, scale in terms_of(index).items())


def _copy_unit(function: ThreadFunction, arguments: Sequence[Ref], unit: Integer) -> None:
    target, source, count = arguments[:3]
    word = function.multiply(unit, _UNIT_WORDS)
    with function.where(function.below(unit, function.convert("ptrtoint", count, "i64"))):
        values = function.load(function.offset(source, "i64", word), "i64", _UNIT_WORDS)
        function.store(function.offset(target, "i64", word), values)


def _write_upload(function: ThreadFunction, arguments: list[Ref]) -> None:
    first = function.multiply(function.block, abi.BLOCK_THREADS)
    _copy_unit(function, arguments, function.add(first, function.thread))


def _write_commit(function: ThreadFunction, arguments: list[Ref]) -> None:
    with function.when(function.binary("icmp eq", function.read(_RECORD, "i64"), 0)):
        _write_upload(function, arguments)


def _write_download(function: ThreadFunction, arguments: list[Ref]) -> None:
    mailbox, trips = arguments[3], function.convert("ptrtoint", arguments[4], "i64")

    def trip(number: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
        row = function.add(function.multiply(function.block, trips), number)
        unit = function.add(function.multiply(row, abi.BLOCK_THREADS), function.thread)
        _copy_unit(function, arguments, unit)
        return []

    function.repeat(trips, [], trip)
    function.barrier()
    with function.where(function.below(function.thread, 1)):
        function.effect("call void @host_fence()")
        flag = function.offset(mailbox, "i8", function.block)
        function.effect(f"store volatile {constant(1, 'i8')}, {flag}")


def _write_move(function: ThreadFunction, arguments: list[Ref]) -> None:
    """A thread takes one unit: at once if that is whole and aligned, or else byte by byte."""
    target, source = arguments[:2]
    *addresses, copied, total = (function.convert("ptrtoint", x, "i64") for x in arguments)
    unit = function.add(function.multiply(function.block, abi.BLOCK_THREADS), function.thread)
    start = function.multiply(unit, abi.COPY_UNIT)
    skew = function.binary("and", function.binary("or", *addresses), abi.COPY_UNIT - 1)
    is_whole = function.binary("icmp sle", function.add(start, abi.COPY_UNIT), copied)
    is_wide = function.binary("and", function.binary("icmp eq", skew, 0), is_whole)

    def copy_byte(number: Integer, _: Sequence[Ref]) -> Sequence[Ref]:
        at = function.add(start, number)
        byte = function.read(function.offset(source, "i8", at), "i8", 1, function.below(at, copied))
        function.store(function.offset(target, "i8", at), [byte])
        return []

    with function.when(function.binary("icmp eq", function.read(_RECORD, "i64"), 0)):
        with function.when(is_wide):
            words = function.load(function.offset(source, "i8", start), "i64", _UNIT_WORDS)
            function.store(function.offset(target, "i8", start), words)
        left = function.minimum(function.subtract(total, start), abi.COPY_UNIT)
        function.repeat(function.select(is_wide, 0, left), [], copy_byte)


@cache
def transfer_member(kind: str) -> Member:
    arguments, write = {
        abi.UPLOAD: (3, _write_upload),
        abi.COMMIT: (3, _write_commit),
        abi.DOWNLOAD: (5, _write_download),
        abi.MOVE: (4, _write_move),
    }[kind]
    return _member("i64", arguments, write)


def write_wave(members: Sequence[Member], size_count: int) -> KernelSource:
    common = [_RECORD, *(Ref(f"%size{at}", "i64") for at in range(size_count))]
    clock = Ref("%clock", "i64")
    names = {member: f"@member{at}" for at, member in enumerate(dict.fromkeys(members))}
    function, parameters = Function({}), [clock, *common]
    function.effect("call void @await_turn()")
    block = function.pinned("call i32 @block_index()", "i32")
    _stamp(function, block, clock)
    start = constant(0, "i32")
    calls: dict[Member, tuple[Ref, list[Ref]]] = {}
    for at, member in enumerate(members):
        own = [Ref(f"%argument{at}.{number}", "ptr") for number in range(member.arguments)]
        parameters += [count := Ref(f"%blocks{at}", "i64"), *own]
        blocks = function.convert("trunc", count, "i32")
        number = function.binary("sub", block, start)
        is_own, given = function.binary("icmp ult", number, blocks), [number, *common, *own]
        if member in calls:  # equal members share their code
            was_own, others = calls[member]
            given = [function.select(is_own, *pair) for pair in zip(given, others, strict=True)]
            is_own = function.binary("or", is_own, was_own)
        calls[member], start = (is_own, given), function.binary("add", start, blocks)
    for member, (is_own, given) in calls.items():
        with function.when(is_own):
            function.effect(f"call void {names[member]}({_listed(given)})")
            function.leave(Ref("", "void"))

    lines = list(dict.fromkeys(line for member in names for line in member.declarations))
    for member, name in names.items():
        own = [Ref(f"%argument{at}", "ptr") for at in range(member.arguments)]
        taken = _listed([Ref("%block", "i32"), *common, *own])
        lines.append(f"define internal void {name}({taken}) alwaysinline {member.body}")
    lines.append(f"define void @{abi.WAVE_ENTRY}({_listed(parameters)}) #0 {function.finish()}")
    return KernelSource("\n".join(lines), max(member.shared_bytes for member in members))


def _stamp(function: Function, block: Ref, clock: Ref) -> None:
    is_timed = function.binary("icmp ne", clock, 0)
    place = function.binary("or", block, function.pinned("call i32 @thread_index()", "i32"))
    is_first = function.binary("icmp eq", place, constant(0, "i32"))
    with function.when(function.binary("and", is_timed, is_first)):
        now = function.pinned("call i64 @nanoseconds()", "i64")
        function.effect(f"store {now}, {function.convert('inttoptr', clock, 'ptr')}, align 8")


def _listed(values: Sequence[Ref]) -> str:
    return ", ".join(map(str, values))
