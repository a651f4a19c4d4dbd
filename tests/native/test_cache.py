import os

import numpy as np
import pytest
from differential import build

from irgrad.engine import cache, compiler

X = np.arange(6, dtype="float32")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def scaled(factor):
    def function(x):
        return x * factor + x.emitter.call("core.constant", value=X[::-1].copy())

    return build(function, X).compile()(X)[0]


def test_a_hit_runs_no_pass(folder, monkeypatch):
    expected = scaled(2)
    monkeypatch.delattr(compiler, "run_passes")
    np.testing.assert_array_equal(scaled(2), expected)


def test_programs_that_differ_in_a_constant_do_not_share_an_entry(folder):
    for factor in (2, 3, 0.0, -0.0):
        np.testing.assert_array_equal(scaled(factor), X * factor + X[::-1])


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"]
)
def test_a_damaged_entry_is_compiled_again(folder, damage):
    expected = scaled(2)
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(scaled(2), expected)


def test_a_cache_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file in the way")
    np.testing.assert_array_equal(scaled(2), X * 2 + X[::-1])


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    for age, key in enumerate("abc"):
        cache.write(key, bytes(1000))
        os.utime(folder / f"{key}.irgrad", (age, age))
    assert cache.read("a") == bytes(1000)
    cache.write("d", bytes(1000))
    assert [key for key in "abcd" if cache.read(key)] == ["a", "c", "d"]
