"""Divides a step's LLVM module into several, which can be compiled at the same time."""

import re

LINES_PER_PART = 600
"""A smaller part would take longer to set up than to compile."""

_KERNEL = re.compile(r"^define internal (void @kernel\d+\(.*\)).*\n(?:[^}].*\n)*}\n", re.MULTILINE)
SHARED_LINES = re.compile(r"^(?:target|declare|attributes) .*\n", re.MULTILINE)


def partition(source: str, most: int) -> list[str]:
    """The first module has the step, and the others only kernels."""
    kernels = list(_KERNEL.finditer(source))
    count = min(most, len(kernels), source.count("\n") // LINES_PER_PART)
    if count < 2:
        return [source]
    step = _KERNEL.sub("", source)
    parts = [[step], *(["".join(SHARED_LINES.findall(step))] for _ in range(1, count))]
    weights = [step.count("\n"), *[0] * (count - 1)]
    for kernel in sorted(kernels, key=lambda kernel: -kernel[0].count("\n")):
        lightest = weights.index(min(weights))
        parts[lightest].append(kernel[0].replace("internal ", "", 1))
        weights[lightest] += kernel[0].count("\n")
        if lightest:
            parts[0].append(f"declare {kernel[1]}\n")
    return ["".join(part) for part in parts]
