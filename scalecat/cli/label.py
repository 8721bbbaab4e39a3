"""The command `label`."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from scalecat.cli.arguments import inputs_of, running_of, settings_of
from scalecat.cli.console import Result, say
from scalecat.scored.groups import GroupBy
from scalecat.web.page import run_page
from scalecat.web.results import CorpusJobs
from scalecat.web.server import open_page


def _has_display() -> bool:
    if sys.platform in ("darwin", "win32"):
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _announce(address: str, as_json: bool) -> None:
    print(json.dumps({"address": address}) if as_json else address, flush=True)
    say("Label in the browser at that address. Every answer is saved at once. Ctrl-C ends this.")
    if sys.stdout.isatty() and _has_display():
        open_page(address)


def label(args: Namespace) -> Result:
    grouping = GroupBy.of(args.by, args.period, args.date_format, args.compare)
    jobs = CorpusJobs(inputs_of(args), args.labels, settings_of(args), running_of(args), args.output, grouping)
    return run_page(jobs, args.port, partial(_announce, as_json=args.json))


def describe_label(result: Result) -> Iterator[str]:
    yield f"{result['labels_file']} holds {result['labelled']:,} labels. The same command goes on from them."
    if result["labelled"] and result["commands"]:
        yield "To train on them:"
        yield f"  {result['commands'][0]}"
