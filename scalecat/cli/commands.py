"""The commands that run jobs. Each returns what `--json` prints, and its `describe_` function puts that in words."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from scalecat.api import session as jobs
from scalecat.api import starting
from scalecat.api.categorizer import SUGGESTED
from scalecat.api.command_lines import audit_command, command_line, flags_of, group_flags, with_audit_command
from scalecat.api.inputs import Inputs, flags_in, name_of
from scalecat.api.measuring import Measuring, PredictionColumn, columns_read, draw_audit, has_true_labels
from scalecat.api.predicting import encoder_of, predictor_of, scored_pile
from scalecat.api.session import Session, files_of, warn_ignored
from scalecat.cli.arguments import flags_for, inputs_of, running_of, settings_of
from scalecat.cli.console import Result
from scalecat.cli.stored import describe_corpus, describe_model
from scalecat.errors import ScalecatError, warn, without_tokens
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.reading import read_pile, store_corpus
from scalecat.llm.client import Client
from scalecat.outputs.tables import check_output, label_choices, table_kind, write_tables
from scalecat.report.counts import MOST_ROWS, Counts, check_counts_output, summary, write_counts
from scalecat.report.evaluation import REPORT, is_undecided, summary_of_scores
from scalecat.report.tables import lines_of, percent, table
from scalecat.scored.audit.sampling import AUDIT_SIZE
from scalecat.scored.groups import GroupBy
from scalecat.scored.predictions import RowOptions, with_class
from scalecat.scored.suggest import suggestions
from scalecat.scored.themes import size_in_words
from scalecat.sources.ingest.source import holds_label_sets
from scalecat.sources.label_sets import NO_LABEL, SEPARATOR, with_lists
from scalecat.sources.spreadsheet import AUDIT_COLUMNS, SHEET
from scalecat.store.corpus import COLUMNS, open_corpus
from scalecat.store.declared import Summary
from scalecat.store.overwriting import check_file, check_not_input
from scalecat.store.versions import check_writable, store_parts
from scalecat.text.shell import shell_words

DRAFT = ("label", "description")
SHOWN_EXAMPLES = 2  # of each theme
SHOWN_GROUPS = 6  # the last ones
LINE = 100  # characters of an example
SHOWN_THEMES = 10


def _session(args: Namespace, **settings: Any) -> Session:
    return Session(args.command, running_of(args), inputs_of(args), **settings)


def _train_command(args: Namespace, **flags: object) -> str:
    """For the sources and the encoder of this run."""
    flags["embeddings"] = None if args.embeddings == "auto" else args.embeddings
    return command_line(["train"], inputs_of(args), [*flags_of(flags), "-o", "model"])


def themes(args: Namespace) -> Result:
    group_by = GroupBy.of(args.by, args.period, args.date_format, args.compare)
    session = _session(args, use_labels=False, also_writes=args.output, columns=group_by.columns)
    if args.output:
        check_output(args.output, DRAFT, session.input_paths())
    with session.opened(is_heavy=args.embeddings != "none") as opened:
        themes = settings_of(args).themes(opened, args.n, group_by, llm=args.llm, llm_url=args.llm_url)
    if args.output:
        draft = pa.table([[theme[key] for theme in themes] for key in ("name", "description")], DRAFT)
        write_tables(args.output, [draft], args.json, table_kind(DRAFT))
    # The commands lead from the draft to a model, and on to an audit of the theme whose rise is surest.
    commands = [_train_command(args, classes=args.output or "classes.csv")]
    if risen := [theme for theme in themes if theme.get("change", {}).get("verdict") == "rose"]:
        name = min(risen, key=lambda theme: theme["change"]["p_value"])["name"]
        aim = [*group_flags(replace(group_by, compare=themes.about["compared"])), "--for", name]
        commands.append(command_line(["suggest", "model"], session.inputs, ["--audit", *aim, "-o", "audit.csv"]))
    return {**themes.about, "themes": list(themes), "output": args.output, "next": commands}


def _describe_theme(theme: Summary) -> Iterator[str]:
    yield f"  {theme['name']}: {size_in_words(theme)} documents, {percent(theme['share'])}"
    if theme["terms"]:
        yield f"      phrases: {', '.join(theme['terms'])}"
    for example in theme["examples"][:SHOWN_EXAMPLES]:
        yield "      > " + " ".join(example["text"].split())[:LINE]


def describe_themes(result: Result) -> Iterator[str]:
    themes = result["themes"]
    yield f"Themes of {result['covered']:,} documents, the largest first:"
    for theme in themes:
        yield from _describe_theme(theme)
    yield ""
    if result["compared"]:
        shifts = {theme["name"]: theme["change"] for theme in themes}
        shifts |= {f'the phrase "{shift["phrase"]}"': shift for shift in result["rising_phrases"]}
        rows = [[name, percent(row["before"]), percent(row["after"]), row["verdict"]] for name, row in shifts.items()]
        yield from table(["theme", *result["compared"], "change"], rows)
        yield "A rise or fall is beyond chance, with an allowance for all that were tested. It is a lead for an audit."
    elif groups := list(themes[0].get("groups", ()))[-SHOWN_GROUPS:]:
        rows = [[theme["name"], *(percent(theme["groups"][group]) for group in groups)] for theme in themes]
        yield from table(["theme", *groups], rows)
        yield f"Shown: up to {SHOWN_GROUPS} groups with enough in the sample. --json has all, and --compare tests two."
    if result["sampled"] < result["covered"]:
        yield f"Sizes and shares are estimates from a random {result['sampled']:,} documents."
    if no_answer := result["documents"] - result["covered"]:
        yield f"{no_answer:,} more documents say nothing, and are in no theme and no share."
    if result["output"]:
        yield f"Wrote a draft of classes to {result['output']}. Rename, merge or delete its rows. Next:"
    else:
        yield "For a draft of classes to edit, run this again with -o classes.csv. Next:"
    yield from (f"  {command}" for command in result["next"])


def ask(args: Namespace) -> Result:
    client = None if args.dry_run else Client(args.llm, args.llm_url)
    model = settings_of(args).set_params(multi_label=inputs_of(args).is_multi_label())
    session = _session(args, output=args.output if client else None, also_reads=files_of(model))
    if args.output:
        check_not_input(args.output, session.input_paths())
    with session.open() as work:
        asked = starting.ask(model, read_pile(session.sources, work), None, args.n, client, args.llm, args.output, work)
    command = _train_command(args, classes=args.classes, other=args.other, rename=args.rename, weak_labels=args.output)
    return {"output": args.output, "llm": args.llm, "dry_run": args.dry_run, **asdict(asked), "next": [command]}


def describe_ask(result: Result) -> Iterator[str]:
    asked, output = result["asked"], result["output"]
    if result["dry_run"]:
        yield from result["prompt"].split("\n")
        yield f"\nNothing was sent. A run would make {asked:,} requests, of about {result['tokens']:,} tokens in all."
        return
    yield f"Asked {result['llm']} about {asked:,} documents. {output} holds {result['answers']:,} answers."
    for problem, count in result["unusable"].items():
        yield f"  {count:,} count as no label: {problem}"
    yield "\nNext:"
    yield f"  to learn from them   {result['next'][0]}"


def train(args: Namespace) -> Result:
    """Under "pile" are the words that name the pool in a later command."""
    result = jobs.train(inputs_of(args), settings_of(args), args.output, running_of(args))
    flags = flags_of({name: getattr(args, name) for name in ("text_column", "id_column", "format", "encoding")})
    return {**result, "pile": [*map(_repeatable, result["pile"]), *flags], "verbose": args.verbose}


def _repeatable(path: str) -> str:
    """A URL may hold a token, and standard input is gone."""
    return "SOURCE" if "?" in path or without_tokens(path) != path or path.endswith("/stdin") else path


def describe_train(result: Result) -> Iterator[str]:
    yield from describe_model(result, result["verbose"])
    both = shell_words([result["model"], *result["pile"]])
    yield "\nNext:"
    yield f"  to improve it   scalecat suggest {both} -o sheet.csv"
    yield f"  to measure it   scalecat suggest {both} --audit -n 300 -o audit.csv"
    yield f"  to use it       scalecat predict {both} -o predictions.csv"


def predict(args: Namespace) -> Result:
    rows = RowOptions(**flags_for(RowOptions, args))
    return jobs.predict(args.model, inputs_of(args), args.output, running_of(args), rows, args.json)


def describe_predict(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
    if result["files_kept"]:
        yield f"Files scored: {result['files_scored']:,}. Unchanged since an earlier run: {result['files_kept']:,}."


def suggest(args: Namespace) -> Result:
    if not args.audit:
        if args.predictions is not None:
            raise ScalecatError("--predictions has no confidences to choose documents by. Give --audit, or a MODEL.")
        of_audits = "seed", "after", "by", "period", "date_format", "compare", "against"
        warn_ignored([name for name in of_audits if getattr(args, name) not in (None, [])], "without --audit")
        vars(args).update(dict.fromkeys(of_audits), after=[])
    session, model, group_by = _measuring(args, use_labels=not args.audit, output=args.output, also_reads=args.after)
    n, columns = (args.n or AUDIT_SIZE, AUDIT_COLUMNS) if args.audit else (args.n or SUGGESTED, SHEET)
    check_output(args.output, columns, session.input_paths())
    if args.for_class is not None and args.model:
        with_class(predictor_of(model), args.for_class)  # A wrong name is refused before the corpus is read.
    result: Result = {"multi_label": model.multi_label} if args.audit or model.multi_label else {}
    with session.opened() as opened:
        if args.audit:
            seed, old = args.seed or 0, session.models.get(args.against)
            (sheet, margin), classes = draw_audit(model, opened, n, seed, args.after, args.for_class, group_by, old)
            result |= {"audit": True, "seed": seed, "margin": margin}
            result |= {"for": args.for_class, "compare": args.compare, "against": args.against}
        else:
            sheet, themes = suggestions(scored_pile(model, opened.documents), n, encoder_of(model), args.for_class)
            classes = model.known_classes()
            if model.other is not None and args.for_class is None:
                result["themes"] = themes
        rows = write_tables(args.output, [sheet], args.json, table_kind(columns), label_choices(classes))
    if rows < n and not args.audit:
        warn(f"Only {rows:,} unlabeled documents differ enough from one another to be worth labelling.")
    return {"output": args.output, "documents": rows, **result}


def _forecast(result: Result) -> str:
    if result["against"]:
        return f"Most rows are where the two disagree. Give `evaluate` this sheet, and --against {result['against']}."
    if result["margin"] == 0:
        return "It holds every text, so the counts will be exact."
    if result["compare"]:
        before, after = result["compare"]
        return f"It is aimed at the change from {before} to {after}. Give `count` the same --by and --compare."
    if result["margin"] is None:
        return "The predictions have no confidences to forecast the margins from. `count` will give them."
    whose = "each class's share" if result["for"] is None else f"the share of {result['for']!r}"
    return (
        f"Once it is filled in, expect {whose} in these documents to within about {100 * result['margin']:.2g} "
        "percentage points. That is a forecast from the model's own doubts. Four times the rows would halve it."
    )


def describe_suggest(result: Result) -> Iterator[str]:
    if themes := result.get("themes"):
        yield "The largest themes among the documents of no class. One may be a class that you forgot."
        for theme in themes[:SHOWN_THEMES]:
            yield from _describe_theme(theme)
        yield ""
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
    if result.get("multi_label"):
        yield f"Write several labels as a{SEPARATOR}b, and {NO_LABEL} where no label applies."
    yield f"Write {NO_ANSWER} for a text that says nothing."
    if result.get("audit"):
        yield _forecast(result)
        yield "Fill in the `label` column from the top, skipping no row, and leave the `design` column as it is."
        yield "Then give the sheet to `count --audit`. It also serves later models, and the corpus as it grows."
    else:
        yield "Fill in the `label` column, then train again with this file as one more source."


def ingest(args: Namespace) -> Result:
    session = _session(args, output=args.output)
    # A corpus can be extended in place: all of it is copied into the new one, unless its labels are ignored.
    at_risk = [source for source in session.sources if source.stored is None or not source.use_labels]
    check_writable(args.output, "corpus", session.input_paths(at_risk))
    with session.open():
        return {"corpus": args.output, **store_corpus(session.sources, args.output).summary()}


describe_ingest = describe_corpus


def export(args: Namespace) -> Result:
    blocks = open_corpus(args.corpus)
    check_output(args.output, COLUMNS, store_parts(args.corpus))
    schema = pa.schema([(name, pa.string()) for name in COLUMNS])
    tables = (block.read().cast(schema) for block in blocks)
    if holds_label_sets(args.corpus):
        tables = (with_lists(table) for table in tables)
    rows = write_tables(args.output, tables, args.json, table_kind(COLUMNS))
    return {"output": args.output, "documents": rows}


def describe_export(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} documents to {result['output']}."


def _measuring(args: Namespace, use_labels: bool = False, **paths: Any) -> tuple[Session, Measuring, GroupBy]:
    """The session, the model or the column that it measures, and the groups."""
    inputs, group_by = inputs_of(args), GroupBy.of(args.by, args.period, args.date_format, args.compare)
    column = None
    if args.predictions is not None:
        column = PredictionColumn(args.predictions, inputs.is_multi_label(), flags_in(inputs))
        use_labels = use_labels and has_true_labels(column)
    paths.update(model_path=args.model, against=vars(args).get("against"))
    session = _session(args, use_labels=use_labels, columns=columns_read(group_by, column), **paths)
    return session, column or session.model, group_by


def _model_words(args: Namespace, spell: Callable[[str], str] = str) -> list[str]:
    return flags_of({"predictions": args.predictions}) or [spell(args.model)]


def count(args: Namespace) -> Result:
    session, model, group_by = _measuring(args, also_reads=args.audit, also_writes=args.output)
    if args.output:
        check_counts_output(args.output, session.input_paths())
    with session.opened() as opened:
        counted = model.count(opened, args.audit, group_by, level=args.level)
    counted = with_audit_command(counted, _model_words(args), session.inputs)
    if not args.output:
        return counted
    made_from = {
        "Model": [name_of(args.model or f"the column {args.predictions}")],
        "Documents": [name_of(source.path) for source in opened.sources],
        "Audit": list(map(name_of, args.audit)),
    }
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
        remark = ""
        if scores["labelled"] == scores["documents"] and not args.audit:  # A test set has nothing left to label.
            inputs, remark = replace(inputs, sources=["SOURCE"]), "  # SOURCE is your unlabeled corpus"
        command = audit_command(model, inputs, flags_of({"against": spell(args.against)}), AUDIT_SIZE, "disagreements")
        scores["against"] = against | {"audit_command": command + remark}
    return scores


def evaluate(args: Namespace) -> Result:
    session, model, group_by = _measuring(args, use_labels=True, also_reads=args.audit, also_writes=args.report)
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
