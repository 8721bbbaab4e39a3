"""Wanted classes among unrelated sentences: `python -m benchmarks.haystack [--hay 0 1000000] [--embeddings none]`.

The pile is synthetic: mostly-other BANKING77, shuffled into distinct sentences of IMDB's reviews.
"""

import argparse
import re
import warnings

import dask
import numpy as np
from sklearn.metrics import f1_score

from benchmarks import corpora
from benchmarks.corpora import OTHER
from benchmarks.few_labels import show
from benchmarks.vectors import remembered_vectors
from scalecat import Categorizer

SCORED_HAY = 100_000  # sentences, which stand for all of them in the score


@corpora.cached
def sentences_of_reviews() -> list[str]:
    reviews = " ".join(corpora.all_reviews()[0]).replace("<br />", " ")
    return list(dict.fromkeys(text for text in re.split(r"(?<=[.!?]) +", reviews) if 20 <= len(text) <= 300))


def trial(n_hay: int, seed: int, embeddings: str) -> list[float]:
    """Macro F1 of the wanted classes on the pool, and their estimated share over the true one."""
    split, y = corpora.mostly_other(corpora.banking(), seed)
    generator = np.random.default_rng(seed)
    hay = generator.permutation(np.array(sentences_of_reviews()[:n_hay], object))
    texts, labels = np.append(split.texts, hay), np.append(y, np.full(len(hay), None))
    order = generator.permutation(len(texts))
    model = Categorizer(other=OTHER, embeddings=embeddings, seed=seed).fit(texts[order], labels[order])

    in_pool, scored = np.equal(y, None), hay[:SCORED_HAY]
    truth = np.append(split.labels[in_pool], np.full(len(scored), OTHER))
    weights = np.append(np.ones(in_pool.sum()), np.full(len(scored), len(hay) / max(len(scored), 1)))
    predicted, wanted = model.predict(np.append(split.texts[in_pool], scored)), np.unique(y[~in_pool])
    f1 = f1_score(truth, predicted, labels=wanted, average="macro", sample_weight=weights)
    return [100 * f1, (1 - model.summary_["class_shares"][OTHER]) / np.average(truth != OTHER, weights=weights)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hay", nargs="+", type=int, default=[0, 1_000_000])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--embeddings", default="auto")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    show("sentences", "macro F1", "estimated share over the true one")
    with dask.config.set(scheduler="sync"), remembered_vectors():
        for n_hay in arguments.hay:
            f1, ratio = np.mean([trial(n_hay, seed, arguments.embeddings) for seed in arguments.seeds], axis=0)
            show(f"{n_hay:,}", f"{f1:.1f}", f"{ratio:.2f}")
