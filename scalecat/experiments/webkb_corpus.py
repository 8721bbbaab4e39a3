"""Blum and Mitchell's WebKB pages, in their two views."""

from dataclasses import dataclass

import numpy as np

from scalecat.errors import ScalecatError
from scalecat.experiments.files import members
from scalecat.sources.formats.html import page_text
from scalecat.store.files import PathLike

UNIVERSITIES = {"Cornell": "cornell", "Texas": "utexas", "Washington": "washington", "Wisconsin": "wisc"}


@dataclass(frozen=True)
class Pages:
    texts: np.ndarray
    links: np.ndarray  # the words of the links that point to each page
    labels: np.ndarray
    universities: np.ndarray


def read_pages(path: PathLike) -> Pages:
    views: dict[str, dict[tuple[str, str], str]] = {"fulltext": {}, "inlinks": {}}
    for name, html in members(path, "webkb"):
        view, label, url = f"//{name}".split("/")[-3:]
        if view in views:
            views[view][label, url] = page_text(html)
    keys = sorted(views["fulltext"])
    if not keys:
        raise ScalecatError(f"{path} holds no WebKB pages. Give the archive or folder with `fulltext` and `inlinks`.")
    columns = (
        [views["fulltext"][key] for key in keys],
        [views["inlinks"].get(key, "") for key in keys],
        [label for label, _ in keys],
        [next((name for name, host in UNIVERSITIES.items() if f"{host}.edu" in url), "") for _, url in keys],
    )
    return Pages(*(np.array(column, object) for column in columns))
