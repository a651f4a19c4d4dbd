"""Makes a kernel that strays from a buffer crash, and one that reads stale memory see NaN.

For each launch on a CPU, every buffer is copied to pages of its own, hard against one that cannot
be touched: by turns the page after it and the page before it. Operands are read-only. Results, the
arena and the slots of loops start as NaN. Buffers that the plan puts in one place stay in one.
"""

import ctypes
import itertools
import mmap
import os

import numpy as np

from irgrad.codegen.llvm import as_ref
from irgrad.codegen.step import StepWriter
from irgrad.dialects.kernel import LaunchOp
from irgrad.dialects.specs import spec_of
from irgrad_runtime import abi, arenas, dynamic_step

NAN_BYTE = 255
GUARD_BYTES = 16 * mmap.PAGESIZE
_Words = ctypes.POINTER(ctypes.c_int64)
_Launch = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)
_libc = ctypes.CDLL(None)


def _protect(address, size, access):
    assert not _libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access)


def guarded_empty(shape, dtype, at_start=False):
    """An array of NaN that ends, or else starts, where its pages do."""
    size = np.empty(shape, dtype).nbytes  # it raises as the runtime would
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * GUARD_BYTES, mmap.MAP_PRIVATE), np.uint8)
    pages[GUARD_BYTES : GUARD_BYTES + room] = NAN_BYTE
    for start in (0, GUARD_BYTES + room):
        _protect(pages.ctypes.data + start, GUARD_BYTES, 0)
    return np.ndarray(shape, dtype, pages, GUARD_BYTES + (0 if at_start else room - size))


def _launch_on_copies(runtime, kernel, arguments, tasks, layout, at_start):
    """Gives the copy of each result, by the address that it stands for."""
    first, operands, count, inherits = layout[:4]
    sizes, offsets = layout[4 : 4 + count], layout[4 + count : 4 + 2 * count]
    places = [arguments[first + at] - offsets[at] for at in range(count)]
    read = set(itertools.compress(places, sizes[: operands + inherits]))
    written, copies = set(places[operands:]), {}
    for place in set(places):
        size = max(size for size, other in zip(sizes, places, strict=True) if other == place)
        copies[place] = copy = guarded_empty((size,), np.dtype("uint8"), at_start)
        if place in read:
            ctypes.memmove(copy.ctypes.data, place, size)
        if place in read - written:
            before = copy.ctypes.data % mmap.PAGESIZE
            _protect(copy.ctypes.data - before, before + size, mmap.PROT_READ)
    moved = [copies[place].ctypes.data + by for place, by in zip(places, offsets, strict=True)]
    table = np.array([*arguments[:first], *moved], np.int64)
    _Launch(runtime[0])(runtime, kernel, table.ctypes.data, tasks)
    return {place: copies[place] for place in written}


@ctypes.CFUNCTYPE(None, _Words, ctypes.c_void_p, _Words, ctypes.c_int64, _Words)
def _launch_guarded(runtime, kernel, arguments, tasks, layout):
    _launch_on_copies(runtime, kernel, arguments, tasks, layout, at_start=True)
    for place, copy in _launch_on_copies(runtime, kernel, arguments, tasks, layout, False).items():
        ctypes.memmove(place, copy.ctypes.data, copy.size)


def guard_buffers(patch):
    """Applies to what is compiled from now on. Such code holds an address, so it is not cached."""
    write_op, launch = StepWriter.write_op, StepWriter.launch

    def note_op(writer, op):
        writer.current = op
        write_op(writer, op)

    def write_launch(writer, kernel, buffers, tasks):
        if writer.on_gpu:
            return launch(writer, kernel, buffers, tasks)
        function, op = writer.function, writer.current
        assert isinstance(op, LaunchOp)
        steps = itertools.zip_longest(op.attrs["offsets"], op.body.arg_types, fillvalue=0)
        words = [writer.first_buffer, len(op.operands), len(buffers), int(op.attrs["inherits"])]
        words += map(writer.byte_count, (*op.operands, *op.results))
        words += (offset * spec_of(buffer).dtype.itemsize for offset, buffer in steps)
        layout = function.stack("i64", len(words))
        for at, word in enumerate(words):
            function.effect(f"store {as_ref(word)}, {function.offset(layout, 'i64', at)}")
        writer.fill(buffers, writer.first_buffer)
        address = ctypes.cast(_launch_guarded, ctypes.c_void_p).value
        given = ", ".join(
            map(str, (writer.runtime, kernel, writer.arguments, as_ref(tasks), layout))
        )
        return function.effect(f"call void inttoptr (i64 {address} to ptr)({given})")

    def take(_, size):
        return guarded_empty((abi.ARENA_HEADER + size,), np.dtype("uint8"))

    patch.setenv("IRGRAD_CACHE_DIR", os.devnull)
    patch.setattr(StepWriter, "write_op", note_op)
    patch.setattr(StepWriter, "launch", write_launch)
    patch.setattr(arenas.Arenas, "take", take)
    patch.setattr(arenas.Arenas, "append", lambda *_: None)
    patch.setattr(dynamic_step, "aligned_empty", guarded_empty)
