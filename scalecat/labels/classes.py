"""The classes, and their names as people type them: which are one class, which are typos, which lie within another."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from scalecat.errors import ScalecatError, warn
from scalecat.sources.label_sets import is_set, names_in, stored_set
from scalecat.text.shell import flag_words, shell_words

Label: TypeAlias = str | bool | int | float
SEPARATOR = " > "
_BETWEEN_LEVELS = re.compile(r"(?<![-=>])>(?![=>$\d])")
MOST_LISTED = 10
LONGEST_NAME = 200  # characters; a longer label is not searched for typos


def as_label(name: Label) -> Label:
    """NumPy and pandas make floats of whole numbers that have gaps among them."""
    return int(name) if isinstance(name, float) and name.is_integer() else name


def ancestors(name: str) -> list[str]:
    """The classes that a class lies within, the top one first."""
    steps = name.split(SEPARATOR)
    return [SEPARATOR.join(steps[:depth]) for depth in range(1, len(steps))]


def top_parents(classes: Sequence[object] | np.ndarray) -> np.ndarray:
    """For each class, a number for the class at the top that it lies within, or that it is."""
    return np.unique([str(name).split(SEPARATOR)[0] for name in classes], return_inverse=True)[1]


def spelt(name: str) -> str:
    """`a>b` and `a  >  b` are `a > b`. A name such as `>50K`, `age>50`, `x->y` or `<b>` has no levels."""
    steps = [step.strip() for step in _BETWEEN_LEVELS.split(name)]
    return SEPARATOR.join(steps) if len(steps) > 1 and all(steps) and "<" not in name else name


def parents_among(names: Iterable[object]) -> set[str]:
    """Every name that one of these lies within."""
    return {parent for name in names for parent in ancestors(str(name))}


def moved(name: str, old: str, new: str) -> str:
    """The name once `old` is called `new`. A parent takes its classes along, unless it becomes one of them."""
    is_moved = name == old or (old in ancestors(name) and old not in ancestors(new))
    return new + name.removeprefix(old) if is_moved else name


def stands_for(names: Sequence[str], classes: Iterable[object]) -> np.ndarray:
    """Boolean (names, classes). A class's name stands for that class, and a parent's for those within it."""
    codes, rows = {str(name): code for code, name in enumerate(classes)}, {name: at for at, name in enumerate(names)}
    fits = np.zeros((len(names), len(codes)), bool)
    for name, code in codes.items():
        said = [name, *(parent for parent in ancestors(name) if parent not in codes)]
        fits[[rows[spelling] for spelling in said if spelling in rows], code] = True
    return fits


def plain(name: str) -> str:
    """What all spellings of a name have in common."""
    folded = " ".join(unicodedata.normalize("NFKC", spelt(name)).casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", folded)


def some_of(items: Iterable[str]) -> str:
    items = list(items)
    more = f", and {len(items) - MOST_LISTED:,} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + more


def respelt(records: pa.Table, classes: Mapping[str, str]) -> pa.Table:
    """The records with their stored labels spelt as `Classes.meant` chose."""

    def spelt(label: str) -> str:
        if is_set(label):
            return stored_set(classes.get(name, name) for name in names_in(label))
        return classes.get(label, label)

    labels = [label and spelt(label) for label in records["label"].to_pylist()]
    return records.set_column(records.column_names.index("label"), "label", pa.array(labels, pa.large_string()))


def _is_typo(typed: str, meant: str) -> bool:
    """One letter added, lost, changed or swapped. Numbers and short words, as in `tier_a`, tell classes apart."""
    if len(meant) < 5 or abs(len(typed) - len(meant)) > 1 or re.findall(r"\d+", typed) != re.findall(r"\d+", meant):
        return False
    if all(len(word) < 4 for word in set(re.split(r"[\W_]+", typed)) ^ set(re.split(r"[\W_]+", meant))):
        return False
    matched = sum(block.size for block in SequenceMatcher(None, typed, meant).get_matching_blocks())
    return max(len(typed), len(meant)) - matched == 1


def _shortened(name: str) -> set[int]:
    """Hashes of the name, whole and less each letter. Two names that are one edit apart share one."""
    if not 4 <= len(name) <= LONGEST_NAME:
        return set()
    numbers = tuple(re.findall(r"\d+", name))
    return {hash((numbers, name[:at] + name[at + 1 :])) for at in range(len(name) + 1)}


def likely_meant(typed: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """For each typed name that has one, the first of the `names` that is one edit away."""
    plain_names, index = list(map(plain, names)), defaultdict(list)
    for at, name in enumerate(plain_names):
        for key in _shortened(name):
            index[key].append(at)
    meant = {}
    for name in typed:
        spelling = plain(name)
        near = sorted({at for key in _shortened(spelling) for at in index.get(key, ())})
        if (match := next((at for at in near if _is_typo(spelling, plain_names[at])), None)) is not None:
            meant[name] = names[match]
    return meant


def report_typos(counts: Counter[str], fixed: Collection[str]) -> None:
    """Name the rare labels that are one edit away from a fixed class or one that is at least twice as common."""
    typos, unfixed = dict[str, str](), counts.keys() - set(fixed)
    for rare in (1, 2, 3):
        likelier = [*fixed, *(name for name, count in counts.most_common() if count >= 2 * rare)]
        if names := [name for name in unfixed if counts[name] == rare]:
            typos |= likely_meant(names, likelier)
    if typos:
        listed = sorted(typos)[:MOST_LISTED]
        flags = shell_words(word for typed in listed for word in flag_words("--rename", f"{typed}={typos[typed]}"))
        warn(f"Some labels look like typos. To merge them, train with {flags}")


def in_words(name: object) -> str:
    """`card_arrival`, `card.arrival` and `CardArrival` all say "card arrival"."""
    return re.sub(r"[_./]+| > |(?<=[a-z])(?=[A-Z][a-z])", " ", str(name)).strip()


@dataclass(frozen=True)
class Classes:
    names: Sequence[str] = ()
    earlier: Mapping[str, str] = field(default_factory=dict)  # from an old name to the one that replaced it
    other: str | None = None  # the class of documents that belong to none of the rest
    multi_label: bool = False

    @classmethod
    def renaming(cls, rename: Mapping[str, str] | None, names: Iterable[Label] = ()) -> "Classes":
        return cls(list(map(str, names)), {str(old): str(new) for old, new in (rename or {}).items()})

    @property
    def known(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *([] if self.other is None else [self.other])]))

    def is_old(self, name: str) -> bool:
        """Whether this very name, or that of a parent, was replaced."""
        return any(old in self.earlier for old in [name, *ancestors(name)])

    def renamed(self, name: str) -> str:
        """The name after all its renamings. Names that were swapped are renamed once."""
        if not self.earlier or (name in self.known and not self.is_old(name)):
            return name
        loosely = {plain(old): new for old, new in self.earlier.items()}

        def once(name: str) -> str:
            for old in [name, *reversed(ancestors(spelt(name)))]:
                if (new := self.earlier.get(old, loosely.get(plain(old)))) is not None:
                    return new if old == name else moved(spelt(name), old, new)
            return name

        path = [name]
        while (new := once(path[-1])) != path[-1]:
            if new in self.known:
                return new
            if new in path or len(path) > len(self.earlier):
                return path[1]
            path.append(new)
        return path[-1]

    def direct(self) -> dict[str, str]:
        """From each old name straight to its present one."""
        return {old: self.renamed(old) for old in self.earlier}

    def check_direct(self) -> None:
        """A new name that is renamed in turn may be meant to merge or to move up. In a later sheet it could be both."""
        for old, last in self.direct().items():
            if (new := self.earlier[old]) != last:
                raise ScalecatError(
                    f"--rename gives {old!r} the name {new!r}, and renames that to {last!r}. To merge them, rename "
                    f"{old!r} to {last!r}. To keep them apart, give {old!r} a name that is not in use."
                )

    def present(self, name: Label) -> Label:
        """Like `renamed`, but a number that keeps its name stays a number."""
        name = as_label(name)
        new = self.renamed(str(name))
        return name if new == str(name) else new

    def meant(self, typed: Iterable[str]) -> dict[str, str]:
        """Each typed name's present class. `typed` may be a Counter.

        Of names that differ only by case or spaces, a known one wins, then a new name, then the commonest.
        """
        counts, known = Counter(typed), dict.fromkeys(self.known)
        by_use = sorted(counts, key=lambda name: (-counts[name], name != name.strip(), name != name.lower(), name))
        renamed = {name: self.renamed(name) for name in by_use}
        chosen: dict[str, str] = {}
        for name in [*known, *sorted(parents_among(known))]:
            chosen.setdefault(plain(name), name)

        def choose(name: str) -> str:
            """The classes of one parent all spell it alike."""
            if plain(name) not in chosen:
                parent, _, last = spelt(name).rpartition(SEPARATOR)
                chosen[plain(name)] = f"{choose(parent)}{SEPARATOR}{last}" if parent else name
            return chosen[plain(name)]

        for name in [*map(self.renamed, self.earlier), *renamed.values()]:
            choose(name)
        return {name: new if new in known else chosen[plain(new)] for name, new in renamed.items()}

    def as_truth(self, typed: Iterable[str]) -> dict[str, str]:
        """Like `meant`, for a test set or an audit. There a topic that is out of scope means the class `other`."""
        meant, known = self.meant(typed), {*self.known, *parents_among(self.known)}
        unknown = sorted(set(meant.values()) - known)
        if not unknown:
            return meant
        fate = "classes of their own" if self.other is None else repr(self.other)
        message = f"The model does not know the labels {some_of(map(repr, unknown))}. They are counted as {fate}."
        if typos := [f"{name!r} for {right!r}" for name, right in likely_meant(unknown, self.known).items()]:
            message += f" Some look like typos: {some_of(typos)}. Correct those and run the command again."
        warn(message)
        if self.other is None:
            return meant
        return {name: new if new in known else self.other for name, new in meant.items()}

    def report_unused(self, typed: Iterable[Label]) -> None:
        """Warn of the old names that were `typed` neither as labels nor in the settings."""
        names = list(map(str, typed))
        names += parents_among(map(spelt, names))
        used = set(map(plain, [*names, *self.earlier.values()]))
        present = set(self.meant(names).values())
        for old, new in self.meant(old for old in self.earlier if plain(old) not in used).items():
            if new in present:
                warn(f"No label here is {old!r}. The model will read it as {new!r} in audit sheets and test sets.")
            else:
                warn(
                    f"--rename changed nothing for {old!r}, since neither it nor {new!r} is a label. "
                    "Check their spelling."
                )
