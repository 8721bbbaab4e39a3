"""The formats, and the file names that imply them."""

import posixpath

_SUFFIXES = {
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "jsonl": ".jsonl .ndjson",
    "json": ".json",
    "parquet": ".parquet .pq",
    "xlsx": ".xlsx .xlsm",
    "html": ".html .htm .xhtml",
    "tar": ".tar .tgz .tbz2 .txz",
    "zip": ".zip",
    "binary": ".7z .doc .docx .gif .ico .jpeg .jpg .mp3 .mp4 .npy .ods .odt .pdf .pkl .png .ppt .pptx .rar .webp .xls",
}
_FORMAT_OF = {suffix: format for format, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_COMPRESSION_OF = {
    **{".gz": "gzip", ".tgz": "gzip", ".bz2": "bz2", ".tbz2": "bz2"},
    **{".xz": "xz", ".txz": "xz", ".zst": "zstd", ".zstd": "zstd"},
}
FORMATS = sorted({*_SUFFIXES, "lines", "fasttext", "text"} - {"binary"})
DOCUMENTS = ("text", "html")  # one file, one document
ARCHIVES = ("tar", "zip")


def compression_of(name: str) -> str | None:
    return _COMPRESSION_OF.get(posixpath.splitext(name.lower())[1])


def suffix_of(name: str) -> str:
    """The suffix under any compression's."""
    stem, suffix = posixpath.splitext(name.lower())
    return posixpath.splitext(stem)[1] if suffix in _COMPRESSION_OF and suffix not in _FORMAT_OF else suffix


def format_of(name: str, given: str | None = None, alone: bool = False) -> str:
    """By suffix. Any other file is one document among others, and `alone` is known by its first lines.

    A `given` format is that of an archive's members.
    """
    found = _FORMAT_OF.get(suffix_of(name), "unknown" if alone else "text")
    return found if found in ARCHIVES else given or found
