"""What the commands that read documents share: their sources, a cluster and a work folder."""

import codecs
import errno
import hashlib
import posixpath
import uuid
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from scalecat.api.categorizer import Categorizer
from scalecat.cli.console import ProgressBars, say
from scalecat.cli.destinations import check_side_outputs, guarded, input_paths, saved_performance_report
from scalecat.cli.local_cluster import PRELOAD, wants_local_cluster
from scalecat.cli.unused_flags import warn_of_unused_flags
from scalecat.errors import RunError, ScalecatError
from scalecat.outputs.parts import is_folder
from scalecat.outputs.tables import is_audit_sheet, labels_header
from scalecat.runtime.forkserver import start_early
from scalecat.runtime.memory import PER_BLOCK_BYTE, SCORING, encoder_bytes, local_workers, require_memory
from scalecat.runtime.preflight import check_workers
from scalecat.runtime.progress import watching
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import Source
from scalecat.sources.ingest.source import holds_label_sets
from scalecat.sources.records import ReadOptions, column_key
from scalecat.sources.spreadsheet import AUDIT_SHEET
from scalecat.store.claims import claimed
from scalecat.store.files import absolute, head, remove, write_whole
from scalecat.store.versions import open_root

if TYPE_CHECKING:
    from distributed import Client


def _output(args: Namespace) -> str | None:
    return None if getattr(args, "output", "-") == "-" else args.output


def _is_multi_label(args: Namespace) -> bool:
    """A model knows whether it is. Without one, the flag says so, or an ingested corpus among the sources."""
    if "model" not in args:
        return args.multi_label or any(map(holds_label_sets, args.sources))
    multi_label = bool(open_root(args.model, "model")["summary"].get("multi_label"))
    if args.multi_label and not multi_label:
        raise ScalecatError(f"{args.model} gives one label per document. Train it again with --multi-label.")
    return multi_label


def _audit_sheets(args: Namespace, options: ReadOptions) -> list[str]:
    """Audit sheets and labels files among the sources, if the flags name the columns of other files beside them."""
    named = {name for name in (*options.text_column, options.label_column, options.id_column) if name} - {*AUDIT_SHEET}
    if not named:
        return []

    def has_only_notes(path: str) -> bool:
        """Besides id, text and label."""
        found = set(map(column_key, labels_header(path)))
        return bool(found) and found.isdisjoint(column_key(part) for name in named for part in (name, *name.split(".")))

    sheets = [path for path in args.sources if is_audit_sheet(path) or has_only_notes(path)]
    return sheets if len(sheets) < len(args.sources) or getattr(args, "unlabeled", []) else []


def _as_written(path: str, options: ReadOptions) -> ReadOptions:
    """A labels file is CSV in UTF-8, whatever the flags say of the pile."""
    if (options.format or options.encoding) and labels_header(path) and head(path).startswith(codecs.BOM_UTF8):
        return replace(options, format=None, encoding=None)
    return options


def list_sources(args: Namespace, use_labels: bool = True) -> list[Source]:
    args.multi_label = _is_multi_label(args)
    given = {field.name: getattr(args, field.name) for field in fields(ReadOptions)}
    output = (_output(args) or "scalecat").rstrip("/")
    given["skip_bad"] = f"{output}.bad.jsonl" if args.skip_bad else None
    options = ReadOptions(**{name: value for name, value in given.items() if value is not None})
    unlabeled = [Source(path, options, use_labels=False) for path in getattr(args, "unlabeled", [])]
    sheets = _audit_sheets(args, options)
    plain = replace(options, text_column=(), label_column=None, id_column=None)
    sources = [Source(p, _as_written(p, plain if p in sheets else options), use_labels) for p in args.sources]
    for source in sources:
        source.offers_unlabeled = "unlabeled" in args
    return [*sources, *unlabeled]


def _workspace(args: Namespace, output: str | None) -> Workspace:
    """Named after the output, so that a rerun finds it; and by default beside it, where workers can write."""
    if output is None:
        return Workspace(args.work_dir)
    folder, name = posixpath.split(absolute(output))
    if args.work_dir:
        return Workspace(args.work_dir, f"{name}-{hashlib.sha256(absolute(output).encode()).hexdigest()[:8]}")
    return Workspace(folder, f".{name}")


@contextmanager
def _marked(folder: str) -> Iterator[str]:
    """A file in `folder` for as long as this lasts. A worker that finds it shares the folder."""
    url = f"{absolute(folder)}/.scalecat-{uuid.uuid4().hex[:12]}"
    with write_whole(url) as file:
        file.write(b"scalecat is checking that its workers see this folder.")
    try:
        yield url
    finally:
        remove(url)


def _check_cluster(client: "Client", args: Namespace, urls: Sequence[str]) -> None:
    if getattr(args, "cache", None):
        with _marked(args.cache) as mark:
            check_workers(client, [*urls, mark])
    else:
        check_workers(client, urls)


@contextmanager
def _shown(client: "Client", args: Namespace) -> Iterator[None]:
    from scalecat.report.dashboard import Publisher

    publisher, status = Publisher(client, args.command), "stopped"
    say(f"Dashboard: {publisher.address}")
    try:
        with watching(publisher), ExitStack() as report:
            if args.performance_report:
                report.enter_context(saved_performance_report(args.performance_report))
            yield
        status = "finished"
    except Exception:
        status = "failed"
        raise
    finally:
        publisher.send(status=status)


@contextmanager
def session(
    args: Namespace, sources: Sequence[Source] = (), shared: Sequence[str] = (), per_task: int = 0, per_worker: int = 0
) -> Iterator[Workspace]:
    """Workers must see the `shared` paths too, and a task needs `per_task` bytes besides its block."""
    check_side_outputs(args, sources)
    warn_of_unused_flags(args, sources)
    output = _output(args)
    block = max((min(source.size, source.options.block_bytes) for source in sources), default=0)
    task_bytes = PER_BLOCK_BYTE * block + per_task
    plan = (f"`{args.command}`", task_bytes)
    if args.memory_limit and not args.scheduler:  # a worker with too little would not even start
        require_memory(*plan, limits=[(args.memory_limit, 1)], per_worker=per_worker)
    # The cluster stops first, so that no task is still writing when the work folder is removed.
    with ExitStack() as stack:
        claim = stack.enter_context(claimed(output)) if output else None
        work = stack.enter_context(guarded(_workspace(args, output), input_paths(args, sources)))
        if args.scheduler or wants_local_cluster(args, sum(source.size for source in sources)):
            if not args.scheduler:
                start_early(PRELOAD)
            from scalecat.runtime.cluster import connect  # a run on threads does without distributed

            workers, memory_limit = local_workers(args.workers, args.memory_limit, task_bytes, per_worker)
            client = stack.enter_context(connect(args.scheduler, workers, memory_limit))
            if args.scheduler:
                read = [url for source in sources for url in source.landmarks()]
                written = [f"{work.url}/zarr.json"]
                if claim and (args.command == "ingest" or (args.command == "predict" and is_folder(args.output))):
                    written.append(claim)
                _check_cluster(client, args, [*read, *shared, *written])
            require_memory(*plan, per_worker=per_worker)
            stack.enter_context(_shown(client, args))
        stack.enter_context(watching(stack.enter_context(closing(ProgressBars()))))
        try:
            yield work
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise RunError(
                f"There is no space left for {work.url} or the output ({error.strerror}). "
                "Free some, or move the scratch data with --work-dir and delete that folder"
            ) from None


def model_session(args: Namespace, model: Categorizer, sources: Sequence[Source]) -> AbstractContextManager[Workspace]:
    """Most models travel with the tasks. Workers read kNN's references and a kernel's rows themselves."""
    shelved = model.method == "knn" or model.reduce == "kernel-pca"
    cascade = getattr(model.learner_, "cascade_", None)
    per_worker = encoder_bytes(cascade["encoder"].graph.nbytes) if cascade else SCORING
    return session(args, sources, [f"{absolute(args.model)}/zarr.json"] if shelved else [], per_worker=per_worker)
