"""Keeping text from being run as a formula by a spreadsheet, and undoing that."""

import re
from collections.abc import Callable, Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError
from scalecat.sources.label_sets import MARK, is_set, names_in, stored_set

SHEET = ("id", "text", "label", "suggested", "confidence")  # what `suggest` writes
AUDIT_SHEET = SHEET[:3]  # what every sheet and file of labels has, and all that the first audits had
AUDIT_COLUMNS = (*AUDIT_SHEET, "design")  # an audit hides the model's guess, and tells how it was drawn
LLM = "labelled_by_llm"  # the column in which `ask` names the language model
# With any apostrophes before it, so that escaping can be undone exactly.
_FORMULA = r"'*\s*[=+\-@\t\r＝＋－＠]"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def is_sheet(names: Sequence[str]) -> bool:
    """Whether `suggest` wrote these columns. A corpus may have a column `design` too, so an audit's must come first."""
    return set(SHEET) <= set(names) or tuple(names[: len(AUDIT_COLUMNS)]) == AUDIT_COLUMNS


def check_by_a_person(file: object, names: Collection[str]) -> None:
    """Refuse a table with these columns if a language model filled in its `label`."""
    if LLM in names:
        raise ScalecatError(
            f"{file} holds a language model's answers (see its column {LLM}), which cannot stand for a person's labels "
            "or fill in an audit. To learn from them, give it as --weak-labels."
        )


def own_header(names: Sequence[str]) -> bytes:
    """Only the second name is quoted. No other writer does that, so it marks a CSV file as escaped."""
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    return ",".join(quoted[i] if i == 1 or set(name) & set(',"\r\n') else name for i, name in enumerate(names)).encode()


def _on_strings(table: pa.Table, change: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> pa.Table:
    columns = [change(c) if c.type in (pa.string(), pa.large_string()) else c for c in table.columns]
    return pa.table(columns, schema=table.schema)


def escaped(table: pa.Table) -> pa.Table:
    def escape(column: pa.ChunkedArray) -> pa.ChunkedArray:
        formula = pc.match_substring_regex(column, f"^{_FORMULA}")
        formula = pc.and_not(formula, pc.match_substring_regex(column, _NEGATIVE_NUMBER))
        return pc.if_else(formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)

    return _on_strings(table, escape)


def _unescaped_set(label: str | None) -> str | None:
    if label is None or not is_set(label):
        return label
    return stored_set(re.sub(f"^'(?={_FORMULA})", "", name) for name in names_in(label))


def unescaped(table: pa.Table) -> pa.Table:
    def unescape(column: pa.ChunkedArray) -> pa.ChunkedArray:
        # A cell of several labels has been split and sorted by now, so the apostrophe may be on any of its names.
        if pc.any(pc.match_substring_regex(column, f"^{MARK}(.*{MARK})?'{_FORMULA}")).as_py():
            return pa.chunked_array([list(map(_unescaped_set, column.to_pylist()))], column.type)
        return pc.if_else(
            pc.match_substring_regex(column, f"^'{_FORMULA}"), pc.utf8_replace_slice(column, 0, 1, ""), column
        )

    return _on_strings(table, unescape)
