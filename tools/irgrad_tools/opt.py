"""`irgrad-opt`: runs a pipeline of passes on a module, and prints the result."""

import argparse
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from irgrad.dialects.errors import IRError
from irgrad.dialects.text import parse, to_text
from irgrad.dialects.verifier import verify_after
from irgrad.engine.pipeline_text import describe_passes, parse_pipeline
from irgrad.engine.pipelines import known_passes, run_passes
from irgrad_tools.cli import ToolParser, read_input, write_output
from irgrad_tools.expectations import check_diagnostics
from irgrad_tools.report import Report

SPLIT_MARK = "// -----"


def main(argv: Sequence[str] | None = None) -> int:
    parser = ToolParser(
        "irgrad-opt", "Runs passes on a module, and prints the result.", describe_passes()
    )
    parser.add_pipeline_argument("such as 'autodiff{func=f wrt=0},simplify'")
    flags = {
        "--split-input-file": f"treat each part between '{SPLIT_MARK}' lines on its own",
        "--verify-diagnostics": "succeed only if the errors are those in expected-error comments",
        "--mlir-print-op-generic": "print the generic form",
        "--mlir-print-debuginfo": "print locations",
        "--mlir-print-ir-before-all": "print the module to stderr before each pass",
        "--mlir-print-ir-after-all": "print the module to stderr after each pass",
        "--mlir-print-ir-after-change": "print it after a pass only if the pass changed it",
        "--mlir-timing": "print the time of each pass to stderr",
    }
    for flag, help in flags.items():
        parser.add_argument(flag, action="store_true", help=help)
    parser.add_argument(
        "--report",
        metavar="FILE",
        help="also write a web page of each pass's work, the graph and the memory plan",
    )
    for when in ("before", "after"):
        parser.add_argument(
            f"--mlir-print-ir-{when}",
            type=_pass_names,
            action="extend",
            default=[],
            metavar="PASSES",
            help=f"print the module to stderr {when} these passes",
        )
    return parser.run(lambda options: _Driver(parser, options).run(), argv)


def _pass_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in known_passes():
            raise argparse.ArgumentTypeError(f"there is no pass '{name}'")
    return names


def _split(text: str) -> Iterator[tuple[str, int]]:
    """Each part of a file, and the number of its first line."""
    line = 1
    for part in re.split(rf"(?m)^[ \t]*{SPLIT_MARK}[ \t\r]*$", text):
        yield part, line
        line += part.count("\n")


class _Driver:
    def __init__(self, parser: ToolParser, options: argparse.Namespace) -> None:
        self.parser, self.options = parser, options
        self.passes = parse_pipeline(options.pass_pipeline)
        self.seconds: dict[str, float] = defaultdict(float)
        if options.report and options.split_input_file:
            raise IRError("--report shows one module, so it cannot go with --split-input-file")
        if options.report == options.output:
            raise IRError("--report and -o need different files")
        self.report = Report(options.file, self.passes) if options.report else None
        if options.mlir_print_ir_after_change and not options.mlir_print_ir_after:
            options.mlir_print_ir_after_all = True

    def run(self) -> int:
        options = self.options
        text, file, _ = read_input(options.file)
        outputs, has_failed = [], False
        for part, first_line in _split(text) if options.split_input_file else [(text, 1)]:
            output, error = "", None
            try:
                with self.reporting():
                    output = self.transform(part, file, first_line)
            except IRError as caught:
                error = caught
            outputs.append(output)
            faults = [] if error is None else [error]
            if options.verify_diagnostics:
                faults = check_diagnostics(part, file, first_line, error)
            for fault in faults:
                has_failed = True
                self.parser.report(fault)
        if not has_failed or options.output == "-":
            write_output(options.output, f"{SPLIT_MARK}\n".join(outputs))
        if options.mlir_timing:
            self.report_times()
        return int(has_failed)

    def transform(self, text: str, file: str, first_line: int) -> str:
        with self.timing("(parse)"):
            module = parse(text, file, first_line)
        if self.report:
            self.report.record(module, self.seconds["(parse)"])
        for position, each in enumerate(self.passes, 1):
            self.apply(each, module, label := f"{position}. {each.name}")
            if self.report:
                self.report.record(module, self.seconds[label])
        with self.timing("(print)"):
            return self.show(module)

    def apply(self, step: ModulePass, module: ModuleOp, label: str) -> None:
        options = self.options
        if options.mlir_print_ir_before_all or step.name in options.mlir_print_ir_before:
            self.dump(f"Before {step.name}", module)
        before = self.show(module) if options.mlir_print_ir_after_change else None
        with self.timing(label):
            run_passes(module, [step])
        with self.timing("(verify)"):
            verify_after(step.name, module)
        is_wanted = options.mlir_print_ir_after_all or step.name in options.mlir_print_ir_after
        if is_wanted and (before is None or before != self.show(module)):
            self.dump(f"After {step.name}", module)

    def show(self, module: ModuleOp) -> str:
        options = self.options
        return to_text(module, options.mlir_print_op_generic, options.mlir_print_debuginfo) + "\n"

    def dump(self, title: str, module: ModuleOp) -> None:
        print(f"// -----// IR Dump {title} //----- //\n{self.show(module)}", file=sys.stderr)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Writes the report, also when a pass fails or crashes."""
        try:
            yield
        finally:
            if self.report and not isinstance(error := sys.exception(), KeyboardInterrupt):
                write_output(self.options.report, self.report.page(error))

    @contextmanager
    def timing(self, label: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[label] += time.perf_counter() - start

    def report_times(self) -> None:
        total = sum(self.seconds.values())
        rows = sorted(self.seconds.items(), key=lambda row: row[0] in ("(verify)", "(print)"))
        print("Execution time report", file=sys.stderr)
        for label, seconds in (*rows, ("total", total)):
            print(f"{seconds * 1e3:10.2f} ms {seconds / total:7.1%}  {label}", file=sys.stderr)
