from contextlib import contextmanager

import irgrad as paddle
from irgrad import static


@contextmanager
def static_mode():
    paddle.enable_static()
    try:
        with (
            static.program_guard(static.Program(), static.Program()),
            static.scope_guard(static.Scope()),
        ):
            yield
    finally:
        paddle.disable_static()
