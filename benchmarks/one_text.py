"""`predict` on one text from Python, words only, beside the pipeline of `peer_script.py`."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from distributed import Client
from sklearn.pipeline import make_pipeline

from benchmarks import corpora, peer_script
from scalecat import Categorizer
from scalecat.experiments.draws import Split

LABELS = 200
Predict = Callable[[list[str]], object]


def compare(title: str, rivals: Mapping[str, Predict], texts: Sequence[str]) -> None:
    """The two take turns on each text, so that a busy machine slows both alike."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for text in texts:
        for name, predict in rivals.items():
            start = time.perf_counter()
            predict([text])
            seconds[name].append(time.perf_counter() - start)
    ours, theirs = (1000 * statistics.median(seconds[name]) for name in ("scalecat", "scikit-learn"))
    print(f"{title}: median {ours:.2f} ms, scikit-learn {theirs:.2f} ms, {theirs / ours:.1f}x", flush=True)


def _reviews(split: Split, documents: int) -> tuple[list[str], np.ndarray]:
    labels = np.array(split.draw(LABELS, seed=0), object)[: len(split.labels)]
    rows = np.argsort(np.equal(labels, None), kind="stable")[:documents]  # the labelled ones first
    return [split.texts[row] for row in rows], labels[rows]


def main(documents: int, calls: int) -> None:
    split = corpora.imdb()
    texts, labels = _reviews(split, documents)
    model = Categorizer(embeddings="none").fit(texts, labels)
    peer = make_pipeline(peer_script.vectorizer(), peer_script.lsa(), peer_script.self_training())
    peer.fit(texts, np.where(np.equal(labels, None), -1, labels))
    rivals = {"scalecat": model.predict, "scikit-learn": peer.predict}
    compare("without a client", rivals, split.test_texts[:calls])
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        compare("with a client open", rivals, split.test_texts[:calls])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=25_000, help="IMDB reviews to train on")
    parser.add_argument("--calls", type=int, default=500)
    args = parser.parse_args()
    main(args.documents, args.calls)
