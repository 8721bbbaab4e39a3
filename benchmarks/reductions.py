"""Kernel PCA, local PCA and kNN beside scikit-learn, and at sizes that it cannot reach.

kernel  20,000 reviews, 100 dimensions
knn     25,000 queries against 25,000 references, k = 100
exact   exact kernel PCA of 50,000 reviews on 2 workers of 2 GiB
linear  Nyström and local PCA from 100,000 to 1,000,000 synthetic documents, on the same workers
reuters every reduction at 500 dimensions with kNN and otherwise default settings
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import decomposition
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from benchmarks import corpora, grown
from benchmarks.measure import SCALECAT, race, report, run
from scalecat import Categorizer, CosineKNN, KernelPCA, RandomizedPCA, Tfidf
from scalecat.experiments.reuters import listings

LIMITS = ("--workers", 2, "--memory-limit", "2GiB")


def _reviews() -> tuple[Any, ...]:
    split, tfidf = corpora.imdb(), Tfidf(min_df=2)
    order = np.random.default_rng(0).permutation(25_000)
    X = tfidf.fit_transform(split.texts[order])
    return (
        X.sorted_indices(),
        split.labels[order],
        tfidf.transform(split.test_texts).sorted_indices(),
        split.test_labels,
    )


def kernel(folder: Path) -> None:
    X, y = (part[:20_000] for part in _reviews()[:2])
    KernelPCA(5).fit_transform(X[:3000])  # compile
    peer = {"n_components": 100, "kernel": "rbf", "gamma": 0.5, "n_jobs": -1, "random_state": 0}
    models = {
        "default": KernelPCA(100),
        "nystrom": KernelPCA(100, solver="nystrom"),
        "randomized": decomposition.KernelPCA(eigen_solver="randomized", **peer),
        "arpack": decomposition.KernelPCA(eigen_solver="arpack", **peer),
        "Nystroem": make_pipeline(
            Nystroem(gamma=0.5, n_components=2000, n_jobs=-1, random_state=0), decomposition.PCA(100, random_state=0)
        ),
    }
    seconds, reduced = race({name: lambda model=model: model.fit_transform(X) for name, model in models.items()}, 2)

    def accuracy(name: str) -> float:
        Z = normalize(reduced[name])
        return 100 * LogisticRegression(C=10, max_iter=1000).fit(Z[:10_000], y[:10_000]).score(Z[10_000:], y[10_000:])

    fastest = min(("randomized", "arpack"), key=seconds.__getitem__)
    for ours, theirs in (("default", fastest), ("nystrom", "Nystroem")):
        variance = reduced[ours].var(axis=0, dtype=float).sum() / reduced[theirs].var(axis=0, dtype=float).sum()
        note = f"Accuracy {accuracy(ours):.2f}, peer {accuracy(theirs):.2f}; {variance:.1%} of its variance."
        report(f"kernel PCA, {ours} ({models[ours].solver_}) against {theirs}", seconds[ours], seconds[theirs], note)


def knn(folder: Path) -> None:
    X, y, test, _ = _reviews()
    pca = RandomizedPCA().fit(X)
    forms = {"tf-idf": (X, test), "100 dimensions": tuple(normalize(pca.transform(rows)) for rows in (X, test))}
    for name, (references, queries) in forms.items():
        CosineKNN().fit(references[:200], y[:200]).predict(queries[:9])  # compile
        # On dense rows of unit length, Euclidean distance gives the same neighbours and scikit-learn's fastest code.
        metric = "cosine" if name == "tf-idf" else "euclidean"
        models = {"ours": CosineKNN(weights="uniform"), "peer": KNeighborsClassifier(100, metric=metric, n_jobs=-1)}
        calls = {k: lambda m=m, r=references, q=queries: m.fit(r, y).predict(q) for k, m in models.items()}
        seconds, found = race(calls, 1 if name == "tf-idf" else 3)
        report(f"kNN, {name}", *seconds.values(), f"{np.mean(found['ours'] == found['peer']):.2%} agree.")


def _train(corpus: Path, *flags: str) -> float:
    done = run(*SCALECAT, "train", corpus, "-o", corpus.with_name("model"), "--json", *LIMITS, *flags, memory=True)
    reduction = json.loads(done.stdout)["reduction"]
    print(f"{reduction}: {done.seconds:.0f} s, largest process {done.largest_gib:.2f} GiB", flush=True)
    return done.seconds


def exact(folder: Path) -> None:
    corpus = corpora.write_jsonl(folder / "reviews.jsonl", *(part[:50_000] for part in corpora.all_reviews()))
    _train(corpus, "--reduce", "kernel-pca", "--kernel-solver", "exact")


def linear(folder: Path) -> None:
    small, large = (grown.corpus(folder, count) for count in (100_000, 1_000_000))
    for flags in (("--reduce", "kernel-pca", "--kernel-solver", "nystrom"), ("--reduce", "local-pca")):
        first = _train(small, *flags)
        print(f"ten times the documents: {_train(large, *flags) / first:.1f}x the time")


def reuters(folder: Path) -> None:
    (train, y), (test, truth) = (listings(corpora.stories(), in_training) for in_training in (True, False))
    for reduce in ("pca", "kernel-pca", "local-pca", "df", "none"):
        model = Categorizer("knn", reduce, 500).fit([story.text for story in train], y)
        print(f"{reduce}: {100 * model.score([story.text for story in test], truth):.2f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kernel, knn, exact, linear, reuters)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().parts:
            parts[name](Path(scratch))
