"""Runs eager code as one program, and saves it as a model."""

from irgrad.jit.decorators import enable_to_static, ignore_module, not_to_static, to_static
from irgrad.jit.function import StaticFunction
from irgrad.jit.saving import load, save
from irgrad.jit.tracer import ConversionError
from irgrad.jit.translated import TranslatedLayer

__all__ = [
    "ConversionError",
    "StaticFunction",
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "save",
    "to_static",
]
