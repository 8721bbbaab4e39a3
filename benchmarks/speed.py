"""tf-idf, PCA and the whole `train` on the 100,000 IMDB reviews, beside scikit-learn."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from sklearn.decomposition import PCA, TruncatedSVD

from benchmarks import corpora, peer_script
from benchmarks.measure import PEER, SCALECAT, accuracy, race, report, run
from scalecat import RandomizedPCA, Tfidf


def stages(repeats: int) -> None:
    texts = corpora.all_reviews()[0].tolist()
    RandomizedPCA().fit_transform(Tfidf().fit_transform(texts[:2000]))  # compile
    calls = {
        "ours": lambda: Tfidf(min_df=2).fit_transform(texts),
        "peer": lambda: peer_script.vectorizer().fit_transform(texts),
    }
    seconds, results = race(calls, repeats)
    report("tf-idf", seconds["ours"], seconds["peer"])

    X = results["peer"]
    calls = {
        "ours": lambda: RandomizedPCA(100).fit_transform(X),
        "TruncatedSVD": lambda: TruncatedSVD(100, random_state=0).fit_transform(X),
        "PCA": lambda: PCA(100, svd_solver="arpack", random_state=0).fit_transform(X),
    }
    seconds, results = race(calls, repeats)
    peer = min(("TruncatedSVD", "PCA"), key=seconds.__getitem__)
    ours, theirs = (results[name].var(axis=0, dtype=float).sum() for name in ("ours", peer))
    report("PCA", seconds["ours"], seconds[peer], f"The peer is {peer}; {ours / theirs:.1%} of its variance.")


def whole(repeats: int, folder: Path) -> None:
    split = corpora.imdb()
    corpus = corpora.write_jsonl(folder / "reviews.jsonl", *corpora.all_reviews())
    test = corpora.write_jsonl(folder / "test.jsonl", split.test_texts, split.test_labels)
    train: Any = (*SCALECAT, "train", corpus, "--json", "-o")
    limited = run(*train, folder / "default", "--workers", 2, "--memory-limit", "1GiB", memory=True)
    print(f"train with 2 workers of 1 GiB: finished, largest process {limited.largest_gib:.2f} GiB")
    calls = {
        "words": lambda: run(*train, folder / "words", "--embeddings", "none"),
        "default": lambda: run(*train, folder / "default"),
        "peer": lambda: run(*PEER, "train", corpus, folder / "peer"),
    }
    seconds, results = race(calls, repeats)
    scores = {}
    for name in calls:
        command = (
            (*PEER, "predict", folder / name, test)
            if name == "peer"
            else (*SCALECAT, "predict", folder / name, test, "-o")
        )
        run(*command, folder / f"{name}.csv")
        scores[name] = accuracy(folder / f"{name}.csv", split.test_labels)
    for name in ("words", "default"):
        report(
            f"train, {name}", seconds[name], seconds["peer"], f"Accuracy {scores[name]:.1f}, peer {scores['peer']:.1f}."
        )
    summary = json.loads(results["words"].stdout)
    covered = [step["documents"] for step in (summary["vocabulary"], summary["reduction"], *summary["rounds"][1:])]
    print(f"documents covered by frequencies, PCA and each round: {covered}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["stages", "train"])
    args = parser.parse_args()
    if args.only != "train":
        stages(args.repeats)
    if args.only != "stages":
        with tempfile.TemporaryDirectory() as scratch:
            whole(args.repeats, Path(scratch))
