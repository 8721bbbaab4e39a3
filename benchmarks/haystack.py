"""Wanted classes among unrelated sentences: `python -m benchmarks.haystack`.

The corpora are synthetic: BANKING77, shuffled into IMDB's sentences. A quarter of the classes are wanted, with 5 labels
each. The figure is macro F1 on the pool, with the sentences and without.
"""

import argparse
import re
import warnings
from typing import NamedTuple

import dask
import numpy as np
from sklearn.metrics import f1_score

from benchmarks import corpora
from benchmarks.corpora import OTHER
from scalecat import Categorizer

SCORED_HAY = 100_000  # sentences, which stand for all of them in the score


class Scored(NamedTuple):
    """The pool's bank queries, and a part of the hay with the weight of all of it."""

    texts: np.ndarray
    truth: np.ndarray
    weights: np.ndarray


@corpora.cached
def sentences_of_reviews() -> list[str]:
    reviews = " ".join(corpora.all_reviews()[0]).replace("<br />", " ")
    return list(dict.fromkeys(text for text in re.split(r"(?<=[.!?]) +", reviews) if 20 <= len(text) <= 300))


def fit_in_hay(truth: np.ndarray, y: np.ndarray, n_hay: int, seed: int, embeddings: str) -> tuple[Categorizer, Scored]:
    queries = corpora.banking().texts
    hay = np.random.default_rng(0).permutation(np.array(sentences_of_reviews()[:n_hay], object))
    texts, labels = np.append(queries, hay), np.append(y, np.full(len(hay), None))
    order = np.random.default_rng(seed).permutation(len(texts))
    model = Categorizer(other=OTHER, embeddings=embeddings, seed=seed).fit(texts[order], labels[order])
    in_pool, scored = np.equal(y, None), hay[:SCORED_HAY]
    return model, Scored(
        np.append(queries[in_pool], scored),
        np.append(truth[in_pool], np.full(len(scored), OTHER)),
        np.append(np.ones(in_pool.sum()), np.full(len(scored), len(hay) / max(len(scored), 1))),
    )


def share_ratio(model: Categorizer, scored: Scored) -> float:
    return (1 - model.summary_["class_shares"][OTHER]) / np.average(scored.truth != OTHER, weights=scored.weights)


def classes_trial(n_hay: int, seed: int, embeddings: str) -> list[float]:
    split, y = corpora.mostly_other(corpora.banking(), seed)
    model, scored = fit_in_hay(split.labels, y, n_hay, seed, embeddings)
    wanted, predicted = np.unique(y[np.not_equal(y, None)]), model.predict(scored.texts)
    f1 = f1_score(scored.truth, predicted, labels=wanted, average="macro", sample_weight=scored.weights)
    return [100 * f1, share_ratio(model, scored)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hay", nargs="+", type=int, default=[0, 1_000_000], help="the numbers of sentences")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--embeddings", default="auto")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with dask.config.set(scheduler="sync"):
        for n_hay in args.hay:
            f1, ratio = np.mean([classes_trial(n_hay, seed, args.embeddings) for seed in args.seeds], axis=0)
            print(f"{n_hay:,} sentences: macro F1 {f1:.1f}, and {ratio:.2f} times the true share", flush=True)
