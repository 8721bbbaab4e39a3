"""What must hold of a cluster that somebody else started, checked before any work."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from scalecat import __version__
from scalecat.errors import ScalecatError, warn
from scalecat.runtime.watchdog import Watchdog
from scalecat.runtime.workspace import current_workspace

if TYPE_CHECKING:
    from distributed import Client


def check_workers(client: "Client", urls: Sequence[str]) -> None:
    """The scheduler and each worker run this version of scalecat, and each worker sees each of `urls`."""

    def probe(urls: Sequence[str]) -> tuple[str, list[str]]:  # nested, so that it is sent by value
        try:
            import scalecat
            from scalecat.store.files import locate
        except ImportError:
            return "no scalecat", []
        unseen = []
        for url in urls:
            try:
                fs, path = locate(url)
                fs.invalidate_cache()
                fs.info(path)
            except Exception as error:
                unseen.append(f"{url} ({type(error).__name__})")
        return f"scalecat {scalecat.__version__}", unseen

    def require_same(part: str, version: str) -> None:
        if version != f"scalecat {__version__}":
            raise ScalecatError(
                f"The {part} runs {version}, and this is scalecat {__version__}. Install the same on both."
            )

    # The scheduler unpickles the graphs, which name our functions.
    require_same("scheduler", client.run_on_scheduler(probe, [])[0])
    watchdog = Watchdog(client)
    if not watchdog.check():
        warn("The cluster has no worker yet. Waiting for one.")
    while not watchdog.check():
        time.sleep(0.5)
    if work := current_workspace():
        work.admit_workers(client)
    for worker, (version, unseen) in sorted(client.run(probe, urls, on_error="ignore").items()):
        require_same(f"worker {worker}", version)
        if unseen:
            raise ScalecatError(
                f"The worker {worker} cannot see {unseen[0]}. Put the sources, the output and --work-dir on storage "
                "that all machines share, such as S3, and give the workers its credentials."
            )
