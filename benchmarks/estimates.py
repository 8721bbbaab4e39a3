"""Whether `train` tells the truth.

intervals  how often its 90% interval is given, and how often it holds or is withheld, by how labels were chosen
suspects   how many of the labels that it lists are wrong, with 5% of them flipped and with none
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np

from benchmarks import corpora
from benchmarks.few_labels import Features, show
from scalecat import Categorizer

LABELS = {"20ng": 200, "r8": 80, "spam": 60, "stackoverflow": 100}
FLIPPED = 0.05


def fit(data: Features, y: np.ndarray, args: argparse.Namespace, **settings: object) -> Categorizer:
    return Categorizer(cache=data.cache.name, embeddings=args.embeddings, **settings).fit(data.split.texts, y)


def outcome(data: Features, model: Categorizer, y: np.ndarray, truth: np.ndarray) -> tuple[bool, bool]:
    """Whether an interval was given, and whether it was withheld or holds the accuracy on the pool."""
    if (estimate := model.summary_["accuracy_estimate"]) is None:
        return False, True
    pool = np.equal(y, None)
    accuracy = np.mean(model.predict(data.split.texts)[pool] == truth[pool])
    return True, estimate["low"] <= accuracy <= estimate["high"]


def intervals(args: argparse.Namespace) -> None:
    found = defaultdict(list)
    for name in args.corpora:
        data = Features(corpora.SPLITS[name](0))
        split, count = data.split, LABELS[name]
        for seed in args.seeds:
            draws = {"proportional": split.draw(count, seed), "equal": split.draw(count, seed, equal=True)}
            draws["suggested"] = y = split.draw(count // 2, seed)
            first = fit(data, y, args)
            rows = np.array(first.suggest(split.texts, count // 2)["id"].to_pylist(), int)
            y[rows] = split.labels[rows]

            # A person takes clear cases: here, from the third of each class that a first model is surest of.
            sureness, random = first.predict_proba(split.texts), np.random.default_rng(seed)
            draws["clear cases"] = y = np.full(len(split.texts), None, object)
            for code, label in enumerate(first.classes_):
                own = np.flatnonzero(split.labels == label)
                clear = own[np.argsort(-sureness[own, code])[: len(own) // 3]]
                y[random.permutation(clear)[: count // len(first.classes_)]] = label

            if len(first.classes_) >= 8:
                wanted = random.choice(first.classes_, len(first.classes_) // 4, replace=False)
                draws["large other, no flag"] = np.where(np.isin(split.labels, wanted), draws["equal"], None)
            for kind, y in draws.items():
                found[kind].append(outcome(data, fit(data, y, args), y, split.labels))
    show("labels", "runs", "interval given, %", "holds or is withheld, %")
    for kind, outcomes in found.items():
        show(kind, len(outcomes), *100 * np.mean(outcomes, axis=0))


def suspects(args: argparse.Namespace) -> None:
    show("corpus", "flipped", "listed", "of those, flipped", "listed with none flipped")
    for name in args.corpora:
        data, totals = Features(corpora.SPLITS[name](0)), np.zeros(4, int)
        classes = np.unique(data.split.labels)
        for seed in args.seeds:
            y, random = data.split.draw(200, seed), np.random.default_rng(seed)
            of_clean = len(fit(data, y, args).summary_["mislabelled"])
            flipped = random.choice(np.flatnonzero(np.not_equal(y, None)), round(FLIPPED * 200), replace=False)
            for row in flipped:
                y[row] = random.choice(classes[classes != y[row]])
            listed = [suspect["row"] for suspect in fit(data, y, args).summary_["mislabelled"]]
            totals += [len(flipped), len(listed), np.isin(listed, flipped).sum(), of_clean]
        show(name, *totals)


if __name__ == "__main__":
    parts = {"intervals": intervals, "suspects": suspects}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--corpora", nargs="+", choices=LABELS, default=list(LABELS))
    parser.add_argument("--embeddings", default="auto")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="settings are chosen on seeds from 100 up")
    args = parser.parse_args()
    args.seeds = range(args.first_seed, args.first_seed + args.seeds)
    warnings.simplefilter("ignore")
    parts[args.part](args)
