"""The examples, each at a small setting."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import irgrad as paddle
from irgrad import static

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(monkeypatch):
    """Imports an example by name."""
    for package in ("mlxtend", "tqdm"):
        if not importlib.util.find_spec(package):
            pytest.skip("needs [examples]")
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


def test_the_heat_equation_is_solved(example):
    heat = example("heat_equation")
    x, t = np.random.default_rng(0).random((2, 500), "float32")
    np.testing.assert_allclose(heat.solve(x, t, steps=1500), heat.exact(x, t), atol=0.01)


def test_attributions_account_for_the_score(example):
    images, heat, shares, rise = example("attribution").explain(epochs=1)
    np.testing.assert_allclose(shares.sum((1, 2)), rise, rtol=0.02)
    assert not shares[images == 0].any()
    assert heat.shape == (10, 10, 10) and heat.min() >= 0 and heat.max((1, 2)).all()


def test_the_gan_nears_the_digits_with_a_tame_critic(example):
    gan = example("wgan_gp")
    images, _ = gan.load_digits(np.random.default_rng(0))
    samples, length = gan.train(images, steps=150)
    grey = np.full_like(samples[:1], 0.5)  # about what the generator starts with
    assert gan.distance_to_nearest(samples, images) < 0.6 * gan.distance_to_nearest(grey, images)
    assert 0.8 < length < 1.4


def test_the_saved_recommender_rates_unseen_films(example, tmp_path):
    recommender, path = example("recommender"), str(tmp_path / "model")
    catalogue = recommender.Catalogue(np.random.default_rng(0))
    recommender.train(catalogue, path, steps=400)
    error, baseline = recommender.evaluate(catalogue, path)
    assert error < 1.2 * recommender.NOISE < baseline / 2


def test_decoding_reverses_strings_and_stops_after_the_longest(example):
    seq2seq, rng = example("seq2seq"), np.random.default_rng(0)
    sources, targets = seq2seq.sample(rng, 400)
    is_short = sources[:, 6] == seq2seq.END
    decoded = seq2seq.translate(sources[is_short], rng, steps=500)
    assert decoded.shape[1] < seq2seq.LONGEST
    assert np.mean(seq2seq.spell(decoded) == seq2seq.spell(targets[is_short])) > 0.95


def test_graph_attention_beats_a_vote_on_another_graph(example):
    attention, rng = example("graph_attention"), np.random.default_rng(0)
    graph, labels = attention.random_graph(rng, 2000)
    accuracy = np.mean(attention.classify(graph, rng) == labels)
    assert accuracy > np.mean(attention.vote(graph) == labels) + 0.1


def test_the_reader_trains_alike_in_both_modes(example, in_float64, monkeypatch):
    ocr, rng = example("ocr"), np.random.default_rng(0)
    monkeypatch.setattr(ocr, "BATCH", 4)
    digits = ocr.load_digits(rng)
    batches = [ocr.write_strings(*digits, ocr.BATCH, rng)] * 3
    batches = [(pictures.astype("float64"), texts) for pictures, texts in batches]
    runs = []
    for switch in paddle.enable_static, paddle.disable_static:
        switch()
        for steps in batches[:0], batches:
            with static.program_guard(static.Program(), static.Program()):
                runs.append(ocr.train(steps, len(batches)))
    (first, _), (trained, losses), (eager_first, _), (eager_trained, eager_losses) = runs
    np.testing.assert_equal(eager_first, first)
    np.testing.assert_allclose(eager_losses, losses, 1e-10)
    assert losses[-1] < losses[0]
    for key, weight in trained.items():
        np.testing.assert_allclose(eager_trained[key], weight, atol=1e-9, err_msg=key)


def test_meta_learning_makes_one_step_count(example):
    maml, rng = example("maml"), np.random.default_rng(0)
    paddle.disable_static()
    net, tasks = maml.meta_train(rng, steps=2500), maml.sample_tasks(rng, 200)
    before, after = (maml.adapted_error(net, rate, *tasks) for rate in (0, maml.INNER_RATE))
    assert after < 0.5 * before


def test_grad_cam_finds_the_tie(example):
    cam = example("grad_cam")
    paddle.disable_static()
    try:
        network = cam.load_network()
    except OSError as error:
        pytest.skip(f"needs the Hugging Face hub: {error}")
    (suit, chance, _), (bow_tie, _, heat) = cam.grad_cam(network, cam.load_photo(), 2)
    assert (suit, bow_tie) == (834, 457)
    assert chance == pytest.approx(0.258, abs=0.005)  # from PyTorch, as is the peak
    assert heat[7, 4] == heat.max() == pytest.approx(0.613, abs=0.01)
