"""Helpers."""

from irgrad.utils import unique_name

__all__ = ["unique_name"]
