"""Fetching a model's files from the Hugging Face hub into its usual cache."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scalecat.embed.layout import TOKENIZER, needed_files
from scalecat.errors import ScalecatError

PATIENCE = 4.0  # seconds for the hub's first sign of life


@dataclass(frozen=True)
class PinnedFile:
    name: str
    sha256: str
    size: int  # in bytes

    def matches(self, path: str) -> bool:
        if Path(path).stat().st_size != self.size:
            return False
        with open(path, "rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == self.sha256


def pinned_paths(name: str, revision: str, files: Sequence[PinnedFile]) -> list[str]:
    """Where the files lie in the cache, once they are checked. If they are all there, the network is not used."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = {file: try_to_load_from_cache(name, file.name, revision=revision) for file in files}
    if missing := sum(file.size for file, path in cached.items() if not isinstance(path, str)):
        if not hub_answers():
            raise ScalecatError("it is not in the cache, and the hub does not answer")
        # At this level it reaches stderr in a program that has not set up logging.
        logging.getLogger("scalecat").warning(f"Downloading the encoder {name} ({missing / 1e6:.0f} MB), once.")
    paths = []
    for file, path in cached.items():
        if not isinstance(path, str):
            path = hf_hub_download(name, file.name, revision=revision)
        if not file.matches(path):
            raise ScalecatError(f"{file.name} has the wrong checksum (delete {Path(path).resolve()} to fetch it again)")
        paths.append(path)
    return paths


def reason(error: Exception) -> str:
    """Why a model could not be had, as part of a sentence."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def model_folder(name: str) -> str:
    """A local folder with the files that the model needs: the newest, or the cached ones if there is no network."""
    from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache

    if hub_answers():
        for file in needed_files(list_repo_files(name), lambda file: Path(hf_hub_download(name, file)).read_bytes()):
            hf_hub_download(name, file)
    path = try_to_load_from_cache(name, TOKENIZER)
    if not isinstance(path, str):
        raise ScalecatError("it is not a folder or in the cache, and the hub does not answer")
    return str(Path(path).parent)


def hub_answers() -> bool:
    """Whether anything answers at the hub's address. A download may then take as long as it needs.

    This asks for no file, because a mirror may be slow to answer for one that it has yet to fetch itself.
    """
    from huggingface_hub import constants, get_session

    if constants.HF_HUB_OFFLINE:
        return False
    statuses: list[int] = []

    def ask() -> None:
        try:
            statuses.append(
                get_session().head(constants.ENDPOINT, timeout=PATIENCE, follow_redirects=False).status_code
            )
        except Exception:  # the HTTP library, and so its errors, differs between the hub client's releases
            return

    # In a thread, because no timeout covers looking up the host's name.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(PATIENCE)
    return bool(statuses) and statuses[0] not in (502, 503, 504)  # with these a proxy says that it cannot get through
