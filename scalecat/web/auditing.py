"""The audit's answers, in a sheet of their own that `count --audit` reads."""

from collections.abc import Sequence
from dataclasses import replace

from scalecat.errors import ScalecatError
from scalecat.web.answers import Answers
from scalecat.web.labels_file import LabelsFile
from scalecat.web.live import AuditJob, Document
from scalecat.web.rows import FileRow

AHEAD = 20  # documents that the page gets at a time


class AuditSheet:
    def __init__(self, job: AuditJob, file: LabelsFile, answers: Answers) -> None:
        self.job, self.file, self.answers = job, file, answers
        self._drawn: list[Document] = []
        self._counted: tuple[object, dict[str, object]] = (None, {})

    def _given(self) -> dict[str, tuple[str, ...]]:
        if self._drawn is not self.job.documents:
            self._drawn = self.job.documents
            self.file.match_to(self._drawn)
        names = self.answers.cells.names
        return {row.id: found for row in self.file.rows if (found := names(row.label)) is not None}

    def start(self) -> None:
        self.file.refresh()
        self.job.start(self._given())

    def give(self, id: str, typed: Sequence[str] | None) -> Sequence[str] | None:
        """Returns the earlier answer, once the new one is on disk."""
        self.file.refresh()
        earlier = self._given().get(id)
        if all(document.id != id for document in self._drawn):
            raise ScalecatError(f"The document {id!r} is not in the audit. Start the audit, or reload the page.")
        cell = self.answers.cell_for(typed)

        def edit(rows: list[FileRow]) -> list[FileRow]:
            """The whole draw in its order, as `suggest --audit` writes it."""
            found = {row.id: row for row in sorted(rows, key=lambda row: bool(row.label))}
            sheet = [found.pop(own.id, FileRow(own.id, own.text, "")) for own in self._drawn]
            others = [row for row in rows if row.id in found and (row.label or any(row.notes))]
            return [replace(row, label=cell) if row.id == id else row for row in sheet] + others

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
        waiting = [own for own in self._drawn if own.id not in given][:AHEAD]
        return {
            **job._asdict(),
            "status": "ready" if job.status == "done" else job.status,
            "error": job.error or problem,
            "answered": len(given),
            "drawn": len(self._drawn),
            "documents": [{**own._asdict(), "labels": None, "guesses": [], "suggested": []} for own in waiting],
            "file": self.file.name,
            "command": self.job.jobs.count_command(self.file.name),
            **self._counts(given),
        }
