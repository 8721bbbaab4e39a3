"""A model on disk."""

import uuid

from scalecat.store.declared import Storable, Summary
from scalecat.store.files import PathLike, absolute
from scalecat.store.shelf import Shelf
from scalecat.store.state import read_state, write_state
from scalecat.store.versions import new_generation, open_root


def save_model(path: PathLike, model: Storable, summary: Summary) -> None:
    with new_generation(path, "model", uuid.uuid4().hex) as generation:
        copies = write_state(generation.url, model)
        generation.summary = summary
    for url, shelf in copies.items():
        if shelf.lies_in(absolute(path)):  # the model came from here, and its old rows have just been deleted
            shelf.pieces = Shelf.at(url, shelf.rows).pieces


def load_model(path: PathLike) -> Storable:
    root = open_root(path, "model")
    return read_state(root["data"], root["format_version"])
