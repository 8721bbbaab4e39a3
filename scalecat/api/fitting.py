"""A fit of `Categorizer`: labels, features, learn."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from scalecat import __version__
from scalecat.api.given import GivenLabels
from scalecat.api.names import Descriptions, describe_classes, joined_descriptions
from scalecat.api.predicting import (
    is_source,
    listed_source,
)
from scalecat.api.prepared import release
from scalecat.api.remembered import to_remember
from scalecat.api.repeats import Repeats, about_documents
from scalecat.api.settings import learner_of, read_options_of, reducer_of, tfidf_of, warn_of_unused_settings
from scalecat.api.training import learn, settle_names
from scalecat.api.trimming import with_trimmer
from scalecat.embed.loading import find_encoder
from scalecat.features.cache import open_cache
from scalecat.features.embedded import Embedder
from scalecat.features.fitting import make_features
from scalecat.features.texts import Texts
from scalecat.features.views import Viewer
from scalecat.labels.agreement import agreement
from scalecat.labels.classes import Classes
from scalecat.labels.plausible import question_classes
from scalecat.labels.reading import read_for_training, read_pile
from scalecat.labels.renaming import renamed, report_unused
from scalecat.labels.targets import Targets
from scalecat.learn.base import Learner
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel.shares import known_shares
from scalecat.runtime.workspace import Workspace, workspace
from scalecat.sources.corpus import Corpus
from scalecat.store.declared import Summary
from scalecat.text.documents import Documents
from scalecat.text.unfamiliar import TextSample, profile_of

if TYPE_CHECKING:
    from scalecat.api.categorizer import Categorizer


def _labels(
    model: "Categorizer",
    documents: Corpus | Documents,
    y: Targets,
    sources: list[Texts],
    learner: Learner,
    work: Workspace,
) -> tuple[GivenLabels, Classes, Descriptions]:
    """The labels, the classes that the settings name, and their descriptions, all under their present names."""
    descriptions = describe_classes(model.classes, work)
    old_names = [*(name for name, _ in descriptions), *learner.extra_classes()]
    classes, descriptions = settle_names(learner, descriptions, model.rename)
    extra = [*(name for name, _ in descriptions), *learner.extra_classes()]
    given = GivenLabels.of(documents, y, sources, extra, read_options_of(model))
    question_classes(given.labels, extra, can_be_named=model.method == "sequel" and not model.multi_label)
    report_unused(classes, list(map(str, [*old_names, *given.labels.classes])))
    labels = renamed(given.labels, classes, extra, typed=y is None and isinstance(documents, Corpus))
    learner.check_classes(labels.classes)
    return replace(given, labels=labels), classes, descriptions


def _summary(model: "Categorizer", given: GivenLabels, n_distinct: int) -> Summary:
    labels, reducer = given.labels, model.learner_.reducer_
    return {
        "scalecat_version": __version__,
        "method": model.method,
        "documents": labels.n_rows,
        "labelled": len(labels.rows),
        "pool": labels.n_rows - len(labels.rows),
        "repeats": labels.n_rows - n_distinct,
        **given.counts(),
        "vocabulary": model.tfidf_.summary(),
        "reduction": reducer.summary() if reducer else None,
        **model.learner_.summary(),
    }


def _held_to_documents(learner: Learner, repeats: Repeats, viewer: Viewer, pool: int) -> Learner | None:
    """Shares that the user gave are of documents, and the learner holds distinct texts to them.

    Where the copies make a difference, this gives a learner to fit again, with the shares of the texts.
    """
    if not isinstance(learner, Sequel) or learner.class_shares is None or repeats.copies.sum() < 0.02 * pool:
        return None
    probabilities = repeats.probabilities(learner.block_scorer()(viewer.block_views()(repeats.texts)))
    shares = repeats.of_texts(known_shares(learner.class_shares, learner.classes_), probabilities, pool)
    of_texts = {name: share for name, share in zip(learner.classes_.tolist(), shares.tolist()) if share == share}
    return clone(learner).set_params(class_shares=of_texts)


def fit_model(model: "Categorizer", X: Any, y: Targets) -> None:
    learner, cache = learner_of(model), open_cache(model.cache)
    warn_of_unused_settings(model)
    encoder = find_encoder(model.embeddings) if model.method == "sequel" else None
    with workspace(model.work_dir) as work:
        documents = X
        if is_source(X):
            read = read_for_training if y is None else read_pile  # `y` has a label for every record
            documents = read([listed_source(X, read_options_of(model), use_labels=y is None)], work)
        sources = Texts.by_source(documents)
        given, classes, descriptions = _labels(model, documents, y, sources, learner, work)

        strings = documents.texts() if isinstance(documents, Corpus) else sources[0].strings
        tfidf = with_trimmer(tfidf_of(model), strings, given.labels)
        features = make_features(sources, tfidf, reducer_of(model), cache)
        labels, positions = given.laid_over(features)
        viewer, pool = features.viewer, given.labels.n_rows - len(given.labels.rows)
        profile = profile_of(TextSample.of_pile(features.texts), viewer.tfidf)
        embedder = Embedder(encoder, model.embeddings != "auto", viewer.tfidf.terms_, cache) if encoder else None

        evidence = features.views, viewer, labels, features.read, embedder, descriptions
        learn(learner, *evidence)
        repeats = None
        if labels.n_rows < given.labels.n_rows and isinstance(learner, Sequel):
            repeats = Repeats.of(Texts.of(documents) if isinstance(documents, Corpus) else sources[0], given)
            if again := _held_to_documents(learner, repeats, viewer, pool):
                learner = learn(again, *evidence)

    release(model)
    model.tfidf_, model.learner_, model.classes_, model.profile_ = viewer.tfidf, learner, learner.classes_, profile
    model.labelled_hashes_, model.descriptions_ = given.hashes, joined_descriptions(descriptions) or None
    held, probabilities = learner.held_out_
    model.held_out_ = {"hashes": given.hashes[positions[held]], "probabilities": probabilities}

    corpus = documents if isinstance(documents, Corpus) else Corpus()
    summary = _summary(model, given, labels.n_rows) | to_remember(read_options_of(model), [X])
    summary |= {"corrected": corpus.corrected, "agreement": agreement(corpus.overlap, classes)}
    if isinstance(learner, Sequel):
        summary["mislabelled"] = [
            given.suspect(positions[int(i)], int(guess), confidence) for i, guess, confidence in learner.suspects_
        ]
    model.summary_ = about_documents(summary, repeats, model.block_scorer()) if repeats else summary
