"""The root of a corpus or a model: its kind, its format version, and how it is replaced whole.

The content lives in a subfolder, a *generation*. The root's metadata names the current one and is
rewritten last, in one step. So a failed run leaves the previous content as it was, with no rename.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import xxhash

from scalecat.errors import ScalecatError, is_bad_input
from scalecat.store import files, overwriting
from scalecat.store.files import PathLike

FORMAT_VERSIONS = {"corpus": 1, "model": 4}
MADE_BY = {"corpus": "scalecat ingest", "model": "scalecat train"}
_GENERATION = "data-"
LOCAL_FILES, REMOTE_FILES = 20_000, 200  # of a larger store, this many are looked at, evenly spread


def _root(url: str) -> dict[str, Any] | None:
    root = (files.read_attributes(url) or {}).get("scalecat")
    return root if isinstance(root, dict) and root.get("kind") in FORMAT_VERSIONS else None


def kind_of(path: PathLike) -> str | None:
    root = _root(files.absolute(path))
    return root["kind"] if root else None


def _has_intact_state(url: str, needs_checksum: bool) -> bool:
    """A generation's `zarr.json` is checked by its own checksum or, in an older store, by any receipt."""
    state = files.read_attributes(url)
    if state is None:
        return False
    if needs_checksum or files.CHECKSUM in state:
        return files.is_intact(state, required=True)
    entry = (overwriting.read_receipt(url) or {}).get("zarr.json")
    if entry is None or entry.hash is None:
        return True
    content = files.read_bytes(f"{url}/zarr.json")
    as_written = json.dumps(json.loads(content)).encode()
    return entry.hash in (xxhash.xxh3_128_hexdigest(content), xxhash.xxh3_128_hexdigest(as_written))


def open_root(path: PathLike, kind: str | None = None) -> dict[str, Any]:
    """The metadata of a complete store, with `data` the URL of its content. The root and the state are checked."""
    url = files.absolute(path)
    root = _root(url)
    wanted = kind or "corpus or model"
    if root is None:
        fs, place = files.locate(url)
        problem = f"is not a scalecat {wanted}, or has lost its zarr.json" if fs.exists(place) else "does not exist"
        raise ScalecatError(f"{path} {problem}. Give the path of a {wanted} that scalecat wrote.")
    if kind and root["kind"] != kind:
        raise ScalecatError(f"{path} is a {root['kind']}, not a {kind}. Check the order of the arguments.")
    if not isinstance(root.get("format_version"), int) or "generation" not in root:
        raise not_whole(path, root["kind"], f"{url}/zarr.json")
    if root["format_version"] > FORMAT_VERSIONS[root["kind"]]:
        raise ScalecatError(
            f"{path} has format version {root['format_version']}, and this release reads up to "
            f"{FORMAT_VERSIONS[root['kind']]}. Upgrade scalecat."
        )
    if root["generation"] is None:
        raise ScalecatError(
            f"{path} is half-written: the run that was making it did not finish. "
            f"Run the same `{MADE_BY[root['kind']]}` command again to complete it."
        )
    data = f"{url}/{root['generation']}"
    has_checksums = files.CHECKSUM in root or (root["kind"] == "model" and root["format_version"] >= 3)
    if not files.is_intact(root, has_checksums) or _has_changed_summary(root):
        raise not_whole(path, root["kind"], f"{url}/zarr.json")
    if not _has_intact_state(data, has_checksums):
        raise not_whole(path, root["kind"], f"{data}/zarr.json")
    return {**root, "data": data}


def not_whole(path: PathLike, kind: str, file: str) -> ScalecatError:
    return ScalecatError(
        f"The {kind} {path} is not whole: {file} is missing or damaged. "
        f"Restore it from a copy, or make it again with `{MADE_BY[kind]}`."
    )


def _generations(url: str) -> list[str]:
    """Besides the current one, an interrupted run may have left its own."""
    return [name for name in files.children(url) if re.fullmatch(f"{_GENERATION}[0-9a-f]{{16}}", name)]


def store_parts(path: PathLike) -> list[str]:
    """All that scalecat keeps in a store's folder. Anything else in there is left alone."""
    url = files.absolute(path)
    return [f"{url}/{name}" for name in ["zarr.json", *_generations(url)]]


def _summary_hash(summary: object) -> str:
    return hashlib.sha256(json.dumps(summary).encode()).hexdigest()[:16]


def _has_changed_summary(root: Mapping[str, Any]) -> bool:
    return "summary_hash" in root and root["summary_hash"] != _summary_hash(root.get("summary"))


def check_writable(path: PathLike, kind: str, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a destination where writing a store would lose an input or a person's work."""
    if path == "-":
        raise ScalecatError(f"A {kind} is a folder, and cannot go to standard output. Give a path.")
    url = files.absolute(path)
    inputs = list(inputs)
    for part in [url] if files.is_file(url) else store_parts(url):
        overwriting.check_not_input(part, inputs)
    if overwriting.is_forced():
        return
    # A task that was still running when a failed run tidied up leaves a generation without a root.
    generations = _generations(url)
    others = [name for name in files.children(url) if name not in generations and not files.is_draft(name)]
    if kind_of(url) != kind and (others or files.is_file(url)):
        raise overwriting.refusal(f"{path} exists and is not a scalecat {kind}")
    if _has_changed_summary(_root(url) or {}):
        raise overwriting.refusal(f"{url}/zarr.json has been changed since scalecat wrote it")
    for name in generations:
        overwriting.check_folder(f"{url}/{name}")


def _write_root(url: str, root: Mapping[str, object]) -> None:
    """Attributes that somebody added beside ours are kept."""
    files.write_attributes(url, {**(files.read_attributes(url) or {}), "scalecat": files.with_checksum(root)})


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
    url = files.absolute(path)
    if files.is_file(url):  # only force gets this far
        files.remove(url)
    header = {"kind": kind, "format_version": FORMAT_VERSIONS[kind]}
    previous = (_root(url) or {}).get("generation")
    if previous is None:
        _write_root(url, {**header, "generation": None})
    name = _GENERATION + hashlib.sha256(f"{previous} {key}".encode()).hexdigest()[:16]
    generation = Generation(f"{url}/{name}")
    try:
        yield generation
        paths = [*files.children(url), *(f"{name}/{file}" for file in files.file_sizes(generation.url))]
        for draft in filter(files.is_draft, paths):  # A killed process left these.
            files.remove(f"{url}/{draft}")
        check_writable(path, kind)  # somebody may have been at work in there during the run
        overwriting.write_receipt(generation.url)
    except BaseException as error:
        if is_bad_input(error) or kind == "model":  # a model's generation is never resumed
            if not overwriting.added_or_changed(generation.url):  # What somebody has put there meanwhile must stay.
                files.remove(generation.url)
            if previous is None and files.children(url) == ["zarr.json"]:
                files.remove(url)
        raise
    earlier = files.read_attributes(url) or {}
    summary = {"summary": generation.summary, "summary_hash": _summary_hash(generation.summary)}
    _write_root(url, {**header, "generation": name, **summary})
    for old in _generations(url):
        if old == previous and overwriting.read_receipt(f"{url}/{old}") is None and not overwriting.is_forced():
            aside = overwriting.unused_name(url)
            files.move(f"{url}/{old}", f"{aside}/{old}")
            files.write_attributes(aside, earlier)
            overwriting.warn_moved(f"the earlier {path}", aside)
        elif old != name:
            files.remove(f"{url}/{old}")


def _spread(names: Sequence[str], count: int) -> Sequence[str]:
    return names[:: len(names) // count + 1]


def _files_without_receipt(data: str, count: int) -> list[str]:
    """The files that the metadata speaks of, in a store from before there were receipts."""
    state = json.dumps((files.read_attributes(data) or {}).get("state"))
    groups = [f"{block}/" for block in re.findall(r'\["url", "(\d+/\d+/\d+)"\]', state)]
    for shelf, rows in re.findall(r'\{"shelf": \["(\d+)", (\[[\d, ]*\])', state):
        groups += [f"{shelf}/{piece}/" for piece in range(len(json.loads(rows)))]
    names = []
    for group in ["", *_spread(groups, count // 20)]:
        names.append(f"{group}zarr.json")
        for array in (files.read_attributes(f"{data}/{group}".rstrip("/")) or {}).get("checksums", ()):
            try:
                shape = json.loads(files.read_bytes(f"{data}/{group}{array}/zarr.json"))["shape"]
            except (FileNotFoundError, ValueError):
                names.append(f"{group}{array}/zarr.json")
                continue
            if all(shape):  # an empty array has no chunk
                names.append(f"{group}{array}/c" + "/0" * len(shape))
    return names


def check_present(path: PathLike) -> None:
    """A quick look at whether a store's files are still there. Only reading its arrays checks their content."""
    root = open_root(path)
    data, count = root["data"], LOCAL_FILES if files.is_local(path) else REMOTE_FILES
    fs, place = files.locate(data)
    receipt = overwriting.read_receipt(data) or {}
    names = _spread(sorted(receipt), count) if receipt else _files_without_receipt(data, count)

    def is_present(name: str) -> bool:
        if name.endswith("zarr.json") or name not in receipt:  # JSON may be reformatted and stay sound
            return bool(fs.isfile(f"{place}/{name}"))
        return bool(fs.isfile(f"{place}/{name}") and fs.size(f"{place}/{name}") == receipt[name].size)

    with ThreadPoolExecutor(16) as threads:
        missing = [name for name, present in zip(names, threads.map(is_present, names)) if not present]
    if missing:
        raise not_whole(path, root["kind"], f"{data}/{missing[0]}")
