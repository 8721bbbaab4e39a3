"""Fetching a model's files from the Hugging Face hub into its usual cache."""

import hashlib
import threading
from pathlib import Path

from scalecat.embed.layout import TOKENIZER, needed_files
from scalecat.errors import ScalecatError

PATIENCE = 4.0  # seconds for the hub's first sign of life


def pinned_file(name: str, revision: str, file: str, sha256: str) -> bytes:
    """One file with a known hash. If it is cached the network is not used."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path = try_to_load_from_cache(name, file, revision=revision)
    if not isinstance(path, str):
        if not hub_answers():
            raise ScalecatError("it is not in the cache, and the hub does not answer")
        path = hf_hub_download(name, file, revision=revision)
    content = Path(path).read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ScalecatError(f"{file} has the wrong checksum (delete {Path(path).resolve()} to fetch it again)")
    return content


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
