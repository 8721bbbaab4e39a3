"""Many small experiments, each one task, and the methods that they compare."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from scalecat.errors import ScalecatWarning
from scalecat.experiments.draws import Split
from scalecat.experiments.rivals import naive_bayes_em, transductive_svm
from scalecat.learn.linear import LabelsOnly
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel_paper import PaperSequel
from scalecat.runtime.blocks import Blocks, identity
from scalecat.runtime.passes import map_blocks
from scalecat.text.tfidf import Tfidf

T = TypeVar("T")


def _run(trial: Callable[[], T]) -> T:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ScalecatWarning)
        return trial()


def run_trials(name: str, trials: Sequence[Callable[[], T]]) -> list[T]:
    blocks: Blocks[T] = Blocks(name, (1,) * len(trials), [partial(_run, trial) for trial in trials])
    return list(map_blocks(name, identity, [blocks], unit="trials"))


def accuracy(predicted: ArrayLike, truth: np.ndarray) -> float:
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


def summarise(results: Sequence[dict[str, float]]) -> dict[str, dict[str, float]]:
    """Each method's mean and standard deviation."""
    scores = {name: [result[name] for result in results] for name in results[0]}
    return {name: {"mean": float(np.mean(s)), "spread": float(np.std(s))} for name, s in scores.items()}


def comparison_rows(
    columns: dict[str, dict[str, dict[str, float]]], paper: dict[str, list[float | None]]
) -> list[list[str]]:
    """A header, a row per method of ours, and the paper's rows."""
    methods = next(iter(columns.values()))
    ours = [[m, *(f"{c[m]['mean']:.1f} ± {c[m]['spread']:.1f}" for c in columns.values())] for m in methods]
    theirs = [[f"paper: {m}", *("-" if v is None else f"{v:.1f}" for v in row)] for m, row in paper.items()]
    return [["", *columns], *ours, *theirs]
