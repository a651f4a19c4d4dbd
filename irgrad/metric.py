"""Measures of a model's quality."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from irgrad.dialects.core import GatherOp
from irgrad.dialects.core.reductions import spread
from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import FLOAT32, INT64, common_shape
from irgrad.dialects.value import Value
from irgrad.frontend.arguments import as_list, require_choice, require_count
from irgrad.frontend.recording import constant_operation, operation
from irgrad.frontend.tensor import Tensor
from irgrad.tensor.creation import assign
from irgrad.tensor.manipulation import flatten, numel
from irgrad.tensor.reductions import argmax, mean


def _places(input: Value, label: Value) -> Value:
    """How many classes come ahead of each row's label. Ties go to the first class."""
    fits = common_shape(label.shape, (input.shape[:1] + (1,))[: label.rank]) is not None
    if input.rank != 2 or not label.rank or not fits:
        raise ShapeError(f"needs one label for each row, but gets {input.spec} and {label.spec}")
    classes = label.reshape(input.sizes[:1]).astype(INT64)
    own = spread(input.emitter.emit(GatherOp, input, classes, batch=1), (1,), input)
    is_earlier = input.positions(1) < spread(classes, (1,), input)
    is_ahead = ~(input <= own) | (input.equal(own) & is_earlier)
    return is_ahead.astype(INT64).sum([1])


def _count_hits(input: Value, label: Value, k: int) -> tuple[Value, Value, Value]:
    is_hit = _places(input, label) < k
    return mean(is_hit.astype(FLOAT32)), is_hit.astype(INT64).sum(), numel(is_hit)


_accuracy = operation(_count_hits, "accuracy", differentiable=False)


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows whose label is among the `k` highest scores. Ties go to the first class.

    `correct` and `total` are assigned the number of such rows, and of all rows.
    """
    share, *counts = _accuracy(input, label, k)
    for count, target in zip(counts, (correct, total), strict=True):
        if target is not None:
            assign(count.astype(target.dtype).reshape(target.shape), target)
    return share if name is None else share.clone(name=name)


@constant_operation
def hits_by_place(pred: Value, label: Value, count: int) -> Value:
    is_one_hot = label.rank == pred.rank and label.shape[-1] != 1
    classes = argmax(label, -1) if is_one_hot else label
    places = _places(flatten(pred, 0, -2), flatten(classes)).unsqueeze((1,))
    grid = places.broadcast([places.size(0), count])
    return grid.equal(grid.positions(1)).astype(FLOAT32).reshape([*pred.sizes[:-1], count])


class Metric(ABC):
    """A measure that adds up over batches. `Model` calls `update(*compute(*outputs, *labels))`."""

    def compute(self, *args: Any) -> Any:
        """The part of the work that is done on tensors, within the step. By default, none."""
        return args

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any:
        """Adds a batch, which comes as arrays."""

    @abstractmethod
    def accumulate(self) -> Any:
        """The result since `reset`, or a list with one for each name."""

    @abstractmethod
    def reset(self) -> None:
        """Forgets the batches so far."""

    @abstractmethod
    def name(self) -> Any:
        """The name of the result, or a list of names."""


class Accuracy(Metric):
    """Adds up the top-k accuracy of many batches, for each k of `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk, self._name = as_list(topk), name or "acc"
        if min(self.topk, default=0) < 1:
            raise ValueError(f"topk must hold positive numbers, but is {topk}")
        self.reset()

    def reset(self) -> None:
        self._hits, self._rows = np.zeros(len(self.topk)), 0

    def compute(self, pred: Tensor, label: Tensor, *_: Any) -> Tensor:
        """For each row and each of the first `max(topk)` places, 1 if the label has that place."""
        return hits_by_place(pred, label, max(self.topk))

    def update(self, correct: Any) -> Any:
        """Adds a value of `compute`, and returns the accuracy of that batch."""
        places = np.asarray(correct)
        hits = np.array([places[..., :k].sum() for k in self.topk], float)
        rows = int(np.prod(places.shape[:-1]))
        self._hits, self._rows = self._hits + hits, self._rows + rows
        return self._shares(hits, rows)

    def accumulate(self) -> Any:
        """The accuracy since `reset`: a number, or a list if `topk` has several."""
        return self._shares(self._hits, self._rows)

    def name(self) -> list[str]:
        """A name for each result."""
        return [self._name] if self.topk == [1] else [f"{self._name}_top{k}" for k in self.topk]

    @staticmethod
    def _shares(hits: np.ndarray, rows: int) -> Any:
        shares = (hits / max(rows, 1)).tolist()
        return shares if len(shares) > 1 else shares[0]


def _with_labels(scores: np.ndarray, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Flat scores, and for each whether its label is 1."""
    if scores.size != np.size(labels := np.asarray(labels)):
        raise ValueError(f"there are {scores.size} scores, but {labels.size} labels")
    if not ((labels == 0) | (labels == 1)).all():
        raise ValueError("the labels of a binary metric must be 0 or 1")
    if not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError("the scores of a binary metric must be probabilities, from 0 to 1")
    return scores.ravel(), labels.ravel() == 1


class _Confusion(Metric):
    """Counts true positives, false positives and false negatives. A score from 0.5 up says yes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def reset(self) -> None:
        self.tp = self.fp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, is_true = _with_labels(np.asarray(preds), labels)
        says_yes = scores >= 0.5
        self.tp += int((says_yes & is_true).sum())
        self.fp += int((says_yes & ~is_true).sum())
        self.fn += int((~says_yes & is_true).sum())

    def name(self) -> str:
        return self._name


class Precision(_Confusion):
    """Of the samples with a score from 0.5 up, the share whose label is 1."""

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(_Confusion):
    """Of the samples whose label is 1, the share with a score from 0.5 up."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Auc(Metric):
    """The area under the `ROC` or the `PR` curve, with scores in `num_thresholds` steps."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        require_choice("curve", curve, ("ROC", "PR"))
        require_count(num_thresholds=num_thresholds)
        self._curve, self._steps, self._name = curve, num_thresholds, name
        self.reset()

    def reset(self) -> None:
        self._counts = np.zeros((2, self._steps + 1))

    def update(self, preds: Any, labels: Any) -> None:
        """`preds` has a column for each of the two classes, or only the chances of class 1."""
        chances = np.asarray(preds)
        has_both = chances.ndim == 2 and chances.shape[1] == 2
        scores, is_true = _with_labels(chances[:, 1] if has_both else chances, labels)
        steps = (scores.astype(np.promote_types(scores.dtype, FLOAT32)) * self._steps).astype(int)
        np.add.at(self._counts, (is_true.astype(int), steps), 1)

    def accumulate(self) -> float:
        """It is 0 until both classes have been seen."""
        negatives, positives = self._counts[:, ::-1]
        if not (negatives.any() and positives.any()):
            return 0.0
        found = positives.cumsum()
        if self._curve == "PR":
            precision = found / np.maximum(found + negatives.cumsum(), 1)
            return float(positives @ precision / found[-1])
        return float(negatives @ (found - positives / 2) / (found[-1] * negatives.sum()))

    def name(self) -> str:
        return self._name
