"""What every reader shares: the options, the choice of columns, and the making of records (id, text, label).

A reader that has whole columns gives them to `from_columns`. One that goes row by row takes a `Record` from
`Columns.record` for each, and gives those to `from_rows`.
"""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import BLOCK_BYTES
from scalecat.sources.columns import Cells, as_list, beside, find_column, find_columns, find_label_columns, listed
from scalecat.sources.label_sets import MARK, NULLS, WRAPPED, by_position, names_in, split_cell, stored_set, unwrapped
from scalecat.sources.limits import MOST_SKIPPED, Unreadable
from scalecat.sources.spreadsheet import AUDIT_COLUMNS, SHEET, is_sheet
from scalecat.store.corpus import SCHEMA

_TICKED = {"1", "1.0", "yes", "y", "x", "true", "t", "checked", "selected", "✓", "✔", "☑"}
_UNTICKED = {"0", "0.0", "no", "n", "false", "f", "unchecked", "not selected", "☐"}
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
TICKS_OR_NAMES = "Fill all label columns with ticks, such as 1 and 0, or all with the names of classes"
# The id, the text, the label and any own columns. An empty id or label means that there is none.
Record = tuple[str, str, str, dict[str, Any]]
HEADER_WITHIN = 30  # rows
MANY_LABELS = (
    "the record has a list of labels, and without --multi-label one label per document is supported. "
    "Train with that flag, or keep one of them"
)


@dataclass(frozen=True)
class ReadOptions:
    """How to read sources. Each field is the command-line flag of the same name."""

    text_column: Sequence[str] = ()
    label_column: str | Sequence[str] | None = None  # several names, or FIRST..LAST, need `multi_label`
    id_column: str | None = None
    format: str | None = None
    encoding: str | None = None
    block_size: int | None = None  # without one, a `Source` chooses it from its own size
    skip_bad: str | None = None  # the file that bad records go to, instead of stopping the run
    multi_label: bool = False
    label_separator: str | None = None

    def __post_init__(self) -> None:
        names = self.label_columns
        object.__setattr__(self, "label_column", names if len(names) > 1 else next(iter(names), None))
        if len(names) > 1 and not self.multi_label:
            raise ScalecatError(
                f"--label-column names several columns ({listed(names)}). Give one, or train with --multi-label."
            )
        if self.label_separator is not None and not self.multi_label:
            raise ScalecatError("--label-separator gives a document several labels. Train with --multi-label too.")

    @property
    def block_bytes(self) -> int:
        return self.block_size or BLOCK_BYTES

    @property
    def label_columns(self) -> tuple[str, ...]:
        """Each name or range that was given."""
        names = [self.label_column] if isinstance(self.label_column, str) else self.label_column or ()
        return tuple(dict.fromkeys(name for name in names if name))

    def label(self, value: object) -> str:
        """A cell or a list as a stored label. With `multi_label` that is a set, and an empty list is an empty set."""
        value = unwrapped(value)
        if not self.multi_label:
            return as_text(value, "label")
        if isinstance(value, list | tuple | set | frozenset | np.ndarray):
            items = value.tolist() if isinstance(value, np.ndarray) else list(value)
            names = [as_text(item, "label") for item in by_position(items)]
            return stored_set(names) if any(names) or not names else ""
        cell = as_text(value, "label")
        if cell.startswith(MARK):  # It is a stored set already.
            return cell
        parts = split_cell(cell, self.label_separator)
        return "" if parts is None else stored_set(parts)

    @property
    def paths(self) -> list[str]:
        """The names that may lead to a field inside a column: see `fields_of`."""
        names = (*self.text_column, *self.label_columns, self.id_column)
        return [name for name in names if name and "." in name and ".." not in name]


@dataclass(frozen=True)
class Columns:
    """Positions among a file's columns."""

    text: tuple[int, ...]
    labels: tuple[int, ...]
    id: int | None
    options: ReadOptions
    headers: tuple[str, ...] = ()  # the names of the label columns, if labels are spread over several

    @property
    def used(self) -> set[int]:
        return {at for at in (*self.text, *self.labels, self.id) if at is not None}

    def record(self, row: Sequence[object], own_columns: dict[str, Any]) -> Record:
        identifier = "" if self.id is None else as_text(row[self.id], "id")
        text = "\n".join([as_text(row[at], "text") for at in self.text])
        if len(self.labels) == 1 and not self.headers:  # the usual case, which is worth a short cut
            return identifier, text, self.options.label(row[self.labels[0]]), own_columns
        return identifier, text, self.label([row[at] for at in self.labels]), own_columns

    def label(self, cells: Sequence[object]) -> str:
        """The stored label, from a row's cells in the label columns. It is empty if all of them are blank."""
        if len(cells) < 2 and not self.headers:
            return self.options.label(cells[0]) if cells else ""
        if not self.headers:  # one column that repeats, as Jira writes it, holds names only
            labels = "".join(map(self.options.label, cells))
            return labels and stored_set(names_in(labels))
        answers = [self._answer(cell, header) for cell, header in zip(cells, self.headers)]
        filled = [names for names in answers if names is not None]
        return stored_set(name for names in filled for name in names) if filled else ""

    def _answer(self, cell: object, header: str) -> list[str] | None:
        """The labels that a cell gives in one of several label columns, or None if it is blank."""
        is_header = header and isinstance(cell, str) and cell == header
        # An option's own name may hold a separator, and is not split at it.
        label = stored_set([header]) if is_header else self.options.label(cell)
        names = names_in(label)
        word = "|".join(names).casefold()
        if not label or (word != header.casefold() and "|".join(names) in NULLS):
            return None
        if word in _UNTICKED:
            return []
        if word in _TICKED or word == header.strip().casefold():
            return [header]
        if _NUMBER.fullmatch(word):
            raise Unreadable(f"the column {header!r} holds {word}, which may be a score or a code. {TICKS_OR_NAMES}")
        return names


def choose_columns(names: Sequence[str], options: ReadOptions) -> Columns:
    if is_sheet(names):
        # The flags name the columns of the user's own files, or one that a labelling tool has added to the sheet.
        added = [name for name in names if name not in (*SHEET, *AUDIT_COLUMNS)]
        if not any(find_label_columns(added, wanted) for wanted in options.label_columns):
            return Columns((names.index("text"),), (names.index("label"),), names.index("id"), options)
        options = replace(options, text_column=(), id_column=None)
    text: list[int] = []
    for wanted in options.text_column or ["text"]:
        if not (positions := find_columns(names, wanted)):
            raise Unreadable(
                f"there is no column {wanted!r} (columns found: {listed(names)}). "
                "Name the column that holds the text with --text-column"
            )
        if len({names[at] for at in positions}) > 1:
            raise Unreadable(f"there are {len(positions)} columns named {wanted!r}. Rename all but one")
        text += positions
    identifier = find_column(names, options.id_column or "id")
    labels = sorted({at for wanted in options.label_columns or ["label"] for at in find_label_columns(names, wanted)})
    if len(labels) > 1:
        labels = [at for at in labels if at not in (*text, identifier)]
    headers = tuple(names[at] for at in labels)
    if len(labels) > 1 and not options.multi_label:
        raise Unreadable(
            f"there are {len(labels)} columns of labels ({listed(headers)}). "
            "Train with --multi-label to read them all, or keep one"
        )
    # A JSON record may have only one of the columns that were named. Its cell is read as one of several even so.
    is_spread = len(labels) > 1 or len(options.label_columns) > 1
    is_repeated = len(headers) > 1 and len(set(headers)) == 1
    return Columns(tuple(text), tuple(labels), identifier, options, headers if is_spread and not is_repeated else ())


def as_text(value: object, role: str) -> str:
    """A cell as text. The number 1 is "1" however it was stored, and a missing value is empty.

    A label may be a list of one, or an empty list for none.
    """
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(int(value) if value.is_integer() else value)
    if isinstance(value, Decimal):
        digits = "" if value.is_nan() else format(value, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, bytes) and role == "id":  # Databases keep UUIDs and hashes as bytes.
        if (text := value.decode(errors="surrogateescape")).isprintable():
            return text
        return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
    if role == "label" and isinstance(value, dict):
        value = unwrapped(value)
    if isinstance(value, np.ndarray):
        return as_text(value.tolist(), role)
    if role == "label" and isinstance(value, list | tuple | set):
        if len(value) > 1:
            raise Unreadable(MANY_LABELS)
        return as_text(next(iter(value), None), role)
    if isinstance(value, list | tuple | dict):
        raise Unreadable(f"the {role} is a list or an object. Make it a string, or name a field in it as column.field")
    return str(value)


@dataclass
class BadRecord(Exception):
    """A record that cannot be read. In a slice of a file, `position` counts from the slice's start."""

    file: str
    unit: str  # "line" or "record"
    position: int
    problem: str
    content: str = ""

    def error(self) -> ScalecatError:
        return ScalecatError(f"{self.file}, {self.unit} {self.position}: {self.problem}.")


class FileRead(NamedTuple):
    documents: int
    has_bad_records: bool = False


@dataclass
class Reading:
    """One task's way through its files: where it is, and what it has seen."""

    options: ReadOptions
    use_labels: bool
    file: str = ""
    position: int = 0  # lines or records of the current file that are behind it
    encoding: str | None = None  # of a slice
    columns: dict[str, None] = field(default_factory=dict)
    label_columns: dict[str, None] = field(default_factory=dict)  # where labels are spread over several
    other_columns: dict[str, None] = field(default_factory=dict)  # those that were outside a range FIRST..LAST
    guessed: dict[str, str] = field(default_factory=dict)  # code pages, each with a line that was read in it
    notes: Counter[str] = field(default_factory=Counter)
    bad: list[BadRecord] = field(default_factory=list)
    files: list[FileRead] = field(default_factory=list)  # those that were read whole
    skipped: list[str] = field(default_factory=list)  # files that are no documents
    scans: list[str] = field(default_factory=list)  # files that have pages, but no text
    own_columns: bool = False  # whether tables of records carry the file's columns too: see `columns`

    def decoded(self, encoding: str | None, example: str) -> None:
        """A code page is a guess, where Unicode is a fact."""
        if encoding and example and not self.options.encoding and not encoding.startswith("utf"):
            self.guessed.setdefault(encoding, example)

    def choose(self, names: Sequence[str]) -> Columns:
        if len(self.columns) < 1000:
            self.columns.update(dict.fromkeys(names))
        columns = choose_columns(names, self.options)
        self.label_columns.update(dict.fromkeys(header.strip() for header in columns.headers))
        if any(".." in name for name in self.options.label_columns) and len(self.other_columns) < 1000:
            self.other_columns.update(dict.fromkeys(sorted(set(names) - {names[at] for at in columns.labels})))
        return columns if self.use_labels else replace(columns, labels=(), headers=())

    def add(self, later: "Reading") -> None:
        """Take in what the task of the next piece has seen."""
        self.position += later.position
        self.encoding = self.encoding or later.encoding
        self.columns |= later.columns
        self.label_columns |= later.label_columns
        self.other_columns |= later.other_columns
        self.guessed = later.guessed | self.guessed  # the first example stays
        self.notes += Counter(later.notes)
        self.skipped += later.skipped
        self.scans += later.scans

    def reject(self, unit: str, offset: int, problem: object, content: str | bytes) -> None:
        """Stop at the record that lies `offset` lines or records further on, or set it aside."""
        bad = BadRecord(self.file, unit, self.position + offset, str(problem))
        if self.options.skip_bad is None:
            raise bad
        if len(self.bad) >= MOST_SKIPPED:
            raise Unreadable(f"more than {MOST_SKIPPED:,} records are bad, too many to skip. In the last, {problem}")
        content = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
        bad.content = content.decode(errors="backslashreplace").rstrip("\r\n")
        self.bad.append(bad)


def _record_table(ids: Cells, texts: Sequence[Cells], labels: Cells) -> pa.Table:
    separator = pa.scalar("\n", pa.large_string())
    text = texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, separator)
    blank = pc.and_not(pc.utf8_is_space(labels), pc.starts_with(labels, MARK))
    return pa.table([ids, text, pc.if_else(blank, "", labels)], schema=SCHEMA)


def from_rows(rows: Sequence[Record]) -> pa.Table:
    if not rows:
        return SCHEMA.empty_table()
    *fields, own_columns = zip(*rows)
    ids, texts, labels = (pa.array(values, pa.large_string()) for values in fields)
    names = dict.fromkeys(chain.from_iterable(own_columns))
    columns = ([cells.get(name) for cells in own_columns] for name in names)
    return beside(_record_table(ids, [texts], labels), names, columns)


def gathered(items: Iterable[pa.Table | Record]) -> Iterator[pa.Table]:
    """Single records go into tables of a few MiB, since a table for each would be slow. Tables pass as they are."""
    rows, size = [], 0
    for item in items:
        if is_record := isinstance(item, tuple):
            rows.append(item)
            size += 256 + (sum(map(sys.getsizeof, item[3].values())) if item[3] else 0) + len(item[1])
        if size > 2**22 or not is_record:
            yield from_rows(rows)
            rows, size = [], 0
        if not is_record:
            yield item
    yield from_rows(rows)


def _cast_to_text(cells: Cells, role: str) -> Cells | None:
    """None where Arrow's cast would fail, or differ from `as_text`."""
    if isinstance(cells, list):
        return None
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    is_binary = pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)
    is_spelt_otherwise = pa.types.is_floating(kind) or pa.types.is_decimal(kind) or (is_binary and role == "id")
    if is_spelt_otherwise or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return None
    return cells.cast(pa.large_string()).fill_null("")


def from_columns(
    names: Sequence[str], column: Callable[[int], Cells], reading: Reading, fields: Mapping[str, Cells] | None = None
) -> pa.Table:
    """Records from a table, whose `column` is asked only for the positions in use. `fields` are further columns."""
    inner = dict(enumerate((fields or {}).values(), len(names)))
    chosen = reading.choose([*names, *(fields or {})])
    cells = {at: inner[at] if at in inner else column(at) for at in chosen.used}

    def strings(at: int, role: str) -> Cells:
        if (cast := _cast_to_text(cells[at], role)) is not None:
            return cast
        return pa.array([as_text(cell, role) for cell in as_list(cells[at])], pa.large_string())

    texts = [strings(at, "text") for at in chosen.text]
    ids = labels = pa.nulls(len(texts[0]), pa.large_string()).fill_null("")
    if chosen.id is not None:
        ids = strings(chosen.id, "id")
    if chosen.labels:
        labels = None if reading.options.multi_label else _cast_to_text(cells[chosen.labels[0]], "label")
        if labels is None or pc.any(pc.match_substring_regex(pc.unique(labels), WRAPPED)).as_py():
            rows = zip(*(as_list(cells[at]) for at in chosen.labels))
            labels = pa.array(map(chosen.label, rows), pa.large_string())
    records = _record_table(ids, texts, labels)
    return beside(records, names, map(column, range(len(names)))) if reading.own_columns else records
