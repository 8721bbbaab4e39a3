"""Time and memory on the synthetic corpus of `grown`.

million   train and predict beside the scikit-learn script; growth from 100,000
workers   two workers against one at a million
others    dask-ml's hashing with incremental SGD, and fastText, at a million
ten       ten million documents (needs about 40 GB of disk): memory, scratch data, and 64 workers by simulation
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
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import corpora, grown, recorded
from benchmarks.measure import PEER, SCALECAT, Run, accuracy, race, report, run
from scalecat.runtime import passes
from scalecat.runtime.blocks import identity, stored_blocks

RECORDED = (sys.executable, "-m", "benchmarks.recorded")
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


def million(folder: Path) -> None:
    small, large = grown.corpus(folder, 100_000), grown.corpus(folder, 1_000_000)
    first, second = _train(small, *LIMITS), _train(large, *LIMITS)
    print(f"growth: memory {second.total_gib / first.total_gib:.2f}x, time {second.seconds / first.seconds:.1f}x")
    predicted = _predict(large, folder / "ours.csv")
    peer, peer_predict = run(*PEER, "train", large, folder / "peer", memory=True), partial(run, *PEER, "predict")
    ours, theirs = _test_accuracy(folder, _predict), _test_accuracy(folder, partial(peer_predict, folder / "peer"))
    report(
        "train", second.seconds, peer.seconds, f"Accuracy {ours:.1f}, peer {theirs:.1f} in {peer.total_gib:.1f} GiB."
    )
    report("predict", predicted.seconds, peer_predict(folder / "peer", large, folder / "peer.csv").seconds)


def workers(folder: Path) -> None:
    """Memory is not sampled: the sampler would take time from two workers, and none from one."""
    train: Any = (*SCALECAT, "train", grown.corpus(folder, 1_000_000), "-o", folder / "model", *MEMORY_LIMIT)
    seconds, _ = race({count: partial(run, *train, "--workers", count) for count in ("1", "2")}, 1)
    print(f"two workers {seconds['2']:.1f} s, one {seconds['1']:.1f} s: {seconds['1'] / seconds['2']:.2f}x", flush=True)


def others(folder: Path) -> None:
    large, script = grown.corpus(folder, 1_000_000), Path(__file__).with_name("other_peers.py")
    for peer in ("dask-ml", "fasttext"):
        command = partial(run, sys.executable, script, peer)
        trained, predict = command("train", large, folder / peer), partial(command, "predict", folder / peer)
        seconds, score = predict(large, folder / "other.csv").seconds, _test_accuracy(folder, predict)
        print(f"{peer}: train {trained.seconds:.1f} s, predict {seconds:.1f} s, accuracy {score:.1f}", flush=True)


def ten(folder: Path) -> None:
    corpus = grown.corpus(folder, 10_000_000)
    print(f"{corpus.stat().st_size / 1e9:.1f} GB")
    before = shutil.disk_usage(folder).used
    done = _train(corpus, *LIMITS, program=(*RECORDED, folder / "record.json"))
    print(f"scratch data: {(done.disk_bytes - before) / corpus.stat().st_size:.2f}x the source")
    record = json.loads((folder / "record.json").read_text())
    one, many = (sum(recorded.simulated_seconds(graph, count) for graph in record["graphs"]) for count in (1, 64))
    client = record["client_seconds"]
    print(f"{sum(map(len, record['graphs'])):,} tasks in {len(record['graphs'])} graphs")
    print(f"simulated passes: one worker {one:.1f} s, 64 workers {many:.1f} s, {one / many:.1f}x")
    print(f"with the client's own {client:.1f} s: {(one + client) / (many + client):.1f}x", flush=True)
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
    batches, start = [], time.perf_counter()
    blocks = stored_blocks("s3://bucket/.model.work/tf-idf-0.1.0-" + "0" * 32, "", (12_000,) * 83_000)
    with mock.patch.object(passes, "execute", lambda g, *rest: batches.append((len(g), len(pickle.dumps(g)))) or [0]):
        passes.reduce_blocks("PCA", identity, [blocks])
    tasks, size = map(sum, zip(*batches))
    print(f"{len(batches)} batches, {tasks:,} tasks, {size / 1e6:.0f} MB pickled, {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (million, workers, others, ten, shares, graph)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
