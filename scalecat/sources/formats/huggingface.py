"""Hugging Face datasets store a class as a number, and the names in the file's metadata."""

import json
from typing import Any

import pyarrow as pa

from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Column


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names for each column, or path to a field, that holds classes or lists of them."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
    except (KeyError, TypeError, ValueError):
        return {}
    return _names_in(features, "")


def _names_in(feature: Any, path: str) -> dict[str, list[str]]:
    if isinstance(feature, list) and feature:
        return _names_in(feature[0], path)
    if not isinstance(feature, dict):
        return {}
    if feature.get("_type") == "ClassLabel":
        return {path: [str(name) for name in feature["names"]]} if feature.get("names") else {}
    if "_type" in feature:
        return _names_in(feature.get("feature"), path)
    found = {}
    for name, inner in feature.items():
        found.update(_names_in(inner, f"{path}.{name}" if path else name))
    return found


def named(column: Column, names: list[str]) -> Column:
    """Names in place of numbers. -1 means unlabeled. A column that was rewritten as text stays."""

    def name(value: object) -> object:
        if isinstance(value, list):
            return [name(item) for item in value]
        if not isinstance(value, int | float) or value != value or value == -1:
            return None
        if value not in range(len(names)):
            raise Unreadable(f"the class is {value}, and the file names only {len(names)} classes. Export it again")
        return names[int(value)]

    kind = getattr(column.type, "value_type", column.type)
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return column
    new_kind = pa.list_(pa.string()) if pa.types.is_nested(column.type) else pa.string()
    return pa.array([name(value) for value in column.to_pylist()], new_kind)
