"""The audits, counts and evaluations of a fitted model, or of a column of anyone's predictions."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import tokenize

from scalecat.api.inputs import Opened, documents_in, is_source, name_of, records_of, source_for
from scalecat.api.predicting import check_familiar, encoder_of, scored_pile
from scalecat.api.settings import BaseCategorizer, Data, read_options_of
from scalecat.errors import ScalecatError, printable, remembered_warnings, unwarned, warn
from scalecat.features.texts import Texts, repeated_texts
from scalecat.labels.classes import Classes, respelt
from scalecat.labels.reading import read_pile
from scalecat.labels.sheet import read_sheet
from scalecat.labels.targets import Targets, read_targets
from scalecat.learn.repeats import is_much_repeated
from scalecat.report.counts import Counts
from scalecat.report.evaluation import Evaluation
from scalecat.runtime.blocks import held_blocks, side_by_side
from scalecat.runtime.workspace import workspace
from scalecat.scored.audit.sampling import AUDIT_SIZE, Drawn, draw
from scalecat.scored.audit.sheets import Audit, answered, find_audit
from scalecat.scored.column import column_pile
from scalecat.scored.comparison import Comparing
from scalecat.scored.counts import Counting
from scalecat.scored.groups import GROUP, By, GroupBy, distinct_groups, group_names, sides
from scalecat.scored.pile import ScoredPile
from scalecat.scored.survey import Survey, scores, survey
from scalecat.scored.themes import leftovers, summaries
from scalecat.sources.label_sets import count_names, is_set, report_joined, stored_set
from scalecat.sources.records import column_key
from scalecat.store.files import PathLike
from scalecat.store.state import load_model

Sheet: TypeAlias = PathLike | pd.DataFrame | pa.Table
Sheets: TypeAlias = Sheet | Sequence[Sheet] | None


def _columns_of(*models: BaseCategorizer | None) -> list[str]:
    return [model.column for model in models if isinstance(model, PredictionColumn)]


def has_true_labels(model: BaseCategorizer, old: BaseCategorizer | None = None) -> bool:
    """False where the column that would be read as the labels holds predictions."""
    label_columns = read_options_of(model).label_columns or ["label"]
    return set(map(column_key, label_columns)).isdisjoint(map(column_key, _columns_of(model, old)))


def _loaded(model: "BaseCategorizer | PathLike | None") -> BaseCategorizer | None:
    if not isinstance(model, str | os.PathLike):
        return model
    loaded = load_model(model)
    assert isinstance(loaded, BaseCategorizer)
    loaded.tfidf_.check_tokenizer()
    return loaded


@contextmanager
def _opened(
    model: BaseCategorizer, X: Any, group_by: GroupBy, old: BaseCategorizer | None = None, use_labels: bool = False
) -> Iterator[Opened]:
    with workspace(model.work_dir) as work:
        if isinstance(X, Opened):
            yield X
        elif is_source(X):
            columns = list(dict.fromkeys([*group_by.columns, *_columns_of(model, old)]))
            sources = [source_for(model, X, use_labels and has_true_labels(model, old), columns)]
            yield Opened(read_pile(sources, work), sources)
        else:
            with documents_in(model, X) as documents:
                yield Opened(documents)


def _scored(model: BaseCategorizer, opened: Opened) -> ScoredPile:
    if not isinstance(model, PredictionColumn):
        return scored_pile(model, opened.documents)
    column, texts = opened.columns([model.column]), Texts.of(opened.documents)
    return column_pile(model.column, column, texts, records_of(opened.documents), read_options_of(model))


def listed_sheets(sheets: Any) -> list[Any]:
    if sheets is None:
        return []
    return list(sheets) if isinstance(sheets, list | tuple) else [sheets]


def _audit_in(model: BaseCategorizer, pile: ScoredPile, opened: Opened, sheets: Sheets) -> Audit:
    separator, tables = read_options_of(model).label_separator, []
    with workspace() as work:
        for number, sheet in enumerate(sheets := listed_sheets(sheets), 1):
            name = "The sheet" if len(sheets) == 1 else f"Sheet {number}"
            if isinstance(sheet, str | os.PathLike):
                name = str(sheet)
            tables.append((name, read_sheet(sheet, model.multi_label, separator, work)))
    return find_audit(tables, pile, opened.source_starts)


def _with_column(block: tuple[pa.Table, pa.Array], name: str) -> pa.Table:
    records, column = block
    return records.select([other for other in records.column_names if other != name]).append_column(name, column)


def prepare_count(
    model: BaseCategorizer,
    opened: Opened,
    group_by: GroupBy,
    level: int | None = None,
    sheets: Sheets = None,
    old: BaseCategorizer | None = None,
) -> tuple[ScoredPile, Counting]:
    """The scored corpus, with each document's group among its records, and the count that is to be asked of it."""
    if sum(Texts.strings_of(opened.documents).rows) == 0:
        raise ScalecatError("There is no document to measure. Give at least one.")
    pile = _scored(model, opened)
    if old is not None:
        pile = pile.against(_scored(old, opened))
    pile = replace(pile, predictor=pile.predictor.at_level(level))
    if group_by.columns:
        groups, group_by = group_names(opened.columns(group_by.columns), group_by)
        values = distinct_groups(groups)  # A wrong column or group is refused before any document is scored.
        if group_by.compare:
            sides(values, list(map(str, group_by.compare)), group_by.dated)
        pile = replace(pile, records=side_by_side(pile.records, groups).map(_with_column, GROUP))
    hashes, copies, _ = repeated_texts(pile.texts.hashes)
    counting = Counting(pile.predictor, group_by, repeated=hashes[is_much_repeated(copies, len(pile))].tolist())
    if listed_sheets(sheets):
        audit = _audit_in(model, pile, opened, sheets)
        with unwarned():  # A sheet that cannot serve is refused before the pass. Its warnings come with the figures.
            answered(audit)
        counting = counting.with_audit(audit, model.held_out_)
    return pile, counting


def draw_audit(
    model: BaseCategorizer,
    X: Any,
    n: int,
    seed: int,
    after: Sheets,
    for_class: str | None,
    group_by: GroupBy,
    old: BaseCategorizer | None,
) -> tuple[Drawn, Classes]:
    """The sheet of `Measuring.audit` with the margin that it is expected to give, and the classes to pick from."""
    with _opened(model, X, group_by, old) as opened:
        pile, counting = prepare_count(model, opened, group_by, old=old)
        coverage = _audit_in(model, pile, opened, after).coverage
        return draw(pile, n, seed, coverage, for_class, counting.group_by), pile.predictor.classes


def _stored_labels(model: BaseCategorizer, y: Targets, pile: ScoredPile) -> pa.Array:
    """`y` as a corpus would store it. A number is spelt as the model's class is, so that 2 and 2.0 are one."""
    classes = pile.predictor.leaves.names if pile.predictor.column else model.classes_.tolist()
    entries, _ = read_targets(y, len(pile), classes, read_options_of(model), is_fitted=True)
    spellings = {label: str(label) for label in classes}
    names = pd.Series([spellings.get(name, str(name)) for name in entries["name"]], entries["row"], object)
    if model.multi_label:
        names = names.groupby(level=0).agg(stored_set)
    labels = np.full(len(pile), None, object)
    labels[names.index] = names
    return pa.array(labels, pa.large_string())


def _with_truth(model: BaseCategorizer, pile: ScoredPile, opened: Opened, y: Targets) -> ScoredPile:
    """The records have `y` or their own labels, as the classes that those mean to the model."""
    records, predictor = pile.records, pile.predictor
    stored = opened.labels
    if y is not None:
        labels = _stored_labels(model, y, pile)
        stored = Counter(labels.drop_null().to_pylist())
        # `take` copies, where a slice would carry all labels to each task.
        blocks = [labels.take(np.arange(start, stop)) for start, stop in pairwise(records.offsets)]
        held = held_blocks(tokenize(labels, records.rows), records.rows, blocks)
        records = side_by_side(records, held).map(_with_column, "label")
    if not model.multi_label and any(map(is_set, stored)):
        raise ScalecatError(
            "The corpus has several labels per document, and the model gives one. Train with --multi-label."
        )
    meant = predictor.as_truth(count_names(stored))
    if not set(meant.values()) <= set(predictor.names):
        report_joined([*predictor.names, *meant.values()])
    return replace(pile, records=records.map(respelt, meant))


def _warn_of_labels(surveyed: Survey) -> None:
    if surveyed.trained_on:
        warn(f"The model was trained on {surveyed.trained_on:,} of the labelled documents, which flatters the scores.")
    if surveyed.only_parent:
        warn(
            f"{surveyed.only_parent:,} documents are labelled only with a parent, and are left out of the scores. "
            "They count with a --level that their labels reach."
        )


class Measuring(BaseCategorizer):
    """The methods of a `Categorizer` that measure a corpus, or the model itself."""

    def audit(
        self,
        X: Data,
        n: int = AUDIT_SIZE,
        seed: int = 0,
        after: Sheets = None,
        for_class: str | None = None,
        by: By = None,
        period: str | None = None,
        date_format: str | None = None,
        compare: tuple[str, str] | None = None,
        against: "Measuring | PathLike | None" = None,
    ) -> pa.Table:
        """Draw a random sheet of documents, to be labelled from the top and given to `count` or `evaluate`.

        The documents are scored twice.

        Parameters
        ----------
        X : documents
        n : int
            The number of rows. A larger `n` with the same `seed` extends the sheet.
        seed : int
        after : sheet or list of sheets, optional
            Earlier audits. The draw is from the documents that they do not cover.
        for_class : str, optional
            Spend the rows on this class. `count` then tests its change by itself, with no allowance for the others.
        by, period, date_format : optional
            Groups, as in `count`. Small ones get more than their share of the rows.
        compare : pair of str, optional
            Spend the rows on the change between these two groups.
        against : model, path or PredictionColumn, optional
            Spend the rows where the two disagree, for `evaluate` with the same `against`.

        Returns
        -------
        pyarrow.Table
            The columns are id, text, an empty label, and a design that must stay as it is.
        """
        group_by = GroupBy.of(by, period, date_format, compare)
        drawn, _ = draw_audit(self, X, n, seed, after, for_class, group_by, _loaded(against))
        return drawn.sheet

    def count(
        self,
        X: Data,
        audit: Sheets = None,
        by: By = None,
        period: str | None = None,
        date_format: str | None = None,
        level: int | None = None,
        compare: tuple[str, str] | None = None,
    ) -> Counts:
        """Count the documents of each class. They are scored once.

        Parameters
        ----------
        X : documents
        audit : path, data frame, Arrow table or list of those, optional
            Sheets from `audit` with their labels filled in. They correct the counts, and give them 90% intervals.
        by : str or list of str, optional
            Columns of `X`. Each of their values is counted apart.
        period : "day", "week", "month", "quarter" or "year", optional
            Groups the dates in `by`. The last two periods are compared.
        date_format : str, optional
            Such as "%d/%m/%Y", where the dates do not tell it.
        level : int, optional
            Rolls up classes such as `transport > taxi`. 1 is the top.
        compare : pair of str, optional
            Two groups. Each class's share in the second is compared with that in the first.

        Returns
        -------
        Counts
            A dictionary with the keys of `count --json`, which also has `to_pandas()`.
        """
        group_by = GroupBy.of(by, period, date_format, compare)
        with _opened(self, X, group_by) as opened:
            if not isinstance(self, PredictionColumn):
                check_familiar(self, opened.documents)
            pile, counting = prepare_count(self, opened, group_by, level, audit)
            return Counts(**counting.figures(pile.ask("count", tallies=counting.tally)["tallies"]))

    def evaluate(
        self,
        X: Data,
        y: Targets = None,
        audit: Sheets = None,
        by: By = None,
        period: str | None = None,
        date_format: str | None = None,
        level: int | None = None,
        compare: tuple[str, str] | None = None,
        against: "Measuring | PathLike | None" = None,
    ) -> Evaluation:
        """Score the model against labels or an audit, and gather all that a report shows. `X` is scored once.

        Parameters
        ----------
        X : documents
        y : labels, optional
            As in `fit`. Documents without one are left out of the scores, and old names follow `rename`.
            By default they are the labels of a file or a data frame. A report needs none.
        audit, by, period, date_format, level, compare : optional
            As in `count`.
        against : model, path or PredictionColumn, optional
            Compare with this one, in pairs. `scores["against"]` has the `difference` in accuracy, `low` and `high`.

        Returns
        -------
        Evaluation
            It has `accuracy`, `to_pandas()` and `report(path)`.
        """
        if isinstance(y, str | os.PathLike) or (isinstance(y, pd.DataFrame) and "design" in y.columns):
            raise ScalecatError("`y` takes a label for each document, such as frame['topic']. Give a sheet as `audit`.")
        group_by, old = GroupBy.of(by, period, date_format, compare), _loaded(against)
        with remembered_warnings() as warned, _opened(self, X, group_by, old, use_labels=y is None) as opened:
            pile, counting = prepare_count(self, opened, group_by, level, audit, old)
            column = pile.predictor.column
            comparing = None if old is None else Comparing.of(counting, old.held_out_)
            pile = _with_truth(self, pile, opened, y)
            questions = {"pairs": comparing.tally} if comparing else {}
            answers = pile.ask("evaluate", **questions, survey=survey, tallies=counting.tally, leftovers=leftovers)
            surveyed = answers["survey"]
            if not surveyed.pairs and not column:  # With labels, the scores tell how well the model fits.
                check_familiar(self, opened.documents)
            _warn_of_labels(surveyed)
            counts = Counts(**counting.figures(answers["tallies"]))
        measured = scores(surveyed, pile.predictor.names)
        if counts.corrected or counts.by:
            measured |= {"audit": counts.audit, "counted": counts}
        if comparing:
            measured["against"] = comparing.figures(answers["pairs"], answers["tallies"], counts.audit)
        of_model, name = {}, f"The column {column}" if column else f"Model {opened.model_name}"
        if column:
            measured.pop("calibration_error", None)
        else:
            features = self.learner_.block_features(self.tfidf_.no_rows())(surveyed.sample["weights"])
            of_model = {"training": self.summary_, "terms": self.tfidf_.terms_, "features": features}
            of_model["themes"] = partial(summaries, answers["leftovers"], encoder_of(self))
        paths = ", ".join(name_of(source.path) for source in opened.sources)
        return Evaluation(
            measured,
            counts,
            surveyed,
            **of_model,
            title=printable(f"{name} on {paths or 'texts in memory'}"),
            warnings=[*opened.warnings, *warned],
        )


class PredictionColumn(Measuring):
    """Anyone's predictions, in a column of the documents. It has a model's `audit`, `count` and `evaluate`.

    Parameters
    ----------
    column : str
        Its cells are read as labels are. An empty one counts as `(no answer)`.
    multi_label, reading, work_dir
        As in `Categorizer`.
    """

    def __init__(
        self,
        column: str,
        multi_label: bool = False,
        reading: Mapping[str, Any] | None = None,
        work_dir: PathLike | None = None,
    ) -> None:
        super().__init__(multi_label=multi_label, reading=reading, work_dir=work_dir)
        self.column = column
