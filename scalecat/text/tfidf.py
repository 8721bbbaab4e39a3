"""tf-idf over row blocks."""

import os
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks, DaskArray, Selection, is_lazy, side_by_side, to_dask
from scalecat.runtime.passes import gather, reduce_blocks
from scalecat.runtime.tally import Tally, tally
from scalecat.runtime.workspace import keep
from scalecat.store.declared import Storable, Summary
from scalecat.store.files import PathLike
from scalecat.text.counts import Counted, Lookup, count_terms, spell, weigh
from scalecat.text.documents import Documents, Strings, text_blocks
from scalecat.text.tokenizer import VERSION, WORDS_ONLY, Tokenizer, load_stop_words
from scalecat.text.trimming import Trimmer

STAGE = "vocabulary"
FEWEST_TO_SPELL = 5  # A saved model spells only the terms that this many documents use.
LONG_NUMBER = r"\p{Nd}( ?\p{Nd}){6}"  # Seven digits make the shortest telephone numbers.


def _are_long_numbers(terms: np.ndarray) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(pa.array(terms, pa.large_string()), LONG_NUMBER))


def _frequencies(counted: Counted) -> Tally:
    order = np.argsort(counted["hashes"])
    return counted["hashes"][order], counted["frequency"][order]


Spelt = tuple[np.ndarray, pa.Array]


def _spellings(counted: Counted, vocabulary: Lookup) -> Spelt:
    columns = vocabulary.columns_of(counted["hashes"])
    known = np.flatnonzero(columns >= 0)
    return columns[known], spell(counted, known)


def _union(left: Spelt, right: Spelt) -> Spelt:
    new = ~np.isin(right[0], left[0])
    return np.concatenate([left[0], right[0][new]]), pa.concat_arrays([left[1], right[1].filter(new)])


def spellings(counted: Blocks, vocabulary: np.ndarray) -> np.ndarray:
    """The text of each term of the vocabulary."""
    blocks = counted.select("hashes", "spelling", "spelling_ends", "parts")
    columns, terms = reduce_blocks(STAGE, _spellings, [blocks], Lookup(vocabulary), combine=_union)
    return terms.take(np.argsort(columns)).to_numpy(zero_copy_only=False)


def _weights(
    tokenizer: Tokenizer, ngrams: int, vocabulary: Lookup, idf: np.ndarray, sublinear: bool, texts: Strings
) -> sparse.csr_matrix:
    return weigh(count_terms(texts, tokenizer, ngrams), vocabulary, idf, sublinear)


def _of_trimmed(weights: Callable[[Strings], sparse.csr_matrix], trimmer: Trimmer, texts: Strings) -> sparse.csr_matrix:
    return weights(trimmer(texts))


def _count_some(block: tuple[Strings, np.ndarray], tokenizer: Tokenizer, ngrams: int) -> Counted:
    """Every text's counts, with document frequencies from the chosen texts alone."""
    texts, chosen = block
    counted = count_terms(texts, tokenizer, ngrams)
    left_out = counted["indices"][np.repeat(~chosen, np.diff(counted["indptr"]))]
    counted["frequency"] -= np.bincount(left_out, minlength=len(counted["frequency"])).astype(np.uint32)
    return counted


@dataclass(eq=False, repr=False)
class Tfidf(TransformerMixin, Storable, auto_wrap_output_keys=None):  # type: ignore[call-arg]  # scikit-learn has no stubs
    """Texts to unit-length tf-idf rows, weighted as scikit-learn's `TfidfVectorizer` weights them.

    A list of texts gives a float32 CSR matrix, and a Dask array of texts a lazy Dask array of CSR
    blocks. Inside a `Workspace` the texts are read once and `fit_transform`'s result is stored in
    Zarr; outside one, each pass over a Dask input tokenises it again. Nothing with seven digits
    in a row is a term, since a card or telephone number can be recovered even from its hash.

    Parameters
    ----------
    max_terms : int or None
        Keep this many terms, those that occur in most documents.
    min_df : int
        Drop terms that occur in fewer documents.
    ngrams : int
        Also count runs of up to this many terms.
    stop_words : "english", path, iterable of str, or None
    stem : bool
        Reduce English words to their Porter stems.
    sublinear_tf : bool
        Weigh a term by 1 + log(count).
    symbols : bool
        Count emoji, currency signs and names such as C++ as terms, which `TfidfVectorizer` does not.
    trimmer : Trimmer or None
        Gives the part of each text that counts. By default all of it does.

    Attributes
    ----------
    terms_ : ndarray of shape (n_terms,)
        The columns, most frequent first. In a loaded model, a term that fewer than five documents used is "".
    document_frequency_, idf_ : ndarray of shape (n_terms,)
    n_documents_ : int
    """

    max_terms: int | None = 50_000
    min_df: int = 1
    ngrams: int = 1
    stop_words: PathLike | Iterable[str] | None = None
    stem: bool = False
    sublinear_tf: bool = True
    symbols: bool = True
    trimmer: Trimmer | None = None

    stored = ("stop_words_", "tokenizer_version_", "n_documents_", "hashes_", "document_frequency_", "terms_", "idf_")

    def fit(self, X: Documents, y: object = None) -> "Tfidf":
        self.fit_blocks(text_blocks(X), in_memory=not is_lazy(X))
        return self

    def fit_transform(self, X: Documents, y: object = None) -> sparse.csr_matrix | DaskArray:
        return self._output(X, keep("tf-idf", self.fit_blocks(text_blocks(X), in_memory=not is_lazy(X))))

    def transform(self, X: Documents) -> sparse.csr_matrix | DaskArray:
        check_is_fitted(self)
        return self._output(X, text_blocks(X).map(self.block_weights()))

    def block_weights(self) -> Callable[[Strings], sparse.csr_matrix]:
        """A picklable function from Arrow strings to their tf-idf rows."""
        weights = self.weights_of_trimmed()
        return partial(_of_trimmed, weights, self.trimmer) if self.trimmer else weights

    def weights_of_trimmed(self) -> Callable[[Strings], sparse.csr_matrix]:
        """`block_weights`, for texts that have been through the `trimmer` already."""
        return partial(_weights, self._tokenizer(), self.ngrams, Lookup(self.hashes_), self.idf_, self.sublinear_tf)

    def count_words(self, texts: Strings) -> Counted:
        """The texts' single terms, known to the vocabulary or not."""
        return count_terms(self.trimmer(texts) if self.trimmer else texts, self._tokenizer(), 1)

    def terms_with(self, trimmed_texts: Strings) -> np.ndarray:
        """`terms_`, in which those that occur in the texts are spelt even if the model was saved without them."""
        terms = self.terms_.copy()
        columns, spelt = _spellings(count_terms(trimmed_texts, self._tokenizer(), self.ngrams), Lookup(self.hashes_))
        terms[columns] = spelt.to_numpy(zero_copy_only=False)
        return terms

    def redacted(self) -> "Tfidf":
        """A copy that gives the same rows, and names no file and no rare term. Terms are looked up by their hashes."""
        redacted = copy(self)
        # A model of format 3 or earlier may have long numbers among its terms.
        is_private = (self.document_frequency_ < FEWEST_TO_SPELL) | _are_long_numbers(self.terms_)
        redacted.terms_ = np.where(is_private, "", self.terms_)
        if isinstance(self.stop_words, str | os.PathLike) and self.stop_words != "english":
            redacted.stop_words = self.stop_words_
        return redacted

    def no_rows(self) -> sparse.csr_matrix:
        """What every block of the output is like."""
        return sparse.csr_matrix((0, len(self.idf_)), dtype=np.float32)

    def summary(self) -> Summary:
        return {
            "documents": self.n_documents_,
            "terms": len(self.terms_),
            "tokenizer_version": self.tokenizer_version_,
            "ngrams": self.ngrams,
            "stop_words": len(self.stop_words_),
            "stem": self.stem,
            "quotations": "passed over" if self.trimmer and self.trimmer.quotations else "read",
            "boilerplate": len(self.trimmer.boilerplate) if self.trimmer else 0,
        }

    def check_tokenizer(self) -> None:
        if self.tokenizer_version_ > VERSION:
            raise ScalecatError(f"The model needs tokeniser version {self.tokenizer_version_}. Upgrade scalecat.")

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        return self.terms_

    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(tuple(self.stop_words_), self.stem, self.tokenizer_version_)

    def fit_blocks(
        self, texts: Blocks[Strings], chosen: Selection | None = None, in_memory: bool = False
    ) -> Blocks[sparse.csr_matrix]:
        """Fit on the `chosen` texts (by default all), and return the lazy rows of every text."""
        self.stop_words_ = load_stop_words(self.stop_words)
        self.tokenizer_version_ = VERSION if self.symbols else WORDS_ONLY
        if self.trimmer:
            texts = texts.map(self.trimmer)
        if chosen is None or chosen.is_everything:
            counted = texts.map(count_terms, self._tokenizer(), self.ngrams)
        else:
            counted = side_by_side(texts, chosen.mask).map(_count_some, self._tokenizer(), self.ngrams)
        counted = keep("count terms", counted, in_memory)
        self.n_documents_ = sum(chosen.rows if chosen else counted.rows)
        frequencies = counted.select("hashes", "frequency")
        hashes, frequency, _ = tally(STAGE, _frequencies, frequencies, self.min_df, self.max_terms)
        terms = spellings(counted, hashes)
        is_kept = ~_are_long_numbers(terms)
        self.hashes_, self.document_frequency_, self.terms_ = hashes[is_kept], frequency[is_kept], terms[is_kept]
        if len(self.hashes_) == 0:
            raise ScalecatError(
                "The documents hold no usable term: a word needs two letters or digits, must not be a stop word or "
                f"a long number, and must occur in at least {self.min_df} of them. "
                "Check that the right column is read as the text."
            )
        self.idf_ = (np.log((1 + self.n_documents_) / (1 + self.document_frequency_)) + 1).astype(np.float32)
        counts = counted.select("indptr", "indices", "counts", "hashes")
        return counts.map(weigh, Lookup(self.hashes_), self.idf_, self.sublinear_tf)

    def _output(self, X: Documents, blocks: Blocks[sparse.csr_matrix]) -> sparse.csr_matrix | DaskArray:
        return to_dask(blocks, self.no_rows(), "tfidf") if is_lazy(X) else gather("tf-idf", blocks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags
