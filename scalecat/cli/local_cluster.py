"""When a command starts a cluster of its own."""

from argparse import Namespace

PRELOAD = "scalecat.cli.preload"
FEW_BYTES = 8 * 2**20  # scoring so little on threads takes less time than starting workers


def wants_local_cluster(args: Namespace, source_bytes: int) -> bool:
    if "scheduler" not in args or args.scheduler is not None:
        return False
    asked = args.workers or args.memory_limit or args.performance_report
    is_light = args.command in ("predict", "evaluate", "suggest", "count", "label")
    return bool(asked or not is_light or source_bytes > FEW_BYTES)
