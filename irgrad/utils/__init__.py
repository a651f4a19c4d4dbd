"""Helpers."""

from irgrad.utils import dlpack, unique_name
from irgrad.utils.custom_op import register_op
from irgrad.utils.install_check import run_check
from irgrad.utils.structures import flatten, map_structure, pack_sequence_as

__all__ = [
    "dlpack",
    "flatten",
    "map_structure",
    "pack_sequence_as",
    "register_op",
    "run_check",
    "unique_name",
]
