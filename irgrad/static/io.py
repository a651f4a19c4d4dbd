"""Saving and loading checkpoints, chosen variables and inference models."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from irgrad.dialects.specs import TensorSpec
from irgrad.frontend import saving
from irgrad.frontend.arguments import as_list, file_name, reject, require_callable
from irgrad.frontend.executor import Executor
from irgrad.frontend.program import Program, default_main_program, program_of, require_program
from irgrad.frontend.saving import Saved
from irgrad.frontend.scope import write_all
from irgrad.frontend.tensor import Tensor

PathLike: TypeAlias = str | os.PathLike[str]
Tensors: TypeAlias = Tensor | Sequence[Tensor]
Predicate: TypeAlias = Callable[[Tensor], bool]


def is_persistable(var: Tensor) -> bool:
    """Whether a scope keeps the tensor's value from one run to the next."""
    if not isinstance(var, Tensor):
        raise TypeError(f"expected a Tensor, but got {type(var).__name__}")
    return var.persistable


def save(program: Program, model_path: PathLike, protocol: int = 4) -> None:
    """Saves the program's persistable tensors, its learning-rate schedules and the random state.

    The file is `model_path + ".checkpoint.safetensors"`. Nothing is pickled, whatever `protocol`.
    """
    require_program(program)
    saved = saving.pack_checkpoint(program, _chosen(program))
    saving.write_file(file_for(model_path, "checkpoint"), saved)


def load(
    program: Program,
    model_path: PathLike,
    executor: Executor | None = None,
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Restores all that `save` saved for the program, or only the tensors of `var_list`.

    The startup program need not have run. If anything is missing or does not fit, nothing changes.
    """
    require_program(program)
    _require_executor(executor)
    specs = _chosen(program, var_list)
    saved = _read_state(model_path, specs)
    if var_list is None:
        saving.resume(program, specs, saved)
    else:
        write_all(specs, saved.select(specs))


def load_program_state(
    model_path: PathLike, var_list: Sequence[Tensor] | None = None
) -> dict[str, np.ndarray]:
    """The saved tensors by name, or only those of `var_list`. It changes no scope."""
    if var_list is None:
        return _read_state(model_path, None).tensors
    specs = _specs(var_list)
    return _read_state(model_path, specs).select(specs)


def save_vars(
    executor: Executor | None,
    dirname: PathLike,
    main_program: Program | None = None,
    vars: Sequence[Tensor] | None = None,
    predicate: Predicate | None = None,
    filename: PathLike | None = None,
) -> None:
    """Saves `vars`, or the persistable tensors that `predicate` picks, or else all of those.

    Each gets a file in the folder `dirname`, unless `filename` names one there for them all.
    """
    _require_executor(executor)
    folder, values = Path(dirname), saving.stored_values(_chosen(main_program, vars, predicate))
    if not values:
        warnings.warn("no persistable tensor is chosen, so nothing is saved", stacklevel=2)
    elif filename:
        saving.write_file(folder / filename, Saved(values))
    else:
        saving.write_folder(folder, values)


def load_vars(
    executor: Executor | None,
    dirname: PathLike,
    main_program: Program | None = None,
    vars: Sequence[Tensor] | None = None,
    predicate: Predicate | None = None,
    filename: PathLike | None = None,
) -> None:
    """Restores tensors that `save_vars` saved, all or none. They are chosen in the same way."""
    _require_executor(executor)
    folder, specs = Path(dirname), _chosen(main_program, vars, predicate)
    saved = saving.read_file(folder / filename) if filename else saving.read_folder(folder, specs)
    write_all(specs, saved.select(specs))


def save_inference_model(
    path_prefix: PathLike,
    feed_vars: Tensors,
    fetch_vars: Tensors,
    executor: Executor | None,
    *,
    program: Program | None = None,
    clip_extra: bool = True,
    legacy_format: bool = False,
    skip_prune_program: bool = False,
) -> None:
    """Saves what `normalize_program` gives, with its weights from the global scope.

    The file is `path_prefix + ".inference.safetensors"`. Ops have no extra attributes to clip.
    """
    _require_executor(executor)
    reject(legacy_format=legacy_format, skip_prune_program=skip_prune_program)
    saved, weights = _packed(program, feed_vars, fetch_vars)
    saved.tensors = saving.stored_values(weights)
    saving.write_file(file_for(path_prefix, "inference"), saved)


def load_inference_model(
    path_prefix: PathLike,
    executor: Executor | None,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """Puts a model's weights in the global scope, and returns `[program, input names, outputs]`."""
    _require_executor(executor)
    reject(model_filename=model_filename, params_filename=params_filename)
    saved = saving.read_file(file_for(path_prefix, "inference"))
    program, inputs = saving.unpack_model(saved)
    specs = _chosen(program)
    write_all(specs, saved.select(specs))
    return [program, inputs, program.outputs]


def serialize_program(
    feed_vars: Tensors,
    fetch_vars: Tensors,
    *,
    program: Program | None = None,
    legacy_format: bool = False,
) -> bytes:
    """What `save_inference_model` would write, without the weights."""
    reject(legacy_format=legacy_format)
    return _packed(program, feed_vars, fetch_vars)[0].to_bytes()


def deserialize_program(data: bytes) -> Program:
    """The program in the bytes of a saved model. Its results are `program.outputs`."""
    return saving.unpack_model(_read_bytes(data))[0]


def serialize_persistables(
    feed_vars: Tensors,
    fetch_vars: Tensors,
    executor: Executor | None,
    *,
    program: Program | None = None,
) -> bytes:
    """The weights that `serialize_program` leaves out, from the global scope."""
    _require_executor(executor)
    return Saved(saving.stored_values(_packed(program, feed_vars, fetch_vars)[1])).to_bytes()


def deserialize_persistables(program: Program, data: bytes, executor: Executor | None) -> None:
    """Puts the weights of `program` in the global scope, all or none."""
    require_program(program)
    _require_executor(executor)
    specs = _chosen(program)
    write_all(specs, _read_bytes(data).select(specs))


def save_to_file(path: PathLike, content: bytes) -> None:
    """Replaces a file by `content`, at once or not at all."""
    _require_bytes(content)
    saving.write_bytes(Path(file_name(path)), content)


def load_from_file(path: PathLike) -> bytes:
    """The bytes of a file."""
    return Path(path).read_bytes()


def _require_bytes(data: object) -> None:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"expected bytes, but got {type(data).__name__}")


def _read_bytes(data: bytes) -> Saved:
    _require_bytes(data)
    return saving.read(BytesIO(data), "<bytes>")


def _packed(
    program: Program | None, feed_vars: Tensors, fetch_vars: Tensors
) -> tuple[Saved, dict[str, TensorSpec]]:
    if not (fetches := as_list(fetch_vars)):
        raise ValueError("fetch_vars must hold at least one tensor")
    if program is None:
        first = fetches[0]
        program = program_of(first) if isinstance(first, Tensor) else default_main_program()
    require_program(program)
    return saving.pack_model(program, as_list(feed_vars), fetches)


def _chosen(
    program: Program | None,
    tensors: Sequence[Tensor] | None = None,
    predicate: Predicate | None = None,
) -> dict[str, TensorSpec]:
    program = default_main_program() if program is None else program
    require_program(program)
    require_callable(optional=True, predicate=predicate)
    if tensors is None:
        lasting = filter(is_persistable, program.list_vars())
        return _specs(each for each in lasting if predicate is None or predicate(each))
    if predicate is not None:
        raise ValueError("give either vars or predicate, not both")
    return _specs(tensors)


def _specs(tensors: Tensor | Iterable[Tensor]) -> dict[str, TensorSpec]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if passing := [each.name for each in listed if not is_persistable(each)]:
        raise ValueError(f"{passing} are not persistable, so no scope holds their values")
    return {each.name: each.spec for each in listed}


def file_for(prefix: PathLike, kind: str) -> Path:
    """A path that ends in `.safetensors` is the whole name. Any other is the start of one."""
    text = file_name(prefix)
    return Path(text if text.endswith(".safetensors") else f"{text}.{kind}.safetensors")


def _read_state(path: PathLike, names: Collection[str] | None) -> Saved:
    """A checkpoint if there is one, or else the folder or file that `save_vars` wrote there."""
    if Path(f"{os.fsdecode(path)}.checkpoint.safetensors").exists() or not os.path.exists(path):
        return saving.read_file(file_for(path, "checkpoint"))
    return saving.read_folder(Path(path), names) if os.path.isdir(path) else saving.read_file(path)


def _require_executor(executor: object) -> None:
    """Values move to a device when a program runs there, so the executor has no more to say."""
    if not isinstance(executor, Executor | None):
        raise TypeError(f"expected an Executor, but got {type(executor).__name__}")
