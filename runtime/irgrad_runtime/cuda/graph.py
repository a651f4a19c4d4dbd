"""Loaded kernels, and chains of them that start with one call."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_uint, c_void_p
from typing import NamedTuple

import numpy as np

from irgrad_runtime import abi
from irgrad_runtime.cuda.driver import Device

# A CUgraphEdgeData that lets the later kernel start early: the programmatic port, and type.
_EARLY_EDGE = bytes([1, 0, 1, 0, 0, 0, 0, 0])


class Kernel:
    def __init__(self, device: Device, image: bytes) -> None:
        driver = device.enter()
        module = driver.make("cuModuleLoadData", image)
        device.release_with(self, "cuModuleUnload", module)
        self.handle = driver.make("cuModuleGetFunction", module, abi.WAVE_ENTRY.encode())


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    arguments: Sequence[int]
    """One 64-bit word each."""


class NodeParameters(ctypes.Structure):
    """The driver's `CUDA_KERNEL_NODE_PARAMS_v2`."""

    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("arguments", c_void_p),
        ("unused", c_void_p * 3),
    )


class Graph:
    """Launches that run in order. With `overlaps`, each kernel itself waits for the one before."""

    def __init__(self, device: Device, launches: Sequence[Launch], overlaps: bool) -> None:
        driver, self._device = device.enter(), device
        self._kernels = [launch.kernel for launch in launches]
        graph = driver.make("cuGraphCreate", 0)
        try:
            previous = None
            for kernel, blocks, arguments in launches:
                words = np.array(arguments, np.uint64)
                places = words.ctypes.data + 8 * np.arange(len(words))
                grid, block = (max(blocks, 1), 1, 1), (abi.BLOCK_THREADS, 1, 1)
                described = NodeParameters(kernel.handle, grid, block, 0, places.ctypes.data)
                node = c_void_p(
                    driver.make("cuGraphAddKernelNode_v2", graph, None, 0, byref(described))
                )
                if previous is not None:
                    edge = _EARLY_EDGE if overlaps else None
                    driver.call(
                        "cuGraphAddDependencies_v2", graph, byref(previous), byref(node), edge, 1
                    )
                previous = node
            self._handle = driver.make("cuGraphInstantiateWithFlags", graph, 0)
        finally:
            driver.call("cuGraphDestroy", graph)
        device.release_with(self, "cuGraphExecDestroy", self._handle)

    def start(self) -> None:
        driver = self._device.enter()
        if status := driver.library.cuGraphLaunch(self._handle, self._device.stream.handle):
            driver.check("cuGraphLaunch", status)
