"""The audit's answers, in a sheet of their own that `count --audit` reads."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.web.answers import Answers
from scalecat.web.labels_file import LabelsFile
from scalecat.web.live import AuditJob
from scalecat.web.live.audit import Drawn
from scalecat.web.rows import FileRow, Header

AHEAD = 20  # documents that the page gets at a time


def _notes(row: FileRow, last: int) -> list[str]:
    """The row's notes, with empty ones up to the place `last`."""
    return [*row.notes, *[""] * (last + 1 - len(row.notes))]


class AuditSheet:
    def __init__(self, job: AuditJob, file: LabelsFile, answers: Answers) -> None:
        self.job, self.file, self.answers = job, file, answers
        self._drawn: list[Drawn] = []
        self._counted: tuple[object, dict[str, object]] = (None, {})

    def _given(self) -> dict[str, tuple[str, ...]]:
        if self._drawn is not self.job.documents:
            self._drawn = self.job.documents
            self.file.match_to([(own.id, own.text) for own in self._drawn])
        names = self.answers.cells.names
        return {row.id: found for row in self.file.rows if (found := names(row.label)) is not None}

    def start(self) -> None:
        self.file.refresh()
        at = self._design_column()
        columns = {
            "id": [row.id for row in self.file.rows],
            "text": [row.text for row in self.file.rows],
            "label": [row.label if row.label.strip() else None for row in self.file.rows],
            "design": [_notes(row, at)[at].strip() or None for row in self.file.rows],
        }
        self.job.start(self.file.name, pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string()))))

    def _design_column(self) -> int:
        """Its place among a row's notes. A sheet that lacks the column gets it with the next change."""
        names, order = self.file.header.names, self.file.header.order
        if "design" not in names:
            names, order = (*names, "design"), (*order, len(names))
            self.file.header = Header(names, order)
        return order.index(names.index("design")) - 3

    def give(self, id: str, typed: Sequence[str] | None) -> Sequence[str] | None:
        """Returns the earlier answer, once the new one is on disk."""
        self.file.refresh()
        earlier = self._given().get(id)
        if all(document.id != id for document in self._drawn):
            raise ScalecatError(f"The document {id!r} is not in the audit. Start the audit, or reload the page.")
        cell = self.answers.cell_for(typed)

        def edit(rows: list[FileRow]) -> list[FileRow]:
            """The whole draw in its order, as `suggest --audit` writes it."""
            at, drawn = self._design_column(), {own.id for own in self._drawn}
            found = {row.id: row for row in sorted(rows, key=lambda row: bool(row.label))}
            found[id] = replace(found.get(id, FileRow(id, "", "")), label=cell)
            sheet, asked, is_open = [], set(), False
            for own in self._drawn:
                row = found.get(own.id, FileRow(own.id, own.text, ""))
                notes = _notes(row, at)
                notes[at] = own.design
                # A document that a later draw repeats is asked once. Its answer follows when that draw gets to it.
                label = "" if own.id in asked and is_open else row.label
                sheet.append(FileRow(own.id, own.text, label, tuple(notes)))
                asked.add(own.id)
                is_open = is_open or not label
            return sheet + [row for row in rows if row.id not in drawn and (row.label or any(row.notes))]

        self.file.change(edit)
        return earlier

    def rename(self, old: str, new: str) -> None:
        self.file.change(lambda rows: self.answers.renamed(rows, old, new))

    def _counts(self, given: dict[str, tuple[str, ...]]) -> dict[str, object]:
        if self._counted[0] != (key := (given, self._drawn)):
            counts, note = self.job.counts(given)
            rows = [dict(zip(("label", "count", "low", "high"), count)) for count in counts or ()]
            self._counted = key, {"counts": rows or None, "note": note}
        return self._counted[1]

    def state(self) -> dict[str, object]:
        job, problem = self.job.state, self.file.problem()
        given = self._given()
        waiting = list({own.id: own.text for own in self._drawn if own.id not in given}.items())[:AHEAD]
        return {
            **job._asdict(),
            "status": "ready" if job.status == "done" else job.status,
            "error": job.error or problem,
            "answered": len(given),
            "drawn": len({own.id for own in self._drawn}),
            "documents": [
                {"id": id_, "text": text, "labels": None, "guesses": [], "suggested": []} for id_, text in waiting
            ],
            "file": self.file.name,
            "command": self.job.jobs.count_command(self.file.name),
            **self._counts(given),
        }
