"""What the tables of tensor functions cannot show: chance, writes, exchange, saving and errors."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import irgrad as paddle
from irgrad import linalg
from irgrad.frontend.tensor import print_options

COUNT = 20_000
MATRIX = np.array([[2.0, 1.0], [1.0, 3.0]], "float32")


def ones(*shape):
    return paddle.ones(shape or [COUNT])


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda: paddle.bernoulli(ones() * 0.3), stats.bernoulli(0.3)),
        (lambda: ones().bernoulli_(0.8), stats.bernoulli(0.8)),
        (lambda: paddle.poisson(ones() * 40), stats.poisson(40)),
        (lambda: paddle.binomial(ones() * 9, ones(1) * 0.25), stats.binom(9, 0.25)),
        (lambda: paddle.standard_gamma(ones() * 0.5), stats.gamma(0.5)),
        (lambda: paddle.log_normal(0.0, 0.5, [COUNT]), stats.lognorm(0.5)),
        (lambda: ones().log_normal_(1.0, 0.5), stats.lognorm(0.5, scale=np.e)),
        (lambda: ones().exponential_(4.0), stats.expon(scale=0.25)),
        (lambda: ones().geometric_(0.3).ceil(), stats.geom(0.3)),
        (lambda: ones().cauchy_(1, 2), stats.cauchy(1, 2)),
        (lambda: paddle.normal_(ones(), 2.0, 3.0), stats.norm(2, 3)),
        (lambda: ones().random_(2, 7), stats.randint(2, 7)),
        (lambda: paddle.rand_like(ones()), stats.uniform()),
        (lambda: paddle.randn_like(ones()), stats.norm()),
        (lambda: paddle.randint_like(ones(), 5), stats.randint(0, 5)),
        (lambda: paddle.randperm(COUNT)[: COUNT // 2], stats.randint(0, COUNT)),
        (
            lambda: paddle.multinomial(paddle.to_tensor([1.0, 3]), COUNT, True),
            stats.bernoulli(0.75),
        ),
        (lambda: paddle.multinomial(ones(COUNT, 2).cumsum(1), 2)[:, 1], stats.bernoulli(1 / 3)),
    ],
)
def test_draws_follow_their_law_and_the_seed(draw, law):
    paddle.seed(1)
    first, second = draw().numpy(), draw().numpy()
    points = law.ppf(np.linspace(0.05, 0.95, 19))
    np.testing.assert_allclose((first[:, None] <= points).mean(0), law.cdf(points), atol=0.015)
    assert (first != second).any()
    paddle.manual_seed(1)
    np.testing.assert_allclose(draw().numpy(), first, 1e-3, 1e-5)


def test_a_permutation_holds_each_number_once():
    assert sorted(paddle.randperm(1000).tolist()) == list(range(1000))


def test_the_random_state_can_be_restored():
    assert paddle.Generator().manual_seed(7).initial_seed() == 7
    paddle.rand([3])
    state = paddle.get_rng_state()
    expected = paddle.randint(0, 2**30, [3]).tolist()
    paddle.set_rng_state(state)
    assert paddle.randint(0, 2**30, [3]).tolist() == expected


def test_neighbours_are_sampled_by_weight_without_repeats():
    row, colptr = paddle.to_tensor([5, 6, 7, 8]), paddle.to_tensor([0, 3, 4])
    weights, nodes = paddle.to_tensor([1.0, 1e9, 3.0, 1.0]), paddle.to_tensor([0] * 2000 + [1])
    found, counts, edges = paddle.geometric.weighted_sample_neighbors(
        row, colptr, weights, nodes, 2, paddle.arange(4), True
    )
    assert counts.tolist() == [2] * 2000 + [1] and (found - edges).unique().tolist() == [5]
    np.testing.assert_allclose(found.bincount().numpy()[5:], [500, 2000, 1500, 1], 0.15)


IN_PLACE = {
    "x": "abs acos asin asinh atan atanh cos digamma erf erfinv expm1 frac gammaln i0 "
    "lgamma log log2 log10 logit nan_to_num neg sin sinc sinh square tan tanh tril triu trunc",
    "x, x + 1": "copysign div equal floor_divide floor_mod gammainc gammaincc greater_equal "
    "greater_than hypot ldexp less less_equal logical_and logical_or mul not_equal pow sub",
    "i, i + 1": "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift gcd lcm",
    "x, 1": "cumprod cumsum multigammaln polygamma",
    "x, x, x": "addmm lerp",
    "x, x > 0.3, x + 1": "masked_scatter",
    "x, i, x + 1": "scatter",
    "x, i, 0, x + 1": "index_add",
    "x, i, 0, 2.0": "index_fill",
    "x, (i,), x + 1": "index_put",
    "x, 0, i[None], x": "scatter_add",
    "x, 2, 0, 0.5": "renorm",
}


@pytest.mark.parametrize("arguments", IN_PLACE)
def test_an_in_place_form_puts_the_result_in_its_first_argument(arguments):
    for name in IN_PLACE[arguments].split():
        tensors = {"x": paddle.to_tensor(MATRIX / 4), "i": paddle.to_tensor([1, 0])}
        first, *others = eval(f"[{arguments}]", tensors)
        expected = getattr(paddle, name)(first, *others).astype(first.dtype).numpy()
        assert getattr(paddle, f"{name}_")(first, *others) is first
        np.testing.assert_allclose(first.numpy(), expected, 1e-6, err_msg=name)


def test_a_change_of_shape_in_place_keeps_the_views():
    x = paddle.zeros([2, 3])
    row = x[1]
    assert x.t_() is x and x.shape == [3, 2]
    x[0, 1] = 5
    row[2] = 7
    assert x.tolist() == [[0, 5], [0, 0], [0, 7]] and row.tolist() == [5, 0, 7]
    x.cast_("int64").add_(1)
    assert x.dtype == paddle.int64 and row.tolist() == [5, 0, 7]


def test_a_view_that_changes_shape_stays_a_view():
    x = paddle.zeros([2, 2])
    x[0].unsqueeze_(1).fill_(1)
    x.diagonal().add_(2)
    assert x.tolist() == [[3, 1], [0, 2]]


def test_a_parameter_changes_shape_only_without_gradients():
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    with pytest.raises(ValueError, match="under no_grad"):
        x.unsqueeze_(0)
    with paddle.no_grad():
        x.unsqueeze_(0)
    (x * x).sum().backward()
    assert x.grad.tolist() == [[2, 4]]


def test_a_tensor_of_a_program_keeps_its_shape():
    paddle.enable_static()
    try:
        with (
            paddle.static.program_guard(paddle.static.Program()),
            pytest.raises(ValueError, match="keeps its shape"),
        ):
            ones(2, 3).t_()
    finally:
        paddle.disable_static()


def test_out_takes_the_result():
    x, out = paddle.to_tensor([5, 3]), paddle.zeros([2], "int64")
    assert paddle.bitwise_or(x, x + 1, out) is out and out.tolist() == [7, 7]
    assert paddle.gather(x, x // 5, out=out) is out and out.tolist() == [3, 5]


def test_parameters_have_pytorchs_names_too():
    x = paddle.cat(tensors=[ones(1, 2), ones(1, 2)], dim=1)
    assert paddle.sum(input=x, dim=1).tolist() == [4]
    with pytest.raises(TypeError, match="dim"):
        x.sum(axis=0, dim=1)


def test_numbers_that_keep_changing_are_honoured():
    x = paddle.arange(8.0)
    for step in range(1, 8):
        assert x.topk(step).values.tolist() == list(range(7, 7 - step, -1))
        assert x.roll(step)[0].item() == 8 - step
        assert x.quantile(step / 7).item() == pytest.approx(step)
        assert x.diag().tril(-step).sum().item() == 0 and len(x.tensor_split(step)) == step
        assert x.masked_fill(x > 6, step)[-1].item() == step


@pytest.mark.parametrize(
    "take",
    [paddle.from_numpy, paddle.from_dlpack, paddle.asarray, paddle.as_tensor, paddle.FloatTensor],
)
def test_an_imported_array_is_copied(take):
    array = MATRIX.copy()
    x = take(array.T)
    array[:] = 0
    np.testing.assert_array_equal(x.numpy(), MATRIX.T, strict=True)


def test_each_tensor_class_has_its_dtype():
    kinds = ["Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"]
    made = [getattr(paddle, f"{kind}Tensor")([1]).dtype.name for kind in kinds]
    assert " ".join(made) == "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"


def test_dlpack_capsules():
    x = paddle.to_tensor(MATRIX)
    capsule = paddle.utils.dlpack.to_dlpack(x)
    x.zero_()
    assert paddle.utils.dlpack.from_dlpack(capsule).tolist() == MATRIX.tolist()
    with pytest.raises(ValueError, match="PyCapsule"):  # it has been used up
        paddle.from_dlpack(capsule)


def test_questions_about_types_and_shapes():
    x = paddle.LongTensor(2, 3)
    assert (paddle.is_tensor(x), x.is_integer(), x.is_floating_point()) == (True, True, False)
    assert (x.strides, x.itemsize, x.get_device(), paddle.tolist(x)) == (
        [3, 1],
        8,
        -1,
        [[0] * 3] * 2,
    )
    assert paddle.Size([2, 3]) == x.shape and paddle.Size(x.shape).numel() == 6
    assert paddle.broadcast_shape([-1, 1, 3], [4, -1]) == [-1, 4, 3]
    assert (paddle.finfo("bfloat16").eps, paddle.finfo(paddle.half).max) == (2**-7, 65504)
    assert (paddle.iinfo("int8").min, paddle.iinfo("int8").bits) == (-128, 8)


def test_print_options():
    x = paddle.arange(9.0) / 3
    try:
        paddle.set_printoptions(precision=2, threshold=4, edgeitems=2)
        assert "[0.  , 0.33, ..., 2.33, 2.67]" in repr(x)
        paddle.set_printoptions(sci_mode=True, linewidth=30)
        assert "3.33e-01,\n" in repr(x) and "..." not in repr(x.numpy())
    finally:
        print_options.clear()


def test_the_gradient_of_a_singular_determinant():
    x = paddle.to_tensor([[1.0, 2.0], [2.0, 4.0]], stop_gradient=False)
    linalg.det(x).backward()
    np.testing.assert_allclose(x.grad.numpy(), [[4, -2], [-2, 1]], 1e-5)


@pytest.mark.parametrize("values", [linalg.svdvals, linalg.eigvalsh])
def test_repeated_values_have_a_finite_gradient(values):
    x = paddle.eye(3).requires_grad_()
    values(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), np.eye(3), atol=1e-6)


def test_factorizations_batch_and_differentiate_forward():
    stack = paddle.to_tensor([MATRIX, MATRIX * 2])
    np.testing.assert_allclose(paddle.vmap(linalg.det)(stack).numpy(), [5, 20], 1e-6)
    _, slope = paddle.func.jvp(linalg.inv, (stack[0],), (stack[0],))
    np.testing.assert_allclose(slope.numpy(), -np.linalg.inv(MATRIX), 1e-5)


@pytest.mark.parametrize("function", [linalg.matrix_exp, lambda x: paddle.gammainc(x, 3.0)])
def test_examples_of_a_batch_may_take_different_trips(function):
    stack = paddle.to_tensor([MATRIX / 8, MATRIX * 2])
    expected = [function(x).numpy() for x in stack]
    np.testing.assert_allclose(paddle.vmap(function)(stack).numpy(), expected, 1e-6)


def test_a_model_with_factorizations_loads_in_a_new_process(tmp_path):
    def model(a):
        return linalg.solve(linalg.cholesky(a), linalg.svdvals(a)).lgamma()

    spec = paddle.static.InputSpec([2, 2])
    paddle.jit.save(paddle.jit.to_static(model, input_spec=[spec]), path := str(tmp_path / "model"))
    script = (
        "import sys, irgrad; "
        f"print(*irgrad.jit.load(sys.argv[1])(irgrad.to_tensor({MATRIX.tolist()})).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    expected = model(paddle.to_tensor(MATRIX)).numpy()
    np.testing.assert_allclose(np.array(printed.split(), float), expected, 1e-5)


def index(*numbers):
    return paddle.to_tensor(numbers)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.inv(ones(2, 2)), "inv: Singular matrix"),
        (lambda: linalg.cholesky(-ones(2, 2)), "not positive definite"),
        (lambda: linalg.svd(ones(2, 2) / 0)[1], "NaN or infinity"),
        (lambda: linalg.det(ones(2, 3)), "needs square matrices"),
        (lambda: linalg.qr(ones(2, 2).half())[0], "needs float32 or float64"),
        (lambda: linalg.solve(ones(2, 2), ones(3, 1)), "cannot solve"),
        (lambda: linalg.lu_unpack(ones(2, 2), index(1, 3))[0], "each from 1 to 2"),
        (lambda: paddle.einsum("ij,jk", ones(2, 3), ones(2, 3)), "sizes 3 and 2"),
        (lambda: paddle.einsum("ijk", ones(2, 3)), "does not fit"),
        (lambda: paddle.einsum("i->j", ones(2)), "name an input axis"),
        (lambda: ones(3).topk(4)[0], "needs k from 0"),
        (lambda: ones(3).quantile(1.5), "from 0 to 1"),
        (lambda: ones(0).median(), "empty axes"),
        (lambda: ones(2, 2).take_along_axis(index([2], [0]), 1), "index 2 is out of range"),
        (lambda: ones(2, 2).gather_nd(index([0, -3])), "index -3 is out of range"),
        (lambda: ones(2).as_strided([3], [1]), "index 2 is out of range"),
        (lambda: ones(2).repeat_interleave(index(1, -1)), "index -1 is out of range"),
        (lambda: index(1, -1).bincount(), "index -1 is out of range"),
        (lambda: paddle.multinomial(index(1.0, 0.0), 2), "at least 2 weights above zero"),
        (lambda: paddle.multinomial(index(1.0, -1.0)), "not negative"),
        (lambda: paddle.poisson(index(-1.0)), "poisson: lam < 0"),
        (lambda: paddle.polygamma(ones(1), -1), "order from 0"),
        (lambda: paddle.combinations(ones(1000), 4), "would give more than"),
        (lambda: ones(3).view("int64"), "cannot read the last axis"),
    ],
)
def test_an_error_names_its_cause_and_the_line(call, message):
    with pytest.raises(
        (ValueError, TypeError, IndexError), match=f"test_tensor_api.py:.*{message}"
    ):
        call().numpy()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paddle.from_dlpack(MATRIX, copy=False), "never shares memory"),
        (lambda: paddle.from_dlpack([1.0]), "needs a capsule or an array"),
        (lambda: paddle.set_rng_state([[1.5]]), "two int64 numbers"),
        (lambda: paddle.check_shape([1.5], "zeros"), "zeros cannot take"),
        (lambda: paddle.broadcast_shape([2], [3]), "do not broadcast"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError, BufferError), match=message):
        call()


def test_every_public_function_has_a_docstring():
    functions = inspect.getmembers(paddle.tensor, inspect.isfunction)
    assert [name for name, function in functions if name[0] != "_" and not function.__doc__] == []
