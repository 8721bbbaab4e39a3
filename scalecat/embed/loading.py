"""From the user's choice of embeddings to an encoder. Folders have the layout of the hub and sentence-transformers."""

import json
import os
import re
from collections.abc import Callable, Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scalecat.embed.defaults import DEFAULTS, MINILM, default_encoder, hub_answers, pinned_encoder, reason
from scalecat.embed.encoder import CONFIG, POOLINGS, TOKENIZER, WEIGHTS, Encoder, token_cost
from scalecat.errors import ScalecatError
from scalecat.store.files import PathLike, absolute, file_sizes, is_local, locate
from scalecat.store.private import private_folder

MODULES = "modules.json"
PROMPTS = "config_sentence_transformers.json"
TRANSFORMER = "sentence_bert_config.json"
GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # the best first
_USUAL_BERT = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False, "auto_map": None}
_POOLING_FLAGS = {"mean_tokens": "mean", "max_tokens": "max", "cls_token": "cls"}
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def find_encoder(choice: PathLike) -> Encoder | None:
    """The encoder for "auto", a name on the Hugging Face hub, or a folder. A folder wins over a name.

    "none" gives None. So does "auto", with a warning, if its model cannot be had. For any other that is an error.
    """
    if choice == "none":
        return None
    if choice == "auto":
        return default_encoder(MINILM)
    try:
        fs, path = locate(choice)
        if fs.isdir(path):
            return _from_folder(os.path.basename(path.rstrip("/")), absolute(choice))
        if fs.exists(path):
            raise ScalecatError("it is a file, not a model's folder")
        if not (isinstance(choice, str) and _HUB_NAME.fullmatch(choice)):
            raise ScalecatError("there is no such folder")
        return pinned_encoder(DEFAULTS[choice]) if choice in DEFAULTS else _from_folder(choice, _hub_folder(choice))
    except Exception as error:  # the hub's client, ONNX Runtime and tokenizers have no narrower class in common
        raise ScalecatError(
            f"Cannot load the embeddings {choice}: {reason(error)}. "
            "--embeddings takes auto, none, or a sentence encoder's folder or name on the Hugging Face hub."
        ) from error


def portable_choice(choice: PathLike) -> str:
    """What a saved model keeps of the choice. Of a folder that is the name alone, spelt so that it is no hub's."""
    if isinstance(choice, str) and _HUB_NAME.fullmatch(choice) and not ("/" in choice and os.path.isdir(choice)):
        return choice
    return f"./{os.path.basename(absolute(choice).rstrip('/'))}"


class ModelFiles:
    """What a model's `files` say of it. `read` gives a file's content, by its path within the folder."""

    def __init__(self, files: Collection[str], read: Callable[[str], bytes]) -> None:
        if TOKENIZER not in files:
            raise ScalecatError(f"it has no {TOKENIZER}")
        self.files, self.read = files, read
        self.config = self.settings(CONFIG)
        self.steps = [_checked_step(module) for module in self.settings(MODULES)]
        self.pooling_folder = dict(self.steps).get("Pooling", "1_Pooling")
        self.pooling_config = self.settings(f"{self.pooling_folder}/{CONFIG}")
        self.pooling = _pooling_mode(self.pooling_config)

    def settings(self, file: str) -> Any:
        return json.loads(self.read(file)) if file in self.files else {}

    def body(self) -> str | None:
        """The file that, with a pooling, is the whole model: a plain BERT's weights, or else an ONNX graph."""
        if "Dense" in dict(self.steps) or self.pooling not in POOLINGS:
            return None
        is_usual = all(self.config.get(key, value) == value for key, value in _USUAL_BERT.items())
        if self.config.get("model_type") == "bert" and is_usual and WEIGHTS in self.files:
            return WEIGHTS
        # A graph over 2 GB has its weights in a second file.
        whole = (graph for graph in GRAPHS if f"{graph}_data" not in self.files and f"{graph}.data" not in self.files)
        return next((graph for graph in whole if graph in self.files), None)

    def needed(self) -> list[str]:
        """The files that loading reads. Code and pickled weights are never among them."""
        folders = {"", self.pooling_folder, *(folder for _, folder in self.steps)}
        in_folders = [file for file in self.files if file.rpartition("/")[0] in folders]
        settings = [file for file in in_folders if file.endswith(".json")]
        if body := self.body():
            return [*settings, body]
        weights = [file for file in in_folders if file.endswith(".safetensors")]
        if not weights:
            raise ScalecatError("it has no usable ONNX file or safetensors weights, and pickled ones are not read")
        if not find_spec("sentence_transformers"):
            raise ScalecatError(
                "it has no usable ONNX file, and converting it needs `pip install 'scalecat[sentence-transformers]'`"
            )
        return settings + weights

    def encoder_settings(self) -> dict[str, Any]:
        """The arguments of `Encoder` that hold however its graph is made. Most models have no prompt."""
        settings = self.settings(PROMPTS)
        prompts = settings.get("prompts") or {}
        names = ("classification", "Classification", settings.get("default_prompt_name"), "query")
        return {
            "prompt": next((prompts[name] for name in names if prompts.get(name)), ""),
            "cost": token_cost(self.config),
            "lower_case": bool(self.settings(TRANSFORMER).get("do_lower_case")),
            "pools_prompt": self.pooling_config.get("include_prompt", True),
        }


def _checked_step(module: dict[str, str]) -> tuple[str, str]:
    """The kind and the folder of one of a model's steps. It names a class that will be imported, so it is checked."""
    package, kind = module["type"].partition(".")[0], module["type"].rpartition(".")[2]
    if package != "sentence_transformers" or kind not in ("Transformer", "Pooling", "Dense", "Normalize"):
        raise ScalecatError(f"it has a step of the kind {module['type']}, which scalecat does not run")
    if module["path"].startswith("/") or ".." in module["path"]:
        raise ScalecatError(f"its {MODULES} points outside its folder")
    return kind, module["path"]


def _pooling_mode(config: dict[str, Any]) -> str:
    """The mean, unless the model says otherwise. Older releases of sentence-transformers write a flag for each mode."""
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flags] or "mean"
    return modes if isinstance(modes, str) else "+".join(modes)


def _hub_folder(name: str) -> str:
    """A local folder with the files that the model needs: the newest, or the cached ones if the hub is out of reach."""
    from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache
    from huggingface_hub.errors import HfHubHTTPError

    files = None
    try:
        files = list_repo_files(name) if hub_answers() else None
    except HfHubHTTPError:  # A proxy that bars the hub answers in its place, often with 403.
        if not isinstance(try_to_load_from_cache(name, TOKENIZER), str):
            raise
    if files is not None:
        for file in ModelFiles(files, lambda file: Path(hf_hub_download(name, file)).read_bytes()).needed():
            hf_hub_download(name, file)
    path = try_to_load_from_cache(name, TOKENIZER)
    if not isinstance(path, str):
        raise ScalecatError("it is not a folder or in the cache, and the hub does not answer")
    return str(Path(path).parent)


def _from_folder(name: str, folder: str) -> Encoder:
    fs, path = locate(folder)
    model = ModelFiles(file_sizes(folder), lambda file: fs.cat_file(f"{path}/{file}"))
    body, settings = model.body(), model.encoder_settings()
    if body is None or not is_local(folder):
        # PyTorch's libraries see only this copy, so they find no code and no pickle to load.
        with private_folder() as copy:
            for file in model.needed():
                Path(copy, file).parent.mkdir(parents=True, exist_ok=True)
                fs.get_file(f"{path}/{file}", f"{copy}/{file}")
            if body is not None:
                return _from_folder(name, copy)
            from scalecat.embed.converting import convert  # imports PyTorch

            return convert(name, copy, settings)
    if body != WEIGHTS:
        return Encoder.from_files(name, model.read(body), model.read(TOKENIZER), model.pooling, **settings)
    from scalecat.embed.bert import bert_graph

    weights = f"{path}/{WEIGHTS}"
    for pinned in DEFAULTS.values():  # A copy of a default encoder gets its prompt, which its own files may not name.
        if pinned.prompt and not settings["prompt"] and pinned.weights.matches(weights):
            settings["prompt"] = pinned.prompt
    graph = bert_graph(model.config, weights)
    return Encoder.from_files(name, graph, model.read(TOKENIZER), model.pooling, batches_freely=True, **settings)
