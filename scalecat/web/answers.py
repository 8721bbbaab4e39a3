"""The labels in force: those of the sources, overruled by the labels file. The live model is told of each change."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import xxhash

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Classes
from scalecat.labels.levels import ancestors, moved
from scalecat.web.classes import Cells, ClassesFile
from scalecat.web.labels_file import LabelsFile, with_answer
from scalecat.web.live import Document, Labelled, LiveModel
from scalecat.web.rows import FileRow

NONE_OF_THESE = "other"  # unless --other names it


class Answers:
    """One thread changes this. Any may read `labels` and `classes`, which are replaced and never altered.

    The page knows a document by a key. That is its id, unless the file has another text under the same id.
    """

    def __init__(
        self, live: LiveModel, file: LabelsFile, classes_file: ClassesFile, cells: Cells, in_sources: Collection[str]
    ) -> None:
        """`in_sources` names the classes of which the sources have more labels than the sample holds."""
        self.live, self.sample, self.file, self.classes_file, self.cells = live, live.sample, file, classes_file, cells
        self.settings, self._in_sources = self.sample.settings, in_sources
        self.other = NONE_OF_THESE if self.sample.other is None else self.sample.other
        self.described = list(self.sample.descriptions)  # as --classes has them
        self.labels: dict[str, Labelled] = {}  # the oldest first
        self.classes: list[str] = []
        self.skipped: frozenset[str] = frozenset()
        self.reviewed: frozenset[str] = frozenset()  # labelled twice, and so no longer suspect
        self.version = 0
        self._outside: dict[str, Document] = {}  # the file's documents that the sample lacks
        self._spelt: Mapping[str, str] = {}
        self._read_version = -1
        in_sample = [*self.sample.documents, *((id, given.text) for id, given in self.sample.source_labels.items())]
        file.match_to(in_sample)
        self._follow()

    def document(self, key: str) -> Document:
        if (found := self.sample.document(key) or self._outside.get(key)) is None:
            raise ScalecatError(f"There is no document {key!r}. Reload the page.")
        return found

    def _key(self, row: FileRow) -> str:
        key, found = row.id, self.sample.document(row.id) or self._outside.get(row.id)
        if found is not None and found.text == row.text:
            return key
        if found is not None or not key:
            key = f"{row.id}#{xxhash.xxh32_hexdigest(row.text.encode())}"
        self._outside[key] = Document(row.id, row.text)
        return key

    def sync(self) -> str | None:
        """Take in an outside edit, and say why the file cannot be used, if it cannot."""
        problem = self.file.problem()
        if self.file.version != self._read_version:
            self._follow()
        return problem

    def _follow(self) -> None:
        labels = dict(self.sample.source_labels)
        for row in self.file.rows:
            if (names := self.cells.names(row.label)) is not None:
                labels.pop(key := self._key(row), None)
                labels[key] = Labelled(row.text, names)
        described = [(self.classes_file.renamed.get(name, name), text) for name, text in self.described]
        fixed = [name for name, _ in described] + ([] if self.sample.other is None else [self.other])
        counts = Counter(name for given in labels.values() for name in given.labels)
        self._spelt = spelt = self._meant(counts, fixed)
        if any(name != spelt[name] for name in counts):
            labels = {key: given._replace(labels=self._respelt(given.labels)) for key, given in labels.items()}
        if labels != self.labels or described != self.sample.descriptions or self._read_version < 0:
            self.sample.descriptions = described
            self.live.set_labels(labels)
            self.version += 1
        used = set(spelt.values())
        added = self._meant(self.classes_file.added, [*fixed, *used])
        added_classes = [added[name] for name in self.classes_file.added]
        self.classes = list(dict.fromkeys([*fixed, *sorted(used - set(added_classes)), *added_classes]))
        self.labels, self._read_version = labels, self.file.version

    def _meant(self, typed: Iterable[str], known: Sequence[str]) -> dict[str, str]:
        return Classes(known, self.settings.rename or {}).meant(typed)

    def _class_of(self, typed: str, known: Sequence[str]) -> str:
        name = typed if typed in known else self.cells.checked(typed)
        return self._meant([name], known)[name]

    def _respelt(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._spelt.get(name, name) for name in names))

    def cell_for(self, typed: Sequence[str] | None) -> str:
        self.cells.cell(typed)  # an answer that is refused must add no class
        return "" if typed is None else self.cells.cell(self.named(typed))

    def named(self, typed: Sequence[str]) -> list[str]:
        """The classes that a person means. Those that are new are added."""
        names: list[str] = []
        for name in typed:
            names.append(self._class_of(name, [*self.classes, *names]))
        if new := [name for name in names if name not in self.classes]:
            self.classes_file.add(new)
            self._follow()
        return names

    def give(self, key: str, typed: Sequence[str] | None) -> Sequence[str] | None:
        """Returns the document's earlier labels, once the new are on disk. None takes the file's label back."""
        self.sync()
        document, earlier = self.document(key), self.labels.get(key)
        cell = self.cell_for(typed)
        self.file.change(lambda rows: with_answer(rows, document.id, document.text, cell))
        self._follow()
        return None if earlier is None else earlier.labels

    def rename(self, old: str, typed: str) -> str:
        """Returns the new name. The sources are not ours to change, so their labels get rows that overrule them."""
        self.sync()
        if old not in self.classes:
            raise ScalecatError(f"There is no class {old!r}. Reload the page.")
        affected = {name for name in self.classes if old in (name, *ancestors(name))}
        if affected & {self.sample.other, *self._meant(map(str, self.settings.class_shares or ()), []).values()}:
            raise ScalecatError(f"{old!r} is named by --other or --class-shares. Change that flag, and start again.")
        if affected.intersection(self._respelt(list(self._in_sources))):
            raise ScalecatError(
                f"The sources have more labels {old!r} than this page holds. Start again with --rename OLD=NEW."
            )
        new = self._class_of(typed, [name for name in self.classes if name not in affected])

        def edit(rows: list[FileRow]) -> list[FileRow]:
            in_file = {(row.id, row.text) for row in rows if row.label.strip()}
            overruling = [
                FileRow(id, given.text, self.cells.cell(given.labels))
                for id, given in self.sample.source_labels.items()
                if affected.intersection(self._respelt(given.labels)) and (id, given.text) not in in_file
            ]
            return self.renamed([*overruling, *rows], old, new)

        self.file.change(edit)
        try:
            self.classes_file.rename(old, new, [name for name, _ in self.described])
        finally:
            self._follow()
        return new

    def renamed(self, rows: list[FileRow], old: str, new: str) -> list[FileRow]:
        def of_row(row: FileRow) -> FileRow:
            names = self._respelt(self.cells.names(row.label) or ())
            present = tuple(moved(name, old, new) for name in names)
            if old not in names and present == names:
                return row
            return replace(row, label=self.cells.cell(present))

        return list(map(of_row, rows))
