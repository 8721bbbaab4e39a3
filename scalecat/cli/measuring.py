"""The commands that measure: `suggest --audit`, `count` and `evaluate`."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from scalecat.api.command_lines import audit_command, flags_of, with_audit_command
from scalecat.api.inputs import Inputs, flags_in, name_of
from scalecat.api.measuring import Measuring, PredictionColumn, draw_audit, has_true_labels
from scalecat.api.predicting import predictor_of
from scalecat.api.session import Session
from scalecat.cli.arguments import inputs_of, running_of
from scalecat.cli.console import Result
from scalecat.errors import ScalecatError
from scalecat.outputs.tables import check_output, label_choices, table_kind, write_tables
from scalecat.report.counts import MOST_ROWS, Counts, check_counts_output, summary, write_counts
from scalecat.report.evaluation import REPORT, is_undecided, summary_of_scores
from scalecat.report.tables import lines_of
from scalecat.scored.audit.sampling import AUDIT_SIZE
from scalecat.scored.groups import GroupBy
from scalecat.scored.predictions import with_class
from scalecat.sources.spreadsheet import AUDIT_COLUMNS
from scalecat.store.overwriting import check_file


def _session(args: Namespace, use_labels: bool = False, **paths: Any) -> tuple[Session, Measuring, GroupBy]:
    """The session, the model or the column that it measures, and the groups."""
    inputs, group_by = inputs_of(args), GroupBy.of(args.by, args.period, args.date_format, args.compare)
    column, columns = None, list(group_by.columns)
    if args.predictions is not None:
        column = PredictionColumn(args.predictions, inputs.is_multi_label(), flags_in(inputs))
        columns = list(dict.fromkeys([*columns, args.predictions]))
        use_labels = use_labels and has_true_labels(column)
    paths.update(model_path=args.model, against=vars(args).get("against"))
    session = Session(args.command, running_of(args), inputs, use_labels=use_labels, columns=columns, **paths)
    return session, column or session.model, group_by


def _model_words(args: Namespace, spell: Callable[[str], str] = str) -> list[str]:
    return flags_of({"predictions": args.predictions}) or [spell(args.model)]


def write_audit(args: Namespace) -> Result:
    size, seed = args.n or AUDIT_SIZE, args.seed or 0
    session, model, group_by = _session(args, output=args.output, also_reads=args.after)
    if args.for_class is not None and args.model:
        with_class(predictor_of(model), args.for_class)  # A wrong name is refused before the corpus is read.
    check_output(args.output, AUDIT_COLUMNS, session.input_paths())
    with session.opened() as opened:
        old = session.models.get(args.against)
        (sheet, margin), classes = draw_audit(model, opened, size, seed, args.after, args.for_class, group_by, old)
        rows = write_tables(args.output, [sheet], args.json, table_kind(AUDIT_COLUMNS), label_choices(classes))
    result = {"output": args.output, "documents": rows, "audit": True, "seed": seed, "multi_label": model.multi_label}
    return result | {"margin": margin, "for": args.for_class, "compare": args.compare, "against": args.against}


def count(args: Namespace) -> Result:
    session, model, group_by = _session(args, also_reads=args.audit, also_writes=[args.output])
    if args.output:
        check_counts_output(args.output, session.input_paths())
    with session.opened() as opened:
        counted = model.count(opened, args.audit, group_by, level=args.level)
    counted = with_audit_command(counted, _model_words(args), session.inputs)
    if not args.output:
        return counted
    made_from = {
        "Model": [args.model or f"the column {args.predictions}"],
        "Documents": [source.path for source in opened.sources],
        "Audit": args.audit,
    }
    made_from = {role: [name_of(path) for path in paths or ()] for role, paths in made_from.items()}
    write_counts(args.output, counted, made_from, args.json)
    return counted | {"output": args.output}


def describe_count(result: Result) -> Iterator[str]:
    yield from lines_of(summary(Counts(**result)))
    if output := result.get("output"):
        yield f"Wrote {len(result['counts']):,} rows to {output}."
    elif len(result["counts"]) > MOST_ROWS:
        yield f"For all {len(result['counts']):,} rows, give -o counts.xlsx or -o counts.csv."


def _with_commands(scores: Result, args: Namespace, inputs: Inputs, spell: Callable[[str], str] = str) -> Result:
    """The scores, with the commands of the audits that would settle what they leave open. `spell` writes a path."""
    scores, model = dict(scores), _model_words(args, spell)
    inputs = replace(inputs, sources=list(map(spell, inputs.sources)))
    if counted := scores.get("counted"):
        scores["counted"] = with_audit_command(counted, model, inputs)
    if "against" in scores and is_undecided(against := scores["against"]):
        if scores["labelled"] == scores["documents"] and not args.audit:  # A test set has nothing left to label.
            inputs = replace(inputs, sources=["SOURCE"])
        command = audit_command(model, inputs, flags_of({"against": spell(args.against)}), AUDIT_SIZE, "disagreements")
        scores["against"] = against | {"audit_command": command}
    return scores


def evaluate(args: Namespace) -> Result:
    session, model, group_by = _session(args, use_labels=True, also_reads=args.audit, also_writes=[args.report])
    if args.report:
        check_file(args.report, REPORT, session.input_paths())
    with session.opened() as opened:
        if not (opened.labels or args.report or args.audit or args.against):
            raise ScalecatError(
                "No document has a label to score against. Name the column with --label-column, "
                "or ask for a --report, which needs none."
            )
        old = session.models.get(args.against)
        evaluation = model.evaluate(opened, audit=args.audit, by=group_by, level=args.level, against=old)
    if args.report:
        # A report is handed on, so its commands name no folder.
        scores = _with_commands(evaluation.scores, args, session.inputs, lambda path: PurePath(path).name)
        replace(evaluation, scores=scores, counts=scores.get("counted", evaluation.counts)).report(args.report)
    return _with_commands(evaluation.scores, args, session.inputs) | {"report": args.report}


def describe_evaluate(result: Result) -> Iterator[str]:
    yield from lines_of(summary_of_scores(result))
    if result["report"]:
        yield f"\nThe report is in {result['report']}."
