"""A flag that cannot take effect is named in a warning. `categorizer/settings.py` does this for the methods' flags."""

from argparse import Namespace
from collections.abc import Iterable, Sequence

from scalecat.cli.arguments import parser
from scalecat.errors import warn
from scalecat.sources.ingest import Source


def _warn_ignored(names: Iterable[str], where: str) -> None:
    for name in names:
        warn(f"--{name.replace('_', '-')} does not apply {where}, and is ignored.")


def warn_of_unused_flags(args: Namespace, sources: Sequence[Source]) -> None:
    if args.scheduler:
        given = [name for name in ("workers", "memory_limit") if getattr(args, name)]
        _warn_ignored(given, "with --scheduler, whose workers are already running")
    if sources and all(source.stored is not None for source in sources):
        names = ("text_column", "label_column", "label_separator", "id_column", "format", "encoding", "block_size")
        _warn_ignored([name for name in names if getattr(args, name)], "to a corpus that is already ingested")
    if args.command == "reproduce":
        defaults = parser().parse_args(["reproduce", args.experiment, "PATH"])
        others = ("seeds",) if args.experiment == "reuters" else ("dims", "stop_words")
        given = [name for name in others if getattr(args, name) != getattr(defaults, name)]
        _warn_ignored(given, f"to {args.experiment}")
