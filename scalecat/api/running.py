"""Where a job runs. This module imports nothing heavy, so that the command line can start workers early."""

import os
from dataclasses import dataclass

PRELOAD = "scalecat.api.preload"
FEW_BYTES = 8 * 2**20  # threads get through so little text in less time than workers take to start
FEW_BYTES_OF_HEAVY_WORK = 2**17
MOST_THREADS = 4  # on more cores, what still holds the GIL would make threads wait for each other


def is_heavy_training(method: str, embeddings: object, reduce: str | None) -> bool:
    """Whether training runs the encoder, or a method that costs far more per document than the default."""
    encodes = method == "sequel" and embeddings != "none"
    return encodes or method == "sequel-paper" or reduce in ("kernel-pca", "local-pca")


@dataclass(frozen=True)
class Running:
    """Each field is the command-line flag of the same name."""

    workers: int | None = None
    memory_limit: int | None = None
    work_dir: str | None = None
    cache: str | None = None
    scheduler: str | None = None
    performance_report: str | None = None
    effort: str | None = None  # overrules that of a saved model

    def wants_local_cluster(self, command: str, source_bytes: int, is_heavy: bool = False) -> bool:
        """Whether a job starts a cluster of its own. Otherwise it joins the `scheduler`, or runs on threads."""
        if self.scheduler is not None:
            return False
        if self.workers or self.memory_limit or self.performance_report or command in ("demo", "reproduce"):
            return True
        return source_bytes > (FEW_BYTES_OF_HEAVY_WORK if is_heavy else FEW_BYTES)

    def wants_processes(self) -> bool:
        """Whether a local cluster's workers are processes. Threads of the command start sooner and copy nothing."""
        return bool(self.workers or self.memory_limit) or (os.cpu_count() or 1) > MOST_THREADS
