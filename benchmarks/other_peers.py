"""dask-ml and fastText on the same work. Neither can use the pool, so both only pick out the labels.

python other_peers.py dask-ml|fasttext train CORPUS.jsonl MODEL
python other_peers.py dask-ml|fasttext predict MODEL CORPUS.jsonl OUTPUT.csv
"""

import csv
import pickle
import re
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson


def labelled(corpus: str) -> list[dict[str, Any]]:
    with open(corpus, "rb") as file:
        records = [record for record in map(orjson.loads, file) if record["label"]]
    return list(np.random.default_rng(0).permutation(records))


def write(output: str, rows: Iterable[Any]) -> None:
    with open(output, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label"])
        writer.writerows(rows)


def hashing() -> Any:
    from dask_ml.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(stop_words="english", binary=True)


def train_dask_ml(corpus: str, model: str) -> None:
    import dask.array as da
    from dask_ml.wrappers import Incremental
    from sklearn.linear_model import SGDClassifier

    records = labelled(corpus)
    X = hashing().transform(da.from_array(np.array([record["text"] for record in records], object), chunks=-1))
    y = np.array([record["label"] for record in records])
    X, learner = X.persist().compute_chunk_sizes(), Incremental(SGDClassifier("log_loss", alpha=1e-3, random_state=0))
    for _ in range(20):
        learner.partial_fit(X, da.from_array(y), classes=np.unique(y))
    Path(model).write_bytes(pickle.dumps(learner.estimator_))


def predict_dask_ml(model: str, corpus: str, output: str) -> None:
    import dask.bag

    def part(lines: Iterable[str], classifier: Any, vectorizer: Any) -> list[Any]:
        records = list(map(orjson.loads, lines))
        labels = classifier.predict(vectorizer.transform([record["text"] for record in records]))
        return list(zip((record["id"] for record in records), labels.tolist()))

    lines = dask.bag.read_text(corpus, blocksize="16MiB")
    write(output, lines.map_partitions(part, pickle.loads(Path(model).read_bytes()), hashing()).compute())


def words(text: str) -> str:
    return re.sub(r"[.,!?\"()<>/\n]", " ", text.lower())


def train_fasttext(corpus: str, model: str) -> None:
    import fasttext

    lines = Path(f"{model}.txt")
    lines.write_text("".join(f"__label__{record['label']} {words(record['text'])}\n" for record in labelled(corpus)))
    # Each thread initialises a tenth of the weights, rounded down. Fewer than 11 threads can end in NaN.
    fasttext.train_supervised(str(lines), epoch=100, lr=0.5, dim=16, thread=11, verbose=0).save_model(model)


def predict_fasttext(model: str, corpus: str, output: str) -> None:
    import fasttext

    def rows(classifier: Any) -> Iterable[Any]:
        with open(corpus, "rb") as file:
            while records := list(map(orjson.loads, islice(file, 10_000))):
                labels, _ = classifier.predict([words(record["text"]) for record in records])
                yield from ((r["id"], label.removeprefix("__label__")) for r, (label,) in zip(records, labels))

    write(output, rows(fasttext.load_model(model)))


if __name__ == "__main__":
    peers = {"dask-ml": (train_dask_ml, predict_dask_ml), "fasttext": (train_fasttext, predict_fasttext)}
    peers[sys.argv[1]][sys.argv[2] == "predict"](*sys.argv[3:])
