"""Jobs from files to files, which the commands and the labelling page both run.

A `Session` is what they open around a method of the model: listed sources, a cluster, a work folder and output guards.
"""

import hashlib
import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from dask.base import tokenize
from sklearn.base import clone

from scalecat import __version__
from scalecat.api.categorizer import Categorizer
from scalecat.api.inputs import Inputs, Opened, as_list, flags_in, name_of, to_remember
from scalecat.api.predicting import encoders_of, predictions_of, predicts_with_encoder, scoring_of
from scalecat.api.running import PRELOAD, Running, is_heavy_training
from scalecat.api.settings import read_options_of
from scalecat.errors import ScalecatError, is_bad_input, remembered_warnings, unwarned, warn
from scalecat.features.fitting import writing_to
from scalecat.labels.reading import read_for_training, read_pile
from scalecat.labels.sheet import as_on_page
from scalecat.linalg.eigen import block_width
from scalecat.outputs.parts import Outcome, PartFolder, is_folder, update_folder
from scalecat.outputs.tables import check_output, check_rows, table_kind, write_tables
from scalecat.reduce.pca import task_bytes
from scalecat.runtime.blocks import SMALL_BLOCK_BYTES
from scalecat.runtime.forkserver import start_early
from scalecat.runtime.memory import PER_BLOCK_BYTE, PHRASE_COUNTS, SCORING, encoder_bytes, local_workers, require_memory
from scalecat.runtime.progress import announce, watching
from scalecat.runtime.workspace import Workspace
from scalecat.scored.predictions import COLUMNS, RowOptions
from scalecat.sources.columns import All
from scalecat.sources.ingest import ALL, ReadOptions, Source, read_sources
from scalecat.store import overwriting
from scalecat.store.claims import claimed
from scalecat.store.declared import Summary
from scalecat.store.faults import needing_space
from scalecat.store.files import absolute, head, move
from scalecat.store.overwriting import BAD_RECORDS, FileKind, added_or_changed, check_file, real_path
from scalecat.store.private import private_folder
from scalecat.store.versions import check_writable, open_root, store_parts
from scalecat.text.tfidf import Tfidf
from scalecat.text.tokenizer import load_stop_words

if TYPE_CHECKING:
    from distributed import Client

# An encoder takes minutes to read all of a usual block. Workers share whole blocks, and progress is counted in them.
ENCODED_BLOCK_BYTES = 2**15  # of a block's text that is encoded
PERFORMANCE_REPORT = FileKind("performance report", lambda path: b"<title>Dask Performance Report<" in head(path))


def model_for(path: str, running: Running) -> Categorizer:
    """The saved model, with what the flags of this run overrule."""
    model = Categorizer.load(path)
    return model.set_params(cache=running.cache, effort=running.effort or model.effort)


@dataclass
class Session:
    """One run of a job. Making it lists the sources, and `open` starts the cluster and the work folder.

    No output may replace an input or another output. Besides the passes' progress, watchers get the events
    `dashboard`, with its address, and `ended`.
    """

    command: str
    running: Running
    inputs: Inputs = Inputs()
    output: str | None = None  # The work folder is named after it. "-" is standard output.
    model_path: str | None = None  # The saved model's reading flags are used where they fit a source.
    use_labels: bool = True
    also_reads: Sequence[str] = ()
    also_writes: str | None = None
    columns: Sequence[str] | All = ()  # These own columns of the sources are stored in the same read as the texts.
    against: str | None = None  # a second saved model, to compare the first with

    def __post_init__(self) -> None:
        self.output, self.also_writes = (None if path == "-" else path for path in (self.output, self.also_writes))
        with remembered_warnings() as self._warned:
            paths = [path for path in (self.model_path, self.against) if path is not None]
            self.models = {path: model_for(path, self.running) for path in paths}
            self.sources = self._listed(self.use_labels)

    @property
    def model(self) -> Categorizer:
        assert self.model_path is not None
        return self.models[self.model_path]

    def _listed(self, use_labels: bool) -> list[Source]:
        inputs, model = self.inputs, None if self.model_path is None else self.model
        share = sum(map(_share_encoded, self.models.values()))
        if share * SMALL_BLOCK_BYTES > ENCODED_BLOCK_BYTES:
            inputs = replace(inputs, block_size=inputs.block_size or int(ENCODED_BLOCK_BYTES / share))
        return [source.with_columns(self.columns) for source in inputs.listed(self.output, model, use_labels)]

    def input_paths(self, sources: Sequence[Source] | None = None) -> Iterator[str]:
        """The files that the job reads, and the parts of the corpora and the model that it reads."""
        for source in self.sources if sources is None else sources:
            yield from (file.url for file in source.files)
            if source.stored is not None:
                yield from store_parts(source.path)
        for path in self.models:
            yield from store_parts(path)
        yield from self.also_reads

    @contextmanager
    def open(self, per_task: int = 0, per_worker: int = 0, is_heavy: bool = False) -> Iterator[Workspace]:
        """A task needs `per_task` bytes besides its block, and a worker `per_worker` besides a saved model's."""
        running, sources = self.running, self.sources
        self._check_side_outputs()
        self._warn_of_unused_flags()
        block = max((min(source.size, source.options.block_bytes) for source in sources), default=0)
        for model in self.models.values():
            graphs = sum(encoder.graph.nbytes for encoder in encoders_of(model))
            per_worker += encoder_bytes(graphs) if graphs else SCORING
            is_heavy = is_heavy or _share_encoded(model) > 0
        task_bytes = PER_BLOCK_BYTE * block + per_task
        if running.memory_limit and not running.scheduler:  # a worker with too little would not even start
            require_memory(f"`{self.command}`", task_bytes, limits=[(running.memory_limit, 1)], per_worker=per_worker)
        # The cluster stops first, so that no task is still writing when the work folder is removed.
        with ExitStack() as stack:
            stack.callback(announce, ended=self.command)
            claim = stack.enter_context(claimed(self.output)) if self.output else None
            if self.also_writes:  # A place that cannot be written is refused now, and not at the end.
                stack.enter_context(claimed(self.also_writes))
            work = stack.enter_context(_guarded(self._workspace(), self.input_paths()))
            size = sum(source.size for source in sources)
            if running.scheduler or running.wants_local_cluster(self.command, size, is_heavy):
                processes = running.wants_processes() or any(source.is_parsed_in_python for source in sources)
                if processes and not running.scheduler:
                    start_early(PRELOAD)
                from scalecat.runtime.cluster import connect  # a run on threads does without distributed

                workers, memory_limit = local_workers(running.workers, running.memory_limit, task_bytes, per_worker)
                client = stack.enter_context(connect(running.scheduler, workers, memory_limit, processes))
                if running.scheduler:
                    self._check_cluster(client, work, claim)
                require_memory(f"`{self.command}`", task_bytes, per_worker=per_worker)
                stack.enter_context(self._published(client))
            remedy = "or move the scratch data with --work-dir and delete that folder"
            with needing_space(f"{work.url} or the output", remedy):
                yield work

    @contextmanager
    def opened(self, is_heavy: bool = False) -> Iterator[Opened]:
        """`open` and read the documents, as the `X` of a model's methods that measure.

        Among several sources a file of labels is known by its labels, so those are read wherever they can be.
        """
        with remembered_warnings() as warned, self.open(is_heavy=is_heavy) as work:
            if len(self.sources) > 1 and not self.use_labels:
                paths = [*self.inputs.sources, *self.inputs.unlabeled]
                labelled = map(partial(_with_labels, work), self._listed(use_labels=True), paths)
                self.sources = [source or plain for source, plain in zip(labelled, self.sources)]
            corpus = read_pile(self.sources, work)
            yield Opened(corpus, self.sources, name_of(self.model_path), [*self._warned, *warned])

    def _workspace(self) -> Workspace:
        """Named after the output, so that a rerun finds it; and by default beside it, where workers can write."""
        if self.output is None:
            return Workspace(self.running.work_dir)
        output = absolute(self.output)
        folder, name = posixpath.split(output)
        if self.running.work_dir:
            return Workspace(self.running.work_dir, f"{name}-{hashlib.sha256(output.encode()).hexdigest()[:8]}")
        return Workspace(folder, f".{name}")

    def _check_side_outputs(self) -> None:
        """The files that flags ask for, which a job writes besides its own output."""
        bad_records = self.sources[0].options.skip_bad if self.sources else None
        report = self.running.performance_report
        for first, second in combinations(filter(None, [self.output, self.also_writes, bad_records, report]), 2):
            if real_path(first) == real_path(second):
                raise ScalecatError(f"{second} is named for two outputs. Give each a path of its own.")
        if bad_records:
            check_file(bad_records, BAD_RECORDS, self.input_paths())
        if report:
            check_file(report, PERFORMANCE_REPORT, self.input_paths())

    def _warn_of_unused_flags(self) -> None:
        if self.running.scheduler:
            named = [name for name in ("workers", "memory_limit") if getattr(self.running, name)]
            warn_ignored(named, "with --scheduler, whose workers are already running")
        if self.sources and all(source.stored is not None for source in self.sources):
            names = ("text_column", "label_column", "label_separator", "id_column", "format", "encoding", "block_size")
            warn_ignored([name for name in names if getattr(self.inputs, name)], "to a corpus that is already ingested")

    def _check_cluster(self, client: "Client", work: Workspace, claim: str | None) -> None:
        from scalecat.runtime.cluster import check_workers

        urls = [*(url for source in self.sources for url in source.landmarks()), f"{work.url}/zarr.json"]
        # Most models travel with the tasks. Workers read kNN's references and a kernel's rows themselves.
        for path, model in self.models.items():
            if model.method == "knn" or model.reduce == "kernel-pca":
                urls.append(f"{absolute(path)}/zarr.json")
        if claim and (self.command == "ingest" or (self.command == "predict" and is_folder(str(self.output)))):
            urls.append(claim)  # the workers write this output themselves
        with ExitStack() as stack:
            if cache := self.running.cache:  # A worker that finds the claim's file shares the folder.
                with writing_to(cache):
                    urls.append(stack.enter_context(claimed(f"{absolute(cache)}/scalecat-{uuid.uuid4().hex[:12]}")))
            check_workers(client, urls)

    @contextmanager
    def _published(self, client: "Client") -> Iterator[None]:
        from scalecat.report.dashboard import Publisher

        publisher, status = Publisher(client, self.command), "stopped"
        announce(dashboard=publisher.address)
        try:
            with watching(publisher), ExitStack() as report:
                if self.running.performance_report:
                    report.enter_context(_saved_performance_report(self.running.performance_report))
                yield
            status = "finished"
        except Exception:
            status = "failed"
            raise
        finally:
            publisher.send(status=status)


def _share_encoded(model: Categorizer) -> float:
    """How much of a corpus like its own the model's encoders read."""
    if not predicts_with_encoder(model):
        return 0.0
    return 1.0 if model.effort == "best" else model.learner_.summary()["embeddings"]["share_encoded"]


def warn_ignored(names: Iterable[str], where: str) -> None:
    """Name the flags that cannot take effect. `settings.py` does this for the methods' flags."""
    for name in names:
        warn(f"--{name.replace('_', '-')} does not apply {where}, and is ignored.")


def _with_labels(work: Workspace, source: Source, path: str) -> Source | None:
    """The source, if its labels can be read. The work folder keeps what was read, so a trial costs little."""
    # As sets, a list of labels does not make its record a bad one.
    as_sets = Source(path, replace(source.options, multi_label=True), source.use_labels, source.columns, source.folder)
    for trial in [as_sets] if source.options.skip_bad else [source, as_sets]:
        try:
            with unwarned():
                if not any(bad.problem.startswith("the label") for bad in read_sources([trial], work).bad):
                    return trial
        except ScalecatError as error:
            if not is_bad_input(error):
                raise
    return None


@contextmanager
def _saved_performance_report(path: str) -> Iterator[None]:
    """Dask would write over whatever is at `path`, so it is given a temporary file."""
    from distributed import performance_report

    with private_folder() as folder:
        draft = Path(folder, Path(path).name)  # Dask compresses by the suffix
        try:
            with performance_report(str(draft)):
                yield
        finally:
            if draft.exists():  # a run that failed has a report too
                with overwriting.write_file(path, PERFORMANCE_REPORT) as file:
                    file.write(draft.read_bytes())


@contextmanager
def _guarded(work: Workspace, inputs: Iterable[str]) -> Iterator[Workspace]:
    """Open a work folder, and see to it that only scratch data is deleted with it."""
    with work:
        keep, work.keep = work.keep, True  # a refusal must not clear the folder
        # An interrupted run leaves its folder, and somebody may have put a file there since.
        if added_or_changed(work.url):
            overwriting.check_not_input(work.url, inputs)
            overwriting.check_folder(work.url)
        try:
            yield work
        finally:
            _rescue(work.url)
            work.keep = keep


def _rescue(url: str) -> None:
    """Move out what somebody put in the work folder during the run, when it is too late to refuse."""
    if not overwriting.is_forced() and (names := added_or_changed(url)):
        aside = overwriting.unused_name(url.removesuffix(".work") + "-work")
        for name in names:
            move(f"{url}/{name}", f"{aside}/{name}")
        warn(f"{url} is only for scratch data, so {names[0]} and any other files of yours were moved to {aside}.")


def files_of(settings: Categorizer) -> list[str]:
    """The files that the settings name, which no output may replace."""
    named = [settings.classes, None if settings.stop_words == "english" else settings.stop_words]
    files = [os.fspath(path) for path in named if isinstance(path, str | os.PathLike)]
    for source in (Source(path, ReadOptions()) for path in as_list(settings.weak_labels)):
        files += [file.url for file in source.files] if source.stored is None else store_parts(source.path)
    return files


def train(inputs: Inputs, settings: Categorizer, output: str, running: Running) -> Summary:
    """The model's summary. Under "pile" it lists the sources that hold the pool."""
    load_stop_words(settings.stop_words)
    session = Session("train", running, inputs, output, also_reads=files_of(settings))
    check_writable(output, "model", session.input_paths())
    model = clone(settings).set_params(multi_label=inputs.is_multi_label(), cache=running.cache)
    model.reading = flags_in(inputs) or None
    size = sum(source.size for source in session.sources)
    terms = min(Tfidf().max_terms or 0, size // 20)
    reduces = (model.reduce or model.method) not in ("linear", "df", "none")
    per_task = task_bytes(terms, block_width(min(model.dims, 1000))) if reduces else 0
    if model.ngrams > 1:
        per_task = max(per_task, min(PHRASE_COUNTS, 10 * size))
    is_heavy = is_heavy_training(model.method, model.embeddings, model.reduce)
    with session.open(per_task=per_task, per_worker=0 if reduces else SCORING, is_heavy=is_heavy) as work:
        corpus = read_for_training(session.sources, work)
        model.classes = as_on_page(model.classes, model.rename, inputs.sources, work)
        model.fit(corpus).summary_.update(to_remember(read_options_of(model), [*inputs.sources, *inputs.unlabeled]))
        model.save(output)
        for suspect in model.summary_.get("mislabelled", ()):
            suspect["text"] = " ".join(corpus.text_at(suspect["row"])[:500].split())[:70]
        work.clear_on_workers()
    with_pool = [path for path, part in zip(inputs.sources, corpus.by_source()) if part.classes.total() < len(part)]
    pool = list(inputs.unlabeled or with_pool or inputs.sources)
    return {"model": output, **model.summary_, "pile": pool, "tokens_per_second": model.tokens_per_second_}


def predict(
    model_path: str, inputs: Inputs, output: str, running: Running, rows: RowOptions, as_json: bool = False
) -> Summary:
    """Write the table of `classify` a block at a time. With `as_json`, standard output gets JSON Lines and not CSV."""
    columns = ALL if rows.keep_columns else ()
    session = Session("predict", running, inputs, output, model_path, rows.keep_labels, columns=columns)
    folder = PartFolder(output, table_kind(COLUMNS)) if is_folder(output) else None
    if folder:
        folder.check(session.input_paths())
        data = open_root(model_path, "model")["data"]  # Its state has the checksums of the model's arrays.
        state = overwriting.content_hash(f"{data}/zarr.json"), overwriting.read_receipt(data)
        model_key = tokenize(__version__, *state, session.model.effort)
    else:
        check_output(output, COLUMNS, session.input_paths())
    predictions = predictions_of(session.model, rows)
    with session.open() as work:
        score = partial(scoring_of, session.model, predictions, work=work)
        if folder:
            outcome = update_folder(folder, session.sources, model_key, rows, score, work)
        else:
            scoring = score(session.sources)
            if output.lower().endswith(".xlsx") and rows.only is None:
                check_rows(output, len(scoring))
            written = write_tables(output, scoring.tables(), as_json, table_kind(COLUMNS))
            files = sum(len(part.files) for part in scoring.corpus.by_source())
            outcome = Outcome(written, files_scored=files, files_kept=0, unfamiliar=scoring.unfamiliar)
        work.clear_on_workers()
    return {"output": output, **outcome._asdict()}
