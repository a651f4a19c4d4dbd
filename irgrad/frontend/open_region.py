"""What a recorder knows of a region while the user's function is filling it."""

from dataclasses import dataclass, field

from xdsl.ir import Block, BlockArgument, SSAValue

from irgrad.dialects.specs import TensorSpec, type_of
from irgrad.frontend.tensor import Tensor


@dataclass(eq=False)
class OpenRegion:
    """Each outer tensor that it uses enters as an argument of the block.

    Only at the end is it known whether the tensor is assigned to, and so differs between trips.
    Until then nothing may be assumed of its value or of its open sizes.
    """

    block: Block
    repeats: bool
    row_count: int = 0
    """How many of the arguments must stay last."""
    versions: dict[str, list[SSAValue]] = field(default_factory=dict)
    entries: dict[Tensor, BlockArgument] = field(default_factory=dict)
    stopped: list[Tensor] = field(default_factory=list)
    """The outer tensors whose `stop_gradient` is lifted meanwhile."""
    random_state: BlockArgument | None = None

    def add_argument(self, spec: TensorSpec) -> BlockArgument:
        return self.block.insert_arg(type_of(spec), len(self.block.args) - self.row_count)

    def enter(self, tensor: Tensor) -> BlockArgument:
        # A constant may hold a gradient by the second trip, so its flag must not spread.
        if tensor.stop_gradient and tensor.spec.is_float and not tensor.persistable:
            self.stopped.append(tensor)
            tensor.stop_gradient = False
        self.entries[tensor] = argument = self.add_argument(tensor.spec)
        return argument

    @property
    def assigned(self) -> list[Tensor]:
        return [tensor for tensor in self.entries if len(self.versions[tensor.name]) > 1]
