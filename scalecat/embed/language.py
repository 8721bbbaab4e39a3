"""Whether a model knows a language, judged by its tokenizer, which spells foreign words letter by letter."""

import re
import unicodedata
from collections.abc import Sequence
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

# In Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, spaces do not mark off words, or not short ones.
# Two characters count as a word there.
_DENSE = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_DENSE_RUN = re.compile(f"[{_DENSE}]+")


def knows_language(tokenizer: "Tokenizer", texts: Sequence[str]) -> bool:
    """Judges by an evenly spaced sample. Numbers, links and emoji say nothing of the language, and are left out."""
    step = max(1, len(texts) // SAMPLE_TEXTS)
    chunks = [chunk for text in texts[::step] for chunk in _chunks(text.lstrip()[:SAMPLE_CHARACTERS])]
    words = [chunk for chunk in chunks if all(unicodedata.category(character)[0] in "LM" for character in chunk)]
    if len(words) <= MIN_WORD_SHARE * len(chunks):
        return False
    sizes = np.array([max(1, len(word) / 2) if _DENSE_RUN.match(word) else 1 for word in words])
    pieces = [tokenizer.encode(word, add_special_tokens=False).ids for word in words]
    counted = np.minimum([len(ids) for ids in pieces], PIECES_COUNTED * sizes)
    # In plain words, the one special token that can turn up is the unknown one. It may stand for a whole word.
    special = {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    unknown = np.array([not special.isdisjoint(ids) for ids in pieces])
    pieces_per_word, unknown_share = counted.sum() / sizes.sum(), sizes[unknown].sum() / sizes.sum()
    return bool(pieces_per_word <= MAX_PIECES_PER_WORD and unknown_share <= MAX_UNKNOWN_SHARE)


def _chunks(text: str) -> list[str]:
    """What stands between spaces and punctuation, apart from links."""
    text = re.sub(r"\S+://\S+", " ", _DENSE_RUN.sub(r" \g<0> ", text))
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()
