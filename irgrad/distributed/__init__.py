"""Training on several processes, over MPI."""

from irgrad.distributed import fleet as fleet
from irgrad.distributed.collectives import *
from irgrad.distributed.environment import *
from irgrad.distributed.messages import *
from irgrad.distributed.spawning import spawn as spawn
