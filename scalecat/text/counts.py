"""One block's term counts, under a numbering of its own, so that no vocabulary is needed first.

A counted block is a dict of arrays:

- `indptr`, `indices`, `counts`: a CSR matrix over the block's own terms;
- `hashes`, `frequency`: each term's hash, which is the same in every block, and document frequency;
- `spelling`, `spelling_ends`: the single terms, which come first;
- `parts`: for each n-gram after them, the numbers of its beginning and of its last term.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from scalecat.linalg.compiling import compiled
from scalecat.store.groups import from_buffers, to_buffers
from scalecat.store.hashing import hash_numbers, hash_strings
from scalecat.text.documents import Strings
from scalecat.text.tokenizer import Tokenizer

Counted = dict[str, np.ndarray]


class Lookup:
    """A hash table of a vocabulary, quicker than pandas'. The hashes are well mixed, so low bits choose the slot."""

    def __init__(self, vocabulary: np.ndarray) -> None:
        self.vocabulary = vocabulary
        self.slots = np.full(2 ** (2 * len(vocabulary)).bit_length(), -1, np.int32)  # over half stay empty
        _fill(self.slots, _read_only(vocabulary))

    def columns_of(self, hashes: np.ndarray) -> np.ndarray:
        """Each hash's position in the vocabulary, or -1."""
        columns = np.empty(len(hashes), np.int32)
        _find(_read_only(self.slots), _read_only(self.vocabulary), _read_only(hashes), columns)
        return columns


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles again for each mix of writable and read-only arguments."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@compiled()
def _fill(slots: np.ndarray, vocabulary: np.ndarray) -> None:
    mask = len(slots) - 1
    for column in range(len(vocabulary)):
        slot = np.int64(vocabulary[column]) & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = column


@compiled()
def _find(slots: np.ndarray, vocabulary: np.ndarray, hashes: np.ndarray, columns: np.ndarray) -> None:
    mask = len(slots) - 1
    for i in range(len(hashes)):
        slot = np.int64(hashes[i]) & mask
        while slots[slot] >= 0 and vocabulary[slots[slot]] != hashes[i]:
            slot = (slot + 1) & mask
        columns[i] = slots[slot]


def count_terms(texts: Strings, tokenizer: Tokenizer, ngrams: int) -> Counted:
    terms, ends, distinct = tokenizer(texts)
    hashes = hash_strings(distinct)
    levels, parts = [terms], [np.zeros((0, 2), np.uint32)]
    for length in range(2, ngrams + 1):
        longer, new_parts = _lengthen(levels[-1], terms, ends, length, len(hashes))
        beginnings, lasts = hashes[new_parts.T]
        hashes = np.concatenate([hashes, hash_numbers(hash_numbers(beginnings) + lasts)])
        levels.append(longer)
        parts.append(new_parts)
    indptr, indices, counts, frequency = _count(np.stack(levels) if ngrams > 1 else terms[None], ends, len(hashes))
    spelling, spelling_ends = to_buffers(distinct)
    return {
        "indptr": indptr,
        "indices": indices.astype(np.uint16) if len(hashes) <= 2**16 else indices,
        "counts": counts.astype(np.min_scalar_type(counts.max(initial=0))),
        "hashes": hashes,
        "frequency": frequency,
        "spelling": spelling,
        "spelling_ends": spelling_ends,
        "parts": np.concatenate(parts),
    }


@compiled()
def _lengthen(
    shorter: np.ndarray, terms: np.ndarray, ends: np.ndarray, length: int, first_number: int
) -> tuple[np.ndarray, np.ndarray]:
    """Number the n-grams of `length` that begin at each position, given those one term shorter.

    Positions are bucketed by their beginning, so pairs are told apart without a hash table.
    """
    starts = np.zeros(first_number + 1, np.uint32)
    for row in range(len(ends) - 1):
        for i in range(ends[row], ends[row + 1] - length + 1):
            starts[shorter[i] + 1] += 1
    starts = np.cumsum(starts).astype(np.uint32)
    filled, buckets = starts.copy(), np.empty((starts[-1], 2), np.uint32)
    for row in range(len(ends) - 1):
        for i in range(ends[row], ends[row + 1] - length + 1):
            buckets[filled[shorter[i]], 0], buckets[filled[shorter[i]], 1] = i, terms[i + length - 1]
            filled[shorter[i]] += 1
    longer, parts = np.zeros_like(terms), np.empty_like(buckets)
    latest = np.full(first_number, -1, np.int32)  # the newest n-gram that ends in each term
    count = 0
    for beginning in range(first_number):
        first_of_bucket = count
        for k in range(starts[beginning], starts[beginning + 1]):
            last = buckets[k, 1]
            if latest[last] < first_of_bucket:
                latest[last] = count
                parts[count, 0], parts[count, 1] = beginning, last
                count += 1
            longer[buckets[k, 0]] = first_number + latest[last]
    return longer, parts[:count]


@compiled()
def _count(levels: np.ndarray, ends: np.ndarray, n_terms: int) -> tuple[np.ndarray, ...]:
    indptr, frequency = np.zeros_like(ends), np.zeros(n_terms, np.uint32)
    indices, counts = np.empty(levels.size + 1, np.uint32), np.empty(levels.size, np.uint32)
    seen = np.zeros(n_terms, np.uint32)
    size = np.uint64(0)
    for row in range(len(ends) - 1):
        for level in range(len(levels)):
            for term in levels[level, ends[row] : max(ends[row], ends[row + 1] - level)]:
                indices[size] = term
                size += np.uint64(seen[term] == 0)
                seen[term] += 1
        for k in range(np.uint64(indptr[row]), size):
            counts[k] = seen[indices[k]]
            seen[indices[k]] = 0
            frequency[indices[k]] += 1
        indptr[row + 1] = size
    return indptr, indices[:size], counts[:size], frequency


def spell(counted: Counted, numbers: np.ndarray) -> pa.Array:
    """The text of the given terms, with spaces inside n-grams."""
    singles = from_buffers(counted["spelling"], counted["spelling_ends"])
    longer = numbers >= len(singles)
    texts = singles.take(np.where(longer, 0, numbers))
    if not longer.any():
        return texts
    beginnings, lasts = counted["parts"][numbers[longer] - len(singles)].T
    space = pa.scalar(" ", pa.large_string())
    joined = pc.binary_join_element_wise(spell(counted, beginnings), singles.take(lasts), space)
    return pc.replace_with_mask(texts, pa.array(longer), joined)


def weigh(counted: Counted, vocabulary: Lookup, idf: np.ndarray, sublinear: bool) -> sparse.csr_matrix:
    """Rows of unit length over the vocabulary's columns, in order of first occurrence."""
    weight_of_count = np.arange(int(counted["counts"].max(initial=0)) + 1, dtype=np.float32)
    if sublinear:
        weight_of_count[1:] = np.log(weight_of_count[1:]) + 1
    columns = vocabulary.columns_of(counted["hashes"])
    block_idf = np.where(columns >= 0, np.asarray(idf, np.float32)[columns], np.float32(0))
    arrays = _weigh(counted["indptr"], counted["indices"], counted["counts"], weight_of_count, columns, block_idf)
    return sparse.csr_matrix(arrays, shape=(len(counted["indptr"]) - 1, len(idf)))


@compiled()
def _weigh(
    ends: np.ndarray,
    terms: np.ndarray,
    counts: np.ndarray,
    weight_of_count: np.ndarray,
    columns: np.ndarray,
    idf: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR matrix's arrays. `columns` and `idf` are by the block's own terms, with -1 and 0 for unknown ones."""
    indptr = np.zeros(len(ends), np.int32)
    indices, values = np.empty(len(terms), np.int32), np.empty(len(terms), np.float32)
    size = np.uint64(0)
    for row in range(len(ends) - 1):
        first, squares = size, 0.0
        for k in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            term = terms[k]
            value = weight_of_count[counts[k]] * idf[term]
            indices[size], values[size] = columns[term], value
            squares += value * value
            size += np.uint64(columns[term] >= 0)  # an unknown term is written over, which spares a branch
        if squares:
            scale = np.float32(1 / np.sqrt(squares))
            for k in range(first, size):
                values[k] *= scale
        indptr[row + 1] = size
    return values[:size], indices[:size], indptr
