"""Finds the installed packages that add ops and passes. They load when IR is first read or run."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from xdsl.passes import ModulePass

from irgrad.dialects.errors import IRError
from irgrad.dialects.op import OPS

GROUP = "irgrad.plugins"


@dataclass(frozen=True)
class Plugin:
    """What an entry point names. The package's ops register themselves as it is imported."""

    passes: Sequence[type[ModulePass]] = ()
    """What pipeline strings may name."""
    before: Mapping[str, Sequence[ModulePass]] = field(default_factory=dict)
    """The passes to run in every compilation, by the name of the step that they precede."""


@dataclass(frozen=True)
class Installed:
    name: str
    module: str
    plugin: Plugin


@cache
def load_plugins() -> tuple[Installed, ...]:
    """All of them by name, or those that `IRGRAD_PLUGINS` lists, in its order."""
    chosen = os.environ.get("IRGRAD_PLUGINS")
    if chosen == "" or (chosen is None and not _any_declared()):
        return ()
    from importlib.metadata import entry_points

    entries = {entry.name: entry for entry in entry_points(group=GROUP)}
    installed = []
    for name in sorted(entries) if chosen is None else chosen.split(","):
        if name not in entries:
            raise IRError(f"IRGRAD_PLUGINS names '{name}', but the plugins are {sorted(entries)}")
        try:
            if not isinstance(plugin := entries[name].load(), Plugin):
                raise TypeError(f"{entries[name].value} is not an irgrad.ir.Plugin")
        except Exception as error:
            raise IRError(
                f"cannot load the plugin '{name}': {type(error).__name__}: {error}. "
                "To go on without it, list the plugins that you want in IRGRAD_PLUGINS"
            ) from error
        installed.append(Installed(name, entries[name].module, plugin))
    return tuple(installed)


def _any_declared() -> bool:
    """Much quicker than importing `importlib.metadata` to learn that there is no plugin."""
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    with suppress(OSError):
                        if GROUP.encode() in Path(folder, name, "entry_points.txt").read_bytes():
                            return True
    return False


def foreign_modules() -> tuple[str, ...]:
    """The package of each plugin, and any other module outside irgrad that defines an op."""
    packages = [each.module.partition(".")[0] for each in load_plugins()]
    modules = {op.__module__ for op in OPS.values()}
    others = (name for name in modules if name.partition(".")[0] not in ("irgrad", *packages))
    return (*packages, *sorted(others))
