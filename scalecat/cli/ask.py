"""The command that has a language model label documents."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from scalecat.api.asking import ask
from scalecat.api.batch import files_of
from scalecat.api.session import Session
from scalecat.cli.arguments import inputs_of, running_of, settings_of
from scalecat.cli.console import Result
from scalecat.labels.reading import read_pile
from scalecat.llm.client import Client
from scalecat.store.overwriting import check_not_input
from scalecat.text.shell import shell_words


def run(args: Namespace) -> Result:
    client = None if args.dry_run else Client(args.llm, args.llm_url)
    inputs = inputs_of(args)
    model = settings_of(args).set_params(multi_label=inputs.is_multi_label())
    session = Session("ask", running_of(args), inputs, args.output if client else None, also_reads=files_of(model))
    if args.output:
        check_not_input(args.output, session.input_paths())
    with session.open() as work:
        asked = ask(model, read_pile(session.sources, work), None, args.n, client, args.llm, args.output, work)
    return {"output": args.output, "llm": args.llm, "dry_run": args.dry_run, **asdict(asked)}


def describe(result: Result) -> Iterator[str]:
    asked, output = result["asked"], result["output"]
    if result["dry_run"]:
        yield from result["prompt"].split("\n")
        yield f"\nNothing was sent. A run would make {asked:,} requests, of about {result['tokens']:,} tokens in all."
        return
    yield f"Asked {result['llm']} about {asked:,} documents. {output} holds {result['answers']:,} answers."
    for problem, count in result["unusable"].items():
        yield f"  {count:,} count as no label: {problem}"
    yield f"Next, train on the same sources and classes with --weak-labels {shell_words([output])}"
