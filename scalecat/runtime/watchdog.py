"""Notice a cluster that will never finish, instead of waiting for it."""

import time
from typing import TYPE_CHECKING, Any

import dask
from dask.utils import parse_timedelta

from scalecat.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

PAUSED_SECONDS = 60
NO_WORKER_SECONDS = 600  # a batch queue or an autoscaler may take a while
NO_WORKER_SETTING = "scalecat.no-worker-timeout"  # in Dask's configuration, for a longer wait
ANSWER_SECONDS = 30


def lost_scheduler() -> RunError:
    return RunError("The connection to the Dask scheduler was lost. Bring the cluster back")


def workers_of(client: "Client") -> dict[str, Any]:
    try:
        return dict(client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=ANSWER_SECONDS)["workers"])
    except (OSError, RuntimeError, AttributeError):  # a closed client has no `scheduler`
        raise lost_scheduler() from None


class Watchdog:
    """Make a new one whenever a task ends, and `check` it while none does."""

    def __init__(self, client: "Client") -> None:
        self.client = client
        self.had_workers = self.none_paused = time.monotonic()

    def check(self) -> dict[str, Any]:
        workers, now = workers_of(self.client), time.monotonic()
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        self.had_workers = now if workers else self.had_workers
        self.none_paused = self.none_paused if paused else now
        if now - self.none_paused > PAUSED_SECONDS:
            raise RunError(
                f"The worker {paused[0]} has been paused for lack of memory for {PAUSED_SECONDS} seconds. "
                "Restart it with a higher --memory-limit, or lower --block-size"
            )
        # This is read each time, so that whoever knows that no worker will come can end the wait.
        patience = parse_timedelta(dask.config.get(NO_WORKER_SETTING, NO_WORKER_SECONDS))
        if now - self.had_workers > patience:
            raise RunError(
                f"The cluster has had no worker for {patience:g} seconds. Start one, "
                "or wait longer with DASK_SCALECAT__NO_WORKER_TIMEOUT=2h"
            )
        return workers
