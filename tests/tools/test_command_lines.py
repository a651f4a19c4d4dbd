"""The tools' files, statuses and messages. The lit tests cover what they print of a module."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest

from irgrad import ir
from irgrad.passes.simplify import Simplify
from irgrad_tools import opt, run, translate

SCALE = """\
func.func @scale(%x: tensor<?x2xf32>, %n: tensor<i8>) -> (tensor<?x2xf32>, tensor<f32>) {
  %w = builtin.parameter {parameter_name = "w"} : tensor<f32>
  func.return %x, %w : tensor<?x2xf32>, tensor<f32>
}
"""
BAD_LINE = "func.func @f(%x: f32) { func.return }"


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds `f.mlir`, and gives its status and output."""
    monkeypatch.chdir(tmp_path)
    Path("f.mlir").write_text(SCALE)

    def call(line):
        name, *arguments = shlex.split(line)
        tools = {"irgrad-opt": opt, "irgrad-run": run, "irgrad-translate": translate}
        return tools[name].main(arguments), *capsys.readouterr()

    return call


@pytest.mark.parametrize("name", ["irgrad-opt", "irgrad-run", "irgrad-translate --to llvm"])
def test_every_tool_fails_with_one_line(tool, name):
    Path("bad.mlir").write_text("\n  func.func @f(%x: tensor<2xf32) {}")
    for arguments, start in [
        ("bad.mlir", "bad.mlir:2:32: error: "),
        ("missing.mlir", f"{name.split()[0]}: error: missing.mlir: No such file"),
        ("f.mlir --frobnicate", f"{name.split()[0]}: error: unrecognized arguments: --frobnicate"),
        ("f.mlir -p frobnicate", f"{name.split()[0]}: error: there is no pass 'frobnicate'"),
    ]:
        status, output, error = tool(f"{name} {arguments}")
        assert (status, output, error.count("\n")) == (1, "", 1)
        assert error.startswith(start)


def test_a_failure_leaves_the_output_file_alone(tool):
    assert tool("irgrad-opt f.mlir -p prune{keep=9} -o f.mlir")[0] == 1
    assert (os.listdir(), Path("f.mlir").read_text()) == (["f.mlir"], SCALE)


def test_the_output_may_be_the_input_or_a_link_to_it(tool):
    Path("link").symlink_to("f.mlir")
    Path("f.mlir").chmod(0o600)
    assert tool("irgrad-opt f.mlir -p prune{keep=0} -o link") == (0, "", "")
    assert "parameter" not in Path("f.mlir").read_text()
    assert Path("f.mlir").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir()) == ["f.mlir", "link"]


def test_an_output_that_cannot_be_written_is_named(tool):
    status, _, error = tool("irgrad-opt f.mlir -o no/such/folder")
    assert status == 1
    assert "cannot write no/such/folder: No such file" in error


def test_a_pass_that_breaks_the_module_is_named(tool, monkeypatch):
    def drop_return(self, function):
        function.body.block.last_op.detach()

    monkeypatch.setattr(Simplify, "apply_to", drop_return)
    status, _, error = tool("irgrad-opt f.mlir -p decompose,simplify")
    assert status == 1
    assert error.startswith("f.mlir:1:1: error: after simplify, the module is not valid: ")


@pytest.mark.parametrize(
    "source",
    [
        f"{BAD_LINE} // expected-error {{{{needs a tensor}}}}",
        f"// expected-error@+2 {{{{needs a tensor}}}}\n\n{BAD_LINE}",
        f"{BAD_LINE}\n// expected-error @-1 {{{{needs a tensor}}}}",
        f"// expected-error @below {{{{needs a tensor}}}}\r\n{BAD_LINE}",
        f"{BAD_LINE}\n// expected-error @above {{{{needs a tensor}}}}",
        f"{BAD_LINE} // expected-error-re {{{{such as tensor<f{{{{[0-9]+}}}}>}}}}",
        "// expected-error @unknown {{the module has no function}}",
        SCALE,
    ],
)
def test_expectations_that_are_met(tool, source):
    Path("f.mlir").write_text(source)
    status, _, error = tool("irgrad-opt f.mlir -p prune --verify-diagnostics")
    assert (status, error) == (0, "")


@pytest.mark.parametrize(
    ("source", "messages"),
    [
        (BAD_LINE, ["1:1: error: unexpected error: func.func: needs a tensor"]),
        ("\n// expected-error {{x}}", ['2:1: error: expected error "x" was not produced']),
        ("// expected-note {{x}}", ['1:1: error: expected note "x" was not produced']),
        (f"// expected-error {{{{tensor}}}}\n{BAD_LINE}", ["2:1: error: unexp", "1:1: error: exp"]),
        (f"// expected-error @+1 {{{{.}}}}x\n{BAD_LINE}", ["1:1: error: write it as expected-"]),
        (f"// expected-error @+1 {{{{n.*}}}}\n{BAD_LINE}", ["2:1: error: unexp", "1:1: error: ex"]),
        ("// expected-error-re {{a{{(}}}}", ["1:1: error: cannot read the regular expression"]),
    ],
)
def test_expectations_that_are_not_met(tool, source, messages):
    Path("f.mlir").write_text(source)
    status, _, error = tool("irgrad-opt f.mlir --verify-diagnostics")
    assert status == 1
    for line, message in zip(error.splitlines(), messages, strict=True):
        assert line.startswith(f"f.mlir:{message}")


def test_inputs_and_parameters_from_files(tool):
    np.save("x.npy", np.arange(4, dtype=">f4").reshape(2, 2).T)
    np.savez("state.npz", w=np.float32(5), other=np.zeros(3))
    line = "irgrad-run f.mlir -i x.npy -i 0 --parameters state.npz"
    expected = "result 0: float32[2, 2] = [[0, 2], [1, 3]]\nresult 1: float32[] = 5\n"
    assert tool(line) == (0, expected, "")
    assert tool(f"{line} --parameter w=-1e-3")[1].endswith("= -0.001\n")


@pytest.mark.parametrize(
    ("value", "printed"),
    [("2x2=[1,2,3,4]", "[[1, 2], [3, 4]]"), ("1x2=-inf", "[[-inf, -inf]]"), ("0x2=1", "[]")],
)
def test_an_inline_value_may_give_its_shape(tool, value, printed):
    _, output, _ = tool(f"irgrad-run f.mlir --interpret -i {value} -i -1 --parameter w=0")
    assert output.splitlines()[0].endswith(f"= {printed}")


class Tripwire:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i 1x2=0", "@scale takes 2 inputs, but gets 1"),
        ("-i 0 -i 0", "input 0 of @scale is float32[?, 2], so give its shape too"),
        ("-i 1x3=0 -i 0 --parameter w=0", "must have shape [?, 2], but has [1, 3]"),
        ("-i 2x2=[1] -i 0", "cannot give input 0 of @scale the shape 2x2"),
        ("-i [[1,2],[3]] -i 0", "must be an array of numbers that float32 can hold"),
        ("-i 1x2=0 -i 128", "input 1 of @scale must be an array of numbers that int8 can hold"),
        ("-i 1x2=0 -i 0.5", "numbers that int8 can hold"),
        ("-i one -i 0", "cannot read 'one' as input 0 of @scale"),
        ("-i doubles.npy -i 0 --parameter w=0", "must be float32, but is float64"),
        ("-i objects.npy -i 0", "cannot read objects.npy"),
        ("-i empty.npy -i 0", "cannot read empty.npy"),
        ("-i missing.npy -i 0", "missing.npy: No such file"),
        ("-i 1x2=0 -i 0", "parameter 'w' is read, but has no value"),
        ("-i 1x2=0 -i 0 --parameter v=0", "@scale has no parameter 'v'; it has ['w']"),
        ("-i 1x2=0 -i 0 --parameters objects.npz", "cannot read objects.npz"),
        ("-i 1x2=0 -i 0 --parameters doubles.npy", "cannot read doubles.npy"),
        ("-i 1x2=0 -i 0 --parameter w=0 --target z80", "there is no target 'z80'"),
        ("--interpret --time", "--time and --target are for compiled code"),
        ("--func other", "the module has no function @other"),
    ],
)
def test_bad_values_are_explained(tool, arguments, message):
    np.save("doubles.npy", np.zeros((1, 2)))
    np.save("objects.npy", np.array([Tripwire()]))
    np.savez("objects.npz", w=np.array([Tripwire()]))
    Path("empty.npy").touch()
    status, output, error = tool(f"irgrad-run f.mlir {arguments}")
    assert (status, output) == (1, "")
    assert message in error
    assert not Path("unpickled").exists()


def test_a_dump_replays(tool, monkeypatch):
    monkeypatch.setenv("IRGRAD_DUMP", "dump")
    ir.parse(SCALE).compile()(np.ones((3, 2), "float32"), 0, parameters={"w": np.float32(1)})
    monkeypatch.chdir("dump")
    (saved,) = Path().glob("*.mlir")
    command = saved.read_text().splitlines()[0].removeprefix("// ")
    assert saved.with_suffix(".pipeline").read_text().strip() in command
    status, output, error = tool(command)
    assert (status, error) == (0, "")
    assert "tensor<3x2xf32>" in output
