"""Automatic names, and how to make them repeat."""

from irgrad.frontend.names import generate, guard, switch

__all__ = ["generate", "guard", "switch"]
