"""Fitted estimators and other results as JSON plus arrays. Reading them back runs no code."""

import inspect
import json
import os
import uuid
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import xxhash
from scipy import sparse
from sklearn.base import BaseEstimator

from scalecat.errors import ScalecatError
from scalecat.linalg.types import is_sparse
from scalecat.store.declared import Shelf, Storable, Summary
from scalecat.store.files import PathLike, absolute
from scalecat.store.groups import checksum, read_group, write_block, write_group
from scalecat.store.migrations import State, migrate
from scalecat.store.versions import FORMAT_VERSIONS, new_generation, open_root

Tree: TypeAlias = None | bool | int | float | str | list | dict  # JSON
Parts: TypeAlias = dict[str, np.ndarray | Shelf]
_PACKAGES = ("scalecat", "sklearn")


def write_state(url: str, value: object) -> dict[str, Shelf]:
    """Returns the shelves in `value`, by the URL of their copies."""
    parts: Parts = {}
    tree = encode(value, parts)
    shelves = {f"{url}/{name}": part for name, part in parts.items() if isinstance(part, Shelf)}
    for place, shelf in shelves.items():
        for i in range(len(shelf.rows)):
            write_block(f"{place}/{i}", shelf.piece(i))
    write_group(url, {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}, {"state": tree})
    return shelves


def read_state(url: str, version: int = FORMAT_VERSIONS["model"]) -> Any:
    """`version` is the model format in which any estimators were written."""
    arrays, attributes = read_group(url)

    def decode(tree: Tree) -> Any:
        if isinstance(tree, list):
            return [decode(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, content),) = tree.items()
        match tag:
            case "tuple":
                return tuple(decode(content))
            case "dict":
                return dict(decode(content))
            case "objects" | "strings":
                return np.array(decode(content), dtype=object if tag == "objects" else str)
            case "array":
                return arrays[content]
            case "shelf":
                return Shelf.at(f"{url}/{content[0]}", content[1])
            case "csr":
                data, indices, indptr, shape = decode(content)
                return sparse.csr_matrix((data, indices, indptr), shape=shape)
            case "estimator":
                name, stored = content
                state = {key: decode(item) for key, item in stored.items()}
                migrate(name, state, version)
                return _estimator(name, state)
        raise ScalecatError(f"The model holds a value of the unknown kind {tag!r}. Upgrade scalecat.")

    return decode(attributes["state"])


def digest(value: object) -> str:
    """A name for `value` that is the same before it is stored and after. Shelves count by their shape."""
    parts: Parts = {}
    tree = encode(value, parts)
    checksums = [checksum(part) for part in parts.values() if isinstance(part, np.ndarray)]
    tree = json.loads(json.dumps(tree), object_hook=_without_spellings)
    return xxhash.xxh3_128_hexdigest(json.dumps([tree, checksums]).encode())


def _without_spellings(state: State) -> State:
    """Saving redacts these two attributes of a `Tfidf`. Its `hashes_` and `stop_words_` say the same."""
    if "hashes_" not in state:
        return state
    return {key: value for key, value in state.items() if key not in ("terms_", "stop_words")}


def encode(value: object, parts: Parts) -> Tree:
    """A JSON tree for `value`, in which each object is {tag: content}. Arrays and shelves go to `parts`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset):
        return encode(sorted(value), parts)
    if isinstance(value, list):
        return [encode(item, parts) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), parts)}
    if isinstance(value, dict):
        return {"dict": [encode(list(pair), parts) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            items = [item if isinstance(item, str) else encode(item, parts) for item in value.tolist()]
            return {"objects" if value.dtype.kind == "O" else "strings": items}
        parts[name := str(len(parts))] = value
        return {"array": name}
    if isinstance(value, Shelf):
        parts[name := str(len(parts))] = value
        return {"shelf": [name, list(value.rows)]}
    if is_sparse(value):
        csr = value.tocsr()
        return {"csr": encode([csr.data, csr.indices, csr.indptr, csr.shape], parts)}
    if isinstance(value, np.random.RandomState):
        return None  # only fitting draws from it
    if hasattr(value, "get_params"):
        name = _public_name(type(value))
        # Our estimators declare their state. One of scikit-learn's is all that it holds.
        held = value.stored_state() if hasattr(value, "stored_state") else vars(value)
        state = {key: encode(item, parts) for key, item in held.items() if key not in _FIT_ONLY}
        return {"estimator": [name, state]}
    raise _unstorable(type(value))


_FIT_ONLY = {"_optimizer", "_loss_function_"}  # scikit-learn's solver state, which predicting never reads


def _unstorable(kind: type) -> ScalecatError:
    return ScalecatError(
        f"A model is stored as arrays and JSON, and {kind.__module__}.{kind.__name__} cannot be. "
        "Use a linear, naive Bayes or MLP classifier from scikit-learn, or pickle the model yourself."
    )


def _public_name(kind: type) -> str:
    """A name that survives moves between private modules: `scalecat.Tfidf`, `sklearn.svm.LinearSVC`."""
    package, *rest = kind.__module__.split(".")
    if package not in _PACKAGES:
        raise _unstorable(kind)
    return ".".join([package, *(rest[:1] if package == "sklearn" else []), kind.__name__])


def _estimator(name: str, state: State) -> object:
    module, _, attribute = name.rpartition(".")
    package, _, subpackage = module.partition(".")
    known = module == "scalecat" or (package == "sklearn" and subpackage in import_module(package).__all__)
    kind = getattr(import_module(module), attribute, None) if known else None
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise ScalecatError(f"The model names {name}, which is not an estimator of this release. Upgrade scalecat.")
    estimator: BaseEstimator
    if issubclass(kind, Storable):
        settings = {key: state.pop(key) for key in inspect.signature(kind).parameters if key in state}
        if unknown := sorted(state.keys() - kind.stored_names()):
            raise ScalecatError(f"The model's {name} has {unknown[0]}, which this release lacks. Upgrade scalecat.")
        estimator = kind(**settings)
    else:
        estimator = object.__new__(kind)
    vars(estimator).update(state)
    return estimator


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
