"""Learns to draw digits with a Wasserstein GAN and a gradient penalty.

The penalty is a function of the critic's gradient, so training differentiates the critic twice.
"""

import numpy as np
from digits import load_digits
from pictures import picture
from tqdm import tqdm

import irgrad as paddle
from irgrad import Tensor, nn, static

BATCH, NOISE, PENALTY, RATE, CRITIC_STEPS = 50, 24, 10, 1e-3, 3


def build_networks() -> tuple[nn.Layer, nn.Layer]:
    generator = nn.Sequential(
        nn.Linear(NOISE, 128),
        nn.BatchNorm1D(128),
        nn.ReLU(),
        nn.Linear(128, 256),
        nn.BatchNorm1D(256),
        nn.ReLU(),
        nn.Linear(256, 28 * 28),
        nn.Sigmoid(),
    )
    critic = nn.Sequential(
        nn.Conv2D(1, 16, 4, stride=2, padding=1),
        nn.LeakyReLU(0.2),
        nn.Conv2D(16, 32, 4, stride=2, padding=1),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 64),
        nn.LeakyReLU(0.2),
        nn.Linear(64, 1),
    )
    return generator, critic


def train(images: np.ndarray, steps: int = 1200) -> tuple[np.ndarray, float]:
    """Gives new images, and the last mean length of the critic's gradient, which is held near 1."""
    generator, critic = build_networks()
    optimizers = [paddle.optimizer.Adam(RATE, 0.5, 0.9) for _ in range(2)]

    def draw() -> Tensor:
        return generator(paddle.randn([BATCH, NOISE])).reshape([BATCH, 1, 28, 28])

    with static.program_guard(judging := static.Program()):
        real, fake = static.data("real", [BATCH, 1, 28, 28]), draw().detach()
        between = real + paddle.rand([BATCH, 1, 1, 1]) * (fake - real)
        between.stop_gradient = False
        (slope,) = static.gradients(critic(between), between)
        length = slope.flatten(1).norm(axis=1)
        distance = critic(real).mean() - critic(fake).mean()
        loss = PENALTY * (length - 1).square().mean() - distance
        optimizers[0].minimize(loss, parameters=critic.parameters())
    with static.program_guard(drawing := static.Program()):
        drawn = draw()
        optimizers[1].minimize(-critic(drawn).mean(), parameters=generator.parameters())

    executor, rng = static.Executor(), np.random.default_rng(0)
    executor.run(static.default_startup_program())
    for step in (progress := tqdm(range(steps), "training", unit="step")):
        for optimizer in optimizers:
            optimizer.set_lr(RATE * (1 - step / steps))
        for batch in rng.integers(0, len(images), (CRITIC_STEPS, BATCH)):
            gap, lengths = executor.run(judging, {"real": images[batch]}, [distance, length])
        executor.run(drawing)
        progress.set_postfix(distance=f"{gap:.2f}", refresh=False)
    (samples,) = executor.run(drawing.clone(for_test=True), fetch_list=[drawn])
    return samples, float(lengths.mean())


def distance_to_nearest(samples: np.ndarray, images: np.ndarray) -> float:
    """The mean distance from a sample to the closest of `images`."""
    return float(np.mean([np.sqrt(((images - x) ** 2).sum((1, 2, 3)).min()) for x in samples]))


def main() -> None:
    paddle.enable_static()
    paddle.seed(0)
    images, _ = load_digits(np.random.default_rng(0))
    unseen, seen = images[:BATCH], images[BATCH:]
    samples, length = train(seen)
    print(f"mean length of the critic's gradient: {length:.2f}")
    for name, batch in ("a drawn digit", samples), ("an unseen real one", unseen):
        print(f"distance from {name} to the training set: {distance_to_nearest(batch, seen):.2f}")
    with picture("wgan_gp", 5, 10, (8, 4)) as axes:
        for each, sample in zip(axes.flat, samples, strict=True):
            each.imshow(sample[0], cmap="gray_r")
            each.axis("off")


if __name__ == "__main__":
    main()
