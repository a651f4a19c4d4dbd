"""Learns to reverse strings of digits, with a recurrent encoder and a decoder that attends to it.

Training shows the decoder the right digits so far. Decoding shows it its own, in a `while_loop`
that runs until every string of the batch has ended.
"""

import numpy as np
from tqdm import tqdm

import irgrad as paddle
from irgrad import Tensor, nn, static

F = nn.functional
END, TOKENS, SHORTEST, LONGEST = 10, 11, 3, 10
"""`END` follows the digits. It also pads a string, and is the decoder's first input."""
BATCH, HELD_OUT, WIDTH, RATE = 32, 1000, 32, 1e-2


def sample(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Random strings and their reversals, each with at least one `END`."""
    sources, targets = np.full((2, count, LONGEST + 1), END)
    for row, length in enumerate(rng.integers(SHORTEST, LONGEST + 1, count)):
        digits = rng.integers(10, size=length)
        sources[row, :length], targets[row, :length] = digits, digits[::-1]
    return sources, targets


class Decoder(nn.RNNCellBase):
    """One step: reads the last token, looks at the encoded source, and scores the next token."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.cell = nn.Embedding(TOKENS, WIDTH), nn.GRUCell(WIDTH, 2 * WIDTH)
        self.score = nn.Linear(4 * WIDTH, TOKENS)

    def forward(
        self, token: Tensor, state: Tensor, memory: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        _, state = self.cell(self.embed(token), state)
        match = (memory * state.unsqueeze(1)).sum(2)
        weights = F.softmax(paddle.where(visible, match, -1e9))
        context = (memory * weights.unsqueeze(2)).sum(1)
        return self.score(paddle.concat([state, context], 1)), state


def decode(decoder: Decoder, start: Tensor, state: Tensor, **encoded: Tensor) -> Tensor:
    """Takes the likeliest token at each step. A string that has ended is padded."""
    tokens = paddle.tensor.create_array("int64")

    def is_unfinished(step: Tensor, token: Tensor, state: Tensor, ended: Tensor) -> Tensor:
        return (step <= LONGEST) & ~ended.all()

    def extend(step: Tensor, token: Tensor, state: Tensor, ended: Tensor) -> list[Tensor]:
        logits, state = decoder(token, state, **encoded)
        token = paddle.where(ended, END, logits.argmax(1))
        paddle.tensor.array_write(token, step, tokens)
        return [step + 1, token, state, token == END]

    first = [paddle.zeros([], "int64"), start, state, paddle.zeros_like(start, "bool")]
    static.nn.while_loop(is_unfinished, extend, first)
    return paddle.stack(tokens, 1)


def translate(sources: np.ndarray, rng: np.random.Generator, steps: int = 800) -> np.ndarray:
    """Trains a model on new strings at each step, and gives its reversals of `sources`."""
    source, target = (static.data(name, [None, None], "int64") for name in ("source", "target"))
    visible = source != END
    lengths = visible.astype("int64").sum(1)
    encoder, decoder = nn.GRU(WIDTH, WIDTH, direction="bidirectional"), Decoder()
    memory, last = encoder(nn.Embedding(TOKENS, WIDTH)(source), sequence_length=lengths)
    state, start = paddle.concat([last[0], last[1]], 1), paddle.full_like(lengths, END)

    decoded = decode(decoder, start, state, memory=memory, visible=visible)
    inference = static.normalize_program(static.default_main_program(), [source], [decoded])

    shown = paddle.concat([start.unsqueeze(1), target[:, :-1]], 1)
    logits, _ = nn.RNN(decoder)(shown, state, memory=memory, visible=visible)
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(RATE, steps)
    optimizer = paddle.optimizer.Adam(schedule, grad_clip=nn.ClipGradByGlobalNorm(1.0))
    optimizer.minimize(F.cross_entropy(logits, target))

    executor = static.Executor()
    executor.run(static.default_startup_program())
    for _ in tqdm(range(steps), "training", unit="step"):
        executor.run(feed=dict(zip(("source", "target"), sample(rng, BATCH), strict=True)))
        schedule.step()
    (tokens,) = executor.run(inference, {"source": sources}, [decoded])
    return tokens


def spell(strings: np.ndarray) -> np.ndarray:
    return np.array(["".join(map(str, tokens[tokens != END])) for tokens in strings])


def main() -> None:
    paddle.enable_static()
    paddle.seed(0)
    rng = np.random.default_rng(0)
    sources, targets = sample(rng, HELD_OUT)
    given, wanted, decoded = map(spell, (sources, targets, translate(sources, rng)))
    for before, after in zip(given[:3], decoded[:3], strict=True):
        print(f"{before:>{LONGEST}} -> {after}")
    print(
        f"wholly right, of {HELD_OUT:,} fresh strings: {np.mean(decoded == wanted):.1%} "
        f"(copying the input: {np.mean(given == wanted):.1%})"
    )


if __name__ == "__main__":
    main()
