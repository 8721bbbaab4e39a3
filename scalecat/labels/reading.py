"""Sources as one set of documents, in which a row of a file of labels is no second document."""

from collections.abc import Sequence

from scalecat.labels.merging import settle_repeats
from scalecat.runtime.workspace import Workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest import Source, ingest, read_sources
from scalecat.store.files import PathLike


def _merged(corpus: Corpus) -> Corpus:
    settle_repeats(corpus)
    return corpus


def read_for_training(sources: Sequence[Source], work: Workspace) -> Corpus:
    """Each document once, with the labels that are in force."""
    return _merged(read_sources(sources, work))


def read_pile(sources: Sequence[Source], work: Workspace) -> Corpus:
    """The pile's own records in their order, with the labels that are in force."""
    return read_sources(sources, work)


def store_corpus(sources: Sequence[Source], path: PathLike) -> Corpus:
    """Store what `read_for_training` gives."""
    return ingest(sources, path, _merged)
