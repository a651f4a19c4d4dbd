"""Between saved files on one side, and programs and the global scope on the other."""

import hashlib
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irgrad.dialects.functions import parameters_of, require_match
from irgrad.dialects.specs import TensorSpec
from irgrad.engine import atomic
from irgrad.engine.saved import Interface, Saved, SavedFileError, read, read_file
from irgrad.frontend import copying
from irgrad.frontend.program import Program
from irgrad.frontend.scope import global_scope, write_all
from irgrad.frontend.static_recorder import RANDOM_SPEC, RANDOM_STATE
from irgrad.frontend.tensor import Setting, Tensor
from irgrad_runtime.interruptions import uninterrupted

__all__ = ["Saved", "read", "read_file"]

_VARIABLE_SUFFIX = ".variable.safetensors"


def stored_values(specs: Mapping[str, TensorSpec]) -> dict[str, np.ndarray]:
    """Copies from the global scope. They are checked, so that what is saved will load."""
    scope = global_scope()
    scope.require(specs)
    values = {name: scope.read(name) for name in specs}
    for name, value in values.items():
        require_match(f"parameter '{name}' in the scope", TensorSpec.of(value), specs[name])
    return values


def pack_checkpoint(program: Program, specs: Mapping[str, TensorSpec]) -> Saved:
    """The tensors of `specs`, and what else the next run of `program` depends on."""
    schedules = {
        name: {"kind": type(schedule).__name__, "state": schedule.state_dict()}
        for name, schedule in _schedules_of(program).items()
    }
    return Saved(stored_values(specs), program.recorder.generator.get_state(), schedules=schedules)


@uninterrupted()
def resume(program: Program, specs: Mapping[str, TensorSpec], saved: Saved) -> None:
    """Restores all that `pack_checkpoint` took, or nothing."""
    values, schedules = saved.select(specs), []
    for name, schedule in _schedules_of(program).items():
        entry, kind = saved.schedules.get(name, {}), type(schedule).__name__
        if entry.get("kind") == kind:
            schedules.append((schedule, schedule.state_dict(), entry["state"]))
        else:
            message = f"{saved.file} has no state for the {kind} of '{name}', so that is unchanged"
            warnings.warn(message, stacklevel=3)
    try:
        for schedule, _, state in schedules:
            schedule.set_state_dict(state)
    except (ValueError, TypeError, KeyError) as error:
        for schedule, before, _ in schedules:
            schedule.set_state_dict(before)
        raise SavedFileError(saved.file, str(error)) from None
    write_all(specs, values)
    if saved.random_state is not None:
        program.recorder.generator.set_state(saved.random_state)


def _schedules_of(program: Program) -> dict[str, Any]:
    settings = (each for each in program.list_vars() if isinstance(each, Setting))
    return {each.name: each.source for each in settings if hasattr(each.source, "state_dict")}


def pack_model(
    program: Program, feeds: Sequence[Tensor | str], fetches: Sequence[Tensor | str]
) -> tuple[Saved, dict[str, TensorSpec]]:
    """What computes `fetches` from `feeds`, with no weights yet, and the weights that it needs."""
    source, pruned = program.recorder, Program()
    copying.copy_inference(source, pruned.recorder, feeds, fetches)
    weights = parameters_of(pruned.recorder.function)
    interface = Interface(
        inputs=[source.find(feed).name for feed in feeds],
        outputs=[source.find(fetch).name for fetch in fetches],
        trainable=[each.name for each in pruned.all_parameters() if each.trainable],
        draws=source.draws,
    )
    return Saved(program=(pruned.to_module(), interface)), weights


def unpack_model(saved: Saved) -> tuple[Program, list[str]]:
    """The program in a file, and the names of its inputs."""
    (module, interface), program = saved.require_program(), Program()
    recorder = program.recorder
    copying.load(module, None, recorder, interface.outputs)
    state = recorder.tensors.get(RANDOM_STATE)
    if state is not None and (state.persistable or state.spec != RANDOM_SPEC):
        raise SavedFileError(saved.file, f"{RANDOM_STATE} must be an input of type {RANDOM_SPEC}")
    recorder.draws = max(interface.draws, state is not None)
    trainable = set(interface.trainable)
    for parameter in program.all_parameters():
        parameter.trainable = parameter.name in trainable
    return program, interface.inputs


def write_with(path: Path, write: atomic.Writer) -> None:
    atomic.make_folder(path.parent)
    atomic.replace_file(path, write)


def write_file(path: Path, saved: Saved) -> None:
    write_with(path, saved.write)


def write_bytes(path: Path, content: bytes) -> None:
    write_with(path, lambda draft: draft.write_bytes(content))


def write_folder(folder: Path, tensors: Mapping[str, np.ndarray]) -> None:
    """Saves one file a tensor, all or none. Other files in the folder stay."""
    atomic.make_folder(folder)
    writers = {_file_name(name): Saved({name: x}).write for name, x in tensors.items()}
    atomic.replace_files(folder, writers)


def read_folder(folder: Path, names: Collection[str] | None) -> Saved:
    """The tensors that `write_folder` saved: all of them, or those of `names` that are there."""
    tensors: dict[str, np.ndarray] = {}
    with atomic.current_files(folder) as files:
        wanted: Iterable[str] = files if names is None else map(_file_name, names)
        for file in wanted:
            if file in files and file.endswith(_VARIABLE_SUFFIX):
                found = read_file(files[file]).tensors
                if list(map(_file_name, found)) != [file]:
                    raise SavedFileError(str(files[file]), f"it is the file for {list(found)}")
                tensors |= found
    if names is None and not tensors:
        raise SavedFileError(str(folder), "the folder holds no files from save_vars")
    return Saved(tensors, file=str(folder))


def _file_name(name: str) -> str:
    """Never a path or a hidden file, and different for each name even where case is ignored."""
    plain = re.sub(r"^\.|[^a-z0-9_.@-]", "_", name.lower())[:100]
    if plain != name or not name:
        plain += "+" + hashlib.sha256(name.encode()).hexdigest()[:16]
    return plain + _VARIABLE_SUFFIX
