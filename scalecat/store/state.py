"""Fitted estimators and other results as JSON plus arrays. Reading them back runs no code."""

import os
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from scalecat.errors import ScalecatError
from scalecat.store.groups import read_group, write_group
from scalecat.store.shelf import Shelf

_PACKAGES = ("scalecat", "sklearn")


def write_state(url: str, value: Any) -> None:
    parts: dict[str, Any] = {}
    tree = encode(value, parts)
    for name in [name for name, part in parts.items() if isinstance(part, Shelf)]:
        parts.pop(name).copy_to(f"{url}/{name}")
    write_group(url, parts, {"state": tree})


def read_state(url: str) -> Any:
    arrays, attributes = read_group(url)
    return decode(attributes["state"], {**arrays, "url": url})


def encode(value: Any, parts: dict[str, Any]) -> Any:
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
    if sparse.issparse(value):
        csr = value.tocsr()
        return {"csr": encode([csr.data, csr.indices, csr.indptr, csr.shape], parts)}
    if isinstance(value, np.random.RandomState):
        return None  # only fitting draws from it
    if hasattr(value, "get_params"):
        name = _public_name(type(value))
        state = {key: encode(item, parts) for key, item in vars(value).items() if key not in _FIT_ONLY}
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


def _estimator(name: str, state: dict[str, Any]) -> Any:
    from sklearn.base import BaseEstimator

    module, _, attribute = name.rpartition(".")
    package, _, subpackage = module.partition(".")
    known = module == "scalecat" or (package == "sklearn" and subpackage in import_module(package).__all__)
    kind = getattr(import_module(module), attribute, None) if known else None
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise ScalecatError(f"The model names {name}, which is not an estimator of this release. Upgrade scalecat.")
    estimator: Any = object.__new__(kind)
    vars(estimator).update(state)
    return estimator


def decode(tree: Any, parts: dict[str, Any]) -> Any:
    if isinstance(tree, list):
        return [decode(item, parts) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    match tag:
        case "tuple":
            return tuple(decode(content, parts))
        case "dict":
            return dict(decode(content, parts))
        case "objects" | "strings":
            return np.array(decode(content, parts), dtype=object if tag == "objects" else str)
        case "array":
            return parts[content]
        case "shelf":
            return Shelf.at(f"{parts['url']}/{content[0]}", content[1])
        case "csr":
            data, indices, indptr, shape = decode(content, parts)
            return sparse.csr_matrix((data, indices, indptr), shape=shape)
        case "estimator":
            return _estimator(content[0], {key: decode(item, parts) for key, item in content[1].items()})
    raise ScalecatError(f"The model holds a value of the unknown kind {tag!r}. Upgrade scalecat.")
