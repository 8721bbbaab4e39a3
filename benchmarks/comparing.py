"""How often the intervals of `--predictions` and `--against` hold, by simulation.

python -m benchmarks.comparing [--audits 200] [--seed 0]

Audits are drawn from arrays with the product's own rates and estimates, and every answer is the corpus's own label.
The columns of BANKING77 are GPT-4's real answers. Those of the airline tweets are the hard answers of a model on words
alone. A retrained model has half as many labels again as the one that it is compared against.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from benchmarks.corpora import tweets
from benchmarks.tasks import gpt4_answers
from scalecat import Categorizer
from scalecat.scored.audit.estimates import Audited, Estimate, WeightedRows, estimate_accuracy, estimate_counts
from scalecat.scored.audit.sampling import agreeing_rate, row_weights, sampling_rates, smoothed_shares
from scalecat.scored.survey import estimate_difference

SIZE = 300
LABELS = (300, 200)  # of the new model and the old
Case = tuple[str, np.ndarray, np.ndarray, np.ndarray]  # its name, the truth, and the new and old probabilities


def one_hot(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.asarray(labels, str)[:, None] == classes


def predicted(probabilities: np.ndarray) -> np.ndarray:
    return np.eye(probabilities.shape[1], dtype=bool)[probabilities.argmax(axis=1)]


def cases(seed: int) -> Iterator[Case]:
    table = gpt4_answers().dropna(subset="gpt4_weaker")
    columns = [table[name].to_numpy(str) for name in ("label", "gpt4", "gpt4_weaker")]
    truth, new, old = (one_hot(column, np.unique(columns)) for column in columns)
    yield "banking, gpt4 against gpt4_weaker", truth, new.astype(float), old.astype(float)
    for name in "sentiment", "reason":
        pairs = list({row["text"]: row[name] for row in tweets() if row[name]}.items())
        texts, labels = np.array(pairs, object)[np.random.default_rng(seed).permutation(len(pairs))].T
        classes, pool, sides = np.unique(labels.astype(str)), slice(max(LABELS), None), []
        for size in LABELS:
            model = Categorizer(embeddings="none").fit(list(texts), [*labels[:size], *[None] * (len(texts) - size)])
            sides.append(model.predict_proba(list(texts[pool])) @ one_hot(model.classes_, classes))
        yield f"tweets' {name}, a retrained model", one_hot(labels[pool], classes), *sides


def usual_rates(probabilities: np.ndarray) -> np.ndarray:
    return sampling_rates(probabilities, smoothed_shares(predicted(probabilities).sum(axis=0), len(probabilities)))


def draw(rates: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, WeightedRows]:
    priorities = random.random(len(rates)) / rates
    order = np.argsort(priorities)
    weights = row_weights(rates[order[:SIZE]], np.ones(SIZE), priorities[order[SIZE]])
    return order[:SIZE], WeightedRows(weights, weights * (weights - 1))


def audited(rows: np.ndarray, weighted: WeightedRows, truth: np.ndarray, probabilities: np.ndarray) -> Audited:
    return Audited(*weighted, np.ones(SIZE, bool), probabilities[rows], predicted(probabilities[rows]), truth[rows])


def holds(estimate: Estimate, true: np.ndarray | float, slack: float = 1e-9) -> np.ndarray:
    return (estimate.low - slack <= true) & (true <= estimate.high + slack)


def single(truth: np.ndarray, probabilities: np.ndarray, rates: np.ndarray, args: argparse.Namespace) -> str:
    """The accuracy and the counts of one model or column."""
    random, guesses, accuracies, counts = np.random.default_rng(args.seed), predicted(probabilities), [], []
    accuracy, sizes, widths = (guesses == truth).all(axis=1).mean(), truth.sum(axis=0), []
    totals = len(truth), probabilities.sum(axis=0), guesses.sum(axis=0)
    for _ in range(args.audits):
        sample = audited(*draw(rates, random), truth, probabilities)
        accuracies.append(holds(estimate_accuracy(sample), accuracy))
        estimate = estimate_counts(sample, *totals)
        counts.append(holds(estimate, sizes, slack=0.5))  # Counts are shown rounded.
        widths.append(np.mean(estimate.high - estimate.low))
    by_class = np.mean(counts, axis=0)[sizes > 0]
    return (
        f"accuracy of {accuracy:.1%} held {np.mean(accuracies):.1%} | counts held {by_class.mean():.1%}, "
        f"worst class {by_class.min():.1%}, width {np.mean(widths):.0f}"
    )


def paired(case: Case, rates: np.ndarray, args: argparse.Namespace) -> dict[str, float]:
    """Unpaired, the two accuracies' intervals from the same audit are added in squares."""
    _, truth, new, old = case
    gains = (predicted(new) == truth).all(axis=1).astype(int) - (predicted(old) == truth).all(axis=1)
    random, runs, everything = np.random.default_rng(args.seed), defaultdict(list), sparse.csr_matrix(np.ones(SIZE))
    for _ in range(args.audits):
        rows, weighted = draw(rates, random)
        difference = estimate_difference(weighted, sparse.csr_matrix(gains[rows]), everything)
        apart = [estimate_accuracy(audited(rows, weighted, truth, side)) for side in (new, old)]
        runs["held"].append(holds(difference, gains.mean()))
        runs["width"].append(difference.high - difference.low)
        runs["unpaired"].append(np.hypot(*(estimate.high - estimate.low for estimate in apart)))
    return {"true": gains.mean(), **{name: np.mean(values) for name, values in runs.items()}}


def simulate(case: Case, args: argparse.Namespace) -> None:
    name, truth, new, old = case
    differs = new.argmax(axis=1) != old.argmax(axis=1)
    print(f"{name}: {len(truth):,} documents, {truth.any(axis=0).sum()} classes, {differs.mean():.1%} answers differ")
    for side, probabilities in ("new", new), ("old", old):
        column = predicted(probabilities).astype(float)
        print(f"  --predictions, {side} | {single(truth, column, usual_rates(column), args)}")
    rates = np.where(differs, 1, agreeing_rate(differs.sum(), len(differs)))
    general, aimed = paired(case, usual_rates(new), args), paired(case, rates, args)
    print(
        f"  --against | {100 * general['true']:+.1f} points held {general['held']:.1%} | width "
        f"{100 * general['width']:.1f} points, {general['width'] / general['unpaired']:.2f} of the unpaired"
    )
    print(
        f"  audit of disagreements | held {aimed['held']:.1%} | width {100 * aimed['width']:.1f} points, "
        f"as from {(general['width'] / aimed['width']) ** 2:.1f} times the answers of an unbounded corpus"
    )
    print(f"  that sheet in `count` | {single(truth, new, rates, args)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the labels and the audits")
    parser.add_argument("--audits", type=int, default=200)
    args = parser.parse_args()
    for case in cases(args.seed):
        simulate(case, args)


if __name__ == "__main__":
    main()
