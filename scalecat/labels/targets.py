"""From `y`, with one label or several for each document, to the `Labels` that a learner takes.

In between, labels are entries: a data frame with a line for each `row` and each `name` that it was given.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from scalecat.errors import ScalecatError, warn
from scalecat.labels.classes import Classes, Label, as_label, plain, some_of
from scalecat.runtime.blocks import Blocks, DaskArray, as_blocks, is_dask_array, is_lazy
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.sources.formats.frames import speaks_arrow
from scalecat.sources.label_sets import is_set, names_in, split_cell
from scalecat.sources.records import ReadOptions

NO_CLASS = ""  # the name in the one entry of a document to which none of several labels applies
# These may stand for a missing label: scikit-learn's mark, and what NumPy makes of a gap among strings.
PLACEHOLDERS: list[Label] = [-1, "nan", "<NA>", "None"]
ONE_LABEL = ReadOptions()
_COLLECTIONS = list | tuple | set | frozenset | np.ndarray

LabelledRows: TypeAlias = list[tuple[int, Sequence[Label]]]


@dataclass(frozen=True)
class Hints:
    """What one source says of some rows. It has names of its own, which need not be the classes'."""

    rows: np.ndarray  # ascending, each once
    said: np.ndarray  # boolean (rows, names). Without several labels a document, a row has exactly one name
    fits: np.ndarray  # boolean (names, classes): the classes that each name stands for, perhaps none
    is_weak: bool  # if so it may be wrong, and the learner finds out how. A person's parent class is always right

    def take(self, at: np.ndarray) -> "Hints":
        return replace(self, rows=self.rows[at], said=self.said[at])


@dataclass(frozen=True)
class Labels:
    n_rows: int
    rows: np.ndarray  # those that are labelled, ascending
    codes: np.ndarray  # their positions among the classes
    classes: np.ndarray
    # With several labels a document: (rows, classes) booleans, and `codes` is zeros. All False: no label applies.
    matrix: np.ndarray | None = None
    hints: tuple[Hints, ...] = ()


Targets: TypeAlias = Iterable[object] | DaskArray | Blocks | Labels | None  # what `y` may be


class TooFewClasses(ScalecatError):
    """There are not two classes to tell apart."""


def entries_of(labelled: Iterable[tuple[int, Iterable[Label]]]) -> pd.DataFrame:
    """From rows, each with its names."""
    pairs = [(row, name) for row, names in labelled for name in dict.fromkeys(names) or [NO_CLASS]]
    return pd.DataFrame(pairs, columns=["row", "name"], dtype=object).astype({"row": np.int64})


def stored_entries(rows: pd.Series, labels: pd.Series, hashes: pd.Series) -> pd.DataFrame:
    """From labels as a corpus stores them, with the `hash` of each row's text."""
    sets = [names_in(label) if is_set(label) else [label] for label in labels]
    return entries_of(zip(rows, sets)).join(hashes.set_axis(rows).rename("hash"), on="row")


def _name(value: object, row: int) -> Label | None:
    """The label that one value is, or None for a gap."""
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, _COLLECTIONS) and pd.isna(value):
        return None
    if not isinstance(value, Label):
        raise ScalecatError(f"Row {row:,} has the label {value!r}. Make it a string or a whole number.")
    return as_label(value) if str(value).strip() else None


def _names(value: object, row: int, options: ReadOptions) -> Sequence[Label] | None:
    """A row's labels, or None if it is not labelled."""
    items = list(value) if isinstance(value, _COLLECTIONS) else [value]
    if options.multi_label:
        if isinstance(value, str):
            return split_cell(value, options.label_separator)
        if not items:
            return []
    elif len(items) > 1:
        raise ScalecatError(
            f"Row {row:,} has the labels [{some_of(map(repr, items))}], and without "
            "--multi-label one label per document is supported. Give that, or keep one of them."
        )
    return [name for item in items if (name := _name(item, row)) is not None] or None


def _read_block(
    y: np.ndarray, placeholders: list[Label], options: ReadOptions, place: Place
) -> tuple[LabelledRows, Counter[Label]]:
    """A block's labelled rows, and how many rows were left out for holding each of the `placeholders`."""
    rows = np.flatnonzero(~pd.isna(y))
    firsts = codes = np.arange(len(rows))
    if y.dtype != object:  # Each distinct value is read once, so that a huge pool needs no loop.
        _, firsts, codes = np.unique(y[rows], return_index=True, return_inverse=True)
    sets, is_label, left_out = [], np.zeros(len(firsts), bool), Counter[Label]()
    for code, (row, count) in enumerate(zip(rows[firsts], np.bincount(codes))):
        names = _names(y[row], place.start + row, options)
        sets.append(names or [])
        if names and len(names) == 1 and names[0] in placeholders:
            left_out[names[0]] += count
        else:
            is_label[code] = names is not None
    kept = is_label[codes]
    return [(place.start + row, sets[code]) for row, code in zip(rows[kept].tolist(), codes[kept])], left_out


def _read_indicator_block(y: np.ndarray, columns: list[Label], place: Place) -> LabelledRows:
    y = sparse.csr_matrix(y).toarray() if sparse.issparse(y) else y
    y = np.where(pd.isna(y), -1, y)
    rows = np.flatnonzero((y != -1).any(axis=1))
    if len(wrong := rows[~((y[rows] == 0) | (y[rows] == 1)).all(axis=1)]):
        raise ScalecatError(
            f"Row {place.start + wrong[0]:,} of the indicator matrix is {y[wrong[0]].tolist()}. "
            "Fill it with 0 and 1, or all with -1 if it is not labelled yet; or give a list of labels per document."
        )
    return [(place.start + row, [columns[at] for at in np.flatnonzero(y[row])]) for row in rows.tolist()]


def _is_class(placeholder: Label, share: float, others: set[Label], has_gaps: bool, known: set[str]) -> bool:
    """Whether a placeholder, which this `share` of the rows holds, is meant as a class.

    `others` are the other labels, `has_gaps` says that the pool is marked in another way, and `known` are the classes
    that were named or fitted.
    """
    if plain(str(placeholder)) in known:
        return True
    if placeholder == "None":  # This is also a common answer, as in None, Mild and Severe.
        return has_gaps or share <= 0.5
    numbers = {label for label in others if not isinstance(label, str)}
    if placeholder != -1 or (others and not numbers):  # A number among names is none of them.
        return False
    return has_gaps or any(number < 0 for number in numbers) or (others == {1} and not known)


def _is_indicator(y: Sequence[object]) -> bool:
    """Nested lists are taken for lists of labels, unless they are rows of 0 and 1 in which a value repeats."""
    rows = [row for row in y if isinstance(row, list | tuple | np.ndarray)]
    if len(rows) < len(y) or len({len(row) for row in rows}) != 1:
        return False
    binary = all(isinstance(value, int | float | np.number) and value in (0, 1, -1) for row in rows for value in row)
    return binary and any(len(set(row)) < len(row) for row in rows)


def _as_array(y: Any, multi_label: bool) -> Any:
    if y is None:
        raise ScalecatError("Fitting requires y to be passed, but the target y is None. Give the labels.")
    if is_dask_collection(y) and isinstance(y, Iterable) and not is_lazy(y):
        y = y.to_dask_array(lengths=True) if hasattr(y, "to_dask_array") else list(y)
    if isinstance(y, Blocks) or is_dask_array(y):
        return y
    if speaks_arrow(y) and not isinstance(y, pd.Series) and not hasattr(y, "columns"):
        y = pa.chunked_array(y).to_pylist()
    if isinstance(y, list | tuple) and not (multi_label and _is_indicator(y)):
        # Item by item, because NumPy would turn ["a", -1] into strings, and lists of labels into columns.
        return np.fromiter(y, object, len(y))
    if not multi_label:
        return column_or_1d(y, warn=True)
    return sparse.csr_matrix(y) if sparse.issparse(y) else np.asarray(y)


def read_targets(
    y: Any, n_rows: int, known: Sequence[Label] = (), options: ReadOptions = ONE_LABEL, is_fitted: bool = False
) -> tuple[pd.DataFrame, list[Label]]:
    """The entries of `y`, and the names of its columns if it is an indicator matrix.

    `known` are the classes that were named or fitted. Columns without names stand for fitted classes, or else for
    their positions.
    """
    array = _as_array(y, options.multi_label)
    blocks = as_blocks(array)
    if sum(blocks.rows) != n_rows:
        raise ScalecatError(
            f"There are {n_rows:,} documents and {sum(blocks.rows):,} labels. Give one each, None if it is unknown."
        )
    if options.multi_label and array.ndim == 2:
        columns = list(getattr(y, "columns", known if is_fitted else range(array.shape[1])))
        if len(columns) != array.shape[1]:
            raise ScalecatError(f"The indicator matrix has {array.shape[1]} columns. Give one for each of `classes_`.")
        return entries_of(reduce_blocks("labels", _read_indicator_block, [blocks], columns, PLACE)), columns

    labelled, left_out = reduce_blocks("labels", _read_block, [blocks], PLACEHOLDERS, options, PLACE)
    others = {name for _, names in labelled for name in names}
    has_gaps = len(labelled) + left_out.total() < n_rows
    spellings = {plain(str(name)) for name in known}
    gaps = [
        mark for mark, count in left_out.items() if not _is_class(mark, count / n_rows, others, has_gaps, spellings)
    ]
    # The pool may be huge, so a placeholder's rows are fetched only once all blocks have shown that it is a class.
    if len(gaps) < len(left_out):
        labelled, _ = reduce_blocks("labels", _read_block, [blocks], gaps, options, PLACE)
    if "None" in gaps:
        warn("Most labels are the string 'None', which is read as no label. If it is a class, list it in `classes`.")
    return entries_of(labelled), []


def class_array(names: Iterable[Label], keep_order: bool = False) -> np.ndarray:
    """The distinct names, sorted. They are numbers, unless one of them is a string."""
    distinct = [name for name in dict.fromkeys(names) if name != NO_CLASS]
    if any(isinstance(name, str) for name in distinct):
        classes = np.array(list(dict.fromkeys(map(str, distinct))), object)
    else:
        classes = np.array(distinct)
    if len(classes) == 0:
        raise TooFewClasses(
            "No document has a label. Label a few of each class: fill in a column named `label` "
            "(or name another with --label-column), sort files into one folder per class, "
            "or name the classes with --classes."
        )
    if classes.dtype.kind == "f":
        check_classification_targets(classes)
    if len(classes) == 1:
        raise TooFewClasses(
            f"The labels hold one class, {distinct[0]!r}. Label a few documents of another class too, or use "
            "--other NAME to tell one class from all the rest, with one label per document."
        )
    return classes if keep_order else np.sort(classes)


def codes_of(names: Iterable[Label], classes: np.ndarray) -> np.ndarray:
    """Each name's position among the classes, or -1. A number is the same class as its text."""
    codes = {key: code for code, name in enumerate(classes.tolist()) for key in (name, str(name))}
    return np.array([codes.get(name, codes.get(str(name), -1)) for name in names], np.int64)


def encode(
    n_rows: int, rows: np.ndarray, codes: np.ndarray, classes: np.ndarray, multi_label: bool
) -> tuple[Labels, np.ndarray]:
    """The labels that entries with these `rows` and `codes` give, and the position of each one's first entry.

    A row that was given the same label several times has it once. One that was given several sets has their union.
    """
    pairs = np.column_stack([rows, np.zeros_like(codes) if multi_label else codes])
    pairs, firsts, places = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    matrix = None
    if multi_label:
        matrix = np.zeros((len(pairs), len(classes)), bool)
        matrix[places.ravel()[codes >= 0], codes[codes >= 0]] = True
    return Labels(n_rows, pairs[:, 0], pairs[:, 1], classes, matrix), firsts


def find_labels(y: Targets, n_rows: int, extra: Sequence[Label] = (), multi_label: bool = False) -> Labels:
    """The `extra` classes need no labelled row."""
    if isinstance(y, Labels):
        return y
    entries, columns = read_targets(y, n_rows, extra, ReadOptions(multi_label=multi_label))
    is_used = (entries["name"] != NO_CLASS).any()
    names = [*columns, *entries["name"]] if is_used else []
    classes = class_array([*names, *extra], keep_order=bool(columns))
    return encode(n_rows, entries["row"].to_numpy(), codes_of(entries["name"], classes), classes, multi_label)[0]


def as_lists(indicator: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """An array that holds a list of classes for each row."""
    return np.fromiter((classes[row].tolist() for row in indicator), object, len(indicator))


def label_lists(indicator: np.ndarray, classes: Iterable[object], undecided: np.ndarray | None = None) -> pa.Array:
    """A table's column of lists. It is null in the `undecided` rows, where an empty list would say "none applies"."""
    lists = as_lists(indicator, np.array(list(map(str, classes)), object))
    return pa.array(lists, pa.list_(pa.string()), mask=undecided)


class ScoredOnLabels(ClassifierMixin):
    def score(self, X: Any, y: Targets, sample_weight: np.ndarray | None = None) -> float:
        """Accuracy on the rows that have a label; for a multi-label model, micro F1. Old names mean the new ones."""
        predicted = np.asarray(self.predict(X))
        separator = (getattr(self, "reading", None) or {}).get("label_separator")
        known, options = self.classes_.tolist(), ReadOptions(multi_label=self.multi_label, label_separator=separator)
        entries, _ = read_targets(y, len(predicted), known, options, is_fitted=True)
        if len(entries) == 0:
            return float("nan")
        naming = Classes.renaming(getattr(self, "rename", None), known)
        typed = entries["name"].map(str)
        truth = set(zip(entries["row"], typed.map(naming.meant(typed))))
        truth = {(row, name) for row, name in truth if name != NO_CLASS}
        guesses = {(row, str(name)) for row in entries["row"].unique() for name in np.ravel(predicted[row])}
        weights = np.ones(len(predicted)) if sample_weight is None else np.asarray(sample_weight)
        # With one label and one guess for each row, micro F1 is the accuracy.
        hits = sum(weights[row] for row, _ in truth & guesses)
        total = sum(weights[row] for row, _ in [*truth, *guesses])
        return float(2 * hits / total) if total else 0.0
