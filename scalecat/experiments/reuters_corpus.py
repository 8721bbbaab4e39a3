"""Reuters-21578, from its SGML."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scalecat.errors import ScalecatError
from scalecat.experiments.draws import Split
from scalecat.experiments.files import members
from scalecat.store.files import PathLike

R8 = ("acq", "crude", "earn", "grain", "interest", "money-fx", "ship", "trade")


@dataclass(frozen=True)
class Story:
    in_training: bool
    topics: tuple[str, ...]
    text: str
    has_body: bool


def _element(name: str, sgml: str) -> str:
    found = re.search(rf"<{name}\b[^>]*>(.*?)</{name}>", sgml, re.DOTALL)
    return found[1] if found else ""


def read_stories(path: PathLike) -> list[Story]:
    """The stories of the ModApte split."""
    stories = []
    for _, sgml in sorted(item for item in members(path, "reuters") if item[0].endswith(".sgm")):
        for head, story in re.findall(r"<REUTERS (.*?)>(.*?)</REUTERS>", sgml, re.DOTALL):
            if 'TOPICS="YES"' in head and (split := re.search(r'LEWISSPLIT="(TRAIN|TEST)"', head)):
                title, body = _element("TITLE", story), _element("BODY", story)
                text = html.unescape(f"{title}\n{body}" if title or body else _element("TEXT", story))
                topics = re.findall(r"<D>(.*?)</D>", _element("TOPICS", story))  # a few name a topic twice
                stories.append(Story(split[1] == "TRAIN", tuple(dict.fromkeys(topics)), text, bool(body)))
    if not stories:
        raise ScalecatError(f"{path} holds no Reuters-21578 stories. Give the archive or folder of its .sgm files.")
    return stories


def single_topic(stories: Sequence[Story], topics: Sequence[str] = R8) -> Split:
    """The stories that have exactly one topic, and that among `topics`."""
    parts = []
    for in_training in (True, False):
        part = [s for s in stories if s.in_training == in_training and len(s.topics) == 1 and s.topics[0] in topics]
        parts += [np.array([s.text for s in part], object), np.array([s.topics[0] for s in part], object)]
    return Split(*parts)
