"""A filled sheet, matched with the draw that it came from.

The sheet carries no design. Its seed is found again, the audit is drawn again, and the labelled rows must be exactly
the first of that draw. That one check refuses another pile, another model, and rows that a person picked.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from scalecat.errors import ScalecatError, warn
from scalecat.scored.audit.estimates import FEWEST
from scalecat.scored.audit.pile import Drawn, Pile, marks_of
from scalecat.scored.audit.sampling import document_keys, likeliest_seed, sampling_rates
from scalecat.sources.label_sets import NO_LABEL, names_in
from scalecat.sources.records import listed
from scalecat.store.hashing import hash_strings

TextScorer = Callable[[pa.Array], np.ndarray]
MOST_CLUES = 150  # documents of the sheet that its seed is found from
COMPARED = 30_000  # characters; a cell of Excel holds few more


def empty_sheet(drawn: Drawn) -> pa.Table:
    ids, texts = (pa.array(column, pa.string()) for column in (drawn.ids, drawn.texts))
    return pa.table({"id": ids, "text": texts, "label": pa.nulls(len(ids), pa.string())})


def _plain(text: str) -> str:
    """Without what a spreadsheet may change: line ends, spaces, and the apostrophe before a formula."""
    return " ".join(text[:COMPARED].lstrip("'").split())


def joined_sheets(sheets: list[pa.Table]) -> pa.Table:
    """A longer sheet repeats the rows of a shorter one. A later label overrules an earlier one; a blank does not."""
    rows: dict[tuple[str, int], dict[str, str]] = {}
    for sheet in sheets:
        earlier = defaultdict(list)
        for (text, _), row in rows.items():
            earlier[text].append(row)
        new = sheet.select(["id", "text", "label"]).to_pylist()
        for same_id in (True, False):  # copies of a text are told apart by their ids, unless those were changed
            left = []
            for row in new:
                copies = earlier[_plain(row["text"])]
                at = next((i for i, old in enumerate(copies) if not same_id or old["id"] == row["id"]), None)
                if at is None:
                    left.append(row)
                else:
                    old = copies.pop(at)
                    old["label"] = row["label"] or old["label"]
            new = left
        for row in new:
            rows[_plain(row["text"]), len(rows)] = row
    return pa.Table.from_pylist(list(rows.values()), pa.schema(dict.fromkeys(["id", "text", "label"], pa.string())))


def _find_seed(sheet: pa.Table, pile: Pile, score: TextScorer) -> int:
    found = pile.sightings(sheet)
    clues = sorted({found.places[mark] for mark, times in found.times.items() if times == 1})[:MOST_CLUES]
    if not clues:
        return 0
    rows, strings = zip(*clues, *found.others)
    texts = pa.array(strings, pa.large_string())
    hashes = hash_strings(texts)
    keys = document_keys(np.array(rows), hashes, np.isin(hashes, pile.judge.trained_hashes))
    return likeliest_seed(keys, sampling_rates(score(texts), pile.shares), np.arange(len(rows)) < len(clues))


def _match(sheet: pa.Table, ids: np.ndarray, texts: np.ndarray) -> list[int | None]:
    """For each drawn document its row of the sheet: by id and text, or else by whichever of them is unchanged."""
    rows = [(row["id"], _plain(row["text"])) for row in sheet.to_pylist()]
    documents = list(zip(ids, map(_plain, texts)))
    matches: list[int | None] = [None] * len(documents)
    both, text, identifier = slice(0, 2), slice(1, 2), slice(0, 1)
    for part in (both, text, identifier):
        if part is identifier and matches.count(None) > len(documents) // 2:
            break  # piles often share their ids, so most rows must be known by their text
        free = defaultdict(list)
        for row in sorted(set(range(len(rows))) - set(matches), key=lambda row: (sheet["label"][row].is_valid, -row)):
            free[rows[row][part]].append(row)
        for at, document in enumerate(documents):
            if matches[at] is None and free[document[part]]:
                matches[at] = free[document[part]].pop()
    return matches


def _foreign(name: str, sheet: pa.Table, pile: Pile) -> ScalecatError:
    trained_on = np.isin(marks_of(sheet["id"], sheet["text"])[0], pile.judge.trained_hashes).sum()
    problem = f"{name} is not an audit of these documents by this model"
    if trained_on:
        problem += f", which was trained on {trained_on:,} of its {len(sheet):,} rows"
    return ScalecatError(
        f"{problem}. Give the model and the sources that it was drawn with, unchanged and in the same order, and "
        "the sheet with no row added or removed. After training again, draw a new audit with `suggest --audit`."
    )


def answered(name: str, sheet: pa.Table, pile: Pile, score: TextScorer) -> tuple[Drawn, list[str]]:
    """The audit that `sheet` came from, and the labels of its first documents. Two passes."""
    labelled = len(sheet) - sheet["label"].null_count
    if labelled < min(FEWEST, pile.total.documents):
        raise ScalecatError(f"{name} has {labelled} labels. Fill in at least its first {FEWEST} rows.")
    drawn = pile.draw(len(sheet) + 1, _find_seed(sheet, pile, score))
    matches = _match(sheet, drawn.ids[: len(sheet)], drawn.texts[: len(sheet)])
    if len(matches) < labelled or None in matches[:labelled]:
        raise _foreign(name, sheet, pile)
    labels = sheet["label"].take(matches[:labelled]).to_pylist()
    if skipped := [drawn.ids[at] for at, label in enumerate(labels) if label is None]:
        hint = f" Write {NO_LABEL} where no label applies." if pile.judge.multi_label else ""
        raise ScalecatError(
            f"{name} has rows without a label among those drawn first, and leaving them out would bias the figures. "
            f"Label the ids {listed(skipped)} ({len(skipped):,} in all), if need be with your best guess.{hint}"
        )
    if labelled < len(sheet):
        warn(f"{name}: the first {labelled:,} of {len(sheet):,} rows are labelled, and serve as a smaller audit.")
    return drawn, labels


def truth_of(labels: list[str], classes: list[str], multi_label: bool) -> tuple[list[str], np.ndarray]:
    """The classes, followed by any that only the audit has, and a boolean matrix (documents, classes)."""
    spellings = {name.strip().casefold(): name for name in classes}
    sets = []
    for label in labels:
        names = names_in(label) if multi_label else [label]
        sets.append({n if n in classes else spellings.setdefault(n.strip().casefold(), n) for n in names})
    if unknown := sorted(set().union(*sets) - set(classes)):
        warn(f"The model does not know the audit's labels {listed(unknown)}. They are counted as classes of their own.")
    names = [*classes, *unknown]
    return names, np.array([[name in own for name in names] for own in sets])
