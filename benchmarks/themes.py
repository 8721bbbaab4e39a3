"""`themes`, with default settings.

quality  `themes` with the true number, then `train` on its draft and no label. The normalised mutual information with
         the true classes, beside k-means on MiniLM, which for German is the multilingual one. The goal is no less on
         any corpus, and 0.02 more on average
scale    the whole command on a million synthetic queries and on 30,000, beside `ingest`. The goal is that the million
         add only the time of reading them
"""

import argparse
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import corpora, synthetic_texts
from benchmarks.measure import SCALECAT, run
from scalecat import Categorizer
from scalecat.embed.defaults import MINILM, MULTILINGUAL, pinned_encoder

CORPORA = ("banking", "stackoverflow", "clinc", "german")
TEXTS = 3000
FEW = 30_000


def drawn(name: str, seed: int) -> tuple[list[str], np.ndarray]:
    """Seeds 0 to 99 share their texts, so that those are encoded once. So do 100 to 199, which are for tuning."""
    split = corpora.requests("de-DE") if name == "german" else corpora.SPLITS[name](0)
    rows = np.random.default_rng(seed // 100 * 100).permutation(len(split.labels))[:TEXTS]
    return list(split.texts[rows]), split.labels[rows]


def scores(name: str, seed: int) -> list[float]:
    texts, truth = drawn(name, seed)
    count = len(set(truth))
    draft = {theme["name"]: theme["description"] for theme in Categorizer(seed=seed).themes(texts, count)}
    ours = Categorizer(classes=draft, seed=seed).fit(texts).predict(texts)
    vectors = pinned_encoder(MULTILINGUAL if name == "german" else MINILM).encode(texts)
    peer = KMeans(count, n_init=10, random_state=seed).fit_predict(vectors)
    return [normalized_mutual_info_score(truth, found) for found in (ours, peer)]


def quality(args: Namespace, folder: Path) -> None:
    gains = []
    for name in args.corpora:
        ours, peer = np.mean([scores(name, seed) for seed in args.seeds], axis=0)
        gains.append(ours - peer)
        print(f"{name}: {ours:.3f}, k-means on MiniLM {peer:.3f}, {ours - peer:+.3f}", flush=True)
    print(f"on average {np.mean(gains):+.3f}")


def scale(args: Namespace, folder: Path) -> None:
    split, seconds = corpora.banking(), []
    for count in FEW, args.documents:
        texts, _ = synthetic_texts.varied(split.texts, split.labels, count)
        corpus = corpora.write_jsonl(folder / f"{count}.jsonl", texts, [None] * count)
        themes = run(*SCALECAT, "themes", corpus, "--seed", args.seeds[0]).seconds
        ingest = run(*SCALECAT, "ingest", corpus, "-o", folder / f"{count}.zarr").seconds
        seconds.append([themes, ingest])
        print(f"{count:,} documents: themes {themes:.1f} s, ingest {ingest:.1f} s", flush=True)
    print("The larger corpus adds {:.1f} s to themes, and {:.1f} s to ingest.".format(*np.diff(seconds, axis=0)[0]))


if __name__ == "__main__":
    parts = {"quality": quality, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--corpora", nargs="+", choices=[*corpora.SPLITS, "german"], default=CORPORA)
    parser.add_argument("--documents", type=int, default=1_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[args.part](args, Path(scratch))
