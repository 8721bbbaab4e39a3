"""What the papers' experiments share: their corpora's files, small trials of one task each, and the rival methods.

The methods that the SEQUEL paper compares itself with run in memory, for two classes.
Each takes training rows, their labels (None for the pool) and test rows, and predicts the test rows.
"""

import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from scalecat.errors import ScalecatError, unwarned
from scalecat.experiments.draws import Split
from scalecat.learn.linear import LabelsOnly
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel_paper import PaperSequel
from scalecat.runtime.passes import for_each
from scalecat.store.files import PathLike
from scalecat.text.tfidf import Tfidf

SMOOTHING = 0.03  # of naive Bayes. A tf-idf weight is some thirty times smaller than a count
EM_ROUNDS, POOL_WEIGHT, CO_TRAINING_ROUNDS = 10, 0.1, 30


def members(path: PathLike, archive_name: str | None = None) -> Iterator[tuple[str, str]]:
    """Each file's name and text. These corpora date from before UTF-8, and are Latin-1.

    A folder of several corpora stands for its archive whose name begins with `archive_name`.
    """
    path = Path(path)
    if archive_name and path.is_dir():
        path = min(path.glob(f"{archive_name}*.tar*"), default=path)
    if path.is_dir():
        for file in sorted(file for file in path.rglob("*") if file.is_file()):
            yield file.as_posix(), file.read_text("latin-1")
        return
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and (stream := archive.extractfile(member)):
                    yield member.name, stream.read().decode("latin-1")
    except (OSError, EOFError, tarfile.TarError):
        raise ScalecatError(f"{path} is not a folder or a whole tar archive. Check the path.") from None


def _parts(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Labelled rows, their codes, pool rows, classes."""
    codes, classes = pd.factorize(y, sort=True)
    return np.flatnonzero(codes >= 0), codes[codes >= 0], np.flatnonzero(codes < 0), classes


def naive_bayes_em(X: sparse.csr_matrix, y: np.ndarray, test: sparse.csr_matrix) -> np.ndarray:
    """Nigam, McCallum, Thrun and Mitchell's EM, with the pool weighted down."""
    labelled, codes, pool, classes = _parts(y)
    model = MultinomialNB(alpha=SMOOTHING).fit(X[labelled], codes)
    rows = sparse.vstack([X[labelled], *[X[pool]] * len(classes)])
    targets = np.concatenate([codes, np.repeat(np.arange(len(classes)), len(pool))])
    for _ in range(EM_ROUNDS):
        soft = POOL_WEIGHT * model.predict_proba(X[pool]).T.ravel()
        model.fit(rows, targets, sample_weight=np.concatenate([np.ones(len(codes)), soft]))
    return classes[model.predict(test)]


def transductive_svm(X: sparse.csr_matrix, y: np.ndarray, test: sparse.csr_matrix) -> np.ndarray:
    """Joachims' label switching, several pairs at a time, while the pool's weight grows to the labels'."""
    labelled, codes, pool, classes = _parts(y)
    model = LinearSVC(C=10, random_state=0, max_iter=10_000).fit(X[labelled], codes)
    rows, positives = X[np.concatenate([labelled, pool])], round(codes.mean() * len(pool))
    for weight in np.geomspace(1e-3, 1, 7) * len(codes) / len(pool):
        guesses = np.full(len(pool), -1)
        for _ in range(5):
            # Switching every pair that lowers the loss comes to ranking the pool and cutting at the share.
            ranks = np.argsort(np.argsort(-model.decision_function(X[pool])))
            if np.array_equal(guesses, guesses := (ranks < positives).astype(int)):
                break
            weights = np.concatenate([np.ones(len(codes)), np.full(len(pool), weight)])
            model.fit(rows, np.concatenate([codes, guesses]), sample_weight=weights)
    return classes[model.predict(test)]


def co_training(views: list[sparse.csr_matrix], y: np.ndarray, tests: list[sparse.csr_matrix]) -> np.ndarray:
    """Blum and Mitchell's: naive Bayes on each view labels its surest of 75 pool documents for both.

    A round takes one document of the rarer class and three of the other, per view.
    """
    labelled, codes, pool, classes = _parts(y)
    rows, targets, waiting = list(labelled), list(codes), list(np.random.default_rng(0).permutation(pool))
    rare = int(np.bincount(codes).argmin())
    for _ in range(CO_TRAINING_ROUNDS):
        for view, model in [(view, MultinomialNB(alpha=SMOOTHING).fit(view[rows], targets)) for view in views]:
            if len(offered := waiting[:75]) >= 4:
                order = np.argsort(model.predict_log_proba(view[offered]) @ ([-1, 1] if rare else [1, -1]))
                picked = [offered[i] for i in (order[-1], *order[:3])]
                rows, targets = rows + picked, targets + [rare, *[1 - rare] * 3]
                waiting = [row for row in waiting if row not in picked]
    models = [MultinomialNB(alpha=SMOOTHING).fit(view[rows], targets) for view in views]
    evidence = [model.predict_log_proba(test) for model, test in zip(models, tests)]
    return classes[(np.sum(evidence, axis=0) - models[0].class_log_prior_).argmax(axis=1)]


def _run(seed: int, trial: Callable[..., dict[str, float]], *arguments: object) -> dict[str, float]:
    with unwarned():
        return trial(seed, *arguments)


def run_trials(name: str, seeds: int, trial: Callable[..., dict[str, float]], *arguments: object) -> pd.DataFrame:
    """A row for each seed, with each method's score from `trial(seed, *arguments)`."""
    return pd.DataFrame(for_each(name, _run, range(seeds), trial, *arguments, unit="trials"))


def accuracy(predicted: ArrayLike, truth: np.ndarray | str) -> float:
    return 100 * float(np.mean(predicted == truth))


def compare(split: Split, y: np.ndarray, tfidf: Tfidf, seed: int) -> dict[str, float]:
    """Each method's test accuracy, on the same tf-idf rows."""
    X, test = tfidf.fit_transform(split.texts), tfidf.transform(split.test_texts)
    predictions = {
        "sequel": Sequel(random_state=seed).fit(X, y).predict(test),
        "sequel-paper": PaperSequel(random_state=seed).fit(X, y).predict(test),
        "first stage": PaperSequel(max_rounds=0, random_state=seed).fit(X, y).predict(test),
        "labels only": LabelsOnly().fit(X, y).predict(test),
        "TSVM": transductive_svm(X, y, test),
        "naive Bayes EM": naive_bayes_em(X, y, test),
        "all labels": LabelsOnly().fit(X, split.labels).predict(test),
    }
    return {name: accuracy(predicted, split.test_labels) for name, predicted in predictions.items()}


def summarise(scores: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Each method's mean and standard deviation."""
    return pd.DataFrame({"mean": scores.mean(), "spread": scores.std(ddof=0)}).to_dict("index")


def comparison_rows(columns: dict[str, Any], paper: dict[str, list[float | None]]) -> list[list[str]]:
    """From summaries by column: a header, a row per method of ours, and the paper's rows."""
    methods = next(iter(columns.values()))
    ours = [[m, *(f"{c[m]['mean']:.1f} ± {c[m]['spread']:.1f}" for c in columns.values())] for m in methods]
    theirs = [[f"paper: {m}", *("-" if v is None else f"{v:.1f}" for v in row)] for m, row in paper.items()]
    return [["", *columns], *ours, *theirs]
