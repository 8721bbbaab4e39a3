"""Time and memory on the synthetic corpus of `grown`.

million   train and predict on words alone, beside the scikit-learn script, the same fitted on 50,000 random
          documents, and fastText; growth from a tenth of the documents
workers   two workers against one at a million
others    dask-ml's hashing with incremental SGD, and fastText, at a million
ten       ten million documents (needs about 40 GB of disk): memory and scratch data
shares    the less busy of two workers' share of the tasks, on 25,000 reviews, for every method and reduction
graph     a reduction's graphs at the block count of a billion documents, built but not run
"""

import argparse
import json
import pickle
import shutil
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import corpora, grown, recorded
from benchmarks.measure import PEER, SCALECAT, Run, accuracy, race, report, run
from scalecat.runtime import passes
from scalecat.runtime.blocks import identity, stored_blocks

RECORDED = (sys.executable, "-m", "benchmarks.recorded")
OTHER_PEERS = (sys.executable, Path(__file__).with_name("other_peers.py"))
PEER_SAMPLE = 50_000
MEMORY_LIMIT = ("--memory-limit", "1GiB")
LIMITS = ("--workers", 2, *MEMORY_LIMIT)


def _test_accuracy(folder: Path, predict: Any) -> float:
    split = corpora.imdb()
    predict(corpora.write_jsonl(folder / "test.jsonl", split.test_texts, split.test_labels), folder / "test.csv")
    return accuracy(folder / "test.csv", split.test_labels)


def _train(corpus: Path, *flags: Any, program: Any = SCALECAT) -> Run:
    train = (*program, "train", corpus, "-o", corpus.with_name("model"), "--json", *flags)
    done = run(*train, memory=True)
    summary = json.loads(done.stdout)
    covered = [step["documents"] for step in (summary["vocabulary"], summary["reduction"], *summary["rounds"][1:])]
    print(f"train {corpus.name} {flags}: {done.seconds:.1f} s, {done.total_gib:.2f} GiB, covered {covered}", flush=True)
    return done


def _predict(corpus: Path, output: Path, memory: bool = False) -> Run:
    return run(*SCALECAT, "predict", corpus.with_name("model"), corpus, "-o", output, *LIMITS, memory=memory)


def _peer(name: str, program: Any, corpus: Path, *train_arguments: Any) -> tuple[float, float]:
    """The seconds that it takes to train, and to predict."""
    model = corpus.with_name("peer")
    trained = run(*program, "train", corpus, model, *train_arguments, memory=True)
    predict = partial(run, *program, "predict", model)
    seconds, score = predict(corpus, corpus.with_name("peer.csv")).seconds, _test_accuracy(corpus.parent, predict)
    times = f"train {trained.seconds:.1f} s in {trained.total_gib:.1f} GiB, predict {seconds:.1f} s"
    print(f"{name}: {times}, accuracy {score:.1f}", flush=True)
    return trained.seconds, seconds


def million(folder: Path, documents: int = 1_000_000, full_script: bool = True) -> None:
    small, large = grown.corpus(folder, documents // 10), grown.corpus(folder, documents)
    first, second = (_train(corpus, "--embeddings", "none", *LIMITS) for corpus in (small, large))
    print(f"growth: memory {second.total_gib / first.total_gib:.2f}x, time {second.seconds / first.seconds:.1f}x")
    predicted = _predict(large, folder / "ours.csv")
    print(f"scalecat: predict {predicted.seconds:.1f} s, accuracy {_test_accuracy(folder, _predict):.1f}", flush=True)
    peers: dict[str, tuple[Any, ...]] = {f"the script on {PEER_SAMPLE:,}": (PEER, large, PEER_SAMPLE)}
    if find_spec("fasttext"):
        peers["fastText"] = ((*OTHER_PEERS, "fasttext"), large)
    else:
        print("fastText is left out. To run it: pip install '.[benchmarks]'")
    if full_script:
        peers["the script"] = (PEER, large)
    for name, arguments in peers.items():
        train_seconds, predict_seconds = _peer(name, *arguments)
        report(f"train beside {name}", second.seconds, train_seconds)
        report(f"predict beside {name}", predicted.seconds, predict_seconds)


def workers(folder: Path) -> None:
    """Memory is not sampled: the sampler would take time from two workers, and none from one."""
    train: Any = (*SCALECAT, "train", grown.corpus(folder, 1_000_000), "-o", folder / "model", *MEMORY_LIMIT)
    seconds, _ = race({count: partial(run, *train, "--workers", count) for count in ("1", "2")}, 1)
    print(f"two workers {seconds['2']:.1f} s, one {seconds['1']:.1f} s: {seconds['1'] / seconds['2']:.2f}x", flush=True)


def others(folder: Path) -> None:
    for peer in ("dask-ml", "fasttext"):
        _peer(peer, (*OTHER_PEERS, peer), grown.corpus(folder, 1_000_000))


def ten(folder: Path) -> None:
    corpus = grown.corpus(folder, 10_000_000)
    print(f"{corpus.stat().st_size / 1e9:.1f} GB")
    before = shutil.disk_usage(folder).used
    done = _train(corpus, *LIMITS)
    print(f"scratch data: {(done.disk_bytes - before) / corpus.stat().st_size:.2f}x the source")
    done = _predict(corpus, folder / "ours.csv", memory=True)
    print(f"predict: {done.seconds:.0f} s, {done.total_gib:.2f} GiB; accuracy {_test_accuracy(folder, _predict):.1f}")


def shares(folder: Path) -> None:
    split = corpora.imdb()
    corpus = corpora.write_jsonl(folder / "reviews.jsonl", split.texts[:25_000], split.draw(200, seed=0)[:25_000])
    train = (*RECORDED, folder / "record.json", "train", corpus, "-o", folder / "model", "--workers", 2)
    methods = [("--method", name) for name in ("sequel", "sequel-paper", "knn", "linear")]
    for flags in [*methods, *(("--reduce", name) for name in ("kernel-pca", "local-pca", "df"))]:
        run(*train, *flags)
        graphs = json.loads((folder / "record.json").read_text())["graphs"]
        print(f"{' '.join(flags)}: {recorded.least_share(graphs, 2):.0%} of {sum(map(len, graphs))} tasks", flush=True)


def graph(folder: Path) -> None:
    def measured(job: Any, batches: Any, progress: Any) -> Any:
        return ([(len(batch.graph), len(pickle.dumps(batch.graph)))] for batch in batches)

    start = time.perf_counter()
    blocks = stored_blocks("s3://bucket/.model.work/tf-idf-0.1.0-" + "0" * 32, "", (12_000,) * 83_000)
    with mock.patch.object(passes, "execute", measured):
        batches: Any = passes.reduce_blocks("PCA", identity, [blocks])
    tasks, size = map(sum, zip(*batches))
    print(f"{len(batches)} batches, {tasks:,} tasks, {size / 1e6:.0f} MB pickled, {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts: dict[str, Any] = {part.__name__: part for part in (million, workers, others, ten, shares, graph)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--documents", type=int, default=1_000_000, help="the size of the corpus of `million`")
    parser.add_argument("--skip-full-script", action="store_true", help="leave out the slowest peer of `million`")
    args = parser.parse_args()
    parts["million"] = partial(million, documents=args.documents, full_script=not args.skip_full_script)
    for name in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
