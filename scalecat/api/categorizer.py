"""The estimator that joins the stages."""

import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from scalecat.api.asking import Asked, ask
from scalecat.api.fitting import fit_model
from scalecat.api.inputs import documents_in, records_of, source_for
from scalecat.api.measuring import Measuring
from scalecat.api.predicting import (
    as_frame,
    classified_partition,
    encoder_of,
    explainer_of,
    for_each_document,
    for_each_partition,
    is_dask_frame,
    predicted_table,
    predictions_of,
    prepared,
    scored_pile,
    viewer_of,
)
from scalecat.api.settings import Data, redacted_summary, reducer_of, tfidf_of
from scalecat.api.themes import Themes, themes_of
from scalecat.embed.loading import portable_choice
from scalecat.errors import ScalecatError
from scalecat.features.fitting import FeatureArrays, ViewStore, feature_arrays, make_features, open_cache
from scalecat.features.texts import Texts
from scalecat.labels.targets import Label, Targets
from scalecat.llm.client import Client
from scalecat.llm.prompts import name_themes
from scalecat.reduce.local_pca import LocalPCA
from scalecat.runtime.blocks import DaskArray, is_dask_array
from scalecat.runtime.workspace import current_workspace, workspace
from scalecat.scored.groups import By, GroupBy
from scalecat.scored.pile import ScoredBlock
from scalecat.scored.predictions import Explainer, RowOptions
from scalecat.scored.suggest import suggestions
from scalecat.store.claims import claimed
from scalecat.store.files import PathLike
from scalecat.store.state import load_model, save_model

SUGGESTED = 20


def _deciding_terms(explain: Explainer, block: ScoredBlock) -> np.ndarray:
    return np.fromiter(explain(block, np.arange(len(block)), block.outcome.best), object, len(block))


class Categorizer(Measuring):
    """Categorise texts from a few labels and a pool of unlabeled ones.

    Documents are strings in a list, an array or a Dask array; or a source: a path (a file, folder,
    glob, URL or ingested corpus), a pandas, Polars or Dask data frame, a Dask bag or an Arrow table.
    Work runs on the current Dask client if there is one, and on threads otherwise.

    Parameters
    ----------
    method : "sequel", "sequel-paper", "knn" or "linear"
        `linear` is the labels-only baseline.
    reduce : "pca", "kernel-pca", "local-pca", "df", "none" or None
        By default PCA, except for `linear`.
    dims : int
        Dimensions after reduction.
    seed : int
        For all random choices.
    classifier : scikit-learn classifier, optional
        SEQUEL's stage classifier on the reduced features.
    class_shares : mapping from class to share, optional
        The classes' shares of the pool, if they are known.
    stop_words, stem, ngrams
        See `Tfidf`.
    kernel, kernel_solver
        See `KernelPCA`.
    clusterer
        See `LocalPCA`.
    neighbors : int
        See `CosineKNN`.
    reading : mapping, optional
        The command line's reading flags, such as `{"text_column": "body", "encoding": "cp949"}`.
        A fitted model uses them where they fit a source.
    work_dir : path or URL, optional
        Where `fit` keeps blocks between passes. The workers of a cluster must see it.
    cache : path or URL, optional
        A folder that keeps features between calls, so that a fit with more labels skips making them.
        Like `work_dir`, it is not saved with the model.
    embeddings : "auto", "none", a model's name on the Hugging Face hub, or a folder
        Pretrained knowledge for the default method. "auto" uses a small English encoder where held-out labels
        show a gain. "none" is words alone, and never touches the network.
    classes : path, mapping or list, optional
        Class names, which need no labelled document: a table with `label` and perhaps a description, a mapping
        from names to descriptions or keywords, or just the names.
    other : label, optional
        The pool holds documents of no class, which get this label. It needs no example.
    multi_label : bool
        A document has any number of labels: `y` holds lists or is an indicator matrix, and `predict` gives lists.
    rename : mapping from old label to new, optional
        Two labels that are given one new name are merged.
    weak_labels : source or list of sources, optional
        Labels from a language model, rules or an old system.
    effort : "fast", "normal" or "best"
        How much the encoders read: nothing at prediction, a fixed budget, or all that helps. `set_params` changes it
        for a fitted model.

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

        Parameters
        ----------
        X : documents
        y : labels, optional
            One for each document. None, NaN and "" mark the pool, or else -1 does. By default a source's own labels.
        """
        fit_model(self, X, y)
        return self

    def predict_proba(self, X: Data, level: int | None = None) -> np.ndarray | DaskArray | pd.DataFrame:
        """Shape (n_documents, n_classes), in the order of `classes_`, or of `classes_at(level)`.

        A Dask array gives a lazy Dask array, and a Dask data frame a lazy data frame with its index.
        """
        like = np.empty((0, len(self.classes_at(level))))
        return for_each_document(self, X, attrgetter("probabilities"), like, level)

    def predict(self, X: Data, level: int | None = None) -> np.ndarray | DaskArray | pd.Series:
        """Each document's class, as scikit-learn expects it: even a non-answer gets one. Lazy for Dask input."""
        classes = self.classes_at(level)
        like = np.empty(0, object if self.multi_label else classes.dtype)
        return for_each_document(self, X, partial(ScoredBlock.labels, classes=classes), like, level)

    def classify(
        self,
        X: Data,
        *,
        min_confidence: float | None = None,
        top_k: int = 1,
        only: Label | None = None,
        explain: bool = False,
        level: int | None = None,
        keep_columns: bool = False,
        keep_labels: bool = False,
    ) -> pd.DataFrame:
        """What the command `predict` writes: each document's `id`, `label` and `confidence`. A non-answer has no label.

        The result has the index of a pandas or Dask `X`, and otherwise the documents' positions. A Dask array or
        data frame gives a lazy Dask data frame. The documents are scored once.

        Parameters
        ----------
        min_confidence : float, optional
            Below this confidence the label is None.
        top_k : int
            Adds the next best classes: `label_2`, `confidence_2`, and so on.
        only : label, optional
            Keeps the rows of this class. With `min_confidence`, all that are at least that likely to be it.
        explain : bool
            Adds the `terms` that decided each document, which is many times slower.
        level : int, optional
            Rolls classes such as `transport > taxi` up to this level. 1 is the top.
        keep_columns : bool
            The columns of `X` come first. Ours get the prefix `scalecat_` where a name is taken.
        keep_labels : bool
            A document that has a label in `X` keeps it. `labelled_by` is `person` or `model`.
        """
        options = RowOptions(
            keep_columns=keep_columns,
            keep_labels=keep_labels,
            min_confidence=min_confidence,
            top_k=top_k,
            only=None if only is None else str(only),
            explain=explain,
            level=level,
        )
        if is_dask_array(X):
            import dask.dataframe as dd  # slow to import

            X = dd.from_dask_array(X, "text")
        if is_dask_frame(X):
            classify = partial(classified_partition, predictions_of(self, options), self.classes_)
            return for_each_partition(X, classify, prepared(self).view, source_for(self, X).options, keep_labels)
        if isinstance(X, pd.DataFrame | pd.Series):  # its columns are joined in pandas, and so keep their types
            options = replace(options, keep_columns=False)
        return as_frame(predicted_table(self, X, options), self.classes_, X, keep_columns)

    def explain(self, texts: Data) -> list[list[str]]:
        """For each document, the terms that decided its class, the weightiest first."""
        question = partial(_deciding_terms, explainer_of(self))
        return list(np.asarray(for_each_document(self, texts, question, np.empty(0, object))))

    def suggest(self, X: Data, n: int = SUGGESTED, for_class: Label | None = None) -> pa.Table:
        """The `n` documents most worth labelling: the model is unsure of them, and none repeats another.

        The columns are id (for a list, the position), text, an empty label, suggested and confidence.
        With `for_class`, they are the likeliest members of that class instead, the likeliest first.
        With `other`, a few are typical of the largest themes.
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

        The answers go to the file `output`, which a later call continues and `weak_labels` reads. A few of a person's
        labels, from `y` or the source, are shown as examples. A `dry_run` sends nothing. The result has `asked`,
        `answers`, `unusable`, the `prompt` and an estimate of the `tokens`.
        """
        client = None if dry_run else Client(llm, llm_url)
        claim = claimed(output) if client and output else nullcontext()
        with claim, workspace(self.work_dir) as work, documents_in(self, X, use_labels=y is None) as documents:
            return ask(self, documents, y, n, client, llm, output, work)

    def members(self, X: Data, label: Label, min_confidence: float | None = None) -> pa.Table:
        """Id, label and probability of the documents of one class, in input order.

        With `min_confidence`, those whose probability of it is at least that, even where another class is likelier.
        """
        return predicted_table(self, X, RowOptions(only=str(label), min_confidence=min_confidence)).table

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
        """Groups of similar documents, found without labels in a bounded sample. `X` is read once.

        A model that is not fitted covers all documents that say something, by its `embeddings` and `seed`.
        A fitted one covers those that it predicts as `other`.

        Parameters
        ----------
        X : documents
        n : int, optional
            The number of themes. By default the texts decide it, up to about 20.
        by, period, date_format, compare : optional
            As in `count`. Of two groups, each theme and phrase is tested for a change beyond chance.
        llm, llm_url : str, optional
            As in `ask`. That model is sent each theme's phrases and examples, and names and describes it.

        Returns
        -------
        Themes
            A list of mappings, which also has `to_pandas()`.
        """
        client = Client(llm, llm_url) if llm or llm_url else None
        themes = themes_of(self, X, n, GroupBy.of(by, period, date_format, compare))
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

        No label is read. A fitted model shows the documents as it sees them, and one that is not fitted
        as `fit` on them would. Inside a `Workspace` there need be no cache; the arrays then end with it.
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

    @classmethod
    def load(cls, path: PathLike) -> "Categorizer":
        """Open what `save` or the command `train` stored, with any release. No code in it is run."""
        model = load_model(path)
        assert isinstance(model, Categorizer)
        model.tfidf_.check_tokenizer()
        return model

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
