"""What to label next: documents that the model is unsure of, or the likeliest members of one class."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.embed.encoder import Encoder
from scalecat.features.texts import repeated_texts
from scalecat.features.views import REDUCED
from scalecat.learn.repeats import MUCH_REPEATED, is_much_repeated
from scalecat.linalg.neighbours import not_redundant
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.phrases import common_texts
from scalecat.scored.pile import Predictor, ScoredBlock, ScoredPile
from scalecat.scored.predictions import with_class
from scalecat.scored.themes import Drawn, leftovers, summaries
from scalecat.store.declared import Summary

CANDIDATES_PER_PICK = 20
MOST_GROUPS = 500  # more picks than this are spread by redundancy alone, since clustering would take long
MOST_THEME_ROWS, ROWS_PER_THEME_ROW = 5, 4
FEWEST_COPIES = 5  # from which a much-repeated text is asked about first
ROWS_PER_PRESUMED = 4  # so that presumed non-answers take at most a quarter of a sheet


def _candidates(block: ScoredBlock, priority: np.ndarray, limit: int, **columns: Block) -> PrioritySample:
    """Left out: a labelled document, a text that the model was trained on, a text without an answer."""
    priority = np.where(block.is_unlabeled & ~block.answers.is_missing, priority, np.inf)
    return block.sample(limit, priority, (), probabilities=block.probabilities, **columns)


def _least_sure(limit: int, block: ScoredBlock) -> PrioritySample:
    return _candidates(block, np.where(block.has_terms, block.margins, np.inf), limit, features=block.views[REDUCED])


def worth_of_copies(copies: np.ndarray, documents: int, uncertainty: np.ndarray) -> np.ndarray:
    """One answer settles all copies of a text. This is 0 unless they are a good part of the corpus's `documents`.

    A sure model lowers the worth only so far, since it may be wrong about all the copies at once.
    """
    return np.where(is_much_repeated(copies, documents, FEWEST_COPIES), copies * (1 + uncertainty), 0)


def _commonest(copies: dict[int, int], documents: int, limit: int, block: ScoredBlock) -> PrioritySample:
    counts = np.zeros(len(block))
    at = np.flatnonzero(np.isin(block.hashes, np.array(list(copies), np.uint64)))
    counts[at] = [copies[key] for key in block.hashes[at].tolist()]
    worth = worth_of_copies(counts, documents, 1 - block.margins)
    return _candidates(block, np.where(worth > 0, -worth, np.inf), limit)


def _likeliest(code: int, limit: int, block: ScoredBlock) -> PrioritySample:
    log_odds = block.predictor.log_odds(block.probabilities, code)
    return _candidates(block, np.where(block.has_terms, -log_odds, np.inf), limit)


def representatives(features: Block, margin: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` candidates, least sure first: the most typical of each of `count` groups, none redundant."""
    features, order = unit_rows(features), np.arange(len(margin))
    if count < len(margin) and count <= MOST_GROUPS and features.shape[1]:
        from sklearn.cluster import KMeans  # slow to import, and training does not need it

        # k-means warns if it has fewer different points than groups. Equal points have equal random projections.
        projections = features @ np.random.default_rng(0).normal(size=features.shape[1])
        different = len(np.unique(projections.round(4)))
        groups = KMeans(min(count, different), n_init=1, max_iter=20, random_state=0)
        distances = np.asarray(groups.fit_transform(features, sample_weight=1.001 - margin))  # It may be a data frame.
        typical = np.unique(distances.argmin(axis=0))
        order = np.concatenate([typical, np.delete(order, typical)])
    return np.sort(order[not_redundant(features[order], count)])


def _sheet(documents: pd.DataFrame | PrioritySample, suggested: pa.Array, confidence: np.ndarray) -> pa.Table:
    columns = {name: pa.array(documents[name], pa.string()) for name in ("id", "text")}
    columns["label"] = pa.nulls(len(documents), pa.string())
    return pa.table(columns | {"suggested": suggested, "confidence": np.round(np.asarray(confidence, float), 6)})


def _as_predicted(predictor: Predictor, candidates: PrioritySample) -> pa.Table:
    outcome = predictor.decide(candidates["probabilities"])
    return _sheet(candidates, predictor.label_column(outcome.given), outcome.confidence)


def _repeated_label(predictor: Predictor, name: str | None, rows: int) -> pa.Array:
    """A column that suggests one class throughout, or none."""
    assigned = np.tile(np.array(predictor.names) == name, (rows, 1))
    return predictor.label_column(assigned, np.full(rows, name is None))


def _likeliest_members(corpus: ScoredPile, count: int, name: object) -> pa.Table:
    """A sheet of the texts likeliest to be of one class, the likeliest first, with their probability of it."""
    predictor, code = with_class(corpus.predictor, name)
    best = replace(corpus, predictor=predictor).ask("suggest", best=partial(_likeliest, code, count))["best"]
    return _sheet(best, _repeated_label(predictor, str(name), len(best)), best["probabilities"][:, code])


def _typical_of_themes(corpus: ScoredPile, left: Drawn, themes: list[Summary], taken: list[str]) -> pa.Table:
    """A sheet with one unlabeled example of each theme. A forgotten class would show there."""
    theme_of = {example["row"]: theme["name"] for theme in themes for example in theme["examples"]}
    examples = left.sample.to_pandas().set_index("row").loc[list(theme_of)]
    _, whole_texts = corpus.documents_at(np.array(list(theme_of)))
    examples = examples.assign(text=whole_texts, theme=list(theme_of.values()))
    picks = examples[examples["is_unlabeled"] & ~examples["text"].isin(taken)].drop_duplicates("theme")
    suggested = _repeated_label(corpus.predictor, corpus.predictor.classes.other, len(picks))
    return _sheet(picks, suggested, picks["confidence"])


def suggestions(
    corpus: ScoredPile, count: int, encoder: Encoder | None, for_class: object = None
) -> tuple[pa.Table, list[Summary]]:
    """A sheet of the documents most worth labelling, and the themes of the documents of no class.

    The sheet has presumed non-answers, then much-repeated texts, then unsure ones, and last examples of the themes.
    """
    if for_class is not None:
        return _likeliest_members(corpus, count, for_class), []
    keys, copies = (column[: round(1 / MUCH_REPEATED)].tolist() for column in repeated_texts(corpus.texts.hashes)[:2])
    commonest = partial(_commonest, dict(zip(keys, copies)), len(corpus), count)
    least_sure = partial(_least_sure, CANDIDATES_PER_PICK * min(count, MOST_GROUPS) + 2 * count)
    answers = corpus.ask("suggest", repeated=commonest, unsure=least_sure, leftovers=leftovers, common=common_texts)
    predictor, repeated, unsure = corpus.predictor, answers["repeated"], answers["unsure"]

    common = answers["common"].commonest()
    presumed = common[common["is_presumed"]].head(math.ceil(count / ROWS_PER_PRESUMED))
    count -= len(presumed)
    sheet = _as_predicted(predictor, repeated).slice(0, count)
    if room := count - len(sheet):
        others = np.flatnonzero(~np.isin(unsure["key"], repeated["key"]))
        picks = others[representatives(unsure["features"][others], unsure["priority"][others], room)]
        sheet = pa.concat_tables([sheet, _as_predicted(predictor, unsure).take(picks)])
    themes = summaries(answers["leftovers"], encoder)
    if largest := themes[: min(MOST_THEME_ROWS, count // ROWS_PER_THEME_ROW, room)]:
        typical = _typical_of_themes(corpus, answers["leftovers"], largest, sheet["text"].to_pylist())
        sheet = pa.concat_tables([sheet.slice(0, count - len(typical)), typical])
    first = _sheet(presumed, _repeated_label(predictor, None, len(presumed)), np.zeros(len(presumed)))
    return pa.concat_tables([first, sheet]), themes
