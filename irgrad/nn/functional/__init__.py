"""The functions that layers compute. Each module's `__all__` lists those that are public."""

from irgrad.nn.functional.activations import *
from irgrad.nn.functional.adaptive_pooling import *
from irgrad.nn.functional.alignment_losses import *
from irgrad.nn.functional.attention import *
from irgrad.nn.functional.beams import *
from irgrad.nn.functional.convolution import *
from irgrad.nn.functional.dense import *
from irgrad.nn.functional.dropping import *
from irgrad.nn.functional.in_place import *
from irgrad.nn.functional.likelihood_losses import *
from irgrad.nn.functional.losses import *
from irgrad.nn.functional.margin_losses import *
from irgrad.nn.functional.normalization import *
from irgrad.nn.functional.padding import *
from irgrad.nn.functional.pooling import *
from irgrad.nn.functional.rearranging import *
from irgrad.nn.functional.resizing import *
from irgrad.nn.functional.sampling import *
from irgrad.nn.functional.tree_losses import *
from irgrad.nn.functional.unpooling import *
