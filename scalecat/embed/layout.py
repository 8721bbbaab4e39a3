"""What the files of a model's folder mean, in the layout of the hub and of sentence-transformers."""

import json
from collections.abc import Callable, Collection
from importlib.util import find_spec
from typing import TypeAlias

from scalecat.embed.encoder import POOLINGS
from scalecat.errors import ScalecatError

Read: TypeAlias = Callable[[str], bytes]  # a file's content, by its path within the folder

TOKENIZER = "tokenizer.json"
MODULES = "modules.json"
GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # the best first
_POOLING_FOLDER = "1_Pooling"
_POOLING_FLAGS = {"mean_tokens": "mean", "max_tokens": "max", "cls_token": "cls"}


def needed_files(files: Collection[str], read: Read) -> list[str]:
    """Those of a model's files that loading reads. Code and pickled weights are never among them."""
    if TOKENIZER not in files:
        raise ScalecatError(f"it has no {TOKENIZER}")
    modules = _modules(files, read)
    folders = {"", _POOLING_FOLDER, *(folder for _, folder in modules)}
    own = [file for file in files if file.rpartition("/")[0] in folders]
    settings = [file for file in own if file.endswith(".json")]
    if graph := usable_graph(files, read):
        return [*settings, graph]
    weights = [file for file in own if file.endswith(".safetensors")]
    if not weights:
        raise ScalecatError("it has neither a usable ONNX file nor safetensors weights, and pickled ones are not read")
    if not (find_spec("sentence_transformers") and find_spec("onnx")):
        raise ScalecatError(
            "it has no usable ONNX file, and converting it needs `pip install 'scalecat[sentence-transformers]'`"
        )
    return settings + weights


def usable_graph(files: Collection[str], read: Read) -> str | None:
    """The ONNX file that, with pooling, is the whole model."""
    if any(kind == "Dense" for kind, _ in _modules(files, read)) or pooling(files, read) not in POOLINGS:
        return None
    # A graph over 2 GB has its weights in a second file.
    whole = (graph for graph in GRAPHS if f"{graph}_data" not in files and f"{graph}.data" not in files)
    return next((graph for graph in whole if graph in files), None)


def pooling(files: Collection[str], read: Read) -> str:
    """How token vectors become a text's vector: the mean, unless the model says otherwise."""
    folder = dict(_modules(files, read)).get("Pooling", _POOLING_FOLDER)
    if f"{folder}/config.json" not in files:
        return "mean"
    config = json.loads(read(f"{folder}/config.json"))
    # Older releases of sentence-transformers write a flag for each mode.
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flags] or "mean"
    return modes if isinstance(modes, str) else "+".join(modes)


def _modules(files: Collection[str], read: Read) -> list[tuple[str, str]]:
    """The model's steps, as (kind, folder). Each names a class that will be imported, so it is checked."""
    steps = []
    for module in json.loads(read(MODULES)) if MODULES in files else []:
        package, kind = module["type"].partition(".")[0], module["type"].rpartition(".")[2]
        if package != "sentence_transformers" or kind not in ("Transformer", "Pooling", "Dense", "Normalize"):
            raise ScalecatError(f"it has a step of the kind {module['type']}, which scalecat does not run")
        if module["path"].startswith("/") or ".." in module["path"]:
            raise ScalecatError(f"its {MODULES} points outside its folder")
        steps.append((kind, module["path"]))
    return steps
