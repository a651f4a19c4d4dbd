"""Imports the packages that only an optional extra installs."""

from importlib import import_module
from typing import Any


def missing_extra(what: str, extra: str) -> ImportError:
    return ImportError(f"this needs {what}: in irgrad's folder, run pip install '.[{extra}]'")


def import_extra(module: str, extra: str) -> Any:
    """The module, or else an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(module.partition(".")[0], extra) from error
