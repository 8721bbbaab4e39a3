"""A person's answers, in CSV files that other programs may edit, and add columns to, while the page is open."""

import codecs
import csv
import os
import re
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.labels.matching import CODE_PAGES, find_marked, marks_of_rows
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.execute import in_this_thread
from scalecat.scored.audit.design import parse_design
from scalecat.sources.columns import find_column, listed
from scalecat.sources.decoding import SAMPLE_BYTES, encoding_of
from scalecat.sources.formats.csv import as_lines, read_layout
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import ReadOptions
from scalecat.sources.spreadsheet import AUDIT_COLUMNS, AUDIT_SHEET, check_by_a_person, escaped, own_header, unescaped
from scalecat.store.files import PathLike
from scalecat.web.history import AUDIT, LABELS, BrokenFile, ChangedMeanwhile, Edit, LedgerFile, Place, Values

TRIES = 5
MOST_NOTICES = 3
DESIGN = ("design", 0)  # a column among the notes of an audit's sheet


@dataclass(frozen=True)
class FileRow:
    id: str
    text: str
    label: str  # the cell; empty if there is no label
    notes: tuple[str, ...] = ()  # the cells of the other columns, which are never altered

    @cached_property
    def cells(self) -> list[bytes]:
        """Ours, then the notes, ready to be written. Kept, since every answer writes all rows."""
        ours = [self.id, self.text, self.label]
        if not all(cell[:1].isalnum() for cell in ours if cell):  # most rows can do without the slow call
            ours = escaped(pa.table({"cell": ours}))["cell"].to_pylist()
        return [b'"%b"' % cell.replace('"', '""').encode() if cell else b"" for cell in (*ours, *self.notes)]


@dataclass(frozen=True)
class FileHeader:
    names: tuple[str, ...] = AUDIT_SHEET
    order: tuple[int, ...] = (0, 1, 2)  # the places of id, text, label and then the other columns

    @property
    def notes(self) -> list[tuple[str, int]]:
        """The other columns, each as its name and the number of earlier ones that have that name."""
        return [(self.names[at], self.names[:at].count(self.names[at])) for at in self.order[3:]]

    def with_notes(self, columns: Iterable[tuple[str, int]]) -> "FileHeader":
        names = (*self.names, *(column[0] for column in columns if column not in self.notes))
        return FileHeader(names, (*self.order, *range(len(self.names), len(names))))

    def fitted(self, row: FileRow, source: "FileHeader") -> FileRow:
        """A row from under the header `source`, with its notes in these columns."""
        notes = dict(zip(source.notes, row.notes))
        return replace(row, notes=tuple(notes.get(column, "") for column in self.notes))


def as_csv(header: FileHeader, rows: Sequence[FileRow]) -> bytes:
    """In the form of scalecat's other tables, which tells a reader that formulas are escaped."""
    places = [header.order.index(column) for column in range(len(header.names))]
    lines = [codecs.BOM_UTF8 + own_header(header.names)]
    for row in rows:
        cells = row.cells
        lines.append(b",".join([cells[place] if place < len(cells) else b"" for place in places]))
    return b"\n".join([*lines, b""])


def _as_utf8(content: bytes, name: str) -> bytes:
    try:
        content.decode()
    except UnicodeDecodeError:
        try:
            content = content.decode(encoding_of(content[:SAMPLE_BYTES])).encode()
        except UnicodeError:
            raise BrokenFile(f"Cannot tell the encoding of {name}. Save it as CSV UTF-8.") from None
    return content.removeprefix(codecs.BOM_UTF8)


def _header(names: tuple[str, ...], name: str) -> FileHeader:
    check_by_a_person(name, names)
    try:
        ours = [at for wanted in AUDIT_SHEET if (at := find_column(names, wanted)) is not None]
    except Unreadable as problem:
        raise BrokenFile(f"{name}: {problem}.") from None
    if len(ours) < len(AUDIT_SHEET):
        raise BrokenFile(
            f"{name} needs the columns id, text and label (columns found: {listed(names)}). "
            "Correct its first row, or give it as a source and name a new file with --labels."
        )
    return FileHeader(names, (*ours, *(at for at in range(len(names)) if at not in ours)))


def parse(content: bytes, name: str) -> tuple[FileHeader, list[FileRow]]:
    """Takes what `train` takes: any encoding and delimiter that a spreadsheet saves in."""
    content = _as_utf8(content, name)
    layout = read_layout(content[:SAMPLE_BYTES], ReadOptions())
    header, width = _header(layout.names, name), len(layout.names)
    if layout.titles:
        raise BrokenFile(f"{name} has rows above its header. Remove them.")
    reader = layout.rows(as_lines(content).readlines()[layout.header_lines :])
    records, line = [], layout.header_lines + 1
    try:
        for cells in reader:
            if any(cells[width:]):
                raise BrokenFile(
                    f"{name}, line {line}: the record has {len(cells)} fields and the header {width}. "
                    f"Name every column, and put quotes around a text that holds {layout.delimiter!r}."
                )
            if any(map(str.strip, cells)):
                records.append([cells[at] if at < len(cells) else "" for at in header.order])
            line = layout.header_lines + reader.line_num + 1
    except csv.Error:
        raise BrokenFile(
            f'{name}, line {line}: a quoted field is not closed properly. Write a quote inside one as "".'
        ) from None
    # A spreadsheet keeps the apostrophes that guard formulas, though not the header that tells of them.
    ours = unescaped(pa.table({AUDIT_SHEET[at]: pa.array([r[at] for r in records], pa.string()) for at in range(3)}))
    return header, [FileRow(**fields, notes=tuple(record[3:])) for fields, record in zip(ours.to_pylist(), records)]


def beside(path: PathLike, name: str) -> str:
    """`labels.csv` and `audit.csv` give `labels.audit.csv`."""
    return f"{os.path.splitext(path)[0]}.{name}"


class LabelsFile(LedgerFile):
    sheet = LABELS  # its name in the history

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self.header = FileHeader()
        self.rows: list[FileRow] = []
        self.notices: list[tuple[str, str]] = []  # ids and sentences
        self.recorded: Values = {}  # the labels as the history has them
        self._documents: list[tuple[str, str]] = []
        self.refresh()

    def match_to(self, documents: Iterable[tuple[str, str]]) -> None:
        """Undo what a spreadsheet did to these ids and texts. The file gets them back with the next change."""
        self._documents = list(dict.fromkeys(documents))
        if (rows := self._restored(self.header, self.rows)) != self.rows:
            self.rows = rows
            self.version += 1

    def _restored(self, header: FileHeader, rows: list[FileRow]) -> list[FileRow]:
        """Labels that lost their letters are written back at once, since `train` could not restore them."""
        rows = restored(rows, self._documents)
        mended = [_with_letters(row, self.recorded.get((row.id, row.text), "")) for row in rows]
        if mended != rows:
            self.replace(as_csv(header, mended))
            self.announce(f"{self.name} was saved with `?` in its labels, which were restored. Save it as CSV UTF-8.")
        return mended

    def _parse(self) -> None:
        if self.content.strip():
            header, rows = parse(self.content, self.name)
            rows = self._restored(header, rows)
            self._set_aside(rows)
            self.header, self.rows = header, rows
        elif self.rows:
            self.replace(as_csv(self.header, self.rows))
            self.announce(f"{self.name} was deleted or emptied, so it was written again.")

    def _set_aside(self, rows: list[FileRow]) -> None:
        """An editor that saves an old copy drops the answers given since. That looks just like deleting them."""
        kept = {(row.id, row.text, row.label) for row in rows}
        if gone := [row for row in self.rows if row.label and (row.id, row.text, row.label) not in kept]:
            aside = LabelsFile(beside(self.name, "replaced.csv"))
            aside.header = aside.header.with_notes(self.header.notes)
            aside.change(lambda earlier: [*earlier, *(aside.header.fitted(row, self.header) for row in gone)])
            self.announce(
                f"{self.name} was edited outside this page, which changed or removed {len(gone):,} of its labels. "
                f"History can take that back, and {aside.name} has the earlier ones."
            )

    def _new_rows(self, labels: Mapping[Place, str]) -> list[FileRow]:
        """A row that was set aside comes back with its notes."""
        earlier: dict[Place, tuple[str, ...]] = {}
        if labels and self.header.notes:
            with suppress(OSError, ScalecatError):
                header, rows = parse(Path(beside(self.name, "replaced.csv")).read_bytes(), self.name)
                earlier = {(row.id, row.text): self.header.fitted(row, header).notes for row in rows}
        return [FileRow(*place, label, earlier.get(place, ())) for place, label in labels.items() if label]

    def announce(self, sentence: str) -> None:
        self.notices = [*self.notices[1 - MOST_NOTICES :], (uuid.uuid4().hex, sentence)]

    def change(self, edit: Callable[[list[FileRow]], list[FileRow]], even_if_empty: bool = False) -> None:
        """Returns once the edited rows are on disk. If it raises, nothing has changed."""
        for _ in range(TRIES):
            with suppress(ChangedMeanwhile):
                self.refresh(trust_stamp=False)
                rows = edit(self.rows)
                if (rows or self.rows or even_if_empty) and (content := as_csv(self.header, rows)) != self.content:
                    self.replace(content)
                    self.rows = rows
                    self.version += 1
                return
        raise ChangedMeanwhile(self.name)

    def values(self) -> dict[str, Values]:
        """Of several rows for one document, the last label holds."""
        return {self.sheet: {(row.id, row.text): row.label for row in self.rows if row.label.strip()}}

    def write(self, edits: Sequence[Edit]) -> None:
        mine = [edit for edit in edits if edit.sheet == self.sheet]

        def edited(rows: list[FileRow]) -> list[FileRow]:
            self._check_before(mine)
            return self.answered(rows, {edit.place: edit.after for edit in mine})

        if mine:
            self.change(edited)

    def answered(self, rows: list[FileRow], labels: Mapping[Place, str]) -> list[FileRow]:
        """A document's last row changes where it stands. A row without a label goes, unless it has notes."""
        waiting, edited = dict(labels), []
        for row in reversed(rows):
            if (row.id, row.text) in labels:
                row = replace(row, label=waiting.pop((row.id, row.text), ""))
                if not row.label and not any(row.notes):
                    continue
            edited.append(row)
        return edited[::-1] + self._new_rows(waiting)


class AuditSheet(LabelsFile):
    """The whole draw in its order, as `suggest --audit` writes it and `count --audit` reads it.

    A document is known by its id here. Several draws may each have a row for it.
    """

    sheet = AUDIT

    def _design(self, row: FileRow) -> str:
        return dict(zip(self.header.notes, row.notes)).get(DESIGN, "").strip()

    def _draw(self, row: FileRow) -> int | None:
        design = parse_design(self._design(row))
        return design.draw if design else None

    def _draws(self) -> list[list[FileRow]]:
        """The latest comes first, since it may be of new documents."""
        draws: dict[int | None, list[FileRow]] = {}
        for row in self.rows:
            draws.setdefault(self._draw(row), []).append(row)
        return list(reversed(draws.values()))

    def table(self, stored: Callable[[str], str | None]) -> pa.Table:
        """`stored` turns a cell into a label as a corpus stores it."""
        rows = [dict(zip(AUDIT_COLUMNS, (r.id, r.text, stored(r.label), self._design(r) or None))) for r in self.rows]
        return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(AUDIT_COLUMNS, pa.string())))

    def texts(self) -> dict[str, str]:
        """By id, in the order of asking."""
        return {row.id: row.text for rows in self._draws() for row in rows}

    def gaps(self) -> list[str]:
        """The ids of the open rows before an answered one. There are no figures until they are answered."""
        begun = (dropwhile(lambda row: not row.label.strip(), reversed(rows)) for rows in self._draws())
        return [row.id for rows in begun for row in rows if not row.label.strip()][::-1]

    def place(self, id: str) -> Place:
        for row in self.rows:
            if row.id == id:
                return row.id, row.text
        raise ScalecatError(f"The document {id!r} is not in {self.name}. Reload the page.")

    def answered(self, rows: list[FileRow], labels: Mapping[Place, str]) -> list[FileRow]:
        """A document that a later draw repeats is asked once. Its answer follows when that draw gets to it."""
        known = {(row.id, row.text): row.label for row in rows if row.label.strip()} | dict(labels)
        sheet, asked, open_draws = [], set(), set()
        for row in rows:
            place, draw = (row.id, row.text), self._draw(row)
            label = "" if place in asked and draw in open_draws else known.get(place, "")
            sheet.append(row if label == row.label else replace(row, label=label))
            asked.add(place)
            if not label:
                open_draws.add(draw)
        return sheet + self._new_rows({place: label for place, label in labels.items() if place not in asked})

    def adopt(self, drawn: pa.Table) -> None:
        """Write the draw. Answers and notes stay with their documents, whatever a spreadsheet did to the ids."""
        ids, texts, designs = (drawn[name].to_pylist() for name in ("id", "text", "design"))

        def edit(rows: list[FileRow]) -> list[FileRow]:
            self.header = self.header.with_notes([DESIGN])
            at, drawn_ids = self.header.notes.index(DESIGN), set(ids)
            by_id = {row.id: row for row in sorted(rows, key=lambda row: bool(row.label))}
            sheet = []
            for id, text, design in zip(ids, texts, designs):
                row = self.header.fitted(by_id.get(id, FileRow(id, text, "")), self.header)
                sheet.append(FileRow(id, text, row.label, (*row.notes[:at], design, *row.notes[at + 1 :])))
            others = [row for row in rows if row.label or any(row.notes[:at] + row.notes[at + 1 :])]
            return self.answered(sheet, {}) + [row for row in others if row.id not in drawn_ids]

        self.match_to(zip(ids, texts))
        self.change(edit)


def _with_letters(row: FileRow, earlier: str) -> FileRow:
    """The row with its `earlier` label, if the present one is what a code page makes of that."""
    if "?" not in row.label or row.label == earlier:
        return row
    spellings = earlier, re.sub("[\U00010000-\U0010ffff]", "??", earlier)  # Excel writes two for an emoji.
    saved = {name.encode(page, "replace").decode(page) for name in spellings for page in CODE_PAGES}
    return replace(row, label=earlier) if row.label in saved else row


def _table(documents: Sequence[tuple[str, str]]) -> pa.Table:
    return pa.table([pa.array(column, pa.large_string()) for column in zip(*documents)], names=["id", "text"])


def restored(rows: list[FileRow], documents: Sequence[tuple[str, str]]) -> list[FileRow]:
    """Each row with the id and text of its document.

    A row that is matched by its text alone stays as it is. The documents are only a sample, so its id may be that of
    a copy elsewhere in the corpus.
    """
    returned = [(row.id, row.text) for row in rows]
    if not documents or set(returned) <= set(documents):
        return rows
    with in_this_thread():  # a job in the background may have a cluster
        records = held_blocks("documents", (len(documents),), [_table(documents)])
        matches = find_marked(marks_of_rows(_table(returned)), records)
    return [
        replace(row, id=documents[at][0], text=documents[at][1]) if by_id else row
        for row, at, by_id in zip(rows, matches["position"], matches["by_id"])
    ]
