"""One run per output. Object stores have no locks, so a run holds a small file that it keeps fresh."""

import errno
import json
import os
import posixpath
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter

import psutil

from scalecat.errors import RunError, ScalecatError
from scalecat.store.faults import explained
from scalecat.store.files import PathLike, absolute, children, head, is_local, locate, remove, write_bytes

HEARTBEAT_SECONDS, STALE_SECONDS = 10, 60


def _signature() -> bytes:
    return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}).encode()


def _is_alive(host: str, pid: int, signed: float) -> bool:
    if host != socket.gethostname():
        return time.time() - signed < STALE_SECONDS
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        # A process that began later has only inherited the number.
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < signed + 5
    return False


def _remove_if_abandoned(url: str, output: PathLike) -> None:
    if not head(url):
        time.sleep(0.6)  # It may be just being written.
    if content := head(url):
        try:
            host, pid, signed = itemgetter("host", "pid", "time")(json.loads(content))
        except (ValueError, KeyError, TypeError):
            raise ScalecatError(f"{url} is not scalecat's, and writing {output} needs that name. Move it.") from None
        if _is_alive(host, pid, signed):
            raise ScalecatError(
                f"Another run is writing {output} (process {pid} on {host}). Wait for it, or choose another output. "
                f"A run that died on another machine gives way after {STALE_SECONDS} seconds."
            )
    remove(url)


def _take(url: str, output: PathLike) -> None:
    fs, path = locate(url)
    for _ in range(3):
        try:
            with fs.open(path, "xb") as file:
                file.write(_signature())
            return
        except OSError as error:
            if not isinstance(error, FileExistsError) and error.errno != errno.EINVAL:  # S3's "precondition failed"
                raise
        with suppress(FileNotFoundError):  # Its holder has just finished.
            _remove_if_abandoned(url, output)
    raise ScalecatError(f"Other runs keep claiming {output}. Wait for them, or choose another output.")


@contextmanager
def claimed(output: PathLike) -> Iterator[str]:
    """Yields the claim's URL, which lies beside the output."""
    folder, name = posixpath.split(absolute(output))
    url, done = f"{folder}/.{name}.claim", threading.Event()
    if is_local(url):
        os.makedirs(folder, exist_ok=True)
    with explained(output):
        _take(url, output)

    def keep_fresh() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(OSError, RunError):
                write_bytes(url, _signature())

    heartbeat = threading.Thread(target=keep_fresh, daemon=True)
    heartbeat.start()
    try:
        for child in children(folder) if is_local(url) else ():
            if re.fullmatch(rf"\.\.?{re.escape(name)}(\.scalecat|\.claim)?\.[0-9a-f]{{8}}\.partial", child):
                remove(f"{folder}/{child}")  # left by a run that was killed
        yield url
    finally:
        done.set()
        heartbeat.join()
        remove(url)
