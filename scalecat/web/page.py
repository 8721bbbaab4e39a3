"""Start the labelling page: check its files, serve it, read the corpus, and go on until Ctrl-C."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from sklearn.base import clone

from scalecat.api.inputs import records_of
from scalecat.api.session import Session
from scalecat.errors import ScalecatError, without_tokens
from scalecat.labels.reading import read_for_training
from scalecat.runtime.progress import watching
from scalecat.scored.groups import sides
from scalecat.store.claims import claimed
from scalecat.store.declared import Summary
from scalecat.store.files import absolute, is_local
from scalecat.store.overwriting import real_path
from scalecat.store.versions import check_writable
from scalecat.text.tokenizer import load_stop_words
from scalecat.web.editing import Answers, Cells, ClassesFile, check_one_label_each
from scalecat.web.history import History
from scalecat.web.labels_file import AuditSheet, LabelsFile, beside
from scalecat.web.live import LiveModel, error_in_words
from scalecat.web.results import CorpusJobs
from scalecat.web.sample import Labelled, Sample
from scalecat.web.server import LabellingSession, ServerState, serving

OWN_TABLES = ("audit.csv", "replaced.csv", "audit.replaced.csv", "classes.csv", "predictions.csv", "history.jsonl")
LINGER_SECONDS = 3  # for an open page to learn why the start failed


def _checked(jobs: CorpusJobs) -> tuple[CorpusJobs, Session]:
    """The corpus holds none of the page's files, or it would change with each answer and learn from the audit."""
    labels = jobs.labels_file
    if not is_local(labels) or not labels.lower().endswith(".csv"):
        raise ScalecatError(f"--labels needs a .csv file on this machine, such as labels.csv, and not {labels}.")
    labels = absolute(labels) if labels.startswith(("~", "file:")) else labels
    page_files = {real_path(path) for path in [labels, *(beside(labels, name) for name in OWN_TABLES)]}
    # A shell that expands *.csv gives the page's files too.
    others = [path for path in jobs.inputs.sources if real_path(path) not in page_files]
    inputs = replace(jobs.inputs, sources=others or jobs.inputs.sources, multi_label=jobs.inputs.is_multi_label())
    settings = clone(jobs.settings).set_params(multi_label=inputs.multi_label)
    jobs = replace(jobs, inputs=inputs, labels_file=labels, settings=settings)
    session = jobs.session()
    for source in session.sources:
        is_inside = real_path(labels).startswith(f"{real_path(source.path)}/")
        if is_inside or any(real_path(file.url) in page_files for file in source.files):
            raise ScalecatError(
                f"{labels} would be read as part of {source.path}. Name a file outside the sources with --labels."
            )
    # The performance report is of the first reading, so later jobs must not replace it.
    return replace(jobs, running=replace(jobs.running, performance_report=None)), session


def _load(session: Session, jobs: CorpusJobs, shared: ServerState, file: LabelsFile, named: list[str]) -> Sample:
    try:
        if jobs.group_by.columns:
            with jobs.counting_session(None).opened() as opened:
                _, group_by, groups = opened.grouped(records_of(opened.documents), jobs.group_by)
            if group_by.compare:
                sides(groups, list(map(str, group_by.compare)), group_by.dated)
        with watching(shared.watch), session.open() as work:
            corpus = read_for_training(session.sources, work)
            labelled = [Labelled(row.text, (row.label,)) for row in file.rows if row.label]
            sample = Sample(corpus, jobs.settings, labelled)
        if not jobs.settings.multi_label:
            check_one_label_each(file, [*named, *corpus.classes, *(name for name, _ in sample.descriptions)])
    except Exception as error:
        shared.error = error_in_words(error)
        time.sleep(LINGER_SECONDS if shared.is_watched else 0)
        raise
    return sample


def run_page(jobs: CorpusJobs, port: int, announce: Callable[[str], None]) -> Summary:
    """`announce` is given the page's address as soon as it is served."""
    load_stop_words(jobs.settings.stop_words)
    jobs, session = _checked(jobs)
    inputs, labels = jobs.inputs, jobs.labels_file
    named = ", ".join(map(without_tokens, [*inputs.sources, *inputs.unlabeled]))
    about = {"source": named, "labels_file": labels, "labels_path": real_path(labels)}
    shared = ServerState(about | {"multi_label": inputs.multi_label})
    with ExitStack() as stack:
        stack.enter_context(claimed(real_path(labels)))
        check_writable(jobs.model, "model", session.input_paths())
        file, sheet = LabelsFile(labels), AuditSheet(beside(labels, "audit.csv"))
        classes, history = ClassesFile(beside(labels, "classes.json")), History(beside(labels, "history.jsonl"), labels)
        announce(stack.enter_context(serving(shared, port)))
        renamed = [change.renaming.new for change in history.changes if change.renaming]
        on_page = [*classes.changes.added, *classes.changes.renamed.values(), *renamed]
        sample = _load(session, jobs, shared, file, on_page)
        file.recorded, sheet.recorded = history.values[file.sheet], history.values[sheet.sheet]
        in_sources = [(id, labelled.text) for id, labelled in sample.source_labels.items()]
        file.match_to([*sample.documents, *in_sources, *file.recorded])
        sheet.match_to(sheet.recorded)
        live, cells = stack.enter_context(closing(LiveModel(sample))), Cells(inputs.multi_label, inputs.label_separator)
        labelling = LabellingSession(Answers(live, history, file, sheet, classes, cells), jobs)
        with suppress(KeyboardInterrupt):
            shared.labelling = labelling
            while True:
                time.sleep(3600)
    n_labelled = sum(bool(row.label.strip()) for row in file.rows)
    return {"labels_file": labels, "labelled": n_labelled, "commands": labelling.results.commands()}
