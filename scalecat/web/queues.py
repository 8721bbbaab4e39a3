"""What the Label view asks for: the next documents, and the words that decide one."""

from scalecat.web.answers import Answers
from scalecat.web.documents import Json, shown
from scalecat.web.query import Query


class Queues:
    def __init__(self, answers: Answers) -> None:
        self.answers, self.live = answers, answers.live

    def queue(self, query: Query) -> Json:
        mode, label, n = query.text("mode", "useful"), query.text("label"), query.number("n", 20)
        snapshot, labels = self.live.snapshot, self.answers.labels
        if mode == "suspect":
            done = self.answers.reviewed | {key for key, given in snapshot.labels.items() if labels.get(key) != given}
        else:
            done = frozenset(labels)
        documents = snapshot.queue(mode, label, n, done | self.answers.skipped)
        return {"model_version": snapshot.version, "documents": shown(self.answers, [own.id for own in documents])}

    def words(self, query: Query) -> Json:
        return {"words": self.live.snapshot.words(query.text("id"), query.text("label"))}
