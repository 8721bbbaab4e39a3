"""What a user of sentence embeddings would write: MiniLM's vectors, and logistic regression on the labels alone.

python minilm_script.py train CORPUS.jsonl MODEL
python minilm_script.py predict MODEL CORPUS.jsonl OUTPUT.csv
"""

import csv
import os
import pickle
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import onnxruntime
import orjson
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

MODEL, WEIGHTS = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
MAX_TOKENS, DIMS = 128, 384
BATCH_TOKENS = 512
CHUNK = 20_000  # texts that are tokenised and sorted at a time


def fetch(name: str) -> str:
    """A file that is here already costs no request, which would count in the script's time."""
    path = try_to_load_from_cache(MODEL, name)
    return path if isinstance(path, str) else hf_hub_download(MODEL, name)


@cache
def load() -> tuple[Tokenizer, onnxruntime.InferenceSession]:
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each core runs batches of its own
    return tokenizer, onnxruntime.InferenceSession(fetch(WEIGHTS), options, providers=["CPUExecutionProvider"])


def batches(lengths: np.ndarray) -> list[np.ndarray]:
    """The rows of each batch. Its texts have one length, so nothing is padded."""
    found = []
    for length in np.unique(lengths):
        rows, size = np.flatnonzero(lengths == length), BATCH_TOKENS // length
        found += np.split(rows, range(size, len(rows), size))
    return found


def encode_batch(ids: np.ndarray) -> np.ndarray:
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    means = load()[1].run(["last_hidden_state"], inputs)[0].mean(axis=1)
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def vectors(texts: Sequence[str]) -> np.ndarray:
    """Unit vectors, of shape (n_texts, 384)."""
    tokenizer, found = load()[0], np.empty((len(texts), DIMS), np.float32)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(texts), CHUNK):
            ids = [text.ids for text in tokenizer.encode_batch_fast(list(texts[start : start + CHUNK]))]
            groups = batches(np.array([len(text) for text in ids]))
            inputs = [np.array([ids[row] for row in rows], np.int64) for rows in groups]
            for rows, encoded in zip(groups, pool.map(encode_batch, inputs)):
                found[start + rows] = encoded
    return found


def classifier() -> LogisticRegression:
    return LogisticRegression(C=10, class_weight="balanced", max_iter=1000)


def read(path: str) -> list[dict[str, str]]:
    with open(path, "rb") as file:
        return [orjson.loads(line) for line in file]


def train(corpus: str, model: str) -> None:
    records = [record for record in read(corpus) if record["label"]]
    fitted = classifier().fit(vectors([record["text"] for record in records]), [record["label"] for record in records])
    with open(model, "wb") as file:
        pickle.dump(fitted, file)


def predict(model: str, corpus: str, output: str) -> None:
    with open(model, "rb") as file:
        fitted = pickle.load(file)
    records = read(corpus)
    with open(output, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "label", "confidence"])
        for start in range(0, len(records), CHUNK):
            chunk = records[start : start + CHUNK]
            probabilities = fitted.predict_proba(vectors([record["text"] for record in chunk]))
            labels = fitted.classes_[probabilities.argmax(axis=1)]
            writer.writerows(zip((record["id"] for record in chunk), labels, probabilities.max(axis=1)))


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
