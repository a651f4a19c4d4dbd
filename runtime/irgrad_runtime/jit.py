"""LLVM IR to object code, and object code into this process.

Code is one or more object files, each after its length.
"""

import ctypes
import itertools
import struct
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from irgrad_runtime.forks import fork_safe_lock
from irgrad_runtime.interruptions import uninterrupted

_LENGTH = struct.Struct("<Q")
_LIBRARIES_A_LINKER = 32
_library_numbers = itertools.count()
_options_lock = fork_safe_lock()
fork_safe_lock(ffi.lib._lock._lock)  # llvmlite holds it during each call


@cache
def target_machine(triple: str, cpu: str, features: str, copy: int = 0) -> llvm.TargetMachine:
    """Each `copy` is a machine of its own, since only one thread at a time may use one."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    # Level 1 selects and allocates as well as level 2 on our code, which is already optimized.
    return target.create_target_machine(cpu, features, opt=1, reloc="pic", codemodel="small")


def parse(source: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(source, llvm.create_context())
    module._owned = True  # its context frees it, and in a cycle of garbage may well go first
    module.verify()
    return module


@uninterrupted()  # or else Ctrl-C could leave llvmlite locked, or a machine in use
def compile_modules(
    sources: Sequence[str], triple: str, cpu: str = "", features: str = ""
) -> bytes:
    """Compiles each on a thread of its own."""

    def compile_one(number: int) -> bytes:
        machine = target_machine(triple, cpu, features, number + 1)
        return _emit_object(machine, parse(sources[number]))

    with _options_lock:
        # Strength reduction takes a third of the time, and gains nothing on our simple addresses.
        llvm.set_option("irgrad", "-disable-lsr=1")
        try:
            with ThreadPoolExecutor(len(sources)) as threads:
                others = [threads.submit(compile_one, at) for at in range(1, len(sources))]
                objects = [compile_one(0), *(other.result() for other in others)]
        finally:
            llvm.set_option("irgrad", "-disable-lsr=0")
    return code_of(objects)


def _emit_object(machine: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    """As `machine.emit_object`, without llvmlite's global lock. Each module has its own context."""
    with ffi.OutputString() as error:
        if not (buffer := ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)):
            raise RuntimeError(str(error))
    code = ctypes.string_at(
        ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    )
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def code_of(objects: Sequence[bytes]) -> bytes:
    return b"".join(_LENGTH.pack(len(each)) + each for each in objects)


def objects_in(code: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(code):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(code, end)[0]
        yield code[start:end]


class Library(dict[str, int]):
    """The address of each symbol. The code stays loaded while this lives."""


@lru_cache(1)
def _linker(generation: int) -> llvm.LLJIT:
    """It keeps 9 KiB for each library that it ever loaded, so it is replaced now and then."""
    # Unlike MCJIT, LLJIT reports a missing symbol instead of ending the process.
    # JITLink keeps an object's sections together. The older linker aborts if they land 2 GB apart.
    machine = target_machine(llvm.get_process_triple(), "", "")
    return llvm.create_lljit_compiler(machine, use_jit_link=True)


@uninterrupted()
def load(code: bytes, *symbols: str) -> Library:
    builder = llvm.JITLibraryBuilder().add_current_process()
    for each in objects_in(code):
        builder.add_object_img(each)
    for symbol in symbols:
        builder.export_symbol(symbol)
    linker = _linker((number := next(_library_numbers)) // _LIBRARIES_A_LINKER)
    tracker = builder.link(linker, f"irgrad{number}")
    library = Library({symbol: tracker[symbol] for symbol in symbols})
    weakref.finalize(library, _unload, tracker, linker).atexit = False
    return library


def _unload(tracker: llvm.ResourceTracker, _: llvm.LLJIT) -> None:
    """The linker must outlive the tracker, even in a cycle of garbage."""
    tracker.close()


def load_source(source: str, *symbols: str) -> Library:
    """Compiles a module for any processor of this kind, and loads it."""
    return load(compile_modules([source], llvm.get_process_triple()), *symbols)
