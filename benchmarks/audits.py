"""How often an audit's intervals hold, and its counts' error against a plain random sample of the same size.

python -m benchmarks.audits [--seed 0] [--audits 200] [--size 300] [--embeddings auto]

Each model is fitted once. The audits are simulated on its predictions, and answered from the corpus's own labels.
"""

import argparse

import numpy as np

from benchmarks.corpora import OTHER, SPLITS, mostly_other
from scalecat import Categorizer
from scalecat.learn.outcome import decide
from scalecat.scored.audit.estimates import (
    Audited,
    Estimate,
    estimate_accuracy,
    estimate_counts,
    estimate_precision,
    estimate_recall,
)
from scalecat.scored.audit.sampling import class_shares, draw, sampling_rates

CORPORA = {"banking": "BANKING77, mostly other", "clinc": "CLINC150, mostly other", "20ng": "20 Newsgroups"}


def fitted(name: str, seed: int, embeddings: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pool's probabilities and true classes, and which classes are wanted. Five labels a class."""
    split = SPLITS[name](seed)
    if name == "20ng":
        labels, other = split.draw(100, seed=seed), None
    else:
        (split, labels), other = mostly_other(split, seed), OTHER
    model = Categorizer(embeddings=embeddings, other=other).fit(list(split.texts), list(labels))
    pool = np.array([label is None for label in labels])
    truth = split.labels[pool, None] == model.classes_
    return model.predict_proba(list(split.texts[pool])), truth, model.classes_ != OTHER


def holds(estimate: Estimate, truth: np.ndarray) -> np.ndarray:
    """NaN where no interval was given."""
    return np.where(np.isnan(estimate.value), np.nan, (estimate.low <= truth) & (truth <= estimate.high))


def simulate(probabilities: np.ndarray, truth: np.ndarray, wanted: np.ndarray, audits: int, size: int) -> dict:
    generator, documents = np.random.default_rng(0), len(truth)
    predicted, counts, sums = decide(probabilities).given, truth.sum(axis=0), probabilities.sum(axis=0, dtype=float)
    hits = (predicted & truth).sum(axis=0)
    keys = generator.integers(0, 2**64, documents, np.uint64)
    rates = sampling_rates(probabilities, class_shares(predicted.sum(axis=0), documents))
    quarter = np.arange(documents) < documents // 4  # the corpora are sorted by class, so it is unlike the rest
    runs = []
    for seed in range(audits):
        rows, weights = draw(keys, rates, size, seed)
        sample = Audited(weights, probabilities[rows], predicted[rows], truth[rows])
        found = estimate_counts(sample, documents, sums)
        group = estimate_counts(sample, quarter.sum(), probabilities[quarter].sum(axis=0), inside=quarter[rows])
        plain = truth[generator.choice(documents, size, replace=False)].mean(axis=0) * documents
        runs.append(
            {
                "count": holds(found, counts)[wanted],
                "group": holds(group, truth[quarter].sum(axis=0))[wanted & truth[quarter].any(axis=0)],
                "accuracy": holds(estimate_accuracy(sample), hits.sum() / documents),
                "precision": holds(estimate_precision(sample), hits / predicted.sum(axis=0).clip(1))[wanted],
                "recall": holds(estimate_recall(sample), hits / counts)[wanted],
                "error": (found.value - counts)[wanted],
                "plain": (plain - counts)[wanted],
                "width": (found.high - found.low)[wanted],
            }
        )
    every = {key: np.array([run[key] for run in runs]) for key in runs[0]}
    error, plain = (np.sqrt(np.mean(every[key] ** 2)) for key in ("error", "plain"))
    return {
        "counts held": every["count"].mean(),
        "worst class": every["count"].mean(axis=0).min(),
        **{f"{key} held": np.nanmean(every[key]) for key in ("group", "accuracy", "precision", "recall")},
        "mean count": counts[wanted].mean(),
        "width": every["width"].mean(),
        "RMS error": error,
        "raw": np.sqrt(np.mean((predicted.sum(axis=0) - counts)[wanted] ** 2)),
        "plain sample": plain,
        "ratio": error / plain,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--size", type=int, default=300)
    parser.add_argument("--embeddings", default="auto")
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    args = parser.parse_args()
    for name in args.corpora:
        figures = simulate(*fitted(name, args.seed, args.embeddings), args.audits, args.size)
        print(f"{CORPORA[name]}:", ", ".join(f"{key} {value:.3g}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
