"""The losses for very many classes, with their own weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from irgrad.frontend.tensor import Tensor
from irgrad.nn import functional as F
from irgrad.nn.functional.tree_losses import adaptive_log_softmax
from irgrad.nn.layer import Layer
from irgrad.tensor.reductions import argmax

__all__ = ["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"]


class HSigmoidLoss(Layer):
    """`functional.hsigmoid_loss`. If `is_custom`, `num_classes` counts the tree's inner nodes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)
        self._num_classes, self._is_sparse, self.name = num_classes, is_sparse, name

    def forward(
        self, input: Tensor, label: Tensor, path_table: Any = None, path_code: Any = None
    ) -> Tensor:
        tree = self._num_classes, self.weight, self.bias, path_table, path_code
        return F.hsigmoid_loss(input, label, *tree, self._is_sparse, name=self.name)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """`functional.adaptive_log_softmax_with_loss`. Each cluster is `div_value` times narrower."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: Any = None,
        bias_attr: Any = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs, self.name = [*cutoffs, n_classes], name
        if not all(low < high for low, high in pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must rise between 0 and {n_classes}, but are {cutoffs}")
        choices = self.cutoffs[0] + len(cutoffs)
        self.head_weight = self.create_parameter([in_features, choices], weight_attr)
        self.head_bias = self.create_parameter([choices], head_bias and bias_attr, is_bias=True)
        self.tail_weights: list[list[Tensor]] = []
        for at, (low, high) in enumerate(pairwise(self.cutoffs)):
            width = int(in_features // div_value ** (at + 1))
            shapes = [in_features, width], [width, high - low]
            self.tail_weights.append([self.create_parameter(each, weight_attr) for each in shapes])
            for side, weight in enumerate(self.tail_weights[at]):
                setattr(self, f"tail_weight_{at}_{side}", weight)

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        return F.adaptive_log_softmax_with_loss(input, label, *weights, name=self.name)

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-chance of every class."""
        return adaptive_log_softmax(input, self.head_weight, self.tail_weights, self.head_bias)

    def predict(self, input: Tensor) -> Tensor:
        """The most likely class."""
        return argmax(self.log_prob(input), 1)
