"""A corpus that somebody else has scored: its predictor reads a column of the source."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from scalecat.errors import ScalecatError
from scalecat.features.texts import Texts
from scalecat.features.views import REDUCED, TERMS, TEXT, Views
from scalecat.labels.classes import Classes
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.runtime.blocks import Blocks, side_by_side
from scalecat.runtime.passes import reduce_blocks
from scalecat.scored.answers import Answers, Corrections, phrase_hashes, says_nothing
from scalecat.scored.pile import Predictor, ScoredPile, classes_in
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import ReadOptions
from scalecat.text.documents import Strings

PREDICTED = "predicted"  # the view that holds each cell as a stored label. It is empty where there is no prediction
MOST_CLASSES = 10_000
MOST_UNREPEATED = 100  # A column with more values than this, of which hardly any repeats, holds ids or texts.


def _cells(columns: pa.Table, options: ReadOptions) -> list[str]:
    try:
        return [options.label(cell).strip(" \t\r\n") for cell in columns.column(0).to_pylist()]
    except Unreadable as error:
        remedy = "For several labels to a document, give --multi-label"
        raise ScalecatError(f"The column {columns.column_names[0]!r} cannot be read: {error}. {remedy}.") from None


def _count_names(cells: list[str]) -> Counter[str]:
    return Counter(name for cell in cells if cell for name in classes_in(cell))


def _added(column: str, first: Counter[str], later: Counter[str]) -> Counter[str]:
    if len(both := first + later) > MOST_CLASSES:
        raise ScalecatError(f"The column {column!r} has over {MOST_CLASSES:,} values. Name the one with the classes.")
    return both


def _views(block: tuple[Strings, list[str]], meant: Mapping[str, str]) -> Views:
    texts, cells = block
    cells = ["" if NO_ANSWER in map(meant.get, classes_in(cell)) else cell for cell in cells]
    no_terms = sparse.csr_matrix((len(texts), 0))
    return {TEXT: texts, TERMS: no_terms, REDUCED: no_terms, PREDICTED: np.array(cells, object)}


def _one_hot(codes: Mapping[str, int], width: int, views: Views) -> np.ndarray:
    probabilities = np.zeros((len(views[PREDICTED]), width))
    for row, cell in enumerate(views[PREDICTED]):
        if cell:
            probabilities[row, [codes[name] for name in classes_in(cell)]] = 1
    return probabilities


class _ColumnCorrections(Corrections):
    """An empty cell, or a text without a word, has no answer. A phrase such as "n/a" keeps its prediction."""

    def answers(self, views: Views, hashes: np.ndarray) -> Answers:
        nothing = says_nothing(views[TEXT], np.zeros(len(hashes), bool))
        phrases = phrase_hashes(views[TEXT], nothing)
        is_missing = (views[PREDICTED] == "") | (nothing & (phrases == 0))
        return Answers(is_missing, nothing, is_missing, phrases > 0, phrases)


def column_pile(
    name: str, column: Blocks[pa.Table], texts: Texts, records: Blocks[pa.Table], options: ReadOptions
) -> ScoredPile:
    """The classes are the column's values, with their spellings joined as those of labels are. One pass over it."""
    cells = column.map(_cells, options)
    counts = reduce_blocks("find classes", _count_names, [cells], combine=partial(_added, name))
    meant = Classes([NO_ANSWER]).meant(counts)
    names = sorted(set(meant.values()) - {NO_ANSWER})
    if not names:
        raise ScalecatError(f"The column {name!r} is empty. Name the one that holds the predicted classes.")
    if len(names) > min(MOST_CLASSES, max(MOST_UNREPEATED, 0.9 * counts.total())):
        raise ScalecatError(f"The column {name!r} has {len(names):,} different values. Name the one with the classes.")
    position = {label: at for at, label in enumerate(names)}
    codes = {typed: position[label] for typed, label in meant.items() if label != NO_ANSWER}
    no_texts = np.zeros(0, np.uint64)
    predictor = Predictor(
        score=partial(_one_hot, codes, len(names)),
        classes=Classes(names, multi_label=options.multi_label),
        trained_hashes=no_texts,
        corrections=_ColumnCorrections(no_texts, no_texts, no_texts, votes=None, has_encoder=False),
        column=name,
    )
    return ScoredPile(predictor, texts, side_by_side(texts.strings, cells).map(_views, meant), records)
