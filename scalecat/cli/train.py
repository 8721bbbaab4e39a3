from argparse import Namespace
from collections.abc import Iterator

from scalecat.api.jobs.train import train
from scalecat.cli.console import Result
from scalecat.cli.job_arguments import inputs_of, running_of, settings_of
from scalecat.cli.model_summary import describe_model, next_commands
from scalecat.errors import without_tokens
from scalecat.text.shell import flag_words


def describe(result: Result) -> Iterator[str]:
    yield from describe_model(result, result["verbose"])
    yield ""
    yield from next_commands(result["model"], result["pile"])


def _pile(args: Namespace, sources: list[str]) -> list[str]:
    """The words that name the pool in a later command. A URL may hold a token, and standard input is gone."""
    paths = [
        "SOURCE" if "?" in path or without_tokens(path) != path or path.endswith("/stdin") else path for path in sources
    ]
    flags = [word for column in args.text_column for word in flag_words("--text-column", column)]
    for name in ("id_column", "format", "encoding"):
        if value := getattr(args, name):
            flags += flag_words(f"--{name.replace('_', '-')}", value)
    return [*paths, *flags]


def run(args: Namespace) -> Result:
    result = train(inputs_of(args), settings_of(args), args.output, running_of(args))
    return {**result, "pile": _pile(args, result["pile"]), "verbose": args.verbose}
