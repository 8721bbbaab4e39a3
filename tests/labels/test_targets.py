"""Which values of `y` are labels, and which labels look like classes."""

from collections import Counter

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scalecat import Categorizer
from scalecat.errors import ScalecatError, ScalecatWarning
from scalecat.labels import classes as spelling
from scalecat.labels.table import question_classes
from scalecat.labels.targets import find_labels, read_targets


@pytest.mark.parametrize(
    ("y", "classes", "rows"),
    [
        ([-1, 0, 1, None], [-1, 0, 1], [0, 1, 2]),
        ([-1, 0, 1, ""], [-1, 0, 1], [0, 1, 2]),
        (np.array([-1, 0, 1, np.nan]), [-1, 0, 1], [0, 1, 2]),
        (pd.Series([-1, 0, 1, None], dtype="Int64"), [-1, 0, 1], [0, 1, 2]),
        (da.from_array(np.array([-1, 0, 1, np.nan]), chunks=1), [-1, 0, 1], [0, 1, 2]),
        (da.from_array(np.array([-1, 0, 1, -1]), chunks=1), [0, 1], [1, 2]),
        ([-1, 1, 1, -1], [-1, 1], [0, 1, 2, 3]),
        ([-2, -1, 1, 2], [-2, -1, 1, 2], [0, 1, 2, 3]),
        (["a", -1, "b", -1], ["a", "b"], [0, 2]),
        (["a", -1, "b", None], ["a", "b"], [0, 2]),
    ],
)
@pytest.mark.parametrize("multi_label", [False, True])
def test_minus_one_is_the_pool_only_where_nothing_says_that_it_is_a_class(y, classes, rows, multi_label):
    labels = find_labels(y, 4, multi_label=multi_label)
    assert (labels.classes.tolist(), labels.rows.tolist()) == (classes, rows)


def test_the_known_classes_tell_what_minus_one_is():
    assert read_targets([-1, 0, 1], 3, [-1.0, 0.0, 1.0])[0]["row"].tolist() == [0, 1, 2]
    assert read_targets([-1, 1, 1], 3, [0, 1])[0]["row"].tolist() == [1, 2]


def test_a_column_of_ids_is_refused_before_any_features_are_made(monkeypatch):
    monkeypatch.setattr("scalecat.api.fitting.make_features", None)
    names = [f"ticket {i}" for i in range(10_000)]
    with pytest.raises(ScalecatError, match="10,000 different labels.*right column") as refusal:
        Categorizer(embeddings="none").fit(names, names)
    assert len(str(refusal.value)) < 500


@pytest.mark.filterwarnings("error")
def test_many_real_classes_are_not_refused():
    question_classes(read_targets(np.arange(10_000) % 2000, 10_000)[0], [], True)
    question_classes(read_targets(np.arange(3000), 3000)[0], range(3000), True)
    with pytest.warns(ScalecatWarning, match="right column"):
        question_classes(read_targets(np.arange(30_000) % 10_000, 30_000)[0], [], True)


def test_typos_are_found_without_comparing_all_pairs(monkeypatch):
    pairs, is_typo = [], spelling._is_typo
    monkeypatch.setattr(spelling, "_is_typo", lambda *pair: pairs.append(pair) or is_typo(*pair))
    counts = Counter({f"topic {i}": 1 + i % 6 for i in range(2000)}, billing=9, biling=1, bililng=2, billinq=3)
    with pytest.warns(ScalecatWarning, match="'bililng': 'billing', 'biling': 'billing', 'billinq': 'billing'}$"):
        spelling.report_typos(counts, [])
    assert len(pairs) < 20


class ArrowColumn:
    """Like a Polars series, it offers Arrow's protocol."""

    def __init__(self, values):
        self.__arrow_c_stream__ = pa.chunked_array([values]).__arrow_c_stream__


@pytest.mark.filterwarnings("ignore:Most labels are the string 'None'")
@pytest.mark.parametrize(
    ("y", "classes"),
    [
        *((np.array(["a", "b", gap, gap, gap], object).astype(str), ["a", "b"]) for gap in (np.nan, None, pd.NA)),
        (pd.Series([2, 3, None, None, None]), [2, 3]),
        (pa.array([2, 3, None, None, None]), [2, 3]),
        (ArrowColumn(["a", "b", None, None, None]), ["a", "b"]),
    ],
)
@pytest.mark.parametrize("multi_label", [False, True])
def test_gaps_are_the_pool_whatever_holds_the_labels(y, classes, multi_label):
    labels = find_labels(y, 5, multi_label=multi_label)
    assert (repr(labels.classes.tolist()), labels.rows.tolist()) == (repr(classes), [0, 1])


@pytest.mark.parametrize(
    ("y", "named"), [(["None", "a", "a", "a"], []), (["None"] * 3 + ["a", None], []), (["nan"] * 3 + ["a"], ["nan"])]
)
def test_a_class_may_be_called_like_a_gap(y, named):
    assert set(find_labels(y, len(y), named).classes) == {y[0], "a"}


@pytest.mark.parametrize("multi_label", [False, True])
def test_score_reads_old_names_as_the_new_ones(topics, multi_label):
    model = Categorizer(dims=10, embeddings="none", rename={"class0": "first"}, multi_label=multi_label)
    assert model.fit(topics.texts, topics.labels).score(topics.texts, topics.labels) == 1
