"""Kernel PCA, local PCA and kNN beside scikit-learn, and at sizes that it cannot reach.

kernel  20,000 reviews, 100 dimensions
local   local PCA of 20,000 reviews, beside a script that clusters the terms and runs one PCA per cluster
knn     25,000 queries against 25,000 references, k = 100
exact   exact kernel PCA of 50,000 reviews on 2 workers of 2 GiB
linear  Nyström and local PCA from 100,000 to 1,000,000 synthetic documents, on the same workers
reuters every reduction at 500 dimensions with kNN and otherwise default settings
"""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
from sklearn import decomposition
from sklearn.cluster import MiniBatchKMeans
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks import corpora, grown
from benchmarks.measure import SCALECAT, race, report, run
from scalecat import Categorizer, CosineKNN, KernelPCA, LocalPCA, RandomizedPCA, Tfidf
from scalecat.experiments.reuters import listings

LIMITS = ("--workers", 2, "--memory-limit", "2GiB")


def _reviews(count: int) -> tuple[Any, np.ndarray, Tfidf]:
    split, tfidf = corpora.imdb(), Tfidf(min_df=2)
    order = np.random.default_rng(0).permutation(25_000)[:count]
    return tfidf.fit_transform(split.texts[order]).sorted_indices(), split.labels[order], tfidf


def _race(calls: dict[str, Any], options: argparse.Namespace) -> tuple[dict[str, float], dict[str, Any]]:
    if not options.cpu_time:
        return race(calls, 2)
    seconds, results = {}, {}
    with threadpool_limits(1), dask.config.set(num_workers=1):
        for name, call in calls.items():
            start = time.process_time()
            results[name] = call()
            seconds[name] = time.process_time() - start
    return seconds, results


def kernel(options: argparse.Namespace) -> None:
    X, y, *_ = _reviews(options.documents)
    half = len(y) // 2
    KernelPCA(5).fit_transform(X[:1000])  # compile
    jobs = 1 if options.cpu_time else -1
    peer = {"n_components": 100, "kernel": "rbf", "gamma": 0.5, "n_jobs": jobs, "random_state": 0}
    models = {
        "default": KernelPCA(100),
        "nystrom": KernelPCA(100, solver="nystrom"),
        "randomized": decomposition.KernelPCA(eigen_solver="randomized", **peer),
        "arpack": decomposition.KernelPCA(eigen_solver="arpack", **peer),
        "Nystroem": make_pipeline(
            Nystroem(gamma=0.5, n_components=2000, n_jobs=jobs, random_state=0), decomposition.PCA(100, random_state=0)
        ),
    }
    seconds, reduced = _race({name: partial(model.fit_transform, X) for name, model in models.items()}, options)

    def accuracy(name: str) -> float:
        Z = normalize(reduced[name])
        return 100 * LogisticRegression(C=10, max_iter=1000).fit(Z[:half], y[:half]).score(Z[half:], y[half:])

    fastest = min(("randomized", "arpack"), key=seconds.__getitem__)
    for ours, theirs in (("default", fastest), ("nystrom", "Nystroem")):
        variance = reduced[ours].var(axis=0, dtype=float).sum() / reduced[theirs].var(axis=0, dtype=float).sum()
        note = f"Accuracy {accuracy(ours):.2f}, peer {accuracy(theirs):.2f}; {variance:.1%} of its variance."
        report(f"kernel PCA, {ours} ({models[ours].solver_}) against {theirs}", seconds[ours], seconds[theirs], note)


def _local_pca_script(X: Any) -> np.ndarray:
    """What `LocalPCA` does, from scikit-learn's parts. It has no self-organising map, so k-means clusters the terms."""
    sketch = decomposition.TruncatedSVD(118, n_iter=2, random_state=0).fit(X)
    clusters = MiniBatchKMeans(50, random_state=0).fit_predict(
        normalize(sketch.components_.T * sketch.singular_values_)
    )
    columns = X.tocsc()
    parts = (columns[:, clusters == cluster] for cluster in np.unique(clusters))
    Z = np.hstack([decomposition.PCA(22, random_state=0).fit_transform(part) for part in parts if part.shape[1] > 22])
    return Z[:, np.argsort(-Z.var(axis=0))[:100]]


def local(options: argparse.Namespace) -> None:
    X = _reviews(options.documents)[0]
    LocalPCA(5).fit_transform(X[:200, :500])  # compile
    calls = {"ours": partial(LocalPCA(100).fit_transform, X), "peer": partial(_local_pca_script, X)}
    seconds, reduced = _race(calls, options)
    ours, peer = (reduced[name].var(axis=0, dtype=float).sum() for name in calls)
    report("local PCA", seconds["ours"], seconds["peer"], f"{ours / peer:.1%} of its variance.")


def knn(options: argparse.Namespace) -> None:
    X, y, tfidf = _reviews(25_000)
    test = tfidf.transform(corpora.imdb().test_texts).sorted_indices()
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


def exact(options: argparse.Namespace) -> None:
    corpus = corpora.write_jsonl(options.folder / "reviews.jsonl", *(part[:50_000] for part in corpora.all_reviews()))
    _train(corpus, "--reduce", "kernel-pca", "--kernel-solver", "exact")


def linear(options: argparse.Namespace) -> None:
    small, large = (grown.corpus(options.folder, count) for count in (100_000, 1_000_000))
    for flags in (("--reduce", "kernel-pca", "--kernel-solver", "nystrom"), ("--reduce", "local-pca")):
        first = _train(small, *flags)
        print(f"ten times the documents: {_train(large, *flags) / first:.1f}x the time")


def reuters(options: argparse.Namespace) -> None:
    (train, y), (test, truth) = (listings(corpora.stories(), in_training) for in_training in (True, False))
    for reduce in ("pca", "kernel-pca", "local-pca", "df", "none"):
        model = Categorizer("knn", reduce, 500).fit([story.text for story in train], y)
        print(f"{reduce}: {100 * model.score([story.text for story in test], truth):.2f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kernel, local, knn, exact, linear, reuters)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--documents", type=int, default=20_000, help="for `kernel` and `local`")
    parser.add_argument("--cpu-time", action="store_true", help="run those once, on one thread, and count CPU time")
    with tempfile.TemporaryDirectory() as scratch:
        options = parser.parse_args(namespace=argparse.Namespace(folder=Path(scratch)))
        for name in options.parts:
            parts[name](options)
