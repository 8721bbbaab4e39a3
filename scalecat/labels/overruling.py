"""The one rule for labels that disagree: the last source to label a document decides."""

import pandas as pd
import pyarrow as pa

from scalecat.errors import warn
from scalecat.sources.label_sets import shown


def overrule(said: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The labels that stay in force, and how many documents had a label that no longer holds.

    `said` has a `document`, a `source` and a `label` in each row. If the last source gives a document several
    labels, each of them stays, once.
    """
    is_last = said["source"] == said.groupby("document")["source"].transform("max")
    in_force = said[is_last].drop_duplicates(["document", "label"])
    earlier = said[~is_last].merge(in_force[["document", "label"]], how="left", indicator=True)
    return in_force, earlier.loc[earlier["_merge"] == "left_only", "document"].nunique()


def report_conflicts(labels: pa.Table) -> None:
    distinct = labels.to_pandas().drop_duplicates(["text_hash", "label"])
    conflicting = distinct[distinct.duplicated("text_hash", keep=False)]
    if len(conflicting):
        examples = conflicting[conflicting["text_hash"] == conflicting["text_hash"].iloc[0]][:3]
        example = " and ".join(f"{id!r} ({shown(label)!r})" for id, label in zip(examples["id"], examples["label"]))
        warn(
            f"Conflicting labels: {conflicting['text_hash'].nunique():,} texts occur under more than one label, "
            f"such as {example}. All are kept."
        )
