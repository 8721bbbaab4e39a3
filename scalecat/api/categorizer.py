"""The estimator that joins the stages."""

import os
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from scalecat.api.fitting import fit_model
from scalecat.api.inputs import documents_in, opened_in, records_of
from scalecat.api.measuring import Measuring
from scalecat.api.predicting import Predicting, encoder_of, scored_pile, viewer_of
from scalecat.api.settings import Data, reducer_of, tfidf_of
from scalecat.api.starting import Asked, Themes, ask, themes_in
from scalecat.embed.loading import portable_choice
from scalecat.errors import ScalecatError
from scalecat.features.fitting import FeatureArrays, ViewStore, feature_arrays, make_features, open_cache
from scalecat.features.texts import Texts
from scalecat.labels.targets import Label, Targets
from scalecat.llm.client import Client
from scalecat.llm.prompts import name_themes
from scalecat.reduce.local_pca import LocalPCA
from scalecat.runtime.workspace import current_workspace, workspace
from scalecat.scored.groups import By, GroupBy
from scalecat.scored.suggest import suggestions
from scalecat.store.claims import claimed
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike
from scalecat.store.state import save_model

SUGGESTED = 20


def redacted_summary(summary: Summary) -> Summary:
    """A copy in which documents have no id or text, and sources have numbers for names."""
    summary = deepcopy(summary)
    for suspect in summary.get("mislabelled", ()):
        suspect["id"] = None
        suspect.pop("text", None)
    numbers: dict[str, int] = {}
    for pair in summary.get("agreement", ()):
        pair["sources"] = [f"source {numbers.setdefault(name, len(numbers) + 1)}" for name in pair["sources"]]
        for disagreement in pair["disagreements"]:
            disagreement["id"] = None
    for number, source in enumerate(summary.get("weak_labels", ()), 1):
        source["name"] = f"weak source {number}"
    return summary


class Categorizer(Predicting, Measuring):
    """Categorise texts from a few labels and a pool of unlabeled ones.

    `X` is strings in a list, an array or a Dask array; or a source: a path (a file, folder, glob, URL or ingested
    corpus), a pandas, Polars or Dask data frame, a Dask bag or an Arrow table. Work runs on the current Dask client,
    or else on threads.

    Parameters
    ----------
    method : "sequel", "sequel-paper", "knn" or "linear"
        `linear` is the labels-only baseline.
    reduce : "pca", "kernel-pca", "local-pca", "df", "none" or None
        By default PCA, except for `linear`.
    dims, seed : int
        The dimensions after reduction, and the seed of all random choices.
    classifier, class_shares, other
        See `Sequel`.
    stop_words, stem, ngrams, kernel, kernel_solver, clusterer, neighbors
        See `Tfidf`, `KernelPCA`, `LocalPCA` and `CosineKNN`.
    reading : mapping
        Reading flags, which the model remembers, such as `{"text_column": "body", "encoding": "cp949"}`.
    work_dir : path or URL
        Where `fit` keeps blocks between passes. The workers of a cluster must see it.
    cache : path or URL
        Keeps features between calls, for a later fit with more labels. Like `work_dir`, it is not saved.
    embeddings : "auto", "none", a model's name on the Hugging Face hub, or a folder
        A pretrained encoder. "auto" uses a small one where held-out labels show a gain. "none" never uses the network.
    classes : path, mapping or list
        Class names, perhaps with descriptions or keywords. They need no labelled document. A table has them in `label`.
    multi_label : bool
        A document has any number of labels: `y` holds lists or is an indicator matrix, and `predict` gives lists.
    rename : mapping
        From old labels to new. Two with one new name are merged.
    weak_labels : source or list
        Labels from a language model, rules or an old system.
    effort : "fast", "normal" or "best"
        How much the encoders read: nothing at prediction, a fixed budget, or all that helps. It can be set after a fit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    tfidf_, learner_ : the fitted stages
    summary_ : dict
        What was trained on, what each stage covered, the trail of rounds, and labels that look wrong.

    Examples
    --------
    >>> texts = ["goal in the match", "shares fell", "a late goal won the match", "bank shares rose"]
    >>> model = Categorizer().fit(texts, ["sport", "money", None, None])
    >>> model.predict(["what a goal", "shares are up"]).tolist()
    ['sport', 'money']
    """

    def fit(self, X: Data, y: Targets = None) -> Self:
        """Learn from the labelled documents and from the pool.

        `y` has a label for each document, or is a source's own. None, NaN and "" mark the pool, or else -1 does.
        """
        fit_model(self, X, y)
        return self

    def suggest(self, X: Data, n: int = SUGGESTED, for_class: Label | None = None) -> pa.Table:
        """The `n` documents most worth labelling: the model is unsure of them, and none repeats another.

        The columns are id (for a list, the position), text, an empty label, suggested and confidence.
        `for_class` gives its likeliest members instead, in order. With `other`, a few are typical of large themes.
        """
        with documents_in(self, X, use_labels=True) as documents:
            return suggestions(scored_pile(self, documents), n, encoder_of(self), for_class)[0]

    def ask(
        self,
        X: Data,
        y: Targets = None,
        *,
        n: int,
        llm: str | None = None,
        llm_url: str | None = None,
        output: PathLike | None = None,
        dry_run: bool = False,
    ) -> Asked:
        """Have the language model `llm`, on the server at `llm_url`, label at most `n` documents. It needs no fit.

        A later call continues the file `output`, and `weak_labels` reads it. A few labels of `y` or the source serve
        as examples. A `dry_run` sends nothing. The result has `asked`, `answers`, `unusable`, `prompt` and `tokens`.
        """
        client = None if dry_run else Client(llm, llm_url)
        claim = claimed(output) if client and output else nullcontext()
        with claim, workspace(self.work_dir) as work, documents_in(self, X, use_labels=y is None) as documents:
            return ask(self, documents, y, n, client, llm, output, work)

    def themes(
        self,
        X: Data,
        n: int | None = None,
        by: By = None,
        period: str | None = None,
        date_format: str | None = None,
        compare: tuple[str, str] | None = None,
        llm: str | None = None,
        llm_url: str | None = None,
    ) -> Themes:
        """`n` groups of similar documents, or as many as the texts show, found in a sample. `X` is read once.

        A model that is not fitted covers all documents, and a fitted one those that it predicts as `other`.
        Groups are as in `count`; of two, each theme and phrase is tested for a change beyond chance.
        A language model, as in `ask`, is sent each theme's phrases and examples, and names and describes it.
        """
        if n is not None and (not isinstance(n, int | np.integer) or n < 1):
            raise ScalecatError(f"{n!r} is not a number of themes. Give a whole number from 1 up, or leave it out.")
        client = Client(llm, llm_url) if llm or llm_url else None
        group_by = GroupBy.of(by, period, date_format, compare)
        if hasattr(self, "learner_") and self.other is None:
            return Themes()
        with opened_in(self, X, group_by.columns) as opened:
            themes = themes_in(self, opened, n, group_by)
        if client:
            name_themes(client, themes)
        return themes

    def term_clusters(self) -> list[list[str]]:
        """Each cluster's terms, the most frequent first, if the reduction is local PCA. Saving drops the rare ones."""
        check_is_fitted(self)
        if not isinstance(self.learner_.reducer_, LocalPCA):
            raise ScalecatError("Only local PCA clusters the terms. Train with --reduce local-pca.")
        clusters = self.learner_.reducer_.cluster_terms(self.tfidf_.terms_)
        return [[term for term in cluster if term] for cluster in clusters]

    def features(self, X: Data) -> FeatureArrays:
        """The documents' ids, tf-idf rows and reduced features, as Dask arrays over Zarr in the `cache`.

        A model that is not fitted makes them as `fit` would. Without a cache, they last as long as a `Workspace`.
        """
        if (cache := open_cache(self.cache)) is None and current_workspace() is None:
            raise ScalecatError("The features need a folder to lie in. Give Categorizer(cache=FOLDER).")
        with workspace(self.work_dir), documents_in(self, X) as documents:
            texts = Texts.of(documents)
            if hasattr(self, "learner_"):
                viewer = viewer_of(self)
            else:
                viewer = make_features([texts], tfidf_of(self), reducer_of(self), cache).viewer
            return feature_arrays(ViewStore(texts, cache), viewer, records_of(documents).map(pa.Table.column, "id"))

    def save(self, path: PathLike) -> None:
        """Store the model as arrays and JSON, whole or not at all. Ids, file names and rare terms are left out."""
        check_is_fitted(self)
        save_model(path, self, redacted_summary(self.summary_))

    def stored_state(self) -> dict[str, object]:
        """People hand models on, so a stored one names no file, no document and no rare term."""
        portable: dict[str, object] = {
            "embeddings": portable_choice(self.embeddings),
            "classes": getattr(self, "descriptions_", self.classes),
        }
        if self.reading:  # `skip_bad` is a path.
            portable["reading"] = {flag: value for flag, value in self.reading.items() if flag != "skip_bad"}
        if hasattr(self, "summary_"):
            tfidf = self.tfidf_.redacted()
            portable |= {"tfidf_": tfidf, "summary_": redacted_summary(self.summary_)}
            if isinstance(self.stop_words, str | os.PathLike):
                portable["stop_words"] = tfidf.stop_words
        return super().stored_state() | portable

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        return replace(tags, input_tags=replace(tags.input_tags, string=True, two_d_array=False))
