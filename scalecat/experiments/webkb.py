"""The SEQUEL paper's table 4 and figure 3."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalecat.errors import ScalecatError
from scalecat.experiments.draws import Split, hold_out_quarter
from scalecat.experiments.trials import accuracy, co_training, compare, comparison_rows, members, run_trials, summarise
from scalecat.sources.formats.text import page_text
from scalecat.store.files import PathLike
from scalecat.text.tfidf import Tfidf

UNIVERSITIES = {"Cornell": "cornell", "Texas": "utexas", "Washington": "washington", "Wisconsin": "wisc"}
PAPER: dict[str, list[float | None]] = {
    "SEQUEL": [94.2, 97.1, 91.4, 94.2, 94.2],
    "all labels": [93.4, 96.5, 89.9, 91.3, 92.8],
    "co-training": [None, None, None, None, 93.8],
}
PAPER_GAIN = (0.55, 9.2)  # the one point of figure 3 that the text gives
SHARES = (0.02, 0.05, 0.1, 0.25, 0.55, 0.8)


@dataclass(frozen=True)
class Pages:
    texts: np.ndarray
    links: np.ndarray  # the words of the links that point to each page
    labels: np.ndarray
    universities: np.ndarray


def read_pages(path: PathLike) -> Pages:
    views: dict[str, dict[tuple[str, str], str]] = {"fulltext": {}, "inlinks": {}}
    for name, html in members(path, "webkb"):
        view, label, url = f"//{name}".split("/")[-3:]
        if view in views:
            views[view][label, url] = page_text(html)
    keys = sorted(views["fulltext"])
    if not keys:
        raise ScalecatError(f"{path} holds no WebKB pages. Give the archive or folder with `fulltext` and `inlinks`.")
    columns = (
        [views["fulltext"][key] for key in keys],
        [views["inlinks"].get(key, "") for key in keys],
        [label for label, _ in keys],
        [next((name for name, host in UNIVERSITIES.items() if f"{host}.edu" in url), "") for _, url in keys],
    )
    return Pages(*(np.array(column, object) for column in columns))


def trial(seed: int, pages: Pages, university: str | None, share: float) -> dict[str, float]:
    rows = pages.universities == university if university else slice(None)
    split, links = Split.quarter_out(pages.texts[rows], pages.labels[rows], seed), pages.links[rows]
    y = split.draw(round(share * len(split.labels)), seed)
    of_pages, of_links = Tfidf(min_df=2, symbols=False), Tfidf(symbols=False)
    scores = compare(split, y, of_pages, seed)
    train, test = hold_out_quarter(len(links), seed)
    views = [of_pages.transform(split.texts), of_links.fit_transform(links[train])]
    tests = [of_pages.transform(split.test_texts), of_links.transform(links[test])]
    return {**scores, "co-training": accuracy(co_training(views, y, tests), split.test_labels)}


def reproduce(path: PathLike, seeds: int) -> dict[str, Any]:
    pages = read_pages(path)
    table = {university: run_trials(university, seeds, trial, pages, university, 2 / 3) for university in UNIVERSITIES}
    table["Mean"] = sum(table.values()) / len(UNIVERSITIES)
    gains = {}
    for share in SHARES:
        scores = run_trials(f"share {share}", seeds, trial, pages, None, share)
        baseline = scores.pop("labels only")
        gains[f"{share:.0%}"] = summarise(scores.sub(baseline, axis="index"))
    return {"seeds": seeds, "table": {name: summarise(scores) for name, scores in table.items()}, "gains": gains}


def tables(result: dict[str, Any]) -> Iterator[tuple[str, list[list[str]]]]:
    title = f"Table 4: accuracy with a quarter held out and two thirds of the rest labelled, {result['seeds']} seeds"
    yield title, comparison_rows(result["table"], PAPER)
    paper = {"SEQUEL": [PAPER_GAIN[1] if share == PAPER_GAIN[0] else None for share in SHARES]}
    yield "Figure 3: points gained over labels only, by labelled share", comparison_rows(result["gains"], paper)


def plot(result: dict[str, Any], figure: Any) -> None:
    left, right = figure.subplots(1, 2)
    for method in ("sequel", "sequel-paper", "TSVM", "naive Bayes EM", "co-training"):
        for axes, x, columns in ((left, list(result["table"]), "table"), (right, np.multiply(SHARES, 100), "gains")):
            mean, spread = ([c[method][key] for c in result[columns].values()] for key in ("mean", "spread"))
            axes.errorbar(x, mean, spread, fmt="o" if axes is left else "o-", capsize=3, label=method)
    left.plot(list(result["table"]), PAPER["SEQUEL"], "k*", markersize=13, label="the paper's SEQUEL")
    right.plot(100 * PAPER_GAIN[0], PAPER_GAIN[1], "k*", markersize=13)
    left.set(title="Table 4", ylabel="accuracy (%)")
    right.set(title="Figure 3", xlabel="labelled share (%)", ylabel="points gained over labels only")
    left.legend()
