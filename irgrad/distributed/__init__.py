"""Training on several processes, over MPI."""

from irgrad.distributed.environment import get_rank as get_rank
from irgrad.distributed.environment import get_world_size as get_world_size
