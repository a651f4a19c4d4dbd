"""Static programs: building, differentiating and running them."""

from irgrad.frontend.backward import append_backward, grad_var_name, gradients
from irgrad.frontend.compiled_program import BuildStrategy, CompiledProgram
from irgrad.frontend.executor import Executor
from irgrad.frontend.names import name_scope
from irgrad.frontend.program import (
    Program,
    default_main_program,
    default_startup_program,
    program_guard,
)
from irgrad.frontend.scope import Scope, global_scope, scope_guard
from irgrad.frontend.state import data
from irgrad.frontend.tensor import Tensor as Variable
from irgrad.metric import accuracy
from irgrad.nn.parameters import WeightNormParamAttr, create_parameter
from irgrad.optimizer.averaging import ExponentialMovingAverage
from irgrad.static import amp, nn
from irgrad.static.custom import py_func
from irgrad.static.input_spec import InputSpec
from irgrad.static.io import (
    deserialize_persistables,
    deserialize_program,
    is_persistable,
    load,
    load_from_file,
    load_inference_model,
    load_program_state,
    load_vars,
    save,
    save_inference_model,
    save_to_file,
    save_vars,
    serialize_persistables,
    serialize_program,
)
from irgrad.static.places import cpu_places, cuda_places
from irgrad.static.printing import Print
from irgrad.static.programs import (
    create_global_var,
    is_parameter,
    normalize_program,
    set_program_state,
)
from irgrad.static.roc import auc
from irgrad.tensor.indexing import setitem

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "ExponentialMovingAverage",
    "InputSpec",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "WeightNormParamAttr",
    "accuracy",
    "amp",
    "append_backward",
    "auc",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "cuda_places",
    "data",
    "default_main_program",
    "default_startup_program",
    "deserialize_persistables",
    "deserialize_program",
    "global_scope",
    "grad_var_name",
    "gradients",
    "is_parameter",
    "is_persistable",
    "load",
    "load_from_file",
    "load_inference_model",
    "load_program_state",
    "load_vars",
    "name_scope",
    "nn",
    "normalize_program",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
    "save_to_file",
    "save_vars",
    "scope_guard",
    "serialize_persistables",
    "serialize_program",
    "set_program_state",
    "setitem",
]
