"""Piles in which most documents have no class, or none has a label. Default settings, beside simple scripts.

other   a quarter of the classes are wanted, with 5 labels each: macro F1, AUROC and the share of the rest
scope   CLINC150's out-of-scope test queries, with 5 labels a class: AUROC
cost    accuracy with and without --other, where every document has a class
names   accuracy from the classes' names, with no label
needle  one class is 1% of the pool and has 5 labels: average precision on the pool, and the class's share
"""

import argparse
import tempfile
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from benchmarks import corpora, minilm_script, peer_script
from benchmarks.corpora import OTHER
from benchmarks.few_labels import show
from benchmarks.short_texts import draw, load
from scalecat import Categorizer

# At most three plain words a class, written before any result was seen. Other classes go by their names.
WORDS = {
    "alt.atheism": "atheism",
    "comp.graphics": "computer graphics",
    "comp.os.ms-windows.misc": "Microsoft Windows",
    "comp.sys.ibm.pc.hardware": "IBM PC hardware",
    "comp.sys.mac.hardware": "Apple Mac hardware",
    "comp.windows.x": "X Window System",
    "misc.forsale": "for sale",
    "rec.autos": "cars",
    "rec.motorcycles": "motorcycles",
    "rec.sport.baseball": "baseball",
    "rec.sport.hockey": "hockey",
    "sci.crypt": "cryptography",
    "sci.electronics": "electronics",
    "sci.med": "medicine",
    "sci.space": "space",
    "soc.religion.christian": "Christianity",
    "talk.politics.guns": "gun politics",
    "talk.politics.mideast": "Middle East politics",
    "talk.politics.misc": "politics",
    "talk.religion.misc": "religion",
    "neg": "bad movie",
    "pos": "great movie",
}


def show_means(name: str, rows: Sequence[Sequence[float]]) -> None:
    """The mean of each column, in percent."""
    show(name, *100 * np.mean(rows, axis=0))


def fit(texts: np.ndarray, y: np.ndarray, args: Namespace, **settings: object) -> Categorizer:
    return Categorizer(cache=args.cache, **settings).fit(texts, y)


def chance_of(name: str, model: Categorizer, probabilities: np.ndarray) -> np.ndarray:
    return probabilities[:, list(model.classes_).index(name)]


def macro_f1(truth: np.ndarray, guesses: np.ndarray) -> float:
    return f1_score(truth, guesses, average="macro")


def script_guesses(texts: np.ndarray, y: np.ndarray, test_texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The MiniLM script's class for each test text, and its confidence."""
    model = minilm_script.fit_memoised(texts, y)
    probabilities = model.predict_proba(minilm_script.memoised_vectors(test_texts))
    return model.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)


def other(args: Namespace) -> None:
    peers = ["MiniLM script at its best cut", "its AUROC"] if args.peers else []
    show("corpus", "macro F1", "AUROC", "true share", "estimated share", *peers)
    for name in args.corpora or ("banking", "clinc"):
        found = []
        for seed in args.seeds:
            split, y = corpora.mostly_other(load(name, args), seed)
            truth, wanted = split.test_labels, split.test_labels != OTHER
            model = fit(split.texts, y, args, other=OTHER)
            probabilities = model.predict_proba(split.test_texts)
            row = [
                macro_f1(truth, model.classes_[probabilities.argmax(axis=1)]),
                roc_auc_score(wanted, -chance_of(OTHER, model, probabilities)),
                np.mean(split.labels[np.equal(y, None)[: len(split.labels)]] == OTHER),
                model.summary_["class_shares"][OTHER],
            ]
            if args.peers:
                guesses, confidence = script_guesses(split.texts, y, split.test_texts)
                cuts = np.quantile(confidence, np.linspace(0, 1, 101))  # the peer's cut is chosen on the test set
                row.append(max(macro_f1(truth, np.where(confidence >= cut, guesses, OTHER)) for cut in cuts))
                row.append(roc_auc_score(wanted, confidence))
            found.append(row)
        show_means(name, found)


def scope(args: Namespace) -> None:
    show("corpus", "AUROC of 1 - P(other)", "of the best class's probability", *["MiniLM script"] * args.peers)
    split, found = load("clinc", args), []
    strangers = np.array([text for text, _ in corpora.clinc_parts()["oos_test"]], object)
    texts = np.concatenate([split.test_texts, strangers])
    in_scope = np.arange(len(texts)) < len(split.test_texts)
    for seed in args.seeds:
        y = draw(split, seed)
        model = fit(split.texts, y, args, other=OTHER)
        probabilities = model.predict_proba(texts)
        scores = [-chance_of(OTHER, model, probabilities), probabilities[:, model.classes_ != OTHER].max(axis=1)]
        if args.peers:
            scores.append(script_guesses(split.texts, y, texts)[1])
        found.append([roc_auc_score(in_scope, score) for score in scores])
    show_means("clinc", found)


def cost(args: Namespace) -> None:
    show("corpus", "accuracy", "with --other", "cost", "estimated share of other")
    for name in args.corpora or ("banking", "clinc", "stackoverflow"):
        split, found = load(name, args), []
        for seed in args.seeds:
            models = [fit(split.texts, draw(split, seed), args, other=flag) for flag in (None, OTHER)]
            plain, flagged = (model.score(split.test_texts, split.test_labels) for model in models)
            found.append([plain, flagged, plain - flagged, models[1].summary_["class_shares"][OTHER]])
        show_means(name, found)


def names(args: Namespace) -> None:
    show("corpus", "accuracy", *["cosine to the names on MiniLM"] * args.peers)
    for name in args.corpora or ("20ng", "banking", "imdb"):
        split, found, peer = load(name, args), [], []
        words = {label: WORDS.get(label, label.replace("_", " ")) for label in sorted(set(split.labels))}
        if args.peers:
            centres = minilm_script.memoised_vectors(np.array(list(words.values()), object))
            nearest = (minilm_script.memoised_vectors(split.test_texts) @ centres.T).argmax(axis=1)
            peer.append(np.mean(np.array(list(words), object)[nearest] == split.test_labels))
        for seed in args.seeds:
            model = fit(split.texts, np.full(len(split.texts), None), args, classes=words, seed=seed)
            found.append([model.score(split.test_texts, split.test_labels), *peer])
        show_means(name, found)


def needle(args: Namespace) -> None:
    peers = ["cosine on MiniLM", "cosine on tf-idf"] if args.peers else []
    show("corpus", "average precision", "true share", "estimated share", *peers)
    for name in args.corpora or ("banking", "clinc", "stackoverflow"):
        found = []
        for seed in args.seeds:
            texts, member, y = corpora.needle(load(name, args), seed)
            pool = np.equal(y, None)
            model, label = fit(texts, y, args, other=OTHER), y[~pool][0]
            precision = average_precision_score(member[pool], chance_of(label, model, model.predict_proba(texts))[pool])
            row = [precision, member[pool].mean(), model.summary_["class_shares"][label]]
            if args.peers:
                for rows in (minilm_script.memoised_vectors(texts), peer_script.vectorizer().fit_transform(texts)):
                    cosine = rows[pool] @ np.asarray(rows[~pool].mean(axis=0)).ravel()
                    row.append(average_precision_score(member[pool], cosine))
            found.append(row)
        show_means(name, found)


if __name__ == "__main__":
    parts = {"other": other, "scope": scope, "cost": cost, "names": names, "needle": needle}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("part", nargs="?", choices=parts, default="other")
    add("--corpora", nargs="+", choices=corpora.SPLITS, help="by default, each part has its own")
    add("--seeds", type=int, default=5)
    add("--first-seed", type=int, default=0, help="settings are chosen on seeds from 100 up")
    add("--no-peers", dest="peers", action="store_false", help="scalecat alone")
    add("--classes", type=int, help="keep only this many of a corpus's classes, for a quick trial")
    add("--cache", metavar="FOLDER", help="keep features here between runs (default: a temporary folder)")
    args = parser.parse_args()
    args.seeds = range(args.first_seed, args.first_seed + args.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        args.cache = args.cache or scratch
        parts[args.part](args)
