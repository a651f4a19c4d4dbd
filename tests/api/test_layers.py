"""Layers, parameters, initializers and random numbers."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static
from irgrad.nn import initializer as init


class Twice(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gain = self.create_parameter([1], default_initializer=init.Constant(2))
        self.body = nn.Sequential(("fit", nn.Linear(2, 2, bias_attr=False)), ("act", nn.ReLU()))
        self.again = self.body

    def forward(self, x):
        return self.again(self.body(x)) * self.gain


def test_layer_lists_each_member_once():
    layer = Twice()
    assert {key: p.name for key, p in layer.named_parameters()} == {
        "gain": "twice_0.w_0",
        "body.fit.weight": "linear_0.w_0",
    }
    assert [name for name, _ in layer.named_sublayers()] == ["body", "body.fit", "body.act"]
    assert list(layer.state_dict()) == ["gain", "body.fit.weight", "again.fit.weight"]
    assert len(layer.parameters(include_sublayers=False)) == len(list(layer.children())) == 1
    assert "(fit): Linear(in_features=2, out_features=2)" in repr(layer)


def test_train_and_eval_reach_every_sublayer():
    layer = Twice().eval()
    assert not any(each.training for each in layer.sublayers(include_self=True))
    assert layer.train().body["act"].training


def test_containers_index_like_lists():
    layers = nn.LayerList([nn.ReLU(), nn.Identity()]).append(nn.Conv2D(1, 1, 1))
    assert [type(each).__name__ for each in layers[1:]] == ["Identity", "Conv2D"]
    assert (layers[-1].weight.name, layers[-1].bias.name) == ("conv2d_0.w_0", "conv2d_0.b_0")


def test_state_dict_sets_the_scope(exe):
    layer = Twice()
    y = layer(paddle.ones([1, 2]))
    weight = np.diag([1, 3]).astype("f")
    state = {"gain": np.array([5], "f"), "body.fit.weight": weight, "other": 0}
    with pytest.warns(UserWarning, match="again.fit.weight"):
        assert layer.set_state_dict(state) == (["again.fit.weight"], ["other"])
    assert exe.run(fetch_list=[y])[0].tolist() == [[5, 45]]


def test_fc_flattens_and_adds_its_inputs(exe, start, main):
    x, y = paddle.ones([2, 3, 4]), paddle.ones([2, 5])
    attrs = [init.Constant(0.5), init.Constant(-1)]
    out = static.nn.fc([x, y], 2, 1, attrs, init.Constant(1), activation="tanh")
    assert [p.name for p in main.all_parameters()] == ["fc_0.w_0", "fc_0.w_1", "fc_0.b_0"]
    start()
    np.testing.assert_allclose(exe.run(fetch_list=[out])[0], np.full((2, 2), np.tanh(2)), 1e-6)


def test_calls_do_not_change_the_names_of_later_layers():
    nn.Linear(1, 1)(paddle.ones([1]))
    assert nn.Linear(1, 1).weight.name == "linear_1.w_0"


def test_one_name_is_one_parameter(main):
    first, second = (nn.Linear(2, 2, "shared", False) for _ in range(2))
    assert first.weight is second.weight
    assert len(main.all_parameters()) == 1


def test_layer_serves_in_a_second_program(exe, start):
    layer = nn.Linear(2, 1, init.Constant(3))
    start()
    with static.program_guard(other := static.Program()):
        y = layer(paddle.ones([1, 2]))
    assert exe.run(other, fetch_list=[y])[0].item() == 6


def test_calling_an_initializer_replaces_the_first_value(start, stored):
    layer = nn.Linear(2, 1)
    init.Constant(7)(layer.weight)
    start()
    assert stored(layer.weight).tolist() == [[7], [7]]


MATRIX, FILTER = [100, 400], [40, 50, 4, 5]
INITIALIZERS = [
    (None, MATRIX, 0, (2 / 500) ** 0.5, (6 / 500) ** 0.5),
    (init.Normal(1, 2), MATRIX, 1, 2, None),
    (init.Uniform(-2, 4), MATRIX, 1, 3**0.5, 4),
    (init.TruncatedNormal(), MATRIX, 0, 0.8796, 2),
    (init.TruncatedNormal(0, 2, 2, 4), MATRIX, 2.7663, 0.5394, 4),
    (init.XavierUniform(fan_in=200), FILTER, 0, (2 / 1000) ** 0.5, (6 / 1000) ** 0.5),
    (init.XavierNormal(gain=2), FILTER, 0, 2 * (2 / 1800) ** 0.5, None),
    (init.KaimingUniform(), MATRIX, 0, (2 / 100) ** 0.5, (6 / 100) ** 0.5),
    (init.KaimingNormal(None, 0.5, "leaky_relu", "fan_out"), FILTER, 0, (1.6 / 800) ** 0.5, None),
]


@pytest.mark.parametrize(("initializer", "shape", "mean", "std", "top"), INITIALIZERS)
def test_initializer_has_its_moments(start, stored, initializer, shape, mean, std, top):
    weight = paddle.create_parameter(shape, "float32", default_initializer=initializer)
    start()
    values = stored(weight)
    np.testing.assert_allclose([values.mean(), values.std()], [mean, std], atol=0.02 * std)
    assert top is None or 0.99 * top < values.max() <= top * (1 + 1e-6)


def test_seed_repeats_the_weights(start, stored):
    layer, drawn = nn.Conv2D(3, 4, 3), []
    for seed in (7, 7, 8):
        paddle.seed(seed)
        start()
        drawn.append(stored(layer.weight))
    assert np.array_equal(drawn[0], drawn[1]) and not np.array_equal(drawn[0], drawn[2])


def test_a_program_with_a_seed_has_draws_of_its_own(main, exe, start, stored):
    assert main.random_seed == 0
    main.random_seed = static.default_startup_program().random_seed = 7
    weight = paddle.create_parameter([6], "float32", default_initializer=init.Uniform(0, 1))
    noise, trials = paddle.rand([6]), []
    for process_seed, program in enumerate([main, main.clone()]):
        paddle.seed(process_seed)
        program.random_seed = program.random_seed
        start()
        trials.append([stored(weight), *(exe.run(program, {}, [noise])[0] for _ in range(2))])
    np.testing.assert_array_equal(*trials)
    assert len(np.unique(trials[0])) == 18
    with pytest.raises(TypeError, match="random_seed must be an integer"):
        main.random_seed = 0.5


def test_a_checkpoint_holds_a_programs_own_draws(main, exe, start, tmp_path):
    main.random_seed, noise = 7, nn.Linear(2, 2)(paddle.rand([1, 2]))
    start()
    exe.run(fetch_list=[noise])
    static.save(main, tmp_path / "m")
    expected = exe.run(fetch_list=[noise])
    main.random_seed = 7
    static.load(main, tmp_path / "m")
    np.testing.assert_array_equal(exe.run(fetch_list=[noise]), expected)


DRAWS = {
    "rand": (paddle.rand, 0.5, 12**-0.5),
    "randn": (lambda shape: paddle.randn(shape, "float64"), 0, 1),
    "normal": (lambda shape: paddle.normal(3, 2, shape), 3, 2),
    "uniform": (lambda shape: paddle.uniform(shape, min=-2, max=4), 1, 3**0.5),
    "randint": (lambda shape: paddle.randint(-2, 3, shape), 0, 2**0.5),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_the_batch_and_differ_each_run(exe, name):
    draw, mean, std = DRAWS[name]
    values = draw(paddle.shape(static.data("x", [None, 4])))
    first, second = (exe.run(None, {"x": np.zeros((9000, 4), "f")}, [values])[0] for _ in range(2))
    assert first.shape == (9000, 4)
    np.testing.assert_allclose([first.mean(), first.std()], [mean, std], atol=0.03 * std)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.03


def test_draw_does_not_depend_on_what_is_fetched(exe):
    a, b, zero = paddle.rand([5]), paddle.rand([5]), paddle.zeros([1])
    runs = []
    for first, second in [([a, b], [a, b]), ([zero], [b])]:
        paddle.seed(1)
        exe.run(fetch_list=first)
        runs.append(exe.run(fetch_list=second)[-1])
    np.testing.assert_array_equal(*runs)


def test_uniform_with_a_seed_repeats(exe):
    values = paddle.uniform([8], seed=3)
    first, second = (exe.run(fetch_list=[values])[0] for _ in range(2))
    assert np.array_equal(first, second) and len(set(first)) == 8
