"""Runs every op case and its gradient through `convert-to-linalg`, against the interpreter."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from control_cases import CONTROL_CASES
from differential import assert_close, with_gradient
from op_cases import CASES
from runners import compile_in_iree, compile_in_mlir
from tqdm import tqdm

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlir", metavar="PREFIX", help="run with this MLIR, and not with IREE")
    parser.add_argument("--open", action="store_true", help="leave the inputs' sizes open")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    options, passed = parser.parse_args(), 0
    cases = [case for case in CASES + CONTROL_CASES if case.op != "core.call_host"]
    for case in tqdm(cases, disable=None):
        module = case.module(options.dtype, options.open)
        module, arrays = with_gradient(module, case.arrays(options.dtype))
        try:
            if options.mlir:
                function = compile_in_mlir(module, options.mlir)
            else:
                (function,) = compile_in_iree([module])
            assert_close(function(*arrays), module.interpret(*arrays))
            passed += 1
        except Exception as error:  # noqa: BLE001 (the tools raise errors of many kinds)
            tqdm.write(f"{case}: {type(error).__name__}: {' '.join(str(error).split())[:160]}")
    print(f"{passed} of {len(cases)} cases agree")
