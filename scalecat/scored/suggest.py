"""What to label next: documents that the model is unsure of, or the likeliest members of one class."""

import math
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from sklearn.exceptions import ConvergenceWarning

from scalecat.embed.encoder import Encoder
from scalecat.features.texts import repeated_texts
from scalecat.features.views import REDUCED
from scalecat.learn.informative import Candidates, not_redundant
from scalecat.learn.repeats import MUCH_REPEATED, is_much_repeated
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import stack
from scalecat.scored.phrases import Common, common_texts
from scalecat.scored.pile import Predictor, ScoredBlock, ScoredPile
from scalecat.scored.predictions import with_class
from scalecat.scored.themes import Drawn, leftovers, summaries
from scalecat.store.declared import Summary

CANDIDATES_PER_PICK = 20
MOST_GROUPS = 500  # more picks than this are spread by redundancy alone, since clustering would take long
MOST_THEME_ROWS, ROWS_PER_THEME_ROW = 5, 4
FEWEST_COPIES = 5  # from which a much-repeated text is asked about first
ROWS_PER_PRESUMED = 4  # so that presumed non-answers take at most a quarter of a sheet


class _DistinctTexts(Candidates):
    """Candidates whose first column holds their texts' hashes. Adding two sets keeps each text once."""

    def __add__(self, other: Candidates) -> Candidates:
        pairs = zip((self.sureness, self.rows, *self.columns), (other.sureness, other.rows, *other.columns))
        sureness, rows, *columns = map(stack, pairs)
        first = np.unique(columns[0], return_index=True)[1]
        return _DistinctTexts.of(self.limit, sureness[first], rows[first], *(column[first] for column in columns))


def _candidates(block: ScoredBlock, sureness: np.ndarray, limit: int) -> Candidates:
    """Left out: a labelled document, a text that the model was trained on, a text without an answer."""
    at = np.flatnonzero(~block.has_label & ~block.is_trained_on & ~block.answers.is_missing)
    at = at[np.unique(block.hashes[at], return_index=True)[1]]
    at = Candidates.of(limit, sureness[at], at).rows
    columns = block.hashes[at], block.ids(at), block.texts(at), block.views[REDUCED][at], block.probabilities[at]
    return _DistinctTexts(limit, sureness[at], block.rows[at], columns)


def _least_sure(limit: int, block: ScoredBlock) -> Candidates:
    margin = block.predictor.margins(block.probabilities)
    return _candidates(block, np.where(block.has_terms, margin, np.inf), limit)


def worth_of_copies(copies: np.ndarray, documents: int, uncertainty: np.ndarray) -> np.ndarray:
    """One answer settles all copies of a text. This is 0 unless they are a good part of the corpus's `documents`.

    A sure model lowers the worth only so far, since it may be wrong about all the copies at once.
    """
    return np.where(is_much_repeated(copies, documents, FEWEST_COPIES), copies * (1 + uncertainty), 0)


def _commonest(copies: dict[int, int], documents: int, limit: int, block: ScoredBlock) -> Candidates:
    counts = np.zeros(len(block))
    at = np.flatnonzero(np.isin(block.hashes, np.array(list(copies), np.uint64)))
    counts[at] = [copies[key] for key in block.hashes[at].tolist()]
    worth = worth_of_copies(counts, documents, 1 - block.predictor.margins(block.probabilities))
    return _candidates(block, np.where(worth > 0, -worth, np.inf), limit)


def _likeliest(code: int, limit: int, block: ScoredBlock) -> Candidates:
    log_odds = block.predictor.log_odds(block.probabilities, code)
    return _candidates(block, np.where(block.has_terms, -log_odds, np.inf), limit)


def representatives(features: Block, margin: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` candidates, least sure first: the most typical of each of `count` groups, none redundant."""
    features, order = unit_rows(features), np.arange(len(margin))
    if count < len(margin) and count <= MOST_GROUPS and features.shape[1]:
        from sklearn.cluster import KMeans  # slow to import, and training does not need it

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # duplicates leave groups empty
            groups = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(features, sample_weight=1.001 - margin)
        typical = np.unique(np.asarray(groups.transform(features)).argmin(axis=0))
        order = np.concatenate([typical, np.delete(order, typical)])
    return np.sort(order[not_redundant(features[order], count)])


def _sheet(
    predictor: Predictor, ids: np.ndarray, texts: np.ndarray, assigned: np.ndarray, confidence: np.ndarray
) -> pa.Table:
    return pa.table(
        {
            "id": pa.array(ids, pa.string()),
            "text": pa.array(texts, pa.string()),
            "label": pa.nulls(len(ids), pa.string()),
            "suggested": predictor.label_column(assigned),
            "confidence": np.round(np.asarray(confidence, float), 6),
        }
    )


def _likeliest_members(pile: ScoredPile, count: int, name: object) -> pa.Table:
    """A sheet of the texts likeliest to be of one class, the likeliest first, with their probability of it."""
    predictor, code = with_class(pile.predictor, name)
    pile = replace(pile, predictor=predictor)
    _, ids, texts, _, probabilities = pile.ask("suggest", best=partial(_likeliest, code, count))["best"].columns
    assigned = np.tile(np.arange(probabilities.shape[1]) == code, (len(ids), 1))
    return _sheet(pile.predictor, ids, texts, assigned, probabilities[:, code])


def _typical_of_themes(pile: ScoredPile, left: Drawn, themes: list[Summary], taken: set[str]) -> pa.Table:
    """A sheet with one unlabeled example of each theme. A forgotten class would show there."""
    sample = left.documents.set_index("row")
    rows = [example["row"] for theme in themes for example in theme["examples"]]
    _, whole = pile.documents_at(np.array(rows))
    text_of, picks = dict(zip(rows, whole)), dict[str, int]()
    for theme in themes:
        for row in (example["row"] for example in theme["examples"]):
            if sample.at[row, "is_unlabeled"] and text_of[row] not in taken:
                picks[text_of[row]] = row
                break
    picked = sample.loc[list(picks.values())]
    assigned = np.tile(np.array(pile.predictor.names) == pile.predictor.classes.other, (len(picked), 1))
    return _sheet(pile.predictor, picked["id"], np.array(list(picks), object), assigned, picked["confidence"])


def _presumed(predictor: Predictor, common: Common, count: int) -> pa.Table:
    """A sheet of the commonest texts that have no answer until a person says otherwise. It suggests no class."""
    examples = [common.examples[key] for key in common.copies() if common.examples[key].is_presumed][:count]
    ids = np.array([example.id for example in examples], object)
    texts = np.array([example.text for example in examples], object)
    no_class = np.zeros((len(ids), len(predictor.names)), bool)
    sheet = _sheet(predictor, ids, texts, no_class, np.zeros(len(ids)))
    return sheet.set_column(3, "suggested", predictor.label_column(no_class, np.ones(len(ids), bool)))


def suggestions(
    pile: ScoredPile, count: int, encoder: Encoder | None, for_class: object = None
) -> tuple[pa.Table, list[Summary]]:
    """A sheet of the documents most worth labelling, and the themes of the documents of no class."""
    if for_class is not None:
        return _likeliest_members(pile, count, for_class), []
    limit = CANDIDATES_PER_PICK * min(count, MOST_GROUPS) + 2 * count
    keys, copies = (column[: round(1 / MUCH_REPEATED)].tolist() for column in repeated_texts(pile.texts.hashes)[:2])
    commonest = partial(_commonest, dict(zip(keys, copies)), len(pile), count)
    answers = pile.ask(
        "suggest", common=commonest, unsure=partial(_least_sure, limit), leftovers=leftovers, texts=common_texts
    )
    presumed = _presumed(pile.predictor, answers["texts"], math.ceil(count / ROWS_PER_PRESUMED))
    common, unsure = answers["common"], answers["unsure"]
    _, ids, texts, features, probabilities = map(stack, zip(common.columns, unsure.columns))
    picks, others = np.arange(len(common.rows)), np.flatnonzero(~np.isin(unsure.columns[0], common.columns[0]))
    count -= len(presumed)
    picks = picks[:count]
    if room := count - len(picks):
        rows = len(picks) + others
        picks = np.append(picks, rows[representatives(features[rows], unsure.sureness[others], room)])
    outcome = pile.predictor.decide(probabilities[picks])
    sheet = _sheet(pile.predictor, ids[picks], texts[picks], outcome.given, outcome.confidence)

    themes = summaries(answers["leftovers"], encoder)
    if largest := themes[: min(MOST_THEME_ROWS, count // ROWS_PER_THEME_ROW, room)]:
        typical = _typical_of_themes(pile, answers["leftovers"], largest, set(texts[picks]))
        sheet = pa.concat_tables([sheet.slice(0, count - len(typical)), typical])
    return pa.concat_tables([presumed, sheet]), themes
