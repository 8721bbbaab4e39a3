"""`train`, `predict` and a second `train`, with default flags: `python -m benchmarks.everyday [CORPUS ...]`.

The first starts with an empty cache of vectors, and the second has 20 more labels. The peer trains and predicts too.
It is the MiniLM script on short texts, and the scikit-learn script on reviews. Accuracy is on up to 3,000 test
documents.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import corpora
from benchmarks.measure import MINILM, PEER, SCALECAT, accuracy, report, run

# The number of labels, whether the classes get equal numbers, and the peer.
JOBS = {"banking": (385, True, MINILM), "sst2": (100, False, MINILM), "imdb": (200, False, PEER)}
MORE, TEST = 20, 3000


def compare(name: str, folder: Path) -> None:
    split = corpora.SPLITS[name](0)
    count, equal, peer = JOBS[name]
    texts, y = corpora.all_reviews() if name == "imdb" else (split.texts, split.draw(count, 0, equal))
    tested = np.random.default_rng(0).permutation(len(split.test_texts))[:TEST]
    test = corpora.write_jsonl(folder / "test.jsonl", split.test_texts[tested], split.test_labels[tested])
    corpus = corpora.write_jsonl(folder / "train.jsonl", texts, y)
    model, script, output, peer_output = (folder / name for name in ("model", "script", "ours.csv", "peer.csv"))

    def seconds(*words: object) -> float:
        return run(*SCALECAT, *words, vectors=folder / "vectors").seconds

    train, predict = seconds("train", corpus, "-o", model), seconds("predict", model, corpus, "-o", output)
    theirs = run(*peer, "train", corpus, script).seconds + run(*peer, "predict", script, corpus, peer_output).seconds
    seconds("predict", model, test, "-o", output)
    run(*peer, "predict", script, test, peer_output)
    scores = [accuracy(path, split.test_labels[tested]) for path in (output, peer_output)]

    more = np.random.default_rng(0).choice(np.flatnonzero(np.equal(y[: len(split.labels)], None)), MORE, replace=False)
    y[more] = split.labels[more]
    second = seconds("train", corpora.write_jsonl(corpus, texts, y), "-o", model)
    note = f"train {train:.1f} s, predict {predict:.1f} s, second train {second:.1f} s."
    report(name, train + predict, theirs, f"{note} Accuracy {scores[0]:.1f}, peer {scores[1]:.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=list(JOBS))
    for name in parser.parse_args().corpora:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, Path(scratch))
