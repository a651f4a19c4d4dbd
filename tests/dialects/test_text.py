"""Exact round trips, and text that tries to exhaust the reader."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from irgrad import ir
from irgrad.dialects import text
from irgrad.dialects.specs import ELEMENT_TYPES

IDENTITY = "func.func @f(%x: tensor<f32>) -> tensor<f32> {\n  func.return %x : tensor<f32>\n}\n"


def round_trips(module):
    for generic in (False, True):
        again = ir.parse(module.to_text(generic=generic, locations=True))
        assert again.to_text(locations=True) == module.to_text(locations=True)
        yield again


def holding(attribute):
    return f"func.func @f() {{\n  core.full {{value = {attribute}}} : tensor<i64>\n  return\n}}"


@given(st.sampled_from(list(ELEMENT_TYPES)), arrays.array_shapes(min_dims=0, min_side=0), st.data())
def test_a_constant_keeps_every_bit(dtype, shape, data):
    bits = data.draw(arrays.arrays(bool if dtype.kind == "b" else f"u{dtype.itemsize}", shape))
    module = ir.Module()
    with module.function() as f:
        f.returns(f.constant(array := bits.view(dtype)))
    for again in round_trips(module):
        (result,) = again.interpret()
        assert (result.shape, result.dtype) == (array.shape, array.dtype)
        assert result.tobytes() == array.tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("repeats", [1, 20], ids=["listed", "hexadecimal"])
def test_special_floats_keep_every_bit(dtype, repeats):
    limits = np.finfo(dtype)
    numbers = [np.inf, -np.inf, np.nan, -np.nan, -0.0, 1e20, limits.max, limits.smallest_subnormal]
    array = np.array(numbers * repeats, dtype)
    module = ir.Module()
    with module.function() as f:
        f.returns(constant := f.constant(array), *map(constant.full_like, numbers))
    for again in round_trips(module):
        whole, *filled = again.interpret()
        assert whole.tobytes() == array.tobytes()
        assert b"".join(each[0].tobytes() for each in filled) == array[: len(numbers)].tobytes()


@given(st.text(min_size=1))
def test_any_name_survives(name):
    module = ir.Module()
    with module.function(name) as f:
        f.returns(f.parameter(name, []))
    for again in round_trips(module):
        assert again.interpret(func=name, parameters={name: np.float32(3)}) == [3]


@given(st.lists(st.text("x_1$", min_size=1, max_size=5), max_size=6))
def test_values_with_clashing_names_stay_apart(names):
    module = ir.Module()
    with module.function() as f:
        f.returns(*(f.argument([], "int64", name) for name in names))
    for again in round_trips(module):
        assert again.interpret(*range(len(names))) == list(range(len(names)))


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_byte_order_mark_and_line_ends_change_nothing(tmp_path, newline):
    path = tmp_path / "f.mlir"
    path.write_text(f"// é\n{IDENTITY}", "utf-8")
    clean = ir.load(path).to_text(locations=True)
    path.write_text(f"// é\n{IDENTITY}", "utf-8-sig", newline=newline)
    assert ir.load(path).to_text(locations=True) == clean


def test_other_encodings_are_refused_with_a_place(tmp_path):
    path = tmp_path / "f.mlir"
    path.write_text(f"{IDENTITY}// é", "latin-1")
    with pytest.raises(ir.IRError, match=r"f\.mlir:4:4: the text is not UTF-8"):
        ir.load(path)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_TEXT_BYTES", 10)
    (path := tmp_path / "f.mlir").write_text(IDENTITY)
    with pytest.raises(ir.IRError, match="longer than 10 bytes"):
        ir.load(path)


def test_splats_share_one_limit(monkeypatch):
    monkeypatch.setattr(text, "MAX_SPLAT_BYTES", 60)
    line = "core.constant {value = dense<0> : tensor<5xi64>} : tensor<5xi64>\n"
    assert ir.parse(f"func.func @f() {{\n{line} return }}").functions == ["f"]
    with pytest.raises(ir.IRError, match=":3:1: constants that are written as one element"):
        ir.parse(f"func.func @f() {{\n{line * 2} return }}")


def test_only_comments_make_an_empty_module():
    assert ir.parse("// nothing (((\n").functions == []


SUMS = [f"a{at} + b{at}" for at in range(40)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (holding("[" * 100_000), "brackets may nest at most 64 deep"),
        (holding("dense<" + "[" * 100_000), "brackets may nest at most 64 deep"),
        ("builtin.module {" * 100_000, "brackets may nest at most 64 deep"),
        (holding('"' + "never closed " * 1000), "closing string literal"),
        (holding("9" * 100_000), "cannot read this"),
        (holding("*".join(f"min({s}, {s})" for s in SUMS)), "at most 1,000 terms"),
        (holding(f"dense<0> : tensor<{'1x' * 33}i64>"), "at most 32 axes"),
        (holding('"\\FF"'), "expected"),
        ("builtin.module attributes {n = 1 : i99999999999} {}", "at most 64 bits"),
        ("builtin.module attributes {n = array<i99999999999: 1>} {}", "at most 64 bits"),
        ("builtin.module {^a: ^b:}", "exactly one block"),
        ('"builtin.module"() : () -> ()', "regions"),
        ("\0", "Unexpected character"),
    ],
    ids=lambda text: text[-30:],
)
def test_hostile_text_is_refused_with_a_place(source, message):
    with pytest.raises(ir.IRError, match=rf"^f\.mlir:\d+:\d+: .*{message}"):
        ir.parse(source, "f.mlir")


def test_every_cut_of_a_module_gives_an_error_with_a_place():
    source = holding("dense<[1.5, 0x7F800000]> : tensor<2xf32>, axes = [n*2, ?]")
    for end in range(1, len(source)):
        with pytest.raises(ir.IRError, match=r"^f\.mlir:\d+:\d+: "):
            ir.parse(source[:end], "f.mlir")
