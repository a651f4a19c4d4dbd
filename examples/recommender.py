"""Predicts how users rate films that nobody has rated yet, from the words of their titles.

Titles differ in length, so they are fed as a ragged tensor. The held-out films are scored by a
model that has been saved and loaded again.
"""

from typing import Any

import numpy as np
from tqdm import tqdm

import irgrad as paddle
from irgrad import Tensor, nn, static

USERS, FILMS, HELD_OUT, WORDS, LONGEST, TRAITS = 200, 1000, 200, 100, 6, 4
BATCH, WIDTH, RATE, NOISE = 256, 8, 0.1, 0.3


class Catalogue:
    """A film's traits come from its title's words, and each user has a taste for each trait."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.titles = [rng.integers(WORDS, size=n) for n in rng.integers(1, LONGEST + 1, FILMS)]
        meanings = rng.normal(size=(WORDS, TRAITS))
        traits = np.array([meanings[title].mean(0) for title in self.titles])
        self.stars = 3 + 0.8 * rng.normal(size=(USERS, TRAITS)) @ traits.T

    def sample(self, films: range, count: int) -> tuple[dict[str, Any], np.ndarray]:
        """A feed of random users and films, and their noisy ratings from 1 to 5."""
        users, chosen = self.rng.integers(USERS, size=count), self.rng.choice(films, count)
        titles = [self.titles[film] for film in chosen]
        ragged = paddle.create_lod_tensor(np.concatenate(titles), [list(map(len, titles))])
        ratings = self.rng.normal(self.stars[users, chosen], NOISE).clip(1, 5)
        return {"user": users, "title": ragged}, ratings.astype("float32")


def predict(user: Tensor, title: Tensor) -> Tensor:
    taste = nn.Embedding(USERS, WIDTH)(user)
    film = static.nn.sequence_pool(nn.Embedding(WORDS, WIDTH)(title), "average")
    return 3 + 2 * (taste * film).sum(1).tanh()


def train(catalogue: Catalogue, path: str, steps: int = 1000) -> None:
    """Learns from all but the held-out films, and saves the model at `path`."""
    user = static.data("user", [None], "int64")
    title = static.data("title", [None], "int64", lod_level=1)
    prediction = predict(user, title)
    loss = nn.functional.mse_loss(prediction, static.data("rating", [None]))
    paddle.optimizer.Adagrad(RATE).minimize(loss)

    executor = static.Executor()
    executor.run(static.default_startup_program())
    for _ in tqdm(range(steps), "training", unit="step"):
        feed, ratings = catalogue.sample(range(HELD_OUT, FILMS), BATCH)
        executor.run(feed={**feed, "rating": ratings})
    static.save_inference_model(path, [user, title], [prediction], executor)


def evaluate(catalogue: Catalogue, path: str) -> tuple[float, float]:
    """The root mean square errors on the held-out films, of the saved model and of the mean."""
    feed, ratings = catalogue.sample(range(HELD_OUT), 5000)
    executor = static.Executor()
    with static.scope_guard(static.Scope()):  # so that all weights come from the file
        model, _, outputs = static.load_inference_model(path, executor)
        (predictions,) = executor.run(model, feed, outputs)
    return np.sqrt(np.mean((predictions - ratings) ** 2)), ratings.std()


def main() -> None:
    paddle.enable_static()
    paddle.seed(0)
    catalogue, path = Catalogue(np.random.default_rng(0)), "build/recommender"
    train(catalogue, path)
    error, baseline = evaluate(catalogue, path)
    print(f"the model is in {path}.inference.safetensors")
    print(f"error on {HELD_OUT} unseen films: {error:.2f} stars (the mean rating: {baseline:.2f})")


if __name__ == "__main__":
    main()
