"""Penalties on the size of parameters, which optimizers add to the gradients."""

from irgrad.dialects.value import Value
from irgrad.tensor.elementary import sign


class WeightDecayRegularizer:
    """A penalty of strength `coeff`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self.coeff = coeff

    def gradient(self, parameter: Value) -> Value:
        raise NotImplementedError


class L1Decay(WeightDecayRegularizer):
    """The penalty `coeff * sum(abs(parameter))`."""

    def gradient(self, parameter: Value) -> Value:
        return sign(parameter) * self.coeff


class L2Decay(WeightDecayRegularizer):
    """The penalty `coeff * sum(parameter ** 2) / 2`."""

    def gradient(self, parameter: Value) -> Value:
        return parameter * self.coeff
