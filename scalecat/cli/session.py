"""What the commands that read documents share: their sources, a cluster and a work folder."""

import hashlib
import posixpath
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields

from scalecat.cli.console import ProgressBars, say
from scalecat.runtime.cluster import connect
from scalecat.runtime.progress import watching
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions
from scalecat.store.files import absolute


def list_sources(args: Namespace, use_labels: bool = True) -> list[Source]:
    given = {field.name: getattr(args, field.name) for field in fields(ReadOptions)}
    given["skip_bad"] = (
        f"{(getattr(args, 'output', None) or 'scalecat').rstrip('/')}.bad.jsonl" if args.skip_bad else None
    )
    options = ReadOptions(**{name: value for name, value in given.items() if value is not None})
    unlabeled = [Source(path, options, use_labels=False) for path in getattr(args, "unlabeled", [])]
    return [*(Source(path, options, use_labels) for path in args.sources), *unlabeled]


def input_files(sources: Sequence[Source]) -> Iterator[str]:
    return (file.url for source in sources for file in source.files)


def _workspace(args: Namespace) -> Workspace:
    """Named after the output, so that a rerun finds it; and by default beside it, where workers can write."""
    if not getattr(args, "output", None):
        return Workspace(args.work_dir)
    output = absolute(args.output)
    folder, name = posixpath.split(output)
    if args.work_dir:
        return Workspace(args.work_dir, f"{name}-{hashlib.sha256(output.encode()).hexdigest()[:8]}")
    return Workspace(folder, f".{name}")


@contextmanager
def session(args: Namespace) -> Iterator[Workspace]:
    # The cluster stops first, so that no task is still writing when the work folder is removed.
    with (
        _workspace(args) as work,
        connect(args.scheduler, args.workers, args.memory_limit) as client,
        closing(ProgressBars()) as bars,
        watching(bars),
    ):
        say(f"Dashboard: {client.dashboard_link}")
        yield work
