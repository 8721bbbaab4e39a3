"""Time and memory on the synthetic corpus of `grown`.

million   train and predict on words alone, beside the scikit-learn script, the same fitted on 50,000 random
          documents, and fastText; growth from a tenth of the documents
workers   two workers against one at a million: `train --effort best`, and predict
others    dask-ml's hashing with incremental SGD, at a million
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
from benchmarks.measure import PEER, SCALECAT, Run, accuracy, report, run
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


def _predict(corpus: Path, output: Path, *flags: Any, memory: bool = False) -> Run:
    return run(*SCALECAT, "predict", corpus.with_name("model"), corpus, "-o", output, *flags, memory=memory)


def _peer(name: str, program: Any, corpus: Path, *train_arguments: Any) -> Run:
    model = corpus.with_name("peer")
    trained = run(*program, "train", corpus, model, *train_arguments, memory=True)
    score = _test_accuracy(corpus.parent, partial(run, *program, "predict", model))
    print(f"{name}: train {trained.seconds:.1f} s in {trained.total_gib:.1f} GiB, accuracy {score:.1f}", flush=True)
    return trained


def _peer_predicts(program: Any, corpus: Path) -> float:
    return run(*program, "predict", corpus.with_name("peer"), corpus, corpus.with_name("peer.csv")).seconds


def million(folder: Path, documents: int = 1_000_000) -> None:
    small, large = grown.corpus(folder, documents // 10), grown.corpus(folder, documents)
    first, second = (_train(corpus, "--embeddings", "none") for corpus in (small, large))
    print(f"growth: memory {second.total_gib / first.total_gib:.2f}x, time {second.seconds / first.seconds:.1f}x")
    predicted = _predict(large, folder / "ours.csv")
    print(f"scalecat: predict {predicted.seconds:.1f} s, accuracy {_test_accuracy(folder, _predict):.1f}", flush=True)
    name = f"the script on {PEER_SAMPLE:,}"
    report(f"train beside {name}", second.seconds, _peer(name, PEER, large, PEER_SAMPLE).seconds)
    report("train on a tenth, beside the script", first.seconds, _peer("the script on a tenth", PEER, small).seconds)
    peers = {"the script": PEER}
    if find_spec("fasttext"):
        peers["fastText"] = (*OTHER_PEERS, "fasttext")
    else:
        print("fastText is left out. To run it: pip install '.[benchmarks]'")
    for name, program in peers.items():
        report(f"train beside {name}", second.seconds, _peer(name, program, large).seconds)
        report(f"predict beside {name}", predicted.seconds, _peer_predicts(program, large))


def workers(folder: Path) -> None:
    """Memory is not sampled: the sampler would take time from two workers, and none from one."""
    corpus, model = grown.corpus(folder, 1_000_000), folder / "model"
    train = ("train", corpus, "-o", model, "--effort", "best", "--embeddings", "none")
    for words in (train, ("predict", model, corpus, "-o", folder / "ours.csv")):
        one, two = (run(*SCALECAT, *words, *MEMORY_LIMIT, "--workers", count).seconds for count in (1, 2))
        print(f"{words[0]}: two workers {two:.1f} s, one {one:.1f} s: {one / two:.2f}x", flush=True)


def others(folder: Path) -> None:
    program, corpus = (*OTHER_PEERS, "dask-ml"), grown.corpus(folder, 1_000_000)
    _peer("dask-ml", program, corpus)
    print(f"dask-ml: predict {_peer_predicts(program, corpus):.1f} s")


def ten(folder: Path) -> None:
    corpus = grown.corpus(folder, 10_000_000)
    print(f"{corpus.stat().st_size / 1e9:.1f} GB")
    before = shutil.disk_usage(folder).used
    done = _train(corpus, *LIMITS)
    print(f"scratch data: {(done.disk_bytes - before) / corpus.stat().st_size:.2f}x the source")
    done = _predict(corpus, folder / "ours.csv", *LIMITS, memory=True)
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
    args = parser.parse_args()
    parts["million"] = partial(million, documents=args.documents)
    for name in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
