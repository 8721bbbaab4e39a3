"""The order in which the sample is worth labelling."""

import numpy as np
from scipy import sparse

from scalecat.features.views import REDUCED
from scalecat.learn.outcome import margins
from scalecat.learn.sequel.constants import WORDS_IN_GRAPH
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block, is_sparse
from scalecat.scored.answers import has_known_terms, says_nothing
from scalecat.scored.suggest import worth_of_copies
from scalecat.text.documents import as_strings
from scalecat.web.live.fitting import Fit
from scalecat.web.live.sample import Sample

PICKS = 60  # documents that are chosen to complement one another. A refit comes long before they run out
CANDIDATES = 2000
# With fewer labels than these, classes are still being found and the model's doubt says little.
FEWEST, FEWEST_PER_CLASS = 20, 3


def _points(sample: Sample, texts: list[str]) -> Block:
    """Unit rows in which similar documents lie close: by meaning if all of the sample is encoded, and by words."""
    words = unit_rows(sample.views_of(texts)[REDUCED])
    if sample.embedded is None or sample.encoded < len(sample) or sparse.issparse(words):
        return words
    vectors = sample.embedded.encoder.encode(texts) - sample.embedded.vectors.mean(axis=0)
    return unit_rows(np.hstack([unit_rows(vectors), WORDS_IN_GRAPH * words]))


def _likeness(left: Block, right: Block) -> np.ndarray:
    """Cosines cubed, as in the learner's graph, so that a document stands only for those close to it."""
    cosines = left @ right.T
    cosines = np.maximum(cosines.toarray() if is_sparse(cosines) else cosines, 0)
    return cosines * cosines * cosines


def covering(points: Block, weights: np.ndarray, known: Block, count: int) -> list[int]:
    """Rows, each of which stands for the most weight that neither the `known` rows nor earlier picks stand for.

    This is the greedy solution of facility location.
    """
    likeness, weights = _likeness(points, points), weights.astype(np.float32)
    covered = _likeness(points, known).max(axis=1, initial=0)
    gains, picks = weights @ np.maximum(likeness - covered[:, None], 0), []
    for _ in range(min(count, len(weights))):
        picks.append(pick := int(gains.argmax()))
        closer = np.flatnonzero(likeness[pick] > covered)
        before, after = covered[closer, None], likeness[pick, closer, None]
        gains -= weights[closer] @ (np.clip(likeness[closer], before, after) - before)
        covered[closer], gains[pick] = after[:, 0], -np.inf
    return picks


def non_answers(sample: Sample) -> np.ndarray:
    """Which rows have no word, or are a conventional non-answer."""
    return says_nothing(as_strings(sample.texts), has_known_terms(sample.views))


def useful_order(sample: Sample, fit: Fit | None, labelled: list[str]) -> np.ndarray:
    """All rows whose texts are neither `labelled` nor non-answers.

    Texts with many copies come first. The next cover what the model is unsure of, or without one the pile.
    """
    known = set(labelled)
    rows = np.array([row for row, text in enumerate(sample.texts) if text not in known], int)
    rows = rows[~non_answers(sample)[rows]]
    doubt = np.ones(len(sample))
    if fit is not None and len(labelled) >= max(FEWEST, FEWEST_PER_CLASS * len(fit.classes)):
        doubt = 1 - margins(fit.of_sample, fit.learner.multi_label)
    worth = worth_of_copies(np.round(sample.shares * sample.pile_size), sample.pile_size, doubt)
    doubt[~has_known_terms(sample.views)] = 0  # without a known term, a label teaches little
    rows = rows[np.argsort(-doubt[rows], kind="stable")]
    candidates = rows[:CANDIDATES]
    if len(candidates) == 0:
        return rows
    points = _points(sample, [*(sample.texts[row] for row in candidates), *labelled])
    picks = covering(points[: len(candidates)], doubt[candidates], points[len(candidates) :], PICKS)
    rows = np.concatenate([rows[picks], np.delete(rows, picks)])
    return rows[np.argsort(-worth[rows], kind="stable")]


def likeness_to(sample: Sample, texts: list[str]) -> np.ndarray:
    """How much each document of the sample resembles the nearest of some texts."""
    return _likeness(_points(sample, sample.texts), _points(sample, texts)).max(axis=1, initial=0)
