"""Helpers."""

from irgrad.utils import unique_name
from irgrad.utils.custom_op import register_op

__all__ = ["register_op", "unique_name"]
