"""Keeps the import paths of earlier releases working.

To move a module, add a line to MOVED. Nothing is imported until somebody asks for the old path.
A module that still exists cannot be listed here: it imports the names that left it.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# An old module, and the modules that now hold its names. Where several have a name, the first counts.
MOVED: dict[str, list[str]] = {
    "sources.archives": ["sources.formats.archives"],
    "sources.decoding": ["sources.streams.decoding"],
    "sources.delimited": ["sources.formats.csv"],
    "sources.excel": ["sources.formats.excel"],
    "sources.frames": ["sources.formats.frames"],
    "sources.html": ["sources.formats.html"],
    "sources.json_records": ["sources.formats.json"],
    "sources.layout": ["sources.formats.csv_layout"],
    "sources.lines": ["sources.streams.chunks"],
    "sources.listing": ["sources.ingest.listing"],
    "sources.parquet": ["sources.formats.parquet"],
    "sources.piece_store": ["sources.ingest.piece_store"],
    "sources.pieces": ["sources.ingest.pieces"],
    "sources.plain": ["sources.formats.lines", "sources.formats.fasttext", "sources.formats.text"],
    "sources.planning": ["sources.ingest.planning"],
    "sources.readers": ["sources.ingest.readers", "sources.formats.unknown"],
    "sources.repeats": ["sources.ingest.repeats"],
    "learn.calibration": ["learn.sequel.calibration", "learn.sequel.constants"],
    "learn.experts": ["learn.sequel.experts", "learn.sequel.constants"],
    "learn.held_out": ["learn.sequel.chains", "learn.sequel.mixing", "learn.sequel.constants"],
    "learn.pool": ["learn.sequel.pool", "learn.sequel.constants"],
    "learn.scores": ["learn.sequel.stage", "learn.sequel.constants", "learn.outcome"],
    "learn.shares": ["learn.sequel.shares", "learn.sequel.constants"],
    "sources.output": ["outputs.tables"],
}


class _Importer:
    """Python asks this finder last, when it has found no file for a module."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "scalecat" or old not in MOVED:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        homes = [import_module(f"scalecat.{new}") for new in MOVED[module.__name__.removeprefix("scalecat.")]]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]  # the same module, so that setting a name in it has an effect
            return
        for home in reversed(homes):
            vars(module).update({name: value for name, value in vars(home).items() if not name.startswith("__")})


def install() -> None:
    sys.meta_path.append(_Importer())
