"""Python numbers and sizes that have become inputs, because they keep changing."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from irgrad.dialects.value import Value
from irgrad.frontend.mode import thread

Check = Callable[[Sequence[Any]], bool]
"""Whether the numbers of a call are valid."""


class Varying:
    """It can be an operand or a size. Any other use raises, and it then stays a constant."""

    def __init__(
        self, value: Value, position: int, checks: list[Check], is_size: bool = False
    ) -> None:
        """`position` is its place among the numbers of a call, which all share `checks`."""
        self.value, self.position, self.checks, self._is_size = value, position, checks, is_size

    @property
    def size(self) -> Value:
        """As an entry of `Sizes`. Only a number that came in as one is known to shape rules."""
        return self.value if self._is_size else self._refuse()

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("this number is not known until the program runs")

    __bool__ = __eq__ = __ne__ = __hash__ = __array__ = _refuse


def is_valid(condition: Callable[..., bool], *numbers: Any) -> bool:
    """`condition(*numbers)`, for a function that raises unless it holds.

    Numbers that vary pass. Each call tests them, and one that fails is traced with them fixed.
    """
    if not (varying := [x for x in numbers if isinstance(x, Varying)]):
        return condition(*numbers)

    def check(given: Sequence[Any]) -> bool:
        return condition(*(given[x.position] if isinstance(x, Varying) else x for x in numbers))

    varying[0].checks.append(check)
    return True


def keep_known(*sizes: Any) -> None:
    """For a function whose meaning depends on these sizes, and that guesses it if one is open.

    Eager mode then traces it for each size, so that it never has to guess.
    """
    if thread.capture and thread.capture.opens_sizes and not all(type(x) is int for x in sizes):
        raise TypeError("this size is not known until the program runs")
