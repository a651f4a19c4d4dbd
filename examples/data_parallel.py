"""Trains a classifier on several processes: `mpiexec -n 2 python examples/data_parallel.py`."""

import numpy as np

import irgrad as paddle
from irgrad import distributed as dist
from irgrad import io, nn


def main() -> None:
    dist.init_parallel_env()
    points = np.random.default_rng(0).normal(size=(2048, 2)).astype("float32")
    labels = (np.hypot(*points.T) > 1.2).astype("int64")
    dataset = io.TensorDataset([paddle.to_tensor(points), paddle.to_tensor(labels)])
    sampler = io.DistributedBatchSampler(dataset, batch_size=32, shuffle=True)
    loader = io.DataLoader(dataset, batch_sampler=sampler)

    model = paddle.DataParallel(nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2)))
    optimizer = paddle.optimizer.Adam(0.02, parameters=model.parameters())
    for epoch in range(3):
        sampler.set_epoch(epoch)
        correct = paddle.zeros([], "int64")
        for x, label in loader:
            logits = model(x)
            nn.functional.cross_entropy(logits, label).backward()
            optimizer.step()
            optimizer.clear_grad()
            correct += (logits.argmax(1) == label).sum()
        dist.all_reduce(correct)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: accuracy {correct.item() / len(dataset):.3f}")


if __name__ == "__main__":
    main()
