"""`-` as a source."""

import shutil
import sys
import uuid
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from scalecat.errors import ScalecatError


@contextmanager
def spooled(args: Namespace) -> Iterator[None]:
    """Stand a file in for standard input, since workers read their sources themselves."""
    lists = [getattr(args, name, []) for name in ("sources", "unlabeled")]
    if (count := sum(paths.count("-") for paths in lists)) == 0:
        yield
        return
    if count > 1:
        raise ScalecatError("Standard input can be read only once. Give `-` once.")
    from scalecat.store.files import write_whole

    with _folder(args.work_dir) as folder:
        with write_whole(f"{folder}/stdin") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        for paths in lists:
            paths[:] = [f"{folder}/stdin" if path == "-" else path for path in paths]
        yield


@contextmanager
def _folder(work_dir: str | None) -> Iterator[str]:
    """Private, unless the user names a folder, which workers on other machines may have to see."""
    from scalecat.store.files import absolute, remove
    from scalecat.store.private import private_folder

    if work_dir is None:
        with private_folder() as folder:
            yield folder
        return
    folder = f"{absolute(work_dir)}/scalecat-{uuid.uuid4().hex[:12]}"
    try:
        yield folder
    finally:
        remove(folder)
