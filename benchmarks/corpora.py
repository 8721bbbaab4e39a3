"""The public corpora, read from their archives without scalecat's readers and cached."""

import csv
import io
import json
import os
import pickle
import tarfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numpy as np

from scalecat.experiments.draws import Split, draw_labels, with_labels_at
from scalecat.experiments.reuters import read_stories
from scalecat.experiments.trials import members
from scalecat.experiments.webkb import read_pages

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("SCALECAT_DATA", ROOT.parent / "shared" / "data"))
CACHE = ROOT / ".cache"
OTHER = "(other)"


def cached(load: Callable[[], Any]) -> Callable[[], Any]:
    @cache
    @wraps(load)
    def from_cache() -> Any:
        path = CACHE / f"{load.__name__}.pickle"
        if not path.exists():
            CACHE.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps(load()))
        return pickle.loads(path.read_bytes())

    return from_cache


def _columns(rows: list[tuple[str, str]]) -> list[np.ndarray]:
    return [np.array(column, object) for column in zip(*rows)]


@cached
def newsgroups() -> Split:
    posts = [(name.split("/"), text) for name, text in sorted(members(DATA / "20news-bydate.tar.xz"))]
    train, test = ([(text, p[-2]) for p, text in posts if p[-3].endswith(part)] for part in ("train", "test"))
    return Split(*_columns(train), *_columns(test))


@cached
def imdb() -> Split:
    reviews = [(name.split("/"), text.encode("latin-1")) for name, text in sorted(members(DATA / "aclImdb.tar.xz"))]
    train, test = (
        [(data.decode(), p[2]) for p, data in reviews if len(p) == 4 and p[1] == part] for part in ("train", "test")
    )
    texts, labels = _columns(train)
    return Split(texts, labels[labels != "unsup"], *_columns(test))


@cached
def stories() -> Any:
    return read_stories(DATA / "reuters21578.tar.xz")


@cached
def pages() -> Any:
    return read_pages(DATA / "webkb-cotrain.tar.xz")


@cached
def messages() -> list[np.ndarray]:
    with open(DATA / "spam.csv", encoding="cp1252", newline="") as file:
        return _columns([(row[1], row[0]) for row in list(csv.reader(file))[1:]])


@cached
def korean_reviews() -> list[np.ndarray]:
    """Ratings of 1 to 4 are negative and of 9 or 10 positive. The others have no class, and are left out."""
    with tarfile.open(DATA / "nsmc-quarter.tar.xz") as archive:
        files = sorted((m.name, archive.extractfile(m).read()) for m in archive if m.name.endswith(".json"))
    rated = [(review["review"], int(review["rating"])) for _, data in files for review in json.loads(data)]
    return _columns([(text, "pos" if rating > 8 else "neg") for text, rating in rated if not 4 < rating < 9])


def _files(archive: str) -> dict[str, bytes]:
    with tarfile.open(DATA / archive) as opened:
        return {Path(member.name).name: opened.extractfile(member).read() for member in opened if member.isfile()}


@cached
def banking() -> Split:
    files = _files("banking77.tar.xz")
    train, test = (list(csv.reader(io.StringIO(files[name].decode())))[1:] for name in ("train.csv", "test.csv"))
    return Split(*_columns(train), *_columns(test))


@cached
def clinc_parts() -> dict[str, list[tuple[str, str]]]:
    return json.loads(_files("clinc150.tar.xz")["data_full.json"])


@cached
def titles() -> list[np.ndarray]:
    lines = _files("stackoverflow.tar.xz")["titles.tsv"].decode().rstrip("\n").split("\n")
    return _columns([(title.strip(), tag) for tag, title in (line.split("\t", 1) for line in lines)])


@cached
def questions() -> Split:
    """TREC's questions, with labels such as `LOC > city`."""
    files = _files("trec.tar.xz")
    parts = (files[name].decode(errors="replace").splitlines() for name in ("train_5500.label", "TREC_10.en.label"))
    train, test = ([line.split(" ", 1) for line in lines if " " in line] for lines in parts)
    train, test = ([(text, label.replace(":", " > ")) for label, text in rows] for rows in (train, test))
    return Split(*_columns(train), *_columns(test))


def top_level(split: Split) -> Split:
    """The corpus with `a` in place of each label `a > b`."""
    labels, test_labels = (
        np.array([name.split(" > ")[0] for name in y], object) for y in (split.labels, split.test_labels)
    )
    return Split(split.texts, labels, split.test_texts, test_labels)


@cached
def sentences() -> Split:
    """SST-2: the Stanford Sentiment Treebank without its neutral sentences."""
    files, names = _files("sst5.tar.xz"), {"1": "negative", "2": "negative", "4": "positive", "5": "positive"}
    parts = (
        [line.split("\t") for line in files[f"sst_{part}.txt"].decode().splitlines()] for part in ("train", "test")
    )
    train, test = ([(text, names[label[-1]]) for label, text in rows if label[-1] in names] for rows in parts)
    return Split(*_columns(train), *_columns(test))


@cached
def tweets() -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(_files("airline-tweets.tar.xz")["tweets.csv"].decode(), newline="")))


def tweets_by(column: str, seed: int) -> Split:
    """The airline tweets that have a `sentiment`, or a `reason`."""
    return Split.quarter_out(*_columns([(row["text"], row[column]) for row in tweets() if row[column]]), seed)


@cached
def request_files() -> dict[str, bytes]:
    return _files("massive.tar.xz")


def requests(language: str, levels: bool = False) -> Split:
    """MASSIVE in a language such as `en-US`. With `levels`, a label is `scenario > intent`."""
    rows = list(csv.DictReader(io.StringIO(request_files()[f"{language}.csv"].decode(), newline="")))
    train, test = (
        [(row["text"], f"{row['scenario']} > " * levels + row["label"]) for row in rows if row["split"] == part]
        for part in ("train", "test")
    )
    return Split(*_columns(train), *_columns(test))


def r8() -> Split:
    """The stories that have exactly one topic, and that among the eight largest."""
    topics = ("acq", "crude", "earn", "grain", "interest", "money-fx", "ship", "trade")
    single = [story for story in stories() if len(story.topics) == 1 and story.topics[0] in topics]
    columns = []
    for in_training in (True, False):
        part = [story for story in single if story.in_training == in_training]
        columns += [np.array([s.text for s in part], object), np.array([s.topics[0] for s in part], object)]
    return Split(*columns)


# Each takes the seed. A corpus without a test split of its own holds out a random quarter.
SPLITS: dict[str, Callable[[int], Split]] = {
    "20ng": lambda seed: newsgroups(),
    "r8": lambda seed: r8(),
    "webkb": lambda seed: Split.quarter_out(pages().texts, pages().labels, seed),
    "imdb": lambda seed: imdb(),
    "spam": lambda seed: Split.quarter_out(*messages(), seed),
    "korean": lambda seed: Split.quarter_out(*korean_reviews(), 0),
    "banking": lambda seed: banking(),
    "clinc": lambda seed: Split(*_columns(clinc_parts()["train"]), *_columns(clinc_parts()["test"])),
    "stackoverflow": lambda seed: Split.quarter_out(*titles(), 0),
    "trec": lambda seed: top_level(questions()),
    "trec with levels": lambda seed: questions(),
    "massive with levels": lambda seed: requests("en-US", levels=True),
    "sst2": lambda seed: sentences(),
    "sentiment": lambda seed: tweets_by("sentiment", seed),
    "reasons": lambda seed: tweets_by("reason", seed),
}


def mostly_other(split: Split, seed: int, per_class: int = 5) -> tuple[Split, np.ndarray]:
    """The corpus with all but a random quarter of its classes called OTHER, and labels for that quarter alone."""
    classes = np.unique(split.labels)
    wanted = np.random.default_rng([seed, 1]).choice(classes, max(1, len(classes) // 4), replace=False)
    labels, test_labels = (np.where(np.isin(y, wanted), y, OTHER) for y in (split.labels, split.test_labels))
    members = np.flatnonzero(labels != OTHER)
    rows = members[draw_labels(labels[members], per_class * len(wanted), seed, equal=True)]
    return Split(split.texts, labels, split.test_texts, test_labels), with_labels_at(labels, rows, len(split.texts))


def needle(split: Split, seed: int, share: float = 0.01, count: int = 5) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Texts, whether each is of one random class, and `count` labels. The class is `share` of the pool.

    A larger class is thinned. A smaller one stays whole, and the other documents are thinned.
    """
    generator = np.random.default_rng([seed, 2])
    member = split.labels == generator.choice(np.unique(split.labels))
    members, others = (generator.permutation(np.flatnonzero(mask)) for mask in (member, ~member))
    hidden = min(len(members) - count, round(len(others) * share / (1 - share)))
    rows = np.sort(np.concatenate([members[: count + hidden], others[: round(hidden * (1 - share) / share)]]))
    return split.texts[rows], member[rows], with_labels_at(split.labels, members[:count])[rows]


def write_jsonl(path: Path, texts: Any, labels: Any) -> Path:
    with open(path, "w") as file:
        for i, (text, label) in enumerate(zip(texts, labels, strict=True)):
            file.write(json.dumps({"id": str(i), "text": text, "label": label}, ensure_ascii=False) + "\n")
    return path


def all_reviews() -> tuple[np.ndarray, np.ndarray]:
    """The 100,000 IMDB reviews, 200 of the training split labelled. The test reviews are in the pool."""
    split = imdb()
    y = np.concatenate([split.draw(200, seed=0), np.full(len(split.test_texts), None)])
    return np.concatenate([split.texts, split.test_texts]), y
