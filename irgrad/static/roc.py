"""The area under the ROC curve, from histograms that a program keeps between runs."""

from typing import Any

from irgrad.dialects.core import ScatterAddOp
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT64, INT64
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import reject, require_choice, require_count
from irgrad.frontend.recording import constant_operation
from irgrad.frontend.tensor import Tensor
from irgrad.static.programs import create_global_var
from irgrad.tensor.creation import assign
from irgrad.tensor.manipulation import concat, flatten, narrow
from irgrad.tensor.ordering import cumsum


@constant_operation
def _histograms(input: Value, label: Value, bins: int) -> list[Value]:
    """Those of the positive and of the negative samples' scores, each as one row."""
    if input.rank != 2 or input.shape[1] not in (1, 2):
        raise ShapeError(f"needs the chances of one or two classes, but gets {input.spec}")
    scores = flatten(narrow(input, 1, input.size(1) - 1, 1))
    places, is_positive = (scores * (bins - 1)).floor().astype(INT64), flatten(label) > 0
    return [
        input.emitter.emit(ScatterAddOp, flags.astype(INT64), places, shape=(bins,)).unsqueeze((0,))
        for flags in (is_positive, ~is_positive)
    ]


@constant_operation
def _area(positives: Value, negatives: Value) -> Value:
    """The share of pairs that are in the right order. A tie counts half, and no pairs give 0."""
    positives, negatives = (each.sum([0]).astype(FLOAT64) for each in (positives, negatives))
    in_order = (positives * (cumsum(negatives) - negatives / 2)).sum()
    return in_order / (positives.sum() * negatives.sum()).maximum(1)


def auc(
    input: Tensor,
    label: Tensor,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Any = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The area over all runs so far, that over the last `slide_steps`, and four histograms.

    The last column of `input` is the chance of a positive label. The histograms are of the recent
    positives and negatives, and then of all. Set them to zeros to start again.
    """
    require_choice("curve", curve, ("ROC",))
    require_choice("topk", topk, (1,))
    require_count(num_thresholds=num_thresholds)
    reject(ins_tag_weight=ins_tag_weight)
    recent, totals = [], []
    for counts in _histograms(input, label, bins := num_thresholds + 1):
        total = create_global_var([1, bins], 0, INT64, persistable=True)
        totals.append(assign(total + counts, total))
        if slide_steps:
            window = create_global_var([slide_steps, bins], 0, INT64, persistable=True)
            recent.append(assign(concat([window[1:], counts]), window))
    recent = recent or totals
    return _area(*totals), _area(*recent), [*recent, *totals]
