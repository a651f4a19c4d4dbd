"""The `expected-error` comments that `--verify-diagnostics` holds a module to."""

import re
from dataclasses import dataclass

from irgrad.dialects.errors import IRError

_COMMENT = re.compile(r"//.*?\bexpected-(error|warning|remark|note)\b(.*)")
_FORM = re.compile(r"(-re)?\s*(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}\s*")


@dataclass(frozen=True)
class Expectation:
    place: str
    """Where the comment stands."""
    severity: str
    line: str | None
    """The `file:line` of the diagnostic, or None for one that has no place."""
    text: str
    pattern: re.Pattern[str]

    def is_met_by(self, error: IRError) -> bool:
        line = error.place and error.place.rpartition(":")[0]
        matches = self.pattern.search(error.message) is not None
        return self.severity == "error" and line == self.line and matches


def check_diagnostics(
    text: str, file: str, first_line: int, error: IRError | None
) -> list[IRError]:
    """Each way in which `error`, or the lack of one, differs from what `text` expects."""
    unmet = _read_expectations(text, file, first_line)
    faults = []
    if error is not None:
        if met := next((each for each in unmet if each.is_met_by(error)), None):
            unmet.remove(met)
        else:
            faults.append(IRError(f"unexpected error: {error.message}", error.place))
    return faults + [
        IRError(f'expected {each.severity} "{each.text}" was not produced', each.place)
        for each in unmet
    ]


def _read_expectations(text: str, file: str, first_line: int) -> list[Expectation]:
    lines = enumerate(text.split("\n"), first_line)
    comments = {number: found for number, line in lines if (found := _COMMENT.search(line))}
    expectations = []
    for number, comment in comments.items():
        place = f"{file}:{number}:{comment.start() + 1}"
        if not (form := _FORM.fullmatch(comment[2])):
            raise IRError("write it as expected-error @+1 {{part of the message}}", place)
        is_regex, where, wanted = form.groups()
        if where in ("above", "below"):
            target = number
            while target in comments:
                target += 1 if where == "below" else -1
        elif where != "unknown":
            target = number + int(where or 0)
        line = None if where == "unknown" else f"{file}:{target}"
        # In the -re form, the parts between a further {{ and }} are regular expressions.
        parts = re.split(r"\{\{(.*?)\}\}", wanted) if is_regex else [wanted]
        source = "".join(f"(?:{p})" if at % 2 else re.escape(p) for at, p in enumerate(parts))
        try:
            expectations.append(Expectation(place, comment[1], line, wanted, re.compile(source)))
        except re.error as error:
            raise IRError(f"cannot read the regular expression: {error.msg}", place) from None
    return expectations
