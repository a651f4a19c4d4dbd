"""Where compiled code runs, and where its parameters live: this process, or a GPU."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from irgrad.dialects.errors import IRError
from irgrad.engine import cache
from irgrad.engine.artifact import Artifact
from irgrad.engine.frames import frame_layout
from irgrad.passes.targets import GPUS, find_target, runs_here
from irgrad_runtime.cuda.driver import get_device
from irgrad_runtime.cuda.dynamic_step import DynamicDeviceStep
from irgrad_runtime.cuda.memory import DeviceArray
from irgrad_runtime.cuda.pool import PooledArray
from irgrad_runtime.cuda.step import DeviceStep
from irgrad_runtime.cuda.waves import Wave, Waves
from irgrad_runtime.dynamic_step import DynamicStep
from irgrad_runtime.memory import aligned_copy
from irgrad_runtime.step import Step


class Host:
    def __init__(self, target: str) -> None:
        self.target_name, self.target = target, find_target(target)
        if not runs_here(self.target):
            raise IRError(f"this machine cannot run code for the target '{target}'")

    def load(self, artifact: Artifact) -> Step | DynamicStep:
        if artifact.manifest.frame is None:
            return Step(artifact.code, artifact.constants)
        return DynamicStep(artifact.code, artifact.constants, frame_layout(artifact.manifest))

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return np.empty(shape, dtype)

    def place(self, array: np.ndarray, is_written: bool) -> np.ndarray:
        """`array` as a parameter, whose writes do not reach `array`."""
        return aligned_copy(array) if is_written else np.ascontiguousarray(array)

    def fetch(self, parameter: np.ndarray) -> np.ndarray:
        return parameter

    def store(self, parameter: np.ndarray, array: np.ndarray) -> None:
        parameter[...] = array

    def deliver(self, result: np.ndarray) -> np.ndarray:
        """A result of the interpreter, as a step would give it."""
        return result


class Accelerator:
    """The targets `cuda` and `cuda-tf32` stand for the newest one that the device runs."""

    allows_tf32 = False
    """Whether `cuda` stands for `cuda-tf32`."""

    def __init__(self, target: str, number: int, keeps_results: bool) -> None:
        self.device, self._asked, self._keeps_results = get_device(number), target, keeps_results
        self.choose_target()

    def choose_target(self) -> None:
        target, device = self._asked, self.device
        choices = [GPUS[target]]
        if target in ("cuda", "cuda-tf32"):
            may_round = self.allows_tf32 or GPUS[target].allows_tf32
            choices = [gpu for gpu in GPUS.values() if may_round or not gpu.allows_tf32]
        if not (fitting := [gpu for gpu in choices if gpu.capability <= device.capability]):
            raise IRError(f"GPU {device.number} cannot run code for the target '{target}'")
        self.target = max(fitting, key=lambda gpu: (gpu.capability, gpu.allows_tf32))
        self.target_name = self.target.name

    def load(self, artifact: Artifact) -> DeviceStep | DynamicDeviceStep:
        manifest = artifact.manifest
        sources = list(dict.fromkeys(wave.ptx for wave in manifest.waves))
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            images = dict(zip(sources, threads.map(self._assemble, sources), strict=True))
        waves = Waves(
            self.device,
            [Wave(images[wave.ptx], wave.members) for wave in manifest.waves],
            [len(kernel.checks) for kernel in manifest.kernels],
            self.target.overlaps_launches,
        )
        common = waves, artifact.code, artifact.constants, self._keeps_results
        if manifest.frame is None:
            return DeviceStep(*common)
        return DynamicDeviceStep(*common, frame_layout(manifest))

    def _assemble(self, ptx: str) -> bytes:
        key = cache.make_key(
            "image", repr((self.device.driver.version, self.device.capability)), ptx
        )
        if (image := cache.read(key)) is None:
            cache.write(key, image := self.device.assemble(ptx))
        return image

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        return DeviceArray(self.device, shape, dtype)

    def place(self, array: np.ndarray, is_written: bool) -> DeviceArray:
        return DeviceArray.copy_of(self.device, array)

    def fetch(self, parameter: DeviceArray) -> np.ndarray:
        return parameter.read()

    def store(self, parameter: DeviceArray, array: np.ndarray) -> None:
        parameter.write(array)

    def deliver(self, result: np.ndarray) -> np.ndarray | DeviceArray:
        return PooledArray.of(self.device, result) if self._keeps_results else result


def open_machine(target: str, device: int, keeps_results: bool) -> Host | Accelerator:
    if target in GPUS:
        return Accelerator(target, device, keeps_results)
    if device != 0:
        raise IRError(f"only a GPU has a device number, but the target is '{target}'")
    return Host(target)
