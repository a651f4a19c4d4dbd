"""What the passes and the code generators know of a machine."""

import os
import platform
from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm

from irgrad.dialects.errors import IRError

PAIR_LANES = (4, 8, 16)


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    """How many vector registers there are."""
    cheap_masks: bool
    """Whether a masked load or store costs no more than a plain one."""
    first_cache: int = 32 * 1024
    second_cache: int = 512 * 1024
    multiplies_pairs: bool = False
    """Whether one instruction adds two products of bfloat16 to each of `PAIR_LANES` lanes."""


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    """That of a large card. Schedules never ask the device, so like cards give the same bits."""
    allows_tf32: bool = False
    """Whether a product of float32 may round its factors to 11 bits, for the tensor cores."""

    @property
    def has_tensor_cores(self) -> bool:
        """Those before 8.0 lack bfloat16 and TF32, and are not used."""
        return self.capability >= (8, 0)

    @property
    def architecture(self) -> str:
        return "sm_{}{}".format(*self.capability)

    @property
    def threads(self) -> int:
        """About how many keep it busy."""
        return 512 * self.multiprocessors

    @property
    def overlaps_launches(self) -> bool:
        """Whether a kernel can start before the one that it follows has ended."""
        return self.capability >= (9, 0)


_GPUS = [Gpu("cuda", (9, 0), 132), Gpu("cuda-sm80", (8, 0), 108), Gpu("cuda-sm75", (7, 5), 80)]
_GPUS += [replace(gpu, name=f"{gpu.name}-tf32", allows_tf32=True) for gpu in _GPUS[:2]]
GPUS = {gpu.name: gpu for gpu in _GPUS}


def find_gpu(name: str) -> Gpu:
    if name not in GPUS:
        raise IRError(f"there is no GPU target '{name}'; choose from {list(GPUS)}")
    return GPUS[name]


def _triple(architecture: str) -> str:
    own = llvm.get_process_triple()
    is_own = (
        platform.machine().lower()
        in {"x86_64": ("x86_64", "amd64"), "aarch64": ("aarch64", "arm64")}[architecture]
    )
    return own if is_own else f"{architecture}-unknown-linux-gnu"


_AVX512 = Target("avx512", _triple("x86_64"), "x86-64-v4", "", 64, 32, True, second_cache=2**20)
_TARGETS = {
    target.name: target
    for target in (
        replace(_AVX512, name="avx512-bf16", features="+avx512bf16", multiplies_pairs=True),
        _AVX512,
        Target("avx2", _triple("x86_64"), "x86-64-v3", "", 32, 16, False),
        Target("sse2", _triple("x86_64"), "x86-64", "", 16, 16, False),
        Target("neon", _triple("aarch64"), "generic", "+neon", 16, 32, False),
    )
}
_NEEDS: dict[str, tuple[str, ...]] = {
    "avx512": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    "avx2": ("avx2", "fma", "bmi2"),
    "sse2": ("sse2",),
}
_NEEDS["avx512-bf16"] = (*_NEEDS["avx512"], "avx512bf16")


def runs_here(target: Target) -> bool:
    """Whether this machine can run code made for `target`."""
    if target.triple != llvm.get_process_triple():
        return False
    return target.name not in _NEEDS or all(
        map(llvm.get_host_cpu_features().get, _NEEDS[target.name])
    )


@cache
def find_target(name: str) -> Target:
    """`host` is `IRGRAD_TARGET`, or the widest target that runs here, tuned for this processor."""
    if name == "host" and (name := os.environ.get("IRGRAD_TARGET") or name) == "host":
        for target in filter(runs_here, _TARGETS.values()):
            features = llvm.get_host_cpu_features().flatten()
            return replace(target, cpu=llvm.get_host_cpu_name(), features=features)
        raise IRError(f"there is no code generator for this machine, a {platform.machine()}")
    if name in GPUS:
        raise IRError(f"the target '{name}' is a GPU, but a processor is needed here")
    if name not in _TARGETS:
        raise IRError(f"there is no target '{name}'; choose from {['host', *_TARGETS, *GPUS]}")
    return _TARGETS[name]


def find_machine(name: str) -> Target | Gpu:
    return GPUS.get(name) or find_target(name)
