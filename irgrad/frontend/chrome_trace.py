"""A timeline as a trace for `chrome://tracing` and Perfetto."""

import json
import os
from pathlib import Path
from typing import Any

from irgrad.engine.atomic import make_folder, replace_file
from irgrad.frontend.timeline import Launch, Span, Timeline, rate


def write_trace(timeline: Timeline, path: Path) -> None:
    """A file that is already at `path` stays whole until the new one is."""
    spans = sorted([*timeline.spans, *timeline.launches()], key=lambda x: (x.start, -x.end))
    events = [_event(span, spans[0].start) for span in spans]
    text = json.dumps({"displayTimeUnit": "ms", "traceEvents": events})
    make_folder(path.parent)
    replace_file(path, lambda draft: draft.write_text(text))


def _event(span: Span, origin: int) -> dict[str, Any]:
    nanoseconds = span.end - span.start
    event = {
        "name": span.name,
        "cat": span.category,
        "ph": "X",
        "pid": os.getpid(),
        "tid": span.thread,
        "ts": (span.start - origin) / 1000,
        "dur": nanoseconds / 1000,
    }
    if isinstance(span, Launch):
        event["args"] = {
            "source": span.kernel.place,
            "loops": span.kernel.summary,
            "ops": span.kernel.ops,
            "flops": span.flops,
            "bytes": span.bytes,
            "GFLOP/s": rate(span.flops, nanoseconds),
            "GB/s": rate(span.bytes, nanoseconds),
        }
    return event
