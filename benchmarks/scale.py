"""`train` and `predict` on words alone, on the synthetic corpus of `grown`: `python -m benchmarks.scale`.

The peer is the scikit-learn script, fitted on 50,000 random documents. On all of them it is ten times slower and
hardly more accurate. A tenth of the documents shows how time and memory grow.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import corpora, grown
from benchmarks.measure import PEER, SCALECAT, Run, accuracy, report, run

PEER_SAMPLE = 50_000


def _report(work: str, ours: Run, peer: Run) -> None:
    report(work, ours.seconds, peer.seconds, f"Memory {ours.total_gib:.2f} GiB, peer {peer.total_gib:.2f} GiB.")


def main(folder: Path, documents: int) -> None:
    model, peer, output = folder / "model", folder / "peer", folder / "predictions.csv"
    for count in documents // 10, documents:
        corpus = grown.corpus(folder, count)
        trained = run(*SCALECAT, "train", corpus, "-o", model, "--embeddings", "none", memory=True)
        predicted = run(*SCALECAT, "predict", model, corpus, "-o", output, memory=True)
        for work, done in ("train", trained), ("predict", predicted):
            print(f"{count:,} documents: {work} {done.seconds:.1f} s, {done.total_gib:.2f} GiB", flush=True)
    _report("train", trained, run(*PEER, "train", corpus, peer, PEER_SAMPLE, memory=True))
    _report("predict", predicted, run(*PEER, "predict", peer, corpus, folder / "peer.csv", memory=True))

    split = corpora.imdb()
    test = corpora.write_jsonl(folder / "test.jsonl", split.test_texts, split.test_labels)
    run(*SCALECAT, "predict", model, test, "-o", output)
    run(*PEER, "predict", peer, test, folder / "peer.csv")
    ours, theirs = (accuracy(path, split.test_labels) for path in (output, folder / "peer.csv"))
    print(f"Accuracy {ours:.1f}, peer {theirs:.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000, help="a million need about 4 GB of disk")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().documents)
