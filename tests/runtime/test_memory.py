"""The memory plan against a worker's measured peak, on synthetic text in blocks of the default size."""

import re
import sys
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import LocalCluster

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer
from scalecat.cli import main
from scalecat.runtime import memory
from scalecat.runtime.forkserver import WORKER_ENVIRONMENT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")]

MOST_SLACK = 2  # a plan that is further above the peak refuses work that would fit


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    """Two full blocks. Word frequencies follow Zipf's law, so the vocabulary fills up as that of real text does."""
    folder, generator = tmp_path_factory.mktemp("pile"), np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))[generator.integers(26, size=(200_000, 9))]
    words = np.array(["".join(row[: 2 + len(str(rank))]) for rank, row in enumerate(letters)], object)
    odds = 1 / np.arange(1, len(words) + 1)
    ranks = generator.choice(len(words), (35_000, 150), p=odds / odds.sum())
    texts = [f"class{i % 4} {' '.join(words[row])}" for i, row in enumerate(ranks)]
    labels = [text[:6] if i < 80 else None for i, text in enumerate(texts)]
    write_jsonl(folder / "pile.jsonl", texts, labels)
    Categorizer().fit(texts[:3000], labels[:3000]).save(folder / "model")
    return folder


def peak_bytes(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize(
    "command",
    [
        "ingest pile.jsonl -o corpus",
        "train pile.jsonl -o default",
        "train pile.jsonl -o words --method linear",
        "train pile.jsonl -o bigrams --method linear --ngrams 2",
        "predict model pile.jsonl -o out.csv",
    ],
)
def test_the_plan_bounds_a_worker_s_peak(pile, command, monkeypatch):
    plans, worker_bytes = [], memory.worker_bytes

    def recorded(*arguments):
        plans.append(worker_bytes(*arguments))
        return plans[-1]

    monkeypatch.setattr(memory, "worker_bytes", recorded)
    monkeypatch.chdir(pile)
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT}),
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
    ):
        assert main([*command.split(), "--scheduler", cluster.scheduler_address]) == 0
        peak = peak_bytes(cluster.workers[0].pid)
    print(f"planned {max(plans) // memory.MIB} MiB, measured {peak // memory.MIB} MiB")
    assert peak <= max(plans) <= MOST_SLACK * peak
