"""Score a model on labelled documents or an audit, and write the report."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

from scalecat.api.categorizer import Categorizer
from scalecat.api.inputs import Inputs
from scalecat.api.running import Running
from scalecat.api.session import Session
from scalecat.errors import ScalecatError, warn
from scalecat.labels.reading import read_pile
from scalecat.labels.spelling import respelt, spellings
from scalecat.report.headline import Run, flattered
from scalecat.report.page import TITLE, report
from scalecat.report.printable import printable
from scalecat.scored.groups import check_period
from scalecat.scored.metrics import scores
from scalecat.scored.survey import survey_views
from scalecat.sources.label_sets import count_names, report_joined
from scalecat.sources.records import listed
from scalecat.store.declared import Summary
from scalecat.store.files import head
from scalecat.store.overwriting import FileKind, check_file, write_file
from scalecat.text.unfamiliar import TextSample

REPORT = FileKind("report", lambda path: f"<title>{TITLE}<".encode() in head(path))


@contextmanager
def _remembered_warnings() -> Iterator[list[str]]:
    """Warnings are shown as usual, and also gathered in a list."""
    messages: list[str] = []
    show = warnings.showwarning

    def remember(message: Warning | str, *details: Any, **more: Any) -> None:
        messages.append(printable(str(message)))
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = remember
        yield messages


def evaluate(
    model_path: str,
    inputs: Inputs,
    running: Running,
    report_path: str | None = None,
    audits: Sequence[str] = (),
    by: str | None = None,
    period: str | None = None,
) -> Summary:
    with _remembered_warnings() as warned:
        check_period(by, period)
        model = Categorizer.load(model_path)
        session = Session("evaluate", running, inputs, model=model_path, also_reads=audits, also_writes=[report_path])
        sources = session.sources
        classes = list(map(str, model.classes_))
        if report_path:
            check_file(report_path, REPORT, session.input_paths())
        with session.open_for(model) as work:
            corpus = read_pile(sources, work)
            if not corpus.classes and not report_path and not audits:
                raise ScalecatError(
                    "No document has a label to score against. Name the column with --label-column, "
                    "or ask for a --report, which needs none."
                )
            if corpus.multi_label and not model.multi_label:
                raise ScalecatError(
                    f"The corpus has several labels per document, and {model_path} gives one. Train with --multi-label."
                )
            spelt = spellings(count_names(corpus.classes), classes, model.rename)
            records = corpus.tables(["id", "label"]).map(respelt, spelt)
            counted = None
            if audits or by:
                counted = model.count_read(corpus, sources, work, audits, by, period)
            found = survey_views(
                model.views(corpus),
                records,
                model.learner_.block_scorer(),
                classes,
                model.labelled_hashes_,
                model.multi_label,
            )
            if not found.pairs:  # with labels, the scores tell how well the model fits
                model.warn_if_unfamiliar(TextSample.of_blocks(corpus.texts()))
            themes = model.themes(corpus) if report_path else []
        if unknown := sorted(set(spelt.values()) - set(classes)):
            report_joined([*classes, *unknown])
            warn(f"The model does not know the classes {listed(unknown)}. They count as mistakes.")
        if found.trained_on:
            warn(flattered(found.trained_on))
        result = scores(found, classes, model.multi_label)
        if counted:
            result |= {"audit": counted["audit"], "counted": counted}
        if report_path:
            features = model.learner_.block_features(model.tfidf_.no_rows())(found.sample.columns[0])
            about = Run(
                printable(model_path), [printable(str(source.path)) for source in sources], date.today(), warned
            )
            with write_file(report_path, REPORT) as file:
                file.write(
                    report(found, result, model.summary_, model.tfidf_.terms_, features, themes, run=about).encode()
                )
        return {**result, "report": report_path}
