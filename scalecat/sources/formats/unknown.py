"""Telling the format of a file whose name does not say."""

from scalecat.sources import limits
from scalecat.sources.formats.csv_layout import as_lines, read_layout
from scalecat.sources.formats.fasttext import FASTTEXT_LABEL
from scalecat.sources.formats.json import is_spread_out
from scalecat.sources.records import ReadOptions, find_header


def format_by_content(head: bytes, options: ReadOptions) -> str:
    if head.startswith((b"PAR1", b"PK\x03\x04", b"\x1f\x8b")) or head.count(0) > len(head) / 50:
        raise limits.Unreadable("this is not text. Give the file its usual suffix, or name its --format")
    if is_spread_out(head) or head.lstrip().startswith(b'{"'):
        return "json"
    if any(FASTTEXT_LABEL.search(line) for line in as_lines(head)):
        return "fasttext"
    layout = read_layout(head, options, tabs_first=True)
    is_table = find_header([layout.names], options)[1] and layout.header_lines == 1
    return "csv" if is_table or options.text_column else "lines"
