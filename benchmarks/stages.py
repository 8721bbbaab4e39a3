"""Single stages beside scikit-learn's: `python -m benchmarks.stages`.

tf-idf and PCA take the 100,000 IMDB reviews. Kernel PCA and local PCA take 20,000 of them.
All reduce to 100 dimensions.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
from sklearn import decomposition
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from benchmarks import corpora, peer_script
from benchmarks.measure import race, report
from scalecat import KernelPCA, LocalPCA, RandomizedPCA, Tfidf


def tfidf_and_pca(repeats: int) -> None:
    texts = corpora.all_reviews()[0].tolist()
    RandomizedPCA().fit_transform(Tfidf().fit_transform(texts[:2000]))  # compile
    calls = {
        "ours": lambda: Tfidf(min_df=2).fit_transform(texts),
        "peer": lambda: peer_script.vectorizer().fit_transform(texts),
    }
    seconds, results = race(calls, repeats)
    report("tf-idf", seconds["ours"], seconds["peer"])

    X = results["peer"]
    calls = {
        "ours": lambda: RandomizedPCA(100).fit_transform(X),
        "TruncatedSVD": lambda: TruncatedSVD(100, random_state=0).fit_transform(X),
        "PCA": lambda: PCA(100, svd_solver="arpack", random_state=0).fit_transform(X),
    }
    seconds, results = race(calls, repeats)
    peer = min(("TruncatedSVD", "PCA"), key=seconds.__getitem__)
    ours, theirs = (results[name].var(axis=0, dtype=float).sum() for name in ("ours", peer))
    report("PCA", seconds["ours"], seconds[peer], f"The peer is {peer}; {ours / theirs:.1%} of its variance.")


def kernel_pca(X: Any, y: np.ndarray, repeats: int) -> None:
    half = len(y) // 2
    KernelPCA(5).fit_transform(X[:1000])  # compile
    peer = {"n_components": 100, "kernel": "rbf", "gamma": 0.5, "n_jobs": -1, "random_state": 0}
    models = {
        "default": KernelPCA(100),
        "nystrom": KernelPCA(100, solver="nystrom"),
        "randomized": decomposition.KernelPCA(eigen_solver="randomized", **peer),
        "arpack": decomposition.KernelPCA(eigen_solver="arpack", **peer),
        "Nystroem": make_pipeline(
            Nystroem(gamma=0.5, n_components=2000, n_jobs=-1, random_state=0), PCA(100, random_state=0)
        ),
    }
    seconds, reduced = race({name: partial(model.fit_transform, X) for name, model in models.items()}, repeats)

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
    sketch = TruncatedSVD(118, n_iter=2, random_state=0).fit(X)
    clusters = MiniBatchKMeans(50, random_state=0).fit_predict(
        normalize(sketch.components_.T * sketch.singular_values_)
    )
    columns = X.tocsc()
    parts = (columns[:, clusters == cluster] for cluster in np.unique(clusters))
    Z = np.hstack([PCA(22, random_state=0).fit_transform(part) for part in parts if part.shape[1] > 22])
    return Z[:, np.argsort(-Z.var(axis=0))[:100]]


def local_pca(X: Any, repeats: int) -> None:
    LocalPCA(5).fit_transform(X[:200, :500])  # compile
    calls = {"ours": partial(LocalPCA(100).fit_transform, X), "peer": partial(_local_pca_script, X)}
    seconds, reduced = race(calls, repeats)
    ours, peer = (reduced[name].var(axis=0, dtype=float).sum() for name in calls)
    report("local PCA", seconds["ours"], seconds["peer"], f"{ours / peer:.1%} of its variance.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    repeats, split = parser.parse_args().repeats, corpora.imdb()
    tfidf_and_pca(repeats)
    rows = np.random.default_rng(0).permutation(25_000)[:20_000]
    terms = Tfidf(min_df=2).fit_transform(split.texts[rows]).sorted_indices()
    kernel_pca(terms, split.labels[rows], repeats)
    local_pca(terms, repeats)
