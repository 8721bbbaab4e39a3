"""The labels that were given, with their classes renamed and merged."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from scalecat.labels.spelling import report_typos, report_unused, spellings
from scalecat.labels.target_sets import encode_sets
from scalecat.labels.targets import Label, Labels, encode_labels


def renamed(labels: Labels, extra: Sequence[Label], rename: Mapping[str, str] | None, typed: bool) -> Labels:
    """Labels that were `typed` into a source are also merged where they differ only by case or spaces."""
    if not typed and not rename:
        return labels
    names, fixed = list(map(str, labels.classes)), list(map(str, extra))
    rename = {str(old): str(new) for old, new in (rename or {}).items()}
    sizes = np.bincount(labels.codes, minlength=len(names)) if labels.matrix is None else labels.matrix.sum(axis=0)
    counts = {name: int(size) for name, size in zip(names, sizes) if size}
    report_unused(rename, counts)
    classes = spellings(counts, fixed, rename) if typed else {name: rename.get(name, name) for name in counts}
    merged: Counter[str] = Counter()
    for name, count in counts.items():
        merged[classes[name]] += count
    report_typos(merged, [*fixed, *rename.values()])
    if all(old == new for old, new in classes.items()):
        return labels
    new = np.array([classes.get(name, name) for name in names], object)
    if labels.matrix is not None:
        return encode_sets(labels.n_rows, labels.rows, [sorted(set(new[row])) for row in labels.matrix])
    return encode_labels(labels.n_rows, labels.rows, new[labels.codes], extra)
