"""Recomputation, which trades time for activation memory. It needs no second process."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from irgrad.frontend.arguments import reject, require_callable, require_count
from irgrad.frontend.recomputing import recomputed


def recompute(
    function: Callable[..., Any],
    *args: Any,
    preserve_rng_state: bool = True,
    use_reentrant: bool = True,
    offload_indices: Any = None,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, whose inner values the backward pass computes again.

    The function itself runs once. Its ops are repeated with the same random draws, and their
    gradients are those of a plain call, whatever `preserve_rng_state` and `use_reentrant` are.
    """
    require_callable(function=function)
    reject(offload_indices=offload_indices or None)
    with recomputed():
        return function(*args, **kwargs)


def recompute_sequential(
    ctx: Mapping[str, Any], functions: Iterable[Callable[..., Any]], *args: Any, **kwargs: Any
) -> Any:
    """Chains `functions`, such as a `Sequential`, in `ctx["segments"]` runs of equal length.

    Each run is recomputed but the last, whose values the backward pass needs at once.
    """
    if unknown := sorted(ctx.keys() - {"segments", "preserve_rng_state"}):
        raise ValueError(f"ctx takes 'segments' and 'preserve_rng_state', not {unknown}")
    chain, segments = list(functions), ctx.get("segments", 1)
    require_count(segments=segments)
    if segments > len(chain):
        raise ValueError(f"{len(chain)} functions cannot form {segments} segments")
    length = len(chain) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        result = recompute(partial(_chained, chain[start : start + length]), *args, **kwargs)
        args, kwargs = _as_arguments(result), {}
    return _chained(chain[last:], *args, **kwargs)


def _chained(chain: list[Callable[..., Any]], /, *args: Any, **kwargs: Any) -> Any:
    result = chain[0](*args, **kwargs)
    for function in chain[1:]:
        result = function(*_as_arguments(result))
    return result


def _as_arguments(result: Any) -> tuple:
    return result if isinstance(result, tuple) else (result,)
