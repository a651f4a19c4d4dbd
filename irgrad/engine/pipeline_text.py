"""Pipeline strings, such as `autodiff{func=f wrt=0,w},simplify`, and the help for their options."""

import dataclasses
import difflib
import inspect
import re
import textwrap
from typing import Any, Literal, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass

from irgrad.dialects.errors import IRError
from irgrad.engine.pipelines import PIPELINES, known_passes

_WRAPPER = re.compile(r"\s*builtin\.module\s*\((.*)\)\s*", re.DOTALL)
_STEP = re.compile(r'\s*+([\w.-]++)\s*+(?:\{((?:"[^"]*+"|[^"{}])*+)\}\s*+)?(?:,(?!\s*\Z)|\Z)')
_VALUE = r'"[^"]*+"|[^\s,="]++'
_OPTION = re.compile(rf"\s*+([\w-]++)(?:=((?:{_VALUE})(?:,\s*+(?:{_VALUE}))*+))?(?:\s++|\Z)")


def parse_pipeline(text: str) -> list[ModulePass]:
    """The passes that `text` names, in order, with each named pipeline expanded."""
    if wrapped := _WRAPPER.fullmatch(text):
        text = wrapped[1]
    known: dict[str, Any] = known_passes() | PIPELINES
    passes: list[ModulePass] = []
    for name, options in _scan(_STEP, text, "pass{option=value ...}"):
        if name not in known:
            guess = "".join(
                f" (did you mean '{n}'?)" for n in difflib.get_close_matches(name, known, 1)
            )
            raise IRError(f"there is no pass '{name}'{guess}; there are {', '.join(known)}")
        step = known[name](**_read_options(known[name], options))
        passes += step.passes() if name in PIPELINES else [step]
    return passes


def describe_passes() -> str:
    """Each pass and each named pipeline, with its options."""
    sections = []
    for title, table in (("passes", known_passes()), ("named pipelines", PIPELINES)):
        entries = []
        for name, step in table.items():
            options = " ".join(f"{option}=" for option in _option_types(step))
            heading = f"{name}{{{options}}}" if options else name
            entries.append(f"  {heading}\n{textwrap.indent(inspect.getdoc(step) or '', ' ' * 6)}")
        sections.append(f"{title}:\n" + "\n\n".join(entries))
    return "\n\n".join(sections)


def _scan(pattern: re.Pattern[str], text: str, form: str) -> list[tuple[str, str]]:
    """The name and the rest of each item of `text`, which must consist of matches."""
    items, position, text = [], 0, text.strip()
    while position < len(text):
        if not (match := pattern.match(text, position)):
            rest = textwrap.shorten(text[position : position + 200], 200)
            raise IRError(f"cannot read the pipeline at '{rest}': expected {form}")
        items.append((match[1], match[2] or ""))
        position = match.end()
    return items


def _option_types(step: Any) -> dict[str, Any]:
    hints = get_type_hints(step)
    return {field.name.replace("_", "-"): hints[field.name] for field in dataclasses.fields(step)}


def _read_options(step: Any, text: str) -> dict[str, Any]:
    types, options = _option_types(step), {}
    for spelled, values in _scan(_OPTION, text, "option=value, with spaces between options"):
        name, field = spelled.replace("_", "-"), spelled.replace("-", "_")
        if name not in types:
            raise IRError(
                f"{step.name} has no option '{spelled}'; it has {', '.join(types) or 'none'}"
            )
        if field in options:
            raise IRError(f"{step.name} is given '{spelled}' twice")
        try:
            options[field] = _read_values(re.findall(_VALUE, values), types[name])
        except ValueError as error:
            raise IRError(f"{step.name} needs {error} for '{spelled}', not '{values}'") from None
    return options


def _read_values(words: list[str], hint: Any) -> Any:
    """Raises a `ValueError` that says what would do."""
    if get_origin(hint) is tuple and words:
        return tuple(_read_value(word, get_args(hint)[0]) for word in words)
    if hint is bool and not words:
        return True
    if len(words) != 1:
        raise ValueError("one value" if words else "a value")
    return _read_value(words[0], hint)


def _read_value(word: str, hint: Any) -> Any:
    allowed, text = get_args(hint) or (hint,), word.strip('"')
    if hint is bool or get_origin(hint) is Literal:
        choices = {str(c).lower(): c for c in ((True, False) if hint is bool else allowed)}
        if text not in choices:
            raise ValueError(" or ".join(choices))
        return choices[text]
    if int in allowed and re.fullmatch(r"-?[0-9]{1,18}", word):
        return int(word)
    if str not in allowed:
        raise ValueError("whole numbers")
    return text
