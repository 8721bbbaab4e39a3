"""The commands that take labels to a model, predictions and a report. Finishing runs the very ones that it shows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scalecat.api.categorizer import Categorizer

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
                words += [f"{flag}={item}"] if item.startswith("-") else [flag, item]
    return words


@dataclass(frozen=True)
class Commands:
    """Each command is the words after `scalecat`. The outputs lie beside the labels file, and are named after it.

    `reading` and `running` are the flags of those groups by their names in Python, such as `text_column`.
    """

    sources: Sequence[str]
    labels_file: str
    settings: Categorizer
    reading: Mapping[str, object]
    running: Mapping[str, object]
    unlabeled: Sequence[str] = ()
    output: str | None = None  # the model's folder

    def _beside(self, ending: str) -> str:
        return f"{os.path.splitext(self.labels_file)[0]}.{ending}"

    @property
    def pile(self) -> Sequence[str]:
        """What is predicted, reported on and audited."""
        return self.unlabeled or self.sources

    @property
    def model(self) -> str:
        return self.output or self._beside("model")

    @property
    def predictions(self) -> str:
        return self._beside("predictions.csv")

    @property
    def report(self) -> str:
        return self._beside("report.html")

    @property
    def audit_model(self) -> str:
        """An audit holds only for the model that it was drawn with, so finishing must not replace that."""
        return self._beside("audit-model")

    def _shared(self, cache: bool = True) -> list[str]:
        own = {"multi_label": self.settings.multi_label, "cache": self.settings.cache if cache else None}
        return _flags({**self.reading, **own, **self.running})

    def _with_labels(self) -> list[str]:
        return [*self.sources, self.labels_file] if os.path.exists(self.labels_file) else list(self.sources)

    def train(self, model: str) -> list[str]:
        defaults, settings = Categorizer.default_settings(), self.settings.get_params(deep=False)
        methods = {
            name: value for name, value in settings.items() if name not in _NOT_FLAGS and value != defaults[name]
        }
        pool = _flags({"unlabeled": list(self.unlabeled)})
        return ["train", *self._with_labels(), *pool, "-o", model, *_flags(methods), *self._shared()]

    def finish(self) -> list[list[str]]:
        # `predict` cannot ignore one source's labels and keep another's.
        predicted = self.unlabeled or [*self._with_labels(), "--keep-labels"]
        return [
            self.train(self.model),
            ["predict", self.model, *predicted, "-o", self.predictions, *self._shared()],
            ["evaluate", self.model, *self.pile, "--report", self.report, *self._shared(cache=False)],
        ]

    def count(self, sheet: str) -> list[str]:
        return ["count", self.audit_model, *self.pile, "--audit", sheet, *self._shared()]
