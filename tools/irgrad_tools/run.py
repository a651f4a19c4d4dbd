"""`irgrad-run`: runs a function on given inputs, and prints what it gives."""

import argparse
import re
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from xdsl.dialects.func import FuncOp

from irgrad.dialects.errors import IRError
from irgrad.dialects.functions import find_function, parameters_of
from irgrad.dialects.specs import spec_of
from irgrad.dialects.state import SetParameterOp, inputs_of
from irgrad.engine.compiler import KernelTime
from irgrad.engine.interpreter import describe_input, require_input_count
from irgrad.passes.inline import Inline
from irgrad_tools.arrays import format_array, read_archive, read_array
from irgrad_tools.cli import ToolParser, load_module, write_output
from irgrad_tools.faults.reference import Call
from irgrad_tools.faults.report import investigate

_VALUES = """\
A VALUE is one of:
  [[1, 2], [3, 4]]   nested lists of numbers, true, false, inf and nan
  1.5                one number for every element of the declared shape
  2x3=1.5            the same, with a shape for open sizes; 2x2=[1,2,3,4] also works
  file.npy           an array of exactly the declared dtype"""


def main(argv: Sequence[str] | None = None) -> int:
    parser = ToolParser("irgrad-run", "Runs a function, and prints its results.", _VALUES)
    parser._negative_number_matcher = re.compile(r"-([\d.]|inf|nan)")  # these are not flags
    parser.add_function_arguments()
    for flags, metavar, help in (
        (("-i", "--input"), "VALUE", "the next input: arguments first, and then data ops"),
        (("--parameter",), "NAME=VALUE", "a parameter"),
        (("--parameters",), "FILE", "parameters by name, from a .npz file or a saved one"),
    ):
        parser.add_argument(*flags, action="append", default=[], metavar=metavar, help=help)
    for flag, help in (
        ("--interpret", "run in NumPy, not compiled"),
        ("--time", "also print the time of each kernel"),
        ("--bisect", "name the first pass or kernel that disagrees with the interpreter"),
    ):
        parser.add_argument(flag, action="store_true", help=help)
    parser.add_argument(
        "--reduce", type=Path, metavar="DIR", help="as --bisect, and save a small module there"
    )
    return parser.run(_run, argv)


def _run(options: argparse.Namespace) -> int:
    if options.interpret and (options.time or options.target):
        raise IRError("--time and --target are for compiled code, not for --interpret")
    if (options.bisect or options.reduce) and (options.interpret or options.time):
        raise IRError("--bisect and --reduce cannot go with --interpret or --time")
    module, model = load_module(options)
    name = find_function(module.op, options.func).sym_name.data
    inlined = module.apply([Inline(name)]).op
    function = find_function(inlined)  # it shows its callees' parameters
    inputs = _read_inputs(function, options.input)
    given = model.tensors if model else {}
    given |= _read_parameters(function, options.parameters, options.parameter)
    if options.bisect or options.reduce:
        own = {name: x for name, x in given.items() if name in parameters_of(function)}
        verdict = investigate(Call(inlined, inputs, own), options.target or "host", options.reduce)
        write_output(options.output, f"{verdict}\n")
        return 0
    written: dict[str, np.ndarray] = {}
    times = []
    if options.interpret:
        results = module.interpret(*inputs, func=name, parameters=ChainMap(written, given))
    else:
        compiled = module.compile(name, options.target or "host")
        results = compiled(*inputs, parameters=ChainMap(written, given))
        times = _format_times(compiled.profile(*inputs, parameters=given)) if options.time else []
    lines = [format_array(f"result {at}", result) for at, result in enumerate(results)]
    lines += [format_array(f"parameter {each}", written[each]) for each in _written(function)]
    write_output(options.output, "".join(f"{line}\n" for line in lines + times))
    return 0


def _written(function: FuncOp) -> list[str]:
    ops = function.body.block.ops
    return sorted(op.attrs["parameter_name"] for op in ops if isinstance(op, SetParameterOp))


def _read_inputs(function: FuncOp, arguments: Sequence[str]) -> list[np.ndarray]:
    require_input_count(function, len(arguments))
    return [
        read_array(argument, spec_of(value.type), describe_input(function, position))
        for position, (argument, value) in enumerate(
            zip(arguments, inputs_of(function), strict=True)
        )
    ]


def _read_parameters(
    function: FuncOp, archives: Sequence[str], assignments: Sequence[str]
) -> dict[str, np.ndarray]:
    specs = parameters_of(function)
    parameters: dict[str, np.ndarray] = {}
    for path in archives:
        parameters |= read_archive(path, set(specs))
    for assignment in assignments:
        name, _, argument = assignment.partition("=")
        if name not in specs:
            raise IRError(f"@{function.sym_name.data} has no parameter '{name}'; it has {[*specs]}")
        parameters[name] = read_array(argument, specs[name], f"parameter '{name}'")
    return parameters


def _format_times(kernels: Sequence[KernelTime]) -> list[str]:
    total = sum(kernel.seconds for kernel in kernels)
    rows = [
        f"{kernel.seconds * 1e6:10.1f} us {kernel.seconds / (total or 1):6.1%}  "
        f"{kernel.name}  {kernel.summary}  {kernel.place or ''}".rstrip()
        for kernel in kernels
    ]
    return [*rows, f"{total * 1e6:10.1f} us in {len(kernels)} kernels"]
