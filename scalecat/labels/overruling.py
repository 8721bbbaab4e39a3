"""Labels as a layer over the corpus, in which a later word overrules an earlier one.

The layer is a table of LABELS, in row order. A document is its id together with its text.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import warn
from scalecat.sources.label_sets import shown
from scalecat.store.hashing import hash_strings


def document_keys(table: pa.Table) -> np.ndarray:
    """One number for each row's `id` and `text_hash`."""
    return hash_strings(table["id"]) * np.uint64(3) + table["text_hash"].to_numpy()


def overrule(labels: pa.Table, sources: np.ndarray) -> tuple[np.ndarray, int]:
    """Which labels stay in force, and how many documents had a label that no longer holds.

    `sources` numbers the source of each label. The last source to label a document decides.
    If it gives several labels, each of them stays, once.
    """
    distinct, documents = np.unique(document_keys(labels), return_inverse=True)
    last_source = np.zeros(len(distinct), np.int64)
    np.maximum.at(last_source, documents, sources)
    latest = np.flatnonzero(sources == last_source[documents])

    claims = _with_label(documents, labels)
    _, first_mentions = np.unique(claims[latest], return_index=True)
    in_force = np.zeros(len(labels), bool)
    in_force[latest[first_mentions]] = True

    overruled = ~in_force
    changed = ~np.isin(claims[overruled], claims[in_force])
    return in_force, len(np.unique(documents[overruled][changed]))


def _with_label(groups: np.ndarray, labels: pa.Table) -> np.ndarray:
    """One number for each pair of a group and a label."""
    names = pc.unique(labels["label"])
    return groups * len(names) + pc.index_in(labels["label"], names).to_numpy()


def report_conflicts(labels: pa.Table) -> None:
    _, texts = np.unique(labels["text_hash"].to_numpy(), return_inverse=True)
    _, first_mentions = np.unique(_with_label(texts, labels), return_index=True)
    first_mentions.sort()
    texts = texts[first_mentions]
    conflicting = texts[np.bincount(texts)[texts] > 1]
    if len(conflicting):
        examples = labels.take(first_mentions[texts == conflicting[0]][:3]).to_pylist()
        example = " and ".join(f"{found['id']!r} ({shown(found['label'])!r})" for found in examples)
        warn(
            f"Conflicting labels: {len(np.unique(conflicting)):,} texts occur under more than one label, "
            f"such as {example}. All are kept."
        )
