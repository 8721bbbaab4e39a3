"""The whole `train` on the SMS messages, words only, beside the scikit-learn script on the same file.

With every label and with 200, and on first use, when Numba has compiled nothing yet.
"""

import argparse
import compileall
import os
import resource
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import orjson

import scalecat
from benchmarks import corpora
from benchmarks.measure import PEER, SCALECAT, report, run

FEW_LABELS = 200


def write_corpus(path: Path, few: bool) -> None:
    texts, labels = corpora.messages()
    order = np.random.default_rng(0).permutation(len(texts))
    labelled = set((order[:FEW_LABELS] if few else order).tolist())
    with open(path, "wb") as file:
        for row, (text, label) in enumerate(zip(texts, labels)):
            record = {"id": str(row), "text": str(text), "label": str(label) if row in labelled else None}
            file.write(orjson.dumps(record) + b"\n")


def timed(*command: object) -> tuple[float, float]:
    """Seconds on the clock, and seconds of CPU, which depend less on what else the machine is doing."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = run(*command).seconds
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(work: str, corpus: Path, repeats: int) -> None:
    """The best of `repeats`. The two take turns, so that a busy spell hits them alike."""
    ours, peer = [], []
    for _ in range(repeats):
        ours.append(timed(*SCALECAT, "train", corpus, "--embeddings", "none", "-o", corpus.with_suffix(".model")))
        peer.append(timed(*PEER, "train", corpus, corpus.with_suffix(".pickle")))
    (seconds, cpu), (peer_seconds, peer_cpu) = np.min(ours, axis=0), np.min(peer, axis=0)
    report(work, seconds, peer_seconds, f"CPU {cpu:.2f} s, peer {peer_cpu:.2f} s, {peer_cpu / cpu:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    compileall.compile_dir(Path(scalecat.__file__).parent, quiet=1)  # as pip does, and has done for scikit-learn
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=f"{folder}/compiled"):
        few, every = Path(folder, "few.jsonl"), Path(folder, "every.jsonl")
        write_corpus(few, few=True)
        write_corpus(every, few=False)
        compare(f"first use, {FEW_LABELS} labels", few, 1)
        compare(f"{FEW_LABELS} labels", few, repeats)
        compare("every label", every, repeats)


if __name__ == "__main__":
    main()
