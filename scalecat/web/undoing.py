"""Taking a change back. What somebody did afterwards is never overwritten."""

from typing import NamedTuple

from scalecat.labels.levels import ancestors
from scalecat.web.answers import Answers
from scalecat.web.guards import Conflict
from scalecat.web.history import ADDED, AUDIT, LABELS, SKIPPED, Change, Edit, Renaming
from scalecat.web.renaming import followed_cell, renaming_edits, renamings_since

ON_DOCUMENTS = (LABELS, AUDIT, SKIPPED)


class Undoing(NamedTuple):
    edits: list[Edit]
    renaming: Renaming | None
    left: int  # documents that keep what they were given later


def _reversed(answers: Answers, change: Change) -> list[Edit]:
    """The opposite of each edit whose place has not been changed or confirmed since, in today's class names."""
    history = answers.history
    seen = history.positions[change.id] + 1
    renamings = renamings_since(answers, seen)
    later = (own for own in history.since(seen) if own.kind != "undo" and own.renaming is None)
    answered = {edit[:3] for own in later for edit in own.edits}
    edits = []
    for edit in change.edits:
        before, after = edit.before, edit.after
        if edit.sheet in (LABELS, AUDIT):
            before, after = (followed_cell(answers, cell, renamings) for cell in (before, after))
        if edit[:3] not in answered and history.values[edit.sheet].get(edit.place, "") == after:
            edits.append(edit._replace(before=after, after=before))
    return edits


def _opposite(answers: Answers, change: Change, renaming: Renaming) -> Renaming:
    old, new, how = renaming
    for later in answers.history.since(answers.history.positions[change.id] + 1):
        names = later.renaming[:2] if later.renaming else ()
        if any(a in (b, *ancestors(b)) or b in ancestors(a) for a in names for b in (old, new)):
            raise Conflict(f"The class was changed again later. Take that back first: {later.what}.")
    if how == "split":
        return Renaming(new, old, "merge")
    return Renaming(new, old, "rename" if how == "rename" and old not in answers.classes else "split")


def undoing(answers: Answers, change: Change) -> Undoing:
    opposite = change.renaming and _opposite(answers, change, change.renaming)
    edits = _reversed(answers, change)
    if opposite and opposite.how != "split":  # the labels that were given since go along
        done = {edit[:3] for edit in edits}
        others = [edit for edit in renaming_edits(answers, opposite.old, opposite.new) if edit[:3] not in done]
        later = answers.history.since(answers.history.positions[change.id] + 1)
        given_since = {edit[:3] for own in later for edit in own.edits}
        if all(edit[:3] in given_since for edit in others if edit.sheet in ON_DOCUMENTS):
            return Undoing(edits + others, opposite, 0)
        opposite = opposite._replace(how="split")  # the class had labels of its own before

    def documents(some: tuple[Edit, ...] | list[Edit]) -> set[tuple[str, str]]:
        return {edit.place for edit in some if edit.sheet in ON_DOCUMENTS}

    left = documents(change.edits) - documents(edits)
    is_as_before = all(answers.history.values[own.sheet].get(own.place, "") == own.before for own in change.edits)
    if (left and not documents(edits)) or not (edits or is_as_before):
        which = "The document was" if len(left) == 1 else "The documents were" if left else "The class was"
        raise Conflict(f"{which} changed again later, so nothing was taken back. History shows both changes.")
    # A class that other labels have come to use keeps its place among the numbered ones.
    reverted = {edit.place for edit in edits if edit.sheet == LABELS}
    cells = (cell for place, cell in answers.history.values[LABELS].items() if place not in reverted)
    if not opposite and any(edit.sheet == ADDED for edit in edits) and documents(edits):
        used = {name for cell in set(cells) for name in answers.cells.names(cell) or ()}
        edits = [edit for edit in edits if edit.sheet != ADDED or edit.after or edit.id not in used]
    return Undoing(edits, opposite, len(left))
