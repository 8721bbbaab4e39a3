"""The compiled loop that splits an Arrow buffer of UTF-8 into words and numbers the distinct ones.

Some symbols are words too: emoji, flags, currency signs, and the signs of C++ and C#.
"""

import unicodedata
from functools import cache

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from scalecat.linalg.compiling import compiled, eight_bytes

# Whole blocks, first and last code point, so that emoji newer than Python's Unicode tables count too.
_PICTURES = (
    (0x2194, 0x2199),  # the arrows that are emoji
    (0x21A9, 0x21AA),
    (0x2934, 0x2935),
    (0x231A, 0x231B),  # watch, hourglass
    (0x23E9, 0x23FA),  # clocks, player buttons
    (0x25A0, 0x2767),  # shapes, miscellaneous symbols, dingbats
    (0x2794, 0x27BF),
    (0x2B00, 0x2BFF),  # stars, more arrows
    (0x1F000, 0x1F3FA),  # emoji, up to the five skin tones
    (0x1F400, 0x1FAFF),  # emoji, after them
)
_REGIONS = (0x1F1E6, 0x1F1FF)  # two of these letters are a country's flag
_TAGS = (0xE0020, 0xE007F)  # these spell out a region after a black flag, as in Scotland's
_WHITE_FLAG, _BLACK_FLAG, _JOINER, _AS_EMOJI = 0x1F3F3, 0x1F3F4, 0x200D, 0xFE0F
PLUS, SHARP = b"+#"
_A, _Z, _ZERO, _UNDERSCORE, _DOLLAR = b"az0_$"

# What a code point does to a word. A symbol is a word by itself, and a suffix may end one.
OTHER, CONTINUES, STARTS, SYMBOL, SUFFIX = range(5)
_LAST_PLANE_WITH_LETTERS = 0x40000
JOINERS = "\u00ad\u200c\u200d"  # soft hyphen, zero-width non-joiner and joiner
_U = np.uint64
_NOT_PLAIN = 0xFF  # no UTF-8 holds this byte, so no word in the table does
_LONG = 16  # bytes. A shorter word is compared in one step
# For each size of a short word, two masks that keep so many bytes.
_FIRST = (np.tri(_LONG, k=-1, dtype=np.uint8) * 0xFF).view(np.uint64)
_LOW_BITS = _U(0x7F7F7F7F7F7F7F7F)


@cache
def _is_alphanumeric() -> np.ndarray:
    return np.strings.isalnum(np.arange(_LAST_PLANE_WITH_LETTERS, dtype=np.uint32).view("U1"))


@cache
def _signs() -> list[str]:
    """The printable characters of the first two planes that are neither letters nor digits."""
    others = np.flatnonzero(~_is_alphanumeric()[:0x20000])
    return list(filter(str.isprintable, map(chr, others.tolist())))


@cache
def symbols() -> tuple[str, ...]:
    """The characters that are a term by themselves."""
    pictures = [chr(point) for first, last in _PICTURES for point in range(first, last + 1)]
    currencies = [sign for sign in _signs() if unicodedata.category(sign) == "Sc" and ord(sign) < 0x10000]
    return tuple(sign for sign in pictures + currencies if not sign.isalnum())


@compiled()
def character_at(data: np.ndarray, i: int, stop: int) -> tuple[int, int]:
    """The code point at `i` (0 at the text's end), and where the next begins."""
    if i >= stop:
        return 0, stop
    point = int(data[i])
    if point < 0x80:
        return point, i + 1
    end = min(i + 2 + (point >= 0xE0) + (point >= 0xF0), stop)
    point &= 0x7F >> (end - i)
    for k in range(i + 1, end):
        point = point << 6 | data[k] & 0x3F
    return point, end


@compiled()
def symbol_end(data: np.ndarray, i: int, stop: int) -> int:
    """Where the symbol at `i` ends. Only a flag is longer than one character."""
    first, end = character_at(data, i, stop)
    following, after = character_at(data, end, stop)
    if _REGIONS[0] <= first <= _REGIONS[1] and _REGIONS[0] <= following <= _REGIONS[1]:
        return after
    if first in (_WHITE_FLAG, _BLACK_FLAG):
        while _TAGS[0] <= following <= _TAGS[1]:
            end = after
            following, after = character_at(data, end, stop)
        if following == _AS_EMOJI:
            following, after = character_at(data, after, stop)
        if following == _JOINER:  # the rainbow flag, the pirate flag
            emblem, after = character_at(data, after, stop)
            if 0x2600 <= emblem < 0x2700 or 0x1F300 <= emblem < 0x1F400:
                return after
    return end


@compiled()
def suffix_end(data: np.ndarray, i: int, stop: int, word: np.ndarray) -> int:
    """Where the `++` or `#` at `i` ends if it makes a name of a lone letter, as in C++. Otherwise `i`."""
    if len(word) == 0 or not _A <= word[-1] <= _Z:
        return i
    after_east_asian = len(word) > 3 and 0xE3 <= word[-4] <= 0xED  # no space need stand before the letter there
    if len(word) > 1 and not after_east_asian:
        return i
    following = data[i + 1] if i + 1 < stop else 0
    if data[i] == PLUS:
        return i + 2 if following == PLUS else i
    starts_an_anchor = _A <= following | 0x20 <= _Z
    return i if starts_an_anchor else i + 1


@cache
def word_rules(with_symbols: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Words are letters, digits and "_", and go on through combining marks and joiners.

    Returns each ASCII byte's lower case (0 where it ends a word), and each code point's role.
    """
    roles = np.where(_is_alphanumeric(), STARTS, OTHER).astype(np.uint8)
    roles[[ord(sign) for sign in _signs() if unicodedata.category(sign)[0] == "M"]] = CONTINUES
    roles[[ord(joiner) for joiner in JOINERS]] = CONTINUES
    roles[ord("_")] = STARTS
    if with_symbols:
        roles[[ord(symbol) for symbol in symbols()]] = SYMBOL
        roles[[PLUS, SHARP]] = SUFFIX
    lower = np.zeros(256, np.uint8)
    lower[:128] = np.frombuffer(bytes(range(128)).lower(), np.uint8) * (roles[:128] == STARTS)
    return lower, roles


@cache
def space_rules() -> tuple[np.ndarray, np.ndarray]:
    """Rules under which only a space ends a word, and nothing changes case."""
    same = np.arange(256).astype(np.uint8)
    same[ord(" ")] = 0
    return same, np.full(128, OTHER, np.uint8)


@njit(inline="always")
def _wide_character(data: np.ndarray, i: np.uint64, stop: np.uint64, roles: np.ndarray) -> tuple[np.uint64, int]:
    """The byte length and the role of the multi-byte character at `i`."""
    lead = data[i]
    length = min(_U(2 + (lead >= 0xE0) + (lead >= 0xF0)), stop - i)
    point = _U(lead) & (_U(0x7F) >> length)
    for k in range(_U(1), length):
        point = point << _U(6) | _U(data[i + k] & 0x3F)
    return length, roles[point] if point < len(roles) else OTHER


@njit(inline="always")
def _short_key(spelling: np.ndarray, start: np.uint64, size: np.uint64) -> tuple[np.uint64, np.uint64]:
    """A word of fewer than 16 bytes is its own key, padded with zeros."""
    return eight_bytes(spelling, start) & _FIRST[size, 0], eight_bytes(spelling, start + _U(8)) & _FIRST[size, 1]


@njit(inline="always")
def _slot(head: np.uint64, tail: np.uint64, mask: np.uint64) -> np.uint64:
    return ((head ^ tail * _U(0xC2B2AE3D27D4EB4F)) * _U(0x9E3779B97F4A7C15) >> _U(36)) & mask


@compiled()
def _fill(table: np.ndarray, keys: np.ndarray) -> None:
    mask = _U(len(table) - 1)
    for entry in range(1, len(keys)):
        slot = _slot(keys[entry, 0], keys[entry, 1], mask)
        while table[slot]:
            slot = (slot + _U(1)) & mask
        table[slot] = entry


@compiled()
def _find_runs(text: np.ndarray, plain: np.ndarray, edges: np.ndarray) -> np.uint64:
    """Write the start and the end of each run of bytes between ASCII separators to `edges`, and count both.

    `plain` gets the text in lower case, with 0 for a separator and `_NOT_PLAIN` for a byte that needs the rules.
    A wrongly guessed branch at each word's end would cost more than all the rest, so the edges are found as bits.
    """
    for at in range(len(text)):  # without a table or a branch, so that it compiles to vector instructions
        byte = text[at]
        is_letter = np.uint8((byte | 0x20) - _A) < 26
        is_kept = (np.uint8(byte - _ZERO) < 10) | (byte == _UNDERSCORE)
        needs_rules = (byte >= 0x80) | (byte == PLUS) | (byte == SHARP) | (byte == _DOLLAR)
        plain[at] = (byte | 0x20) * is_letter | byte * is_kept | _NOT_PLAIN * needs_rules
    for at in range(64):
        plain[_U(len(text) + at)] = 0
    count, before = _U(0), _U(0)
    for first in range(0, len(text) + 1, 64):
        inside = _U(0)  # a bit for each of 64 bytes
        for k in range(0, 64, 8):
            eight = eight_bytes(plain, _U(first + k))
            not_zero = (eight | ((eight & _LOW_BITS) + _LOW_BITS)) & ~_LOW_BITS
            inside |= (not_zero * _U(0x0002040810204081) >> _U(56)) << _U(k)  # gathers each byte's top bit
        changes, before = inside ^ (inside << _U(1) | before), inside >> _U(63)
        while changes:
            edges[count] = _U(first) + trailing_zeros(changes)  # type: ignore[call-arg]  # Numba gives the context
            count += _U(1)
            changes &= changes - _U(1)
    return count


@compiled()
def _split_rows(
    data: np.ndarray,
    offsets: np.ndarray,
    lower: np.ndarray,
    roles: np.ndarray,
    by_runs: bool,
    scratch: tuple[np.ndarray, np.ndarray],
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    table: np.ndarray,
    keys: np.ndarray,
    row: int,
    distinct: int,
) -> tuple[int, int]:
    """Split from `row` on, until the end or until `keys` is full.

    A slot of the `table` holds a word's number plus one, which is its row in `keys`, or 0 if it is empty.
    Most words are short, plain and known, and are looked up as `_find_runs` gives them.
    Any other is read a character at a time. Indices are unsigned because Numba checks signed ones for wrapping round.
    """
    tokens, token_ends, spelling, spelling_ends = out
    plain, edges = scratch
    mask = _U(len(table) - 1)
    while row < len(offsets) - 1:
        start, stop, count = _U(offsets[row]), _U(offsets[row + 1]), _U(token_ends[row])
        i, free = start, _U(spelling_ends[distinct])
        edge, n_edges = _U(0), _find_runs(data[start:stop], plain, edges) if by_runs else _U(0)
        while i < stop:
            while edge < n_edges and start + edges[edge + _U(1)] <= i:  # the general way has gone past this run
                edge += _U(2)
            if edge < n_edges and start + edges[edge] >= i:
                while edge < n_edges:
                    size = _U(edges[edge + _U(1)] - edges[edge])
                    if size >= _LONG:
                        break
                    head, tail = _short_key(plain, _U(edges[edge]), size)
                    slot = _slot(head, tail, mask)
                    entry = table[slot]
                    while entry and (keys[entry, 0] ^ head) | (keys[entry, 1] ^ tail):
                        slot = (slot + _U(1)) & mask
                        entry = table[slot]
                    if entry == 0:
                        break
                    tokens[count] = entry - _U(1)
                    count += _U(1)
                    edge += _U(2)
                i = start + edges[edge] if edge < n_edges else stop
            end = free
            length, role = _U(0), OTHER  # of the character that ends the word
            while i < stop:
                byte = lower[data[i]]
                if byte:
                    spelling[end] = byte
                    end += _U(1)
                    i += _U(1)
                elif data[i] < 0x80:
                    length, role = _U(1), roles[data[i]]
                    i += _U(1)
                    break
                else:
                    length, role = _wide_character(data, i, stop, roles)
                    i += length
                    if role != STARTS and (role != CONTINUES or end == free):
                        break
                    for k in range(i - length, i):
                        spelling[end] = data[k]
                        end += _U(1)
            if role >= SYMBOL:  # rare, and so kept out of the loop above
                sign = i - length
                if role == SUFFIX:
                    i = _U(suffix_end(data, np.int64(sign).item(), np.int64(stop).item(), spelling[free:end]))
                elif end == free:
                    i = _U(symbol_end(data, np.int64(sign).item(), np.int64(stop).item()))
                else:
                    i = sign  # the word before the symbol comes first
                for k in range(sign, i):
                    spelling[end] = data[k]
                    end += _U(1)
                if role == SUFFIX and i == sign:  # mere punctuation
                    i += _U(1)
            size = end - free
            if size == 0:
                continue
            head, tail = _short_key(spelling, free, min(size, _U(_LONG - 1)))
            if size >= _LONG:  # the key holds a digest of the rest, and a last byte that no short word's key has
                for k in range(free + _U(_LONG - 1), end):
                    tail = tail * _U(131) + _U(spelling[k])
                tail |= _U(_NOT_PLAIN) << _U(56)
            slot = _slot(head, tail, mask)
            while table[slot]:
                entry = table[slot]
                same = keys[entry, 0] == head and keys[entry, 1] == tail
                if same and size >= _LONG:
                    known = _U(spelling_ends[entry - _U(1)])
                    same = _U(spelling_ends[entry]) - known == size
                    for k in range(size if same else _U(0)):
                        same &= spelling[known + _U(k)] == spelling[free + _U(k)]
                if same:
                    break
                slot = (slot + _U(1)) & mask
            if table[slot] == 0:
                if distinct + 1 == len(keys):
                    return row, distinct
                distinct += 1
                table[slot], keys[distinct, 0], keys[distinct, 1] = distinct, head, tail
                spelling_ends[distinct] = free = end
            tokens[count] = table[slot] - _U(1)
            count += _U(1)
        row += 1
        token_ends[row] = count
    return row, distinct


def split_words(
    data: np.ndarray, offsets: np.ndarray, rules: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each text's words as numbers, with offsets; and the distinct words' bytes, with offsets."""
    most = len(data) + 1  # as in "$$$". Untouched pages cost nothing
    tokens, token_ends = np.empty(most, np.uint32), np.zeros(len(offsets), np.int64)
    spelling, spelling_ends = np.empty(len(data) + _LONG, np.uint8), np.empty(most + 1, np.int64)
    spelling_ends[0] = 0
    out = (tokens, token_ends, spelling, spelling_ends)
    longest = int(np.diff(offsets).max(initial=0))
    scratch = (np.empty(longest + 64, np.uint8), np.empty(longest + 1, np.uint32))
    probe = data[::997]  # in other scripts few words are plain, and looking for them would only cost time
    by_runs = rules is not space_rules() and bool(20 * np.count_nonzero(probe >= 0x80) <= len(probe))
    n_keys = 2 ** min(16, len(data).bit_length() + 1)
    row, distinct, keys = 0, 0, np.zeros((1, 2), np.uint64)
    while row < len(offsets) - 1:
        table = np.zeros(4 * n_keys, np.uint32)
        _fill(table, keys)
        keys = np.concatenate([keys, np.zeros((n_keys - len(keys), 2), np.uint64)])
        row, distinct = _split_rows(data, offsets, *rules, by_runs, scratch, out, table, keys, row, distinct)
        n_keys *= 2
    return (
        tokens[: token_ends[-1]],
        token_ends,
        spelling[: spelling_ends[distinct]],
        spelling_ends[: distinct + 1],
    )
