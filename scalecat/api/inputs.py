"""The documents that a command or a method is given: their sources, the flags that read them, and what was read.

A model remembers the reading flags that it was trained with. One of those fits another source if the start of that
source, read with it, shows so. A flag that the user gives is never tried: it wins.
"""

import codecs
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pyarrow as pa
from dask.base import is_dask_collection

from scalecat.api.settings import BaseCategorizer, Data, read_options_of
from scalecat.errors import ScalecatError, unwarned
from scalecat.features.texts import Texts, numbered_records
from scalecat.labels.reading import read_pile
from scalecat.labels.sheet import is_audit_sheet, is_labels_file, labels_header
from scalecat.runtime.blocks import Blocks, is_lazy, side_by_side
from scalecat.runtime.workspace import workspace
from scalecat.scored.groups import GROUP, GroupBy, distinct_groups, group_names
from scalecat.sources.columns import All, column_key
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats import format_of
from scalecat.sources.formats.frames import HeldRecords, holds_records
from scalecat.sources.ingest import Source
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.ingest.listing import folders_of
from scalecat.sources.ingest.opening import opened
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.ingest.source import WholeFiles, holds_label_sets
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import BadRecord, Reading, ReadOptions
from scalecat.sources.spreadsheet import AUDIT_SHEET
from scalecat.store.declared import Summary
from scalecat.store.files import head
from scalecat.text.documents import Documents, as_strings

FLAGS = ("text_column", "label_column", "id_column", "label_separator", "format", "encoding")
FILES, ROWS, BYTES = 20, 1000, 2**22  # that make the start of a source
_TABLE_SUFFIX = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|txt)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
JSON_ROWS = 100_000  # a JSON record may lack its label, so the first that has one can come late


def name_of(path: object) -> str:
    """The last part of a path or URL. Its folders, and a URL's host and query, are not for a report's readers."""
    place = str(path)
    if place.startswith(("http://", "https://")):
        place = urlsplit(place).path
    return os.path.basename(place.rstrip("/"))


def _name_hash(path: object) -> str:
    """A model names no file, but can know one again."""
    return hashlib.sha256(os.fsencode(os.path.basename(str(path).rstrip("/")))).hexdigest()[:16]


def flags_in(options: object) -> dict[str, Any]:
    """The reading flags that are set, as JSON holds them."""
    flags = {name: value for name in FLAGS if (value := getattr(options, name))}
    return {name: value if isinstance(value, str) else list(value) for name, value in flags.items()}


def to_remember(options: ReadOptions, paths: Iterable[object]) -> Summary:
    """What a model's summary keeps of how the sources at `paths` were read."""
    summary: Summary = {"reading": flags} if (flags := flags_in(options)) else {}
    if options.format:
        summary["source_hashes"] = [_name_hash(path) for path in paths if isinstance(path, str | os.PathLike)]
    return summary


class Start(NamedTuple):
    """What the first records of a source show."""

    columns: set[str]
    texts: list[str]

    def has(self, columns: str | Sequence[str]) -> bool:
        """A name may stand for the range FIRST..LAST."""
        return all(
            column_key(name) in self.columns or {*map(column_key, name.split(".."))} <= self.columns
            for name in as_list(columns)
        )


def _tables(source: Source, reading: Reading) -> Iterator[pa.Table]:
    data: Any = source.data
    if data is None:
        files = source.files[:FILES]
        if format := reading.options.format:
            files = [replace(file, format=format_of(file.name, format)) for file in files]
        return read_piece(WholeFiles(tuple(files)), reading)
    if is_dask_collection(data):
        return HeldRecords(data._meta if hasattr(data, "_meta") else data.take(ROWS, warn=False)).read(reading)
    return HeldRecords(data.head(ROWS) if hasattr(data, "head") else data[:ROWS]).read(reading)


def start_of(source: Source, options: ReadOptions, rows: int = 1) -> Start:
    """What goes wrong here is reported by the real read, if it goes wrong there too."""
    reading, texts = Reading(options, use_labels=False), list[str]()
    with unwarned(), suppress(ScalecatError, BadRecord, Unreadable):
        for table in _tables(source, reading):
            texts += table["text"][: ROWS - len(texts)].to_pylist()
            if (rows := rows - len(table)) <= 0:
                break
    return Start(set(map(column_key, reading.columns)), texts)


def _is_utf8(source: Source) -> bool:
    try:
        for file in source.files[:FILES]:
            with opened(file) as stream:
                start = stream.read(BYTES)
            codecs.getincrementaldecoder("utf-8")().decode(start)
            if b"\0" in start:  # as in UTF-16
                return False
    except UnicodeDecodeError:
        return False
    return True


def _known_terms(model: BaseCategorizer, texts: list[str]) -> int:
    return int(model.tfidf_.block_weights()(pa.array(texts, pa.large_string())).nnz) if texts else 0


def _with_encoding(model: BaseCategorizer, source: Source, options: ReadOptions, encoding: str) -> ReadOptions:
    """UTF-8 stays UTF-8. Of two other encodings, the better one gives more of the words that the model knows."""
    named = replace(options, encoding=encoding)
    if _is_utf8(source):
        return options
    detected, ours = start_of(source, options).texts, start_of(source, named).texts
    return (
        named if ours and (ours == detected or _known_terms(model, ours) > _known_terms(model, detected)) else options
    )


def _layouts(source: Source, flags: Mapping[str, Any]) -> Iterator[ReadOptions]:
    """The ways to find the source's text. Its own format comes before the remembered one."""
    asked = source.options
    formats = [asked.format or None, *([] if asked.format or not source.files else [flags.get("format")])]
    for format in dict.fromkeys(formats):
        for text in dict.fromkeys([tuple(asked.text_column or flags.get("text_column", ())), tuple(asked.text_column)]):
            yield replace(asked, format=format, text_column=text)


def _fitting_options(model: BaseCategorizer, source: Source) -> ReadOptions:
    """The source's options, with those of the model's flags that are not given and that fit it."""
    summary, asked = getattr(model, "summary_", {}), source.options
    flags = {name: value for name, value in summary.get("reading", {}).items() if not getattr(asked, name)}
    if not flags or source.stored is not None:
        return asked
    columns = {name: flags[name] for name in ("label_column", "id_column") if name in flags}
    is_json = any(file.format in ("json", "jsonl") for file in source.files[:FILES])
    rows = JSON_ROWS if is_json and source.use_labels and "label_column" in flags else 1

    def decoded(options: ReadOptions) -> ReadOptions:
        return _with_encoding(model, source, options, flags["encoding"]) if "encoding" in flags else options

    for options in map(decoded, _layouts(source, flags)):
        start = start_of(source, replace(options, **columns), rows)
        if start.has(options.text_column or "text"):
            options = replace(options, **{name: value for name, value in columns.items() if start.has(value)})
            break
    else:
        # A format without columns, such as lines, reads any file. So only the name can tell that it is meant.
        is_known = "format" in flags and _name_hash(source.path) in summary["source_hashes"]
        options = decoded(replace(asked, format=flags["format"]) if is_known else asked)
    if asked.multi_label and "label_separator" in flags:
        options = replace(options, label_separator=flags["label_separator"])
    return options


def as_remembered(model: BaseCategorizer, source: Source, path: object) -> Source:
    """The source that was listed from `path`, to be read with the model's flags that fit it."""
    options = _fitting_options(model, source)
    if options != source.options:
        source = Source(path, options, source.use_labels, source.columns, source.folder)
    source.offers_unlabeled = False  # only what trains has that flag
    return source


@dataclass(frozen=True)
class Inputs:
    """Each field after `sources` is the command-line flag of the same name."""

    sources: Sequence[str] = ()
    unlabeled: Sequence[str] = ()
    text_column: Sequence[str] = ()
    label_column: str | Sequence[str] | None = None
    id_column: str | None = None
    format: str | None = None
    encoding: str | None = None
    block_size: int | None = None
    skip_bad: bool = False
    multi_label: bool = False
    label_separator: str | None = None

    def is_multi_label(self) -> bool:
        """The flag says so, or an ingested corpus among the sources."""
        return self.multi_label or any(map(holds_label_sets, self.sources))

    def listed(self, output: str | None, model: BaseCategorizer | None, use_labels: bool) -> list[Source]:
        """The sources and then the unlabeled ones, with those of a saved `model`'s flags that fit them.

        The file of bad records is named after the `output`.
        """
        if model and self.multi_label and not model.multi_label:
            raise ScalecatError("The model gives one label per document. Train it again with --multi-label.")
        flags = {field.name: getattr(self, field.name) for field in fields(ReadOptions)}
        flags["multi_label"] = model.multi_label if model else self.is_multi_label()
        flags["skip_bad"] = f"{(output or 'scalecat').rstrip('/')}.bad.jsonl" if self.skip_bad else None
        options = ReadOptions(**flags)
        folders = folders_of([*self.sources, *self.unlabeled])
        unlabeled = [Source(path, options, use_labels=False, folder=folders.get(path, "")) for path in self.unlabeled]
        sheets = self._sheets()
        plain = replace(options, text_column=(), label_column=None, id_column=None)
        sources = [
            Source(p, _as_written(p, plain if p in sheets else options), use_labels, folder=folders.get(p, ""))
            for p in self.sources
        ]
        if model:
            sources = [as_remembered(model, source, path) for source, path in zip(sources, self.sources)]
        return [*sources, *unlabeled]

    def _sheets(self) -> list[str]:
        """Audit sheets and labels files among the sources, if the flags name the columns of other files beside them."""
        named = {*self.text_column, *as_list(self.label_column), *as_list(self.id_column)} - {"", *AUDIT_SHEET}
        if not named:
            return []
        keys = {column_key(part) for name in named for part in (name, *name.split("."))}

        def has_only_notes(path: str) -> bool:
            """Besides id, text and label."""
            header = set(map(column_key, labels_header(path)))
            return bool(header) and header.isdisjoint(keys)

        sheets = [path for path in self.sources if is_audit_sheet(path) or has_only_notes(path)]
        return sheets if len(sheets) < len(self.sources) or self.unlabeled else []


def _as_written(path: str, options: ReadOptions) -> ReadOptions:
    """A labels file is CSV in UTF-8, whatever the flags say of the corpus."""
    if (options.format or options.encoding) and is_labels_file(path) and head(path).startswith(codecs.BOM_UTF8):
        return replace(options, format=None, encoding=None)
    return options


def _names_a_file(text: object) -> bool:
    if not isinstance(text, str):
        return isinstance(text, os.PathLike)
    # A sentence may end in a file's name, so a name with a space counts only if the file exists.
    return _TABLE_SUFFIX.search(text[-20:]) is not None and (len(text.split()) == 1 or os.path.isfile(text))


def is_source(X: object) -> bool:
    """Whether `X` has to be read, as against texts in a list or an array. A list of files is neither."""
    if isinstance(X, list | tuple) and X and all(map(_names_a_file, X)):
        raise ScalecatError(
            f"A list is taken for documents, but this one names files, such as {str(X[0])!r}. Give one path, which may "
            "be a folder or a pattern such as 'data/*.csv'. If the names are the documents, give them as an array."
        )
    return isinstance(X, str | os.PathLike) or holds_records(X)


def listed_source(X: object, options: ReadOptions, use_labels: bool, columns: Sequence[str] | All = ()) -> Source:
    """A string is a path, though it is often meant as a document."""
    remedy = "A string is taken for a path. If it is a document, pass a list: [text]."
    if isinstance(X, str) and not X.strip():
        raise ScalecatError(f"The path is empty. {remedy}")
    try:
        source = Source(X, options, use_labels, columns)
    except (ValueError, OSError) as error:
        if not isinstance(X, str) or os.path.lexists(X) or re.fullmatch(r"\w+://\S+", X):
            raise
        cause = error if isinstance(error, ScalecatError) and len(X) < 200 else f"There is no file {X[:60]!r}."
        raise ScalecatError(f"{cause} {remedy}") from None
    source.offers_unlabeled = False  # only the commands have that flag
    return source


def source_for(
    model: BaseCategorizer, X: object, use_labels: bool = False, columns: Sequence[str] | All = ()
) -> Source:
    """The `reading` that the model was fitted with applies where it fits. What was set since then always applies."""
    options, remembered = read_options_of(model), getattr(model, "summary_", {}).get("reading", {})
    unchanged = [name for name, value in flags_in(options).items() if remembered.get(name) == value]
    options = replace(options, **{name: getattr(ReadOptions(), name) for name in unchanged})
    return as_remembered(model, listed_source(X, options, use_labels, columns), X)


@contextmanager
def documents_in(model: BaseCategorizer, X: Data, use_labels: bool = False) -> Iterator[Corpus | Documents]:
    """A source is read into a work folder, which lasts as long as this."""
    if is_source(X):
        with workspace(model.work_dir) as work:
            yield read_pile([source_for(model, X, use_labels)], work)
    else:
        yield X if is_lazy(X) or isinstance(X, Corpus) else as_strings(X)


def records_of(documents: Corpus | Documents) -> Blocks[pa.Table]:
    """Their ids and labels."""
    if isinstance(documents, Corpus):
        return documents.tables(["id", "label"])
    return numbered_records(Texts.strings_of(documents))


@dataclass(frozen=True)
class Opened:
    """Documents that have been read into the open workspace. The commands and the page give this as `X`."""

    documents: Corpus | Documents
    sources: Sequence[Source] = ()  # They hold the columns to count by.
    model_name: str = "in memory"
    warnings: Sequence[str] = ()  # of the reading

    @property
    def labels(self) -> Mapping[str, int]:
        """How many documents came with each label."""
        return self.documents.classes if isinstance(self.documents, Corpus) else {}

    def columns(self, names: Sequence[str]) -> Blocks[pa.Table]:
        if not self.sources or not isinstance(self.documents, Corpus):
            raise ScalecatError(f"Plain texts have no column {names[0]!r}. Give a file or a data frame.")
        with workspace() as work:
            return read_columns(self.sources, self.documents, work, list(names))

    def grouped(self, records: Blocks[pa.Table], group_by: GroupBy) -> tuple[Blocks[pa.Table], GroupBy, list[Any]]:
        """The `records` with each one's group, the grouping with its column of dates, and the distinct groups."""
        if not group_by.columns:
            return records, group_by, []
        names, group_by = group_names(self.columns(group_by.columns), group_by)
        return side_by_side(records, names).map(with_column, GROUP), group_by, distinct_groups(names)

    @property
    def source_starts(self) -> list[int]:
        """The first row of each source."""
        corpus = self.documents
        if not isinstance(corpus, Corpus):
            return [0]
        sizes = [sum(block.rows for block in corpus.blocks_of(at)) for at in range(len(corpus.by_source()))]
        return [0, *accumulate(sizes[:-1])]


def with_column(block: tuple[pa.Table, pa.Array], name: str) -> pa.Table:
    records, column = block
    return records.select([other for other in records.column_names if other != name]).append_column(name, column)


def as_list(values: Any) -> list[Any]:
    """Of an argument that takes none, one or several."""
    if values is None:
        return []
    return list(values) if isinstance(values, list | tuple) else [values]


@contextmanager
def opened_in(model: BaseCategorizer, X: Any, columns: Sequence[str], use_labels: bool = False) -> Iterator[Opened]:
    """As `documents_in`, with the source's own `columns` at hand, and with a work folder for any `X`."""
    with workspace(model.work_dir) as work:
        if isinstance(X, Opened):
            yield X
        elif is_source(X):
            sources = [source_for(model, X, use_labels, list(dict.fromkeys(columns)))]
            yield Opened(read_pile(sources, work), sources)
        else:
            with documents_in(model, X) as documents:
                yield Opened(documents)
