"""How well an audit answers "how common, where, and did it rise?", by simulation.

python -m benchmarks.groups [--audits 200] [--corpora NAME...]

Each corpus gets one model on words alone, whose probabilities are stored. Audits are then drawn from those arrays with
the product's own rates and estimates, and every answer is the corpus's own label. The months are made up: each audit
gets four new ones of 1,000 documents, and the last two are compared. The class that changes in them is the one with the
lowest recall, among those that have enough documents. The groups by length are real.
"""

import argparse
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.corpora import CACHE, SPLITS, tweets
from scalecat import Categorizer
from scalecat.scored.audit.estimates import (
    Audited,
    Estimate,
    Groups,
    estimate_counts,
    estimate_groups,
    fitted_to_totals,
)
from scalecat.scored.audit.sampling import compared_boosts, row_weights, sampling_rates, smoothed_shares
from scalecat.scored.groups import UNDECIDED, Change, audited_changes

SIZE = 300
MONTH = 1000  # documents
CORPORA = ["reason", "stackoverflow", "banking"]


class Corpus(NamedTuple):
    probabilities: np.ndarray
    truth: np.ndarray  # boolean, of the same shape
    groups: np.ndarray  # from 0 to 3


class Outcome(NamedTuple):
    """Of one audit."""

    counts: Estimate  # of shape (groups, classes)
    true_counts: np.ndarray
    raw_counts: np.ndarray
    changes: list[Change]
    true_changes: np.ndarray

    @property
    def counts_held(self) -> np.ndarray:
        return (self.counts.low.round() <= self.true_counts) & (self.true_counts <= self.counts.high.round())

    @property
    def changes_held(self) -> np.ndarray:
        low, high = np.array([[change["low"], change["high"]] for change in self.changes]).T
        return (low <= self.true_changes + 1e-9) & (self.true_changes - 1e-9 <= high)


def stored(name: str, seed: int) -> dict[str, np.ndarray]:
    """A pool's probabilities, true classes and groups by length."""
    path = CACHE / f"groups-{name}-{seed}.npz"
    if not path.exists():
        if name in ("reason", "sentiment"):
            rows = [row for row in tweets() if row[name]]
            texts, truth = (np.array([row[key] for row in rows], object) for key in ("text", name))
            labels = np.where(np.random.default_rng(seed).permutation(len(rows)) < 200, truth, None)
        else:
            split = SPLITS[name](seed)
            texts, truth, labels = split.texts, split.labels, split.draw(5 * len(set(split.labels)), seed=seed)
        model = Categorizer(embeddings="none").fit(list(texts), list(labels))
        pool, lengths = np.equal(labels, None), list(map(len, texts))
        columns = {"truth": truth, "length": np.digitize(lengths, np.quantile(lengths, [0.15, 0.4, 0.7]))}
        kept = {key: np.array(column, str)[pool] for key, column in columns.items()}
        np.savez(path, classes=model.classes_.astype(str), probabilities=model.predict_proba(list(texts[pool])), **kept)
    return dict(np.load(path))


def months(corpus: Corpus, code: int, members: list[int], random: np.random.Generator) -> Corpus:
    """Made-up months that have so many `members` of one class each."""
    inside, outside = (np.flatnonzero(corpus.truth[:, code] == is_member) for is_member in (True, False))
    rows = []
    for size in members:
        rows += [*random.choice(inside, size, replace=False), *random.choice(outside, MONTH - size, replace=False)]
    return Corpus(corpus.probabilities[rows], corpus.truth[rows], np.repeat(np.arange(len(members)), MONTH))


def audit(corpus: Corpus, pair: list[int], random: np.random.Generator, aim: int | None = None) -> Outcome:
    """Draw an audit, perhaps aimed at a class in the `pair` of groups, and compare those."""
    probabilities, truth, groups = corpus
    predicted = probabilities.argmax(axis=1)[:, None] == np.arange(truth.shape[1])
    inside = (groups == np.arange(groups.max() + 1)[:, None]).astype(float)
    sizes, chosen = inside.sum(axis=1), np.eye(len(inside), dtype=bool)[pair]
    shares = smoothed_shares(predicted.sum(axis=0), len(truth))
    if aim is None:
        rates = sampling_rates(probabilities, shares)
    else:
        rates = sampling_rates(probabilities[:, [aim]], shares[[aim]]) * compared_boosts(sizes, chosen)[groups]
    priorities = random.random(len(truth)) / rates
    *rows, left_out = np.argsort(priorities)[: SIZE + 1]
    weights = row_weights(rates[rows], np.ones(SIZE), priorities[left_out])
    spreads, is_first = weights * (weights - 1), np.ones(SIZE, bool)
    sample = Audited(weights, spreads, is_first, probabilities[rows], predicted[rows], truth[rows])

    totals = estimate_counts(sample, len(truth), probabilities.sum(axis=0), predicted.sum(axis=0))
    covered = Groups(sizes, inside @ probabilities, sparse.csr_matrix(inside[:, rows]))
    counts, true_counts = fitted_to_totals(sample, covered, totals.value), inside @ truth
    by_design = estimate_groups(sample, covered.joined(chosen))
    classes = list(map(str, range(truth.shape[1])))
    changes = audited_changes(classes, counts.value[pair], by_design, sizes[pair], [str(aim)])
    before, after = true_counts[pair] / sizes[pair, None]
    return Outcome(counts, true_counts, inside @ predicted, changes, after - before)


def coverage(outcomes: list[Outcome]) -> str:
    counts = np.mean([outcome.counts_held for outcome in outcomes], axis=(0, 1))
    changes = np.mean([outcome.changes_held for outcome in outcomes], axis=0)
    error = np.sqrt(np.mean([(outcome.counts.value - outcome.true_counts) ** 2 for outcome in outcomes]))
    raw = np.sqrt(np.mean([(outcome.raw_counts - outcome.true_counts) ** 2 for outcome in outcomes]))
    width = np.mean([outcome.counts.high - outcome.counts.low for outcome in outcomes])
    return (
        f"error {error:.1f}, raw {raw:.1f}, width {width:.0f} | shares held {counts.mean():.1%}, worst class "
        f"{counts.min():.1%} | differences held {changes.mean():.1%}, worst class {changes.min():.1%}"
    )


def changed_class(outcomes: list[Outcome], code: int) -> str:
    changes = [outcome.changes[code] for outcome in outcomes]
    estimate = np.mean([change["difference"] for change in changes]) / outcomes[0].true_changes[code]
    held = np.mean([outcome.changes_held[code] for outcome in outcomes])
    shares_held = np.mean([outcome.counts_held[:, code] for outcome in outcomes], axis=0)
    rose = np.mean([change["verdict"] == "rose" for change in changes])
    return (
        f"estimate {estimate:.2f} of the change | held {held:.1%} | share held in the worst month "
        f"{shares_held.min():.1%} | rose {rose:.1%}"
    )


def alarms(outcomes: list[Outcome]) -> float:
    return float(np.mean([any(change["verdict"] != UNDECIDED for change in outcome.changes) for outcome in outcomes]))


def simulate(name: str, args: argparse.Namespace) -> None:
    case = stored(name, args.seed)
    corpus = Corpus(case["probabilities"], case["truth"][:, None] == case["classes"], case["length"].astype(int))
    guesses, sizes = corpus.probabilities.argmax(axis=1), corpus.truth.sum(axis=0)
    recalls = np.array([np.mean(guesses[members] == code) for code, members in enumerate(corpus.truth.T)])
    code = int(np.where(sizes >= 90, recalls, np.inf).argmin())
    random, runs = np.random.default_rng(args.audit_seed), defaultdict(list)
    for _ in range(args.audits):
        runs["planted"].append(audit(months(corpus, code, [28, 28, 28, 78], random), [2, 3], random))
        runs["aimed"].append(audit(months(corpus, code, [30, 30, 30, 90], random), [2, 3], random, code))
        runs["length"].append(audit(corpus, [0, 3], random))
        unchanged = months(corpus, code, random.binomial(MONTH, 0.03, 4).tolist(), random)
        runs["unchanged"].append(audit(unchanged, [2, 3], random))
        runs["unchanged, aimed"].append(audit(unchanged, [2, 3], random, code))
    print(f"{name}: the class that changes is {case['classes'][code]}, with a recall of {recalls[code]:.0%}")
    print(f"  2.8% to 7.8% | {changed_class(runs['planted'], code)}")
    print(f"  3% to 9%, aimed | {changed_class(runs['aimed'], code)}")
    print(f"  all classes by month | {coverage(runs['planted'])}")
    print(f"  all classes by length | {coverage(runs['length'])}")
    print(f"  no change | reported {alarms(runs['unchanged']):.1%}, aimed {alarms(runs['unchanged, aimed']):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the labels")
    parser.add_argument("--audit-seed", type=int, default=0, help="of the months and the audits")
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    args = parser.parse_args()
    for name in args.corpora:
        simulate(name, args)


if __name__ == "__main__":
    main()
