"""LLVM IR to object code, and object code into this process."""

import itertools
from functools import cache

import llvmlite.binding as llvm

_library_numbers = itertools.count()


@cache
def target_machine(triple: str, cpu: str, features: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    # Level 1 selects and allocates as well as level 2 on our code, which is already optimized.
    return target.create_target_machine(cpu, features, opt=1, reloc="pic", codemodel="small")


def host_machine() -> llvm.TargetMachine:
    return target_machine(llvm.get_process_triple(), "", "")


def parse(source: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(source, llvm.create_context())
    module.verify()
    return module


@cache
def _linker() -> llvm.LLJIT:
    # Unlike MCJIT, LLJIT reports a missing symbol instead of ending the process.
    # JITLink keeps an object's sections together. The older linker aborts if they land 2 GB apart.
    return llvm.create_lljit_compiler(host_machine(), use_jit_link=True)


def load(code: bytes, *symbols: str) -> llvm.ResourceTracker:
    """Maps each of `symbols` to its address. The code stays loaded while the result lives."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for symbol in symbols:
        builder.export_symbol(symbol)
    return builder.link(_linker(), f"irgrad{next(_library_numbers)}")
