"""The standard data sets, their downloads, and damaged files. The only server is a local one."""

import hashlib
import pickle
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import sample_files as files
from PIL import Image

import irgrad as paddle
from irgrad.frontend.downloads import Download, DownloadError
from irgrad.io.files import DataFileError
from irgrad.text import WMT14, Movielens
from irgrad.vision import datasets, transforms
from irgrad.vision.models import pretrained


def test_mnist(tmp_path):
    paths, expected = files.write_mnist(tmp_path), files.pixels(100, 28, 28)[13]
    image, label = datasets.MNIST(*paths)[13]
    assert image.mode == "L" and np.array_equal(image, expected) and label.tolist() == [3]
    image, _ = datasets.FashionMNIST(*paths, backend="cv2")[13]
    np.testing.assert_array_equal(image, expected.astype("float32"), strict=True)
    digits = datasets.MNIST(*paths, transform=transforms.ToTensor())
    images, labels = next(iter(paddle.io.DataLoader(digits, batch_size=20)))
    assert labels.shape == [20, 1] and len(digits) == 100
    np.testing.assert_allclose(images.numpy()[13, 0], expected / 255, rtol=1e-6)


def test_cifar(tmp_path):
    path = files.write_cifar(tmp_path)
    expected = files.pixels(5, 3, 32, 32).transpose(0, 2, 3, 1)
    images, labels = zip(*datasets.Cifar10(path), *datasets.Cifar10(path, "test"), strict=True)
    assert np.array_equal(images, expected) and np.array_equal(labels, [1, 2, 3, 4, 9])
    ((image, label),) = datasets.Cifar100(path, backend="cv2")
    assert np.array_equal(image, expected[0]) and label == 77
    assert [each.name for each in tmp_path.iterdir()] == ["cifar.tar.gz"]


def test_a_pickle_in_an_archive_runs_no_code(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    path = files.write_tar(tmp_path / "a.tgz", {"data_batch_1": pickle.dumps({"data": Touching()})})
    with pytest.raises(DataFileError, match="a.tgz .* only arrays and plain data"):
        datasets.Cifar10(path)
    assert not (tmp_path / "touched").exists()


def test_movielens(tmp_path):
    path = files.write_movielens(tmp_path)
    train, test = (Movielens(path, mode, test_ratio=0.3) for mode in ("train", "test"))
    assert len(test) == (np.random.RandomState(0).random(30) < 0.3).sum() == 30 - len(train)
    assert list(train.movie_title_dict) == ["rain", "rain,", "the", "été"]
    assert [x.tolist() for x in train[0]] == [[1], [1], [2], [7], [5], [1, 0], [3, 0], [-3]]


def test_wmt14(tmp_path):
    pairs = WMT14(files.write_wmt14(tmp_path), dict_size=5)
    assert [[x.tolist() for x in sample] for sample in pairs] == [
        [[0, 3, 4, 1], [0, 3, 2], [3, 2, 1]],
        [[0, 3, 2, 1], [0, 3, 4], [3, 4, 1]],
    ]
    assert pairs.get_dict()[0]["cat"] == 4 and pairs.get_dict(reverse=True)[1][4] == "thé"
    with pytest.raises(DataFileError, match="no file test/test"):
        WMT14(pairs.data_file, "test", 5)


def flipped(data):
    return data[:-7] + bytes([data[-7] ^ 1]) + data[-6:]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda _: b"", flipped])
@pytest.mark.parametrize(
    ("write", "read"),
    [
        (lambda to: files.write_mnist(to)[0], lambda path: datasets.MNIST(path, path)),
        (files.write_cifar, datasets.Cifar10),
        (files.write_movielens, Movielens),
        (files.write_wmt14, partial(WMT14, dict_size=5)),
    ],
)
def test_a_damaged_file_is_named(tmp_path, write, read, damage):
    path = Path(write(tmp_path))
    if damage is flipped and read is Movielens:
        path.write_bytes(path.read_bytes().replace(b"users.dat", b"other.dat"))
    else:
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataFileError, match=f"{path.name} is damaged"):
        read(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        read(tmp_path / "absent")


def test_labels_must_be_those_of_the_images(tmp_path):
    images, labels = files.write_mnist(tmp_path)
    with pytest.raises(DataFileError, match="labels.gz is damaged, or is not a file of images"):
        datasets.MNIST(labels, images)
    Path(labels).write_bytes(files.idx(files.pixels(99)))
    with pytest.raises(DataFileError, match="99 labels for 100 images"):
        datasets.MNIST(images, labels)


def test_folders(tmp_path):
    for at, name in enumerate(["dog/deep/b.PNG", "dog/a.png", "cat/c.bmp"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 1), at).save(tmp_path / name)
    (tmp_path / "cat/notes.txt").write_text("purrs")
    labelled = datasets.DatasetFolder(tmp_path, transform=lambda image: image.getpixel((0, 0)))
    assert list(labelled) == [((2, 2, 2), 0), ((1, 1, 1), 1), ((0, 0, 0), 1)]
    assert labelled.classes == ["cat", "dog"] and labelled.targets == [0, 1, 1]
    texts = datasets.ImageFolder(tmp_path, len, is_valid_file=lambda path: "notes" in path)
    assert list(texts) == [[len(f"{tmp_path}/cat/notes.txt")]]
    with pytest.raises(DataFileError, match="notes.txt is damaged, or is not an image"):
        datasets.ImageFolder(tmp_path, extensions=[".txt"])[0]
    with pytest.raises(RuntimeError, match="finds no file in .* that ends in .gif"):
        datasets.DatasetFolder(tmp_path, extensions=[".gif"])


def test_the_array_backend(tmp_path):
    Image.new("RGB", (1, 1), (1, 2, 3)).save(tmp_path / "a.png")
    paddle.vision.set_image_backend("cv2")
    try:
        assert datasets.ImageFolder(tmp_path)[0][0].tolist() == [[[1, 2, 3]]]
        assert paddle.vision.image_load(tmp_path / "a.png").tolist() == [[[3, 2, 1]]]
    finally:
        paddle.vision.set_image_backend("pil")


def test_without_pillow_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[vision\]'"):
        datasets.MNIST(*files.write_mnist(tmp_path))
    prepare = transforms.Compose([transforms.Resize(14), transforms.ToTensor()])
    digits = datasets.MNIST(*files.write_mnist(tmp_path), transform=prepare, backend="cv2")
    assert digits[0][0].shape == [1, 14, 14]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serves `tmp_path`, and gives the `Download` of a file in it."""
    monkeypatch.setenv("IRGRAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield lambda path: Download(
            f"http://127.0.0.1:{server.server_port}/{Path(path).name}",
            hashlib.md5(Path(path).read_bytes()).hexdigest(),
        )
        server.shutdown()


def test_a_download_is_cached_and_fetched_again_if_damaged(tmp_path, served, monkeypatch):
    source = served(original := Path(files.write_cifar(tmp_path)))
    monkeypatch.setattr(datasets.Cifar10, "SOURCE", source)
    with pytest.raises(FileNotFoundError, match="download=True"):
        datasets.Cifar10(download=False)
    assert len(datasets.Cifar10()) == 4
    source.path.write_bytes(b"damaged")
    assert len(datasets.Cifar10()) == 4
    original.unlink()
    assert len(datasets.Cifar10()) == len(datasets.Cifar10(download=False)) == 4


def test_a_failed_download_leaves_nothing(tmp_path, served):
    source = served(original := Path(files.write_cifar(tmp_path)))
    original.write_bytes(original.read_bytes()[:-1])
    with pytest.raises(DownloadError, match=f"should have {source.md5}"):
        source.fetch()
    original.unlink()
    with pytest.raises(DownloadError, match="404.*save it as"):
        source.fetch()
    assert not list(source.path.parent.iterdir())


def test_pretrained_weights_fill_all_but_a_new_last_layer(tmp_path, served, monkeypatch):
    trained = paddle.vision.LeNet()
    paddle.save(trained.state_dict(), tmp_path / "lenet.pdparams")
    source = served(tmp_path / "lenet.pdparams")
    monkeypatch.setattr(pretrained, "HOST", source.url.rpartition("/")[0])
    monkeypatch.setattr(pretrained, "SUMS", {"lenet": source.md5})
    with pytest.warns(UserWarning, match=r"\['fc.2.weight', 'fc.2.bias'\]"):
        tuned = pretrained.with_weights(paddle.vision.LeNet(3), "lenet")
    assert np.array_equal(tuned.fc[1].weight, trained.fc[1].weight)
    with pytest.raises(ValueError, match="no pretrained weights for mobilenet_v2_x0.25"):
        paddle.vision.mobilenet_v2(True, 0.25)
