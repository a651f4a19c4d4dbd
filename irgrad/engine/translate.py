"""The generated code of a function, as text."""

from xdsl.dialects.builtin import ModuleOp

from irgrad.dialects.errors import IRError
from irgrad.engine.artifact import sources_of
from irgrad.engine.compiler import isolate
from irgrad.engine.pipelines import Compile, run_passes
from irgrad.passes.targets import GPUS, find_machine, find_target
from irgrad_runtime import jit

FORMATS = ("llvm", "asm", "ptx")


def translate(
    module: ModuleOp,
    to: str,
    func: str | None = None,
    sizes: tuple[int, ...] = (),
    target: str | None = None,
) -> str:
    """`sizes` are as for the pass `specialize`. The module is not changed.

    The target is by default `cuda` for PTX, of which there is a module for each wave, else `host`.
    """
    if to not in FORMATS:
        raise IRError(f"cannot translate to '{to}'; choose from {list(FORMATS)}")
    target = target or ("cuda" if to == "ptx" else "host")
    if (to == "ptx") != (target in GPUS):
        find_machine(target)
        raise IRError(f"the target '{target}' cannot be translated to '{to}'")
    own = isolate(module, func)
    run_passes(own, Compile(None, sizes, target=target).passes())
    source, *waves = sources_of(own)
    if to == "ptx":
        return "\n".join(f"// wave {number}\n{ptx}" for number, ptx in enumerate(waves))
    if to == "llvm":
        return source
    machine = find_target(target)
    assembler = jit.target_machine(machine.triple, machine.cpu, machine.features)
    return assembler.emit_assembly(jit.parse(source))
