"""Bad input raises at the user's line, and says what is wrong."""

import copy
import re

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn, static
from irgrad.nn import functional as F
from irgrad.optimizer import SGD, Adam


def t(*shape, dtype="float32"):
    return static.data(paddle.utils.unique_name.generate("x"), shape, dtype)


def ints(*shape):
    return t(*shape, dtype="int64")


def foreign():
    with static.program_guard(static.Program()):
        return t(2)


AT_THE_OP = [
    (lambda: t(2, 3) + t(4), ValueError, "shapes [2, 3] and [4] do not broadcast"),
    (lambda: t(2) * ints(2), TypeError, "cannot combine float32[2] and int64[2]: cast"),
    (lambda: t(2) + "a", TypeError, "needs a Tensor or a number, but gets str"),
    (lambda: t(5, 2, 3) @ t(4, 2), ValueError, "cannot multiply shapes [5, 2, 3] and [4, 2]"),
    (lambda: t(2, 2) @ t(2, 2, dtype="double"), TypeError, "float32[2, 2] and float64[2, 2]"),
    (lambda: nn.Sequential(nn.Linear(4, 2))(t(-1, 3)), ValueError, "shapes [?, 3] and [4, 2]"),
    (lambda: paddle.bmm(t(2, 2), t(2, 2)), ValueError, "needs two tensors of three axes"),
    (lambda: t(2, 2, 2).t(), ValueError, "use transpose"),
    (lambda: t(2, 3).reshape([4, -1]), ValueError, "cannot give float32[2, 3] the shape [4, -1]"),
    (lambda: t(2, 3).reshape([-1, -1]), ValueError, "the shape [-1, -1]"),
    (lambda: t(0, 3).reshape([0, -1]), ValueError, "a size of -1 beside a size of 0"),
    (lambda: t(2, 3).flatten(1, 0), ValueError, "start_axis 1 comes after stop_axis 0"),
    (lambda: t(2, 3).sum(2), ValueError, "axis 2 is out of range for shape [2, 3]"),
    (lambda: t(2, 3).sum([1, -1]), ValueError, "the axes [1, -1] repeat one"),
    (lambda: t(2, 3).expand([2, 4]), ValueError, "cannot broadcast shape [2, 3] to [2, 4]"),
    (lambda: paddle.concat([t(2, 3), t(2, 4)]), ValueError, "float32[2, 3] and float32[2, 4]"),
    (lambda: t(5).split(2), ValueError, "cannot split axis 0 of float32[5] into 2"),
    (lambda: t(-1).unbind(), ValueError, "needs a known size on axis 0"),
    (lambda: t(2)[2], IndexError, "index 2 is out of range for axis 0 of float32[2]"),
    (lambda: t(2)[0, 0], IndexError, "too many indices for float32[2]"),
    (lambda: t(2)[::0], ValueError, "the step of a slice must not be 0"),
    (lambda: t(2)[t(2)], TypeError, "needs integers or booleans, but gets float32[2]"),
    (lambda: t(2).gather(ints(2, 2)), ValueError, "needs an index with at most one axis"),
    (lambda: paddle.slice(t(2), [0], [], []), ValueError, "needs a start, an end and a stride"),
    (lambda: t(2).clip(1, 0), ValueError, "needs min <= max, but gets 1 and 0"),
    (lambda: paddle.where(t(2) > 0, 1), TypeError, "needs both x and y"),
    (lambda: paddle.add_n([]), TypeError, "needs at least one tensor"),
    (lambda: paddle.ones([ints(2)]), ValueError, "a size must be one number, but is int64[2]"),
    (lambda: paddle.ones(ints(-1)), ValueError, "a shape needs one axis of a known size"),
    (lambda: paddle.ones([1], "uint16"), TypeError, "uint16 is not supported"),
    (lambda: paddle.ones([1], "real"), TypeError, "'real' is not a supported dtype"),
    (lambda: paddle.arange(0, 1, 0), ValueError, "the step must not be 0"),
    (lambda: paddle.rand([1], "int32"), TypeError, "needs a float dtype, but gets int32"),
    (lambda: paddle.randint(3, 3), ValueError, "needs low below high"),
    (
        lambda: paddle.assign(t(2), t(3)),
        ValueError,
        "cannot assign float32[2] to 'x_1', a float32[3]",
    ),
    (lambda: paddle.increment(t(2)), ValueError, "needs a tensor of one element"),
    (lambda: foreign() + 1, ValueError, "'x_0' belongs to another program"),
    (
        lambda: [static.data("x", [1]), static.data("x", [1])],
        ValueError,
        "already has a value named 'x'",
    ),
    (
        lambda: [nn.Linear(1, 1, "w"), nn.Linear(1, 2, "w")],
        ValueError,
        "'w' is float32[1, 1] in this",
    ),
    (lambda: nn.Linear(1, 1, t(1, 1).name), ValueError, "already has a value named 'x_0'"),
    (lambda: nn.Linear(2, 3, nn.initializer.Assign(np.eye(2))), ValueError, "[2, 2] does not fit"),
    (lambda: nn.Conv2D(3, 4, 3)(t(1, 2, 5, 5)), ValueError, "an image of shape [1, 2, 5, 5]"),
    (lambda: nn.Conv2D(3, 4, 3)(t(3, 5, 5)), ValueError, "format NCHW, but gets float32[3, 5, 5]"),
    (lambda: F.conv2d(t(1, 1, 5, 5), t(3, 3)), ValueError, "needs a filter of 4 known sizes"),
    (lambda: F.conv2d(t(1, 1, 5, 5), t(2, 1, 1, 1), t(3)), ValueError, "a bias of float32[3]"),
    (
        lambda: F.max_pool2d(t(1, 1, 2, 2), 3),
        ValueError,
        "a window of [3, 3] does not fit in [2, 2]",
    ),
    (
        lambda: F.max_pool2d(t(1, 1, 4, 4), 0),
        ValueError,
        "kernel_size must be an integer of at least 1",
    ),
    (lambda: F.max_pool2d(t(1, 1, 4, 4), 2, 2, 2), ValueError, "leaves a window of [2, 2] empty"),
    (
        lambda: F.max_pool2d(t(1, 1, 4, 4), 2, 2, -1),
        ValueError,
        "padding must be a number, or one or two for each",
    ),
    (lambda: F.max_pool2d(t(1, 1, 4, 4), 2, 2, [[1, 1]] * 4), ValueError, "cannot pad the batch"),
    (lambda: F.max_pool2d(t(1, 1, -1, 4), 2, 2, "same"), ValueError, "needs a known height"),
    (lambda: F.adaptive_avg_pool2d(t(1, 1, -1, 4), 2), ValueError, "needs a known height"),
    (lambda: F.cross_entropy(t(4, 3), ints(5)), ValueError, "[4, 3] and labels of shape [5]"),
    (lambda: F.cross_entropy(t(4, 3), t(4)), TypeError, "needs integers as labels"),
    (lambda: F.cross_entropy(t(4, 3), ints(4), t(2)), ValueError, "a weight for each of 3 classes"),
    (lambda: F.binary_cross_entropy(t(4, 1), t(4)), ValueError, "but gets [4, 1] and [4]"),
    (lambda: F.one_hot(ints(2)), ValueError, "needs a positive num_classes"),
    (lambda: static.accuracy(t(4, 3), ints(5, 1)), ValueError, "float32[4, 3] and int64[5, 1]"),
    (lambda: static.gradients(t(2), t(2), t(3)), ValueError, "its target gradient is float32[3]"),
]


@pytest.mark.parametrize(("action", "kind", "message"), AT_THE_OP)
def test_mismatch_names_the_users_line(action, kind, message):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        action()
    assert str(caught.value).startswith(f"{__file__}:{action.__code__.co_firstlineno}:")


MISUSE = [
    (lambda: paddle.tanh(np.ones(2)), TypeError, "tanh needs a Tensor as 'x', but gets ndarray"),
    (lambda: paddle.concat(t(2)), TypeError, "expected a list or tuple of at least one Tensor"),
    (lambda: paddle.stack([t(2), 1]), TypeError, "but it holds a int"),
    (lambda: paddle.assign(t(2), "x"), TypeError, "assign needs a Tensor as 'output'"),
    (lambda: bool(t(1) > 0), TypeError, "use static.nn.cond"),
    (lambda: t(1).numpy(), TypeError, "fetch it with Executor.run"),
    (lambda: copy.deepcopy(nn.Linear(1, 1)), TypeError, "cannot deep-copy 'linear_0.w_0'"),
    (lambda: list(t(-1)), TypeError, "has no first axis of a known size"),
    (lambda: t(2).__setitem__(0, 1), TypeError, "cannot assign to items"),
    (lambda: static.data(3, [1]), TypeError, "the name of an input must be a string"),
    (lambda: static.data("x", [1], lod_level=2), ValueError, "lod_level must be one of [0, 1]"),
    (lambda: static.gradients("y", t(1)), TypeError, "targets must be given as Tensors"),
    (lambda: static.gradients(t(1), t(1), [None] * 2), ValueError, "one target gradient for each"),
    (lambda: static.gradients(t(1), t(1), no_grad_set="x"), TypeError, "no_grad_set must be a set"),
    (lambda: static.program_guard("main").__enter__(), TypeError, "expected a Program"),
    (lambda: static.scope_guard({}).__enter__(), TypeError, "expected a Scope"),
    (
        lambda: static.normalize_program(static.default_main_program(), [], t(1)),
        ValueError,
        "also need the inputs ['x_0']",
    ),
    (
        lambda: static.normalize_program(static.default_main_program(), -t(1), []),
        ValueError,
        "must come from static.data",
    ),
    (lambda: static.nn.fc(t(2, -1), 3), ValueError, "fc needs known sizes"),
    (lambda: static.nn.fc(t(2, 2), 3, activation="rel"), ValueError, "activation must be one of"),
    (
        lambda: paddle.create_parameter([-1], "float32"),
        ValueError,
        "needs a known size on each axis",
    ),
    (lambda: paddle.set_device("tpu"), ValueError, "irgrad has no device 'tpu'"),
    (lambda: paddle.set_default_dtype("int32"), TypeError, "must be a float type"),
    (lambda: F.mse_loss(t(1), t(1), "max"), ValueError, "reduction must be one of"),
    (
        lambda: F.cross_entropy(t(1, 2), t(1, 2), None, 0, soft_label=True),
        ValueError,
        "ignore_index",
    ),
    (lambda: nn.Conv2D(3, 4, 1, groups=2), ValueError, "2 groups do not divide 3 and 4 channels"),
    (lambda: nn.Linear(1, 1, 0.5), TypeError, "expected a ParamAttr"),
    (lambda: nn.Sequential(F.relu), TypeError, "expected a Layer"),
    (lambda: nn.Layer().add_parameter("w", t(1)), TypeError, "expected a Parameter"),
    (lambda: nn.Layer()(t(1)), NotImplementedError, "Layer must define forward"),
    (lambda: nn.initializer.TruncatedNormal(a=1, b=0), ValueError, "a positive std and a < b"),
    (lambda: SGD("fast"), TypeError, "the learning rate must be a number"),
    (lambda: SGD(0.1, t(1)), TypeError, "parameters must be a list of Tensors"),
    (lambda: SGD(0.1, grad_clip=1.0), TypeError, "grad_clip must be a function"),
    (lambda: SGD(0.1).minimize(t(1)), ValueError, "no parameter has a gradient"),
    (lambda: Adam(beta1=1), ValueError, "beta1 must be in [0, 1)"),
]


@pytest.mark.parametrize(("action", "kind", "message"), MISUSE)
def test_misuse(action, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        action()


def test_declaring_an_input_in_eager_mode_says_to_enable_static():
    paddle.disable_static()
    with pytest.raises(RuntimeError, match="enable_static"):
        static.data("x", [2])


X, LABEL = np.ones((2, 3), "float32"), np.array([0, 3])
FEED = {"x": X, "label": LABEL}


@pytest.fixture
def loss():
    x, label = static.data("x", [None, 3]), static.data("label", [None], "int64")
    result = F.cross_entropy(nn.Linear(3, 4)(x), label)
    Adam().minimize(result)
    return result


BAD_RUNS = [
    ({"feed": {"x": X}}, ValueError, "needs the input 'label' (int64[?]): add it to the feed"),
    (
        {"feed": {"x": X, "lable": LABEL}},
        ValueError,
        "['lable'], but the program's inputs are ['x', 'label']",
    ),
    ({"feed": FEED | {"y": X}}, ValueError, "the feed has ['y']"),
    (
        {"feed": FEED | {"x": X.T}},
        ValueError,
        "'x' must have shape [?, 3], but has [3, 2]: reshape",
    ),
    ({"feed": FEED | {"x": X.astype("double")}}, TypeError, "convert it with .astype('float32')"),
    ({"feed": FEED | {"label": [0.5, 1]}}, TypeError, "'label' must be int64, but is float64"),
    ({"feed": FEED | {"label": np.arange(3)}}, ValueError, __file__),
    ({"feed": FEED | {"label": LABEL + 1}}, IndexError, "index 4 is out of range"),
    ({"feed": FEED | {"label": LABEL - 1}}, IndexError, __file__),
    ({"feed": [X, LABEL]}, TypeError, "feed must be a dict of arrays by name"),
    ({"fetch_list": ["lost"]}, ValueError, "the program has no value named 'lost'"),
    ({"fetch_list": [None]}, TypeError, "expected a Tensor or its name, but got NoneType"),
    ({"program": "main"}, TypeError, "expected a Program, but got str"),
    ({"scope": static.Scope()}, RuntimeError, "no value in this scope: run the startup program"),
    ({"use_prune": True}, NotImplementedError, "use_prune"),
]


@pytest.mark.parametrize(("arguments", "kind", "message"), BAD_RUNS)
def test_bad_run_changes_no_parameter(exe, start, stored, main, loss, arguments, kind, message):
    start()
    good = {"feed": FEED, "fetch_list": [loss]}
    exe.run(**good)
    lasting = [tensor for tensor in main.list_vars() if tensor.persistable]
    before = list(map(stored, lasting))
    with pytest.raises(kind, match=re.escape(message)):
        exe.run(**good | arguments)
    np.testing.assert_equal(list(map(stored, lasting)), before)
    assert np.isfinite(exe.run(**good)[0])


def test_misshapen_state_sets_nothing(start, stored, main, loss):
    start()
    weight, bias = main.all_parameters()
    with pytest.raises(ValueError, match=re.escape("must have shape [3, 4], but has [2, 3]")):
        static.set_program_state(main, {bias.name: np.ones(4, "f"), weight.name: X})
    assert not stored(bias).any()


def test_misshapen_scope_value_is_refused_by_the_next_run(exe, start, place, loss):
    start()
    exe.run(feed=FEED)
    static.global_scope().find_var("linear_0.b_0").get_tensor().set(np.ones(1, "f"), place)
    with pytest.raises(
        ValueError, match=re.escape("'linear_0.b_0' in the scope must have shape [4]")
    ):
        exe.run(feed=FEED)
