"""A view is one way of seeing every document. Learners and experts ask for views by name."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from scalecat.linalg.types import Block
from scalecat.reduce.base import Reducer
from scalecat.runtime.blocks import Blocks, identity, side_by_side
from scalecat.text.documents import Strings
from scalecat.text.tfidf import Tfidf
from scalecat.text.trimming import Trimmer

TEXT = "text"  # Arrow strings; absent where a learner is given a matrix
READ = "read"  # the part of each text that counts; absent where that is all of it
TERMS = "terms"  # tf-idf rows
REDUCED = "reduced"  # the reducer's output, or without a reducer the terms again
EMBEDDED = "embedded"  # a pretrained encoder's vectors; only ever made for some rows

Views: TypeAlias = dict[str, Block]  # one block of documents, in each view


def embedded_views(count: int) -> list[str]:
    """The views of so many encoders. The first is the best."""
    return [EMBEDDED, *(f"{EMBEDDED} {number}" for number in range(2, count + 1))]


def embedded_among(views: Iterable[str]) -> list[str]:
    return [view for view in views if view.startswith(EMBEDDED)]


def text_to_read(views: Views) -> Strings:
    """What an encoder is given. `TEXT` stays as it came, because it identifies the document."""
    return views[READ if READ in views else TEXT]


def _views_of_texts(
    trimmer: Trimmer | None, weigh: Callable[[Strings], Block], project: Callable[[Block], Block], texts: Strings
) -> Views:
    views = {TEXT: texts, READ: trimmer(texts)} if trimmer else {TEXT: texts}
    terms = weigh(text_to_read(views))
    return views | {TERMS: terms, REDUCED: project(terms)}


def projection(reducer: Reducer | None, like: Block) -> Callable[[Block], Block]:
    return identity if reducer is None else reducer.projection(like)


def _named(blocks: tuple[Block, ...], names: list[str]) -> Views:
    return dict(zip(names, blocks))


def together(views: Mapping[str, Blocks]) -> Blocks[Views]:
    return side_by_side(*views.values()).map(_named, list(views))


@dataclass(frozen=True)
class Viewer:
    """The fitted stages that turn texts into views."""

    tfidf: Tfidf
    reducer: Reducer | None

    def block_views(self) -> Callable[[Strings], Views]:
        """A picklable function from a block of texts to its views."""
        project = projection(self.reducer, self.tfidf.no_rows())
        return partial(_views_of_texts, self.tfidf.trimmer, self.tfidf.weights_of_trimmed(), project)
