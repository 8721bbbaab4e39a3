"""Predictions with what the source already had: its columns, and the labels that a person gave."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scalecat.features.views import Views
from scalecat.sources.label_sets import names_in
from scalecat.sources.records import column_key

PREFIX = "scalecat_"
LABELLED_BY = "labelled_by"


@dataclass(frozen=True)
class Kept:
    """A function from a block's views, its records and perhaps its own columns to its rows of the table."""

    predictions: Callable[[Views, pa.Table], pa.Table]
    keep_labels: bool
    only: str | None

    def __call__(self, views: Views, records: pa.Table, own: pa.Table | None = None) -> pa.Table:
        # Row numbers stand in for the ids, which may repeat, to tell which rows `predictions` gives.
        table = self.predictions(views, pa.table({"id": np.arange(len(records))}))
        table = table.set_column(0, "id", table["id"].cast(pa.int64()))
        if self.keep_labels:
            table = self._with_given(table, records["label"].to_pylist())
        rows = table["id"]
        table = table.set_column(0, "id", records["id"].take(rows).cast(pa.string()))
        return table if own is None else _beside(own.take(rows), table)

    def _with_given(self, table: pa.Table, labels: list[str | None]) -> pa.Table:
        """A person's label has no confidence, runners-up or terms."""
        kind = table["label"].type
        given = {row: names_in(label) or [label] * (kind == pa.string()) for row, label in enumerate(labels) if label}
        table = table.filter(~np.isin(table["id"].to_numpy(), list(given)))
        given = {row: names for row, names in given.items() if self.only is None or self.only in names}
        cells = [names if pa.types.is_list(kind) else names[0] for names in given.values()]
        people = pa.table({"id": pa.array(list(given), pa.int64()), "label": pa.array(cells, kind)})
        both = pa.concat_tables([table, people], promote_options="default")
        who = pa.array(["model"] * len(table) + ["person"] * len(people), pa.string())
        return both.append_column(LABELLED_BY, who).sort_by("id")


def _beside(own: pa.Table, ours: pa.Table) -> pa.Table:
    for name, column in zip(ours.column_names, ours.columns):
        while column_key(name) in map(column_key, own.column_names):
            name = PREFIX + name
        own = own.append_column(name, column)
    return own
