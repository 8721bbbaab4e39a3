"""Sentences and lines that many texts share, such as a script, a signature or a disclaimer."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.store.hashing import hash_strings

_ENDS = ("\n", ". ", "? ", "! ", "。")
_CUT = "\x1f"  # a control character that marks where to split, so that the sentences keep their ends
# What changes within a template: after the first word, a run of names, numbers and addresses.
_SLOT = r"(\s+(\p{Lu}|\S*[\d@])\S*)+"
# In bytes. What is shorter may be a frequent answer, such as "too expensive", and distracts little if it is not.
SHORTEST_SENTENCE, SHORTEST_TEMPLATE = 24, 15


class Sentences(NamedTuple):
    """The sentences of some texts, in order. Joined, they give the texts again."""

    texts: pa.Array
    rows: np.ndarray  # the text that each is from
    wordings: np.ndarray  # equal numbers for equal sentences
    templates: np.ndarray  # the hash of each without its names and numbers, or 0 if it is too short to be boilerplate

    @classmethod
    def of(cls, texts: pa.Array) -> "Sentences":
        for end in _ENDS:
            texts = pc.replace_substring(texts, end, end + _CUT)
        lists = pc.split_pattern(texts, _CUT)
        sentences = lists.flatten()
        distinct = pc.utf8_trim_whitespace(sentences).cast(pa.large_string()).dictionary_encode()
        templates = pc.replace_substring_regex(distinct.dictionary, _SLOT, " _")
        is_long = np.asarray(pc.binary_length(distinct.dictionary)) >= SHORTEST_SENTENCE
        is_long &= np.asarray(pc.binary_length(templates)) >= SHORTEST_TEMPLATE
        wordings = np.asarray(distinct.indices)
        rows = np.asarray(pc.list_parent_indices(lists))
        return cls(sentences, rows, wordings, (hash_strings(templates) * is_long)[wordings])


def without_boilerplate(texts: pa.Array, templates: tuple[int, ...]) -> pa.Array:
    """A text that is nothing but boilerplate keeps it."""
    sentences = Sentences.of(texts)
    is_kept = ~np.isin(sentences.templates, np.array(templates, np.uint64))
    offsets = np.searchsorted(sentences.rows[is_kept], np.arange(len(texts) + 1))
    kept = pa.LargeListArray.from_arrays(offsets, sentences.texts.filter(is_kept))
    rest = pc.utf8_trim_whitespace(pc.binary_join(kept, pa.scalar("", texts.type)))
    has_lost = np.bincount(sentences.rows[~is_kept], minlength=len(texts)) > 0
    return pc.if_else(pc.and_(has_lost, pc.match_substring_regex(rest, r"[\pL\pN]")), rest, texts)
