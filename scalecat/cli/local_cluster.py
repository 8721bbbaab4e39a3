"""When a command starts a cluster of its own. Otherwise its tasks run on threads."""

import os
from argparse import Namespace

PRELOAD = "scalecat.cli.preload"
FEW_BYTES = 8 * 2**20  # threads get through so little text in less time than workers take to start
FEW_BYTES_OF_HEAVY_WORK = 2**17


def _is_heavy(args: Namespace) -> bool:
    """Whether training runs the encoder, or a method that costs far more per document than the default."""
    if args.command != "train":
        return False
    encodes = args.method == "sequel" and args.embeddings != "none"
    return encodes or args.method == "sequel-paper" or args.reduce in ("kernel-pca", "local-pca")


def wants_local_cluster(args: Namespace, source_bytes: int) -> bool:
    if "scheduler" not in args or args.scheduler is not None:
        return False
    if args.workers or args.memory_limit or args.performance_report or args.command in ("demo", "reproduce"):
        return True
    return source_bytes > (FEW_BYTES_OF_HEAVY_WORK if _is_heavy(args) else FEW_BYTES)


def expects_local_cluster(args: Namespace) -> bool:
    """A guess before the sources are listed, so that the workers' imports can overlap this process's own."""
    paths = [*getattr(args, "sources", ()), *getattr(args, "unlabeled", ())]
    files = [path for path in paths if os.path.isfile(path)]
    if args.command in ("train", "ingest") and len(files) < len(paths):  # a folder or a URL is probably large
        return wants_local_cluster(args, FEW_BYTES + 1)
    return wants_local_cluster(args, sum(map(os.path.getsize, files)))
