"""The non-linear PCA paper's tables 3 to 5."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scalecat.errors import ScalecatError
from scalecat.experiments.trials import accuracy, members
from scalecat.learn.knn import CosineKNN
from scalecat.linalg.types import Block
from scalecat.reduce.document_frequency import DocumentFrequency
from scalecat.reduce.kernel_pca import KernelPCA
from scalecat.reduce.local_pca import LocalPCA
from scalecat.reduce.pca import RandomizedPCA
from scalecat.store.files import PathLike
from scalecat.text.tfidf import Tfidf

TERMS = 7218
SIZES = (5000, 4000, 3000, 2000, 1000, 500)
PAPER = {
    "DF": (80.03, 79.98, 79.12, 78.84, 76.19, 66.24),
    "linear PCA": (81.24, 81.70, 82.67, 82.89, 81.31, 76.11),
    "kernel, polynomial": (80.98, 81.73, 82.22, 82.50, 80.18, 76.97),
    "kernel, RBF": (81.25, 82.71, 84.13, 82.08, 80.22, 78.45),
    "local PCA": (82.28, 82.65, 83.18, 84.33, 81.17, 76.84),
}
PAPER_UNREDUCED = 81.73
PAPER_CATEGORIES = {
    **{"corn": 76.04, "wheat": 77.05, "ship": 78.98, "interest": 81.29, "trade": 80.57},
    **{"grain": 82.55, "money-fx": 81.59, "crude": 82.47, "acq": 85.15, "earn": 86.39},
}
CATEGORY_CELL = ("local PCA", 2000)


@dataclass(frozen=True)
class Story:
    in_training: bool
    topics: tuple[str, ...]
    text: str
    has_body: bool


def _element(name: str, sgml: str) -> str:
    match = re.search(rf"<{name}\b[^>]*>(.*?)</{name}>", sgml, re.DOTALL)
    return match[1] if match else ""


def read_stories(path: PathLike) -> list[Story]:
    """The stories of the ModApte split."""
    stories = []
    for _, sgml in sorted(item for item in members(path, "reuters") if item[0].endswith(".sgm")):
        for head, story in re.findall(r"<REUTERS (.*?)>(.*?)</REUTERS>", sgml, re.DOTALL):
            if 'TOPICS="YES"' in head and (split := re.search(r'LEWISSPLIT="(TRAIN|TEST)"', head)):
                title, body = _element("TITLE", story), _element("BODY", story)
                text = html.unescape(f"{title}\n{body}" if title or body else _element("TEXT", story))
                topics = re.findall(r"<D>(.*?)</D>", _element("TOPICS", story))  # a few name a topic twice
                stories.append(Story(split[1] == "TRAIN", tuple(dict.fromkeys(topics)), text, bool(body)))
    if not stories:
        raise ScalecatError(f"{path} holds no Reuters-21578 stories. Give the archive or folder of its .sgm files.")
    return stories


def listings(stories: Sequence[Story], in_training: bool) -> tuple[list[Story], np.ndarray]:
    """As the paper seems to count: a story with a body, once for each of its topics among the largest ten."""
    in_part = (story for story in stories if story.in_training == in_training and story.has_body)
    pairs = [(story, topic) for story in in_part for topic in story.topics if topic in PAPER_CATEGORIES]
    return [story for story, _ in pairs], np.array([topic for _, topic in pairs], object)


def _stop_list(path: PathLike) -> str:
    """The paper's SMART list if it lies with the corpus, and else scikit-learn's."""
    beside = (folder / "smart-stop-words.txt" for folder in (Path(path), Path(path).parent))
    return next((str(file) for file in beside if file.is_file()), "english")


def reproduce(path: PathLike, stop_words: str | None = None, largest: int = SIZES[0]) -> dict[str, Any]:
    stories, sizes = read_stories(path), [size for size in SIZES if size <= max(largest, SIZES[-1])]
    (train, labels), (test, truth) = listings(stories, True), listings(stories, False)
    tfidf = Tfidf(TERMS, stop_words=stop_words or _stop_list(path), stem=True, symbols=False)
    X, new = tfidf.fit_transform([story.text for story in train]), tfidf.transform([story.text for story in test])

    def scores(references: Block, queries: Block) -> dict[str, Any]:
        predicted = CosineKNN().fit(references, labels).predict(queries)
        return {
            "strict": accuracy(predicted, truth),
            "any_topic": 100 * float(np.mean([guess in story.topics for guess, story in zip(predicted, test)])),
            "categories": {c: accuracy(predicted[truth == c], c) for c in sorted(set(truth))},
        }

    reducers = (
        *(DocumentFrequency(sizes[0]), RandomizedPCA(sizes[0])),
        *(KernelPCA(sizes[0], "poly"), KernelPCA(sizes[0], "rbf"), LocalPCA(sizes[0])),
    )
    table = {}
    for method, reducer in zip(PAPER, reducers):
        # Each ranks its outputs, so one fit serves all sizes.
        references, queries = reducer.fit_transform(X), reducer.transform(new)
        table[method] = {str(size): scores(references[:, :size], queries[:, :size]) for size in sizes}
    facts = {"training": len(train), "test": len(test), "terms": X.shape[1], "stop_words": len(tfidf.stop_words_)}
    return {**facts, "training_sizes": dict(Counter(labels)), "unreduced": scores(X, new), "table": table}


def tables(result: dict[str, Any]) -> Iterator[tuple[str, list[list[str]]]]:
    table, unreduced = result["table"], result["unreduced"]
    sizes = list(table["DF"])
    facts = "{training:,} training and {test:,} test documents, {terms:,} stems, {stop_words} stop words."
    scores = "{strict:.2f} strict ({0} in the paper), {any_topic:.2f} any topic".format(PAPER_UNREDUCED, **unreduced)
    yield f"{facts.format(**result)} Unreduced: {scores}.", []
    strict = [
        [size, *(f"{table[m][size]['strict']:.2f} ({PAPER[m][SIZES.index(int(size))]:.2f})" for m in PAPER)]
        for size in sizes
    ]
    yield "Tables 3 and 4: strict accuracy, with the paper's in brackets", [["dimensions", *PAPER], *strict]
    any_topic = [[size, *(f"{table[m][size]['any_topic']:.2f}" for m in PAPER)] for size in sizes]
    yield "Predictions that match any of the document's topics", [["dimensions", *PAPER], *any_topic]

    method, size = CATEGORY_CELL[0], min(CATEGORY_CELL[1], int(sizes[0]))
    ours = table[method][str(size)]["categories"]
    rows = [[c, f"{result['training_sizes'][c]:,}", f"{ours[c]:.2f}", f"{v:.2f}"] for c, v in PAPER_CATEGORIES.items()]
    yield f"Table 5: {method} at {size:,}, per category", [["category", "training", "ours", "paper, at 2,000"], *rows]

    means = {m: np.mean([cell["strict"] for cell in table[m].values()]) for m in list(PAPER)[1:]}
    lead = max(mean for m, mean in means.items() if m != "linear PCA") - means["linear PCA"]
    error = np.sqrt(means["linear PCA"] * (100 - means["linear PCA"]) / result["test"])
    verdict = "leads" if lead > error else "shows no lead over"
    yield f"Non-linear PCA {verdict} linear PCA: {lead:+.2f} points at best, with a standard error of {error:.2f}.", []


def plot(result: dict[str, Any], figure: Any) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    for method, cells in result["table"].items():
        left.plot(list(map(int, cells)), [cell["strict"] for cell in cells.values()], "o-", label=method)
        right.plot(SIZES, PAPER[method], "o-")
    left.set(title="scalecat", xlabel="dimensions", ylabel="strict accuracy (%)")
    right.set(title="the paper", xlabel="dimensions")
    left.legend()
