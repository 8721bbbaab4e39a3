"""All that a fit is told about the classes, by a person, by their names and by weak sources, as one table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scalecat.errors import ScalecatError, warn
from scalecat.features.texts import first_rows
from scalecat.labels.classes import Classes, Label, parents_among, plain, report_typos, some_of, spelt, stands_for
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.sheet import Descriptions
from scalecat.labels.targets import NO_CLASS, Hints, Labels, class_array, codes_of, encode
from scalecat.runtime.blocks import Blocks
from scalecat.store.declared import Summary

PERSON = 0  # the `source` of a person's labels. Weak sources count from 1
MOST_LONE = 1000  # classes of one document each. With more, the labels look like ids
MOST_CLASSES = 2500
MOST_STRANGE = 100  # weak names that are no class and are told apart. A language model may invent thousands
MOST_UNSEEN = 0.02  # of the corpus may be in classes without a label, if the labels are to cover the classes
FEWEST_WEAK = 3  # documents carry a weak name that becomes a class beside a person's
LEAST_WEAK_SIZE = 0.1  # of the usual class's documents carry it


@dataclass(frozen=True)
class WeakLabels:
    """A bounded random part of one weak source."""

    name: str
    documents: int  # that the whole source labels
    entries: pd.DataFrame  # `row`, `name` and `hash`, in the source's order


@dataclass(frozen=True)
class LabelTable:
    """`entries` has a line for each name that a source gave to a document, with these columns:

    source      `PERSON`, or the number of a weak source
    row, hash   the document's position in its source, and the hash of its text
    name        as the classes spell it. It may also be a parent, `NO_CLASS`, or a weak source's own
    code        the name's position among the classes, or -1
    is_exact    whether this is a label in the learner's sense: a person's, and not just a parent
    """

    entries: pd.DataFrame
    classes: np.ndarray
    naming: Classes
    descriptions: Descriptions
    unanswered: np.ndarray  # the hashes of the texts that a person called `(no answer)`, which is no class

    @classmethod
    def of(
        cls,
        labels: pd.DataFrame,
        weak: Sequence[WeakLabels],
        naming: Classes,
        descriptions: Descriptions,
        extra: Sequence[Label] = (),
        columns: Sequence[Label] = (),
    ) -> "LabelTable":
        """From a person's `labels`, as entries with a `hash`. The `extra` classes need no label.

        The `columns` of an indicator matrix are classes, and give their order.
        """
        named = [*(name for name, _ in descriptions), *extra]
        names = list(dict.fromkeys([*columns, *labels["name"], *named]))
        non_answers = [name for name in names if plain(str(name)) == NO_ANSWER]
        answers = labels[~labels["name"].isin(non_answers)]
        unanswered = np.unique(labels.loc[~labels["row"].isin(answers["row"]), "hash"])
        names = [name for name in names if name not in (NO_CLASS, *non_answers)]

        weak_counts = _counts(*(source.entries for source in weak))
        meant = replace(naming, names=list(map(str, names))).meant(weak_counts)
        weak = [replace(source, entries=_renamed(source.entries, meant)) for source in weak]
        weak_counts = _counts(*(source.entries for source in weak))
        if len(_without_parents(names, naming)) < 2:
            names += weak_counts
            if len(weak_counts) > MOST_CLASSES:
                raise ScalecatError(
                    f"The weak labels have {len(weak_counts):,} different names. List the classes with --classes."
                )
        elif not named:
            names += _unseen_classes(weak_counts, _counts(answers))
        classes = class_array(_without_parents(names, naming), keep_order=bool(columns))

        naming = replace(naming, names=list(map(str, classes)))
        sources = [answers, *(_with_few_strange_names(source, naming) for source in weak)]
        entries = pd.concat([part[["row", "hash", "name"]].assign(source=at) for at, part in enumerate(sources)])
        entries["code"] = codes_of(entries["name"], classes)
        entries["name"] = entries["name"].map(str)
        is_parent = (entries["code"] < 0) & (entries["name"] != NO_CLASS)
        entries["is_exact"] = (entries["source"] == PERSON) & ~is_parent
        descriptions = [(name, text) for name, text in descriptions if str(name) in naming.names]
        return cls(entries, classes, naming, descriptions, unanswered)

    @property
    def exact(self) -> pd.DataFrame:
        return self.entries[self.entries["is_exact"]]

    @property
    def labelled_hashes(self) -> np.ndarray:
        """One for each document that a person gave a class or a parent."""
        return self.entries[self.entries["source"] == PERSON].drop_duplicates("row")["hash"].to_numpy()

    def by_document(self, n_rows: int) -> Labels:
        """The exact labels, by row of the documents."""
        rows, codes = self.exact["row"].to_numpy(), self.exact["code"].to_numpy()
        return encode(n_rows, rows, codes, self.classes, self.naming.multi_label)[0]

    def by_text(self, hashes: Blocks[np.ndarray]) -> tuple[Labels, pd.DataFrame]:
        """The labels and hints by row of the texts that have these `hashes`, and an entry for each label."""
        entries = self.entries.assign(text=first_rows("labels", hashes, self.entries["hash"].to_numpy()))
        exact = entries[entries["is_exact"]]
        rows, codes = exact["text"].to_numpy(), exact["code"].to_numpy()
        labels, firsts = encode(sum(hashes.rows), rows, codes, self.classes, self.naming.multi_label)
        is_overruled = (entries["source"] == PERSON) & entries["text"].isin(rows)
        vague = entries[~is_overruled & (entries["text"] >= 0)]
        hints = tuple(self._hints(part, is_weak=source != PERSON) for source, part in vague.groupby("source"))
        return replace(labels, hints=hints), exact.iloc[firsts]

    def _hints(self, entries: pd.DataFrame, is_weak: bool) -> Hints:
        """A text's last label holds, or with several labels all of them."""
        if not self.naming.multi_label:
            entries = entries.drop_duplicates("text", keep="last")
        rows, places = np.unique(entries["text"], return_inverse=True)
        names, columns = np.unique(entries["name"], return_inverse=True)
        said = np.zeros((len(rows), len(names)), bool)
        said[places, columns] = True
        fits = stands_for(names.tolist(), self.classes)
        if self.naming.other is not None:
            fits[~fits.any(axis=1), self.naming.names.index(self.naming.other)] = True
        return Hints(rows, said[:, names != NO_CLASS], fits[names != NO_CLASS], is_weak)

    def votes(self) -> dict[str, np.ndarray]:
        """The labelled `hashes`, ascending, and the `shares` of their labels, by `texts` and `codes`."""
        exact = self.exact
        documents = exact.groupby("hash")["row"].nunique()
        shares = exact[exact["code"] >= 0].groupby(["hash", "code"]).size().div(documents, level="hash")
        texts = documents.index.get_indexer(shares.index.get_level_values("hash"))
        codes = shares.index.get_level_values("code").to_numpy()
        return {"hashes": documents.index.to_numpy(), "texts": texts, "codes": codes, "shares": shares.to_numpy()}

    def summary(self) -> Summary:
        """How many documents a person gave each name."""
        labels = self.entries[self.entries["source"] == PERSON]
        sizes = np.bincount(labels.loc[labels["code"] >= 0, "code"], minlength=len(self.classes))
        summary: Summary = {"classes": dict(zip(self.naming.names, sizes.tolist()))}
        if self.naming.multi_label:
            summary |= {"multi_label": True, "no_label_applies": int((labels["name"] == NO_CLASS).sum())}
        if parents := _counts(labels[~labels["is_exact"]]):
            summary["parent_labels"] = dict(sorted(parents.items()))
        return summary


def _counts(*tables: pd.DataFrame) -> Counter[str]:
    return Counter(str(name) for entries in tables for name in entries["name"] if name != NO_CLASS)


def _renamed(entries: pd.DataFrame, new_names: dict[str, str]) -> pd.DataFrame:
    names = entries["name"].map(lambda name: new_names.get(str(name), str(name)))
    return entries.assign(name=names).drop_duplicates(["row", "name"])


def _without_parents(names: list[Label], naming: Classes) -> list[Label]:
    """With several labels a document, a parent is a class too."""
    parents = set() if naming.multi_label else parents_among(names) - {naming.other}
    return [name for name in names if name not in parents]


def _unseen_classes(weak: Counter[str], labelled: Counter[str]) -> list[str]:
    """The weak names that are classes which a person has not come upon yet.

    The share of labels that are alone in their class estimates the share of such classes' documents (Good, 1953).
    A source that lacks most of the person's names has a vocabulary of its own, and a rare name is probably invented.
    """
    unseen_share = list(labelled.values()).count(1) / max(labelled.total(), 1)
    shared_sizes = [weak[name] for name in labelled if name in weak]
    if unseen_share <= MOST_UNSEEN or len(shared_sizes) <= len(labelled) / 2:
        return []
    fewest = max(FEWEST_WEAK, LEAST_WEAK_SIZE * float(np.median(shared_sizes)))
    return [name for name, size in weak.items() if size >= fewest and name not in labelled]


def _with_few_strange_names(source: WeakLabels, naming: Classes) -> pd.DataFrame:
    """Warn of the source's names that are no class, and give its entries with the rarest of those as one name."""
    known = {*naming.names, *parents_among(naming.names)}
    strange = [name for name, _ in _counts(source.entries).most_common() if name not in known]
    if strange:
        fate = "only as signs of the classes" if naming.other is None else f"as {naming.other!r}"
        warn(
            f"{source.name}: the weak labels {some_of(repr(name[:40]) for name in strange)} are no class, and count "
            f"{fate}. Merge each with --rename, or make it a class with --classes or by labelling a document."
        )
    rarest = strange[MOST_STRANGE - 1 :]
    return _renamed(source.entries, dict.fromkeys(rarest, rarest[0])) if rarest else source.entries


def respelt_labels(labels: pd.DataFrame, naming: Classes, is_typed: bool) -> pd.DataFrame:
    """A person's labels under their present names. Those typed into a source are also merged by case and spaces."""
    if not is_typed and not naming.earlier:
        return labels
    counts = _counts(labels)
    if is_typed:
        meant = naming.meant(counts)
        merged = [name for name in sorted(meant) if spelt(meant[name]) != spelt(naming.renamed(name))]
        if merged:
            pairs = (f"{name!r} into {meant[name]!r}" for name in merged)
            warn(f"Merged labels that differ only by case or spaces: {some_of(pairs)}.")
    else:
        meant = {name: naming.renamed(name) for name in counts if naming.is_old(name)}
    if any(old != new for old, new in meant.items()):
        labels = _renamed(labels, meant)
    report_typos(_counts(labels), [*naming.known, *naming.earlier.values()])
    return labels


def question_classes(labels: pd.DataFrame, named: Sequence[Label], can_be_named: bool) -> None:
    """Ask whether the labels are ids, dates or texts from a mistaken column. Classes that were `named` are meant.

    A refusal needs that way out, so without it there is only a warning.
    """
    meant = set(map(str, named))
    sizes = {name: size for name, size in _counts(labels).items() if name not in meant}
    are_mostly_lone = list(sizes.values()).count(1) > max(MOST_LONE, len(sizes) / 2)
    if not are_mostly_lone and len(sizes) <= MOST_CLASSES:
        return
    question = (
        f"The {labels['row'].nunique():,} labelled documents have {len(sizes):,} different labels "
        f"({some_of(repr(name[:40]) for name in sorted(sizes))}). Is the right column read as the label? "
        "Name it with --label-column."
    )
    if are_mostly_lone and can_be_named:
        raise ScalecatError(f"{question} If these are the classes, list them with --classes.")
    warn(f"{question} So many classes take long to learn.")
