"""Which pretrained encoders are worth their time. The pile's languages say which to try, and held-out labels judge."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from scalecat.embed.defaults import E5, MULTILINGUAL
from scalecat.features.embedded import Embedder
from scalecat.features.views import REDUCED, TERMS, embedded_views
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import held_out_score
from scalecat.learn.sequel.evidence import Evidence, Gathered
from scalecat.learn.sequel.experts import DenseRidge, Expert, Names, TermRidge
from scalecat.learn.sequel.mixing import ScoredStage, mix_experts, standardised
from scalecat.learn.sequel.stage import centred
from scalecat.linalg.products import unit_rows
from scalecat.store.declared import Summary

ENOUGH_TEXTS = 400  # to tell the languages by
UNKNOWN = "it does not know the language of these texts"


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
    foreign_share: float = 0.0  # see `Evidence`

    def note(self, embedder: Embedder, used: bool, reason: str) -> None:
        self.verdicts.append({"model": embedder.encoder.name, "used": used, "reason": reason})
        self.reason = self.reason or reason


def _fitted(experts: list[Expert], evidence: Evidence) -> dict[str, ScoredStage]:
    stages = {expert.name: expert.fit(evidence, None) for expert in experts}
    return {name: standardised(stage, evidence) for name, stage in stages.items() if stage}


def _name_vectors(embedder: Embedder, names: list[str], vectors: np.ndarray, evidence: Evidence) -> np.ndarray | None:
    """A class that has descriptions is known by those. Names that only number the classes give None."""
    chains, names = evidence.chains, names[: evidence.chains.shape[1]]  # `other` may have no label
    is_named = np.array([any(map(str.isalpha, name)) for name in names])
    found: np.ndarray = np.zeros((len(names), vectors.shape[1]), np.float32)
    found[is_named] = embedder.kept_vectors("encode names", [name for name, own in zip(names, is_named) if own])
    described = chains.targets[chains.is_name, 0].T @ vectors[chains.is_name]
    found = np.where(described.any(axis=1, keepdims=True), unit_rows(described), found)
    is_named = np.abs(found).sum(axis=1) > 0
    if is_named.sum() < 2:
        return None
    found[is_named] -= found[is_named].mean(axis=0)

    # The rank of the right name among all, for each held-out label. Codes put it in the middle.
    scores = centred(vectors, vectors.mean(axis=0))[chains.held] @ found.T
    ranks = (scores.argsort(axis=1).argsort(axis=1) + 0.5) / len(names)
    of_right = ranks[chains.targets[chains.held, 0] > 0] - 0.5
    if len(of_right) < constants.ENOUGH_TO_JUDGE:
        return found
    return found if of_right.sum() > constants.NAMES_EVIDENCE * np.sqrt((of_right**2).sum()) else None


def _try(embedder: Embedder, texts: list[str], names: list[str], evidence: Evidence, view: str) -> Trial:
    vectors = embedder.kept_vectors("encode labels", texts)
    of_names = _name_vectors(embedder, names, vectors, evidence)
    labelled = evidence.labelled.plus(view, centred(vectors, vectors.mean(axis=0)))
    evidence = replace(evidence, labelled=labelled, sample=labelled.take(slice(0)))
    evidence = replace(evidence, names={} if of_names is None else {view: of_names})
    experts = _fitted([DenseRidge(f"encoder ridge, {view}", view), Names(f"names, {view}", view)], evidence)
    return Trial(embedder, embedder.tokens(texts), vectors, of_names, experts)


def _candidates(embedder: Embedder, typical: list[str], foreign: float, choice: Choice) -> Iterator[Embedder | None]:
    """Each is fetched only when its turn comes. It is None if that fails."""
    if embedder.asked_for or (foreign < constants.MOSTLY_FOREIGN and embedder.encoder.knows(typical)):
        yield embedder
        yield embedder.another(E5)
    else:
        choice.verdicts.append({"model": embedder.encoder.name, "used": False, "reason": UNKNOWN})
    if foreign >= constants.SOME_FOREIGN:
        multilingual = embedder.another(MULTILINGUAL)
        yield multilingual if multilingual and multilingual.encoder.knows(typical) else None


def _without_judging(evidence: Evidence, is_short: bool) -> tuple[str, bool] | None:
    """Where held-out labels cannot judge: the reason, and whether to use the encoders."""
    chains = evidence.chains
    if chains.is_name.any() and len(chains.held) < 2 * chains.shape[1]:
        return "the classes are known mostly by their names", True
    if chains.shape[1] == 1:
        return "held-out labels of one class cannot judge it, and it usually helps", True
    if len(chains.held) == 0:
        return f"no label could be held out, and the texts are {'short' if is_short else 'long'}", is_short
    return None


def _judge(trials: list[Trial], evidence: Evidence, spares_time: bool, choice: Choice) -> None:
    """The best encoder comes first. Each stays if it lowers the held-out loss of the words and those before it."""
    chains = evidence.chains
    words = _fitted([TermRidge("term ridge", TERMS), DenseRidge("dense ridge", REDUCED)], evidence)

    def held_with(some: list[Trial]) -> np.ndarray:
        experts = words | {name: expert for trial in some for name, expert in trial.experts.items()}
        return mix_experts(experts, chains)[0].held

    by_words = held = held_with([])
    for trial in sorted(trials, key=lambda trial: chains.log_loss(held_with([trial]))):
        with_it = held_with([*choice.kept, trial])
        removed = chains.log_loss(held) - chains.log_loss(with_it)
        gain = removed / max(chains.log_loss(held), 1e-9)
        reason = f"it {'lowers' if gain > 0 else 'raises'} the loss on held-out labels by {abs(gain):.0%}"
        is_worth_it = gain > (constants.GAIN_OF_ANOTHER if choice.kept else 0)
        if is_worth_it and spares_time and (gain < constants.GAIN_IF_LONG or removed < constants.EVIDENCE_IF_LONG):
            reason, is_worth_it = f"{reason}, which is too little evidence to spend its time on long documents", False
            points = held_out_score(with_it, chains) - held_out_score(held, chains)
            if points > 0 and not choice.forgone:
                choice.forgone = {"gain": points, "tokens_per_document": trial.tokens / len(trial.vectors)}
        if not is_worth_it and trial.embedder.asked_for:
            reason, is_worth_it = f"it was asked for, though {reason}", True
        choice.note(trial.embedder, is_worth_it, reason)
        if is_worth_it:
            choice.kept, held = [*choice.kept, trial], with_it
    if len(choice.kept) > 1:
        gain = 1 - chains.log_loss(held) / chains.log_loss(by_words)
        choice.reason = f"they lower the loss on held-out labels by {gain:.0%}"


def choose_encoders(embedder: Embedder, gathered: Gathered, evidence: Evidence, names: list[str]) -> Choice:
    texts, chains, choice = gathered.labelled_texts, evidence.chains, Choice()
    evidence = replace(evidence, sample=evidence.labelled.take(slice(0)), hints=())
    of_persons = [text for text, is_name in zip(texts, chains.is_name) if not is_name][:ENOUGH_TEXTS]
    typical = gathered.drawn_texts[:ENOUGH_TEXTS] or texts
    foreign = embedder.encoder.unknown_share(typical)

    # Labels cannot judge an encoder on languages that they lack. Only one that knows them all carries them over.
    among_labels = embedder.encoder.unknown_share(of_persons or texts)
    is_uncovered = foreign >= constants.SOME_FOREIGN and among_labels < foreign / 3
    multilingual = embedder.another(MULTILINGUAL) if is_uncovered else None
    if multilingual and multilingual.encoder.knows(typical):
        choice.note(multilingual, True, f"about {foreign:.0%} of the pile is in languages that the labels lack")
        kept = _try(multilingual, texts, names, evidence, embedded_views(1)[0])
        return replace(choice, kept=[kept], foreign_share=foreign)

    trials: list[Trial] = []
    budget = constants.LABEL_TOKENS * (constants.BEST_EFFORT if embedder.effort == "best" else 1)
    for candidate, view in zip(filter(None, _candidates(embedder, typical, foreign, choice)), embedded_views(3)):
        if not candidate.asked_for and sum(trial.tokens for trial in trials) + candidate.tokens(texts) > budget:
            reason = "reading so many labelled documents would exceed its budget"
            choice.verdicts.append({"model": candidate.encoder.name, "used": False, "reason": reason})
        else:
            trials.append(_try(candidate, texts, names, evidence, view))

    spares_time = embedder.encoder.lengths(typical).mean() > constants.SHORT and embedder.effort != "best"
    if not trials:
        choice.reason = choice.verdicts[0]["reason"]
    elif unjudged := _without_judging(evidence, not spares_time):
        reason, is_worth_it = unjudged
        for trial in trials:
            choice.note(trial.embedder, is_worth_it or embedder.asked_for, reason)
        choice.kept = trials if is_worth_it or embedder.asked_for else []
    else:
        _judge(trials, evidence, spares_time, choice)
    return choice
