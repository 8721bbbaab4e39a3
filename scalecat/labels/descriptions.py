"""Classes that are given by name, with or without a description."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Label, in_words, spelt
from scalecat.labels.sheet import read_small_table
from scalecat.runtime.workspace import Workspace
from scalecat.sources.own import written
from scalecat.sources.records import ReadOptions, column_key, find_column, listed
from scalecat.store.files import PathLike

ClassNames: TypeAlias = PathLike | Mapping[Label, str | None] | Iterable[Label]
Descriptions: TypeAlias = list[tuple[Label, str]]


def _description_column(path: PathLike, columns: pa.Table) -> str | None:
    """`text`, or else the one other column that is filled in. Ids and pandas' row numbers describe nothing."""
    if (at := find_column(columns.column_names, "text")) is not None:
        return str(columns.column_names[at])
    others = [
        name
        for name in columns.column_names
        if not re.fullmatch(r"label|id|unnamed: \d+|", column_key(name))
        and any(map(_as_text, columns[name].to_pylist()))
    ]
    if len(others) > 1:
        raise ScalecatError(f"{path}: which of {listed(others)} describes the classes? Rename that column to `text`.")
    return others[0] if others else None


def _as_text(cell: object) -> str:
    """Keywords may come as a list."""
    if isinstance(cell, list):
        return ", ".join(map(_as_text, cell))
    return "" if cell is None else written(cell).strip()


def _read(path: PathLike, work: Workspace) -> list[tuple[Label, str | None]]:
    try:
        records, columns = read_small_table(path, ReadOptions(text_column=["label"]), work)
    except ScalecatError as error:
        raise ScalecatError(
            f"--classes needs a table with the column `label`, and perhaps a description. {error}"
        ) from None
    rows = records.to_pylist()
    column = _description_column(path, columns)
    texts = [""] * len(rows) if column is None else list(map(_as_text, columns[column].to_pylist()))
    if nameless := [row["id"] for row, text in zip(rows, texts) if row["label"] is None and text]:
        raise ScalecatError(f"{path}: the record {nameless[0]} names no class. Fill in its `label` column.")
    return [(spelt(row["label"]), text) for row, text in zip(rows, texts) if row["label"] is not None]


def describe_classes(classes: ClassNames | None, work: Workspace) -> Descriptions:
    """Each class with a text for it. Where none is given, the name serves."""
    if classes is None:
        return []
    if isinstance(classes, str | os.PathLike):
        pairs = _read(classes, work)
    else:
        pairs = list(classes.items()) if isinstance(classes, Mapping) else [(name, None) for name in classes]
    if not pairs:
        raise ScalecatError(f"{classes} names no class. List them under the heading `label`.")
    return [(name, (text or "").strip() or in_words(name)) for name, text in pairs]


def joined_descriptions(descriptions: Descriptions) -> dict[Label, str]:
    """One text for each class. Classes that were merged have several."""
    texts: dict[Label, list[str]] = {}
    for name, text in descriptions:
        texts.setdefault(name, []).append(text)
    return {name: "\n".join(parts) for name, parts in texts.items()}
