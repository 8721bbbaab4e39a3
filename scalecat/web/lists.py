"""What the page lists: the queue, the matches of a search, themes, suspect labels and the history."""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from scalecat.errors import ScalecatError
from scalecat.web.editing import ON_DOCUMENTS, Answers, Editor
from scalecat.web.history import AUDIT, LABELS, SKIPPED, Change

Json = dict[str, object]
T = TypeVar("T")
MOST_DOCUMENTS = 500  # in one answer
GUESSES = 9  # one for each digit key but 0, which is for none of these
HELD = 16  # documents that a tab may answer before it asks again
HOLD_SECONDS = 15  # after a tab was last heard of
UNDOABLE = 30  # changes that a tab knows of, so that Undo need not wait for the server
LISTED_EDITS = 50
EXCERPT = 200


class Query:
    def __init__(self, arguments: Mapping[str, list[bytes]]) -> None:
        self._arguments = arguments

    def text(self, name: str, default: str = "") -> str:
        """Not Tornado's `get_query_argument`, which alters an id's spaces and control characters."""
        values = self._arguments.get(name)
        return values[-1].decode(errors="replace") if values and values[-1] else default

    def number(self, name: str, default: int, most: int = MOST_DOCUMENTS) -> int:
        text = self.text(name, str(default))
        if not text.isdecimal() or len(text) > 9:
            raise ScalecatError(f"Give `{name}` as a whole number.")
        return min(int(text), most)

    def page(self, items: Sequence[T], usual: int) -> Sequence[T]:
        """The `n` items from `offset` on."""
        offset = self.number("offset", 0, 10**9)
        return items[offset : offset + self.number("n", usual)]


def shown(answers: Answers, keys: Iterable[str]) -> list[Json]:
    snapshot, labels, documents = answers.live.snapshot, answers.labels, []
    for key in keys:
        guess = snapshot.guess(key)
        ranked = [pair for at, pair in enumerate(guess.ranked) if at <= GUESSES or pair[0] == answers.other]
        document: Json = {
            "id": key,
            "text": answers.document(key).text,
            "labels": labels[key].labels if key in labels else None,
            "in_source": key in answers.sample.source_labels,  # such a label can be overruled, but not removed
            "skipped": key in answers.skipped,
            "guesses": [{"label": name, "probability": share} for name, share in ranked],
            "suggested": guess.suggested,
        }
        documents.append(document)
    return documents


def shown_for_audit(answers: Answers, texts: Mapping[str, str], ids: Iterable[str]) -> list[Json]:
    """Without guesses, which would sway the answers."""
    return [
        {"id": id, "text": texts[id], "labels": answers.audited.get(id), "guesses": [], "suggested": []}
        for id in ids
        if id in texts
    ]


class Lists:
    def __init__(self, editor: Editor) -> None:
        answers = editor.answers
        self.editor, self.history = editor, editor.history
        self.answers, self.audit, self.sample, self.live = answers, answers.audit, answers.sample, answers.live
        self._held: dict[str, list[str]] = {}  # the documents that each tab was given
        self.heard: dict[str, float] = {}  # when each tab was last heard of

    def themes(self) -> Json:
        themes = []
        for theme in self.sample.themes():
            examples = shown(self.answers, [example["id"] for example in theme.examples])
            themes.append({"size": theme.size, "name": theme.name, "documents": examples})
        return {"themes": themes}

    def search(self, query: Query) -> Json:
        matches = self.sample.search(query.text("q"), query.text("by", "words"))
        keys = [document.id for document in query.page(matches, 20)]
        return {"total": len(matches), "documents": shown(self.answers, keys)}

    def documents(self, sheet: str, keys: Sequence[str]) -> Json:
        """As they are now."""
        self.answers.sync()
        if sheet == AUDIT:
            return {"documents": shown_for_audit(self.answers, self.audit.texts(), keys)}
        return {"documents": shown(self.answers, keys)}

    def labels(self, query: Query) -> Json:
        """The labels, the audit's answers or the skipped documents, the newest first."""
        answers, sheet, label = self.answers, query.text("sheet", LABELS), query.text("label")
        answers.sync()
        if sheet == AUDIT:
            texts = self.audit.texts()
            entries = [(id, texts[id], answers.audited[id]) for id in texts if id in answers.audited]
        elif sheet == SKIPPED:
            entries = [(key, answers.document(key).text, ()) for key in answers.skipped]
        else:
            entries = [(key, labelled.text, labelled.labels) for key, labelled in answers.labels.items()]
        words = query.text("q").casefold().split()
        keys = [
            key
            for key, text, names in reversed(entries)
            if (not label or label in names)
            and all(word == key.casefold() or word in text.casefold() for word in words)
        ]
        return {"total": len(keys), **self.documents(sheet, query.page(keys, 50))}

    def _held_by_others(self, tab: str) -> set[str]:
        since = time.monotonic() - HOLD_SECONDS
        others = (keys for holder, keys in list(self._held.items()) if holder != tab and self.heard[holder] > since)
        return {key for keys in others for key in keys}

    def queue(self, query: Query) -> Json:
        """No two tabs are given the same documents, as long as there are others."""
        mode, label, n = query.text("mode", "useful"), query.text("label"), query.number("n", 20)
        tab, snapshot, labels = query.text("tab"), self.live.snapshot, self.answers.labels
        if mode == "suspect":
            changed = (key for key, labelled in snapshot.labels.items() if labels.get(key) != labelled)
            done = {*self.answers.reviewed, *changed, *self.answers.skipped}
        else:
            done = {*labels, *self.answers.skipped}
        free = snapshot.queue(mode, label, n, done | self._held_by_others(tab))
        keys = [document.id for document in free or snapshot.queue(mode, label, n, done)]
        if tab:
            self.heard[tab] = time.monotonic()
            self._held[tab] = [query.text("showing"), *keys[:HELD]]
        return {"model_version": snapshot.version, "documents": shown(self.answers, keys)}

    def words(self, query: Query) -> Json:
        return {"words": self.live.snapshot.words(self.answers.document(query.text("id")).text, query.text("label"))}

    def _summary(self, change: Change) -> Json:
        """A change of a single document has its text and former labels, so that Undo shows it at once."""
        summary: Json = {"id": change.id, "kind": change.kind, "what": change.what}
        edits = [edit for edit in change.edits[:5] if edit.sheet in ON_DOCUMENTS]
        if change.renaming is None and len({edit.place for edit in edits}) == 1:
            edit = edits[0]
            sheet, key = (AUDIT, edit.id) if edit.sheet == AUDIT else (LABELS, self.answers.key(edit.place))
            before = None if edit.sheet == SKIPPED else self.answers.cells.names(edit.before)
            summary |= {"sheet": sheet, "document": key, "text": edit.text, "before": before}
        return summary | {"position": self.history.positions[change.id]}

    def undoable(self, tab: str) -> list[Json]:
        """The latest changes of this tab, and before them those of earlier starts. The oldest comes first."""
        history = self.history
        changes = (
            change
            for change in reversed(history.changes)
            if (change.kind == "page" or change.tab)  # History's "Take back" names its tab, and Undo does not.
            and (change.tab == tab or history.positions[change.id] < history.inherited)
            and history.stands(change)
            and change.id not in self.editor.passed_over
        )
        return [self._summary(change) for change in islice(changes, UNDOABLE)][::-1]

    def changes(self, query: Query) -> Json:
        """The newest first."""
        self.answers.sync()
        listed = []
        for change in query.page(self.history.changes[::-1], 25):
            edits = [edit for edit in change.edits if edit.sheet in (LABELS, AUDIT) and edit.before != edit.after]
            details = {
                "time": change.time,
                "stands": self.history.stands(change),
                "edited": len(edits),
                "edits": [edit._replace(text=edit.text[:EXCERPT])._asdict() for edit in edits[:LISTED_EDITS]],
            }
            listed.append(self._summary(change) | details)
        return {"total": len(self.history.changes), "changes": listed, "file": self.history.name}
