"""The sample that a person labels: bounded in documents and bytes, in memory with its features and its vectors."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from scalecat.api.categorizer import Categorizer
from scalecat.api.fitting import read_weak_labels, settle_names
from scalecat.api.settings import learner_of, reducer_of, tfidf_of
from scalecat.embed.encoder import Encoder
from scalecat.embed.loading import find_encoder
from scalecat.errors import ScalecatError, remembered_warnings, warn
from scalecat.features.fitting import make_features, open_cache
from scalecat.features.texts import Texts, occurrences
from scalecat.features.views import TERMS, Views
from scalecat.labels.classes import plain
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.sheet import describe_classes
from scalecat.learn.working_set import Chosen, search
from scalecat.runtime.execute import in_this_thread
from scalecat.runtime.passes import PLACE, Place, gather, reduce_blocks, take_rows
from scalecat.runtime.progress import Progress, watching
from scalecat.runtime.workspace import workspace
from scalecat.scored.answers import has_known_terms, phrase_hashes, says_nothing
from scalecat.scored.themes import CHARACTERS, REST, Theme, find_themes
from scalecat.scored.themes import SAMPLE as CLUSTERED
from scalecat.sources.corpus import Corpus
from scalecat.sources.label_sets import count_names, is_set, names_in
from scalecat.store.hashing import hash_numbers
from scalecat.text.documents import as_strings

SAMPLE = 12_000  # documents
SAMPLE_BYTES = 64 * 2**20
MINED = 1500  # the best candidates of a search, which join the random documents
AT_ONCE = 250  # texts
MOST_QUERY_WORDS = 12
UNSPACED = "\u0e00"  # From Thai on, most scripts join words to each other, or to their particles.
WORD_EDGE = r"[^\x{0}-\x{dff}]|[^\pL\pN]"


class Document(NamedTuple):
    id: str
    text: str


class Labelled(NamedTuple):
    """A label brings its text, so that a document from outside the sample can be learnt from."""

    text: str
    labels: tuple[str, ...]


def _first_drawn(*tables: pa.Table) -> pa.Table:
    """The row that crosses the limit in bytes stays, which makes the result the same for any block size."""
    table = pa.concat_tables(tables)
    table = table.take(np.argsort(table["draw"].to_numpy())[:SAMPLE])
    sizes = pc.binary_length(table["text"]).to_numpy()
    return table.filter(np.cumsum(sizes) - sizes < SAMPLE_BYTES)


def _of_block(table: pa.Table, only_labelled: bool, place: Place) -> pa.Table:
    rows = np.arange(place.start, place.start + len(table), dtype=np.uint64)
    table = table.append_column("draw", pa.array(hash_numbers(rows)))
    return _first_drawn(table.filter(table["label"].is_valid()) if only_labelled else table)


def _draw(corpus: Corpus, only_labelled: bool) -> list[tuple[str, str, str | None]]:
    columns = ["id", "text", "label"]
    table = reduce_blocks("sample", _of_block, [corpus.tables(columns)], only_labelled, PLACE, combine=_first_drawn)
    return list(zip(*(table[name].to_pylist() for name in columns)))


def draw_sample(corpus: Corpus) -> tuple[list[Document], np.ndarray]:
    """Documents in random order, no two with the same id or text, and the share of the corpus that each stands for."""
    drawn = _draw(corpus, only_labelled=False)
    copies, ids = Counter(text for _, text, _ in drawn), set()
    by_text: dict[str, Document] = {}
    for id_, text, _ in drawn:
        if text.strip() and text not in by_text and id_ not in ids:
            by_text[text] = Document(id_, text)
            ids.add(id_)
    return list(by_text.values()), np.array([copies[text] for text in by_text]) / len(drawn)


def source_labels(corpus: Corpus) -> dict[str, Labelled]:
    """By id. One pass, if there are any."""
    drawn = _draw(corpus, only_labelled=True) if corpus.classes else []
    if len(drawn) < corpus.classes.total():
        warn(
            f"The sources hold {corpus.classes.total():,} labels. The page shows and learns from a random "
            f"{len(drawn):,} of them, and finishing trains on all."
        )
    return {
        id_: Labelled(text, tuple(names_in(label)) if is_set(label) else (label,))
        for id_, text, label in drawn
        if label is not None
    }


class RememberingEncoder(Encoder):
    """The learner asks about the same texts at every refit, and gets the answers from memory, even with no cache."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(**{field.name: getattr(encoder, field.name) for field in fields(Encoder)})
        self._vectors: dict[str, np.ndarray] = {}
        self._lengths: dict[str, int] = {}

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        texts = list(map(self.excerpt, texts))
        new = [text for text in texts if text not in self._lengths]
        self._lengths.update(zip(new, super().lengths(new).tolist()))
        return np.array([self._lengths[text] for text in texts], np.int64)

    def cached_vectors(self, texts: Sequence[str], read: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        texts = list(map(self.excerpt, texts))
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(new, super().cached_vectors(new, read)))
        return np.array([self._vectors[text] for text in texts], np.float32).reshape(-1, self.dims)

    def knows(self, texts: Sequence[str]) -> bool:
        return True  # this was settled before the sample was encoded


class Sample:
    """A bounded sample of a corpus. Once it is made, the corpus, its work folder and any cluster may go.

    The features are fitted to the sample alone, so neither the start nor a refit grows with the vocabulary of the
    whole corpus. With `other`, a large corpus is also searched for documents like the `labelled` ones, as in `train`.
    """

    def __init__(self, corpus: Corpus, settings: Categorizer, labelled: Iterable[Labelled] = ()) -> None:
        learner = learner_of(settings)  # settings that do not combine are refused at once
        self.settings, self.corpus_size = settings, len(corpus)
        self.documents, self.shares = draw_sample(corpus)
        if not self.documents:
            raise ScalecatError("Every document is empty. Name the column that holds the text with --text-column.")
        self.source_labels = source_labels(corpus)
        held = Counter(name for labelled in self.source_labels.values() for name in labelled.labels)
        self.partly_held = list(count_names(corpus.classes) - held)  # classes of which the sources have more labels
        with workspace(settings.work_dir) as work, in_this_thread():
            named, descriptions = settle_names(learner, describe_classes(settings.classes, work), settings.rename)
        self.other, self.descriptions = named.other, [(str(name), text) for name, text in descriptions]
        self.rename = settings.rename  # the page changes this and the descriptions, as classes are renamed
        self.mined = 0  # so many of the first documents were searched for, and not drawn at random
        if self.other is not None and len(corpus) >= 2 * SAMPLE:
            self._mine(corpus, [*labelled, *self.source_labels.values()])
        self.texts = [document.text for document in self.documents]
        self.row_of_text = {text: row for row, text in enumerate(self.texts)}
        self._by_id = {id_: Document(id_, text) for id_, (text, _) in self.source_labels.items()}
        self._by_id |= {document.id: document for document in self.documents}
        self._strings = as_strings(self.texts)
        with workspace(settings.work_dir) as work:
            self.weak, _ = read_weak_labels(settings, corpus, Texts.of(corpus), work)
        cache = open_cache(settings.cache)
        with workspace(settings.work_dir), in_this_thread():
            features = make_features([Texts.of(self._strings)], tfidf_of(settings), reducer_of(settings), cache)
            self.viewer = features.viewer
            self.views: Views = {name: gather("sample", view.blocks) for name, view in features.views.items()}
        self.has_terms = has_known_terms(self.views)
        self.says_nothing = says_nothing(self._strings, self.has_terms)
        self.phrases = phrase_hashes(self._strings, self.says_nothing)
        self.encoder: RememberingEncoder | None = None
        self.vectors = np.zeros((0, 0), np.float32)  # of the first rows. It is replaced as it grows
        self.meaning_note: str | None = "The encoder is being fetched."  # why a search by meaning is not complete
        self._themes: dict[bool, list[Theme]] = {}  # by whether they are by meaning
        self.encoding_left: str | None = None  # the time, if encoding the sample takes long

    def _mine(self, corpus: Corpus, labelled: list[Labelled]) -> None:
        """Lead the sample with the documents most like the texts that have a wanted class, or else the descriptions.

        Nothing is mined where the sample holds enough such documents already.
        """
        unwanted = {plain(str(self.other)), NO_ANSWER}
        examples = [text for text, labels in labelled if set(map(plain, labels)) - unwanted]
        examples = examples or [text for name, text in self.descriptions if name != self.other]
        if not examples:
            return
        texts, random = Texts.of(corpus), Chosen.of(as_strings(document.text for document in self.documents))
        best = search(texts, Chosen.of(as_strings(examples)), random, tfidf_of(self.settings))
        if len(best.texts) == 0:
            return
        rows, copies = occurrences("sample", texts.hashes, best.hashes[:MINED])
        (ids,) = take_rows("sample", [corpus.values("id")], rows)
        mined, copies_by_id = dict(zip(ids, best.texts[:MINED].to_pylist())), dict(zip(ids, copies))
        mined_texts = set(mined.values())
        rest = [row for row, (id_, text) in enumerate(self.documents) if text not in mined_texts and id_ not in mined]
        self.shares = np.append(np.array(list(copies_by_id.values())) / len(corpus), self.shares[rest])
        self.documents = [*map(Document._make, mined.items()), *(self.documents[row] for row in rest)]
        self.mined = len(mined)

    def __len__(self) -> int:
        return len(self.documents)

    def document(self, id_: str) -> Document | None:
        """One of the sample, or one that has a label in the sources."""
        return self._by_id.get(id_)

    def views_of(self, texts: Sequence[str]) -> Views:
        """Of any texts. Those of the sample are looked up."""
        if all(text in self.row_of_text for text in texts):
            rows = np.array([self.row_of_text[text] for text in texts], int)
            return {name: view[rows] for name, view in self.views.items()}
        views = self.viewer.block_views()(as_strings(list(texts)))
        return {name: views[name] for name in self.views}

    def encode(self) -> Iterator[None]:
        """Find the encoder and let it read the sample. This takes long, and yields after each step."""
        with remembered_warnings() as warned:
            encoder = find_encoder(self.settings.embeddings)
        if encoder is None:
            self.meaning_note = " ".join(warned) or "There is no encoder. Start again with --embeddings auto."
            return
        if self.settings.embeddings == "auto" and not encoder.knows(self.texts):
            self.meaning_note = "The encoder does not know this language. Name one that does with --embeddings."
            return
        self.encoder, self.vectors = RememberingEncoder(encoder), np.zeros((0, encoder.dims), np.float32)
        progress = Progress("encode sample", encoder.count_uncached(self.texts), "texts")

        def note_time_left(event: dict[str, Any]) -> None:
            self.encoding_left = event["left"]

        def read(new: list[str]) -> np.ndarray:
            vectors = encoder.read(new)
            with watching(note_time_left):
                progress.advance(len(new))
            return vectors

        for start in range(0, len(self), AT_ONCE):
            self.meaning_note = f"The encoder has read {start:,} of the {len(self):,} documents so far."
            part = self.texts[start : start + AT_ONCE]
            self.encoder.lengths(part)
            self.vectors = np.vstack([self.vectors, self.encoder.cached_vectors(part, read)])
            yield
        self.meaning_note = None

    def themes(self) -> list[Theme]:
        """The largest first. They are by words alone until the encoder has read the documents."""
        answers = np.flatnonzero(~self.says_nothing)
        if len(rows := answers[:CLUSTERED]) == 0:
            return []
        encoder = self.encoder if len(self.vectors) > rows[-1] else None
        if bool(encoder) not in self._themes:
            documents = pd.DataFrame([self.documents[row] for row in rows]).assign(row=rows, side=REST)
            documents["text"] = documents["text"].str[:CHARACTERS]
            shares = self.shares[rows] * self.shares[answers].sum() / self.shares[rows].sum()
            documents["weight"] = shares * self.corpus_size
            with in_this_thread():
                self._themes[bool(encoder)] = find_themes(documents, encoder, seed=self.settings.seed)[0]
        return self._themes[bool(encoder)]

    def search(self, query: str, by: str = "words") -> list[Document]:
        """The matches in the sample, the best first. By words, those are the ones with most of the query's words."""
        if by not in ("words", "meaning"):
            raise ScalecatError(f"There is no search by {by!r}. Choose words or meaning.")
        if not query.strip():
            return []
        scores = self._by_words(query) if by == "words" else self._by_meaning(query)
        return [self.documents[row] for row in np.argsort(-scores, kind="stable") if scores[row] > 0]

    def _by_words(self, query: str) -> np.ndarray:
        scores = self.views[TERMS] @ sparse.csr_matrix(self.views_of([query])[TERMS]).toarray()[0]
        for word in query.split()[:MOST_QUERY_WORDS]:  # the vocabulary lacks rare words, such as an order's number
            pattern = re.escape(word) if max(word) >= UNSPACED else f"(^|{WORD_EDGE}){re.escape(word)}($|{WORD_EDGE})"
            scores += np.asarray(pc.match_substring_regex(self._strings, pattern, ignore_case=True))
        return scores

    def _by_meaning(self, query: str) -> np.ndarray:
        """Every document is a little like any query. A match is nearer to the best one than to the median one."""
        if self.encoder is None or len(self.vectors) == 0:
            raise ScalecatError(f"{self.meaning_note} Search by words.")
        cosines = self.vectors @ self.encoder.encode([query])[0]
        return cosines - (cosines.max() + np.median(cosines)) / 2 + 1e-6
