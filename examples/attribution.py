"""Shows what the digits model looks at, by Grad-CAM and by integrated gradients."""

import numpy as np
from digits import HELD_OUT, build_network, fit, load_digits
from pictures import picture

import irgrad as paddle
from irgrad import Tensor, nn, static

F = nn.functional
LAST_FEATURES = 5
"""The layers up to here give the last convolution's feature maps."""


def score_of(logits: Tensor, label: Tensor) -> Tensor:
    return (logits * F.one_hot(label, 10)).sum(1)


def grad_cam(network: nn.Sequential, image: Tensor, label: Tensor) -> Tensor:
    """Weighs each feature map by its mean effect on the label's score."""
    features = network[:LAST_FEATURES](image)
    (slope,) = static.gradients(score_of(network[LAST_FEATURES:](features), label), features)
    return F.relu((slope.mean([2, 3], keepdim=True) * features).sum(1))


def integrated_gradients(
    network: nn.Sequential, image: Tensor, label: Tensor, steps: int = 64
) -> tuple[Tensor, Tensor]:
    """Adds up the gradients on the way from a blank image.

    It also gives the rise in the score, which the shares of the pixels must add up to.
    """

    def add_slope(total: Tensor, brightness: Tensor) -> tuple[Tensor, None]:
        point = image * brightness
        point.stop_gradient = False
        return total + static.gradients(score_of(network(point), label), point)[0], None

    midpoints = (paddle.arange(steps, dtype="float32") + 0.5) / steps
    total, _ = static.nn.scan(add_slope, paddle.zeros_like(image), midpoints)
    rise = score_of(network(image) - network(paddle.zeros_like(image)), label)
    return (image * total / steps).squeeze(1), rise


def explain(epochs: int = 4) -> list[np.ndarray]:
    """One unseen image of each digit, its heat map, its pixels' shares and its score's rise."""
    rng = np.random.default_rng(0)
    images, labels = load_digits(rng)
    network = build_network()
    fit(network, images[HELD_OUT:], labels[HELD_OUT:], epochs, rng)

    with static.program_guard(program := static.Program()):
        inputs = static.data("image", [None, 1, 28, 28]), static.data("label", [None], "int64")
        fetches = [grad_cam(network, *inputs), *integrated_gradients(network, *inputs)]
    digits, first = np.unique(labels[:HELD_OUT], return_index=True)
    results = static.Executor().run(program, {"image": images[first], "label": digits}, fetches)
    return [images[first, 0], *results]


def main() -> None:
    paddle.enable_static()
    paddle.seed(0)
    images, heat, shares, rise = explain()
    error = abs(shares.sum((1, 2)) / rise - 1).max()
    print(f"the pixels' shares add up to the rise in the score to within {error:.2%}")

    with picture("attribution", 3, 10, (11, 3.6)) as axes:
        for (plain, cam, pixels), image, warmth, share in zip(
            axes.T, images, heat, shares, strict=True
        ):
            plain.imshow(image, cmap="gray_r")
            cam.imshow(image, cmap="gray")
            # Each of the 10 x 10 features is centred on two pixels, from the fifth on.
            cam.imshow(warmth, "inferno", alpha=0.7, extent=(3.5, 23.5, 23.5, 3.5))
            cam.set(xlim=plain.get_xlim(), ylim=plain.get_ylim())
            pixels.imshow(share, "RdBu_r", vmin=-abs(share).max(), vmax=abs(share).max())
        for row, title in zip(axes, ("image", "Grad-CAM", "integrated\ngradients"), strict=True):
            row[0].set_ylabel(title)
            for each in row:
                each.set(xticks=[], yticks=[])


if __name__ == "__main__":
    main()
