"""Automatic names, such as `linear_0.w_0`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class NameGenerator:
    """Numbers each key from 0."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self._counts: Counter[str] = Counter()

    def __call__(self, key: str) -> str:
        self._counts[key] += 1
        return f"{self.prefix}{key}_{self._counts[key] - 1}"


_generator = NameGenerator()


def generate(key: str) -> str:
    """`key_0`, then `key_1`, and so on."""
    return _generator(key)


def switch(new_generator: NameGenerator | None = None) -> NameGenerator:
    """Goes on with another generator, by default a fresh one, and returns the one it replaces."""
    global _generator
    old, _generator = _generator, new_generator or NameGenerator()
    return old


@contextmanager
def guard(new_generator: NameGenerator | str | None = None) -> Iterator[None]:
    """Numbers names from 0 again inside the block. A string becomes the prefix of each."""
    old = switch(NameGenerator(new_generator) if isinstance(new_generator, str) else new_generator)
    try:
        yield
    finally:
        switch(old)


_scope: ContextVar[str] = ContextVar("name_scope", default="")


def generate_in_scope(key: str) -> str:
    return generate(_scope.get() + key)


@contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Starts the automatic names of results with `prefix/`. Parameters keep their own."""
    token = _scope.set(f"{_scope.get()}{prefix}/" if prefix else _scope.get())
    try:
        yield
    finally:
        _scope.reset(token)


OFFSETS_SUFFIX = "@LOD"
"""The offsets of a ragged input are one more input, whose name ends in this."""
