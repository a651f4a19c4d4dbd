"""What a row of the table cannot show: chance, state, rescaled gradients and refusals."""

import copy
import json

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static
from irgrad.dialects.errors import BadIndexError, ShapeError
from irgrad.nn import functional as F
from irgrad.nn import initializer, utils
from irgrad.optimizer import ASGD, LBFGS, SGD, NAdam, RAdam, Rprop

rng = np.random.default_rng(0)
assert_close = np.testing.assert_allclose


@pytest.fixture
def eager():
    paddle.disable_static()


def leaf(*shape):
    return paddle.to_tensor(rng.normal(size=shape), stop_gradient=False)


def ints(*rows):
    return paddle.to_tensor(list(rows))


def test_alpha_dropout_keeps_the_mean_and_the_variance(eager):
    x = leaf(100, 100, 4)
    y = nn.AlphaDropout(0.3)(x).numpy()
    assert_close([y.mean(), y.std(), (y == np.median(y[y < -0.9])).mean()], [0, 1, 0.3], atol=0.02)
    assert (nn.AlphaDropout(0.3).eval()(x) == x).all()


@pytest.mark.parametrize("drop", [F.dropout1d, F.feature_alpha_dropout])
def test_whole_channels_are_dropped_in_each_sample(eager, drop):
    y = drop(paddle.ones([60, 60, 3]), 0.25).numpy()
    assert (y == y[..., :1]).all() and (y != y[:1]).any()
    assert_close((y == y.min()).mean(), 0.25, atol=0.03)


def test_rrelu_draws_its_slopes(eager):
    slopes = -nn.RReLU(0.2, 0.6)(-paddle.ones([4000])).numpy()
    assert_close(np.quantile(slopes, [0, 0.25, 1]), [0.2, 0.3, 0.6], atol=0.01)


def test_a_clone_for_testing_draws_nothing(main, exe):
    x = static.data("x", [4])
    results = [F.rrelu(x, 0.25, 0.75), F.alpha_dropout(x)]
    got = exe.run(main.clone(for_test=True), {"x": -np.ones(4, "float32")}, results)
    assert_close(got, [[-0.5] * 4, [-1] * 4])


def test_fractional_cells_move_between_calls(eager):
    x = paddle.arange(7.0).reshape([1, 1, 1, 7])
    seen = {tuple(F.fractional_max_pool2d(x, [1, 5]).flatten().tolist()) for _ in range(20)}
    assert len(seen) > 1 and all(set(np.diff([-1, *ends])) == {1, 2} for ends in seen)


@pytest.mark.parametrize("change", [F.relu_, nn.Silu(True), nn.Dropout(inplace=True)])
def test_in_place_forms_change_their_argument(eager, change):
    y = (x := leaf(50)) * 1
    assert change(y) is y
    y.sum().backward()
    assert (y != x).any() and (x.grad != 1).any()


def test_frequent_ids_get_the_mean_of_their_gradients(eager):
    table = leaf(3, 1)
    (F.embedding(ints(2, 0, 2), table, scale_grad_by_freq=True)[:, 0] * ints(1.0, 5, 3)).backward()
    assert table.grad.tolist() == [[5], [0], [2]]


@pytest.mark.parametrize("converted", [lambda layer: layer, paddle.jit.to_static])
def test_a_table_with_max_norm_trains(eager, converted):
    layer = converted(nn.Embedding(3, 2, max_norm=1.0, weight_attr=initializer.Constant(3)))
    (layer(ints(0, 0)).sum() + layer(ints(1)).sum()).backward()
    assert layer.weight.grad[:, 0].tolist() == [2, 1, 0]
    assert_close(layer.weight[:, 0], [0.5**0.5, 0.5**0.5, 3], 1e-6)


def test_norm_by_times_scales_only_the_gradient(eager):
    x, labels = leaf(4, 2, 3), (ints([1], [2]), ints(4, 2), ints(1, 1))
    plain, scaled = (nn.CTCLoss()(x, *labels, norm) for norm in (False, True))
    assert_close(scaled, plain)
    assert_close(paddle.grad(scaled, x)[0], paddle.grad(plain, x)[0] / ints([4.0], [2.0]))


def test_fast_emission_scales_the_gradient_of_labels(eager):
    x = paddle.zeros([1, 1, 2, 2]).requires_grad_()
    nn.RNNTLoss(fastemit_lambda=0.5)(x, ints([1]), ints(1), ints(1)).backward()
    assert_close(x.grad[0, 0], [[0.75, -0.75], [-0.5, 0.5]], 1e-6)


def test_adaptive_softmax_gives_a_distribution_and_trains_each_weight(eager, in_float64):
    layer, x, label = (
        nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], div_value=2),
        leaf(3, 8),
        [8, 0, 3],
    )
    chances, (output, loss) = layer.log_prob(x).numpy(), layer(x, ints(*label))
    assert_close(np.exp(chances).sum(1), 1)
    assert_close(output, chances[range(3), label])
    assert layer.predict(x).tolist() == chances.argmax(1).tolist()
    assert_close(layer(x[1], ints(*label)[1])[0], output[1])
    assert [x.abs().sum() > 0 for x in paddle.grad(loss, layer.parameters())] == [True] * 5


def test_weight_norm_starts_and_ends_as_the_same_function(eager, in_float64):
    layer, x = nn.Linear(3, 2), leaf(4, 3)
    first = layer(x)
    assert_close(utils.weight_norm(layer, dim=1)(x), first)
    assert list(layer.state_dict()) == ["bias", "weight_v", "weight_g"]
    layer(x).sum().backward()
    assert_close((layer.weight_v.grad * layer.weight_v).sum(0), 0, atol=1e-9)
    SGD(0.1, layer.parameters()).step()
    trained = layer(x)
    assert_close(copy.deepcopy(layer)(x), trained)
    assert_close(paddle.jit.to_static(copy.deepcopy(layer))(x), trained)
    assert_close(utils.remove_weight_norm(layer)(x), trained)
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_weight_norm_in_a_program(exe, start):
    first = initializer.Assign([[3.0, 0], [4, 2]])
    x, attr = paddle.eye(2), static.WeightNormParamAttr(1, "w", first)
    results = [static.nn.fc(x, 2, 1, attr), utils.weight_norm(nn.Linear(2, 2, first))(x)]
    start()
    assert_close(exe.run(fetch_list=results), [first.value] * 2, 1e-6)
    assert_close(exe.run(fetch_list=["w_g"])[0], [5, 2])


def test_spectral_norm_refines_its_estimate_only_in_training(eager):
    layer = utils.spectral_norm(nn.Conv1D(3, 4, 2), n_power_iterations=20)
    x, first = paddle.ones([1, 3, 2]), layer.weight_u.numpy()
    layer.eval()(x)
    assert_close(layer.weight_u, first)
    (layer.train()(x) + layer(x) + layer(x)).sum().backward()
    assert_close(np.linalg.norm(layer.weight.numpy().reshape(4, 6), 2), 1, 1e-4)
    assert set(layer.state_dict()) == {"bias", "weight_orig", "weight_u", "weight_v"}
    assert layer.weight_orig.grad.abs().sum() > 0


def test_normalised_layers_convert_and_export(eager, tmp_path):
    model = nn.Sequential(utils.spectral_norm(nn.Linear(3, 3)), utils.weight_norm(nn.Linear(3, 1)))
    twin, x = paddle.jit.to_static(copy.deepcopy(model), full_graph=True), paddle.ones([2, 3])
    for _ in range(2):
        found = [paddle.grad(each(x), each.parameters()) for each in (model, twin)]
        assert_close(*map(utils.parameters_to_vector, found), 1e-4, 1e-6)
    paddle.jit.save(twin.eval(), tmp_path / "model", [static.InputSpec([None, 3])])
    assert_close(paddle.jit.load(tmp_path / "model")(x), model.eval()(x), 1e-5)


def test_spectral_norm_in_a_program(main, exe, start, stored):
    layer = utils.spectral_norm(nn.Linear(2, 2, initializer.Assign([[4.0, 0], [0, 1]])))
    y = layer(paddle.eye(2))
    start()
    first = stored(layer.weight_u)
    exe.run(main.clone(for_test=True), fetch_list=[y])
    assert_close(stored(layer.weight_u), first)
    assert_close([exe.run(fetch_list=[y])[0] for _ in range(8)][-1], [[1, 0], [0, 0.25]], 1e-5)


def test_clipping_reaches_the_optimizer_and_a_changing_limit(eager):
    table = nn.Embedding(9, 2, weight_attr=initializer.Constant(0))
    optimizer = SGD(1.0, table.parameters())
    for limit in range(1, 7):
        (table(ints(1, 1)) * ints(30.0, 40)).sum().backward()
        assert utils.clip_grad_norm_(table.parameters(), limit) == 100
        optimizer.step()
        optimizer.clear_grad()
    assert_close(table.weight[1], [-21 * 0.6, -21 * 0.8], 1e-6)
    (table.weight * np.inf).sum().backward()
    with pytest.raises(RuntimeError, match="their norm is inf"):
        utils.clip_grad_norm_(table.weight, 1, error_if_nonfinite=True)


@pytest.mark.parametrize("shape", [[5, 3], [2, 3, 2]])
def test_orthogonal_weights(shape, start, stored):
    weight = paddle.create_parameter(shape, "float64", attr=initializer.Orthogonal(2.0))
    start()
    assert_close(np.linalg.svd(stored(weight).reshape(shape[0], -1), compute_uv=False), 2)


def test_a_global_initializer_yields_to_attributes(eager):
    initializer.set_global_initializer(initializer.Constant(2), initializer.Constant(3))
    try:
        layers = nn.Conv1D(1, 1, 1), nn.Linear(1, 1, initializer.Constant(5)), nn.Embedding(2, 1, 0)
    finally:
        initializer.set_global_initializer(None)
    assert utils.parameters_to_vector(nn.LayerList(layers).parameters()).tolist() == [
        2,
        3,
        5,
        3,
        0,
        2,
    ]
    assert nn.Linear(1, 1).bias == 0


def test_a_parameter_is_made_from_data(eager):
    layer = nn.Linear(1, 1)
    layer.gain = nn.Parameter(paddle.full([2], 3.0))
    layer.gain.sum().backward()
    assert [isinstance(x, nn.Parameter) for x in layer.parameters()] == [True] * 3
    assert layer.gain.tolist() == [3, 3] and not isinstance(layer.gain.grad, nn.Parameter)


def nadam(w, steps):
    mean, square, product = 0, 0, 1
    for t in range(1, steps + 1):
        now, ahead = (0.9 * (1 - 0.5 * 0.96 ** (k * 0.004)) for k in (t, t + 1))
        mean, square, product = 0.9 * mean + 0.1 * w, 0.999 * square + 0.001 * w * w, product * now
        nesterov = ahead * mean / (1 - product * ahead) + (1 - now) * w / (1 - product)
        w = w - 0.1 * nesterov / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    return w


def radam(w, steps):
    mean, square = 0, 0
    for t in range(1, steps + 1):
        mean, square = 0.9 * mean + 0.1 * w, 0.999 * square + 0.001 * w * w
        rho, scale = 1999 - 2 * t * 0.999**t / (1 - 0.999**t), 1
        if rho > 5:
            scale = np.sqrt((rho - 4) * (rho - 2) * 1999 / (1995 * 1997 * rho) * (1 - 0.999**t))
            scale /= np.sqrt(square) + 1e-8
        w = w - 0.1 * scale * mean / (1 - 0.9**t)
    return w


def asgd(w, steps):
    past = []
    for _ in range(steps):
        past.append(w)
        w = w - 0.1 * np.mean(past[-3:])
    return w


RULES = {
    "nadam": (lambda **kw: NAdam(0.1, **kw), nadam(1.0, 8)),
    "radam": (lambda **kw: RAdam(0.1, **kw), radam(1.0, 8)),
    "asgd": (lambda **kw: ASGD(0.1, 3, **kw), asgd(1.0, 8)),
    "rprop": (lambda **kw: Rprop(0.2, etas=(0.5, 2), **kw), 1 - 0.2 - 0.4 - 0.8 + 0.4),
}


@pytest.mark.parametrize("rule", RULES)
def test_rules_in_a_program(rule, exe, start, stored, parameter):
    (make, expected), w = RULES[rule], parameter([1.0])
    make().minimize((w * w).sum() / 2)
    start()
    for _ in range(5 if rule == "rprop" else 8):
        exe.run()
    assert_close(stored(w), expected, atol=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_rules_resume_in_a_group(eager, rule):
    (make, expected), w, state = RULES[rule], nn.Parameter(np.ones(1)), {}
    for _ in range(5 if rule == "rprop" else 8):
        optimizer = make(parameters=[{"params": [w]}])
        optimizer.set_state_dict(state)
        w.grad = w.detach()
        optimizer.step()
        state = optimizer.state_dict()
    assert_close(w, expected, atol=1e-9)


def rosenbrock(optimizer, w):
    def closure():
        optimizer.clear_grad()
        (loss := 100 * (w[1] - w[0] ** 2) ** 2 + (1 - w[0]) ** 2).backward()
        return loss

    return closure


def test_lbfgs_solves_rosenbrock_and_resumes(eager, tmp_path):
    w = nn.Parameter(np.array([-1.2, 1]))
    first, second = (LBFGS(line_search_fn="strong_wolfe", parameters=[w]) for _ in range(2))
    assert_close(first.step(rosenbrock(first, w)), 24.2)
    paddle.save(first.state_dict(), tmp_path / "state")
    second.set_state_dict(paddle.load(tmp_path / "state"))
    halfway, ends = w.numpy(), []
    for optimizer in (first, second):
        w.set_value(halfway)
        for _ in range(2):
            optimizer.step(rosenbrock(optimizer, w))
        ends.append(w.tolist())
    assert ends[0] == ends[1] == pytest.approx([1, 1], abs=1e-4)


def test_beam_search_finds_what_greed_misses_in_either_mode(exe):
    chances = np.log(
        [[1e-9, 0.6, 0.4, 1e-9], [1e-9, 0.3, 0.3, 0.4], [1e-9, 0.05, 0.05, 0.9], [1] * 4]
    )

    def search(state):
        def cell(tokens, state):
            return F.embedding(tokens, paddle.to_tensor(chances)), state + 1

        return nn.dynamic_decode(nn.BeamSearchDecoder(cell, 0, 3, 2), state, 9, return_length=True)

    tokens, states, lengths = search(static.data("state", [None, 1], "float64"))
    compiled = exe.run(None, {"state": np.zeros((1, 1))}, [tokens, states.log_probs, lengths])
    paddle.disable_static()
    tokens, states, lengths = search(paddle.zeros([1, 1], "float64"))
    for ids, scores, counts in (compiled, (tokens, states.log_probs, lengths)):
        assert ids.tolist() == [[[2, 1], [3, 3]]] and counts.tolist() == [[2, 2]]
        assert_close(np.exp(scores.tolist()), [[0.36, 0.24]])


@pytest.mark.parametrize(("impute", "last"), [(False, [-2, 0]), (True, [0, 0])])
def test_a_decoder_of_ones_own(eager, impute, last):
    class Countdown:
        def initialize(self, counts):
            return counts, counts, counts == 0

        def step(self, time, inputs, counts):
            return counts, counts - 1, inputs, counts == 1

    results = nn.dynamic_decode(Countdown(), ints(1, 3), None, True, impute, return_length=True)
    assert [x.tolist() for x in results[1:]] == [last, [1, 3]] and results[0].shape == [3, 2]


def test_open_sizes_can_be_padded_and_resized(exe):
    def steps(x):
        x = F.interpolate(F.pad(x, [1, 2, 2, 0], "reflect"), None, 1.5, "bicubic")
        return F.unfold(F.interpolate(F.pad(x, [1, 1, 1, 1], "circular"), [6, 5]), 2)

    image = rng.normal(size=(1, 2, 4, 5))
    (got,) = exe.run(
        None, {"x": image}, [steps(static.data("x", [None, 2, None, None], "float64"))]
    )
    paddle.disable_static()
    assert_close(got, steps(paddle.to_tensor(image)))


def test_autotune_accepts_what_is_always_done(tmp_path):
    (path := tmp_path / "tune.json").write_text(json.dumps({"layout": {"enable": False}}))
    paddle.incubate.autotune.set_config({"layout": {"enable": True}, "kernel": {"enable": True}})
    with pytest.raises(NotImplementedError, match="always on"):
        paddle.incubate.autotune.set_config(path)


REFUSALS = [
    (lambda x: F.pad(x, [1, 1, 1]), ShapeError, "two amounts"),
    (lambda x: nn.Pad1D(1)(x), ShapeError, "format NCL"),
    (lambda x: F.interpolate(x), ShapeError, "either size"),
    (lambda x: F.interpolate(x, None, 0.1), ShapeError, "cannot resize"),
    (lambda x: F.interpolate(x, 2, mode="linear"), ShapeError, "needs 3 axes"),
    (lambda x: F.interpolate(x, 2, align_corners=True), ValueError, "neither align_corners"),
    (lambda x: F.grid_sample(x, x), ShapeError, "a grid of"),
    (lambda x: F.pixel_shuffle(x, 2), ShapeError, "4 does not divide axis 1"),
    (lambda x: F.fold(x[0], 4, 2), ShapeError, r"\[batch, rows, 9\]"),
    (lambda x: F.prelu(x, x[0, 0, 0]), ShapeError, "one slope"),
    (lambda x: F.max_unpool2d(x, x, 2, output_size=[4, 4]), ShapeError, "within a stride"),
    (lambda x: F.ctc_loss(x[0], ints([1]), ints(1), ints(1)), ShapeError, "for each sample"),
    (lambda x: F.ctc_loss(x[0, :, :1], ints([1]), ints(3), ints(1)).item(), BadIndexError, "3"),
    (lambda x: utils.vector_to_parameters(x.flatten(), [x, x]), ShapeError, "64 elements"),
    (lambda x: utils.weight_norm(utils.weight_norm(nn.Linear(1, 1))), ValueError, "no parameter"),
    (lambda x: LBFGS(parameters=[x]).minimize(x), NotImplementedError, "closure"),
    (lambda x: LBFGS(parameters=[x]).set_state_dict({}), ValueError, "not that of an LBFGS"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS)
def test_refusals(eager, call, error, message):
    with pytest.raises(error, match=message):
        call(leaf(1, 2, 4, 4))
