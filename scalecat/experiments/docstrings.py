"""The demo's corpus: docstrings of the installed dependencies, with the subpackage as the class."""

import ast
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from scalecat.api.categorizer import Categorizer
from scalecat.experiments.draws import Split
from scalecat.runtime.passes import for_each
from scalecat.sources.label_sets import parse_module

SUBPACKAGES = (
    *("scipy.stats", "scipy.signal", "scipy.optimize", "scipy.interpolate", "scipy.linalg"),
    *("sklearn.linear_model", "dask.dataframe", "bokeh.models", "numba.core", "zarr.core"),
)
LABELS = 80
SHORTEST = 150  # characters


def docstrings(subpackage: str) -> list[str]:
    """Read from the source files, without their examples, whose imports name the subpackage."""
    package, folder = subpackage.split(".")
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    texts = set()
    for path in (Path(spec.origin).parent / folder).rglob("*.py"):
        if path.parent.name != "tests":
            for node in ast.walk(parse_module(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                    texts.add((ast.get_docstring(node) or "").partition("Examples\n")[0])
    return sorted(text for text in texts if len(text) >= SHORTEST)


def run_demo() -> dict[str, Any]:
    groups = for_each("docstrings", docstrings, SUBPACKAGES, unit="subpackages")
    texts = np.array([text for group in groups for text in group], object)
    labels = np.repeat(np.array(SUBPACKAGES, object), [len(group) for group in groups])
    split = Split.quarter_out(texts, labels, seed=0)
    y, n_test = split.draw(LABELS, seed=0), len(split.test_texts)
    accuracy = {
        name: Categorizer(method).fit(split.texts, y).score(split.test_texts, split.test_labels)
        for name, method in (("labels_only", "linear"), ("with_pool", "sequel"))
    }
    return {"classes": SUBPACKAGES, "labelled": LABELS, "pool": len(y) - LABELS, "test": n_test, **accuracy}
