"""The place in the user's source that an API call came from."""

import contextlib
import os
import sys
from functools import lru_cache
from itertools import islice
from types import CodeType

from xdsl.dialects.builtin import FileLineColLoc

from irgrad.dialects.errors import source_location

_INTERNAL = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__)


def user_location() -> FileLineColLoc:
    """Where the innermost frame outside irgrad stands."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_INTERNAL) and frame.f_back:
        frame = frame.f_back
    return _locate(frame.f_code.co_filename, frame.f_code, frame.f_lasti)


@lru_cache(maxsize=4096)
def _locate(file: str, code: CodeType, offset: int) -> FileLineColLoc:
    line, _, column, _ = next(islice(code.co_positions(), offset // 2, None))
    return source_location(file, line or code.co_firstlineno, (column or 0) + 1)
