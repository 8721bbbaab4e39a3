"""Class names as people type them: which are one class, and which look like slips."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher

import pyarrow as pa

from scalecat.errors import warn
from scalecat.sources.label_sets import is_set, names_in, stored_set

MOST_LISTED = 10


def plain(name: str) -> str:
    """What all spellings of a name have in common."""
    folded = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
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


def _is_slip(typed: str, meant: str) -> bool:
    """One letter added, lost, changed or swapped. Numbers and short words, as in `tier_a`, tell classes apart."""
    if len(meant) < 5 or abs(len(typed) - len(meant)) > 1 or re.findall(r"\d+", typed) != re.findall(r"\d+", meant):
        return False
    if all(len(word) < 4 for word in set(re.split(r"[\W_]+", typed)) ^ set(re.split(r"[\W_]+", meant))):
        return False
    matched = sum(block.size for block in SequenceMatcher(None, typed, meant).get_matching_blocks())
    return max(len(typed), len(meant)) - matched == 1


def likely_meant(typed: str, names: Iterable[str]) -> str | None:
    """The first of the names that is one slip away."""
    return next((name for name in names if _is_slip(plain(typed), plain(name))), None)


def report_typos(counts: Counter[str], fixed: Collection[str]) -> None:
    """Name the rare labels that are one slip away from a fixed class or one that is at least twice as common."""
    remedies = []
    for typed in sorted(name for name in counts if counts[name] <= 3 and name not in fixed):
        likelier = [*fixed, *(name for name, count in counts.most_common() if count >= 2 * counts[typed])]
        if meant := likely_meant(typed, likelier):
            remedies.append(f"--rename{'=' if typed.startswith('-') else ' '}{shlex.quote(f'{typed}={meant}')}")
    if remedies:
        warn(f"Some labels look like typos. To merge them, train with {' '.join(remedies[:MOST_LISTED])}")
