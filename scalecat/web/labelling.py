"""One session at the page: what each route answers, as plain data."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pyarrow as pa
from sklearn.base import clone

from scalecat.outputs.tables import table_kind, write_tables
from scalecat.web.answers import Answers
from scalecat.web.auditing import AuditSheet
from scalecat.web.labels_file import beside
from scalecat.web.live import FinishJob

Json = dict[str, object]
GUESSES = 9  # one for each digit key


class LabellingSession:
    def __init__(self, answers: Answers, finishing: FinishJob, audit: AuditSheet) -> None:
        self.answers, self.finishing, self.audit = answers, finishing, audit
        self.live, self.sample = answers.live, answers.sample
        self._skipped: frozenset[str] = frozenset()
        self._reviewed: frozenset[str] = frozenset()  # labelled twice, and so no longer suspect
        self._finished_version = 0

    def _shown(self, keys: Iterable[str]) -> list[Json]:
        snapshot, labels, documents = self.live.snapshot, self.answers.labels, []
        for key in keys:
            guess = snapshot.guess(key)
            document: Json = {
                "id": key,
                "text": self.answers.document(key).text,
                "labels": labels[key].labels if key in labels else None,
                "in_source": key in self.sample.source_labels,  # such a label can be overruled, but not removed
                "guesses": [{"label": name, "probability": share} for name, share in guess.ranked[:GUESSES]],
                "suggested": guess.suggested,
            }
            documents.append(document)
        return documents

    def state(self) -> Json:
        problem, answers = self.answers.sync(), self.answers
        fitting, snapshot = self.live.fitting, self.live.snapshot  # in this order, or a stale model could seem final
        estimates = {name: found.estimate for name, found in snapshot.progress().items()}
        counts = dict.fromkeys(answers.classes, 0)
        for given in answers.labels.values():
            for name in given.labels:
                counts[name] += 1
        learning = snapshot.learning
        return {
            "phase": "ready",
            "documents": self.sample.pile_size,
            "sample": len(self.sample),
            "other": answers.other,
            "meaning": self.sample.encoded > 0,
            "encoding": self.live.encoding,
            "classes": [{"name": name, "labels": n, "estimate": estimates.get(name)} for name, n in counts.items()],
            "labelled": len(answers.labels),
            "labels_version": answers.version,
            "file_error": problem,
            "notice": answers.file.notice or self.audit.file.notice,
            "model_version": snapshot.version,
            "fitting": fitting,
            "fit_error": self.live.error,
            "helping": {
                "verdict": learning.verdict,
                "text": learning.text,
                "history": [{"labels": step.labels, "changed": step.changed} for step in learning.history],
            },
            "finish": self._finish_state(),
        }

    def queue(self, mode: str, label: str | None, n: int) -> Json:
        snapshot, labels = self.live.snapshot, self.answers.labels
        if mode == "suspect":
            done = self._reviewed | {key for key, given in snapshot.labels.items() if labels.get(key) != given}
        else:
            done = frozenset(labels)
        documents = snapshot.queue(mode, label, n, done | self._skipped)
        return {"model_version": snapshot.version, "documents": self._shown(own.id for own in documents)}

    def label(self, id: str, labels: Sequence[str] | None) -> Json:
        previous = self.answers.give(id, labels)
        is_review = previous is not None and labels is not None
        self._reviewed = self._reviewed | {id} if is_review else self._reviewed - {id}
        return {"labels_version": self.answers.version, "previous": previous}

    def skip(self, id: str, skipped: bool) -> Json:
        self.answers.document(id)
        self._skipped = self._skipped | {id} if skipped else self._skipped - {id}
        return {"skipped": len(self._skipped)}

    def words(self, id: str, label: str) -> Json:
        return {"words": self.live.snapshot.words(id, label)}

    def themes(self) -> Json:
        themes = [
            {"size": theme.size, "terms": theme.terms, "documents": self._shown(own.id for own in theme.documents)}
            for theme in self.sample.themes()
        ]
        return {"themes": themes}

    def search(self, query: str, by: str, n: int) -> Json:
        return {"documents": self._shown(own.id for own in self.sample.search(query, by, n))}

    def labels(self, label: str | None, offset: int, n: int) -> Json:
        self.answers.sync()
        keys = [key for key, given in reversed(self.answers.labels.items()) if not label or label in given.labels]
        return {"total": len(keys), "documents": self._shown(keys[offset : offset + n])}

    def add_class(self, name: str) -> Json:
        return {"name": self.answers.named([name])[0]}

    def rename_class(self, old: str, new: str) -> Json:
        self.audit.file.refresh()  # if the sheet cannot follow, nothing is renamed
        new = self.answers.rename(old, new)
        self.audit.rename(old, new)
        return {"name": new}

    def _prepare_files(self) -> None:
        """The jobs read files, which must say what the page shows."""
        self.answers.file.change(list)
        self.answers.sync()
        if self.sample.descriptions != self.answers.described:
            path = beside(self.answers.file.name, "classes.csv")
            table = pa.table(list(zip(*self.sample.descriptions)), names=["label", "text"])
            write_tables(path, [table], kind=table_kind(table.column_names))
            settings = clone(self.answers.settings).set_params(classes=path)
        else:
            settings = self.answers.settings
        self.finishing.jobs = self.audit.job.jobs = replace(self.finishing.jobs, settings=settings)

    def start_audit(self) -> Json:
        self._prepare_files()
        self.audit.start()
        return self.audit.state()

    def audit_label(self, id: str, labels: Sequence[str] | None) -> Json:
        return {"previous": self.audit.give(id, labels)}

    def finish(self) -> Json:
        self._prepare_files()
        if self.finishing.start():
            self._finished_version = self.answers.version
        return self._finish_state()

    def downloads(self) -> dict[str, str]:
        """Paths by the names that the page asks for."""
        paths, jobs = {}, self.finishing.jobs
        if self.finishing.state.status == "done":
            paths = {"predictions.csv": jobs.predictions, "report.html": jobs.report}
        paths["labels.csv"] = self.answers.file.name
        return {name: path for name, path in paths.items() if os.path.isfile(path)}

    def _finish_state(self) -> Json:
        state = self.finishing.state
        names = self.downloads() if state.status == "done" else ()
        return {
            **state._asdict(),
            "stale": state.status == "done" and self._finished_version != self.answers.version,
            "downloads": [{"name": name, "url": f"/download/{name}"} for name in names],
            "commands": self.finishing.jobs.finish_commands(),
        }
