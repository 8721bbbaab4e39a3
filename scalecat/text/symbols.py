"""Which symbols are terms, and where they end: emoji, flags, currency signs, and the signs of C++ and C#."""

import unicodedata
from functools import cache

import numpy as np

from scalecat.linalg.compiling import compiled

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
_A, _Z = b"az"


@cache
def symbols() -> tuple[str, ...]:
    """The characters that are a term by themselves."""
    pictures = [chr(point) for first, last in _PICTURES for point in range(first, last + 1)]
    currencies = [sign for sign in map(chr, range(0x10000)) if unicodedata.category(sign) == "Sc"]
    return tuple(sign for sign in pictures + currencies if not sign.isalnum())


@compiled()
def _character(data: np.ndarray, i: int, stop: int) -> tuple[int, int]:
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
    first, end = _character(data, i, stop)
    following, after = _character(data, end, stop)
    if _REGIONS[0] <= first <= _REGIONS[1] and _REGIONS[0] <= following <= _REGIONS[1]:
        return after
    if first in (_WHITE_FLAG, _BLACK_FLAG):
        while _TAGS[0] <= following <= _TAGS[1]:
            end = after
            following, after = _character(data, end, stop)
        if following == _AS_EMOJI:
            following, after = _character(data, after, stop)
        if following == _JOINER:  # the rainbow flag, the pirate flag
            emblem, after = _character(data, after, stop)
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
