"""The command that finds a corpus's themes, and drafts a table of classes from them."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from scalecat.api.command_lines import command_line, group_flags
from scalecat.api.measuring import Opened
from scalecat.api.running import Running
from scalecat.api.session import Session
from scalecat.cli.arguments import inputs_of, running_of, settings_of
from scalecat.cli.console import Result
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.report.tables import percent, table
from scalecat.scored.groups import GroupBy
from scalecat.scored.themes import size_in_words
from scalecat.store.declared import Summary

DRAFT = ("label", "description")
SHOWN_EXAMPLES = 2  # of each theme
SHOWN_GROUPS = 6  # the last ones
LINE = 100  # characters of an example


def run(args: Namespace) -> Result:
    group_by = GroupBy.of(args.by, args.period, args.date_format, args.compare)
    running, inputs = running_of(args), inputs_of(args)
    session = Session("themes", running, inputs, use_labels=False, also_writes=[args.output], columns=group_by.columns)
    if args.output:
        check_output(args.output, DRAFT, session.input_paths())
    with session.open(is_heavy=args.embeddings != "none") as work:
        corpus = session.read_documents(work)
        opened = Opened(corpus, session.sources)
        themes = settings_of(args).themes(opened, args.n, group_by, llm=args.llm, llm_url=args.llm_url)
    if args.output:
        draft = pa.table([[theme[key] for theme in themes] for key in ("name", "description")], DRAFT)
        write_tables(args.output, [draft], args.json, table_kind(DRAFT))
    result = {**themes.about, "themes": list(themes), "output": args.output}
    return result | {"next": _next_commands(args, result, replace(group_by, compare=result["compared"]))}


def _next_commands(args: Namespace, result: Result, group_by: GroupBy) -> list[str]:
    """From the draft to a model, and on to an audit of the theme whose rise is surest."""
    inputs = inputs_of(args)
    inputs = replace(inputs, sources=["SOURCE" if path.endswith("/stdin") else path for path in inputs.sources])
    flags = ["--classes", args.output or "classes.csv", "-o", "model"]
    if args.embeddings != "auto":
        flags += ["--embeddings", args.embeddings]
    commands = [command_line(["train"], inputs, flags, Running())]
    if risen := [theme for theme in result["themes"] if theme.get("change", {}).get("verdict") == "rose"]:
        name = min(risen, key=lambda theme: theme["change"]["p_value"])["name"]
        flags = ["--audit", *group_flags(group_by), "--for", name, "-o", "audit.csv"]
        commands.append(command_line(["suggest", "model"], inputs, flags, Running()))
    return commands


def describe_theme(theme: Summary) -> Iterator[str]:
    yield f"  {theme['name']}: {size_in_words(theme)} documents, {percent(theme['share'])}"
    if theme["terms"]:
        yield f"      phrases: {', '.join(theme['terms'])}"
    for example in theme["examples"][:SHOWN_EXAMPLES]:
        yield "      > " + " ".join(example["text"].split())[:LINE]


def _describe_changes(result: Result) -> Iterator[str]:
    shifts = {theme["name"]: theme["change"] for theme in result["themes"]}
    shifts |= {f'the phrase "{shift["phrase"]}"': shift for shift in result["rising_phrases"]}
    rows = [
        [name, percent(shift["before"]), percent(shift["after"]), shift["verdict"]] for name, shift in shifts.items()
    ]
    yield from table(["theme", *result["compared"], "change"], rows)
    yield "A rise or fall is beyond chance, with an allowance for all that were tested. It is a lead for an audit."


def describe(result: Result) -> Iterator[str]:
    themes = result["themes"]
    yield f"Themes of {result['covered']:,} documents, the largest first:"
    for theme in themes:
        yield from describe_theme(theme)
    yield ""
    if result["compared"]:
        yield from _describe_changes(result)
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
