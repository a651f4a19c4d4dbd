"""Hand-written gradients, and ops that run in Python."""

import gc
import weakref

import numpy as np
import pytest
from control_flow_tools import HERE, count, fed, slope

import irgrad as paddle
from irgrad import ir, static
from irgrad.dialects.control import HOST_FUNCTIONS
from irgrad.dialects.errors import IRError
from irgrad.static.nn import static_pylayer, while_loop
from irgrad.utils import register_op

X = np.array([0.3, -0.8, 1.6])
close = np.testing.assert_allclose


def like(x, **_):
    return x.shape, x.dtype


def output(shape, dtype="float64"):
    return static.default_main_program().current_block().create_var(shape=shape, dtype=dtype)


def test_rounding_with_a_hand_written_gradient(exe):
    x, seed = fed("x", [3]), fed("seed", [3])
    y = static_pylayer(paddle.round, [x], lambda gradient: 0.5 * gradient)
    got = exe.run(None, {"x": X, "seed": X + 1}, [y, *static.gradients(y, x, seed)])
    close(got, [X.round(), (X + 1) / 2])


def test_a_backward_function_uses_what_the_forward_one_made(exe):
    x, saved = fed("x", [None]), {}

    def forward(x, n):
        saved.update(square=x * x, result=paddle.exp(x**3 / 3).detach())
        return {"y": saved["result"], "n": n + 1}

    def backward(of_n, of_y):
        assert of_n is None
        return of_y * saved["square"] * saved["result"], None

    y = static_pylayer(forward, [x, count()], backward)["y"]
    (first,) = static.gradients(y, x)
    got = exe.run(None, {"x": X}, [y, first, *static.gradients(first, x)])
    close(got, np.exp(X**3 / 3) * np.array([X**0, X**2, X**4 + 2 * X]))


def test_py_func_skips_arguments_and_runs_in_a_loop(exe):
    x, scale = fed("x", [None]), fed("scale", [])

    def forward(x, scale):
        return np.tanh(x) * scale, np.array(x.argmax())

    def backward(scale, y, position, of_y, of_position):
        assert position.dtype == np.int64 and of_position is None
        return of_y * (scale - y * y / scale), None

    def step(i, h):
        out = [output([-1]), output([], "int64")]
        assert static.py_func(forward, [h, scale], out, backward, h) is out
        return i + 1, out[0]

    _, y = while_loop(lambda i, _: i < 2, step, [count(), x])
    fetches = [y, *static.gradients(y, [x, scale])]
    for values in (X, X[:2]):
        got = exe.run(None, {"x": values, "scale": 2.0}, fetches)
        close(got[0], 2 * np.tanh(2 * np.tanh(values)))
        close(got[1], slope(lambda x: 2 * np.tanh(2 * np.tanh(x)).sum(), values), 1e-6)
        assert got[2] == 0


def test_py_func_fills_a_declared_input_of_a_size_from_data(exe):
    kept = static.py_func(lambda x: x[x > 0], fed("x", [3]), static.data("kept", [-1], "float64"))
    close(exe.run(None, {"x": X}, [kept * 2]), [[0.6, 3.2]])


def rasterize(corners, triangles, *, size):
    """Each pixel's weights of the three corners of its triangle, and that triangle or -1."""
    rows, columns = (np.indices(size) + 0.5) / np.reshape(size, (2, 1, 1))
    pixels = np.stack([columns, rows, np.ones(size)], -1)
    weights, owners = np.zeros((*size, 3)), np.full(size, -1)
    for at, triangle in enumerate(triangles):
        own = pixels @ np.linalg.inv(np.c_[corners[triangle], np.ones(3)])
        inside = (own >= 0).all(-1)
        weights[inside], owners[inside] = own[inside], at
    return weights, owners


def rasterize_backward(corners, triangles, weights, owners, of_weights, of_owners, *, size):
    """Moving a corner by `d` acts as moving the pixel by `-d` times that corner's weight."""
    assert of_owners is None and weights.shape[:2] == list(size)
    indices = triangles[owners.flatten().clip(0)]
    points = paddle.gather(corners, indices.flatten()).reshape([-1, 3, 2])
    edges = points[:, [1, 2, 0]] - points[:, [2, 0, 1]]
    normals = paddle.stack([edges[..., 1], -edges[..., 0]], -1)
    area = (normals[:, 0] * (points[:, 0] - points[:, 1])).sum(-1, keepdim=True)
    by_pixel = (of_weights.reshape([-1, 3, 1]) * normals).sum(1) / area
    chosen = paddle.nn.functional.one_hot(indices, corners.shape[0]).astype(corners.dtype)
    return -(chosen * weights.reshape([-1, 3, 1])).sum(1).T @ by_pixel, None


def test_a_rasteriser_has_attributes_an_integer_output_and_two_derivatives(exe):
    op = register_op(
        "rasterize",
        rasterize,
        rasterize_backward,
        lambda corners, _, size: [([*size, 3], corners.dtype), (size, "int64")],
    )
    points = np.array([[0.03, 0.11], [0.93, 0.02], [0.13, 0.97], [0.88, 0.79]])
    triangles, size = np.array([[0, 1, 2], [1, 3, 2]]), (5, 6)
    corners = fed("corners", [4, 2])
    weights, owners = op(corners, paddle.to_tensor(triangles), size=size)
    (first,) = static.gradients((weights**3).sum(), corners)
    (second,) = static.gradients((first * first).sum(), corners)

    def gradient(points):
        return slope(lambda x: (rasterize(x, triangles, size=size)[0] ** 3).sum(), points, 1e-5)

    got = exe.run(None, {"corners": points}, [owners, first, second])
    np.testing.assert_array_equal(got[0], rasterize(points, triangles, size=size)[1], strict=True)
    assert set(got[0].flat) == {-1, 0, 1}
    close(got[1], gradient(points), 1e-6)
    close(got[2], slope(lambda x: (gradient(x) ** 2).sum(), points, 1e-4), 1e-4)


def test_an_op_in_irgrad_ops_needs_no_python_to_run(exe, main):
    op = register_op(
        "clipped", lambda x, limit: x * 1, lambda x, y, g, limit: g.clip(-limit, limit)
    )
    x = fed("x", [3])
    close(exe.run(None, {"x": X}, static.gradients(op(x, limit=1.0) ** 2, x)), [[0.6, -1, 1]])
    assert "call_host" not in str(main)


def test_a_numpy_gradient_raises_at_the_order_that_it_lacks(exe):
    def backward(x, y, gradient, k):
        return gradient * k * np.cos(k * x)

    op = register_op("wave", lambda x, k: np.sin(k * x), backward, like, numpy_backward=True)
    x = fed("x", [None])
    (first,) = static.gradients(op(x, k=np.float32(2)) + op(x, k=3), x)
    close(exe.run(None, {"x": X}, [first]), [2 * np.cos(2 * X) + 3 * np.cos(3 * X)])
    with pytest.raises(IRError, match=f"{HERE}'wave.backward.*no gradient of this order"):
        static.gradients(first, x)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: static_pylayer(paddle.sin, [x]),
        lambda x: static.py_func(np.sin, x, output([3])),
        lambda x: register_op("sine", np.sin, infer_meta=like)(x),
        lambda x: register_op("sine", paddle.sin)(x),
    ],
)
def test_a_missing_gradient_raises_only_when_it_is_needed(exe, build):
    x, w = fed("x", [3]), fed("w", [3])
    y = build(x) * w
    close(exe.run(None, {"x": X, "w": X}, static.gradients(y, w)), [np.sin(X)])
    with pytest.raises(IRError, match=f"{HERE}has no derivative"):
        static.gradients(y + x, x)


def test_an_exception_in_a_callback_reaches_the_caller_intact(exe, start, stored, parameter):
    error, w = KeyError("from the callback"), parameter(X)

    def backward(*_):
        raise error

    paddle.optimizer.SGD(0.1).minimize(static.py_func(np.sin, w, output([3]), backward).sum())
    start()
    with pytest.raises(KeyError) as raised:
        exe.run()
    assert raised.value is error
    close(stored(w), X)


def test_each_program_keeps_the_op_that_it_was_built_with(exe):
    x = fed("x", [3])
    results = [register_op("changed", lambda x, k=k: x * k, infer_meta=like)(x) for k in (2, 3)]
    gc.collect()
    close([exe.run(None, {"x": X}, [y])[0] for y in results], [2 * X, 3 * X])


def test_a_registered_op_is_found_by_name_in_text(main):
    y = register_op("tests.halved", lambda x, by: x / by, infer_meta=like)(fed("x", [3]), by=2)
    text = str(main.to_module([y]))
    assert '"tests.halved"' in text
    close(ir.parse(text).compile()(X), [X / 2])


def test_a_callback_lives_as_long_as_a_program_that_calls_it(exe):
    def build():
        with static.program_guard(program := static.Program()):
            x = fed("x", [3])

            def double(values):
                return values.reshape(x.shape) * 2  # so that it holds on to its program

            name = static.py_func(double, x, output([3])).name
        return program.clone(), name, weakref.ref(double)

    gc.collect()
    before = set(HOST_FUNCTIONS)
    clone, name, function = build()
    gc.collect()
    close(exe.run(clone, {"x": X}, [name]), [2 * X])
    del clone
    gc.collect()
    assert function() is None and set(HOST_FUNCTIONS) == before


@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda x: static_pylayer(abs, [x], lambda g: g[:2]), ValueError, r"gives float64\[2\]"),
        (lambda x: static_pylayer(abs, [x], lambda g: g > 0), TypeError, r"gives bool\[3\]"),
        (lambda x: static_pylayer(abs, [x], lambda g: [g, g]), ValueError, "each of 1 inputs"),
        (lambda x: static_pylayer(lambda y: paddle.assign(y, x), [x], abs), ValueError, "assign"),
        (lambda x: static_pylayer(lambda y: y * x, [x * 2], abs), IRError, "pass it as an input"),
        (
            lambda x: static.py_func(lambda y: y[:2], x, output([3]), max),
            ValueError,
            r"shape \[3\]",
        ),
        (lambda x: register_op("f", abs, None, like)(x, a=object()), TypeError, "an attribute"),
    ],
)
def test_a_bad_op_names_its_line(exe, build, error, message):
    x = fed("x", [3])
    with pytest.raises(error, match=f"{HERE}{message}"):
        y = build(x)
        exe.run(None, {"x": X}, [y, *static.gradients(y, x)])


@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda x: static.py_func(print, x, None), NotImplementedError, "needs an 'out'"),
        (lambda x: static.py_func(abs, x, output([3]), abs, x + 1), ValueError, "not in x or out"),
        (lambda x: register_op("f", abs, None, lambda x: x.shape)(x), TypeError, "infer_meta"),
        (lambda x: register_op("f", abs)(X), TypeError, "must be Tensors"),
        (lambda x: register_op("f g", abs), ValueError, "needs a name"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build(fed("x", [3]))
