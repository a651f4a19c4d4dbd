"""Layers, the functions behind them, and initializers."""

from irgrad.nn import functional as functional
from irgrad.nn import init as init
from irgrad.nn import initializer as initializer
from irgrad.nn import utils as utils
from irgrad.nn.aliases import *
from irgrad.nn.attention import *
from irgrad.nn.cells import *
from irgrad.nn.clip import *
from irgrad.nn.containers import *
from irgrad.nn.convolution import *
from irgrad.nn.decoding import *
from irgrad.nn.layer import Layer as Layer
from irgrad.nn.normalization import *
from irgrad.nn.padding import *
from irgrad.nn.parameters import Parameter as Parameter
from irgrad.nn.recurrent import *
from irgrad.nn.stateless import *
from irgrad.nn.sync_batch_norm import *
from irgrad.nn.transformer import *
from irgrad.nn.tree_losses import *
from irgrad.nn.weighted import *
