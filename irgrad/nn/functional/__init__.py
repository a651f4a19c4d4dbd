"""The functions that layers compute. Each module's `__all__` lists those that are public."""

from irgrad.nn.functional.activations import *  # noqa: F403
from irgrad.nn.functional.convolution import *  # noqa: F403
from irgrad.nn.functional.dense import *  # noqa: F403
from irgrad.nn.functional.losses import *  # noqa: F403
from irgrad.nn.functional.pooling import *  # noqa: F403
