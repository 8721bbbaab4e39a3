"""The root of a corpus or a model: its kind, its format version, and how it is replaced whole.

The content lives in a subfolder, a *generation*. The root's metadata names the current one and is
rewritten last, in one step. So a failed run leaves the previous content as it was, with no rename.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from scalecat.errors import ScalecatError, is_bad_input
from scalecat.store.files import (
    PathLike,
    absolute,
    children,
    locate,
    read_attributes,
    remove,
    write_attributes,
)

FORMAT_VERSIONS = {"corpus": 1, "model": 2}
_MADE_BY = {"corpus": "scalecat ingest", "model": "scalecat train"}
_GENERATION = "data-"


def _root(url: str) -> dict[str, Any] | None:
    root = (read_attributes(url) or {}).get("scalecat")
    return root if isinstance(root, dict) and root.get("kind") in FORMAT_VERSIONS else None


def kind_of(path: PathLike) -> str | None:
    root = _root(absolute(path))
    return root["kind"] if root else None


def open_root(path: PathLike, kind: str | None = None) -> dict[str, Any]:
    """The metadata of a complete store, with `data` the URL of its content."""
    url = absolute(path)
    root = _root(url)
    wanted = kind or "corpus or model"
    if root is None:
        fs, place = locate(url)
        problem = f"is not a scalecat {wanted}, or has lost its zarr.json" if fs.exists(place) else "does not exist"
        raise ScalecatError(f"{path} {problem}. Give the path of a {wanted} that scalecat wrote.")
    if kind and root["kind"] != kind:
        raise ScalecatError(f"{path} is a {root['kind']}, not a {kind}. Check the order of the arguments.")
    if root["format_version"] > FORMAT_VERSIONS[root["kind"]]:
        raise ScalecatError(
            f"{path} has format version {root['format_version']}, and this release reads up to "
            f"{FORMAT_VERSIONS[root['kind']]}. Upgrade scalecat."
        )
    if root["generation"] is None:
        raise ScalecatError(
            f"{path} is half-written: the run that was making it did not finish. "
            f"Run the same `{_MADE_BY[root['kind']]}` command again to complete it."
        )
    return {**root, "data": f"{url}/{root['generation']}"}


def check_writable(path: PathLike, kind: str) -> None:
    """Refuse a destination that holds anything but an earlier store of the same kind."""
    if path == "-":
        raise ScalecatError(f"A {kind} is a folder, and cannot go to standard output. Give a path.")
    fs, place = locate(path)
    # A task that was still running when a failed run tidied up leaves a generation without a root.
    foreign = [name for name in children(absolute(path)) if not re.fullmatch(f"{_GENERATION}[0-9a-f]{{16}}", name)]
    if kind_of(path) != kind and (fs.isfile(place) or foreign):
        raise ScalecatError(
            f"{path} exists and is not a scalecat {kind}, so it will not be overwritten. "
            "Choose another output path, or remove it."
        )


@dataclass
class Generation:
    url: str
    summary: dict[str, Any] = field(default_factory=dict)


@contextmanager
def new_generation(path: PathLike, kind: str, key: str) -> Iterator[Generation]:
    """A folder to fill, which becomes the store's content if the block ends well.

    A rerun with the same `key` gets the same folder, and so can keep what was finished in it.
    """
    check_writable(path, kind)
    url = absolute(path)
    header = {"kind": kind, "format_version": FORMAT_VERSIONS[kind]}
    previous = (_root(url) or {}).get("generation")
    if previous is None:
        write_attributes(url, {"scalecat": {**header, "generation": None}})
    name = _GENERATION + hashlib.sha256(f"{previous} {key}".encode()).hexdigest()[:16]
    generation = Generation(f"{url}/{name}")
    try:
        yield generation
    except BaseException as error:
        if is_bad_input(error) or kind == "model":  # a model's generation is never resumed
            remove(generation.url)
            if previous is None and children(url) == ["zarr.json"]:
                remove(url)
        raise
    write_attributes(url, {"scalecat": {**header, "generation": name, "summary": generation.summary}})
    for child in children(url):
        if child.startswith(_GENERATION) and child != name:
            remove(f"{url}/{child}")
