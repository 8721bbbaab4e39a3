"""The views that pretrained encoders add to the evidence. `choosing` says which encoders are worth their time."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from scalecat.embed.encoder import Encoder
from scalecat.features.embedded import Embedder
from scalecat.features.views import TERMS, embedded_views
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.choosing import Trial, choose_encoders
from scalecat.learn.sequel.evidence import Evidence, Gathered
from scalecat.learn.sequel.languages import across_languages
from scalecat.learn.sequel.stage import TERM_VECTORS, Rows, centred
from scalecat.learn.sequel.term_weights import fits_dense
from scalecat.store.declared import Summary


@dataclass(frozen=True)
class Reading:
    """The encoders in use, in the order of their views."""

    encoders: list[Encoder]
    centres: dict[str, np.ndarray]  # see `Model`
    tokens_per_document: float  # of all of them, each counted by its cost


def _term_table(embedder: Embedder, labelled: Rows, sample: Rows) -> np.ndarray:
    """A vector for each frequent term, centred so that the average document has none."""
    table = embedder.kept_vectors("encode terms", embedder.terms[: constants.MOST_TERMS].tolist())
    table = centred(table, table.mean(axis=0)) if len(table) else table
    usage = np.ravel(labelled[TERMS].sum(axis=0) + sample[TERMS].sum(axis=0))[: len(table)]
    return table - usage @ table / max(usage.sum(), 1e-9)


def _with_views(trials: list[Trial], gathered: Gathered) -> tuple[Evidence, Reading]:
    """The encoders read as much of the sample as their budget allows."""
    drawn, first = gathered.drawn_texts[: constants.ENCODED_SAMPLE], trials[0].embedder
    budget = constants.SAMPLE_TOKENS * (constants.BEST_EFFORT if first.effort == "best" else 1)
    tokens = first.encoder.lengths(drawn) * sum(trial.embedder.encoder.cost for trial in trials)
    drawn = drawn[: int(np.searchsorted(np.cumsum(tokens), budget))]
    evidence = gathered.evidence(drawn=len(drawn))
    labelled, sample = evidence.labelled, evidence.sample
    centres, names = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for view, trial in zip(embedded_views(len(trials)), trials):
        vectors = trial.embedder.kept_vectors("encode sample", drawn)[gathered.in_pool[: len(drawn)]][: len(sample)]
        centres[view] = np.vstack([trial.vectors, vectors]).mean(axis=0)
        labelled = labelled.plus(view, centred(trial.vectors, centres[view]))
        sample = sample.plus(view, centred(vectors, centres[view]))
        names |= {} if trial.names is None else {view: trial.names}

    table = None
    n_terms = labelled[TERMS].shape[1]  # fewer than the vocabulary's if the reducer has chosen among them
    if n_terms == len(first.terms) and fits_dense(n_terms, evidence.chains.shape):
        quickest = min((trial.embedder for trial in trials), key=lambda embedder: embedder.encoder.cost)
        table = _term_table(quickest, labelled, sample)
        labelled = labelled.plus(TERM_VECTORS, labelled[TERMS][:, : len(table)] @ table)
        sample = sample.plus(TERM_VECTORS, sample[TERMS][:, : len(table)] @ table)
    per_document = tokens.mean() if len(tokens) else sum(trial.tokens for trial in trials) / len(labelled)
    reading = Reading([trial.embedder.encoder for trial in trials], centres, float(per_document))
    return replace(evidence, labelled=labelled, sample=sample, term_table=table, names=names), reading


def consult(
    embedder: Embedder, gathered: Gathered, size: int, names: list[str]
) -> tuple[Evidence, Reading | None, Summary]:
    """The evidence, with the views of any encoders; those encoders; and what was chosen and why.

    `size` is that of the sample if none is used. `names` has each class's name in words, or "" if it says nothing.
    """
    words_only = gathered.evidence(size)
    choice = choose_encoders(embedder, gathered, words_only, names)
    told = [each for each in choice.verdicts if each["used"]] or choice.verdicts[:1]
    summary: Summary = {"model": " and ".join(each["model"] for each in told), "used": bool(choice.kept)}
    summary |= {"reason": choice.reason, "encoders": choice.verdicts, "best": choice.forgone}
    summary |= {"tokens_per_second": embedder.tokens_per_second()}
    if not choice.kept:
        return words_only, None, summary
    evidence, reading = _with_views(choice.kept, gathered)
    summary |= {"documents": len(evidence.labelled) + len(evidence.sample)}
    summary |= {"tokens_per_document": reading.tokens_per_document, "tokens_per_second": embedder.tokens_per_second()}
    if choice.foreign_share:
        texts = list(compress(gathered.drawn_texts, gathered.in_pool))[: len(evidence.sample)]
        evidence = replace(evidence, foreign_share=choice.foreign_share)
        evidence = across_languages(evidence, embedder.encoder.are_foreign(texts))
    return evidence, reading, summary
