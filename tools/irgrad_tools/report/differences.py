"""Compares two modules' texts, line by line."""

import re

from irgrad_runtime.extras import import_extra

_NUMBERED = re.compile(r"%\d+\b")
_BLOCK = re.compile(r"\^bb\d+")
MAX_CELLS = 2**31
"""The best alignment takes a bit for each pair of lines. A nearly as good one takes far less."""


def compare(before: str, after: str) -> list[str]:
    """Each line after a `+`, a `-` or a space. A value's new number is not a difference."""
    distance = import_extra("rapidfuzz.distance", "pictures")
    old, new = before.split("\n"), after.split("\n")
    keys: dict[str, int] = {}
    forms = (
        [keys.setdefault(_BLOCK.sub("^", _NUMBERED.sub("%", line)), len(keys)) for line in lines]
        for lines in (old, new)
    )
    method = distance.Indel if len(old) * len(new) <= MAX_CELLS else distance.Levenshtein
    shown: list[str] = []
    added: list[str] = []
    renamed: dict[str, str | None] = {}
    """The new number of each value that is defined on a line that stays."""
    for tag, old_start, old_end, new_start, new_end in method.opcodes(*forms):
        gone, come = old[old_start:old_end], new[new_start:new_end]
        if tag != "equal":
            renamed |= {name: None for line in gone for name in _split(line)[0]}
            shown += (f"-{line}" for line in gone)
            added += (f"+{line}" for line in come)
            continue
        for was, now in zip(gone, come, strict=True):
            (old_results, old_operands), (results, operands) = _split(was), _split(now)
            pairs = zip(old_operands, operands, strict=False)
            if any(renamed.get(first) not in (None, second) for first, second in pairs):
                shown.append(f"-{was}")
                added.append(f"+{now}")
            else:
                shown += (*added, f" {now}")
                added.clear()
            renamed.update(zip(old_results, results, strict=False))
    return shown + added


def _split(line: str) -> tuple[list[str], list[str]]:
    """The numbered values that a line defines, and those that it uses."""
    line = line.lstrip()
    if line.startswith(("^", "func.func")):
        return _NUMBERED.findall(line), []
    results, _, rest = line.partition(" = ") if line.startswith("%") else ("", "", line)
    return _NUMBERED.findall(results), _NUMBERED.findall(rest)
