"""Whether the pretrained encoder is worth its time, and the views that it adds to the evidence."""

from dataclasses import replace

import numpy as np

from scalecat.features.embedded import Embedder
from scalecat.features.views import EMBEDDED, REDUCED, TERMS
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence, Gathered
from scalecat.learn.sequel.experts import DenseRidge, Expert, TermRidge
from scalecat.learn.sequel.mixing import mix_experts, standardised
from scalecat.learn.sequel.stage import TERM_VECTORS, Rows
from scalecat.learn.sequel.term_weights import fits_dense
from scalecat.store.declared import Summary

ENOUGH_TEXTS = 100


def _gain_on_labels(evidence: Evidence, vectors: np.ndarray) -> tuple[float, float]:
    """The held-out loss that the encoder removes from experts on the labels alone: in all, and as a share."""
    chains, labelled = evidence.chains, evidence.labelled.plus(EMBEDDED, vectors)
    evidence = replace(evidence, labelled=labelled, sample=labelled.take(slice(0)), hints=())
    on_words: list[Expert] = [TermRidge("term ridge", TERMS), DenseRidge("dense ridge", REDUCED)]
    fitted, losses = {}, []
    for expert in [*on_words, DenseRidge("encoder ridge", EMBEDDED)]:
        if stage := expert.fit(evidence, None):
            fitted[expert.name] = standardised(stage, evidence)
        if len(fitted) > 1:
            losses.append(chains.log_loss(mix_experts(fitted, chains)[0].held))
    return losses[0] - losses[1], 1 - losses[1] / max(losses[0], 1e-9)


def _term_table(embedder: Embedder, labelled: Rows, sample: Rows) -> np.ndarray:
    """A vector for each frequent term, centred so that the average document has none."""
    table = embedder.kept_vectors("encode terms", embedder.terms[: constants.MOST_TERMS].tolist())
    usage = np.ravel(labelled[TERMS].sum(axis=0) + sample[TERMS].sum(axis=0))[: len(table)]
    return table - usage @ table / max(usage.sum(), 1e-9)


def _typical_texts(gathered: Gathered) -> list[str]:
    """Enough texts to tell the language by. The labelled ones will do if they are many, and are not mere names."""
    if (~gathered.chains.is_name).sum() >= ENOUGH_TEXTS:
        return [text for text, is_name in zip(gathered.labelled_texts, gathered.chains.is_name) if not is_name]
    return [*gathered.labelled_texts[:200], *gathered.drawn_texts[:200]]


def consult(embedder: Embedder, gathered: Gathered, size: int) -> tuple[Evidence, Summary]:
    """The evidence, with the encoder's views if it is to be used; and what was chosen and why.

    `size` is that of the sample if it is not used.
    """
    encoder, words_only = embedder.encoder, gathered.evidence(size)
    lengths = encoder.lengths(gathered.labelled_texts)
    choice: Summary = {"model": encoder.name, "used": False}
    if not embedder.asked_for:
        if not encoder.knows(_typical_texts(gathered)):
            return words_only, choice | {"reason": "it does not know the language of these texts"}
        if lengths.sum() > constants.LABEL_TOKENS:
            return words_only, choice | {"reason": "reading so many labelled documents would exceed its budget"}

    vectors = embedder.vectors("encode labels", gathered.labelled_texts)
    chains = words_only.chains
    if chains.is_name.any():
        lengths = encoder.lengths(gathered.drawn_texts[:500] or gathered.labelled_texts)
    is_short = lengths.mean() <= constants.SHORT
    if chains.is_name.any() and len(chains.held) < 2 * chains.shape[1]:
        reason, is_worth_it = "the classes are known mostly by their names", True
    elif chains.shape[1] == 1:
        reason, is_worth_it = "held-out labels of one class cannot judge it, and it usually helps", True
    elif len(chains.held):
        evidence_for, gain = _gain_on_labels(words_only, vectors)
        reason = f"it {'lowers' if gain > 0 else 'raises'} the loss on held-out labels by {abs(gain):.0%}"
        is_clear = gain >= constants.GAIN_IF_LONG and evidence_for >= constants.EVIDENCE_IF_LONG
        is_worth_it = gain > 0 if is_short else is_clear
        if gain > 0 and not is_worth_it:
            reason += ", which is too little evidence to spend its time on long documents"
    else:
        reason = f"no label could be held out, and the texts are {'short' if is_short else 'long'}"
        is_worth_it = bool(is_short)
    if not (is_worth_it or embedder.asked_for):
        return words_only, choice | {"reason": reason}

    drawn = gathered.drawn_texts[: constants.ENCODED_SAMPLE]
    drawn = drawn[: int(np.searchsorted(np.cumsum(encoder.lengths(drawn)), constants.SAMPLE_TOKENS))]
    in_pool = gathered.in_pool[: len(drawn)]
    evidence = gathered.evidence(drawn=len(drawn))
    sample_vectors = embedder.kept_vectors("encode sample", drawn)[in_pool][: len(evidence.sample)]
    labelled, sample = evidence.labelled.plus(EMBEDDED, vectors), evidence.sample.plus(EMBEDDED, sample_vectors)
    table = None
    n_terms = labelled[TERMS].shape[1]  # fewer than the vocabulary's if the reducer has chosen among them
    if n_terms == len(embedder.terms) and fits_dense(n_terms, evidence.chains.shape):
        table = _term_table(embedder, labelled, sample)
        labelled = labelled.plus(TERM_VECTORS, labelled[TERMS][:, : len(table)] @ table)
        sample = sample.plus(TERM_VECTORS, sample[TERMS][:, : len(table)] @ table)
    choice |= {
        "used": True,
        "reason": reason if is_worth_it else f"it was asked for, though {reason}",
        "documents": len(labelled) + len(sample),
        "tokens_per_document": float(lengths.mean()),
    }
    return replace(evidence, labelled=labelled, sample=sample, term_table=table), choice
