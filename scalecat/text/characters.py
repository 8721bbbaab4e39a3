"""Character n-grams, for scripts in which what stands between spaces is too rare to be a term.

Chinese, Japanese and Thai put no spaces between words, and a Korean word carries its endings.
"""

import numpy as np
import pyarrow as pa

from scalecat.linalg.compiling import compiled
from scalecat.store.strings import from_buffers, to_buffers

_SCRIPTS = np.array(
    [
        *(0x0E00, 0x0F00),  # Thai, Lao
        *(0x1000, 0x10A0),  # Myanmar
        *(0x1100, 0x1200),  # Hangul letters
        *(0x1780, 0x1800),  # Khmer
        *(0x3000, 0xA000),  # kana, Han
        *(0xAC00, 0xD800),  # Hangul syllables
        *(0x20000, 0x40000),  # rarer Han
    ]
)
LONGEST = 3
SPACE, EDGE = b" _"


@compiled()
def _spell_out(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    out, ends = np.empty(12 * len(data) + 1, np.uint8), np.zeros(len(offsets), np.int64)
    run, starts = np.empty(len(data) + 2, np.uint8), np.empty(len(data) + 3, np.int64)
    size = 0
    for word in range(len(offsets) - 1):
        i, stop = offsets[word], offsets[word + 1]
        while i < stop:
            run[0], starts[0], starts[1], count = EDGE, 0, 1, 1
            while True:
                length = 1 + (data[i] >= 0xC0) + (data[i] >= 0xE0) + (data[i] >= 0xF0) if i < stop else 0
                point = np.int64(data[i] & (0x7F >> length)) if length > 2 else 0
                for k in range(1, length):
                    point = point << 6 | data[i + k] & 0x3F
                bounds_passed = 0
                for bound in _SCRIPTS:
                    bounds_passed += bound <= point
                if length < 3 or bounds_passed % 2 == 0:
                    break
                for k in range(length):
                    run[starts[count] + k] = data[i + k]
                starts[count + 1] = starts[count] + length
                count, i = count + 1, i + length
            if count == 1:  # letters of any other script stay together
                for k in range(length):
                    out[size + k] = data[i + k]
                size, i = size + length, i + length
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


def spell_out(words: pa.Array) -> pa.Array:
    """Each run of those scripts as its n-grams with spaces between them. `_` marks the run's edges."""
    data, offsets = to_buffers(words)
    if data.max(initial=0) < 0xE0:  # no character of three bytes or more, so the loop need not be compiled
        return from_buffers(data, offsets)
    return from_buffers(*_spell_out(data, offsets))
