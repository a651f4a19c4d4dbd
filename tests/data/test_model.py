"""`Model`, its callbacks, the metrics, `summary` and `flops`."""

import numpy as np
import pytest

import irgrad as paddle
from irgrad import callbacks, io, metric, nn
from irgrad.frontend.eager import running
from irgrad.frontend.nests import leaves
from irgrad.static import InputSpec

rng = np.random.default_rng(0)
X = rng.normal(size=(10, 3)).astype("float32")
Y = X @ np.array([[1], [-2], [3]], "float32")
ROWS, CLASSES = io.TensorDataset([X, Y]), io.TensorDataset([X, (Y > 0).astype("int64")])
QUIET = {"verbose": 0, "shuffle": False}


def regression(rate=0.1, rule=paddle.optimizer.SGD):
    network = nn.Linear(3, 1, weight_attr=nn.initializer.Constant(0), bias_attr=False)
    model = paddle.Model(network)
    model.prepare(rule(rate, parameters=model.parameters()), nn.MSELoss())
    return model


def classifier(amp=None, **options):
    model = paddle.Model(
        nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.1), nn.Linear(4, 2)), **options
    )
    optimizer = paddle.optimizer.Adam(0.1, parameters=model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), metric.Accuracy(), amp)
    return model


def descended(groups, rates=None):
    """The weights after a step for each group of batches, given as slices."""
    weight = np.zeros((3, 1))
    for at, group in enumerate(groups):
        gradient = sum(
            2 * X[rows].T @ (X[rows] @ weight - Y[rows]) / len(X[rows]) for rows in group
        )
        weight -= (rates[at] if rates else 0.1) * gradient
    return weight


class Stream(io.IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


A, B, C = np.s_[:4], np.s_[4:8], np.s_[8:]


@pytest.mark.parametrize("data", [ROWS, Stream()])
@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({"epochs": 2}, [[A], [B], [C]] * 2),
        ({"drop_last": True}, [[A], [B]]),
        ({"epochs": 5, "num_iters": 4, "eval_data": ROWS}, [[A], [B], [C], [A]]),
        ({"accumulate_grad_batches": 2}, [[A, B], [C]]),
    ],
)
def test_fit_takes_the_steps_of_gradient_descent(data, options, groups):
    model = regression()
    model.fit(data, batch_size=4, **options, **QUIET)
    np.testing.assert_allclose(model.network.weight, descended(groups), atol=1e-5)


@pytest.mark.parametrize("by_epoch", [False, True])
def test_the_schedule_is_stepped(by_epoch):
    model = regression(paddle.optimizer.lr.ExponentialDecay(0.1, 0.5))
    given = callbacks.LRScheduler(by_step=False, by_epoch=True) if by_epoch else None
    model.fit(ROWS, batch_size=4, num_iters=4, callbacks=given, **QUIET)
    rates = [0.1, 0.1, 0.1, 0.05] if by_epoch else [0.1, 0.05, 0.025, 0.0125]
    np.testing.assert_allclose(
        model.network.weight, descended([[A], [B], [C], [A]], rates), atol=1e-5
    )


def test_mixed_precision_skips_a_step_that_overflows_and_saves_its_scale(tmp_path):
    model, other, dtypes = regression(), regression(), []
    for each in model, other:
        configs = {"init_loss_scaling": 2.0**20, "decr_ratio": 2.0**-16}
        each.prepare(each._optimizer, nn.MSELoss(), amp_configs=configs)
    model.network.register_forward_post_hook(lambda _, x, y: dtypes.append(y.dtype.name))
    model.fit(ROWS, ROWS, (4, 10), save_dir=tmp_path, **QUIET)
    assert dtypes == ["float16"] * 4
    np.testing.assert_allclose(model.network.weight, descended([[B], [C]]), atol=3e-3)
    other.load(tmp_path / "final")
    assert other._scaler.state_dict()["scale"] == 16


@pytest.mark.parametrize("amp", [None, {"level": "O2", "dtype": "bfloat16"}])
def test_a_step_of_fit_is_one_compiled_trace(monkeypatch, amp):
    runs = []

    def note(name, run):
        return lambda *given: runs.append(name) or run(*given)

    monkeypatch.setattr(running.Step, "run", note("compiled", running.Step.run))
    monkeypatch.setattr(running, "interpret_calls", note("interpreted", running.interpret_calls))
    classifier(amp).fit(CLASSES, batch_size=5, epochs=4, **QUIET)
    assert len(runs) == 8 and runs[3:] == ["compiled"] * 5


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_evaluate_and_predict_agree_and_drop_nothing_out():
    model, labels = classifier(), CLASSES.tensors[1]
    model.fit(CLASSES, batch_size=5, epochs=2, verbose=0, num_workers=2)
    (scores,) = model.predict(CLASSES, batch_size=4, stack_outputs=True, verbose=0)
    assert [list(map(len, each)) for each in model.predict(CLASSES, 4, verbose=0)] == [[4, 4, 2]]
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(10), labels[:, 0]]
    assert model.evaluate(CLASSES, batch_size=4, verbose=0) == {
        "loss": [pytest.approx(losses[8:].mean(), abs=1e-6)],
        "acc": np.mean(scores.argmax(1) == labels[:, 0]),
    }
    (loss,), (share,) = model.eval_batch(X, labels)
    assert (loss, share) == pytest.approx(
        (losses.mean(), np.mean(scores.argmax(1) == labels[:, 0]))
    )


def test_fields_are_split_by_the_arguments_of_forward_or_by_the_specs():
    class Pair(nn.Layer):
        def forward(self, first, second=10):
            return first + second, first

    batch = [np.array([value]) for value in (1.0, 2.0, 4.0)]
    spec = InputSpec([None])
    for options, loss in ({}, 8), ({"inputs": spec}, 18), ({"labels": [spec, spec]}, 18):
        model = paddle.Model(Pair(), **options)
        model.prepare(loss=lambda *values: sum(values))
        assert model.evaluate([batch], verbose=0) == {"loss": [loss]}


def test_callbacks_hear_of_each_event_in_order():
    heard = []

    class Listener:
        def __getattr__(self, event):
            return lambda *given: heard.append(event.removeprefix("on_"))

    regression().fit(ROWS, ROWS, 10, epochs=2, eval_freq=2, callbacks=Listener(), **QUIET)
    epoch = ["epoch_begin", "train_batch_begin", "train_batch_end", "epoch_end"]
    evaluation = ["eval_begin", "eval_batch_begin", "eval_batch_end", "eval_end"]
    assert heard[2:] == ["train_begin", *epoch, *evaluation, *epoch, "train_end"]


def test_progress_comes_in_lines_or_in_a_bar(capsys):
    regression(0).fit(ROWS, Stream(), (4, 10), log_freq=2, shuffle=False)
    lines = [line.rsplit(" - ", 1)[0] for line in capsys.readouterr().out.splitlines()]
    second, third, whole = (f"loss: {np.mean(Y[rows] ** 2):.4g}" for rows in (B, C, np.s_[:]))
    assert lines == [
        "Epoch 1/1",
        f"step 2/3 - {second}",
        f"step 3/3 - {third}",
        "Evaluating",
        f"step 1 - {whole}",
    ]
    regression(0).fit(ROWS, batch_size=4, verbose=1, shuffle=False)
    last = capsys.readouterr().out.rpartition("\r")[2]
    assert last.startswith("Epoch 1/1: 100%") and "3/3" in last and third in last


class Scripted(callbacks.Callback):
    """Replaces each evaluated loss, and notes the rate of each epoch."""

    def __init__(self, losses):
        self.losses, self.rates = iter(losses), []

    def on_epoch_begin(self, epoch, logs=None):
        self.rates.append(self.model._optimizer.get_lr())

    def on_eval_end(self, logs=None):
        logs["loss"] = [next(self.losses)]


def test_early_stopping_keeps_the_best_model(tmp_path):
    model, script = regression(), Scripted([5, 6, 3, 2.95, np.nan, 1])
    stopping = callbacks.EarlyStopping(patience=2, min_delta=0.1, verbose=0)
    options = {"save_dir": tmp_path, "save_freq": 3, "callbacks": [script, stopping]}
    model.fit(ROWS, ROWS, 10, epochs=9, **options, **QUIET)
    assert len(script.rates) == 5
    assert {file.stem for file in tmp_path.iterdir()} == {"0", "3", "best_model", "final"}
    model.load(tmp_path / "best_model")
    np.testing.assert_allclose(model.network.weight, descended([[np.s_[:]]] * 3), atol=1e-5)


def test_the_rate_falls_on_a_plateau():
    script = Scripted([1] * 8)
    falling = callbacks.ReduceLROnPlateau(
        factor=0.5, patience=1, cooldown=2, min_lr=0.02, verbose=0
    )
    regression().fit(ROWS, ROWS, 10, epochs=8, callbacks=[script, falling], **QUIET)
    assert script.rates == [0.1, 0.1, 0.05, 0.05, 0.025, 0.025, 0.02, 0.02]


def test_another_model_goes_on_from_a_checkpoint(tmp_path):
    first, second = (
        regression(paddle.optimizer.lr.ExponentialDecay(0.1, 0.9), paddle.optimizer.Adam)
        for _ in range(2)
    )
    first.fit(ROWS, batch_size=5, save_dir=tmp_path, **QUIET)
    second.load(tmp_path / "final.pdparams")
    for model in first, second:
        model.fit(ROWS, batch_size=5, **QUIET)
    np.testing.assert_allclose(second.network.weight, first.network.weight, rtol=1e-6)


def test_training_goes_on_from_a_checkpoint_in_half_precision(tmp_path):
    first, second = (classifier({"level": "O2", "dtype": "bfloat16"}) for _ in range(2))
    first.fit(CLASSES, batch_size=5, save_dir=tmp_path, **QUIET)
    second.load(tmp_path / "final")
    for model in first, second:
        paddle.seed(0)
        model.fit(CLASSES, batch_size=5, **QUIET)
    assert np.array_equal(second.network[0].weight, first.network[0].weight)


def test_a_checkpoint_that_does_not_fit_changes_nothing_unless_asked(tmp_path):
    saved = classifier()
    saved.save(tmp_path / "model")
    model = paddle.Model(nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 5)))
    before = model.network[0].weight.numpy()
    with pytest.raises(ValueError, match="model.pdparams does not fit.*'2.weight'"):
        model.load(tmp_path / "model")
    assert np.array_equal(model.network[0].weight, before)
    with pytest.warns(UserWarning, match="'2.bias'"):
        model.load(tmp_path / "model", skip_mismatch=True)
    assert np.array_equal(model.network[0].weight, saved.network[0].weight)


@pytest.mark.parametrize("inputs", [None, InputSpec([None, 3])])
def test_a_model_is_saved_for_inference(tmp_path, inputs):
    model = classifier(inputs=inputs)
    (expected,) = model.predict_batch(X)
    model.save(tmp_path / "model", training=False)
    loaded = paddle.jit.load(tmp_path / "model")
    np.testing.assert_allclose(loaded(paddle.to_tensor(X[:3])), expected[:3], atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paddle.Model(nn.ReLU()).train_batch(X), r"prepare\(optimizer, loss\)"),
        (lambda: paddle.Model(nn.ReLU()).save("m", training=False), "give Model its inputs"),
        (lambda: regression().prepare(metrics=len), "expected a metric.Metric"),
        (lambda: regression().fit(), "expected a Dataset or an iterable"),
        (lambda: regression().fit(iter([(X, Y)]), epochs=2, verbose=0), "used up"),
        (lambda: regression().fit(ROWS, ROWS, callbacks=callbacks.EarlyStopping("acc")), "monitor"),
        (lambda: metric.Recall().update([0.5], [0, 1]), "1 scores, but 2 labels"),
        (lambda: metric.Auc().update([[-3, 3]], [1]), "probabilities"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()


def test_binary_metrics_add_up_over_batches():
    scores, labels = rng.permutation(40) / 40, rng.integers(2, size=40)
    says_yes, positives, negatives = scores >= 0.5, scores[labels == 1], scores[labels == 0]
    expected = {
        metric.Precision(): labels[says_yes].mean(),
        metric.Recall(): says_yes[labels == 1].mean(),
        metric.Auc(): np.mean(positives[:, None] > negatives),
        metric.Auc("PR"): np.mean([labels[scores >= score].mean() for score in positives]),
    }
    for measure, value in expected.items():
        given = np.stack([1 - scores, scores], 1) if measure.name() == "auc" else scores[:, None]
        measure.update(given[:15], labels[:15, None])
        measure.update(paddle.to_tensor(given[15:]), paddle.to_tensor(labels[15:]))
        assert measure.accumulate() == pytest.approx(value)
        measure.reset()
        assert measure.accumulate() == 0


def test_summary_counts_each_parameter_once_and_leaves_the_network_as_it_was(capsys):
    shared = nn.Linear(4, 4)
    network = nn.Sequential(nn.Embedding(5, 4), shared, nn.Flatten(0, 1), nn.BatchNorm1D(4), shared)
    totals = paddle.summary(network, (None, 7), "int64")
    assert totals == {"total_params": 20 + 20 + 16, "trainable_params": 20 + 20 + 8}
    assert "2 Flatten [1, 7, 4] [7, 4] 0" in " ".join(capsys.readouterr().out.split())
    network(paddle.ones([2, 2], "int64"))
    assert network[3].training and not capsys.readouterr().out


def test_summary_takes_nested_sizes_and_dtypes():
    seen = []

    class Noting(nn.Layer):
        def forward(self, *inputs):
            seen.append([x.spec.dtype.name + str(x.shape) for x in leaves(inputs)])

    paddle.summary(Noting(), [[(1, 2), [3]], InputSpec([None], "bool")], [["int32", "int64"], None])
    paddle.summary(Noting(), {"b": (2,), "a": (3,)}, {"a": "int8", "b": "float64"})
    paddle.summary(Noting(), input={"a": paddle.ones([4])})
    assert seen == [
        ["int32[1, 2]", "int64[3]", "bool[1]"],
        ["int8[3]", "float64[2]"],
        ["float32[4]"],
    ]


def test_flops_of_lenet_with_a_rule_of_the_users():
    def count(layer, inputs, output):
        layer.total_ops += inputs[0].size

    convolutions = 6 * 28 * 28 * (9 + 1) + 16 * 10 * 10 * (6 * 25 + 1)
    expected = convolutions + 400 * 120 + 120 * 84 + 84 * 10
    assert paddle.flops(paddle.vision.LeNet(), [1, 1, 28, 28]) == expected
    with_relu = paddle.flops(paddle.vision.LeNet(), [1, 1, 28, 28], {nn.ReLU: count}, True)
    assert with_relu == expected + 6 * 28 * 28 + 16 * 10 * 10
