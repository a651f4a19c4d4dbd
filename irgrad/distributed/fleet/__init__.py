"""Data parallelism under Paddle's `fleet` names, which also serves programs with no `Layer`."""

from typing import Any

from irgrad.distributed.environment import get_rank, get_world_size, init_parallel_env
from irgrad.distributed.fleet import utils as utils
from irgrad.distributed.fleet.utils import recompute as recompute
from irgrad.distributed.fleet.utils import recompute_sequential as recompute_sequential
from irgrad.distributed.parallel import DataParallel, replicate
from irgrad.frontend.arguments import reject, require_choice
from irgrad.frontend.mode import in_dynamic_mode
from irgrad.frontend.program import default_main_program
from irgrad.nn.layer import Layer
from irgrad.optimizer import Optimizer

worker_index, worker_num = get_rank, get_world_size


def init(role_maker: Any = None, is_collective: bool = False, strategy: Any = None) -> None:
    """As `init_parallel_env`. There is no parameter server, so `is_collective` must be set."""
    reject(role_maker=role_maker, strategy=strategy)
    require_choice("is_collective", is_collective, (True,))
    init_parallel_env()


def distributed_model(model: Layer) -> DataParallel:
    """`DataParallel(model)`."""
    return DataParallel(model)


def distributed_optimizer(optimizer: Optimizer, strategy: Any = None) -> Optimizer:
    """Returns `optimizer`, having done for its parameters what `DataParallel` does for a layer's.

    In static mode they are all those of the default main program, so call it once that is built.
    """
    reject(strategy=strategy)
    is_eager = in_dynamic_mode()
    found = (
        optimizer._eager_parameters("fleet")
        if is_eager
        else default_main_program().all_parameters()
    )
    if not found:
        raise ValueError("there are no parameters yet: build the model first")
    if state := {f"parameter {at}": x for at, x in enumerate(found) if x._replicas is None}:
        replicate(state, init_parallel_env())
    return optimizer
