"""Each op's derivatives, to the third order and in both modes, against finite differences."""

import numpy as np
import pytest
from control_cases import CONTROL_CASES
from op_cases import CASES

from irgrad import ir

STEP = 1e-6


def is_float(array):
    return array.dtype.kind == "f"


def random_like(rng, arrays):
    return [np.asarray(rng.uniform(-1, 1, x.shape), x.dtype) for x in arrays if is_float(x)]


def dot(lefts, rights):
    return sum(np.vdot(left, right) for left, right in zip(lefts, rights, strict=True))


def central_differences(module, func, inputs, directions):
    def results_at(step):
        moves = iter(directions)
        moved = [x + step * next(moves) if is_float(x) else x for x in inputs]
        return filter(is_float, module.interpret(*moved, func=func))

    pairs = zip(results_at(STEP), results_at(-STEP), strict=True)
    return [(ahead - behind) / (2 * STEP) for ahead, behind in pairs]


DIFFERENTIABLE = [
    case
    for case in CASES + CONTROL_CASES
    if case.smooth and any(map(is_float, case.inputs)) and is_float(case.expected(*case.inputs))
]


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
@pytest.mark.parametrize(
    ("modes", "open_sizes"),
    [
        ("reverse reverse reverse", True),
        ("forward forward forward", False),
        ("reverse forward reverse", False),
        ("forward reverse forward", True),
    ],
)
def test_three_orders(case, modes, open_sizes):
    rng = np.random.default_rng(1)
    module, func, inputs = case.module(open_sizes=open_sizes), "f", case.arrays()
    for order, mode in enumerate(modes.split(), 1):
        results = module.interpret(*inputs, func=func)
        directions = random_like(rng, inputs)
        slopes = central_differences(module, func, inputs, directions)

        module = module.apply(f"autodiff{{func={func} mode={mode} into=order{order}}}")
        seeds = directions if mode == "forward" else random_like(rng, results)
        func, inputs = f"order{order}", inputs + seeds
        outputs = module.interpret(*inputs, func=func)

        for again, result in zip(outputs, results, strict=False):
            np.testing.assert_array_equal(again, result, strict=True)
        derivatives = outputs[len(results) :]
        if mode == "forward":
            for tangent, slope in zip(derivatives, slopes, strict=True):
                np.testing.assert_allclose(tangent, slope, 1e-6, 1e-6, strict=True)
        else:
            assert [x.shape for x in derivatives] == [x.shape for x in directions]
            np.testing.assert_allclose(dot(derivatives, directions), dot(seeds, slopes), 1e-6, 1e-6)


def derivatives_of(build, *inputs):
    """The gradient of the sum by each input, checked against forward mode."""
    inputs = [np.array(x, "float64") for x in inputs]
    module = ir.Module()
    with module.function("f") as f:
        f.returns(build(*(f.argument(x.shape, x.dtype) for x in inputs)).sum())
    gradients = module.apply("autodiff").interpret(*inputs, 1.0, func="f_grad")[1:]
    directions = random_like(np.random.default_rng(2), inputs)
    forward = module.apply("autodiff{mode=forward}")
    _, tangent = forward.interpret(*inputs, *directions, func="f_tangent")
    np.testing.assert_allclose(tangent, dot(gradients, directions), 1e-6)
    return [gradient.tolist() for gradient in gradients]


def test_tied_operands_share_the_gradient():
    assert derivatives_of(ir.Value.maximum, [1, 2, 3], [2, 2, 2]) == [[0, 0.5, 1], [1, 0.5, 0]]
    assert derivatives_of(ir.Value.minimum, [1, 2, 3], [2, 2, 2]) == [[1, 0.5, 0], [0, 0.5, 1]]


def test_tied_elements_share_the_gradient():
    assert derivatives_of(ir.Value.max, [3, 1, 3]) == [[0.5, 0, 0.5]]


def test_the_first_largest_element_of_a_pool_gets_the_gradient():
    def pool(x):
        geometry = {"window": (2,), "stride": (2,), "low": (0,), "high": (0,), "dilation": (1,)}
        return x.emitter.call("nn.max_pool", x, **geometry)

    assert derivatives_of(pool, [5, 5, 1, 2]) == [[1, 0, 0, 1]]


def test_kinks_have_a_zero_derivative():
    assert derivatives_of(abs, [-1, 0, 1]) == [[-1, 0, 1]]
    assert derivatives_of(lambda x: x.emitter.call("nn.relu", x), [-1, 0, 1]) == [[0, 0, 1]]


def test_pow_at_zero_is_finite():
    assert derivatives_of(pow, [0, 0], [0, 2]) == [[0, 0], [0, 0]]


def test_stop_gradient_counts_as_a_constant():
    assert derivatives_of(lambda x: x * x.stop_gradient(), [3]) == [[3]]


def test_a_gradient_passes_through_a_narrower_float():
    assert derivatives_of(lambda x: x.astype(np.dtype("float32")) * 2, [3]) == [[2]]


def test_no_gradient_passes_through_an_integer():
    assert derivatives_of(lambda x: x.astype(np.dtype("int32")).astype(x.dtype), [3.5]) == [[0]]


def test_an_open_size_that_is_fed_as_one_sums_its_gradient():
    module = ir.Module()
    with module.function("f") as f:
        x, y = f.argument([None]), f.argument([None])
        f.returns((x.broadcast_like(y) * y).sum())
    gradient = module.apply("autodiff{wrt=0}")
    assert gradient.interpret([2], [1, 2, 3], 1, func="f_grad")[1].tolist() == [6]
    assert gradient.interpret([2, 2, 2], [1, 2, 3], 1, func="f_grad")[1].tolist() == [1, 2, 3]
