"""From texts to terms. Whatever is slow happens once per distinct word, not once per occurrence.

Chinese, Japanese and Thai put no spaces between words, and a Korean word carries its endings.
What stands between spaces is too rare to be a term there, so those scripts give character n-grams.
"""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer

from scalecat.errors import ScalecatError
from scalecat.linalg.compiling import compiled
from scalecat.store.files import PathLike, locate
from scalecat.store.groups import from_buffers, to_buffers
from scalecat.text.words import JOINERS, character_at, space_rules, split_words, symbols, word_rules

_UNSPACED_SCRIPTS = (
    (0x0E00, 0x0F00),  # Thai, Lao
    (0x1000, 0x10A0),  # Myanmar
    (0x1100, 0x1200),  # Hangul letters
    (0x1780, 0x1800),  # Khmer
    (0x3000, 0xA000),  # kana, Han
    (0xAC00, 0xD800),  # Hangul syllables
    (0x20000, 0x40000),  # rarer Han
)
LONGEST = 3
SPACE, EDGE = b" _"
# A model keeps the version that it was trained with.
WORDS_ONLY, UNFOLDED, VERSION = 1, 2, 3
_WITHOUT_JOINERS = dict.fromkeys(map(ord, JOINERS))
# Version 3 folds what writers of one word choose freely, or what its capitals do not show.
_VOWEL_MARKS = [*range(0x0591, 0x05C8), *range(0x064B, 0x0660), 0x0670]  # of Hebrew and Arabic
_GREEK = [*range(0x0386, 0x03CF), *range(0x1F00, 0x1FFD)]
_FOLDED: dict[int, str | int] = {
    **dict.fromkeys(_VOWEL_MARKS, ""),
    **{point: unicodedata.normalize("NFD", chr(point))[0] for point in _GREEK},  # capitals have no accents
    **str.maketrans("أإآٱىیکة", "ااااييكه"),  # Arabic letters with and without hamza or dots, and their Persian forms
    **str.maketrans({"\u0640": "", "\u0307": ""}),  # the stroke that stretches Arabic, and the dot that İ leaves on i
    **str.maketrans({"ı": "i", "ς": "σ", "ß": "ss"}),
}
_WHITE_FLAG = "\U0001f3f3"


@compiled()
def _spell_out(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run of those scripts as its n-grams with spaces between them. `_` marks the run's edges."""
    out, ends = np.empty(12 * len(data) + 1, np.uint8), np.zeros(len(offsets), np.int64)
    run, starts = np.empty(len(data) + 2, np.uint8), np.empty(len(data) + 3, np.int64)
    size = 0
    for word in range(len(offsets) - 1):
        i, stop = offsets[word], offsets[word + 1]
        while i < stop:
            run[0], starts[0], starts[1], count = EDGE, 0, 1, 1
            while True:
                point, end = character_at(data, i, stop)
                is_unspaced = False
                for low, high in _UNSPACED_SCRIPTS:
                    is_unspaced |= low <= point < high
                if not is_unspaced:
                    break
                for k in range(end - i):
                    run[starts[count] + k] = data[i + k]
                starts[count + 1] = starts[count] + end - i
                count, i = count + 1, end
            if count == 1:  # letters of any other script stay together
                for k in range(end - i):
                    out[size + k] = data[i + k]
                size, i = size + end - i, end
                continue
            run[starts[count]], starts[count + 1] = EDGE, starts[count] + 1
            for n in range(1, LONGEST + 1):
                for first in range(n == 1, count + 2 - max(n, 2)):
                    out[size] = SPACE
                    for byte in run[starts[first] : starts[first + n]]:
                        size += 1
                        out[size] = byte
                    size += 1
            out[size] = SPACE
            size += 1
        ends[word + 1] = size
    return out[:size], ends


def normalise(word: str) -> str:
    """Lower case, in the one spelling that composed, decomposed and full-width forms share."""
    return unicodedata.normalize("NFKC", word.translate(_WITHOUT_JOINERS)).lower()


def load_stop_words(stop_words: PathLike | Iterable[str] | None) -> list[str]:
    """`"english"` for scikit-learn's list, the path of a file of words, or the words themselves."""
    if stop_words == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS as words
    elif isinstance(stop_words, str | os.PathLike):
        fs, path = locate(stop_words)
        try:
            words = fs.read_text(path, encoding="utf-8-sig").split()
        except (OSError, UnicodeDecodeError) as error:
            raise ScalecatError(
                f"Cannot read stop words from {stop_words}: {error}. Give `english` or a UTF-8 file of words."
            ) from None
    else:
        words = stop_words or ()
    return sorted({normalise(word) for word in words})


@cache
def _symbol_array() -> pa.Array:
    return pa.array(symbols(), pa.large_string())


@dataclass(frozen=True)
class Tokenizer:
    stop_words: tuple[str, ...] = ()
    stem: bool = False
    version: int = VERSION

    def __call__(self, texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        """All texts' terms as numbers, where each text's begin, and the distinct terms."""
        tokens, token_ends, *spellings = split_words(*to_buffers(texts), word_rules(self.version > WORDS_ONLY))
        analysed = self._analyse(from_buffers(*spellings))
        terms_of_words, term_ends, *spellings = split_words(*to_buffers(analysed), space_rules())
        sizes = np.diff(term_ends).astype(np.uint32)
        first = np.append(terms_of_words, np.uint32(0))[term_ends[:-1]]
        terms, ends = _write_terms(tokens, token_ends, terms_of_words, term_ends, sizes, first)
        return terms, ends, from_buffers(*spellings)

    def _folded(self, words: Iterable[str]) -> pa.Array:
        if self.version > UNFOLDED:
            words = [word.translate(_FOLDED) for word in words]
        return pa.array(words, pa.large_string())

    def _terms_of(self, wide: pa.Array) -> pa.Array:
        """For normalised words that were not ASCII."""
        data, offsets = to_buffers(wide)
        # Without a character of three bytes or more, the loop need not be compiled.
        terms = wide if data.max(initial=0) < 0xE0 else from_buffers(*_spell_out(data, offsets))
        if self.version == WORDS_ONLY:
            return terms
        terms = pc.if_else(pc.is_in(wide, _symbol_array()), wide, terms)
        return pc.replace_substring(terms, _WHITE_FLAG + "\ufe0f", _WHITE_FLAG)  # typed with or without it

    def _analyse(self, words: pa.Array) -> pa.Array:
        """Each word's terms, with spaces between them. A stop word or a lone letter has none."""
        is_wide = pc.invert(pc.string_is_ascii(words))
        wide = self._folded([normalise(word) for word in words.filter(is_wide).to_pylist()])
        terms = pc.replace_with_mask(words, is_wide, self._terms_of(wide))
        dropped = pc.less(pc.utf8_length(terms), 2)
        if self.version > WORDS_ONLY:
            is_symbol = pc.is_in(terms.filter(dropped), _symbol_array())
            dropped = pc.replace_with_mask(dropped, dropped, pc.invert(is_symbol))
        if self.stop_words:
            words = pc.replace_with_mask(words, is_wide, wide)
            dropped = pc.or_(dropped, pc.is_in(words, self._folded(self.stop_words)))
        if self.stem:
            terms = pa.array(Stemmer.Stemmer("porter", 0).stemWords(terms.to_pylist()), pa.large_string())
        return pc.if_else(dropped, "", terms)


@compiled()
def _write_terms(
    tokens: np.ndarray,
    token_ends: np.ndarray,
    terms_of_words: np.ndarray,
    term_ends: np.ndarray,
    sizes: np.ndarray,
    first: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each word by its terms. `sizes` holds each word's number of terms, and `first` the first of them."""
    total = 0
    for word in tokens:
        total += int(sizes[word])
    terms, ends = np.empty(total + 1, np.uint32), np.empty(len(token_ends), np.int64)
    ends[0] = 0
    count = np.uint64(0)
    for row in range(len(ends) - 1):
        for word in tokens[token_ends[row] : token_ends[row + 1]]:
            terms[count] = first[word]  # written even if there is none, which spares a branch
            for k in range(1, sizes[word]):
                terms[count + np.uint64(k)] = terms_of_words[term_ends[word] + k]
            count += np.uint64(sizes[word])
        ends[row + 1] = count
    return terms[:total], ends
