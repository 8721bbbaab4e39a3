"""The sources that a job is given, and how they are to be read."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from scalecat.api.remembered import names_of
from scalecat.errors import ScalecatError
from scalecat.labels.sheet import is_audit_sheet, is_labels_file, labels_header
from scalecat.sources.ingest import Source
from scalecat.sources.ingest.source import holds_label_sets
from scalecat.sources.records import ReadOptions, column_key
from scalecat.sources.spreadsheet import AUDIT_SHEET
from scalecat.store.files import head
from scalecat.store.versions import open_root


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

    def is_multi_label(self, model: str | None = None) -> bool:
        """A model knows whether it is. Without one, the flag says so, or an ingested corpus among the sources."""
        if model is None:
            return self.multi_label or any(map(holds_label_sets, self.sources))
        multi_label = bool(open_root(model, "model")["summary"].get("multi_label"))
        if self.multi_label and not multi_label:
            raise ScalecatError(f"{model} gives one label per document. Train it again with --multi-label.")
        return multi_label

    def listed(self, output: str | None = None, model: str | None = None, use_labels: bool = True) -> list[Source]:
        """The sources and then the unlabeled ones. The file of bad records is named after the `output`."""
        given = {field.name: getattr(self, field.name) for field in fields(ReadOptions)}
        given["multi_label"] = self.is_multi_label(model)
        given["skip_bad"] = f"{(output or 'scalecat').rstrip('/')}.bad.jsonl" if self.skip_bad else None
        options = ReadOptions(**given)
        unlabeled = [Source(path, options, use_labels=False) for path in self.unlabeled]
        sheets = self._sheets()
        plain = replace(options, text_column=(), label_column=None, id_column=None)
        sources = [Source(p, _as_written(p, plain if p in sheets else options), use_labels) for p in self.sources]
        for source in sources:
            source.offers_unlabeled = model is None
        return [*sources, *unlabeled]

    def _sheets(self) -> list[str]:
        """Audit sheets and labels files among the sources, if the flags name the columns of other files beside them."""
        named = {name for name in (*self.text_column, *names_of(self.label_column), self.id_column) if name} - {
            *AUDIT_SHEET
        }
        if not named:
            return []
        keys = {column_key(part) for name in named for part in (name, *name.split("."))}

        def has_only_notes(path: str) -> bool:
            """Besides id, text and label."""
            found = set(map(column_key, labels_header(path)))
            return bool(found) and found.isdisjoint(keys)

        sheets = [path for path in self.sources if is_audit_sheet(path) or has_only_notes(path)]
        return sheets if len(sheets) < len(self.sources) or self.unlabeled else []


def _as_written(path: str, options: ReadOptions) -> ReadOptions:
    """A labels file is CSV in UTF-8, whatever the flags say of the pile."""
    if (options.format or options.encoding) and is_labels_file(path) and head(path).startswith(codecs.BOM_UTF8):
        return replace(options, format=None, encoding=None)
    return options
