"""Run a command and record each pass that it ran: its tasks, their dependencies, times and workers.

python -m benchmarks.recorded RECORD.json train ...

With SIMULATED_WORKERS in the environment, tasks are sized as they would be for so many workers.
"""

import heapq
import json
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, TypedDict

SCHEDULER_SECONDS = 0.001  # that it takes to hand out one task


class Task(TypedDict):
    seconds: float
    worker: str
    needs: list[str]


Graph = dict[str, Task]


def record(path: Path, words: list[str]) -> int:
    started = time.perf_counter()
    from distributed import get_task_stream

    from scalecat import cli
    from scalecat.runtime import execute, passes

    graphs: list[Graph] = []
    waited = 0.0

    def recording(job: Any, batches: Any, progress: Any) -> Any:
        """The pass ends before its first result is handed on, so all the caller's work counts as the client's own."""
        nonlocal waited
        batches, client, start = list(batches), execute.current_client(), time.perf_counter()
        if client is None:
            yield from execute.execute(job, batches, progress)
            return
        with get_task_stream(client) as stream:
            values = list(execute.execute(job, batches, progress))
        graph = {key: task for batch in batches for key, task in batch.graph.items()}
        ran = {event["key"]: event for event in stream.data if event["key"] in graph}
        graphs.append({str(key): _task(event, graph[key].dependencies & ran.keys()) for key, event in ran.items()})
        waited += time.perf_counter() - start
        yield from values

    if simulated := os.environ.get("SIMULATED_WORKERS"):
        passes.parallelism = lambda: int(simulated)
    passes.execute = recording  # type: ignore[assignment]
    sys.argv[1:] = words
    status = cli.entry_point()
    path.write_text(json.dumps({"graphs": graphs, "client_seconds": time.perf_counter() - started - waited}))
    return status


def _task(event: dict[str, Any], needs: set[object]) -> Task:
    seconds = sum(part["stop"] - part["start"] for part in event["startstops"] if part["action"] == "compute")
    return {"seconds": seconds, "worker": event["worker"], "needs": sorted(map(str, needs))}


def least_share(graphs: list[Graph], n_workers: int) -> float:
    """The least busy worker's share of the tasks."""
    counts = Counter(task["worker"] for graph in graphs for task in graph.values())
    return min(counts.values()) / counts.total() if len(counts) == n_workers else 0.0


def simulated_seconds(graph: Graph, n_workers: int) -> float:
    """Tasks go one by one to the first free worker, as their inputs become ready. Moving data takes no time."""
    waiting = {key: len(task["needs"]) for key, task in graph.items()}
    users = defaultdict(list)
    for key, task in graph.items():
        for need in task["needs"]:
            users[need].append(key)
    ready = sorted((0.0, key) for key, count in waiting.items() if count == 0)
    free, ends, scheduler = [0.0] * n_workers, dict[str, float](), 0.0
    while ready:
        since, key = heapq.heappop(ready)
        scheduler = max(scheduler, since) + SCHEDULER_SECONDS
        ends[key] = max(heapq.heappop(free), scheduler) + graph[key]["seconds"]
        heapq.heappush(free, ends[key])
        for user in users[key]:
            waiting[user] -= 1
            if waiting[user] == 0:
                heapq.heappush(ready, (max(ends[need] for need in graph[user]["needs"]), user))
    return max(ends.values(), default=0.0)


if __name__ == "__main__":
    sys.exit(record(Path(sys.argv[1]), sys.argv[2:]))
