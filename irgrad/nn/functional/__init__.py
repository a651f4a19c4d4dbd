"""The functions that layers compute. Each module's `__all__` lists those that are public."""

from irgrad.nn.functional.activations import *
from irgrad.nn.functional.attention import *
from irgrad.nn.functional.convolution import *
from irgrad.nn.functional.dense import *
from irgrad.nn.functional.dropping import *
from irgrad.nn.functional.losses import *
from irgrad.nn.functional.normalization import *
from irgrad.nn.functional.pooling import *
