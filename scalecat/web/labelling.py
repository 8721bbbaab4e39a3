"""One session at the page: what each route answers, as plain data."""

from collections.abc import Sequence

from scalecat.web.answers import Answers
from scalecat.web.auditing import AuditSheet
from scalecat.web.documents import Json
from scalecat.web.lists import Lists
from scalecat.web.live import FinishJob
from scalecat.web.queues import Queues
from scalecat.web.results import Results


class LabellingSession:
    def __init__(self, answers: Answers, finishing: FinishJob, audit: AuditSheet) -> None:
        self.answers, self.audit = answers, audit
        self.live, self.sample = answers.live, answers.sample
        self.queues, self.lists, self.results = Queues(answers), Lists(answers), Results(answers, finishing, audit)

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
            "finish": self.results.finish_state(),
        }

    def label(self, id: str, labels: Sequence[str] | None) -> Json:
        previous = self.answers.give(id, labels)
        is_review = previous is not None and labels is not None
        self.answers.reviewed = self.answers.reviewed | {id} if is_review else self.answers.reviewed - {id}
        return {"labels_version": self.answers.version, "previous": previous}

    def skip(self, id: str, skipped: bool) -> Json:
        self.answers.document(id)
        self.answers.skipped = self.answers.skipped | {id} if skipped else self.answers.skipped - {id}
        return {"skipped": len(self.answers.skipped)}

    def add_class(self, name: str) -> Json:
        return {"name": self.answers.named([name])[0]}

    def rename_class(self, old: str, new: str) -> Json:
        self.audit.file.refresh()  # if the sheet cannot follow, nothing is renamed
        new = self.answers.rename(old, new)
        self.audit.rename(old, new)
        return {"name": new}

    def audit_label(self, id: str, labels: Sequence[str] | None) -> Json:
        return {"previous": self.audit.give(id, labels)}
