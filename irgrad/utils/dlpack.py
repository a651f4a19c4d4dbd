"""Exchanges arrays with other libraries."""

from irgrad.tensor.exchange import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
