from argparse import Namespace
from collections.abc import Iterator
from datetime import date

from scalecat.api.categorizer import Categorizer
from scalecat.cli.console import Result, printable, remembered_warnings, table
from scalecat.cli.count import describe_audit
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, model_session
from scalecat.errors import ScalecatError, warn
from scalecat.labels.reading import read_pile
from scalecat.labels.spelling import respelt, spellings
from scalecat.report.headline import Run, flattered
from scalecat.report.page import TITLE, report
from scalecat.report.rounds import percent
from scalecat.scored.groups import check_period
from scalecat.scored.metrics import scores
from scalecat.scored.survey import survey_views
from scalecat.sources.label_sets import count_names, report_joined
from scalecat.sources.records import listed
from scalecat.store.files import head
from scalecat.store.overwriting import FileKind, check_file, write_file
from scalecat.text.unfamiliar import TextSample

REPORT = FileKind("report", lambda path: f"<title>{TITLE}<".encode() in head(path))


def run(args: Namespace) -> Result:
    with remembered_warnings() as warnings:
        return _evaluate(args, warnings)


def _evaluate(args: Namespace, warnings: list[str]) -> Result:
    check_period(args.by, args.period)
    model, sources = Categorizer.load(args.model), list_sources(args)
    classes = list(map(str, model.classes_))
    if args.report:
        check_file(args.report, REPORT, input_paths(args, sources))
    with model_session(args, model, sources) as work:
        corpus = read_pile(sources, work)
        if not corpus.classes and not args.report and not args.audit:
            raise ScalecatError(
                "No document has a label to score against. Name the column with --label-column, "
                "or ask for a --report, which needs none."
            )
        if corpus.multi_label and not model.multi_label:
            raise ScalecatError(
                f"The corpus has several labels per document, and {args.model} gives one. Train with --multi-label."
            )
        spelt = spellings(count_names(corpus.classes), classes, model.rename)
        records = corpus.tables(["id", "label"]).map(respelt, spelt)
        counted = None
        if args.audit or args.by:
            counted = model.count_read(corpus, sources, work, args.audit, args.by, args.period)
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
        themes = model.themes(corpus) if args.report else []
    if unknown := sorted(set(spelt.values()) - set(classes)):
        report_joined([*classes, *unknown])
        warn(f"The model does not know the classes {listed(unknown)}. They count as mistakes.")
    if found.trained_on:
        warn(flattered(found.trained_on))
    result = scores(found, classes, model.multi_label)
    if counted:
        result |= {"audit": counted["audit"], "counted": counted}
    if args.report:
        features = model.learner_.block_features(model.tfidf_.no_rows())(found.sample.columns[0])
        about = Run(printable(args.model), [printable(str(source.path)) for source in sources], date.today(), warnings)
        with write_file(args.report, REPORT) as file:
            file.write(report(found, result, model.summary_, model.tfidf_.terms_, features, themes, run=about).encode())
    return {**result, "report": args.report}


def describe(result: Result) -> Iterator[str]:
    if audit := result.get("audit"):
        yield from describe_audit(audit)
        yield ""
    if result["labelled"]:
        name, key = ("Micro F1", "micro_f1") if "micro_f1" in result else ("Accuracy", "accuracy")
        interval = " to ".join(map(percent, result[f"{key}_interval"]))
        yield f"{name} {percent(result[key])} ({interval}) on {result['labelled']:,} labelled documents"
        if "micro_f1" in result:
            yield f"The whole set of labels is right for {percent(result['accuracy'])} of them"
        yield f"Macro F1 {percent(result['macro_f1'])}, calibration error {result['calibration_error']:.3f}\n"
        rows = [
            [name, f"{own['documents']:,}", *(percent(own[key]) for key in ("precision", "recall", "f1"))]
            for name, own in result["classes"].items()
        ]
        yield from table(["class", "documents", "precision", "recall", "F1"], rows)
    else:
        yield from table(["class", "predicted share"], [[k, percent(v)] for k, v in result["predicted_shares"].items()])
    if result["report"]:
        yield f"\nThe report is in {result['report']}."
