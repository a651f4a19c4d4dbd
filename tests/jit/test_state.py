"""A converted function sees each change to Python state, and repeats each side effect."""

import contextlib
import copy
import functools
import gc
import pickle
import random
import sys
import threading
import time
import types
import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import irgrad as paddle
from irgrad import nn
from irgrad.jit import ConversionError, to_static
from irgrad.jit.function import MAX_RECORDINGS

strict = to_static(full_graph=True)
GAIN = 2


@pytest.fixture
def x():
    return paddle.to_tensor([[1.0, -2.0]])


class Settings:
    shared = 2

    def __init__(self):
        self.inner = types.SimpleNamespace(gain=2)
        self.items, self.table = [1, [2]], {"gain": 2}
        self.array, self.tensor = np.full(2, 2, "float32"), paddle.to_tensor(2.0)
        self.slotted, self.indexed = Slotted(), Indexed()
        self.function = lambda gain=2: gain
        self.hidden = {"gain": 2}.get
        self.partial = functools.partial(lambda table: table["gain"], self.table)

    @property
    def computed(self):
        return self.inner.gain * GAIN

    def method(self):
        return self.shared


class Slotted:
    __slots__ = ("gain",)

    def __init__(self):
        self.gain = 2


class Indexed:
    def __init__(self):
        self.values = [2]

    def __getitem__(self, at):
        return self.values[at] * GAIN

    def __iter__(self):
        yield GAIN

    def __rmul__(self, other):
        return other * GAIN

    def __contains__(self, value):
        return value in self.values


def distance_from_gain(number):
    return abs(number - GAIN)


def imported(_):
    from test_state import GAIN

    return GAIN


def set_global(_, patch):
    patch.setattr(sys.modules[__name__], "GAIN", 3)


READS_AND_CHANGES = {
    "attribute": (lambda s: s.inner.gain, lambda s, _: setattr(s.inner, "gain", 3)),
    "inner object": (
        lambda s: s.inner.gain,
        lambda s, _: setattr(s, "inner", s.slotted.__class__()) or setattr(s.inner, "gain", 5),
    ),
    "class attribute": (lambda s: s.shared, lambda _, p: p.setattr(Settings, "shared", 3)),
    "shadowed": (lambda s: s.method(), lambda s, _: setattr(s, "shared", 3)),
    "method": (lambda s: s.method(), lambda _, p: p.setattr(Settings, "method", lambda _: 3)),
    "absent": (lambda s: getattr(s, "new", 2), lambda s, _: setattr(s, "new", 3)),
    "hasattr": (lambda s: hasattr(s, "new"), lambda s, _: setattr(s, "new", 3)),
    "vars": (lambda s: len(vars(s)), lambda s, _: setattr(s, "new", 3)),
    "slot": (lambda s: s.slotted.gain, lambda s, _: setattr(s.slotted, "gain", 3)),
    "global": (lambda _: GAIN, set_global),
    "import": (imported, set_global),
    "property": (lambda s: s.computed, set_global),
    "__getitem__": (lambda s: s.indexed[0], set_global),
    "__iter__": (lambda s: sum(s.indexed), set_global),
    "key": (lambda _: min((2, 3), key=distance_from_gain), set_global),
    "__rmul__": (lambda s: 1 * s.indexed, set_global),
    "__contains__": (lambda s: 3 in s.indexed, lambda s, _: s.indexed.values.append(3)),
    "list item": (lambda s: s.items[1][0], lambda s, _: s.items[1].insert(0, 3)),
    "list length": (lambda s: len(s.items), lambda s, _: s.items.append(3)),
    "dict item": (lambda s: s.table["gain"], lambda s, _: s.table.update(gain=3)),
    "dict key": (lambda s: s.table.get("new", 2), lambda s, _: s.table.update(new=3)),
    "partial": (lambda s: s.partial(), lambda s, _: s.table.update(gain=3)),
    "bound method": (lambda s: s.hidden("gain"), lambda s, _: s.hidden.__self__.update(gain=3)),
    "default": (lambda s: s.function(), lambda s, _: setattr(s.function, "__defaults__", (3,))),
    "array": (lambda s: s.array, lambda s, _: s.array.fill(3)),
    "tensor": (lambda s: s.tensor, lambda s, _: setattr(s, "tensor", s.tensor + 1)),
    "tensor's value": (lambda s: s.tensor, lambda s, _: s.tensor.add_(s.tensor)),
    "tensor's item": (lambda s: s.tensor.item(), lambda s, _: s.tensor.add_(s.tensor)),
    "tensor's truth": (lambda s: 2 if s.tensor else 3, lambda s, _: s.tensor.zero_()),
}


@pytest.mark.parametrize(("read", "change"), READS_AND_CHANGES.values(), ids=READS_AND_CHANGES)
def test_a_change_is_seen(read, change, x, monkeypatch):
    settings = Settings()

    def function(x):
        return x * read(settings)

    fast = strict(function)
    before = [fast(x).tolist() for _ in range(2)]
    assert before == [function(x).tolist()] * 2
    assert fast.get_traced_count() == 1
    change(settings, monkeypatch)
    assert fast(x).tolist() == function(x).tolist() != before[0]


def test_closure_cells_and_plain_arguments(x):
    gain = 2
    fast = strict(lambda x, shift=0, *, sign: sign * x * gain + shift)
    assert fast(x, sign=1).tolist() == [[2, -4]]
    gain = 3
    assert fast(x, sign=1).tolist() == [[3, -6]]
    assert fast(x, 1, sign=-1).tolist() == [[-2, 7]]
    ones = paddle.ones([1], "int64")
    scale = strict(lambda x, factor: x * factor)
    assert [scale(ones, factor).dtype for factor in (1, 1.0)] == [paddle.int64, paddle.float32]


class Gate(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gain, self.unread = 2.0, 0

    def forward(self, x):
        return x * self.gain if x.sum() > 0 else -x * self.gain


LAYER_CHANGES = {
    "eval": lambda net: net.eval(),
    "own layer's option": lambda net: setattr(net[2], "p", 0.0),
    "user's layer inside": lambda net: setattr(net[1], "gain", 3.0),
    "replaced parameter": lambda net: setattr(net[0], "bias", net[0].create_parameter([2])),
    "appended layer": lambda net: net.append(nn.Tanh()),
    "replaced forward": lambda net: setattr(net[1], "forward", lambda x: x),
    "hook": lambda net: net[0].register_forward_post_hook(lambda *given: given[2] * GAIN),
    "hook inside": lambda net: net[1].register_forward_pre_hook(lambda _, given: given[0] + 1),
    "frozen parameter": lambda net: setattr(net[0].weight, "trainable", False),
}


@pytest.mark.parametrize("change", LAYER_CHANGES.values(), ids=LAYER_CHANGES)
def test_a_change_to_a_layer_is_seen(change, x):
    net = nn.Sequential(nn.Linear(2, 2), Gate(), nn.Dropout(1.0))
    net.forward(x)
    fast = strict(lambda x: net(x) + net[:2](x))

    def outcome(function):
        net.clear_gradients(set_to_zero=False)
        (y := function(x)).sum().backward()
        return [
            y.numpy(),
            *(np.nan if p.grad is None else p.grad.numpy() for p in net.parameters()),
        ]

    outcome(fast)
    net[1].unread += 1
    outcome(fast)
    assert fast.get_traced_count() == 1
    change(net)
    for pair in zip(outcome(fast), outcome(fast.dygraph_function), strict=True):
        np.testing.assert_allclose(*pair, 1e-6)
    assert fast.get_traced_count() == 2


def test_the_parameters_of_a_layer_that_is_not_called():
    net = nn.Sequential(Gate())
    fast = strict(lambda x: x + sum(p.size for p in net.parameters()))
    assert fast(paddle.zeros([])).item() == 0
    net[0].inner = nn.Linear(2, 2)
    assert fast(paddle.zeros([])).item() == 6


@pytest.mark.parametrize(
    "wrap",
    [
        paddle.no_grad(),
        paddle.vmap,
        lambda layer: paddle.func.grad(lambda x: layer(x).sum()),
        lambda layer: strict(layer).forward,
    ],
)
def test_a_wrapped_layer(wrap, x):
    wrapped = wrap(layer := nn.LeakyReLU(0.5))
    fast = strict(lambda x: wrapped(x))
    before = [fast(x).tolist() for _ in range(3)]
    assert fast.get_traced_count() == 1
    layer.__init__(0.25)
    assert fast(x).tolist() == wrapped(x).tolist() != before[0]


def test_a_py_layer(x, monkeypatch):
    class Reversal(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 1

        @staticmethod
        def backward(ctx, gradient):
            return -gradient * GAIN * ctx.saved_tensor()[0]

    fast, x.stop_gradient = strict(lambda x: Reversal.apply(x)), False
    assert paddle.grad(fast(x), x)[0].tolist() == [[-2, 4]]
    set_global(None, monkeypatch)
    assert paddle.grad(fast(x), x)[0].tolist() == [[-3, 6]]


def test_a_step_of_meta_learning(x):
    net = nn.Sequential(nn.Linear(2, 2), Gate())

    def loss_of(weights):
        return paddle.func.functional_call(net, weights, x).square().sum()

    def outer_loss():
        slopes = paddle.func.grad(loss_of)(weights := dict(net.named_parameters()))
        return loss_of({name: weights[name] - 0.01 * slopes[name] for name in weights})

    fast = strict(outer_loss)
    for _ in range(2):
        found = (paddle.grad(each(), net.parameters()) for each in (fast, outer_loss))
        for pair in zip(*found, strict=True):
            np.testing.assert_allclose(*pair, 1e-4)
    assert fast.get_traced_count() == 1


def test_a_removed_hook_is_gone(x):
    gate = Gate()
    handle = gate.register_forward_post_hook(lambda _, __, y: y * 10)
    fast = strict(lambda x: gate(x))
    assert fast(x).tolist() == [[-20, 40]]
    handle.remove()
    assert fast(x).tolist() == [[-2, 4]]


def test_gradient_modes(x):
    linear = strict(nn.Linear(2, 1))
    frozen = paddle.no_grad()(lambda x: linear(x) * GAIN)
    assert not linear(x).stop_gradient
    with paddle.no_grad():
        assert linear(x).stop_gradient
    assert strict(frozen)(x).stop_gradient


def test_running_statistics_are_updated():
    eager, fast = nn.BatchNorm1D(2), strict(nn.BatchNorm1D(2))
    for batch in np.random.default_rng(0).normal(size=(3, 4, 2)).astype("float32"):
        np.testing.assert_allclose(fast(batch), eager(paddle.to_tensor(batch)), 1e-5)
    assert fast.forward.get_traced_count() == 1
    for pair in zip(fast.state_dict().values(), eager.state_dict().values(), strict=True):
        np.testing.assert_allclose(*pair, 1e-5)


def test_an_input_may_ask_for_its_gradient():
    @strict
    def slope(x):
        x.stop_gradient = False
        return paddle.grad(x * x * x, x, create_graph=True)[0]

    for number in (2.0, 3.0):
        x = paddle.to_tensor(number)
        slope(x).backward()
        assert x.grad.item() == 6 * number


def test_arguments_are_changed_in_place_and_returned_as_themselves(x):
    @strict
    def function(first, second):
        first[0, 0] = 5.0
        return {"first": first, "sum": [first + second]}

    other = x.clone()
    result = function(x, other)
    assert result["first"] is x
    assert (x.tolist(), result["sum"][0].tolist()) == ([[5, -2]], [[6, -4]])
    assert function(other, other)["sum"][0].tolist() == [[10, -4]]


def test_assigned_attributes_are_assigned_on_each_call():
    class Memory(nn.Layer):
        def __init__(self):
            super().__init__()
            self.state = paddle.zeros([]), paddle.zeros([])

        @strict
        def forward(self, x):
            self.last = x * 2
            if x > 0:
                self.state = self.state[0] + x, self.state[0]
            return self.last + self.state[1]

    memory, other = Memory(), Memory()
    assert [memory(paddle.to_tensor(x)).item() for x in (1.0, -1.0, 2.0, 4.0)] == [2, -2, 5, 11]
    assert (memory.last.item(), memory.state[0].item()) == (8, 7)
    assert memory.forward.get_traced_count() == 1
    assert other(paddle.ones([])).item() == 2


def test_a_lazily_made_tensor(x):
    cache = {}

    @strict
    def function(x):
        if "ones" not in cache:
            cache["ones"] = paddle.ones([2])
        return x + cache["ones"]

    assert [function(x).tolist() for _ in range(3)] == [[[2, -1]]] * 3
    assert cache["ones"].tolist() == [1, 1]


class Effects:
    def __init__(self):
        self.calls, self.log, self.counts = 0, [], defaultdict(int)
        self.random, self.numbers = random.Random(0), iter(range(1, 9))
        self.generator = np.random.default_rng(0)
        self.array = np.zeros(1, "float32")

    def count(self):
        self.calls += 1
        return self.calls

    def append(self):
        self.log.append(1)
        return len(self.log)

    def default(self):
        return self.counts[len(self.counts)] + len(self.counts)

    def draw(self):
        return self.random.random()

    def draw_from_numpy(self):
        return self.generator.random()

    def step(self):
        return next(self.numbers)

    def add_to_array(self):
        self.array[:1] += 1
        return self.array

    @contextlib.contextmanager
    def counting(self):
        self.calls += 1
        yield

    def enter(self):
        with self.counting():
            return self.calls


@pytest.mark.parametrize(
    "name",
    ["count", "append", "default", "draw", "draw_from_numpy", "step", "add_to_array", "enter"],
)
def test_side_effects_happen_once_for_each_call(name, x):
    def run(convert, conditional=False):
        effect = getattr(Effects(), name)
        function = convert(lambda x: x * effect() if not conditional or x.max() > 0 else x)
        return [function(each).tolist() for each in (x, x * 0, x, x)]

    with pytest.warns(UserWarning, match=r"eagerly: .*test_state.py:\d+"):
        assert run(strict) == run(lambda function: function)
    with pytest.warns(UserWarning, match="eagerly"):
        assert run(to_static, True) == run(lambda function: function, True)


@pytest.mark.parametrize("foreign", [time.time_ns, random.random, np.random.rand])
def test_foreign_calls_are_not_frozen(foreign):
    fast = strict(lambda x: (x, foreign()))
    with pytest.warns(UserWarning, match="it calls"):
        assert len({fast(paddle.ones([]))[1] for _ in range(3)}) == 3


def test_printing(x, capsys):
    def function(x):
        if x.sum() < 0:
            print(f"{x.sum():.1f}")
        return x

    with pytest.raises(ConversionError, match="inside a branch"):
        strict(function)(x)
    with pytest.warns(UserWarning):
        list(map(to_static(function), [x, -x, x * 2]))
    assert capsys.readouterr().out == "-1.0\n-2.0\n"


def test_a_whole_training_step_runs_eagerly(x):
    linear = nn.Linear(2, 1)
    optimizer = paddle.optimizer.SGD(0.05, parameters=linear.parameters())

    @to_static
    def step(x):
        (loss := linear(x).square().sum()).backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    with pytest.warns(UserWarning):
        losses = [step(x).item() for _ in range(3)]
    np.testing.assert_allclose(losses, losses[0] * 0.16 ** np.arange(3), 1e-4)


def test_endless_changes_end_in_eager_mode(x):
    fast = strict(lambda x, number: x + number)
    with pytest.warns(UserWarning, match="keeps needing"):
        assert [fast(x, number)[0, 0].item() for number in range(50)] == list(range(1, 51))
    assert fast.get_traced_count() == MAX_RECORDINGS


def test_recordings_keep_no_argument_and_no_layer_alive():
    gate, x = strict(Gate()), paddle.ones([2])
    gate(x).numpy()
    references = [weakref.ref(x), weakref.ref(gate)]
    del x
    gc.collect()
    assert references[0]() is None
    del gate
    gc.collect()
    assert references[1]() is None


class DecoratedGate(Gate):
    @strict
    def forward(self, x):
        return super().forward(x)


@pytest.mark.parametrize("make", [lambda: strict(Gate()), DecoratedGate])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_converted_layer_is_its_own(make, duplicate, x):
    gate = make()
    gate(x)
    twin = duplicate(gate)
    twin.gain = 3.0
    assert (gate(x).tolist(), twin(x).tolist()) == ([[-2, 4]], [[-3, 6]])


def test_threads():
    gate, barrier = strict(Gate()), threading.Barrier(4)

    def work(size):
        barrier.wait()
        return [gate(paddle.ones([size]) * step).sum().item() for step in range(-2, 3)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(1, 5)))
    assert found == [[2 * size * abs(step) for step in range(-2, 3)] for size in range(1, 5)]
