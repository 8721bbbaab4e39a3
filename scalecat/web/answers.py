"""The labels and classes in force: those of the sources, overruled by the page's files. The live model follows them."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import xxhash

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Classes
from scalecat.labels.sheet import ClassChanges
from scalecat.sources.label_sets import NO_LABEL, joined, split_cell, stored_set
from scalecat.web.durable import BrokenFile, ChangedMeanwhile, DurableFile, NotSaved, kept_busy
from scalecat.web.history import ADDED, AUDIT, DELETED, RENAMED, REVIEWED, SKIPPED, YES, Edit, Ledger, Place, Values
from scalecat.web.labels_file import LabelsFile
from scalecat.web.live import LiveModel
from scalecat.web.sample import Document, Labelled

LONGEST_NAME = 200
NONE_OF_THESE = "other"  # unless --other names it


class Cells:
    """Class names to the cell of a labels file and back, as `train` reads it."""

    def __init__(self, multi_label: bool, separator: str | None) -> None:
        self.multi_label, self.separator = multi_label, separator
        self.names = lru_cache(2**16)(self._names)

    def _names(self, cell: str) -> tuple[str, ...] | None:
        if not self.multi_label:
            return (cell,) if cell.strip() else None
        names = split_cell(cell, self.separator)
        return None if names is None else tuple(names)

    def stored(self, cell: str) -> str | None:
        names = self.names(cell)
        return None if names is None else stored_set(names) if self.multi_label else cell

    def cell(self, names: Sequence[str] | None) -> str:
        if names is None:
            return ""
        if not self.multi_label and len(names) != 1:
            raise ScalecatError("Choose exactly one class. For any number of them, start with --multi-label.")
        return joined(dict.fromkeys(names)) if self.multi_label else names[0]

    def checked(self, typed: str) -> str:
        """A new class's name, tidied, if a cell can hold it."""
        name = " ".join(typed.split())
        if not 0 < len(name) <= LONGEST_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
            raise ScalecatError(f"A class needs a name of 1 to {LONGEST_NAME} printable characters. Type another.")
        if self.multi_label and any(self.names(joined([name] * n)) != (name,) * n for n in (1, 2)):
            raise ScalecatError(f"{name!r} would be read back as a list of labels, or as {NO_LABEL}. Type another.")
        return name


class ClassesFile:
    def __init__(self, path: str) -> None:
        self.file, self.name = DurableFile(path), path
        self.changes = ClassChanges([], {}, [])
        self.version = 0
        self._parsed = b""
        self.refresh()

    def refresh(self, trust_stamp: bool = True) -> None:
        self.file.reread(trust_stamp)
        if self.file.content == self._parsed:
            return
        try:
            self.changes = ClassChanges.parse(self.file.content, self.name)
        except ScalecatError as error:
            raise BrokenFile(str(error)) from None
        self._parsed = self.file.content
        self.version += 1

    def values(self) -> dict[str, Values]:
        return {
            ADDED: {(name, ""): YES for name in self.changes.added},
            RENAMED: {(name, ""): new for name, new in self.changes.renamed.items()},
            DELETED: {(name, ""): YES for name in self.changes.deleted},
        }

    def write(self, edits: Sequence[Edit]) -> None:
        if not (mine := [edit for edit in edits if edit.sheet in (ADDED, RENAMED, DELETED)]):
            return
        self.refresh(trust_stamp=False)
        values = self.values()
        for edit in mine:
            if values[edit.sheet].get(edit.place, "") != edit.before:
                raise kept_busy(self.name)
            values[edit.sheet][edit.place] = edit.after
        added, renamed, deleted = (
            {name: value for (name, _), value in part.items() if value} for part in values.values()
        )
        # A new name stands where the old one stood, so that the classes keep their number keys.
        before = self.changes.added
        successors = dict(zip((n for n in before if n not in added), (n for n in added if n not in before)))
        in_order = dict.fromkeys([*(successors.get(name, name) for name in before), *added])
        content = {"added": [name for name in in_order if name in added], "renamed": renamed, "deleted": list(deleted)}
        try:
            self.file.replace(json.dumps(content, ensure_ascii=False, indent=2).encode())
        except ChangedMeanwhile:
            raise kept_busy(self.name) from None
        self.refresh()


def check_one_label_each(file: LabelsFile, classes: Iterable[str]) -> None:
    """Refuse a file that was written with --multi-label. One of the known `classes` may have a bar in its name."""
    known = set(classes)
    parts = {cell: split_cell(cell) or [] for cell in {row.label for row in file.rows if row.label.strip()}}
    uses = Counter([*known, *(name for names in parts.values() for name in set(names))])
    for row in file.rows:
        names = parts.get(row.label, [])
        is_set = row.label == NO_LABEL or (len(names) > 1 and any(uses[name] > 1 for name in names))
        if is_set and row.label not in known:
            raise ScalecatError(
                f"{file.name} holds sets of labels, such as {row.label!r} for the id {row.id!r}. "
                "Start again with --multi-label."
            )


class Answers:
    """One thread changes this. Any may read `labels`, `classes` and the like, which are replaced and never altered.

    The page knows a document by a key. That is its id, unless the file has another text under the same id.
    """

    def __init__(
        self,
        live: LiveModel,
        ledger: Ledger,
        file: LabelsFile,
        classes_file: ClassesFile,
        cells: Cells,
        in_sources: Sequence[str],
    ) -> None:
        """`in_sources` names the classes of which the sources have more labels than the sample holds."""
        self.live, self.sample, self.settings = live, live.sample, live.sample.settings
        self.ledger, self.history = ledger, ledger.history
        self.file, self.classes_file, self.cells, self.in_sources = file, classes_file, cells, in_sources
        self.other = NONE_OF_THESE if self.sample.other is None else self.sample.other
        self.described = list(self.sample.descriptions)  # as --classes has them
        self.labels: dict[str, Labelled] = {}  # the oldest first
        self.audited: dict[str, tuple[str, ...]] = {}  # the audit's answers, by id
        self.classes: list[str] = []
        self.skipped: dict[str, None] = {}
        self.reviewed: dict[str, None] = {}  # labelled twice, and so no longer suspect
        self.version = 0  # grows with each change that the model must learn
        self._outside: dict[str, Document] = {}  # the file's documents that the sample lacks
        self._spelt: Mapping[str, str] = {}
        self._followed = (-1, -1)
        self.sync()

    def document(self, key: str) -> Document:
        if (document := self.sample.document(key) or self._outside.get(key)) is None:
            raise ScalecatError(f"There is no document {key!r}. Reload the page.")
        return document

    def key(self, place: Place) -> str:
        id, text = place
        document = self.sample.document(id) or self._outside.get(id)
        if document is not None and document.text == text:
            return id
        key = f"{id}#{xxhash.xxh32_hexdigest(text.encode())}" if document is not None or not id else id
        self._outside[key] = Document(id, text)
        return key

    def sync(self, trust_stamp: bool = True) -> dict[str, BrokenFile | NotSaved]:
        """Take in outside edits. Returns why a file cannot be used, by its name."""
        problems = self.ledger.sync(trust_stamp)
        self.follow()
        return problems

    def follow(self) -> None:
        if self._followed == (now := (len(self.history.changes), self.file.version)):
            return
        labels = dict(self.sample.source_labels)
        for row in self.file.rows:
            if (names := self.cells.names(row.label)) is not None:
                labels.pop(key := self.key((row.id, row.text)), None)
                labels[key] = Labelled(row.text, names)
        changes = self.classes_file.changes
        described = [(name, text) for first, text in self.described if (name := changes.present(first))]
        fixed = [name for name, _ in described] + ([] if self.sample.other is None else [self.other])
        counts = Counter(name for labelled in labels.values() for name in labelled.labels)
        spelt = self._meant(counts, fixed)
        used = set(spelt.values())
        added = self._meant(changes.added, [*fixed, *used])
        added_classes = [added[name] for name in changes.added]
        self.classes = list(dict.fromkeys([*fixed, *sorted(used - set(added_classes)), *added_classes]))
        self._spelt = spelt | added
        if any(name != spelt[name] for name in counts):
            labels = {key: labelled._replace(labels=self.respelt(labelled.labels)) for key, labelled in labels.items()}
        if labels != self.labels or described != self.sample.descriptions or self.version == 0:
            self.sample.descriptions, self.sample.rename = described, self._renames()
            self.live.set_labels(labels)
            self.version += 1
        values = self.history.values
        self.audited = {id: self.respelt(self.cells.names(cell) or ()) for (id, _), cell in values[AUDIT].items()}
        self.skipped, self.reviewed = (dict.fromkeys(map(self.key, values[sheet])) for sheet in (SKIPPED, REVIEWED))
        self.labels, self._followed = labels, now

    def _renames(self) -> Mapping[str, str] | None:
        """--rename, and with --weak-labels also the page's renamings, since those files keep the old names."""
        renamings = (change.renaming for change in self.history.since(0)) if self.settings.weak_labels else ()
        on_page = {
            renaming.old: renaming.new for renaming in renamings if renaming and renaming.old not in self.classes
        }
        renames = {**(self.settings.rename or {}), **on_page}
        return Classes.renaming(renames).direct() if on_page else self.settings.rename

    def _meant(self, typed: Iterable[str], known: Sequence[str]) -> dict[str, str]:
        return Classes(known, self.settings.rename or {}).meant(typed)

    def respelt(self, names: Sequence[str]) -> tuple[str, ...]:
        """Each name as its class is spelt."""
        unseen = [name for name in names if name not in self._spelt]
        spelt = {**self._spelt, **self._meant(unseen, self.classes)} if unseen else self._spelt
        self._spelt = spelt
        return tuple(dict.fromkeys(spelt[name] for name in names))

    def named(self, typed: Sequence[str], known: list[str]) -> list[str]:
        """The classes that a person means. New ones are appended to `known`."""
        names = []
        for name in typed:
            if name not in known:
                name = self.cells.checked(name)
                name = self._meant([name], known)[name]
            if name not in known:
                known.append(name)
            names.append(name)
        return names
