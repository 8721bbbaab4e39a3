"""From the user's choice of embeddings to an encoder."""

import os
import re
from functools import cache

import numpy as np

from scalecat.embed import hub, layout
from scalecat.embed.encoder import Encoder
from scalecat.errors import ScalecatError, warn
from scalecat.store.files import PathLike, absolute, file_sizes, locate

DEFAULT_NAME = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
DEFAULT_DIMS = 384
DEFAULT_GRAPH = "onnx/model_quantized.onnx"
DEFAULT_SHA256 = {
    DEFAULT_GRAPH: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    layout.TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def find_encoder(choice: PathLike) -> Encoder | None:
    """The encoder for "auto", a name on the Hugging Face hub, or a folder. A folder wins over a name.

    "none" gives None. So does "auto", with a warning, if its model cannot be had. For any other that is an error.
    """
    if choice == "none":
        return None
    try:
        return _default() if choice == "auto" else _chosen(choice)
    except Exception as error:  # the hub's client, ONNX Runtime and tokenizers have no narrower class in common
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        if choice != "auto":
            raise ScalecatError(
                f"Cannot load the embeddings {choice}: {reason}. "
                "--embeddings takes auto, none, or a sentence encoder's folder or name on the Hugging Face hub."
            ) from error
        warn(
            f"Going on with words alone, which is less accurate on short texts. Cannot load {DEFAULT_NAME}: {reason}. "
            "Train once with a network, give --embeddings a folder with the model, or say --embeddings none."
        )
        return None


def portable_choice(choice: PathLike) -> str:
    """What a saved model keeps of the choice. Of a folder that is the name alone, spelt so that it is no hub's."""
    if isinstance(choice, str) and _HUB_NAME.fullmatch(choice) and not ("/" in choice and os.path.isdir(choice)):
        return choice
    return f"./{os.path.basename(absolute(choice).rstrip('/'))}"


@cache
def _default() -> Encoder:
    files = {
        file: np.frombuffer(hub.pinned_file(DEFAULT_NAME, DEFAULT_REVISION, file, sha256), np.uint8)
        for file, sha256 in DEFAULT_SHA256.items()
    }
    return Encoder(DEFAULT_NAME, files[DEFAULT_GRAPH], files[layout.TOKENIZER], "mean", DEFAULT_DIMS)


def _chosen(choice: PathLike) -> Encoder:
    fs, path = locate(choice)
    if fs.isdir(path):
        return _from_folder(os.path.basename(path.rstrip("/")), absolute(choice))
    if fs.exists(path):
        raise ScalecatError("it is a file, not a model's folder")
    if not (isinstance(choice, str) and _HUB_NAME.fullmatch(choice)):
        raise ScalecatError("there is no such folder")
    return _default() if choice == DEFAULT_NAME else _from_folder(choice, hub.model_folder(choice))


def _from_folder(name: str, folder: str) -> Encoder:
    fs, path = locate(folder)

    def read(file: str) -> bytes:
        return fs.cat_file(f"{path}/{file}")

    files = layout.needed_files(file_sizes(folder), read)
    if graph := layout.usable_graph(files, read):
        return Encoder.from_files(name, read(graph), read(layout.TOKENIZER), layout.pooling(files, read))
    from scalecat.embed.converting import convert  # imports PyTorch

    return convert(name, files, read)
