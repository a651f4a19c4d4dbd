"""Functions on a whole program and its lasting state."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from irgrad.frontend import names
from irgrad.frontend.arguments import as_list
from irgrad.frontend.copying import copy_inference
from irgrad.frontend.program import Program, require_program
from irgrad.frontend.scope import write_all
from irgrad.frontend.state import declare, fixed_spec
from irgrad.frontend.tensor import Parameter, Tensor
from irgrad.nn.initializer import Constant
from irgrad.tensor.creation import full


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: Any,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """A tensor full of `value`. If `persistable`, it keeps what is assigned to it between runs."""
    if not persistable:
        return full(shape, value, dtype, name=name)
    tensor = Tensor.named(
        name or names.generate("global_var"), fixed_spec(shape, dtype), persistable=True
    )
    return declare(tensor, Constant(value).sample)


def is_parameter(var: Tensor) -> bool:
    """True for a parameter, trainable or not, and False for any other tensor."""
    return isinstance(var, Parameter)


def normalize_program(
    program: Program, feed_vars: Tensor | Sequence[Tensor], fetch_vars: Tensor | Sequence[Tensor]
) -> Program:
    """A copy of `program` that computes only `fetch_vars` from `feed_vars`, and updates nothing."""
    require_program(program)
    pruned = Program()
    copy_inference(program.recorder, pruned.recorder, as_list(feed_vars), as_list(fetch_vars))
    return pruned


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Gives values, by name, to the program's persistable tensors in the global scope.

    If one does not fit, none is set. A name that the program lacks gives a warning.
    """
    require_program(program)
    specs = {tensor.name: tensor.spec for tensor in program.list_vars() if tensor.persistable}
    write_all(specs, {name: value for name, value in state_dict.items() if name in specs})
    if unused := [name for name in state_dict if name not in specs]:
        warnings.warn(f"the program has no persistable tensors named {unused}", stacklevel=2)
