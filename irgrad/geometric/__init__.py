"""Learning on graphs."""

from irgrad.geometric.messages import *
from irgrad.geometric.subgraphs import *
