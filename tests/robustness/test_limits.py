"""Both sides of each limit in docs/limits.md, and work that grows in proportion below them."""

import io
import pickle
import sys
import tarfile
import zipfile
from functools import reduce

import numpy as np
import pytest

import irgrad as paddle
from irgrad import ir, static
from irgrad.engine.pipeline_text import parse_pipeline
from irgrad.io.files import DataFileError

T = "tensor<f32>"


def function(body="", name="f", result="%x"):
    return f"func.func @{name}(%x: {T}) -> {T} {{\n{body}\nfunc.return {result} : {T}\n}}\n"


def lines(pattern, count, separator="\n"):
    return separator.join(pattern.replace("@@", str(at)) for at in range(count))


def run(text):
    module, x = ir.parse(text), np.float32(2)
    assert module.compile("f")(x) == module.interpret(x, func="f") == [2]


def brackets(depth):
    ir.parse(f"builtin.module attributes {{a.b = {'[' * (depth - 1)}{']' * (depth - 1)}}} {{}}")


def axes(count):
    wide = f"%y = core.reshape %x : tensor<{'1x' * count}f32>"
    run(function(f"{wide}\n%z = core.reshape %y : {T}", result="%z"))


def elements(count):
    run(function(f"%y = core.broadcast %x : tensor<{count}xf32>"))


def integer(number):
    run(function(f"%y = core.full {{value = {number}}} : tensor<i64>"))


def size(text):
    ir.parse(f"builtin.module attributes {{a.b = #core.extent<{text}>}} {{}}")


def calls(depth):
    names = ["f", *(f"g{at}" for at in range(depth))]
    bodies = (f"%y = func.call @{name}(%x) : ({T}) -> {T}" for name in names[1:])
    run("".join(map(function, bodies, names, ["%y"] * depth)) + function(name=names[-1]))


def containers(depth):
    paddle.load(io.BytesIO(pickle.dumps(reduce(lambda inner, _: [inner], range(depth), 1))))


def colliding_keys(count):
    keys = (at * sys.hash_info.modulus for at in range(count))
    assert len(paddle.load(io.BytesIO(pickle.dumps(dict.fromkeys(keys))))) == count


def branches(depth):
    def nested(left):
        return static.nn.cond(x > 0, lambda: nested(left - 1), lambda: -x) if left else x

    paddle.enable_static()
    try:
        with static.program_guard(static.Program()):
            x = static.data("x", [])
            program = static.deserialize_program(static.serialize_program(x, nested(depth)))
        assert static.Executor().run(program, {"x": np.float32(2)}, program.outputs) == [2]
    finally:
        paddle.disable_static()


LIMITS = {
    "nest at most 64": (brackets, 64),
    "at most 32 axes": (axes, 32),
    "elements": (elements, 2**56),
    "64 bits": (integer, 2**63 - 1),
    "at most 1,000 terms": (lambda count: size(lines("n@@", count, " + ")), 1000),
    "at most 64 factors": (lambda count: size(lines("n", count, " * ")), 64),
    "100 deep": (calls, 100),
    "more than 100 deep": (containers, 100),
    "keys with one hash": (colliding_keys, 64),
    "50 deep": (branches, 50),
}


@pytest.mark.parametrize("message", LIMITS)
def test_both_sides(message):
    attempt, limit = LIMITS[message]
    attempt(limit)
    with pytest.raises(ir.IRError, match=message):
        attempt(limit + 1)


def reprint(text):
    return str(ir.parse(text))


def saved(count, **options):
    state = {f"w{at}": np.ones(2, "float32") for at in range(count)}
    paddle.save(state, stream := io.BytesIO(), **options)
    return io.BytesIO(stream.getvalue())


CALLER = function(f"%y = func.call @f(%x) : ({T}) -> {T}", "g@@")
GROWING = {
    "ops": (lambda n: function(lines(f"%v_@@ = core.tanh %x : {T}", n, " ")), reprint),
    "functions": (lambda n: function() + lines(CALLER, n), reprint),
    "arguments": (lambda n: f"func.func @f({lines(f'%a@@: {T}', n, ',')}) {{ return }}", reprint),
    "aliases": (lambda n: lines(f"!t@@ = {T}", n), reprint),
    "passes": (lambda n: lines("prune{keep=@@}", n, ","), parse_pipeline),
    "pickle": (saved, paddle.load),
    "safetensors": (lambda n: saved(n, safetensors=True), paddle.load),
}


@pytest.mark.parametrize("kind", GROWING)
def test_work_grows_in_proportion(kind):
    def count_calls(given):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            read(given)
        finally:
            sys.setprofile(None)
        return len(events)

    write, read = GROWING[kind]
    small, large = (count_calls(write(count)) for count in (50, 200))
    assert large < 4.2 * small


def test_an_id_past_64_bits_is_refused_when_the_data_set_is_read(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "films.zip", "w") as archive:
        for table, row in (("movies", f"{2**63}::Rain::Drama"), ("users", ""), ("ratings", "")):
            archive.writestr(f"ml-1m/{table}.dat", row)
    with pytest.raises(DataFileError, match="OverflowError"):
        paddle.text.Movielens(path)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_size_that_an_archive_claims_is_not_allocated(is_sparse, tmp_path):
    member, claimed = tarfile.TarInfo("data_batch_1"), str(2**50)
    sparse = {"GNU.sparse.map": "0,0", "GNU.sparse.size": claimed}
    member.pax_headers = sparse if is_sparse else {"size": claimed}
    with tarfile.open(path := tmp_path / "cifar.tar.gz", "w:gz") as archive:
        archive.addfile(member)
    with pytest.raises(DataFileError, match="cifar.tar.gz is damaged"):
        paddle.vision.datasets.Cifar10(path)
