"""A model on disk."""

import uuid
from typing import Any

from scalecat.store.files import PathLike
from scalecat.store.state import read_state, write_state
from scalecat.store.versions import new_generation, open_root


def save_model(path: PathLike, model: Any, summary: dict[str, Any]) -> None:
    with new_generation(path, "model", uuid.uuid4().hex) as generation:
        write_state(generation.url, model)
        generation.summary = summary


def load_model(path: PathLike) -> Any:
    return read_state(open_root(path, "model")["data"])
