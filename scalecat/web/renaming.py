"""What renaming a class changes, and what an earlier name means now."""

from collections.abc import Iterable, Sequence

from scalecat.errors import ScalecatError
from scalecat.labels.levels import ancestors, moved
from scalecat.labels.spelling import plain
from scalecat.web.answers import Answers
from scalecat.web.history import ADDED, AUDIT, LABELS, RENAMED, YES, Edit, Renaming


def renamings_since(answers: Answers, seen: int) -> list[Renaming]:
    """Those that took a whole class along, after the first `seen` changes of the history."""
    found = (change.renaming for change in answers.history.since(seen))
    return [renaming for renaming in found if renaming and renaming.how != "split"]


def followed(names: Sequence[str], renamings: Iterable[Renaming]) -> tuple[str, ...]:
    for old, new, _ in renamings:
        names = [moved(old if plain(name) == plain(old) else name, old, new) for name in names]
    return tuple(dict.fromkeys(names))


def followed_cell(answers: Answers, cell: str, renamings: Iterable[Renaming]) -> str:
    """A cell that no renaming touches stays as it was typed."""
    names = answers.cells.names(cell) or ()
    present = followed(names, renamings)
    return cell if present == tuple(dict.fromkeys(names)) else answers.cells.cell(present)


def within(answers: Answers, name: str) -> set[str]:
    """The class, and the classes that it is a parent of."""
    return {own for own in answers.classes if name in (own, *ancestors(own))}


def check_changeable(answers: Answers, name: str) -> None:
    if name not in answers.classes:
        raise ScalecatError(f"There is no class {name!r} any more.")
    affected, shares = within(answers, name), map(str, answers.settings.class_shares or ())
    if affected & {answers.sample.other, *answers.respelt(list(shares))}:
        raise ScalecatError(f"{name!r} is named by --other or --class-shares. Change that flag, and start again.")
    if affected.intersection(answers.respelt(answers.in_sources)):
        raise ScalecatError(
            f"The sources have more labels {name!r} than this page holds. Start again with --rename OLD=NEW."
        )


def renaming_edits(answers: Answers, old: str, new: str) -> list[Edit]:
    """The sources are not ours to change, so their labels get rows in the labels file that overrule them."""
    values, cells = answers.history.values, answers.cells

    def renamed(names: Sequence[str]) -> str | None:
        names = answers.respelt(names)
        present = tuple(moved(name, old, new) for name in names)
        return cells.cell(present) if present != names else None

    edits = []
    for id, given in answers.sample.source_labels.items():
        if (id, given.text) not in values[LABELS] and (after := renamed(given.labels)):
            edits.append(Edit(LABELS, id, given.text, "", after))
    for sheet in (LABELS, AUDIT):
        for place, cell in values[sheet].items():
            if after := renamed(cells.names(cell) or ()):
                edits.append(Edit(sheet, *place, cell, after))
    for name in dict.fromkeys(name for name, _ in answers.described):
        before = values[RENAMED].get((name, ""), "")
        if (after := moved(before or name, old, new)) != (before or name):
            edits.append(Edit(RENAMED, name, "", before, "" if after == name else after))
    added = [name for name, _ in values[ADDED]]
    present = [moved(name, old, new) for name in added]
    edits += [Edit(ADDED, name, "", YES, "") for name in added if name not in present]
    edits += [Edit(ADDED, name, "", "", YES) for name in dict.fromkeys(present) if name not in added]
    return edits
