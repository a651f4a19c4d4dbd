"""Bugs to plant in the compiler, to see that the fuzzer finds them. Each takes a `MonkeyPatch`."""

from irgrad.codegen.cpu.vectors import VectorWriter
from irgrad.codegen.dynamic_step import DynamicStepWriter
from irgrad.dialects.core import CastOp, arithmetic, reductions, shaping, transcendental
from irgrad.dialects.families import inverse
from irgrad.dialects.nn import SoftmaxOp
from irgrad.dialects.specs import HALVES
from irgrad.passes import plan_memory, share_kernels

BUGS = {}


def bug(function):
    return BUGS.setdefault(function.__name__, function)


def _set_rule(patch, op, name, rule):
    patch.setattr(op, name, staticmethod(rule))


@bug
def subtraction_folds_a_zero_on_its_left(patch):
    _set_rule(patch, arithmetic.SubtractOp, "fold", lambda x, y: y if x.splat == 0 else None)


@bug
def product_with_zero_folds_away_nan(patch):
    _set_rule(patch, arithmetic.MultiplyOp, "fold", lambda x, y: y if y.splat == 0 else None)


@bug
def transpose_maps_by_the_inverse(patch):
    def locate(index, x, *, perm):
        return right(index, x, perm=inverse(perm))

    right = shaping.TransposeOp.locate
    _set_rule(patch, shaping.TransposeOp, "locate", locate)


@bug
def halves_are_not_rounded_between_ops(patch):
    def fold(x, *, dtype):
        made = x.made_by(CastOp)
        return made[0][0] if made and made[0][0].dtype == dtype and x.dtype in HALVES else None

    _set_rule(patch, CastOp, "fold", fold)


@bug
def any_operand_may_be_overwritten(patch):
    def is_as_large(_, operand, result):
        return operand.type == result.type

    patch.setattr(plan_memory, "_may_overwrite", is_as_large)


@bug
def parameters_are_written_before_their_last_reader(patch):
    def exit_(planner, launch, result):
        use = plan_memory.exit_of(result)
        is_update = use and isinstance(use.operation, plan_memory.SetParameterOp)
        return "parameter" if is_update else right(planner, launch, result)

    right = plan_memory._BlockPlanner._exit
    patch.setattr(plan_memory._BlockPlanner, "_exit", exit_)


@bug
def shared_kernels_lose_their_offsets(patch):
    def move(launch):
        right(launch)
        launch.attrs["offsets"] = ()

    right = share_kernels._move_offsets
    patch.setattr(share_kernels, "_move_offsets", move)


@bug
def vector_tails_take_a_lane_too_many(patch):
    def lanes_below(writer, count):
        return right(writer, writer.function.add(count, 1))

    right = VectorWriter.lanes_below
    patch.setattr(VectorWriter, "lanes_below", lanes_below)


@bug
def maximum_drops_nan(patch):
    _set_rule(patch, arithmetic.MaximumOp, "scalar", lambda x, y: (y < x).where(x, y))


@bug
def tanh_is_off_by_a_hundred_thousandth(patch):
    right = transcendental.TanhOp.scalar
    _set_rule(patch, transcendental.TanhOp, "scalar", lambda x: right(x) * 1.00001)


@bug
def loops_do_not_swap_their_state(patch):
    patch.setattr(DynamicStepWriter, "_swap", lambda *_: None)


@bug
def cosine_has_the_wrong_derivative(patch):
    _set_rule(patch, transcendental.CosOp, "partials", lambda x, result: (x.sin(),))


@bug
def flip_has_the_wrong_transpose(patch):
    _set_rule(patch, shaping.FlipOp, "transpose", lambda cotangent, x, axes: cotangent)


@bug
def softmax_has_the_wrong_tangent(patch):
    _set_rule(patch, SoftmaxOp, "tangent", lambda tangent, x, axis, result: tangent * result)


@bug
def maxima_pass_gradients_to_all(patch):
    def tangent(tangent, x, *, axes, result):
        return tangent.sum(axes)

    _set_rule(patch, reductions.ReduceMaxOp, "tangent", tangent)


@bug
def a_batched_broadcast_mixes_up_examples(patch):
    def vectorize(size, x, *, shape):
        return right(size, x.emitter.call("core.flip", x, axes=(0,)), shape=shape)

    right = shaping.BroadcastOp.vectorize
    _set_rule(patch, shaping.BroadcastOp, "vectorize", vectorize)
