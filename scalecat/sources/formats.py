"""The formats, and the file names that imply them."""

import posixpath

_SUFFIXES = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
FORMATS = sorted({*_SUFFIXES.values(), "text"})


def format_of(name: str) -> str:
    """By suffix. Any other file is one document."""
    return _SUFFIXES.get(posixpath.splitext(name.lower())[1], "text")
