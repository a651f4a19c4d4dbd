"""Times the steps of `training.py` on an NVIDIA GPU, with PyTorch under a CUDA graph.

No system uses TF32. Each step copies its batch from the host, and its loss back.
"""

import os
from collections.abc import Callable
from typing import Any

import training


def load_irgrad() -> Callable[..., Any]:
    import irgrad

    irgrad.set_device("gpu")
    return training.load_irgrad()


def load_jax() -> Callable[..., Any]:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jax.devices("gpu")
    return training.load_jax()


def load_torch() -> Callable[..., Any]:
    import torch

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    update = training.torch_update()

    def build(model: training.Model, arrays: training.Arrays) -> Callable[..., float]:
        weights = [torch.tensor(each, device="cuda", requires_grad=True) for each in arrays]
        optimizer = torch.optim.Adam(weights, training.RATE, fused=True, capturable=True)
        x = torch.zeros(model.batch, device="cuda", requires_grad=model.penalized)
        labels = torch.zeros(model.batch[0], dtype=torch.int64, device="cuda")
        # Capturing needs some steps on another stream first, which are then undone.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                update(model, weights, optimizer, x, labels)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            loss = update(model, weights, optimizer, x, labels)
        for weight, array in zip(weights, arrays, strict=True):
            weight.detach().copy_(torch.from_numpy(array))
            for slot in optimizer.state[weight].values():
                slot.zero_()
        buffers = x.detach(), labels

        def step(*batch: Any) -> float:
            for buffer, array in zip(buffers, batch, strict=True):
                buffer.copy_(torch.from_numpy(array), non_blocking=True)
            graph.replay()
            return loss.item()

        step.optimizer = optimizer  # the graph holds only the addresses of its tensors
        return step

    return build


SYSTEMS = {"irgrad": load_irgrad, "JAX": load_jax, "PyTorch": load_torch}


def measure(system: str, name: str) -> tuple[float, float, float]:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # so that the first step compiles everything
    return training.time_model(SYSTEMS[system](), training.MODELS[name])


if __name__ == "__main__":
    training.main(measure, __doc__)
