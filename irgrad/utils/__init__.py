"""Helpers."""

from irgrad.utils import dlpack, unique_name
from irgrad.utils.custom_op import register_op

__all__ = ["dlpack", "register_op", "unique_name"]
