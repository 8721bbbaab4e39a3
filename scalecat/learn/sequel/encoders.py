"""Which pretrained encoders are worth their time, and the views that they add to the evidence.

The corpus's languages say which to try, and held-out labels judge them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from scalecat.embed.defaults import E5, MULTILINGUAL
from scalecat.features.embedded import Embedder
from scalecat.features.views import EMBEDDED, TERMS, embedded_views
from scalecat.learn.base import helps
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence, Gathered
from scalecat.learn.sequel.experts import Experts, encoder_experts, word_experts
from scalecat.learn.sequel.folds import Folds, Origin
from scalecat.learn.sequel.mixing import ScoredStage, mix_experts, standardised
from scalecat.learn.sequel.model import TERM_VECTORS, centred, fits_dense
from scalecat.linalg.products import unit_rows
from scalecat.store.declared import Summary


@dataclass(frozen=True)
class Trial:
    """An encoder that has read the labelled texts."""

    embedder: Embedder
    tokens: float  # that this took, counted by their cost
    vectors: np.ndarray
    names: np.ndarray | None  # (classes, dims), or None where held-out labels show that the names say nothing
    experts: dict[str, ScoredStage]  # on the labels alone


@dataclass
class Choice:
    kept: list[Trial] = field(default_factory=list)  # the best first
    reason: str = ""  # for those, or for using none
    verdicts: list[Summary] = field(default_factory=list)
    forgone: Summary | None = None  # what `--effort best` would gain by an encoder that was left out, and its tokens
    labels_lack_languages: bool = False

    def note(self, embedder: Embedder, is_used: bool, reason: str) -> None:
        self.verdicts.append({"model": embedder.encoder.name, "used": is_used, "reason": reason})

    def keep(self, trial: Trial, is_kept: bool, reason: str) -> None:
        self.kept += [trial] if is_kept else []
        self.reason = self.reason or reason
        self.note(trial.embedder, is_kept, reason)


def _standardised(experts: Experts, evidence: Evidence) -> dict[str, ScoredStage]:
    return {name: standardised(expert, evidence) for name, expert in experts}


def _name_vectors(embedder: Embedder, names: list[str], vectors: np.ndarray, folds: Folds) -> np.ndarray | None:
    """A class that has descriptions is known by those. Names that only number the classes give None."""
    names = names[: folds.shape[1]]  # `other` may have no label
    is_worded = np.array([any(map(str.isalpha, name)) for name in names])
    of_names: np.ndarray = np.zeros((len(names), vectors.shape[1]), np.float32)
    of_names[is_worded] = embedder.kept_vectors("encode names", list(compress(names, is_worded)))
    is_description = folds.origins == Origin.NAME
    described = folds.labels[is_description].T @ vectors[is_description]
    of_names = np.where(described.any(axis=1, keepdims=True), unit_rows(described), of_names)
    if (is_named := of_names.any(axis=1)).sum() < 2:
        return None
    of_names[is_named] -= of_names[is_named].mean(axis=0)
    # A held-out label's own name should rank above the middle, where a code or a misleading name does not.
    scores = centred(vectors, vectors.mean(axis=0))[folds.held] @ of_names.T
    ranks = ((scores.argsort(axis=1).argsort(axis=1) + 0.5) / len(names))[folds.truth]
    return of_names if len(ranks) < constants.ENOUGH_TO_JUDGE or helps(ranks - 0.5) else None


def _try(embedder: Embedder, texts: list[str], names: list[str], evidence: Evidence, view: str) -> Trial:
    vectors = embedder.kept_vectors("encode labels", texts)
    of_names = _name_vectors(embedder, names, vectors, evidence.folds)
    labelled = evidence.labelled.plus(view, centred(vectors, vectors.mean(axis=0)))
    by_view = {} if of_names is None else {view: of_names}
    evidence = replace(evidence, labelled=labelled, sample=labelled.take(slice(0)), names=by_view)
    experts = _standardised(encoder_experts(evidence, None), evidence)
    return Trial(embedder, embedder.tokens(texts), vectors, of_names, experts)


def _candidates(embedder: Embedder, typical: list[str], foreign: float, choice: Choice) -> Iterator[Embedder | None]:
    """Each is fetched only when its turn comes. It is None if that fails."""
    if embedder.asked_for or (foreign < 0.5 and embedder.encoder.knows(typical)):
        yield embedder
        yield embedder.another(E5)
    else:
        choice.note(embedder, False, "it does not know the language of these texts")
    if foreign >= constants.SOME_FOREIGN:
        multilingual = embedder.another(MULTILINGUAL)
        yield multilingual if multilingual and multilingual.encoder.knows(typical) else None


def _judge(trials: list[Trial], evidence: Evidence, tokens: float, choice: Choice) -> None:
    """The best comes first. Each stays if it lowers the held-out loss by more than reading so many `tokens` costs."""
    folds, words = evidence.folds, _standardised(word_experts(evidence, None), evidence)

    def held_with(some: list[Trial]) -> np.ndarray:
        experts = words | {name: expert for trial in some for name, expert in trial.experts.items()}
        return mix_experts(experts, folds)[0].held

    def losses(held: np.ndarray) -> np.ndarray:
        return folds.held_weight() * folds.losses(folds.probabilities(held.astype(float)))

    by_words = held = held_with([])
    for trial in sorted(trials, key=lambda trial: folds.log_loss(held_with([trial]))):
        with_it = held_with([*choice.kept, trial])
        gains = (losses(held) - losses(with_it)) / max(losses(held).mean(), 1e-9)
        verb = "lowers" if gains.mean() > 0 else "raises"
        reason = f"it {verb} the loss on held-out labels by {abs(gains.mean()):.0%}"
        cost = trial.embedder.encoder.cost
        if tokens <= constants.SHORT:  # there it nearly always helps, so the burden of proof is on leaving it out
            added_time = cost / sum(kept.embedder.encoder.cost for kept in choice.kept) if choice.kept else 0
            is_kept = not helps(-gains, -constants.ANOTHER_ENCODER * added_time)
        else:
            is_kept = helps(gains, constants.COST_PER_TOKEN * (tokens * cost - constants.SHORT))
        if is_kept and gains.mean() <= 0:
            reason = "it usually helps on short texts, and held-out labels show no harm"
        if not is_kept and gains.mean() > 0:
            reason += ", which is too little evidence to spend its time"
            if (points := folds.score(with_it) - folds.score(held)) > 0 and not choice.forgone:
                of_corpus = trial.tokens / len(trial.vectors) * evidence.training.corpus_size
                choice.forgone = {"gain": points, "tokens": round(of_corpus)}
        if not is_kept and trial.embedder.asked_for:
            reason, is_kept = f"it was asked for, though {reason}", True
        choice.keep(trial, is_kept, reason)
        held = with_it if is_kept else held
    if len(choice.kept) > 1:
        gain = 1 - folds.log_loss(held) / folds.log_loss(by_words)
        choice.reason = f"they lower the loss on held-out labels by {gain:.0%}"


def _choose(embedder: Embedder, gathered: Gathered, evidence: Evidence, names: list[str]) -> Choice:
    texts, folds, choice = gathered.labelled_texts, evidence.folds, Choice()
    evidence = replace(evidence, sample=evidence.labelled.take(slice(0)))
    enough = 400  # texts to tell the languages by
    typical = gathered.drawn_texts[:enough] or texts
    foreign = embedder.encoder.unknown_share(typical)
    # Labels cannot judge an encoder on languages that they lack. Only one that knows them all carries them over.
    documents = list(compress(texts, folds.origins != Origin.NAME))[:enough]
    if foreign >= constants.SOME_FOREIGN and embedder.encoder.unknown_share(documents or texts) < foreign / 3:
        multilingual = embedder.another(MULTILINGUAL)
        if multilingual and multilingual.encoder.knows(typical):
            reason = f"about {foreign:.0%} of the corpus is in languages that the labels lack"
            choice.keep(_try(multilingual, texts, names, evidence, EMBEDDED), True, reason)
            return replace(choice, labels_lack_languages=True)

    trials: list[Trial] = []
    for candidate, view in zip(filter(None, _candidates(embedder, typical, foreign, choice)), embedded_views(3)):
        tokens = sum(trial.tokens for trial in trials) + candidate.tokens(texts)
        if tokens > constants.BUDGETS[embedder.effort].labels and not candidate.asked_for:
            choice.note(candidate, False, "reading so many labelled documents would exceed its budget")
        else:
            trials.append(_try(candidate, texts, names, evidence, view))
    if not trials:
        return choice

    tokens = 0.0 if embedder.effort == "best" else embedder.encoder.lengths(typical).mean()
    is_short, has_few = tokens <= constants.SHORT, len(folds.held) < 2 * folds.shape[1]
    if has_few and Origin.NAME in folds.origins:
        reason, is_kept = "the classes are known mostly by their names", True
    elif folds.shape[1] == 1:
        reason, is_kept = "held-out labels of one class cannot judge it, and it usually helps", True
    elif len(folds.held) == 0 or (has_few and Origin.WEAK in folds.origins):
        length = "short" if is_short else "long"
        reason, is_kept = f"too few labels can be held out, and the texts are {length}", is_short
    else:
        _judge(trials, evidence, tokens, choice)
        return choice
    for trial in trials:
        choice.keep(trial, is_kept or embedder.asked_for, reason)
    return choice


def _with_term_vectors(evidence: Evidence, embedder: Embedder) -> Evidence:
    """Each frequent term gets a vector, centred so that the average document has none."""
    labelled, sample = evidence.labelled, evidence.sample
    n_terms = labelled[TERMS].shape[1]  # fewer than the vocabulary's if the reducer has chosen among them
    if n_terms != len(embedder.terms) or not fits_dense(n_terms, evidence.folds.shape):
        return evidence
    table = embedder.kept_vectors("encode terms", embedder.terms[: constants.LARGE_SAMPLE].tolist())
    table = centred(table, table.mean(axis=0)) if len(table) else table
    usage = np.ravel(labelled[TERMS].sum(axis=0) + sample[TERMS].sum(axis=0))[: len(table)]
    table = table - usage @ table / max(usage.sum(), 1e-9)
    labelled, sample = (rows.plus(TERM_VECTORS, rows[TERMS][:, : len(table)] @ table) for rows in (labelled, sample))
    return replace(evidence, labelled=labelled, sample=sample, term_table=table)


def _self_trained(labelled: np.ndarray, sample: np.ndarray, folds: Folds) -> np.ndarray:
    """The weights of a ridge regression after three rounds of self-training. It is a quick likeness of the rounds."""
    weights = constants.LABEL_WEIGHT * folds.balanced_weight[:, :1]
    gram, of_labels = labelled.T @ (weights * labelled) + sample.T @ sample, labelled.T @ (weights * folds.labels)
    inverse = np.linalg.inv(gram + (np.trace(gram) / len(gram) + 1e-6) * np.eye(len(gram), dtype=np.float32))
    solution = of_labels
    for _ in range(3):
        guesses = (sample @ solution).argmax(axis=1)[:, None] == np.arange(folds.shape[1])
        solution = inverse @ (of_labels + sample.T @ guesses.astype(np.float32))
    return solution


def _read_until_settled(trial: Trial, texts: list[str], folds: Folds, least: int) -> np.ndarray:
    """The vectors of the first `texts`. Their number doubles until that hardly changes the predictions."""
    vectors = trial.vectors[:0]
    for count in (len(texts) // part for part in (4, 2) if len(texts) // part >= least):
        vectors = np.vstack([vectors, trial.embedder.kept_vectors("encode sample", texts[len(vectors) : count])])
        labelled, sample = (centred(rows, vectors.mean(axis=0)) for rows in (trial.vectors, vectors))
        by_half, by_all = (sample @ _self_trained(labelled, sample[:end], folds) for end in (count // 2, count))
        if np.mean(by_half.argmax(axis=1) != by_all.argmax(axis=1)) < constants.SETTLED:
            return vectors
    return np.vstack([vectors, trial.embedder.kept_vectors("encode sample", texts[len(vectors) :])])


def _with_views(choice: Choice, gathered: Gathered) -> Evidence:
    """The encoders read as much of the sample as pays, and as their budget allows."""
    trials, folds = choice.kept, gathered.folds
    drawn, embedders = gathered.drawn_texts[: constants.LARGE_SAMPLE], [trial.embedder for trial in trials]
    tokens = embedders[0].encoder.lengths(drawn) * sum(embedder.encoder.cost for embedder in embedders)
    drawn = drawn[: int(np.searchsorted(np.cumsum(tokens), constants.BUDGETS[embedders[0].effort].sample))]
    # A rare label, class or language moves few predictions, and still needs all the documents that it can get.
    reads_all = gathered.has_other or folds.multi_label or choice.labels_lack_languages or embedders[0].effort == "best"
    # The graph and the student gain from documents that a ridge regression does not need, so some are always read.
    least = len(drawn) if reads_all else max(2500, 150 * folds.shape[1])
    of_drawn = [_read_until_settled(trials[0], drawn, folds, least)]
    drawn = drawn[: len(of_drawn[0])]
    of_drawn += [embedder.kept_vectors("encode sample", drawn) for embedder in embedders[1:]]
    evidence = gathered.evidence(drawn=len(drawn))
    labelled, sample = evidence.labelled, evidence.sample
    centres, names = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for view, trial, vectors in zip(embedded_views(len(trials)), trials, of_drawn):
        vectors = vectors[gathered.in_pool[: len(drawn)]][: len(sample)]
        centres[view] = np.vstack([trial.vectors, vectors]).mean(axis=0)
        labelled = labelled.plus(view, centred(trial.vectors, centres[view]))
        sample = sample.plus(view, centred(vectors, centres[view]))
        if trial.names is not None:
            names[view] = trial.names
    evidence = replace(evidence, labelled=labelled, sample=sample, names=names, centres=centres)
    per_document = float(tokens.mean() if len(tokens) else sum(trial.tokens for trial in trials) / len(labelled))
    evidence = replace(evidence, encoders=[each.encoder for each in embedders], tokens_per_document=per_document)
    return _with_term_vectors(evidence, min(embedders, key=lambda embedder: embedder.encoder.cost))


def without_axes(vectors: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return (vectors - vectors @ axes.T @ axes).astype(np.float32)


def _across_languages(evidence: Evidence, is_foreign: np.ndarray) -> Evidence:
    """A multilingual encoder's vectors tell a text's language too, and the rounds would learn that as a class.

    So they lose the axes on which foreign texts differ most from the nearest text in the labels' language, which says
    much the same. The languages' own means would not do: they also differ by the classes that are common in each.
    """
    from sklearn.metrics import pairwise_distances_argmin  # slow to import, and seldom needed

    labelled, sample = evidence.labelled[EMBEDDED], evidence.sample[EMBEDDED]
    foreign, home = sample[is_foreign], np.vstack([labelled, sample[~is_foreign]])
    gaps = foreign - home[pairwise_distances_argmin(foreign, home)]
    axes = np.linalg.svd(gaps, full_matrices=False)[2][: constants.LANGUAGE_AXES]
    return replace(
        evidence,
        labelled=evidence.labelled.plus(EMBEDDED, without_axes(labelled, axes)),
        sample=evidence.sample.plus(EMBEDDED, without_axes(sample, axes)),
        names={view: without_axes(names, axes) for view, names in evidence.names.items()},
        is_foreign=is_foreign,
        language_axes=axes,
    )


def with_encoders(embedder: Embedder, gathered: Gathered, names: list[str]) -> tuple[Evidence, Summary]:
    """The evidence with the views of any encoders, and what was chosen and why.

    `names` has each class's name in words, or "" if it says nothing.
    """
    evidence = gathered.evidence()
    choice = _choose(embedder, gathered, evidence, names)
    told = [verdict for verdict in choice.verdicts if verdict["used"]] or choice.verdicts[:1]
    summary: Summary = {
        "model": " and ".join(verdict["model"] for verdict in told),
        "used": bool(choice.kept),
        "reason": choice.reason or told[0]["reason"],
        "encoders": choice.verdicts,
        "best": choice.forgone,
    }
    if choice.kept:
        evidence = _with_views(choice, gathered)
        summary["documents"] = len(evidence.labelled) + len(evidence.sample)
        summary["tokens_per_document"] = evidence.tokens_per_document
    if choice.labels_lack_languages:
        texts = list(compress(gathered.drawn_texts, gathered.in_pool))[: len(evidence.sample)]
        if (is_foreign := embedder.encoder.are_foreign(texts)).any():
            evidence = _across_languages(evidence, is_foreign)
    return evidence, summary | {"tokens_per_second": embedder.tokens_per_second()}
