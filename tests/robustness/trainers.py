"""One small training loop in each mode. It never settles, so each step can be told apart."""

import numpy as np

import irgrad as paddle
from irgrad import nn, static

X = np.linspace(-1, 2, 12, dtype="float32").reshape(4, 3)


def _network():
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))


class Eager:
    def __init__(self, network=_network):
        paddle.seed(0)
        self.net = self.forward = network()
        self.optimizer = paddle.optimizer.Adam(0.01, parameters=self.parameters())
        self.x, self.loss = paddle.to_tensor(X), None

    def parameters(self):
        return self.net.parameters()

    def step(self):
        self.optimizer.clear_grad()
        self.loss = self.forward(self.x).mean()
        self.loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
        return self.loss.item()

    def state(self):
        tensors = [*self.net.parameters(), *self.optimizer.state_dict().values()]
        return np.concatenate([x.numpy().ravel() for x in tensors])


class Grouped(Eager):
    def parameters(self):
        return [{"params": layer.parameters()} for layer in self.net[::2]]


class Recurrent(Eager):
    """Its step has a loop, and so calls back into Python."""

    def __init__(self):
        super().__init__(lambda: nn.SimpleRNN(3, 2))
        self.forward = lambda x: self.net(x.unsqueeze(0))[0]


class Converted(Eager):
    def __init__(self):
        super().__init__()
        self.forward = paddle.jit.to_static(self.net)


class Static:
    def __init__(self):
        self.program, startup, self.scope = static.Program(), static.Program(), static.Scope()
        paddle.seed(0)
        paddle.enable_static()
        with static.program_guard(self.program, startup):
            self.fetched = _network()(static.data("x", X.shape, X.dtype)).mean()
            paddle.optimizer.Adam(0.01).minimize(self.fetched)
        paddle.disable_static()
        self.executor = static.Executor()
        self.executor.run(startup, scope=self.scope)

    def step(self):
        return self.executor.run(self.program, {"x": X}, [self.fetched], scope=self.scope)[0].item()

    def state(self):
        return np.concatenate([self.scope.read(x).ravel() for x in self.scope.local_var_names()])


TRAINERS = [Eager, Grouped, Converted, Static]
