"""The audits, counts and evaluations of a fitted model, or of a column of anyone's predictions."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import tokenize

from scalecat.api.inputs import Opened, as_list, name_of, opened_in, records_of, with_column
from scalecat.api.predicting import check_familiar, encoder_of, scored_pile
from scalecat.api.settings import BaseCategorizer, Data, read_options_of
from scalecat.errors import ScalecatError, printable, remembered_warnings, unwarned, warn
from scalecat.features.texts import Texts, repeated_texts
from scalecat.labels.classes import Classes, respelt
from scalecat.labels.sheet import read_sheet
from scalecat.labels.targets import Targets, read_targets
from scalecat.learn.repeats import is_much_repeated
from scalecat.report.counts import Counts
from scalecat.report.evaluation import Evaluation
from scalecat.runtime.blocks import held_blocks, side_by_side
from scalecat.runtime.workspace import workspace
from scalecat.scored.audit.sampling import AUDIT_SIZE, Drawn, draw
from scalecat.scored.audit.sheets import Audit, answered, begun_draws, find_audit
from scalecat.scored.column import column_pile
from scalecat.scored.counts import Counting
from scalecat.scored.groups import By, GroupBy, sides
from scalecat.scored.pile import ScoredPile
from scalecat.scored.survey import Comparing, scores, survey
from scalecat.scored.themes import leftovers, summaries
from scalecat.sources.columns import column_key
from scalecat.sources.label_sets import count_names, is_set, report_joined, stored_set
from scalecat.store.files import PathLike

Sheet: TypeAlias = PathLike | pd.DataFrame | pa.Table
Sheets: TypeAlias = Sheet | Sequence[Sheet] | None


def columns_read(group_by: GroupBy, *models: BaseCategorizer | None) -> list[str]:
    """The source's own columns that hold the groups, or any predictions."""
    return list(dict.fromkeys([*group_by.columns, *(model.column for model in models if model and model.column)]))


def has_true_labels(model: BaseCategorizer, old: BaseCategorizer | None = None) -> bool:
    """False where the column that would be read as the labels holds predictions."""
    labels, predictions = read_options_of(model).label_columns or ["label"], columns_read(GroupBy(), model, old)
    return set(map(column_key, labels)).isdisjoint(map(column_key, predictions))


def _loaded(model: BaseCategorizer | PathLike | None) -> BaseCategorizer | None:
    return BaseCategorizer.load(model) if isinstance(model, str | os.PathLike) else model


def _scored(model: BaseCategorizer, opened: Opened) -> ScoredPile:
    if model.column is None:
        return scored_pile(model, opened.documents)
    column, texts = opened.columns([model.column]), Texts.of(opened.documents)
    return column_pile(model.column, column, texts, records_of(opened.documents), read_options_of(model))


def _audit_in(model: BaseCategorizer, scored: ScoredPile, opened: Opened, sheets: Sheets) -> Audit:
    separator, tables = read_options_of(model).label_separator, []
    with workspace() as work:
        for number, sheet in enumerate(sheets := as_list(sheets), 1):
            name = "The sheet" if len(sheets) == 1 else f"Sheet {number}"
            if isinstance(sheet, str | os.PathLike):
                name = str(sheet)
            tables.append((name, begun_draws(name, read_sheet(sheet, model.multi_label, separator, work))))
    return find_audit(tables, scored, opened.source_starts)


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
    scored = _scored(model, opened)
    if old is not None:
        scored = scored.against(_scored(old, opened))
    records, group_by, groups = opened.grouped(scored.records, group_by)
    scored = replace(scored, predictor=scored.predictor.at_level(level), records=records)
    if group_by.compare:  # A wrong group is refused before any document is scored.
        sides(groups, list(map(str, group_by.compare)), group_by.dated)
    hashes, copies, _ = repeated_texts(scored.texts.hashes)
    counting = Counting(scored.predictor, group_by, repeated=hashes[is_much_repeated(copies, len(scored))].tolist())
    if as_list(sheets):
        audit = _audit_in(model, scored, opened, sheets)
        with unwarned():  # A sheet that cannot serve is refused before the pass. Its warnings come with the figures.
            answered(audit)
        counting = counting.with_audit(audit, model.held_out_)
    return scored, counting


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
    with opened_in(model, X, columns_read(group_by, model, old)) as opened:
        scored, counting = prepare_count(model, opened, group_by, old=old)
        coverage = _audit_in(model, scored, opened, after).coverage
        return draw(scored, n, seed, coverage, for_class, counting.group_by), scored.predictor.classes


def _stored_labels(model: BaseCategorizer, y: Targets, scored: ScoredPile) -> pa.Array:
    """`y` as a corpus would store it. A number is spelt as the model's class is, so that 2 and 2.0 are one."""
    classes = scored.predictor.leaves.names if scored.predictor.column else model.classes_.tolist()
    entries, _ = read_targets(y, len(scored), classes, read_options_of(model), is_fitted=True)
    spellings = {label: str(label) for label in classes}
    names = pd.Series([spellings.get(name, str(name)) for name in entries["name"]], entries["row"], object)
    if model.multi_label:
        names = names.groupby(level=0).agg(stored_set)
    labels = np.full(len(scored), None, object)
    labels[names.index] = names
    return pa.array(labels, pa.large_string())


def _with_truth(model: BaseCategorizer, scored: ScoredPile, opened: Opened, y: Targets) -> ScoredPile:
    """The records have `y` or their own labels, as the classes that those mean to the model."""
    records, predictor = scored.records, scored.predictor
    stored = opened.labels
    if y is not None:
        labels = _stored_labels(model, y, scored)
        stored = Counter(labels.drop_null().to_pylist())
        # `take` copies, where a slice would carry all labels to each task.
        blocks = [labels.take(np.arange(start, stop)) for start, stop in pairwise(records.offsets)]
        held = held_blocks(tokenize(labels, records.rows), records.rows, blocks)
        records = side_by_side(records, held).map(with_column, "label")
    if not model.multi_label and any(map(is_set, stored)):
        raise ScalecatError(
            "The corpus has several labels per document, and the model gives one. Train with --multi-label."
        )
    meant = predictor.as_truth(count_names(stored))
    if not set(meant.values()) <= set(predictor.names):
        report_joined([*predictor.names, *meant.values()])
    return replace(scored, records=records.map(respelt, meant))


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
        """Draw `n` random documents, to be labelled from the top for `count` or `evaluate`. `X` is scored twice.

        The columns are id, text, an empty label, and a design that must stay as it is. A larger `n` with the same
        `seed` extends the sheet. With earlier sheets as `after`, the draw is from what those do not cover.

        The other arguments aim the rows: at `for_class`, whose change `count` then tests by itself; at the small groups
        of `by`, or the two of `compare`, as in `count`; or at where the model `against` disagrees, as in `evaluate`.
        """
        group_by = GroupBy.of(by, period, date_format, compare)
        return draw_audit(self, X, n, seed, after, for_class, group_by, _loaded(against))[0].sheet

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
        """Count the documents of each class. `X` is scored once.

        Parameters
        ----------
        audit : path, data frame, Arrow table or list of those
            Filled sheets from `audit`. They correct the counts, and give them 90% intervals.
        by : str or list of str
            Columns of `X`. Each of their values is counted apart.
        period : "day", "week", "month", "quarter" or "year"
            Groups the dates in `by`. The last two periods are compared.
        date_format : str
            Such as "%d/%m/%Y", where the dates do not tell it.
        level : int
            See `classes_at`.
        compare : pair of str
            Two groups. Each class's share in the second is compared with that in the first.
        """
        group_by = GroupBy.of(by, period, date_format, compare)
        with opened_in(self, X, columns_read(group_by, self)) as opened:
            if self.column is None:
                check_familiar(self, opened.documents)
            scored, counting = prepare_count(self, opened, group_by, level, audit)
            return Counts(**counting.figures(scored.ask("count", tallies=counting.tally)["tallies"]))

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

        `y` is as in `fit`, but documents without a label are left out of the scores, and a report needs none.
        `against` is a second model, its path or a `PredictionColumn`: `scores["against"]` then has the paired
        `difference` in accuracy, `low` and `high`. The other arguments are as in `count`.
        """
        if isinstance(y, str | os.PathLike) or (isinstance(y, pd.DataFrame) and "design" in y.columns):
            raise ScalecatError("`y` takes a label for each document, such as frame['topic']. Give a sheet as `audit`.")
        group_by, old = GroupBy.of(by, period, date_format, compare), _loaded(against)
        columns, use_labels = columns_read(group_by, self, old), y is None and has_true_labels(self, old)
        with remembered_warnings() as warned, opened_in(self, X, columns, use_labels) as opened:
            scored, counting = prepare_count(self, opened, group_by, level, audit, old)
            column = scored.predictor.column
            comparing = None if old is None else Comparing.of(counting, old.held_out_)
            scored = _with_truth(self, scored, opened, y)
            questions = {"pairs": comparing.tally} if comparing else {}
            answers = scored.ask("evaluate", **questions, survey=survey, tallies=counting.tally, leftovers=leftovers)
            surveyed = answers["survey"]
            if not surveyed.pairs and not column:  # With labels, the scores tell how well the model fits.
                check_familiar(self, opened.documents)
            if count := surveyed.trained_on:
                warn(f"The model was trained on {count:,} of the labelled documents, which flatters the scores.")
            if count := surveyed.only_parent:
                warn(
                    f"{count:,} documents are labelled only with a parent, and are left out of the scores. "
                    "They count with a --level that their labels reach."
                )
            counts = Counts(**counting.figures(answers["tallies"]))
        measured = scores(surveyed, scored.predictor.names)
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
    """Anyone's predictions, in a `column` of the documents. It has a model's `audit`, `count` and `evaluate`.

    Cells are read as labels are, and an empty one is `(no answer)`. The other arguments are as in `Categorizer`.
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
