"""Classes that are given by name, with or without a description."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.features.views import Viewer
from scalecat.labels.targets import Label, Labels
from scalecat.learn.base import Named
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.records import ReadOptions
from scalecat.store.files import PathLike

ClassNames: TypeAlias = PathLike | Mapping[Label, str | None] | Iterable[Label]
Descriptions: TypeAlias = list[tuple[Label, str]]


def _in_words(name: Label) -> str:
    """`card_arrival`, `card.arrival` and `CardArrival` all say "card arrival"."""
    return re.sub(r"[_./]+|(?<=[a-z])(?=[A-Z][a-z])", " ", str(name)).strip()


def _read(path: PathLike, work: Workspace) -> list[tuple[Label, str | None]]:
    def table(options: ReadOptions) -> pa.Table:
        return pa.concat_tables(block.read() for block in read_sources([Source(path, options)], work).blocks)

    try:
        rows = table(ReadOptions()).to_pylist()
    except ScalecatError as error:
        try:  # the column `text` is optional
            rows = [row | {"text": None} for row in table(ReadOptions(text_column=["label"])).to_pylist()]
        except ScalecatError:
            raise ScalecatError(
                f"--classes needs a table with the column `label`, and perhaps `text`. {error}"
            ) from None
    if nameless := [row["id"] for row in rows if row["label"] is None and row["text"].strip()]:
        raise ScalecatError(f"{path}: the record {nameless[0]} names no class. Fill in its `label` column.")
    return [(row["label"], row["text"]) for row in rows if row["label"] is not None]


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
    return [(name, (text or "").strip() or _in_words(name)) for name, text in pairs]


def joined_descriptions(descriptions: Descriptions) -> dict[Label, str]:
    """One text for each class. Classes that were merged have several."""
    texts: dict[Label, list[str]] = {}
    for name, text in descriptions:
        texts.setdefault(name, []).append(text)
    return {name: "\n".join(own) for name, own in texts.items()}


def named_rows(descriptions: Descriptions, labels: Labels, viewer: Viewer) -> Named | None:
    if not descriptions:
        return None
    names, texts = list(map(str, labels.classes)), [text for _, text in descriptions]
    views = viewer.block_views()(pa.array(texts, pa.large_string()))
    return Named(views, np.array([names.index(str(name)) for name, _ in descriptions]), texts)
