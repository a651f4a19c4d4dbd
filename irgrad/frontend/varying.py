"""A Python number that has become an input, because it keeps changing."""

from typing import Any, NoReturn

from irgrad.dialects.value import Value


class Varying:
    """It can be an operand or a size. Any other use raises, and it then stays a constant."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("this number is not known until the program runs")

    __bool__ = __eq__ = __ne__ = __hash__ = _refuse
