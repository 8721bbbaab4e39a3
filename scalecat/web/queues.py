"""What the Label view asks for: the next documents, and the words that decide one."""

import time

from scalecat.web.answers import Answers
from scalecat.web.documents import Json, shown
from scalecat.web.query import Query

HELD = 16  # documents that a tab may answer before it asks again
HOLD_SECONDS = 15  # after a tab was last heard of


class Queues:
    """No two tabs are given the same documents, as long as there are others."""

    def __init__(self, answers: Answers) -> None:
        self.answers, self.live = answers, answers.live
        self._held: dict[str, list[str]] = {}
        self._heard: dict[str, float] = {}

    def keep_holding(self, tab: str) -> None:
        self._heard[tab] = time.monotonic()

    def _held_by_others(self, tab: str) -> set[str]:
        since = time.monotonic() - HOLD_SECONDS
        others = (keys for own, keys in list(self._held.items()) if own != tab and self._heard[own] > since)
        return {key for keys in others for key in keys}

    def queue(self, query: Query) -> Json:
        mode, label, n = query.text("mode", "useful"), query.text("label"), query.number("n", 20)
        tab, snapshot, labels = query.text("tab"), self.live.snapshot, self.answers.labels
        if mode == "suspect":
            changed = (key for key, given in snapshot.labels.items() if labels.get(key) != given)
            done = {*self.answers.reviewed, *changed, *self.answers.skipped}
        else:
            done = {*labels, *self.answers.skipped}
        free = snapshot.queue(mode, label, n, done | self._held_by_others(tab))
        keys = [own.id for own in free or snapshot.queue(mode, label, n, done)]
        if tab:
            self.keep_holding(tab)
            self._held[tab] = [query.text("showing"), *keys[:HELD]]
        return {"model_version": snapshot.version, "documents": shown(self.answers, keys)}

    def words(self, query: Query) -> Json:
        return {"words": self.live.snapshot.words(query.text("id"), query.text("label"))}
