"""The files of a paper's corpus, from its archive or from the folder it was unpacked into."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

from scalecat.errors import ScalecatError
from scalecat.store.files import PathLike


def members(path: PathLike, archive_name: str | None = None) -> Iterator[tuple[str, str]]:
    """Each file's name and text. These corpora date from before UTF-8, and are Latin-1.

    A folder of several corpora stands for its archive whose name begins with `archive_name`.
    """
    path = Path(path)
    if archive_name and path.is_dir():
        path = min(path.glob(f"{archive_name}*.tar*"), default=path)
    if path.is_dir():
        for file in sorted(file for file in path.rglob("*") if file.is_file()):
            yield file.as_posix(), file.read_text("latin-1")
        return
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and (stream := archive.extractfile(member)):
                    yield member.name, stream.read().decode("latin-1")
    except (OSError, EOFError, tarfile.TarError):
        raise ScalecatError(f"{path} is not a folder or a whole tar archive. Check the path.") from None
