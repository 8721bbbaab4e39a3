"""The registry of formats. A new format is a file in this folder and a line in REGISTRY.

`scalecat --help` imports this module, so a reader is imported only when it is used.
"""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from importlib import import_module
from importlib.util import find_spec
from typing import Any


class Kind(Enum):
    """What a format's reader takes, and what it gives."""

    TEXT = auto()  # (Utf8Stream, Reading) -> tables of records
    BINARY = auto()  # (a file that can seek, Reading) -> tables of records
    STREAM = auto()  # (a file that may not be able to seek, Reading) -> records
    DOCUMENT = auto()  # (the bytes of one document, Reading) -> its text
    ARCHIVE = auto()  # (a file) -> its members


@dataclass(frozen=True)
class Format:
    kind: Kind
    reader: str  # module.function, in this folder
    suffixes: str = ""
    divisible: bool = False  # whether tasks can share a file; unless planning knows better, they cut between lines
    library: str = ""  # the module that it needs from the `office` extra


REGISTRY = {
    "csv": Format(Kind.TEXT, "csv.read_csv", ".csv", divisible=True),
    "tsv": Format(Kind.TEXT, "csv.read_tsv", ".tsv .tab", divisible=True),
    "jsonl": Format(Kind.TEXT, "json.read_json", ".jsonl .ndjson", divisible=True),
    "json": Format(Kind.TEXT, "json.read_json", ".json", divisible=True),
    "lines": Format(Kind.TEXT, "text.read_lines", divisible=True),
    "fasttext": Format(Kind.TEXT, "text.read_fasttext", divisible=True),
    "parquet": Format(Kind.BINARY, "parquet.read_parquet", ".parquet .pq", divisible=True),
    "arrow": Format(Kind.BINARY, "parquet.read_arrow", ".arrow .arrows .feather .ipc"),
    "warc": Format(Kind.STREAM, "warc.read_warc", ".warc .wet"),
    "xlsx": Format(Kind.BINARY, "excel.read_excel", ".xlsx .xlsm"),
    "text": Format(Kind.DOCUMENT, "text.decode"),
    "html": Format(Kind.DOCUMENT, "text.decode", ".html .htm .xhtml"),
    "pdf": Format(Kind.DOCUMENT, "office.pdf_text", ".pdf", library="pypdfium2"),
    "docx": Format(Kind.DOCUMENT, "office.word_text", ".docx .docm .dotx", library="docx"),
    "eml": Format(Kind.DOCUMENT, "mail.mail_text", ".eml"),
    "mbox": Format(Kind.DOCUMENT, "mail.mail_text", ".mbox"),
    "tar": Format(Kind.ARCHIVE, "archives.tar_members", ".tar .tgz .tbz2 .txz"),
    "zip": Format(Kind.ARCHIVE, "archives.zip_members", ".zip"),
}
FORMATS = sorted(REGISTRY)
DOCUMENTS = tuple(name for name, format in REGISTRY.items() if format.kind is Kind.DOCUMENT)
ARCHIVES = tuple(name for name, format in REGISTRY.items() if format.kind is Kind.ARCHIVE)
NEEDS_EXTRA = "PDF and Word files need an extra, on every worker too: pip install 'scalecat[office]'"

_NOT_READ = ".7z .doc .gif .ico .jpeg .jpg .mp3 .mp4 .npy .ods .msg .odt .pst .pkl .png .ppt .pptx .rar .webp .xls"
_NOT_READ += " .msf"  # the index beside each of Thunderbird's mailboxes
_COMPRESSIONS = {"gzip": ".gz .tgz", "bz2": ".bz2 .tbz2", "xz": ".xz .txz", "zstd": ".zst .zstd"}
_COMPRESSION_OF = {suffix: name for name, suffixes in _COMPRESSIONS.items() for suffix in suffixes.split()}
_FORMAT_OF = dict.fromkeys(_NOT_READ.split(), "binary")
_FORMAT_OF.update({suffix: name for name, format in REGISTRY.items() for suffix in format.suffixes.split()})


def look_up(name: str) -> Format:
    """A file of no known format is lines of text, until its content says otherwise."""
    return REGISTRY.get(name, REGISTRY["lines"])


def lacking_library() -> set[str]:
    """The formats that cannot be read until the extra is installed."""
    return {name for name, format in REGISTRY.items() if format.library and find_spec(format.library) is None}


def reader_of(name: str) -> Callable[..., Any]:
    """The format's reader, whose signature depends on its `Kind`."""
    module, function = look_up(name).reader.split(".")
    return getattr(import_module(f"{__name__}.{module}"), function)


def compression_of(name: str) -> str | None:
    return _COMPRESSION_OF.get(posixpath.splitext(name.lower())[1])


def suffix_of(name: str) -> str:
    """The suffix under any compression's."""
    stem, suffix = posixpath.splitext(name.lower())
    return posixpath.splitext(stem)[1] if suffix in _COMPRESSION_OF and suffix not in _FORMAT_OF else suffix


def format_of(name: str, chosen: str | None = None, alone: bool = False) -> str:
    """By suffix. Any other file is one document among others, and `alone` is known by its first lines.

    A `chosen` format is that of an archive's members.
    """
    by_suffix = _FORMAT_OF.get(suffix_of(name), "unknown" if alone else "text")
    return by_suffix if by_suffix in ARCHIVES else chosen or by_suffix
