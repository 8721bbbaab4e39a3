"""A scratch file of several uint64 arrays, any one of which is read without the others.

The file starts with a table that has three numbers for each array: its first byte, its end and its checksum.
"""

from collections.abc import Sequence

import numpy as np

from scalecat.errors import RunError
from scalecat.store.faults import explained
from scalecat.store.files import locate, write_whole
from scalecat.store.groups import checksum

ENTRY_BYTES = 3 * 8


def write_sections(url: str, sections: Sequence[np.ndarray]) -> None:
    table, start = [], ENTRY_BYTES * len(sections)
    for section in sections:
        table.append([start, start + section.nbytes, int(checksum(section), 16)])
        start += section.nbytes
    with write_whole(url) as file:
        file.write(np.array(table, np.uint64).tobytes())
        for section in sections:
            file.write(section.tobytes())


def read_section(url: str, number: int) -> np.ndarray:
    fs, path = locate(url)
    damaged = RunError(f"The scratch file {url} is missing or damaged. Check the disk or the store")
    try:
        with explained(url):
            entry = fs.cat_file(path, start=number * ENTRY_BYTES, end=(number + 1) * ENTRY_BYTES)
            start, stop, expected = np.frombuffer(entry, np.uint64).tolist()
            # An object store may answer a request for an empty range with the whole file.
            section = np.frombuffer(fs.cat_file(path, start=start, end=stop) if stop > start else b"", np.uint64)
    except (FileNotFoundError, ValueError, OverflowError) as error:
        raise damaged from error
    if int(checksum(section), 16) != expected:
        raise damaged
    return section
