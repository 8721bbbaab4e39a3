"""The members of tar and zip archives, as streams. No member is ever written to disk."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from scalecat.sources.formats import reader_of
from scalecat.sources.limits import Unreadable, check_expansion
from scalecat.store.files import printable

_UTF8_FLAG = 0x800
Member = tuple[str, Callable[[], IO[bytes]] | None]  # a name, and how to open it if it is a regular file


def members(stream: IO[bytes], format: str) -> Iterator[Member]:
    """A zip's in order of name. A tar can only be read in its own order."""
    for name, opener in reader_of(format)(stream):
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        yield printable("/".join(parts)), opener


def _zip_name(member: zipfile.ZipInfo) -> str:
    """Without the flag a name should be in code page 437, but macOS and Linux write UTF-8 all the same."""
    try:
        return member.filename if member.flag_bits & _UTF8_FLAG else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def zip_members(stream: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        files = sorted((member for member in archive.infolist() if not member.is_dir()), key=_zip_name)
        check_expansion(stream.seek(0, 2), sum(member.file_size for member in files))
        for member in files:
            if member.flag_bits & 1:
                raise Unreadable("it is encrypted. Unpack it yourself and give the folder")
            is_link = member.external_attr >> 28 == 0o12
            yield _zip_name(member), None if is_link else partial(archive.open, member)


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            if not member.isdir():
                regular = member.isfile() and not member.issparse()
                yield member.name, partial(tarfile.ExFileObject, archive, member) if regular else None
        # tarfile takes a cut between two members, or a damaged header, for the end.
        padding = archive.fileobj.read(tarfile.BLOCKSIZE)  # type: ignore[union-attr]
        if len(padding) == 0 or any(padding):
            raise Unreadable("the archive ends too early. Check that the file is whole")
    try:
        while stream.read(2**20):  # a compressed file's checksum comes after the archive's end
            pass
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise Unreadable(f"the archive is damaged ({error}). Check that the file is whole") from None
