"""The history as the page shows it: what Undo would take back, and the list of all changes."""

from itertools import islice

from scalecat.web.documents import Json
from scalecat.web.editing import Editor
from scalecat.web.history import AUDIT, LABELS, Change
from scalecat.web.query import Query
from scalecat.web.undoing import ON_DOCUMENTS

UNDOABLE = 30  # changes that a tab knows of, so that Undo need not wait for the server
LISTED_EDITS = 50
EXCERPT = 200


class Past:
    def __init__(self, editor: Editor) -> None:
        self.editor, self.answers, self.history = editor, editor.answers, editor.history

    def _summary(self, change: Change) -> Json:
        """A change of a single document names it."""
        summary: Json = {"id": change.id, "what": change.what}
        edits = [edit for edit in change.edits[:5] if edit.sheet in ON_DOCUMENTS]
        if change.renaming is None and len({edit.place for edit in edits}) == 1:
            edit = edits[0]
            sheet, key = (AUDIT, edit.id) if edit.sheet == AUDIT else (LABELS, self.answers.key(edit.place))
            summary |= {"sheet": sheet, "document": key, "text": edit.text[:EXCERPT]}
        return summary

    def undoable(self, tab: str) -> list[Json]:
        """The latest changes of this tab, and before them those of earlier starts. The oldest comes first."""
        history = self.history
        found = (
            change
            for change in reversed(history.changes)
            if change.kind == "page"
            and (change.tab == tab or history.positions[change.id] < history.inherited)
            and history.stands(change)
            and change.id not in self.editor.passed_over
        )
        return [self._summary(change) for change in islice(found, UNDOABLE)][::-1]

    def changes(self, query: Query) -> Json:
        """The newest first."""
        self.answers.sync()
        listed = []
        for change in query.page(self.history.changes[::-1], 25):
            edits = [edit for edit in change.edits if edit.sheet in (LABELS, AUDIT) and edit.before != edit.after]
            details = {
                "kind": change.kind,
                "time": change.time,
                "stands": self.history.stands(change),
                "edited": len(edits),
                "edits": [edit._replace(text=edit.text[:EXCERPT])._asdict() for edit in edits[:LISTED_EDITS]],
            }
            listed.append(self._summary(change) | details)
        return {"total": len(self.history.changes), "changes": listed, "file": self.history.name}
