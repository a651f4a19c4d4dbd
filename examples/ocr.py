"""Learns to read strings of handwritten digits, eagerly or, with `--static`, as a program.

Convolutions turn the picture into a row of features, a two-way GRU reads along that row, and a
decoder attends to it for one digit after another. Both modes train the same `Reader`.
"""

import argparse
import time
from collections.abc import Callable, Iterable

import numpy as np
from digits import load_digits
from tqdm import tqdm

import irgrad as paddle
from irgrad import Tensor, nn, static

F = nn.functional
END, TOKENS, SHORTEST, LONGEST = 10, 11, 2, 5
"""`END` follows the digits. It also pads a string, and is the decoder's first input."""
SIDE, MAX_SHIFT, PICTURE_WIDTH = 28, 2, 144
BATCH, HELD_OUT, WIDTH, STEPS, RATE = 32, 1000, 64, 2000, 5e-3

Batch = tuple[np.ndarray, np.ndarray]
"""Pictures, and the tokens that they show."""


def write_strings(
    images: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator
) -> Batch:
    """Puts random digits side by side, at uneven heights and distances."""
    pictures = np.zeros((count, 1, SIDE, PICTURE_WIDTH), "float32")
    texts = np.full((count, LONGEST + 1), END)
    for picture, text in zip(pictures, texts, strict=True):
        picks = rng.integers(len(images), size=rng.integers(SHORTEST, LONGEST + 1))
        text[: len(picks)] = labels[picks]
        lefts = np.cumsum([0, *rng.integers(20, SIDE, len(picks) - 1)])
        lefts += rng.integers(PICTURE_WIDTH - SIDE - lefts[-1] + 1)
        for image, left in zip(images[picks], lefts, strict=True):
            raised = np.roll(image, rng.integers(-MAX_SHIFT, MAX_SHIFT + 1), 1)
            picture[..., left : left + SIDE] += raised
    return pictures.clip(0, 1), texts


def block(before: int, after: int) -> nn.Layer:
    convolution = nn.Conv2D(before, after, 3, padding=1, bias_attr=False)
    return nn.Sequential(convolution, nn.MaxPool2D(2), nn.BatchNorm2D(after), nn.ReLU())


class Reader(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.eyes = nn.Sequential(block(1, 16), block(16, 32), block(32, 64))
        self.encoder = nn.GRU(64 * (SIDE // 8), WIDTH, direction="bidirectional")
        self.embed, self.cell = nn.Embedding(TOKENS, 16), nn.GRUCell(16 + 2 * WIDTH, WIDTH)
        self.key, self.query = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.match, self.score = nn.Linear(WIDTH, 1, bias_attr=False), nn.Linear(3 * WIDTH, TOKENS)

    def forward(self, pictures: Tensor, texts: Tensor | None = None) -> Tensor:
        """Scores each token, after the right ones so far if given, and else after its own."""
        columns = self.eyes(pictures).transpose([0, 3, 1, 2]).flatten(2)
        memory, last = self.encoder(columns)
        keys, state, scores = self.key(memory), last[1], []
        token = paddle.full_like(state[:, 0], END, "int64")
        for step in range(LONGEST + 1):
            focus = F.softmax(self.match(paddle.tanh(keys + self.query(state).unsqueeze(1))), 1)
            seen = (focus * memory).sum(1)
            _, state = self.cell(paddle.concat([self.embed(token), seen], 1), state)
            scores.append(self.score(paddle.concat([state, seen], 1)))
            token = scores[-1].argmax(1) if texts is None else texts[:, step]
        return paddle.stack(scores, 1)


def eager_step(reader: Reader, optimizer: paddle.optimizer.Optimizer) -> Callable[..., float]:
    def step(pictures: np.ndarray, texts: np.ndarray) -> float:
        wanted = paddle.to_tensor(texts)
        loss = F.cross_entropy(reader(paddle.to_tensor(pictures), wanted), wanted)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    return step


def static_step(reader: Reader, optimizer: paddle.optimizer.Optimizer) -> Callable[..., float]:
    shown = static.data("pictures", [BATCH, 1, SIDE, PICTURE_WIDTH])
    wanted = static.data("texts", [BATCH, LONGEST + 1], "int64")
    loss = F.cross_entropy(reader(shown, wanted), wanted)
    optimizer.minimize(loss)
    executor = static.Executor()
    executor.run(static.default_startup_program())

    def step(pictures: np.ndarray, texts: np.ndarray) -> float:
        return executor.run(None, {"pictures": pictures, "texts": texts}, [loss])[0].item()

    return step


def train(batches: Iterable[Batch], steps: int) -> tuple[dict[str, np.ndarray], list[float]]:
    """Trains a new reader in the current mode. It gives the weights and each step's loss."""
    paddle.seed(0)
    reader, schedule = Reader(), paddle.optimizer.lr.CosineAnnealingDecay(RATE, steps)
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.Adam(schedule, parameters=reader.parameters(), grad_clip=clip)
    is_eager, losses = paddle.in_dynamic_mode(), []
    step = (eager_step if is_eager else static_step)(reader, optimizer)
    for batch in (progress := tqdm(batches, "training", steps, unit="step")):
        losses.append(step(*batch))
        schedule.step()
        progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    find = static.global_scope().find_var
    state = reader.state_dict().items()
    return {key: np.array(x if is_eager else find(x.name)) for key, x in state}, losses


def read(weights: dict[str, np.ndarray], pictures: np.ndarray) -> np.ndarray:
    reader = Reader().eval()
    reader.set_state_dict(weights)
    with paddle.no_grad():
        batches = map(paddle.to_tensor, np.split(pictures, range(BATCH, len(pictures), BATCH)))
        return np.concatenate([reader(batch).argmax(2).numpy() for batch in batches])


def spell(strings: np.ndarray) -> np.ndarray:
    """The digits before the first `END` of each."""
    return np.array(["".join(map(str, x[(x == END).cumsum() == 0])) for x in strings])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--static", action="store_true", help="train as a static program")
    if parser.parse_args().static:
        paddle.enable_static()
    images, labels = load_digits(rng := np.random.default_rng(0))
    batches = (
        write_strings(images[HELD_OUT:], labels[HELD_OUT:], BATCH, rng) for _ in range(STEPS)
    )
    start = time.perf_counter()
    weights, _ = train(batches, STEPS)
    print(f"{STEPS:,} steps of {BATCH} strings took {time.perf_counter() - start:.0f} s")

    paddle.disable_static()
    pictures, texts = write_strings(images[:HELD_OUT], labels[:HELD_OUT], HELD_OUT, rng)
    wanted, got = spell(texts), spell(read(weights, pictures))
    for right, guess in zip(wanted[:3], got[:3], strict=True):
        print(f"{right:>{LONGEST}} is read as {guess}")
    print(f"wholly right, of {HELD_OUT:,} strings of unseen digits: {np.mean(got == wanted):.1%}")


if __name__ == "__main__":
    main()
