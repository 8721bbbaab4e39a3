"""What every reader shares: the options, the choice of columns, and the record type (id, text, label)."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeAlias
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import BLOCK_BYTES
from scalecat.sources.label_sets import MARK, is_set, split_cell, stored_set
from scalecat.sources.label_studio import WRAPPED, unwrapped
from scalecat.sources.limits import MOST_SKIPPED, Unreadable
from scalecat.sources.spreadsheet import is_sheet
from scalecat.store.corpus import SCHEMA

Record = tuple[str, str, str]  # id, text and label; an empty id or label means that there is none
Column: TypeAlias = pa.Array | pa.ChunkedArray

MOST_COLUMNS_LISTED = 30
HEADER_WITHIN = 30  # rows
MANY_LABELS = (
    "the record has a list of labels, and without --multi-label one label per document is supported. "
    "Train with that flag, or keep one of them"
)
# What a reader passes over and counts, to be told to the user.
TITLES = "{:,} rows above the header were taken for a title, and not read"
UNNAMED = (
    "{:,} records have values in columns without a name, which were not read. "
    "If those belong to the text, name them in the header and add a --text-column for each"
)


@dataclass(frozen=True)
class ReadOptions:
    """How to read sources. Each field is the command-line flag of the same name."""

    text_column: Sequence[str] = ()
    label_column: str | None = None
    id_column: str | None = None
    format: str | None = None
    encoding: str | None = None
    block_size: int | None = None  # without one, a `Source` chooses it from its own size
    skip_bad: str | None = None  # the file that bad records go to, instead of stopping the run
    multi_label: bool = False
    label_separator: str | None = None

    def __post_init__(self) -> None:
        if self.label_separator is not None and not self.multi_label:
            raise ScalecatError("--label-separator gives a document several labels. Train with --multi-label too.")

    @property
    def block_bytes(self) -> int:
        return self.block_size or BLOCK_BYTES

    @property
    def paths(self) -> list[str]:
        """The names that may lead to a field inside a column: see `nested`."""
        return [name for name in (*self.text_column, self.label_column, self.id_column) if name and "." in name]


@dataclass(frozen=True)
class Columns:
    """Positions among a file's columns."""

    text: tuple[int, ...]
    label: int | None
    id: int | None
    multi_label: bool = False  # whether the label column holds sets
    separator: str | None = None

    @property
    def used(self) -> list[int]:
        return sorted({at for at in (*self.text, self.label, self.id) if at is not None})


def column_key(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """The column of that name or, failing that, of that name in another case or spaced otherwise."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if column_key(name) == column_key(wanted)]
    if len(found) > 1:
        raise Unreadable(f"there are {len(found)} columns named {wanted!r}. Rename all but one")
    return found[0] if found else None


def listed(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:40]) for name in list(names)[:MOST_COLUMNS_LISTED]) or "none"


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[int, bool]:
    """The first row that names the text column, and True; or else the first of the fullest, and False."""
    wanted = {column_key(name) for name in options.text_column or ["text"]}
    for at, row in enumerate(rows):
        if is_sheet(row) or wanted <= set(map(column_key, row)):
            return at, True
    return max(range(min(len(rows), 5)), key=lambda at: sum(map(bool, rows[at]))), False


def unnamed_tail(names: Sequence[str]) -> int:
    """Where the columns after the last named one begin."""
    return max((i + 1 for i, name in enumerate(names) if name.strip()), default=0)


def choose_columns(names: Sequence[str], options: ReadOptions) -> Columns:
    sets = options.multi_label, options.label_separator
    if is_sheet(names):  # the flags name the columns of the user's own files
        return Columns((names.index("text"),), names.index("label"), names.index("id"), *sets)
    text = []
    for wanted in options.text_column or ["text"]:
        if (position := find_column(names, wanted)) is None:
            raise Unreadable(
                f"there is no column {wanted!r} (columns found: {listed(names)}). "
                "Name the column that holds the text with --text-column"
            )
        text.append(position)
    label, identifier = options.label_column or "label", options.id_column or "id"
    return Columns(tuple(text), find_column(names, label), find_column(names, identifier), *sets)


def _binary_id(value: bytes) -> str:
    """Databases keep UUIDs and hashes as bytes."""
    text = value.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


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
    if isinstance(value, bytes) and role == "id":
        return _binary_id(value)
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


def as_label(value: object, multi_label: bool, separator: str | None = None) -> str:
    """A cell or a list as a stored label. With `multi_label` that is a set, and an empty list is an empty set."""
    value = unwrapped(value)
    if not multi_label:
        return as_text(value, "label")
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        names = [as_text(item, "label") for item in value]
        return stored_set(names) if any(names) or not names else ""
    cell = as_text(value, "label")
    if is_set(cell):
        return cell
    found = split_cell(cell, separator)
    return "" if found is None else stored_set(found)


def _record_table(ids: Column, texts: Sequence[Column], labels: Column) -> pa.Table:
    separator = pa.scalar("\n", pa.large_string())
    text = texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, separator)
    blank = pc.and_not(pc.utf8_is_space(labels), pc.starts_with(labels, MARK))
    labels = pc.if_else(blank, "", labels)
    return pa.table([ids, text, labels], schema=SCHEMA)


def records(ids: Sequence[str], texts: Sequence[str], labels: Sequence[str]) -> pa.Table:
    """A table of records. An empty id or label means that there is none."""
    ids_, texts_, labels_ = (pa.array(values, pa.large_string()) for values in (ids, texts, labels))
    return _record_table(ids_, [texts_], labels_)


def pick(row: Sequence[object], columns: Columns, use_labels: bool) -> Record:
    """One row's id, text and label."""
    label = row[columns.label] if columns.label is not None and use_labels else None
    return (
        "" if columns.id is None else as_text(row[columns.id], "id"),
        "\n".join([as_text(row[i], "text") for i in columns.text]),
        as_label(label, columns.multi_label, columns.separator),
    )


def from_rows(rows: Sequence[Record]) -> pa.Table:
    return records(*zip(*rows)) if rows else SCHEMA.empty_table()


def _needs_python(kind: pa.DataType, role: str) -> bool:
    """Whether Arrow's cast to text would fail, or differ from `as_text`."""
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return role == "id"
    return isinstance(kind, pa.BaseExtensionType) or any(
        test(kind) for test in (pa.types.is_floating, pa.types.is_nested, pa.types.is_decimal)
    )


def from_columns(table: dict[int, Column], columns: Columns, use_labels: bool) -> pa.Table:
    """Records from Arrow columns of any type, keyed by position."""
    length = len(table[columns.text[0]])

    def strings(position: int | None, role: str) -> Column:
        values = pa.nulls(length, pa.string()) if position is None else table[position]
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if role == "label" and columns.multi_label:
            sets = [as_label(value, True, columns.separator) for value in values.to_pylist()]
            values = pa.array(sets, pa.large_string())
        elif _needs_python(kind, role):
            cells = [unwrapped(value) for value in values.to_pylist()] if role == "label" else values.to_pylist()
            values = pa.array([as_text(value, role) for value in cells], pa.large_string())
        values = values.cast(pa.large_string()).fill_null("")
        if role == "label" and pc.any(pc.match_substring_regex(pc.unique(values), WRAPPED)).as_py():
            values = pa.array([as_label(value, False) for value in values.to_pylist()], pa.large_string())
        return values

    texts = [strings(i, "text") for i in columns.text]
    return _record_table(strings(columns.id, "id"), texts, strings(columns.label if use_labels else None, "label"))


@dataclass
class BadRecord(Exception):
    """A record that cannot be read. In a slice of a file, `position` counts from the slice's start."""

    file: str
    unit: str  # "line" or "record"
    position: int
    problem: str
    content: str = ""

    def error(self, before: int = 0) -> ScalecatError:
        return ScalecatError(f"{self.file}, {self.unit} {before + self.position}: {self.problem}.")


@dataclass
class Reading:
    """One task's way through its files: where it is, and what it has seen."""

    options: ReadOptions
    use_labels: bool
    file: str = ""
    position: int = 0  # lines or records of the current file that are behind it
    encoding: str | None = None  # of a slice
    columns: dict[str, None] = field(default_factory=dict)
    guessed: dict[str, str] = field(default_factory=dict)  # code pages, each with a line that was read in it
    notes: Counter[str] = field(default_factory=Counter)
    bad: list[BadRecord] = field(default_factory=list)
    skipped_files: int = 0
    skipped_examples: list[str] = field(default_factory=list)
    scans: list[str] = field(default_factory=list)  # files that have pages, but no text
    own_columns: bool = False  # whether tables of records carry the file's columns too: see `own`

    def decoded(self, encoding: str | None, example: str = "") -> None:
        """A code page is a guess, where Unicode is a fact."""
        if encoding and not self.options.encoding and not encoding.startswith(("utf", "ascii")):
            self.guessed[encoding] = self.guessed.get(encoding) or example

    def skip_files(self, names: Sequence[str]) -> None:
        self.skipped_files += len(names)
        self.skipped_examples = [*self.skipped_examples, *names][:5]

    def choose(self, names: Sequence[str]) -> Columns:
        if len(self.columns) < 1000:
            self.columns.update(dict.fromkeys(names))
        return choose_columns(names, self.options)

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
