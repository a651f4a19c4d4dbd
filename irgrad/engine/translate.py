"""The generated code of a function, as text."""

from xdsl.dialects.builtin import ModuleOp

from irgrad.dialects.errors import IRError
from irgrad.engine.artifact import source_of
from irgrad.engine.compiler import isolate
from irgrad.engine.pipelines import Compile, run_passes
from irgrad.passes.targets import find_target
from irgrad_runtime import jit

FORMATS = ("llvm", "asm")


def translate(
    module: ModuleOp,
    to: str,
    func: str | None = None,
    sizes: tuple[int, ...] = (),
    target: str = "host",
) -> str:
    """`sizes` are as for the pass `specialize`. The module is not changed."""
    if to not in FORMATS:
        raise IRError(f"cannot translate to '{to}'; choose from {list(FORMATS)}")
    machine, own = find_target(target), isolate(module, func)
    run_passes(own, Compile(None, sizes, target=target).passes())
    if to == "llvm":
        return source_of(own)
    assembler = jit.target_machine(machine.triple, machine.cpu, machine.features)
    return assembler.emit_assembly(jit.parse(source_of(own)))
