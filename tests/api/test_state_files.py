"""`save` and `load`: the formats, and files that must be refused."""

import io
import pickle
import struct
import tracemalloc
from collections import OrderedDict
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import irgrad as paddle
from irgrad import nn
from irgrad.engine.saved import SavedFileError

FROM_PADDLE = Path(__file__).parent / "saved" / "paddle"
MATRIX = np.arange(6, dtype="float32").reshape(2, 3)
PLAIN = {
    "numbers": [1, -(2**70), 2.5, 1j, True, None, np.float32(3), np.bool_(True)],
    "text": ("é", b"", b"\xff\x00", bytearray(b"a"), np.array(["a", "bc"])),
    (1, "key"): OrderedDict(sets=[{1, 2}, frozenset("a")]),
    "arrays": [MATRIX.T, MATRIX.astype(">f8"), MATRIX > 2, np.zeros((0, 2), "f2"), np.array(1)],
}


def loaded(data, **options):
    return paddle.load(io.BytesIO(data), return_numpy=True, **options)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_data_loads_as_pickle_would_load_it(protocol):
    got = loaded(pickle.dumps(PLAIN, protocol))
    np.testing.assert_equal(got, PLAIN)
    assert list(map(type, got["numbers"])) == list(map(type, PLAIN["numbers"]))
    assert [x.dtype for x in got["arrays"]] == ["f4", "f8", "?", "f2", "i8"]
    assert all(x.flags.writeable for x in got["arrays"])


def test_a_buffer_holds_one_object_after_another():
    buffer = io.BytesIO()
    paddle.save(PLAIN, buffer)
    paddle.save("second", buffer, protocol=2)
    buffer.seek(0)
    np.testing.assert_equal(paddle.load(buffer, return_numpy=True), PLAIN)
    assert paddle.load(buffer) == "second"


@pytest.mark.parametrize("name", ["Adam.pdparams", "Adam.pdopt"])
def test_the_state_dicts_of_paddle_load(name):
    expected = pickle.loads(data := (FROM_PADDLE / name).read_bytes())
    np.testing.assert_equal(loaded(data, keep_name_table=True), expected)
    assert list(loaded(data)) == list(expected)[:-1]


def test_the_slices_of_a_big_parameter_are_joined():
    slices = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    saved = {"StructuredToParameterName@@": {"w": "w_0"}, "UnpackBigParamInfor@@": slices}
    saved |= {"w@@.0": MATRIX.ravel()[:4], "w@@.1": MATRIX.ravel()[4:]}
    np.testing.assert_equal(loaded(pickle.dumps(saved, 2)), {"w": MATRIX})
    saved["w@@.1"] = saved["w@@.0"]
    with pytest.raises(ValueError, match="not distinct arrays"):
        loaded(pickle.dumps(saved, 2))


@pytest.mark.parametrize("name", ["a/net.pdparams", "net.safetensors"])
def test_a_static_layer_is_saved_from_the_scope(name, tmp_path, start, stored):
    first, second = nn.Linear(2, 3), nn.Linear(2, 3)
    start()
    paddle.save(first.state_dict(), tmp_path / name)
    assert second.set_state_dict(paddle.load(tmp_path / name)) == ([], [])
    np.testing.assert_array_equal(stored(second.weight), stored(first.weight))


def test_safetensors_files_are_plain_ones(tmp_path):
    state = {"w": MATRIX.T, "LR_Scheduler": {"last_epoch": 3}}
    paddle.save(state, path := tmp_path / "own.safetensors")
    np.testing.assert_equal(safetensors.numpy.load_file(path), {"w": MATRIX.T})
    np.testing.assert_equal(paddle.load(path), state)
    np.testing.assert_equal(loaded(safetensors.numpy.save({"@w": MATRIX})), {"@w": MATRIX})


@pytest.mark.parametrize(
    ("name", "obj", "message"),
    [
        ("a", {"net": nn.ReLU}, "but not a type"),
        ("a", np.array([None]), "but not a ndarray"),
        ("a.safetensors", [MATRIX], "holds a dict"),
        ("a.safetensors", {"net": {"w": MATRIX}}, "'net' is neither a tensor nor JSON"),
    ],
)
def test_what_would_not_load_is_not_saved(name, obj, message, tmp_path):
    paddle.save({"old": 1}, path := tmp_path / name)
    with pytest.raises(TypeError, match=message):
        paddle.save(obj, path)
    assert paddle.load(path) == {"old": 1} and list(tmp_path.iterdir()) == [path]


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_code_is_refused_and_not_run(tmp_path):
    marker = str(tmp_path / "ran")
    for obj in [
        Call(open, (marker, "w")),
        Call(eval, (f"open({marker!r}, 'w')",)),
        Call(np.ndarray, ((10**10,),)),
        Call(bytearray, (10**10,)),
        np.array([Call(open, (marker, "w"))]),
        np.zeros(1, [("field", "O")]),
        [tuple],
    ]:
        with pytest.raises(ValueError, match="only arrays and plain data are loaded"):
            loaded(pickle.dumps(obj))
    assert not list(tmp_path.iterdir())


def array_with(shape, data, dtype=MATRIX.dtype):
    return Call(*MATRIX.__reduce__()[:2], (1, shape, dtype, False, data))


SHARED = bytes(40_000)
DOUBLING = reduce(lambda inner, _: (inner, inner), range(60), ())
GREEDY = {
    "long bytes": b"\x80\x04\x8e" + struct.pack("<Q", 2**36) + b".",
    "far memo key": b"\x80\x04Nr\xff\xff\xff\x7f",
    "large shape": pickle.dumps(array_with((2**20, 2**20), b"1234")),
    "one block in many arrays": pickle.dumps([array_with((10_000,), SHARED) for _ in range(999)]),
    "deep key": b"\x80\x04}N" + b"\x85" * 20_000 + b"Ns.",
    "doubling key": b"\x80\x04}N" + b"q\x00h\x00\x86" * 60 + b"Ns.",
    "doubling name": b"\x80\x04\x8c\x05numpy" + pickle.dumps(DOUBLING, 2)[2:-1] + b"\x93.",
    "doubling slice": pickle.dumps({"UnpackBigParamInfor@@": {"w": {"slices": [DOUBLING]}}, 1: 1}),
    "many empty strings": pickle.dumps(array_with((2**33,), b"", np.dtype("U0"))),
    "deep list": b"\x80\x04" + b"]" * 2000 + b"a" * 1999 + b".",
    "circle": b"\x80\x04]q\x00h\x00a.",
    "empty": b"",
}


@pytest.mark.parametrize("case", GREEDY)
def test_a_small_file_cannot_ask_for_much(case, tmp_path):
    (path := tmp_path / "bad.pdparams").write_bytes(GREEDY[case])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"cannot load .*bad\.pdparams"):
            paddle.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_damage_gives_nothing_but_the_one_error():
    data, rng = (FROM_PADDLE / "Adam.pdparams").read_bytes(), np.random.default_rng(0)
    for at in range(len(data)):
        with pytest.raises(ValueError, match="cannot load"):
            loaded(data[:at])
        with suppress(SavedFileError):
            loaded(data[:at] + rng.bytes(1) + data[at + 1 :])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_eager_tensors_come_back_as_tensors(dtype, tmp_path):
    paddle.disable_static()
    x, path = paddle.to_tensor(MATRIX).astype(dtype), tmp_path / "x"
    for nest, take in [
        (x, lambda got: got),
        ({"x": x}, lambda got: got["x"]),
        ({"a": [1, {"x": x}], "array": MATRIX}, lambda got: got["a"][1]["x"]),
    ]:
        paddle.save(nest, path)
        np.testing.assert_array_equal(take(paddle.load(path)).numpy(), x.numpy(), strict=True)
        assert take(paddle.load(path)).name == x.name
    assert isinstance(paddle.load(path)["array"], np.ndarray)
