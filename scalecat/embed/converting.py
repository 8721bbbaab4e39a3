"""A model that is no plain BERT and has no ONNX file is converted once, so that only training needs PyTorch."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from sentence_transformers import SentenceTransformer
from transformers.utils import logging as transformers_logging

from scalecat.embed.encoder import MAX_TOKENS, Encoder
from scalecat.errors import ScalecatError

# The converted model has to give nearly the original's vectors for these, which differ in length and script.
CHECKS = ["Hello", "Why was my card declined?", "Où est la gare ?", "정말 재미있는 영화", "A long text. " * 20]
MIN_COSINE = 0.95

# The exporter warns of much that this comparison settles. `catch_warnings` would not be safe beside other threads.
warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)
warnings.filterwarnings("ignore", module=r"torch\.onnx|scalecat\.embed\.converting")


class _Whole(torch.nn.Module):
    """All the model's steps, its pooling included, as a function of token ids."""

    def __init__(self, model: SentenceTransformer, features: dict[str, int]) -> None:
        super().__init__()
        self.model = model
        self.features = features

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        features = {"input_ids": input_ids, "attention_mask": attention_mask, **self.features}
        return self.model(features)["sentence_embedding"]


def convert(name: str, folder: str, settings: dict[str, Any]) -> Encoder:
    """The model in a scratch folder, with int8 weights, which take a quarter of the space, unless they spoil it."""
    with _without_logging():
        model = SentenceTransformer(folder, device="cpu", local_files_only=True, trust_remote_code=False)
        model.float().eval()
        model.max_seq_length = MAX_TOKENS
        prompt = settings["prompt"]
        expected = model.encode(CHECKS, prompt=prompt, normalize_embeddings=True, show_progress_bar=False)
        tokenizer = model.tokenizer.backend_tokenizer.to_str().encode()
        exact, small = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        _export(model, exact, "" if settings["pools_prompt"] else prompt)
        del model
        quantize_dynamic(exact, small, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)
        for graph in (small, exact):
            encoder = Encoder.from_files(name, graph.read_bytes(), tokenizer, **settings)
            if (encoder.encode(CHECKS) * expected).sum(axis=1).min() >= MIN_COSINE:
                return encoder
    raise ScalecatError("converted to ONNX, it gives other vectors than it should")


def _export(model: SentenceTransformer, path: Path, unpooled_prompt: str) -> None:
    # As in sentence-transformers, the prompt's length counts the opening special token and not the closing one.
    prompt_length = len(model.tokenizer(unpooled_prompt.strip())["input_ids"]) - 1
    features = {"prompt_length": prompt_length} if unpooled_prompt else {}
    ids = torch.tensor(model.tokenizer(["An example to trace"] * 2)["input_ids"])
    inputs = ["input_ids", "attention_mask"]
    torch.onnx.export(
        _Whole(model, features).eval(),
        (ids, torch.ones_like(ids)),
        str(path),
        input_names=inputs,
        output_names=["sentence_embedding"],
        dynamic_axes={name: {0: "texts", 1: "tokens"} for name in inputs} | {"sentence_embedding": {0: "texts"}},
        dynamo=False,
    )


@contextmanager
def _without_logging() -> Iterator[None]:
    level, bars = logging.root.manager.disable, transformers_logging.is_progress_bar_enabled()
    handlers = list(logging.root.handlers)  # `quantize_dynamic` adds one
    logging.disable(logging.WARNING)
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.disable(level)
        logging.root.handlers = handlers
        if bars:
            transformers_logging.enable_progress_bar()
