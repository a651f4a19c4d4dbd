"""Finds the line of the user's code that is recording an op."""

import contextlib
import os
import sys
from functools import lru_cache
from itertools import islice
from types import CodeType

from xdsl.dialects.builtin import FileLineColLoc

from irgrad.dialects.errors import source_location

OWN_FILES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__)


def caller_location() -> FileLineColLoc:
    """The place of the innermost call that lies outside irgrad."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(OWN_FILES) and frame.f_back:
        frame = frame.f_back
    code = frame.f_code
    return _locate(code.co_filename, code, frame.f_lasti)


@lru_cache(maxsize=4096)
def _locate(file: str, code: CodeType, offset: int) -> FileLineColLoc:
    """Code objects from different files can be equal, so the file is part of the key."""
    line, _, column, _ = next(islice(code.co_positions(), offset // 2, None))
    return source_location(file, line or code.co_firstlineno, (column or 0) + 1)
