"""Counting keys across blocks, against collections.Counter."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest

from scalecat import Workspace
from scalecat.errors import RunError
from scalecat.runtime import passes
from scalecat.runtime import tally as shuffle
from scalecat.runtime.blocks import Blocks, as_blocks
from scalecat.runtime.tally import read_section, tally, write_sections
from scalecat.store.hashing import hash_numbers

# The lowest and highest keys, and one on the border between two ranges.
EDGES = np.array([0, 2**64 - 1, 2**63, 2**63 - 1] * 3, np.uint64)
DRAWN = hash_numbers((np.random.default_rng(0).zipf(1.1, 3000) % 2500).astype(np.uint64))
KEYS = np.concatenate([EDGES, DRAWN, EDGES])


def counts_of(block):
    return np.unique(block, return_counts=True)


def cut(rows):
    """With an empty block at each end."""
    return as_blocks(KEYS, (0, *(len(part) for part in np.split(KEYS, range(rows, len(KEYS), rows))), 0))


def check(found, keys=KEYS, min_count=1, limit=None):
    counter = Counter(keys.tolist())
    ranked = sorted(counter.items(), key=lambda item: (-item[1], item[0]))
    expected = [item for item in ranked if item[1] >= min_count][:limit]
    assert list(zip(found.keys.tolist(), found.counts.tolist())) == expected
    assert found.repeats == len(keys) - len(counter)


@pytest.fixture
def graphs(monkeypatch):
    """How many tasks read blocks or files, in each graph that is run."""
    sizes, execute = [], passes.execute

    def counting(job, batches, progress):
        return execute(job, (sizes.append(len(batch.work)) or batch for batch in batches), progress)

    monkeypatch.setattr(passes, "execute", counting)
    return sizes


@pytest.mark.parametrize(("min_count", "limit"), [(1, None), (2, 100)])
@pytest.mark.parametrize(("rows", "fan", "budget"), [(37, 3, 50), (500, 2, 50), (5000, 4, 50), (100, 64, 500)])
def test_a_shuffle_is_exact_and_leaves_no_file(tmp_path, monkeypatch, rows, fan, budget, min_count, limit):
    monkeypatch.setattr(shuffle, "FAN", fan)
    with Workspace(tmp_path) as work, dask.config.set(scheduler="sync"):
        check(tally("count", counts_of, cut(rows), min_count, limit, budget), KEYS, min_count, limit)
        assert [path.name for path in Path(work.url).iterdir()] == ["zarr.json"]


@pytest.mark.parametrize(("min_count", "limit"), [(1, None), (2, 100)])
def test_without_a_workspace(min_count, limit):
    check(tally("count", counts_of, cut(500), min_count, limit, budget=200), KEYS, min_count, limit)


@pytest.mark.parametrize("has_workspace", [False, True])
def test_a_small_input_takes_one_pass(graphs, has_workspace):
    with Workspace() if has_workspace else nullcontext():
        check(tally("count", counts_of, cut(500)))
    assert len(graphs) == 1


def test_few_documents_with_many_keys_are_shuffled(graphs):
    with Workspace():
        check(tally("count", counts_of, as_blocks(KEYS.reshape(-1, 252), (4, 4, 4)), budget=50))
    assert graphs == [3, 3, shuffle.FAN]


def test_on_workers_from_a_dask_array(client, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "FAN", 4)
    with Workspace(tmp_path):
        check(tally("count", counts_of, as_blocks(da.from_array(KEYS, 200)), 2, 100, budget=100), KEYS, 2, 100)


def test_no_task_holds_much_more_than_the_budget(monkeypatch):
    keys, sizes, add = hash_numbers(np.arange(40_000, dtype=np.uint64)), [], shuffle.add_tallies
    monkeypatch.setattr(shuffle, "FAN", 4)
    monkeypatch.setattr(shuffle, "add_tallies", lambda *held: sizes.append(sum(len(k) for k, _ in held)) or add(*held))
    with Workspace(), dask.config.set(scheduler="sync"):
        check(tally("count", counts_of, as_blocks(keys, (400,) * 100), limit=5, budget=1000), keys, limit=5)
    assert max(sizes) < 1500


@pytest.mark.parametrize(("blocks", "most_tasks"), [(830, 128), (83_000, 4200)])
def test_tasks_and_reads_grow_with_the_blocks(monkeypatch, blocks, most_tasks):
    """The plan for ten million and for a billion keys. No task is run, and each is taken to write one file."""
    levels = []

    def plan(stage, function, inputs, *arguments, small):
        levels.append(inputs[0])
        return [["file"]] * len(inputs[0].rows)

    monkeypatch.setattr(shuffle, "map_blocks", plan)
    levels.append(shuffle.shuffled("count", Blocks("", (12_000,) * blocks, [int] * blocks), "memory://plan", 2**21))
    tasks = [len(level.rows) for level in levels]
    reads = [len(source().files) for level in levels[1:] for source in level.sources]
    assert min(tasks) >= 64 and sum(tasks) <= most_tasks
    assert max(reads) <= 64 and sum(reads) <= 4096 + 1.5 * blocks


def test_a_failed_shuffle_leaves_no_file(tmp_path):
    def fail_at_the_end(block):
        if len(block) == 24:
            raise ZeroDivisionError
        return counts_of(block)

    with Workspace(tmp_path) as work, dask.config.set(scheduler="sync"):
        with pytest.raises(ZeroDivisionError):
            tally("count", fail_at_the_end, cut(100), budget=50)
        assert [path.name for path in Path(work.url).iterdir()] == ["zarr.json"]


@pytest.mark.parametrize("damage", [lambda data: data[:-8], lambda data: data[:-1] + b"?", lambda data: b"", None])
def test_a_damaged_file_is_named(tmp_path, damage):
    path = tmp_path / "sections"
    write_sections(str(path), [KEYS[:0], KEYS])
    assert (read_section(str(path), 0).tolist(), read_section(str(path), 1).tolist()) == ([], KEYS.tolist())
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(RunError, match="sections is missing or damaged"):
        read_section(str(path), 1)
