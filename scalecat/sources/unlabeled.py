"""Labels that stand for "not labelled yet". Only the whole source can show that they do."""

from collections import Counter
from collections.abc import Collection

from scalecat.sources.label_sets import NULLS, shown, stored_set
from scalecat.sources.records import listed

_DOCCANO_KEYS = {"id", "text", "label", "Comments"}


def pool_marks(classes: Counter[str], documents: int, json_keys: Collection[str]) -> tuple[tuple[str, ...], str]:
    """The stored labels that mark the pool, and a note that says so. A source with an empty label has none."""
    if classes.total() < documents:
        return (), ""
    nothing = stored_set([])
    if classes[nothing] and set(json_keys) >= _DOCCANO_KEYS:
        return (nothing,), (
            f"{classes[nothing]:,} documents have the label [], which doccano writes until one is annotated, and were "
            "read as unlabeled. If no label applies to them, remove the key 'Comments' from the records"
        )
    marks = tuple(label for null in NULLS for label in (null, stored_set([null])) if classes[label])
    marked = sum(classes[label] for label in marks)
    if 2 * marked <= documents:
        return (), ""
    return marks, (
        f"{marked:,} of {documents:,} labels are {listed(map(shown, marks))}, and were read as no label. "
        "To keep that as a class, give it another name, or add a record with an empty label"
    )
