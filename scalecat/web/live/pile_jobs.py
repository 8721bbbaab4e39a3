"""The page's work on the whole pile, and the commands that do the same."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from scalecat.api.categorizer import Categorizer
from scalecat.api.inputs import Inputs
from scalecat.api.jobs.evaluate import evaluate
from scalecat.api.jobs.predict import RowOptions, predict
from scalecat.api.jobs.train import files_of, train
from scalecat.api.running import Running
from scalecat.api.session import Session
from scalecat.errors import without_tokens
from scalecat.sources.corpus import Corpus
from scalecat.text.shell import flag_words, shell_words
from scalecat.web.labels_file import beside

_NOT_FLAGS = ("classifier", "reading", "work_dir", "cache", "multi_label")


def _flags(settings: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            pairs = [f"{key}={item}" for key, item in value.items()]
            value = pairs if name == "rename" else ",".join(pairs)
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for item in map(str, value if isinstance(value, list | tuple) else [value]):
                words += flag_words(flag, item)
    return words


def _command(first: Sequence[str], inputs: Inputs, own: Sequence[str], running: Running) -> str:
    """`first` comes before the sources, and `own` after them."""
    reading = {name: value for name, value in asdict(inputs).items() if name != "sources"}
    words = [*first, *inputs.sources, *own, *_flags(reading), *_flags(asdict(running))]
    return shell_words(["scalecat", *map(without_tokens, words)])


@dataclass(frozen=True)
class PileJobs:
    """The outputs lie beside the labels file, and are named after it."""

    inputs: Inputs
    labels_file: str
    settings: Categorizer
    running: Running
    output: str | None = None  # the model's folder

    @property
    def pile(self) -> Inputs:
        """What is predicted, reported on and audited."""
        return replace(self.inputs, sources=self.inputs.unlabeled or self.inputs.sources, unlabeled=())

    @property
    def model(self) -> str:
        return self.output or beside(self.labels_file, "model")

    @property
    def predictions(self) -> str:
        return beside(self.labels_file, "predictions.csv")

    @property
    def report(self) -> str:
        return beside(self.labels_file, "report.html")

    @property
    def audit_model(self) -> str:
        """An audit holds only for the model that it was drawn with, so finishing must not replace that."""
        return beside(self.labels_file, "audit-model")

    def session(self, inputs: Inputs, use_labels: bool = True) -> Session:
        """For the page's own reading."""
        output = beside(self.labels_file, "pile")
        return Session("label", self.running, inputs, output, use_labels=use_labels, also_reads=files_of(self.settings))

    @contextmanager
    def reading_pile(self) -> Iterator[Corpus]:
        """The pile as `count` reads it. The cluster and the work folder last only as long as this."""
        session = self.session(self.pile, use_labels=False)
        with session.open() as work:
            yield session.read_documents(work)

    def _with_labels(self) -> Inputs:
        if not os.path.exists(self.labels_file):
            return self.inputs
        return replace(self.inputs, sources=[*self.inputs.sources, self.labels_file])

    def _predicted(self) -> tuple[Inputs, RowOptions]:
        """`predict` cannot ignore one source's labels and keep another's."""
        return (
            (self.pile, RowOptions()) if self.inputs.unlabeled else (self._with_labels(), RowOptions(keep_labels=True))
        )

    def train(self, model: str) -> None:
        train(self._with_labels(), self.settings, model, self.running)

    def finish(self) -> None:
        self.train(self.model)
        predicted, rows = self._predicted()
        predict(self.model, predicted, self.predictions, self.running, rows)
        evaluate(self.model, self.pile, replace(self.running, cache=None), self.report)

    def finish_commands(self) -> list[str]:
        defaults, settings = Categorizer.default_settings(), self.settings.get_params(deep=False)
        methods = {
            name: value for name, value in settings.items() if name not in _NOT_FLAGS and value != defaults[name]
        }
        predicted, rows = self._predicted()
        kept = _flags({"keep_labels": rows.keep_labels})
        return [
            _command(["train"], self._with_labels(), ["-o", self.model, *_flags(methods)], self.running),
            _command(["predict", self.model], predicted, [*kept, "-o", self.predictions], self.running),
            _command(["evaluate", self.model], self.pile, ["--report", self.report], replace(self.running, cache=None)),
        ]

    def count_command(self, sheet: str) -> str:
        return _command(["count", self.audit_model], self.pile, ["--audit", sheet], self.running)
