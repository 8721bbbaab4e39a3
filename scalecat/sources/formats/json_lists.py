"""Records that lie in a list inside a JSON object, such as those that `messages.text` leads to."""

from collections.abc import Iterator
from typing import Any

from scalecat.sources.nested import first_step
from scalecat.sources.records import column_key


def _is_list_of_records(value: object, path: str) -> bool:
    """A number in the path picks one item instead."""
    is_picked = path.partition(".")[0].isdigit()
    return isinstance(value, list) and not is_picked and all(isinstance(item, dict) for item in value)


def _joined(text: object) -> object:
    """A formatted text may be stored in runs, as in `["see ", {"type": "bold", "text": "this"}]`."""
    if not isinstance(text, list) or (len(text) > 1 and all(isinstance(run, str) for run in text)):
        return text
    runs = [run.get("text") if isinstance(run, dict) else run for run in text]
    return "".join(runs) if all(isinstance(run, str) for run in runs) else text  # type: ignore[arg-type]


def _branches(value: Any, path: str, item: Any = None) -> Iterator[tuple[Any, Any]]:
    """Copies of the value with one item in place of each list on the path, each with its innermost item."""
    step = first_step(list(value), path) if isinstance(value, dict) else None
    if step is None:
        yield value, item
        return
    key, rest = list(value)[step[0]], step[1]
    if not rest:
        yield (value if item is None else {**value, key: _joined(value[key])}), item
    elif _is_list_of_records(value[key], rest):
        for one in value[key]:
            yield from (({**value, key: inner}, last) for inner, last in _branches(one, rest, one))
    else:
        yield from (({**value, key: inner}, last) for inner, last in _branches(value[key], rest, item))


def records_in(value: object, path: str) -> Iterator[object]:
    """A record for each item of the lists that the text's path leads through, or else the value itself.

    An item's fields can be named with the path or without it. The id around the list is not the item's.
    """
    for whole, item in _branches(value, path):
        if item is None:
            yield value
        else:
            around = {key: field for key, field in whole.items() if column_key(key) != "id"}
            holder = list(whole)[first_step(list(whole), path)[0]]  # type: ignore[index]
            yield {**around, **item, holder: whole[holder]}


def path_hint(record: dict[str, Any]) -> str:
    """Words to add to the error about a missing text column, if the records seem to lie in a list."""
    for key, value in record.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and "text" in value[0]:
            return f". For the records in the list {key!r}, that is {key + '.text'!r}"
    return ""
