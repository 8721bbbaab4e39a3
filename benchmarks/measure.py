"""Time and memory of calls and of whole commands."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

SCALECAT = (sys.executable, "-m", "scalecat")
PEER = (sys.executable, Path(__file__).with_name("peer_script.py"))
MINILM = (sys.executable, Path(__file__).with_name("minilm_script.py"))
GIB = 2**30


@dataclass
class Run:
    seconds: float
    stdout: str
    total_gib: float  # the peak of all processes together, with shared pages counted once (PSS)
    largest_gib: float  # the peak of the largest process (RSS)


def run(*command: Any, memory: bool = False, vectors: Path | str = "off") -> Run:
    """With `memory`, all of the command's processes are sampled a few times a second. `vectors` is their cache."""
    environment = os.environ | {"SCALECAT_VECTOR_CACHE": str(vectors)}
    total = largest = 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen([str(word) for word in command], stdout=out, stderr=errors, env=environment)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                sizes = [p.memory_full_info() for p in (process, *process.children(recursive=True))]
                total, largest = max(total, sum(s.pss for s in sizes)), max(largest, *(s.rss for s in sizes))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.5)
        status = process.wait()
        seconds = time.perf_counter() - start
        out.seek(0), errors.seek(0)
        if status:
            raise RuntimeError(f"{command} failed:\n{errors.read()[-3000:]}")
        return Run(seconds, out.read(), total / GIB, largest / GIB)


def race(calls: dict[str, Callable[[], Any]], repeats: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Each call's best time and last result. They take turns, so that a busy spell hits them alike."""
    seconds, results = dict.fromkeys(calls, float("inf")), {}
    for _ in range(repeats):
        for name, call in calls.items():
            start = time.perf_counter()
            results[name] = call()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds, results


def report(work: str, ours: float, peer: float, note: str = "") -> None:
    print(f"{work}: {ours:.2f} s, peer {peer:.2f} s, {peer / ours:.1f}x. {note}", flush=True)


def accuracy(predictions: Path, truth: np.ndarray) -> float:
    with open(predictions, newline="", encoding="utf-8-sig") as file:
        return 100 * float(np.mean(np.array([row["label"] for row in csv.DictReader(file)], object) == truth))
