"""How many documents each class has, and the audit that corrects those counts."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from scalecat.api.predicting import Predicting, is_source, records_of
from scalecat.errors import ScalecatError
from scalecat.features.texts import Texts
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.joins import side_by_side
from scalecat.runtime.workspace import Workspace, workspace
from scalecat.scored.audit.figures import Audit, figures
from scalecat.scored.audit.pile import GROUP, Judge, Pile
from scalecat.scored.audit.sheet import answered, empty_sheet, joined_sheets
from scalecat.scored.groups import check_period, group_names
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest import ReadOptions, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.store.declared import Summary
from scalecat.text.documents import Documents

AUDIT_SIZE = 300


class Counting(Predicting):
    """The part of `Categorizer` that counts and audits."""

    def audit(self, X: Any, n: int = AUDIT_SIZE, seed: int = 0) -> pa.Table:
        """A random sheet for measuring: id, text and an empty label. Two passes.

        Fill it in from the top, and give it to `count`. A larger `n` with the same seed extends it.
        """
        with self._documents(X) as documents:
            return empty_sheet(self._pile(documents, records_of(documents)).draw(n, seed))

    def count(self, X: Any, audit: Any = None, by: str | None = None, period: str | None = None) -> Summary:
        """Documents per class, as `count --json` gives them. One pass, or three with an audit.

        `audit` is a filled sheet (a path or a table), or a list of those. It corrects the counts, and gives them 90%
        intervals; accuracy, precision and recall are then under the key "audit". `by` names a column of the source,
        and `period` ("day", "week", "month" or "year") groups its dates.
        """
        check_period(by, period)
        sheets = audit if isinstance(audit, list | tuple) else [audit]
        with workspace(self.work_dir) as work:
            sources = [Source(X, self._read_options(), use_labels=False)] if is_source(X) else []
            with self._documents(read_sources(sources, work) if sources else X) as documents:
                return self.count_read(documents, sources, work, [] if audit is None else sheets, by, period)

    def count_read(
        self,
        documents: Corpus | Documents,
        sources: Sequence[Source],
        work: Workspace,
        sheets: Sequence[object],
        by: str | None,
        period: str | None,
    ) -> Summary:
        """`count`, for documents that have been read from `sources`."""
        records = records_of(documents)
        if by is not None:
            if not sources or not isinstance(documents, Corpus):
                raise ScalecatError("Plain texts have no column to count by. Give a file or a data frame.")
            column = read_columns(sources, documents, work, [by])
            records = side_by_side(records, column).map(_with_groups, by, period)
        self._check_input(documents)
        pile, audit = self._pile(documents, records), None
        if sheets:
            names = " and ".join(str(s) if isinstance(s, str | os.PathLike) else "The sheet" for s in sheets)
            sheet = joined_sheets([self._read_sheet(sheet, work) for sheet in sheets])
            audit = Audit.of(pile, *answered(names, sheet, pile, self.block_scorer()))
        return figures(pile, audit, by, period)

    def _pile(self, documents: Corpus | Documents, records: Blocks[pa.Table]) -> Pile:
        classes = list(map(str, self.classes_))
        judge = Judge(self.learner_.block_scorer(), classes, self.multi_label, self.labelled_hashes_)
        return Pile(self.views(documents), Texts.strings_of(documents), records, judge)

    def _read_sheet(self, sheet: object, work: Workspace) -> pa.Table:
        """The reading flags describe the pile. A sheet has its own columns and format."""
        options = ReadOptions(multi_label=self.multi_label)
        options = replace(options, label_separator=self._read_options().label_separator)
        corpus = read_sources([Source(sheet, options)], work)
        return pa.concat_tables(block.read() for block in corpus.blocks)


def _with_groups(tables: tuple[pa.Table, pa.Table], by: str, period: str | None) -> pa.Table:
    records, own = tables
    return records.append_column(GROUP, group_names(own.column(0), records["id"], by, period))
