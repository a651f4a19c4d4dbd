"""Times an eager training step of models of many small ops, with and without `to_static`."""

import sys

from harness import in_fresh_process, median_seconds, parse_options

BATCH, WIDTH = 8, 16


def make_models(paddle):
    nn = paddle.nn

    class Recurrent(nn.Layer):
        def __init__(self):
            super().__init__()
            self.cell = nn.GRUCell(WIDTH, WIDTH)

        def forward(self, x):
            state = x
            for _ in range(30):
                state, _ = self.cell(x, state)
            return state

    class Settling(nn.Linear):
        def forward(self, x):
            while x.abs().max() > 1e-3:
                x = 0.75 * x * paddle.cos(super().forward(x))
            return x

    def stack(depth):
        return nn.Sequential(
            *(x for _ in range(depth) for x in (nn.Linear(WIDTH, WIDTH), nn.Tanh()))
        )

    return {
        "3 dense layers": stack(3),
        "30 dense layers": stack(30),
        "30 steps of a GRU cell": Recurrent(),
        "a `while` on a tensor": Settling(WIDTH, WIDTH),
    }


def measure(converts: bool) -> dict[str, float]:
    import irgrad as paddle

    paddle.seed(0)
    x, seconds = paddle.randn([BATCH, WIDTH]), {}
    for name, model in make_models(paddle).items():
        optimizer = paddle.optimizer.SGD(1e-3, parameters=model.parameters())
        model = paddle.jit.to_static(model, full_graph=True) if converts else model

        def step(model=model, optimizer=optimizer):
            loss = model(x).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            return loss.item()

        for _ in range(10):
            step()
        seconds[name] = median_seconds(step, 0.3)
    return seconds


if __name__ == "__main__":
    options = parse_options(__doc__)
    runs = {
        converts: [
            in_fresh_process(sys.executable, measure, converts) for _ in range(options.rounds)
        ]
        for converts in (False, True)
    }
    print("| Model | Eager, µs | `to_static`, µs |\n| --- | --- | --- |")
    for name in runs[False][0]:
        eager, converted = (min(run[name] for run in runs[each]) * 1e6 for each in (False, True))
        print(f"| {name} | {eager:.0f} | {converted:.0f} |")
