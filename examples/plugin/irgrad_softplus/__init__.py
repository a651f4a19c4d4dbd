"""An irgrad plugin that computes `log(1 + exp(x))` without overflow."""

from irgrad.frontend.recording import operation
from irgrad.ir import Plugin, Value
from irgrad_softplus.ops import SoftplusOp
from irgrad_softplus.passes import StabilizeSoftplus

plugin = Plugin(passes=[StabilizeSoftplus], before={"decompose": [StabilizeSoftplus()]})


@operation
def softplus(x: Value) -> Value:
    """The op, as a function of the tensors of a program."""
    return x.emitter.emit(SoftplusOp, x)
