"""What `irgrad-run --bisect` and `--reduce` do."""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.dialects.text import to_text
from irgrad.engine.atomic import replace_file
from irgrad.engine.machines import open_machine
from irgrad_tools.faults.bisection import Bisection
from irgrad_tools.faults.isolation import in_child
from irgrad_tools.faults.reduction import Reducer
from irgrad_tools.faults.reference import Call, Reference


def investigate(call: Call, target: str, folder: Path | None = None) -> str:
    """Says that all agrees, or else raises the fault. With a `folder`, it saves a smaller call."""
    for refusal in in_child(partial(_refusals, target)):
        raise refusal
    reference = Reference(call)
    for symbolic in (False, True) if call.open_sizes else (False,):
        bisection = Bisection(target, symbolic)
        if fault := bisection.find_fault(reference):
            break
    else:
        left_open = 1 - reference.decided_share
        caveat = f", though rounding decides {left_open:.1%} of the elements" * (left_open > 0)
        return f"each pass, and the compiled code, agrees with the interpreter{caveat}"
    reducer = Reducer(reference, partial(bisection.shows, fault))
    message = "with sizes left to run time, " * symbolic + str(fault)
    if folder is not None:
        message += f"\n{_save(reducer.reduce(), target, folder)}"
    raise IRError(message, fault.place or reducer.place())


def _refusals(target: str) -> Iterator[Exception]:
    """A process that has opened a GPU cannot fork, so only its children may."""
    try:
        open_machine(target, 0, False)
    except (IRError, RuntimeError) as error:
        yield IRError(str(error))


def _save(call: Call, target: str, folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "reduced.mlir"
    command = ["irgrad-run", path.name, "--bisect", "--target", target]
    options = [("-i", "")] * len(call.inputs) + [("--parameter", f"{n}=") for n in call.parameters]
    for at, array in enumerate([*call.inputs, *call.parameters.values()]):
        replace_file(folder / f"{at}.npy", partial(_write_array, array))
        command += [options[at][0], f"{options[at][1]}{at}.npy"]
    comment = "".join(f"// {line}\n" for line in shlex.join(command).splitlines())
    source = f"{comment}{to_text(call.module, locations=True)}\n"
    replace_file(path, lambda draft: draft.write_text(source, "utf-8"))
    count = len(list(call.function.body.walk())) - 1
    return f"{path} shows it in {count} op{'s' * (count != 1)}, and starts with the command to run"


def _write_array(array: np.ndarray, path: Path) -> None:
    with open(path, "wb") as stream:
        np.save(stream, array, allow_pickle=False)
