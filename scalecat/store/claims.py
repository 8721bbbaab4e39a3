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
from typing import TypedDict

import psutil

from scalecat.errors import RunError, ScalecatError
from scalecat.store.faults import explained
from scalecat.store.files import PathLike, absolute, children, head, is_local, locate, remove, write_whole

HEARTBEAT_SECONDS, STALE_SECONDS = 10, 60


class Holder(TypedDict):
    host: str
    pid: int
    time: float


def _holder(url: str) -> Holder | None:
    """Who holds the claim, unless they have died."""
    fs, path = locate(url)
    for _ in range(3):
        try:
            holder: Holder = json.loads(fs.cat_file(path))
        except FileNotFoundError:
            return None
        except ValueError:
            time.sleep(0.2)  # it may be just being written
            continue
        if holder["host"] != socket.gethostname():
            return holder if time.time() - holder["time"] < STALE_SECONDS else None
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(holder["pid"])
            if process.status() != psutil.STATUS_ZOMBIE and process.create_time() < holder["time"] + 5:
                return holder
        break
    return None


def _signature() -> bytes:
    return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}).encode()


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
        with suppress(FileNotFoundError):
            content = head(url)
            if content and not content.startswith(b'{"host": '):
                raise ScalecatError(f"{url} is not scalecat's, and writing {output} needs that name. Move it.")
        if holder := _holder(url):
            raise ScalecatError(
                f"Another run is writing {output} (process {holder['pid']} on {holder['host']}). Wait for it, or "
                f"choose another output. A run that died on another machine gives way after {STALE_SECONDS} seconds."
            )
        remove(url)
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
            with suppress(OSError, RunError), write_whole(url) as file:
                file.write(_signature())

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
