"""Programs that must give the same results in irgrad and in Paddle, which runs this as a script.

Each takes the module and a folder. Paddle runs first, so it is the one that writes any weights.
"""

import pickle
import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import sample_files as files
from PIL import Image


def shared_weights(paddle, network, path):
    """Paddle's own, with the batch norms moved off their defaults."""
    if not path.exists():
        rng = np.random.default_rng(0)
        for x in network.parameters():
            if len(x.shape) == 1:
                x.set_value(rng.uniform(0.5, 1, x.shape).astype("float32"))
        paddle.save(network.state_dict(), str(path))
    assert network.set_state_dict(paddle.load(str(path))) == ([], [])
    return network


def network(name, shape, paddle, folder, **options):
    built = getattr(paddle.vision.models, name)(**options)
    shared_weights(paddle, built, path := folder / name).eval()
    if paddle.__name__ == "irgrad":
        path.unlink()
    output = built(paddle.to_tensor(files.pixels(*shape).astype("float32") / 255)).numpy()
    counts = paddle.summary(built, shape).values()
    return [output / abs(output).max(), np.array(list(built.state_dict())), *map(int, counts)]


def fit(paddle, folder):
    T = paddle.vision.transforms
    digits = paddle.vision.datasets.MNIST(
        *files.write_mnist(folder), transform=T.Normalize([127.5], [127.5])
    )
    model = paddle.Model(shared_weights(paddle, paddle.vision.LeNet(), folder / "start"))
    schedule = paddle.optimizer.lr.StepDecay(0.002, 3)
    optimizer = paddle.optimizer.Momentum(schedule, parameters=model.parameters())
    model.prepare(optimizer, paddle.nn.CrossEntropyLoss(), paddle.metric.Accuracy(topk=(1, 3)))
    model.fit(digits, digits, 25, epochs=2, accumulate_grad_batches=3, verbose=0)
    results = model.evaluate(digits, 25, verbose=0)
    (scores,) = model.predict(digits, 25, stack_outputs=True, verbose=0)
    return [np.array(list(results)), *results.values(), scores]


def data_sets(paddle, folder):
    cifar, films, pairs = (
        write(folder) for write in (files.write_cifar, files.write_movielens, files.write_wmt14)
    )
    samples = [
        paddle.vision.datasets.MNIST(*files.write_mnist(folder), backend="cv2")[7],
        paddle.vision.datasets.Cifar10(cifar)[2],
        paddle.vision.datasets.Cifar100(cifar, backend="cv2")[0],
        *paddle.text.WMT14(pairs, dict_size=5),
        # Paddle numbers the words and the categories in an order that differs between runs.
        *((*x[:5], x[7]) for x in paddle.text.Movielens(films, "test", 0.3, rand_seed=4)),
    ]
    return [field for sample in samples for field in sample]


def orders(paddle, folder):
    np.random.seed(0)
    random.seed(0)
    samplers = [
        paddle.io.RandomSampler(range(9)),
        paddle.io.RandomSampler(range(9), True, 20),
        paddle.io.WeightedRandomSampler(np.arange(9.0), 5, False),
        paddle.reader.shuffle(lambda: range(9), 4)(),
    ]
    shares = paddle.io.DistributedBatchSampler(range(11), 2, 3, 2, shuffle=True)
    return [*map(list, samplers), *(np.concatenate(list(shares)) for _ in range(2))]


def transforms(paddle, folder):
    T, pixels = paddle.vision.transforms, files.pixels(20, 31, 3)
    of_images = [
        T.Resize(12),
        T.Resize((40, 9), "lanczos"),
        T.CenterCrop(24),
        T.Pad((1, 2), (3, 4, 5)),
        T.Pad(3, padding_mode="symmetric"),
        T.Grayscale(),
        T.RandomCrop(16, padding=2),
        T.RandomCrop(26, pad_if_needed=True),
        T.RandomResizedCrop(8),
        T.RandomHorizontalFlip(),
        T.RandomRotation(40, "bilinear", True, fill=9),
        T.ColorJitter(0.4, 0.4, 0.4, 0.2),
        T.Compose([T.Transpose(), T.Normalize(127, 64)]),
        T.Compose([T.ToTensor(), T.Normalize([0.1, 0.2, 0.3], [1.0, 2.0, 3.0])]),
        *(
            T.Compose([T.ToTensor(), T.Resize((13, 47), method)])
            for method in ("nearest", "bilinear", "bicubic")
        ),
    ]
    np.random.seed(0)
    random.seed(0)
    return [np.array(transform(Image.fromarray(pixels))) for transform in of_images * 2]


def metrics(paddle, folder):
    rng = np.random.default_rng(0)
    scores, labels = rng.random((200, 2), "float32"), rng.integers(2, size=(200, 1))
    auc, precision, recall = (
        paddle.metric.Auc("ROC", 15),
        paddle.metric.Precision(),
        paddle.metric.Recall(),
    )
    auc.update(scores, labels)
    precision.update(scores[:, :1], labels)
    recall.update(scores[:, :1], labels)
    return [float(each.accumulate()) for each in (auc, precision, recall)]


CASES = {
    "lenet": partial(network, "LeNet", (2, 1, 28, 28)),
    "resnet": partial(network, "resnet18", (1, 3, 40, 40), num_classes=0, with_pool=False),
    "resnext": partial(network, "resnext50_32x4d", (1, 3, 32, 32), num_classes=7),
    "mobilenet": partial(network, "mobilenet_v2", (1, 3, 64, 64), scale=0.35, num_classes=7),
    **{case.__name__: case for case in (fit, data_sets, orders, transforms, metrics)},
}

if __name__ == "__main__":
    import paddle

    folder = Path(sys.argv[1])
    results = {name: list(map(np.asarray, case(paddle, folder))) for name, case in CASES.items()}
    (folder / "results").write_bytes(pickle.dumps(results))
