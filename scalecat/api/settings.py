"""What a categoriser is made of: its settings, the stages that those name, and what a fit leaves behind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from scalecat.errors import ScalecatError, warn
from scalecat.labels.classes import Classes
from scalecat.labels.sheet import ClassNames
from scalecat.labels.targets import Label, ScoredOnLabels
from scalecat.learn.base import Learner
from scalecat.learn.knn import CosineKNN
from scalecat.learn.linear import LabelsOnly
from scalecat.learn.sequel import MultiLabelSequel, Sequel
from scalecat.learn.sequel.mixing import Shares
from scalecat.learn.sequel_paper import PaperSequel
from scalecat.reduce.base import Reducer
from scalecat.reduce.document_frequency import DocumentFrequency
from scalecat.reduce.kernel_pca import KernelPCA
from scalecat.reduce.local_pca import LocalPCA
from scalecat.reduce.pca import RandomizedPCA
from scalecat.scored.pile import Level
from scalecat.sources.corpus import Corpus
from scalecat.sources.label_sets import NO_LABEL
from scalecat.sources.records import ReadOptions
from scalecat.store.declared import Storable, Summary
from scalecat.store.files import PathLike
from scalecat.store.state import load_model
from scalecat.text.documents import Documents
from scalecat.text.tfidf import Tfidf
from scalecat.text.unfamiliar import TextSample, warn_if_unfamiliar

T = TypeVar("T")
PCA_SAMPLE = 60_000  # documents that the basis of a larger corpus is sought among
# What `X` may be: texts, or a source. Dask's and Polars' frames pass too, and are not named so as not to import them.
Data: TypeAlias = Documents | PathLike | pd.DataFrame | pd.Series | pa.Table | Corpus


@dataclass(eq=False, repr=False)
class Settings:
    """The arguments of a `Categorizer`. As scikit-learn asks, the constructor only stores them."""

    method: str = "sequel"
    reduce: str | None = None
    dims: int = 100
    seed: int = 0
    classifier: BaseEstimator | None = None
    class_shares: Shares | None = None
    stop_words: PathLike | Iterable[str] | None = None
    stem: bool = False
    ngrams: int = 1
    kernel: str = "rbf"
    kernel_solver: str = "auto"
    clusterer: str = "som"
    neighbors: int = 100
    reading: Mapping[str, Any] | None = None
    work_dir: PathLike | None = None
    cache: PathLike | None = None
    embeddings: PathLike = "auto"
    classes: ClassNames | None = None
    other: Label | None = None
    multi_label: bool = False
    rename: Mapping[str, str] | None = None
    weak_labels: Data | list[Data] | None = None
    effort: str = "normal"


class BaseCategorizer(Settings, ScoredOnLabels, Storable):
    """The state of a `Categorizer`, whose docstring describes it."""

    stored = (
        "tfidf_",
        "learner_",
        "classes_",
        "labelled_hashes_",
        "unanswered_hashes_",
        "boilerplate_hashes_",
        "votes_",
        "held_out_",
        "descriptions_",
        "profile_",
        "summary_",
    )
    held_out_: dict[str, np.ndarray] | None = None  # see `scored.audit.sample`; models of format 1 and 2 have none
    votes_: dict[str, np.ndarray] | None = None  # see `LabelTable.votes`; older models have neither this nor the next
    unanswered_hashes_: np.ndarray = np.zeros(0, np.uint64)
    boilerplate_hashes_: np.ndarray = np.zeros(0, np.uint64)  # see `Repeats.boilerplate`; older models have none
    tokens_per_second_: float | None = None  # of the encoders. It differs between runs, so it is not stored
    column: str | None = None  # of a `PredictionColumn`
    tfidf_: Tfidf
    learner_: Learner
    classes_: np.ndarray
    labelled_hashes_: np.ndarray
    descriptions_: dict[Label, str] | None
    profile_: Summary | None
    summary_: Summary
    machine_settings = ("work_dir", "cache", "weak_labels")

    @classmethod
    def default_settings(cls) -> dict[str, object]:
        return {field.name: field.default for field in fields(Settings)}

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open what `save` or the command `train` stored, with any release. No code in it is run."""
        model = load_model(path)
        assert isinstance(model, cls)
        model.tfidf_.check_tokenizer()
        return model

    def known_classes(self) -> Classes:
        """The fitted classes with their earlier names, which tell what the names in a file of labels mean."""
        check_is_fitted(self)
        earlier = {str(old): str(new) for old, new in (self.rename or {}).items()}
        other = next(map(str, self.learner_.extra_classes()), None)
        return Classes(list(map(str, self.classes_)), earlier, other, self.multi_label)

    def classes_at(self, level: int | None) -> np.ndarray:
        """Classes such as `transport > taxi`, rolled up to a level. 1 is the top, and None gives `classes_`."""
        check_is_fitted(self)
        if level is None:
            return self.classes_
        names = Level(self.known_classes(), level).classes.names
        return self.classes_ if names == self.known_classes().names else np.array(names, object)

    def warn_if_unfamiliar(self, sample: TextSample) -> float | None:
        """Warn if the texts are unlike the training texts, and return the score. A model of format 1 cannot tell."""
        return warn_if_unfamiliar(sample, self.tfidf_, getattr(self, "profile_", None))


def _reduction(model: BaseCategorizer) -> str:
    return model.reduce or ("none" if model.method == "linear" else "pca")


def _chosen(kind: str, name: str, choices: Mapping[str, T]) -> T:
    if name not in choices:
        *others, last = choices
        raise ScalecatError(f"There is no {kind} {name!r}. Choose {', '.join(others)} or {last}.")
    return choices[name]


def effort_of(model: BaseCategorizer) -> str:
    return _chosen("effort", model.effort, {name: name for name in ("fast", "normal", "best")})


def tfidf_of(model: BaseCategorizer) -> Tfidf:
    return Tfidf(ngrams=model.ngrams, stop_words=model.stop_words, stem=model.stem)


def reducer_of(model: BaseCategorizer) -> Reducer | None:
    reducers: dict[str, Reducer | None] = {
        "pca": RandomizedPCA(model.dims, random_state=model.seed, sample_size=PCA_SAMPLE),
        "kernel-pca": KernelPCA(model.dims, model.kernel, model.kernel_solver, random_state=model.seed),
        "local-pca": LocalPCA(model.dims, clusterer=model.clusterer, random_state=model.seed),
        "df": DocumentFrequency(model.dims),
        "none": None,
    }
    return _chosen("reduction", _reduction(model), reducers)


def read_options_of(model: BaseCategorizer) -> ReadOptions:
    options = dict(model.reading or {})
    if isinstance(options.get("text_column"), str):
        options["text_column"] = [options["text_column"]]
    if options.setdefault("multi_label", model.multi_label) != model.multi_label:
        raise ScalecatError("multi_label is not a matter of reading alone. Give Categorizer(multi_label=True).")
    return ReadOptions(**options)


def learner_of(model: BaseCategorizer) -> Learner:
    method, reducer = model.method, reducer_of(model)
    if model.multi_label:
        if method != "sequel":
            raise ScalecatError(f"--method {method} gives one label per document. With --multi-label, leave it out.")
        conflict = "{} does not combine with --multi-label, since {}. Leave one of them out."
        if model.classifier is not None:
            raise ScalecatError(conflict.format("classifier=", "a stage classifier chooses one class"))
        if model.other is not None:
            reason = f"a document may have no label already: write {NO_LABEL} or an empty list"
            raise ScalecatError(conflict.format("--other", reason))
        return MultiLabelSequel(reducer, random_state=model.seed, class_shares=model.class_shares)
    for flag, value in {"--classes": model.classes, "--other": model.other, "--weak-labels": model.weak_labels}.items():
        if method != "sequel" and value is not None:
            raise ScalecatError(f"{flag} needs the default method, and not --method {method}. Leave one of them out.")
    if isinstance(model.other, str) and not model.other.strip():
        raise ScalecatError("--other needs a name for the documents of no class, such as --other none.")
    learners: dict[str, Learner] = {
        "sequel": Sequel(reducer, model.classifier, model.class_shares, random_state=model.seed, other=model.other),
        "sequel-paper": PaperSequel(reducer, model.classifier, random_state=model.seed),
        "knn": CosineKNN(reducer, model.neighbors),
        "linear": LabelsOnly(reducer),
    }
    return _chosen("method", method, learners)


def warn_of_unused_settings(model: BaseCategorizer) -> None:
    method, reduction = model.method, _reduction(model)
    draws = method in ("sequel", "sequel-paper") or reduction not in ("df", "none")
    conditions = {
        "dims": (reduction != "none", "a reduction"),
        "seed": (draws, "a method or a reduction that draws at random"),
        "classifier": (method in ("sequel", "sequel-paper"), "--method sequel or sequel-paper"),
        "class_shares": (method == "sequel", "--method sequel"),
        "embeddings": (method == "sequel" or model.embeddings == "none", "--method sequel"),
        "effort": (method == "sequel", "--method sequel"),
        "kernel": (reduction == "kernel-pca", "--reduce kernel-pca"),
        "kernel_solver": (reduction == "kernel-pca", "--reduce kernel-pca"),
        "clusterer": (reduction == "local-pca", "--reduce local-pca"),
        "neighbors": (method == "knn", "--method knn"),
    }
    defaults, chosen = model.default_settings(), f"--method {method} with --reduce {reduction}"
    for name, (applies, needs) in conditions.items():
        value, default = getattr(model, name), defaults[name]
        is_given = value is not None if default is None else value != default
        if is_given and not applies:
            flag = name if name == "classifier" else f"--{name.replace('_', '-')}"
            warn(f"{flag} does not apply to {chosen}, and is ignored. It needs {needs}.")
