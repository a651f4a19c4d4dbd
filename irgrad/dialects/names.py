"""The names of SSA values, as the text form shows them and pass options refer to them."""

import re
from itertools import count

from xdsl.ir import Operation, SSAValue

# Each time xDSL copies a hint it drops a final `_1`, which would confuse %h_1 with %h_2.
# A hint that ends in this mark is safe from that.
_MARK = "$"


def set_name(value: SSAValue, name: str) -> None:
    """Names a value. A character that the syntax does not allow becomes an underscore."""
    name = re.sub(r"^(?=\d)|[^\w$.-]", "_", name, flags=re.ASCII)
    value.name_hint = name + _MARK if re.search(r"(_\d+|\$)$", name) else name or None


def unique_names(function: Operation) -> dict[SSAValue, str]:
    """The name of each value that has one. Repeats get `_1`, `_2`, ..."""
    hints = {
        value: value.name_hint.removesuffix(_MARK) or _MARK
        for op in function.walk()
        for values in (op.results, *(b.args for region in op.regions for b in region.blocks))
        for value in values
        if value.name_hint
    }
    taken = set(hints.values())
    repeats: dict[str, count[int]] = {}
    names = {}
    for value, hint in hints.items():
        if hint in repeats:
            names[value] = next(n for at in repeats[hint] if (n := f"{hint}_{at}") not in taken)
        else:
            names[value], repeats[hint] = hint, count(1)
    return names
