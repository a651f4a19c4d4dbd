"""A short training that irgrad and Paddle can each start, and each go on with.

    python tests/api/resumed_training.py start tests/api/saved/paddle Adam RMSProp

with Paddle 3.3.1 wrote the files in that folder.
"""

import sys
from pathlib import Path

import numpy as np

X = np.sin(np.arange(24, dtype="float32")).reshape(8, 3)
OPTIMIZERS = ["Momentum", "Adam", "AdamW", "Adamax", "Lamb", "Adagrad", "RMSProp", "Adadelta"]


class Training:
    def __init__(self, paddle, kind):
        nn, self.paddle = paddle.nn, paddle
        self.net = nn.Sequential(
            nn.Linear(3, 4, bias_attr=False), nn.BatchNorm1D(4), nn.Tanh(), nn.Linear(4, 1)
        )
        self.schedule = paddle.optimizer.lr.StepDecay(0.05, 2, 0.5)
        create = getattr(paddle.optimizer, kind)
        self.optimizer = create(self.schedule, parameters=self.net.parameters())

    def steps(self, count=3):
        losses = []
        for _ in range(count):
            loss = ((self.net(self.paddle.to_tensor(X)) - 1) ** 2).mean()
            loss.backward()
            self.optimizer.step()
            self.optimizer.clear_grad()
            self.schedule.step()
            losses.append(loss.item())
        return losses


def start(paddle, folder, kind):
    """Saves after a few steps, and then saves the losses of a few more."""
    with paddle.utils.unique_name.guard():
        training = Training(paddle, kind)
        training.steps()
        paddle.save(training.net.state_dict(), str(folder / f"{kind}.pdparams"))
        paddle.save(training.optimizer.state_dict(), str(folder / f"{kind}.pdopt"))
        losses = paddle.to_tensor(training.steps())
        paddle.save({"step": 6, "losses": [losses]}, str(folder / f"{kind}.losses"), protocol=2)


def resume(paddle, folder, kind):
    """The losses that follow the saved state, and those that followed it in the first run."""
    with paddle.utils.unique_name.guard():
        training = Training(paddle, kind)
        training.net.set_state_dict(paddle.load(str(folder / f"{kind}.pdparams")))
        training.optimizer.set_state_dict(paddle.load(str(folder / f"{kind}.pdopt")))
        (expected,) = paddle.load(str(folder / f"{kind}.losses"))["losses"]
        return np.float32(training.steps()), expected.numpy()


if __name__ == "__main__":
    import paddle

    action, folder = sys.argv[1], Path(sys.argv[2])
    for kind in sys.argv[3:] or OPTIMIZERS:
        if action == "start":
            start(paddle, folder, kind)
        else:
            np.testing.assert_allclose(*resume(paddle, folder, kind), rtol=1e-4, err_msg=kind)
