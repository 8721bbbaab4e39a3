"""What a scikit-learn user would write: tf-idf, TruncatedSVD(100) and self-training.

python peer_script.py train CORPUS.jsonl MODEL [DOCUMENTS]
python peer_script.py predict MODEL CORPUS.jsonl OUTPUT.csv

With DOCUMENTS it is fitted on the labelled documents and on random others, so many in all.
"""

import csv
import pickle
import random
import sys
from typing import Any

import numpy as np
import orjson
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.semi_supervised import SelfTrainingClassifier


def vectorizer() -> TfidfVectorizer:
    return TfidfVectorizer(sublinear_tf=True, min_df=2, max_features=50_000, dtype=np.float32)


def labels_only() -> LogisticRegression:
    return LogisticRegression(C=100, class_weight="balanced", max_iter=1000)


def self_training() -> SelfTrainingClassifier:
    return SelfTrainingClassifier(labels_only(), max_iter=5)


def lsa() -> Any:
    return make_pipeline(TruncatedSVD(100, random_state=0), Normalizer())


def read(path: str) -> list[dict[str, Any]]:
    with open(path, "rb") as file:
        return [orjson.loads(line) for line in file]


def sample(records: list[dict[str, Any]], count: int) -> list[dict[str, Any]]:
    labelled = [record for record in records if record["label"]]
    pool = [record for record in records if not record["label"]]
    return labelled + random.Random(0).sample(pool, min(len(pool), max(count - len(labelled), 0)))


def train(corpus: str, model: str, documents: str | None = None) -> None:
    records = read(corpus) if documents is None else sample(read(corpus), int(documents))
    y = np.array([record["label"] or -1 for record in records], object)
    pipeline = make_pipeline(vectorizer(), lsa(), self_training()).fit([record["text"] for record in records], y)
    with open(model, "wb") as file:
        pickle.dump(pipeline, file)


def predict(model: str, corpus: str, output: str) -> None:
    with open(model, "rb") as file:
        pipeline = pickle.load(file)
    records = read(corpus)
    probabilities = pipeline.predict_proba([record["text"] for record in records])
    labels = pipeline.classes_[probabilities.argmax(axis=1)]
    with open(output, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label", "confidence"])
        writer.writerows(zip((record["id"] for record in records), labels, probabilities.max(axis=1)))


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
