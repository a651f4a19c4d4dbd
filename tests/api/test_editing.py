"""Edits of programs. None is answered by stale code, and a refused one changes nothing."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose

import irgrad as paddle
from irgrad import nn, static
from irgrad.autograd.backward_utils import ValueDict
from irgrad.dialects.text import parse

X = np.array([[1.0, 2.0], [3.0, 6.0]])


@pytest.fixture
def block(main):
    return main.global_block()


@pytest.fixture
def x():
    x = static.data("x", [None, 2], "float64")
    x.stop_gradient = False
    return x


@pytest.fixture
def refused(main):
    """The edit raises at the caller's line, and leaves the text and the names as they were."""

    @contextmanager
    def check(message, error=ValueError):
        before = str(main), list(main.global_block().vars)
        with pytest.raises(error, match=message) as caught:
            yield
        assert str(caught.value).startswith(__file__)
        assert (str(main), list(main.global_block().vars)) == before

    return check


def only(block, name):
    return next(op for op in block.ops if op.name() == name)


def test_repeated_declaration_must_agree(exe, block, refused):
    state = block.create_var("state", [2], "double", persistable=True)
    assert (
        block.create_var("state") is block.create_var("state", [2]) is block.var("state") is state
    )
    assert state.block is block and block.vars == {"state": state}
    for clash in ({"shape": [3]}, {"dtype": "int32"}, {"persistable": False}):
        with refused("already declared"):
            block.create_var("state", **clash)
    with refused("no open size"):
        block.create_var("open", [-1], persistable=True)
    static.global_scope().var("state").get_tensor().set(X[0])
    assert exe.run(fetch_list=[state.sum()]) == [3]


def test_only_the_current_block_is_edited(block, refused):
    def branch():
        with refused("only the current block"):
            block.create_var("late", [1])

    static.nn.cond(static.data("flag", [], "bool"), branch)


def test_block_creates_a_parameter_in_its_own_program(exe, start, main):
    other = static.Program()
    w = other.global_block().create_parameter(
        "w", shape=[2], initializer=nn.initializer.Constant(3), trainable=False
    )
    start()
    assert exe.run(other, fetch_list=["w"])[0].tolist() == [3, 3]
    assert (other.all_parameters()[0] is w, w.trainable, main.list_vars()) == (True, False, [])
    counter = static.create_global_var([1], 0, "int64", persistable=True)
    assert (static.is_parameter(w), static.is_parameter(counter)) == (True, False)


def test_clones_are_extended_apart_from_the_same_values(exe, main, x):
    total, clones, results = x.sum(), [main.clone(), main.clone()], []
    for factor, clone in enumerate(clones, 2):
        with static.program_guard(clone):
            results.append(static.gradients(total * total * factor, x)[0].max())
    got = [exe.run(each, {"x": X}, [y]) for each, y in zip(clones, results, strict=True)]
    assert got == [[48], [72]] and not main.global_block().has_var("x@GRAD")


def test_created_tensor_takes_the_shape_of_its_first_value(exe, main, x, stored, refused):
    copy, total = paddle.create_tensor("float64"), paddle.create_tensor("float64", "total", True)
    assert [each.name for each in main.list_vars()] == ["x"]
    for blank in (copy, total):
        with refused("until something is assigned"):
            blank + 1
    with refused("open sizes"):
        paddle.assign(x, total)
    paddle.assign(x, copy)
    paddle.assign(copy.sum(0), total)
    assert (copy.shape, total.shape) == ([-1, 2], [2])
    exe.run(feed={"x": X})
    assert stored(total).tolist() == [4, 8]


def test_created_tensor_may_be_assigned_in_a_branch(exe):
    out, flag = paddle.create_tensor("float32"), static.data("flag", [], "bool")
    static.nn.cond(flag, lambda: [paddle.assign(paddle.ones([2]), out), None][1])
    assert [exe.run(feed={"flag": f}, fetch_list=[out])[0].sum() for f in (True, False)] == [2, 0]


def test_renamed_input_is_fed_by_its_new_name(exe, main, block, x, refused):
    y = x.sum(name="y")
    clone = main.clone()
    assert exe.run(main, {"x": X}, [y]) == exe.run(clone, {"x": X}, [y]) == [12]
    assert block.rename_var("x", 'a/"b"') is x and not block.has_var("x")
    assert exe.run(main, {'a/"b"': X}, [y]) == exe.run(clone, {"x": X}, [y]) == [12]
    assert exe.run(static.Program.from_module(parse(str(main))), {x.name: X}, ["y"]) == [12]
    with pytest.raises(ValueError, match="the feed has"):
        exe.run(main, {"x": X}, [y])
    with refused("already has a value named 'y'"):
        block.rename_var(x.name, "y")
    with refused("no value named 'x'"):
        block.rename_var("x", "z")
    renamed = clone.global_block().rename_var("y", "total")
    assert (y.name, exe.run(clone, {"x": X}, [renamed])) == ("y", [12])


def test_renamed_parameter_is_read_and_written_by_its_new_name(
    exe, start, block, parameter, stored
):
    w = parameter(2.0, "w")
    paddle.optimizer.SGD(0.25).minimize(w * w)
    start()
    exe.run()
    block.rename_var("w", "v")
    static.default_startup_program().global_block().rename_var("w", "v")
    start()
    exe.run()
    exe.run()
    assert (w.name, stored(w), np.array(static.global_scope().var("w"))) == ("v", 0.5, 1)


def test_renamed_ragged_input_keeps_its_offsets(exe, block):
    pooled = static.nn.sequence_pool(static.data("rows", [None, 2], "float64", 1), "sum")
    block.rename_var("rows", "words")
    feed = {"words": paddle.create_lod_tensor(X, [[2]], paddle.CPUPlace())}
    assert exe.run(feed=feed, fetch_list=[pooled])[0].tolist() == [[4, 8]]


def test_borrowed_values_pass_between_programs(exe, start, main, x, parameter):
    w, total = parameter(2.0), x.sum()
    total.persistable = True
    other = static.Program()
    block = other.global_block()
    borrowed = block.clone_var(w), block.clone_var(total), block.clone_var(x, False)
    with static.program_guard(other):
        y = borrowed[0] * borrowed[1] + borrowed[2].max()
    start()
    exe.run(main, {"x": X})
    assert exe.run(other, {"x": -X}, [y]) == [23]
    assert [each.persistable for each in borrowed] == [True, True, False]


def test_computed_tensor_is_stored_only_while_persistable(exe, x, stored):
    total = x.sum()
    for total.persistable, scale in ((True, 1), (False, 2)):
        exe.run(feed={"x": X * scale}, fetch_list=[total])
        assert stored(total) == 12


def test_appended_ops_run_and_differentiate(exe, block, x):
    out = block.create_var("out", dtype="float64")
    squares = block.append_op("core.multiply", [x, "x"]).result(0)
    block.append_op("subtract", {"Y": x, "X": squares}, {"Out": out})
    assert_allclose(exe.run(feed={"x": X}, fetch_list=[out])[0], X * X - X)
    block.append_op("tanh", out, out)
    turned = block.append_op("transpose", out, attrs={"perm": [1, 0]}).result(0)
    got = exe.run(feed={"x": X}, fetch_list=[turned, *static.gradients(turned, x)])
    assert_allclose(got, [np.tanh(X * X - X).T, (2 * X - 1) / np.cosh(X * X - X) ** 2], atol=1e-12)


def test_bad_appends_are_refused(block, x, refused):
    small = block.create_var("small", [1], "float64")
    for message, arguments in {
        "no op named 'nothing'": ("nothing", [x]),
        "cannot be appended": ("builtin.set_parameter", [x]),
        "needs 1 operand": ("transpose", [x, x], None, {"perm": [1, 0]}),
        "needs 'perm'": ("transpose", [x]),
        "perm must": ("transpose", [x], None, {"perm": [0, 0]}),
        "has no attribute 'axis'": ("tanh", [x], None, {"axis": 0}),
        "operand": ("tanh", [x, x]),
        "keys from": ("tanh", {"Input": x}),
        "cannot assign": ("tanh", [x], [small]),
    }.items():
        with refused(message, Exception):
            block.append_op(*arguments)


def test_zeroed_dropout_reaches_its_gradient_and_no_clone(exe, main, block, x):
    y = nn.functional.dropout(x, 1.0)
    fetches, clone = [y, *static.gradients(y, x)], main.clone()
    assert_allclose(exe.run(main, {"x": X}, fetches), 0)
    only(block, "nn.dropout").set_attr("p", 0)
    assert_allclose(exe.run(main, {"x": X}, fetches), [X, np.ones_like(X)])
    assert_allclose(exe.run(clone, {"x": X}, fetches), 0)


def test_frozen_batch_norm_keeps_its_statistics(exe, start, block, refused):
    x = static.data("x", [None, 2])
    x.stop_gradient, feed = False, {"x": X.astype("f")}
    y = nn.BatchNorm1D(2, momentum=0.5)(x)
    start()
    exe.run(feed=feed, fetch_list=[y])
    (op := only(block, "nn.batch_norm")).set_attr("use_global_stats", True)
    fetches, scale = [y, *static.gradients(y, x)], (0.5 + 0.5 * X.var(0) + 1e-5) ** -0.5
    for _ in range(2):
        got = exe.run(feed=feed, fetch_list=fetches)
        assert_allclose(got, [(X - 0.5 * X.mean(0)) * scale, [scale, scale]], 1e-5, 1e-6)
    with refused("gradient of nn.batch_norm is already"):
        op.set_attr("epsilon", 0.1)


def test_attribute_in_a_branch_changes(exe, main, x):
    y = static.nn.cond(x.sum() > 0, lambda: nn.functional.dropout(x, 1.0), lambda: -x)
    assert_allclose(exe.run(main, {"x": X}, [y])[0], 0)
    only(main.block(1), "nn.dropout").set_attr("p", np.float32(0))
    assert_allclose(exe.run(main, {"x": X}, [y])[0], X)


def test_bad_attributes_are_refused(block, x, refused):
    nn.functional.dropout(x.transpose([1, 0]))
    paddle.zeros([paddle.full([], 3, "int64", name="size")])
    turned = static.data("square", [None, None]).transpose([1, 0])
    ops = {op.result(0).name: op for op in block.ops}
    for op, name, value, message in [
        (only(block, "nn.dropout"), "p", 2, "between 0 and 1"),
        (only(block, "nn.dropout"), "p", "half", "cannot take 'half'"),
        (only(block, "nn.dropout"), "rate", 0, "has no attribute 'rate'"),
        (only(block, "core.transpose"), "perm", [0, 1], "is declared to give"),
        (ops[turned.name], "perm", [0, 1], "open sizes"),
        (ops["x"], "name", "y", "rename_var"),
        (ops["size"], "value", 4, "as a size"),
    ]:
        with refused(message, Exception):
            op.set_attr(name, value)


def test_persistable_input_is_fed_once_or_set_in_the_scope(exe, x, stored):
    total = x.sum()
    assert exe.run(feed={"x": X}, fetch_list=[total]) == [12]
    x.persistable = True
    with pytest.raises(ValueError, match="needs the input 'x'"):
        exe.run(fetch_list=[total])
    fed = X.copy()
    exe.run(feed={"x": fed})
    fed[:] = 0
    with pytest.raises(ValueError, match="the feed 'x'"):
        exe.run(feed={"x": X[0]}, fetch_list=[total])
    assert exe.run(fetch_list=[total]) == [12]
    static.global_scope().var("x").get_tensor().set(X[:1])
    assert exe.run(fetch_list=[total]) == [3]
    assert exe.run(feed={"x": [[4, 5]]}, fetch_list=[total]) == exe.run(fetch_list=[total]) == [9]


def test_persistable_input_keeps_what_is_assigned(exe):
    count = static.data("count", [1], "int64")
    count.persistable = True
    paddle.increment(count)
    assert [exe.run(feed=f, fetch_list=[count])[0] for f in ({"count": [5]}, {}, {})] == [6, 7, 8]


def test_what_cannot_change_persistable_is_refused(x, parameter, refused):
    w, y = parameter(1.0), x * 2
    with refused("must stay"):
        w.persistable = False
    with refused("only an input can have open sizes"):
        y.persistable = True
    assert (w.persistable, y.persistable) == (True, False)


def test_unchecked_input_takes_other_sizes(exe, start):
    x = static.data("x", [4, 2], "float64", check_shape=False)
    mean, y = x.mean(), static.nn.fc(x, 3, weight_attr=nn.initializer.Constant(1))
    start()
    assert x.shape == [4, 2]
    assert exe.run(feed={"x": np.arange(15.0).reshape(3, 5)}, fetch_list=[mean]) == [7]
    assert exe.run(feed={"x": X}, fetch_list=[y])[0].tolist() == [[3] * 3, [9] * 3]
    with pytest.raises(ValueError, match="test_editing.py"):
        exe.run(feed={"x": np.ones((2, 3))}, fetch_list=[y])


def test_value_dict_pairs_startup_and_main_parameters(exe, main, parameter):
    a, b = parameter(1.0, "a"), parameter(2.0, "b")
    startup = static.default_startup_program()
    writes = (op for op in startup.global_block().ops if op.name() == "builtin.set_parameter")
    pairs = ValueDict(
        {
            main.global_block().var(op.attrs()["parameter_name"]): op.operand(0).source()
            for op in writes
        }
    )
    assert exe.run(startup, fetch_list=[pairs[b], pairs.copy()[a]]) == [2, 1]
    lists = ValueDict(default_factory=list)
    lists[a].append(1)
    assert (lists[a], a in lists, b in lists, a + 1 in pairs) == ([1], True, False, False)


def test_programs_share_a_startup_program_and_parameters_by_name(exe, start, stored):
    programs, outputs = [static.Program(), static.Program()], []
    attr = paddle.ParamAttr("shared", nn.initializer.Constant(2))
    for depth, program in enumerate(programs, 1):
        with static.program_guard(program):
            y = static.data("a/x", [None, 1], np.float32)
            for _ in range(depth):
                y = static.nn.fc(y, 1, weight_attr=attr, bias_attr=False)
            outputs.append(y)
    start()
    assert [[p.name for p in each.all_parameters()] for each in programs] == [["shared"]] * 2
    got = [exe.run(p, {"a/x": [[1]]}, y) for p, y in zip(programs, outputs, strict=True)]
    assert got == [[2], [4]]


def test_dtype_has_many_spellings(x):
    spellings = ["double", "float64", np.float64, paddle.float64, x.dtype]
    assert {static.data(f"in{at}", [-1], s).dtype for at, s in enumerate(spellings)} == {x.dtype}


def test_results_may_be_tensors_and_be_fed_again(exe, x):
    y = x * 2
    (once,) = exe.run(feed={"x": X}, fetch_list=[[y]], return_numpy=False)
    assert_allclose(exe.run(feed={"x": once}, fetch_list=y)[0], 4 * X)


def test_value_prints_its_name_shape_and_dtype(x):
    assert str(x) == "Tensor(name='x', shape=[-1, 2], dtype=float64, stop_gradient=False)"


def test_fusion_groups_report_what_was_fused(exe, main, x):
    inner = x.exp()
    y = (inner * x).tanh()
    static.gradients(y, x)
    fetches = [y, inner.name + "@GRAD", "x@GRAD"]
    slope = 1 - np.tanh(np.exp(-X) * -X) ** 2
    expected = [np.tanh(np.exp(-X) * -X), slope * -X, slope * np.exp(-X) * (1 - X)]
    strategy = static.BuildStrategy()
    compiled = static.CompiledProgram(main, strategy)
    for strategy.enable_auto_fusion in (False, True):
        assert_allclose(exe.run(compiled, {"x": -X}, fetches), expected, atol=1e-12)
        assert len(compiled.fusion_groups()) == strategy.enable_auto_fusion
    exe.run(compiled, {"x": X}, [y])
    (group,) = compiled.fusion_groups()
    assert group.ops == ["core.exp", "core.multiply", "core.tanh"]
    assert group.places and all(place.startswith(__file__) for place in group.places)
    assert len(compiled.fusion_groups(fetches)[0].ops) > 3
    y + 1
    with pytest.raises(ValueError, match="run the program"):
        compiled.fusion_groups()
    with pytest.raises(AttributeError):
        strategy.fuse_everything = True


def test_training_without_fusion_gives_the_same_losses(exe, start, main):
    words = static.data("words", [4], "int64")
    image = nn.Embedding(5, 16)(words).reshape([4, 1, 4, 4])
    net = nn.Sequential(nn.Conv2D(1, 2, 3, padding=1), nn.BatchNorm2D(2), nn.Flatten())
    loss = nn.functional.cross_entropy(nn.Linear(32, 5)(net(image)), words)
    paddle.optimizer.Momentum(0.1).minimize(loss)
    losses = []
    for program in (main, static.CompiledProgram(main, static.BuildStrategy(False))):
        paddle.seed(1)
        start()
        losses.append([exe.run(program, {"words": [0, 3, 3, 1]}, [loss])[0] for _ in range(3)])
    assert_allclose(*losses, 1e-4)


def test_flags_that_would_not_act_are_refused():
    with pytest.raises(ValueError, match="FLAGS_other"):
        paddle.set_flags({"FLAGS_check_nan_inf": True, "FLAGS_other": 1})
    with pytest.raises(NotImplementedError, match="always on"):
        paddle.set_flags({"FLAGS_check_nan_inf": True, "FLAGS_sort_sum_gradient": False})
    flags = {"FLAGS_check_nan_inf": False, "FLAGS_sort_sum_gradient": True}
    assert paddle.get_flags(list(flags)) == flags
