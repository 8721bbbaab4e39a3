"""The migration of an audit sheet that has no `design` column, as release 0.2 wrote them.

Such a sheet's seed is found by trying them all, and the audit is drawn again as that release drew it. So it needs the
model and the pile of its draw.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.special import betainc

from scalecat.errors import ScalecatError
from scalecat.labels.matching import match_rows
from scalecat.learn.informative import Candidates
from scalecat.scored.audit.coverage import find_coverage
from scalecat.scored.audit.design import classes_mark
from scalecat.scored.audit.sampling import Rows, predicted_shares, sampling_rates, sheet_of
from scalecat.scored.pile import ScoredBlock, ScoredPile
from scalecat.store.hashing import hash_numbers, hash_strings

SEEDS = 2**16
ON_SHEET, OFF_SHEET = 150, 100  # documents that the seed is found from
BEYOND_CHANCE = 1e-7


def _keys(block: ScoredBlock, is_trained_on: np.ndarray) -> np.ndarray:
    return hash_numbers(2 * block.rows.astype(np.uint64) + is_trained_on.astype(np.uint64)) ^ block.hashes


def _uniform(keys: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Shape (seeds, documents)."""
    salts = hash_numbers(seeds.astype(np.uint64) + np.uint64(SEEDS))
    return hash_numbers((salts[:, None] ^ keys).ravel()).reshape(len(seeds), len(keys)) / 2.0**64


def _lowest_priorities(seed: int, shares: np.ndarray, limit: int, block: ScoredBlock) -> Candidates:
    """That release drew each copy of a text on its own."""
    rates = sampling_rates(block.probabilities, shares)
    priorities = _uniform(_keys(block, block.is_trained_on), np.array([seed]))[0] / rates
    at = np.argsort(priorities, kind="stable")[:limit]
    return Candidates(limit, priorities[at], block.rows[at], Rows.of(block, at, priorities, rates, rates[at]))


def _clues(rows: np.ndarray, block: ScoredBlock) -> Candidates:
    at = np.flatnonzero(np.isin(block.rows, rows))
    keys = _keys(block, block.is_trained_on)[at]
    return Candidates.of(len(rows), np.zeros(len(at)), block.rows[at], keys, block.probabilities[at])


def _likeliest_seed(pile: ScoredPile, rows: np.ndarray, shares: np.ndarray) -> int:
    """The seed that best puts the sheet's documents before others. Only drawing again shows that it is right."""
    others = np.setdiff1d(np.arange(min(len(pile), len(rows) + OFF_SHEET)), rows)[:OFF_SHEET]
    clues = pile.ask("find the seed", found=partial(_clues, np.append(rows[:ON_SHEET], others)))["found"]
    keys, rates, on_sheet = clues.columns[0], sampling_rates(clues.columns[1], shares), np.isin(clues.rows, rows)
    lasts, intruders = [], []
    for seeds in np.arange(SEEDS).reshape(-1, 512):
        priority = _uniform(keys, seeds) / rates
        lasts.append(priority[:, on_sheet].max(axis=1, initial=0))
        intruders.append((priority[:, ~on_sheet] < lasts[-1][:, None]).sum(axis=1))
    return int(np.lexsort((np.concatenate(lasts), np.concatenate(intruders)))[0])


def _before_training(seed: int, block: ScoredBlock) -> tuple[int, Candidates]:
    """How many documents the model was trained on, and the lowest random numbers that they had before that."""
    numbers = _uniform(_keys(block, np.zeros(len(block), bool)), np.array([seed]))[0]
    return int(block.is_trained_on.sum()), Candidates.of(
        1000, np.where(block.is_trained_on, numbers, np.inf), block.rows
    )


def _seed_was_used_up(trained_on: int, lowest: Candidates) -> bool:
    """Whether the model has learnt from an earlier audit with the same seed. That one took the lowest numbers."""
    ranks = 1 + np.arange(len(lowest.rows))
    return bool((betainc(ranks, trained_on + 1 - ranks, lowest.sureness) < BEYOND_CHANCE).any())


def _ranks(sheet: pa.Table, drawn: pa.Table) -> np.ndarray:
    """Each row's place in the draw, or -1. If most rows are known by their text, an id is enough for the others."""
    ranks = match_rows(sheet, drawn)
    if np.mean(ranks >= 0) >= 0.5:
        free = {id_: rank for rank, id_ in enumerate(drawn["id"].to_pylist()) if rank not in ranks}
        for row in np.flatnonzero(ranks < 0):
            ranks[row] = free.pop(sheet["id"][int(row)].as_py(), -1)
    return ranks


def with_design(name: str, sheet: pa.Table, rows: np.ndarray, pile: ScoredPile) -> pa.Table:
    """The sheet with its `design`. `rows` are the positions of its documents in the pile. Three passes."""
    pile = replace(pile, predictor=pile.predictor.as_learnt())  # that release knew of no corrections
    coverage = find_coverage(pile.texts.hashes, [])
    shares = predicted_shares(pile, coverage)
    seed = _likeliest_seed(pile, rows[rows >= 0], shares)
    question = partial(_lowest_priorities, seed, shares, len(sheet) + 1)
    found = pile.ask("audit", drawn=question, trained=partial(_before_training, seed))
    lowest, mark = Rows(*found["drawn"].columns), classes_mark(pile.predictor.names)
    following = lowest.following(len(sheet))
    drawn = sheet_of(lowest.first(len(sheet)), following, np.ones(len(following), int), seed, coverage.rest, mark)

    ranks = _ranks(sheet, drawn)
    of_labelled = ranks[sheet["label"].is_valid().to_numpy()]
    if (ranks < 0).any() and sorted(of_labelled) != list(range(len(of_labelled))):
        trained_on = np.isin(hash_strings(sheet["text"]), pile.predictor.trained_hashes).sum()
        raise ScalecatError(
            f"{name} was not drawn by this model from these documents in this order, or rows were added or removed"
            + (f" (the model was trained on {trained_on:,} of its {len(sheet):,} rows)" if trained_on else "")
            + ". It has no `design` column, so nothing else can tell what its rows stand for. If that column was "
            "deleted, put it back. If the sheet is from release 0.2, give the model and the sources that it was "
            "drawn with. Do not change its labels."
        )
    if len(drawn) < len(pile) and _seed_was_used_up(*found["trained"]):
        raise ScalecatError(
            f"{name} is no random sample: release 0.2 drew it with the random numbers of an earlier audit that the "
            "model had learnt from, so its figures would be wrong. Its labels still serve for training. To count, "
            "give the earlier sheet with its own model, or draw a new audit with `suggest --audit`."
        )
    kept = sheet.select(["id", "text", "label"]).filter(ranks >= 0)
    return kept.append_column("design", drawn["design"].take(ranks[ranks >= 0]))
