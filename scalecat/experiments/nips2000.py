"""The SEQUEL paper's table 3, on stand-ins from 20 Newsgroups: the workshop's own data could not be found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.feature_selection import chi2

from scalecat.errors import ScalecatError
from scalecat.experiments.draws import Split
from scalecat.experiments.trials import compare, comparison_rows, members, run_trials, summarise
from scalecat.store.files import PathLike
from scalecat.text.tfidf import Tfidf


@dataclass(frozen=True)
class StandIn:
    classes: tuple[str, str]  # hierarchies of newsgroups
    labelled: int
    pool: int
    test: int
    terms: int
    removed: slice  # of the terms, ranked by how well they tell the classes apart in the training split
    headers: bool


STAND_INS = {
    "P2 stand-in": StandIn(("comp", "rec"), 500, 5481, 1000, 200, removed=slice(200, None), headers=True),
    "P6 stand-in": StandIn(("sci", "talk"), 50, 3952, 100, 1000, removed=slice(100), headers=False),
}
PAPER: dict[str, list[float | None]] = {"labels only": [98.8, 60.0], "SEQUEL": [99.5, 75.0], "TSVM": [99.7, 80.0]}


def trial(seed: int, texts: np.ndarray, labels: np.ndarray, shape: StandIn) -> dict[str, float]:
    rows = np.random.default_rng(seed).permutation(len(texts))
    test, train = rows[: shape.test], rows[shape.test :][: shape.labelled + shape.pool]
    split, tfidf = Split(texts[train], labels[train], texts[test], labels[test]), Tfidf(min_df=2, symbols=False)
    telling, _ = chi2(tfidf.fit_transform(split.texts), split.labels)
    removed = tfidf.terms_[np.argsort(-telling)[shape.removed]].tolist()
    return compare(split, split.draw(shape.labelled, seed), Tfidf(shape.terms, stop_words=removed, symbols=False), seed)


def reproduce(path: PathLike, seeds: int) -> dict[str, Any]:
    posts = [(f"/{name}".split("/")[-2].split(".")[0], text) for name, text in sorted(members(path, "20news"))]
    table = {}
    for name, shape in STAND_INS.items():
        pairs = [(c, text if shape.headers else text.partition("\n\n")[2]) for c, text in posts if c in shape.classes]
        if len(pairs) < shape.labelled + shape.pool + shape.test:
            raise ScalecatError(f"{path} is not 20 Newsgroups, which the stand-ins need. Give its archive or folder.")
        labels, texts = np.array(pairs, object).T
        table[name] = summarise(run_trials(name, seeds, trial, texts, labels, shape))
    return {"seeds": seeds, "table": table}


def tables(result: dict[str, Any]) -> Iterator[tuple[str, list[list[str]]]]:
    title = (
        f"Table 3: accuracy over {result['seeds']} seeds. Ours is on stand-ins of the same shape, not the paper's data"
    )
    yield title, comparison_rows(result["table"], PAPER)


def plot(result: dict[str, Any], figure: Any) -> None:
    for i, (axes, (name, scores)) in enumerate(zip(figure.subplots(1, 2), result["table"].items())):
        mean, spread = ([score[key] for score in scores.values()] for key in ("mean", "spread"))
        axes.errorbar(mean, list(scores), xerr=spread, fmt="o", capsize=3)
        axes.plot([row[i] for row in PAPER.values()], [f"paper: {method}" for method in PAPER], "k*")
        axes.set(title=name, xlabel="accuracy (%)")
