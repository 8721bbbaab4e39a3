"""Whether a tokenizer, and so its encoder, knows the language of some texts."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tokenizers import Tokenizer

SAMPLE_TEXTS = 500
SAMPLE_CHARACTERS = 400  # of each text
PIECES_COUNTED = 3  # of a word, so that a few long technical terms do not outweigh the plain words around them
MAX_PIECES_PER_WORD = 2.2
MAX_UNKNOWN_SHARE = 0.1  # of words
MIN_WORD_SHARE = 0.2  # below this the texts are codes and numbers

# What a word adds to the log odds that its text is in an unknown language. The values are rounded from a logistic
# regression with MiniLM's tokenizer, of seven English corpora against German, Spanish, Swahili and Korean texts.
ODDS_WITHOUT_WORDS = -0.7
SPELT_OUT = 2.7  # the tokenizer has no pieces for it, or it is beyond ASCII and has only single letters
TWO_PIECES, MORE_PIECES = 0.75, 1.5
COMMON_WORD, RARE_WORD = -2.3, -0.4
COMMON_SHORT_WORD, RARE_SHORT_WORD = -1.4, 0.9  # a vocabulary has nearly every string of up to three letters
COMMON_SHARE, COMMON_SHORT_SHARE = 0.25, 0.07  # of the vocabulary, in which frequent pieces come first

# In Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, spaces do not mark off words, or not short ones.
# Two characters count as a word there.
_DENSE = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_DENSE_RUN = re.compile(f"[{_DENSE}]+")


def knows_language(tokenizer: "Tokenizer", texts: Sequence[str]) -> bool:
    """Judges by an evenly spaced sample. Numbers, links and emoji say nothing of the language, and are left out."""
    step = max(1, len(texts) // SAMPLE_TEXTS)
    chunks = [chunk for text in texts[::step] for chunk in _chunks(text.lstrip()[:SAMPLE_CHARACTERS])]
    words = list(filter(_is_word, chunks))
    if len(words) <= MIN_WORD_SHARE * len(chunks):
        return False
    sizes = np.array([max(1, len(word) / 2) if _DENSE_RUN.match(word) else 1 for word in words])
    pieces = [tokenizer.encode(word, add_special_tokens=False).ids for word in words]
    counted = np.minimum([len(ids) for ids in pieces], PIECES_COUNTED * sizes)
    special = _special_ids(tokenizer)
    unknown = np.array([not special.isdisjoint(ids) for ids in pieces])
    pieces_per_word, unknown_share = counted.sum() / sizes.sum(), sizes[unknown].sum() / sizes.sum()
    return bool(pieces_per_word <= MAX_PIECES_PER_WORD and unknown_share <= MAX_UNKNOWN_SHARE)


def in_unknown_language(tokenizer: "Tokenizer", texts: Sequence[str]) -> np.ndarray:
    """For each text, whether the evidence of its first words says so. A text without words is in no language."""
    size, special = tokenizer.get_vocab_size(with_added_tokens=False), _special_ids(tokenizer)

    @cache
    def evidence(word: str) -> float:
        if word[1:] != word[1:].lower():  # an acronym, or a name in a program
            return 0.0
        ids = tokenizer.encode(word, add_special_tokens=False).ids
        if not special.isdisjoint(ids):
            return SPELT_OUT
        if _DENSE_RUN.match(word):  # a piece for each character is usual there, in a short run
            return SPELT_OUT if len(ids) > len(word) + 1 or len(ids) >= len(word) > 4 else RARE_WORD
        if not word.isascii() and len(ids) >= 0.75 * len(word):
            return SPELT_OUT
        if len(ids) != 1:
            return 0.0 if word.istitle() else TWO_PIECES if len(ids) == 2 else MORE_PIECES  # names are split too
        if len(word) <= 3:
            return COMMON_SHORT_WORD if ids[0] < COMMON_SHORT_SHARE * size else RARE_SHORT_WORD
        return COMMON_WORD if ids[0] < COMMON_SHARE * size else RARE_WORD

    def odds(text: str) -> float:
        text = re.sub(r"(@|#|--)\w+", " ", text.lstrip()[:SAMPLE_CHARACTERS])  # handles, tags and options
        words = list(filter(_is_word, _chunks(text.lower() if text.isupper() else text)))
        if len(words) == 1 and words[0].isascii():  # an answer such as "stew" has no common word to speak for it
            return ODDS_WITHOUT_WORDS
        return ODDS_WITHOUT_WORDS + sum(map(evidence, words))

    return np.array([odds(text) > 0 for text in texts], bool)


def _is_word(chunk: str) -> bool:
    return all(unicodedata.category(character)[0] in "LM" for character in chunk)


def _special_ids(tokenizer: "Tokenizer") -> set[int]:
    """In plain words, the one special token that can turn up is the unknown one. It may stand for a whole word."""
    return {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}


def _chunks(text: str) -> list[str]:
    """What stands between spaces and punctuation, apart from links."""
    text = re.sub(r"\S+://\S+", " ", _DENSE_RUN.sub(r" \g<0> ", text))
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()
