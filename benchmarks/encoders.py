"""The default encoders on one core, beside MiniLM's published int8 ONNX file, which runs one text a call.

The figure is tokens a second, by CPU time. The encoders take turns, and each one's best round counts.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks import corpora, minilm_script
from scalecat import Encoder
from scalecat.embed.defaults import E5, MINILM, MULTILINGUAL, pinned_encoder

NAMES = {MINILM: "MiniLM", E5: "E5", MULTILINGUAL: "multilingual"}


def published() -> Encoder:
    files = (minilm_script.WEIGHTS, "tokenizer.json")
    graph, tokenizer = (np.fromfile(hf_hub_download(minilm_script.MODEL, file), np.uint8) for file in files)
    return Encoder(minilm_script.MODEL, graph, tokenizer, "mean", minilm_script.DIMS)


def seconds(work: Callable[[Any], object], argument: object) -> float:
    start = time.process_time()
    work(argument)
    return time.process_time() - start


def speed(args: argparse.Namespace) -> None:
    encoders = {"the published file": published()} | {name: pinned_encoder(known) for known, name in NAMES.items()}
    kinds = {"bank queries": (corpora.banking().texts, 1), "newsgroup posts": (corpora.newsgroups().texts, 20)}
    for kind, (texts, divisor) in kinds.items():
        texts = np.random.default_rng(0).permutation(texts)[: max(1, args.texts // divisor)].tolist()
        rounds = [[seconds(encoder.read, texts) for encoder in encoders.values()] for _ in range(args.rounds)]
        rates = np.array([encoder.lengths(texts).sum() for encoder in encoders.values()]) / np.min(rounds, axis=0)
        for name, rate in zip(encoders, rates):
            print(f"{kind}, {name}: {rate:,.0f} tokens a second, {rate / rates[0]:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=400, help="short ones a round, and a twentieth as many long ones")
    parser.add_argument("--rounds", type=int, default=3)
    speed(parser.parse_args())
