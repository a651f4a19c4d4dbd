"""`DataParallel`, which trains one model on a share of each batch in every process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from irgrad.distributed.environment import Group, get_rank, group_or_world
from irgrad.frontend.arguments import reject
from irgrad.frontend.replicas import Replicas
from irgrad.frontend.tensor import Tensor
from irgrad.nn.layer import Layer, require_instance

BUCKET_MIB, LAST_BUCKET_MIB = 25, 1


def replicate(
    state: Mapping[str, Tensor],
    group: Group,
    bucket_mib: float = BUCKET_MIB,
    last_bucket_mib: float = LAST_BUCKET_MIB,
    finds_unused: bool = False,
) -> None:
    if group.nranks > 1:
        sizes = int(bucket_mib * 2**20), int(last_bucket_mib * 2**20)
        Replicas(state, group.id, group.ranks, sizes, finds_unused).equalize()


class DataParallel(Layer):
    """Gives `layers` the weights of the first rank, and averages its gradients in `backward`.

    Gradients travel in buckets of up to `comm_buffer_size` MiB, of which the last has up to
    `last_comm_buffer_size`. With `find_unused_parameters`, ranks may differ in which parameters
    get a gradient. In static mode the startup program copies the weights, and `minimize` averages.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: Any = None,
        comm_buffer_size: float = BUCKET_MIB,
        last_comm_buffer_size: float = LAST_BUCKET_MIB,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        require_instance(layers, Layer, "Layer")
        reject(strategy=strategy)
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self.training = layers, layers.training
        self.find_unused_parameters = bool(find_unused_parameters)
        self.group = group = group_or_world(group)
        if not group.is_member():
            raise ValueError(f"rank {get_rank()} is not in the group, which has {group.ranks}")
        state = Layer.state_dict(layers, use_hook=False)
        replicate(
            state, group, comm_buffer_size, last_comm_buffer_size, self.find_unused_parameters
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """A `backward` in this block adds to the rank's own gradients. The next averages all."""
        models = {x._replicas for x in self.parameters() if x._replicas}
        for model in models:
            model.pauses += 1
        try:
            yield
        finally:
            for model in models:
                model.pauses -= 1

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """That of the wrapped layer, so that a saved state loads without the wrapper."""
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """That of the wrapped layer."""
        return self._layers.set_state_dict(state_dict, *args, **kwargs)

    set_dict = load_dict = set_state_dict

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """That of the wrapped layer."""
        return self._layers.load_state_dict(state_dict, *args, **kwargs)
