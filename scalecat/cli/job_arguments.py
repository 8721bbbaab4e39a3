"""Parsed flags as the arguments of the jobs in `api/jobs/`. The heavy imports wait until a job runs."""

import os
from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING

from scalecat.api.running import FEW_BYTES, Running, is_heavy_training

if TYPE_CHECKING:
    from scalecat.api.categorizer import Categorizer
    from scalecat.api.inputs import Inputs


def running_of(args: Namespace) -> Running:
    given = {field.name: getattr(args, field.name) for field in fields(Running) if field.name in args}
    if "model" not in args:  # there is no saved model to overrule, and the effort is a setting of the new one
        given.pop("effort", None)
    return Running(**given)


def inputs_of(args: Namespace) -> "Inputs":
    from scalecat.api.inputs import Inputs

    return Inputs(**{field.name: getattr(args, field.name) for field in fields(Inputs) if field.name in args})


def settings_of(args: Namespace) -> "Categorizer":
    from scalecat.api.categorizer import Categorizer

    names = [name for name in Categorizer.default_settings() if name in args and name != "work_dir"]
    return Categorizer(**{name: getattr(args, name) for name in names})


def expects_processes(args: Namespace) -> bool:
    """A guess before the sources are listed, so that the workers' imports can overlap this process's own."""
    if "scheduler" not in args:
        return False
    paths = [*getattr(args, "sources", ()), *getattr(args, "unlabeled", ())]
    files = [path for path in paths if os.path.isfile(path)]
    size = sum(map(os.path.getsize, files))
    if args.command in ("train", "ingest") and len(files) < len(paths):  # a folder or a URL is probably large
        size = FEW_BYTES + 1
    is_heavy = args.command == "train" and is_heavy_training(args.method, args.embeddings, args.reduce)
    running = running_of(args)
    return running.wants_local_cluster(args.command, size, is_heavy) and running.wants_processes()
