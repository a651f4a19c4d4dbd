"""Transforms of Pillow's images, of arrays and of tensors."""

import random

import numpy as np
import pytest
from PIL import Image
from sample_files import pixels

import irgrad as paddle
from irgrad.vision import transforms as T

X = pixels(6, 8, 3)
KINDS = {
    "pillow": (Image.fromarray, np.asarray),
    "array": (np.copy, np.asarray),
    "tensor": (
        lambda x: paddle.to_tensor(x.transpose(2, 0, 1)),
        lambda y: y.numpy().transpose(1, 2, 0),
    ),
}


@pytest.fixture(params=KINDS)
def apply(request):
    """Applies a transform to an array as one kind of image, which must stay as it is."""
    make, read = KINDS[request.param]

    def run(transform, x=X):
        result = transform(image := make(x))
        assert type(result) is type(image) and np.array_equal(read(image), x)
        return read(result)

    return run


def framed(colour):
    frame = np.full((12, 12, 3), colour, np.uint8)
    frame[2:8, 1:9] = X
    return frame


def erased():
    x = X.copy()
    x[1:3, 2:5] = 9
    return x


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.RandomHorizontalFlip(1), X[:, ::-1]),
        (T.RandomVerticalFlip(1), X[::-1]),
        (T.RandomHorizontalFlip(0), X),
        (T.CenterCrop((2, 4)), X[2:4, 2:6]),
        (T.CenterCrop(8), np.pad(X, [(1, 1), (0, 0), (0, 0)])),
        (lambda x: T.crop(x, -9, 20, 2, 2), np.zeros((2, 2, 3))),
        (T.Pad((1, 2, 3, 4), 7), framed(7)),
        (T.Pad((1, 2, 3, 4), (1, 2, 3)), framed((1, 2, 3))),
        (T.Pad((1, 2), padding_mode="reflect"), np.pad(X, [(2, 2), (1, 1), (0, 0)], "reflect")),
        (T.Resize(12, "nearest"), X.repeat(2, 0).repeat(2, 1)),
        (T.RandomRotation((90, 90), expand=True), np.rot90(X)),
        (lambda x: T.erase(x, 1, 2, 2, 3, 9), erased()),
        (T.RandomResizedCrop((6, 6), scale=(9, 9), ratio=(1, 1)), X[:, 1:7]),
        (T.ColorJitter(), X),
    ],
)
def test_pixels_are_moved(apply, transform, expected):
    np.testing.assert_array_equal(apply(transform), expected)


GREY = (X @ [0.299, 0.587, 0.114])[..., None]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.Grayscale(3), GREY.repeat(3, 2)),
        (T.BrightnessTransform((0.5, 0.5)), X / 2),
        (T.SaturationTransform((0.5, 0.5)), (X + GREY) / 2),
        (T.ColorJitter(contrast=(0.5, 0.5)), (X + GREY.mean()) / 2),
    ],
)
def test_colours_are_changed_to_within_rounding(apply, transform, expected):
    np.testing.assert_allclose(apply(transform), expected, atol=1)


def test_a_third_of_the_wheel_turns_red_into_green(apply):
    red = np.array([[[255, 0, 0]]], np.uint8)
    assert apply(T.HueTransform((1 / 3, 1 / 3)), red).tolist() == [[[0, 255, 0]]]


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_halving_a_ramp_gives_the_means_of_its_pairs(apply, method):
    ramp = np.broadcast_to(np.arange(0, 160, 10, dtype=np.uint8)[:, None], (4, 16, 3))
    halved = apply(T.Resize((2, 8), method), ramp)
    assert halved.shape == (2, 8, 3) and halved[1, 2:-2, 0].tolist() == [45, 65, 85, 105]


def test_random_crops_reach_every_place_and_no_other(apply):
    random.seed(0)
    grid = np.dstack([*np.indices((3, 4), np.uint8), np.ones((3, 4), np.uint8)])
    corners = {tuple(apply(T.RandomCrop(2), grid)[0, 0, :2]) for _ in range(60)}
    assert corners == set(np.ndindex(2, 3))
    assert apply(T.RandomCrop((7, 3), pad_if_needed=True)).shape == (7, 3, 3)
    assert apply(T.RandomCrop((8, 10), padding=1))[..., 0].sum() == X[..., 0].sum()


@pytest.mark.parametrize("value", [(1, 2, 3), "random"])
def test_erasing_takes_a_rectangle_of_the_asked_area_and_shape(apply, value):
    blank = np.zeros((16, 16, 3), np.uint8)
    result = apply(T.RandomErasing(1, (1 / 16, 1 / 16), (4, 4), value), blank)
    rows, columns = map(set, result.any(2).nonzero())
    assert (len(rows), len(columns)) == (8, 2)
    assert value == "random" or result.sum((0, 1)).tolist() == [16, 32, 48]


def test_erasing_in_place():
    for image in np.ones((2, 2)), paddle.ones([1, 2, 2]):
        assert T.erase(image, 0, 1, 1, 1, 5, inplace=True) is image and image.sum() == 8


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "F"])
def test_an_image_keeps_its_mode_and_its_palette(mode):
    image = Image.fromarray(X).convert(mode)
    flipped = T.hflip(image)
    assert flipped.mode == mode
    assert np.array_equal(flipped.convert("RGB"), np.asarray(image.convert("RGB"))[:, ::-1])


def test_normalizing():
    mean, std = np.array([0.1, 0.2, 0.3]), np.array([1, 2, 4])
    expected = ((X / 255 - mean) / std).transpose(2, 0, 1).astype("float32")
    by_tensor = T.Compose([T.ToTensor(), T.Normalize(mean, std)])
    by_array = T.Compose([T.Normalize(255 * mean, 255 * std, "HWC", to_rgb=True), T.Transpose()])
    for got in by_tensor(Image.fromarray(X)).numpy(), by_array(X[..., ::-1]):
        np.testing.assert_allclose(got, expected, atol=1e-6, strict=True)
    assert T.Normalize([127.5], [127.5])(Image.fromarray(X[..., 0])).shape == (1, 6, 8)
    x = paddle.ones([3, 1, 1]).requires_grad_()
    T.normalize(x, mean, std).sum().backward()
    assert x.grad.numpy().ravel().tolist() == [1, 0.5, 0.25]


def test_a_subclass_transforms_each_key():
    class Shift(T.BaseTransform):
        def _get_params(self, inputs):
            return inputs[0].shape[1]

        def _apply_image(self, image):
            return T.hflip(image)

        def _apply_boxes(self, boxes):
            return self.params - boxes

    image, box, label = Shift(("image", "boxes"))((X, 3, "cat"))
    assert np.array_equal(image, X[:, ::-1]) and (box, label) == (5, "cat")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.Normalize([0, 0, 0], [1, 1, 1])(X), r"\[6, 8, 3\] in the format CHW"),
        (lambda: T.RandomCrop(7)(X), "pad_if_needed"),
        (lambda: T.hflip([[1]]), "this is a list"),
        (lambda: T.hflip(paddle.ones([1, 1, 1]).requires_grad_()), "no gradient"),
        (lambda: T.adjust_hue(T.to_tensor(X), 0.1), "before ToTensor"),
        (lambda: T.resize(X, 0), "height must be"),
        (lambda: T.resize(X, 2, "area"), "interpolation must be"),
        (lambda: T.HueTransform(0.6), "from -0.5 to 0.5"),
        (lambda: T.Resize(2, keys=["mask"]), r"no way to transform \['mask'\]"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        call()
