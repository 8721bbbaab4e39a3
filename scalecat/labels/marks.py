"""What a record can be known by after a spreadsheet has saved it: hashes of its id and text that survive that."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.linalg.compiling import compiled
from scalecat.store.hashing import hash_strings
from scalecat.store.strings import to_buffers

OUTLINED = 16_000  # characters, well within the 32,767 at which Excel cuts a cell
SHORTEST_CUT = 24_000  # characters of such a cell, once its line ends and spaces have changed too
EXCEL_DIGITS = 15
_NUMBER = r"^[+-]?\d{1,40}([.,]\d{1,40})?([Ee][+-]?\d{1,2})?$"
_SPACE, _APOSTROPHE, _QUESTION_MARK, _ASCII, _BEYOND_16_BITS = 0x20, 0x27, 0x3F, 0x80, 0x10000
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3001)])  # the last is the ideographic space
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@compiled()
def _text_hashes(data: np.ndarray, offsets: np.ndarray, is_space: np.ndarray) -> np.ndarray:
    """The last four columns of `marks_of`, in one walk through each text's UTF-8."""
    hashes = np.empty((4, len(offsets) - 1), np.uint64)

    def then(state: np.uint64, code: int) -> np.uint64:
        state = (state ^ np.uint64(code + 1)) * _MULTIPLIER
        return state ^ (state >> np.uint64(32))

    for row in range(len(offsets) - 1):
        text = outline = wide = rough = np.uint64(0)
        at, length, wide_length, last, after_space = offsets[row], 0, 0, -1, False
        while at < offsets[row + 1]:
            code: Any = np.int64(data[at])
            size = 1 if code < 0x80 else 2 if code < 0xE0 else 3 if code < 0xF0 else 4
            if size > 1:
                code &= 0xFF >> (size + 1)
                for byte in range(at + 1, at + size):
                    code = code << 6 | np.int64(data[byte]) & 0x3F
            if code < len(is_space) and is_space[code]:
                at, after_space = at + size, length > 0
                continue
            if after_space:  # one space stands for the run, and the character is read again
                code, size, after_space = _SPACE, 0, False
            at += size
            if code == _APOSTROPHE and length == 0:
                continue
            text, shown = then(text, code), code if code < _ASCII else _QUESTION_MARK
            if length < OUTLINED:
                outline = then(outline, shown)
            for _ in range(1 if code < _BEYOND_16_BITS else 2):
                if wide_length < OUTLINED:
                    wide, wide_length = then(wide, shown), wide_length + 1
            if shown != _QUESTION_MARK or last != _QUESTION_MARK:
                rough = then(rough, shown)
            length, last = length + 1, shown
        hashes[0, row], hashes[1, row], hashes[2, row], hashes[3, row] = text, outline, wide, rough
    return hashes


def marks_of(records: pa.Table) -> pd.DataFrame:
    """A row for each record.

    id, exact   hashes of its id and its text as they are
    number      the id's value, or NaN
    text        a hash that ignores line ends, repeated spaces and the apostrophe before a formula
    outline     the same for the start of the text, with `?` for each character that a code page may lack
    wide        the outline with `??` for an emoji, as Excel writes it
    rough       the whole text with one `?` for each run of such characters
    """
    ids = records["id"].cast(pa.large_string())
    numbers = pc.replace_substring(pc.if_else(pc.match_substring_regex(ids, _NUMBER), ids, None), ",", ".")
    texts = _text_hashes(*to_buffers(records["text"]), _IS_SPACE)
    return pd.DataFrame(
        {
            "id": hash_strings(ids),
            "exact": hash_strings(records["text"]),
            "number": numbers.cast(pa.float64()).to_numpy(),
            **dict(zip(("text", "outline", "wide", "rough"), texts)),
        }
    )


def _slack(id: str, number: float) -> float:
    """How far from this number the id may have been before a spreadsheet rounded it."""
    digits, _, exponent = id.upper().replace(",", ".").partition("E")
    if exponent:
        return 10.0 ** (int(exponent) - len(digits.partition(".")[2])) / 2
    lost = len(f"{abs(number):.0f}") - EXCEL_DIGITS
    return 10.0**lost if lost > 0 else 0.0


def letters_of(texts: pa.ChunkedArray) -> list[str]:
    """The characters of each text that a code page may lack."""
    return pc.replace_substring_regex(texts, r"[\x00-\x7f\x{85}\p{Z}]+", "").to_pylist()


def marks_of_rows(rows: pa.Table) -> pd.DataFrame:
    """`marks_of` rows that came back, with what a spreadsheet may have done to each.

    slack     see `_slack`
    is_cut    whether the text may have lost its end
    letters   the characters outside ASCII that are left, if the text may have lost others or its end; otherwise null
    """
    marks = marks_of(rows)
    numbers = zip(rows["id"].cast(pa.large_string()).to_pylist(), marks["number"])
    marks["slack"] = np.array([0 if np.isnan(number) else _slack(id, number) for id, number in numbers], float)
    texts = rows["text"].cast(pa.large_string()).fill_null("")
    marks["is_cut"] = pc.utf8_length(texts).to_numpy() >= SHORTEST_CUT
    is_damaged = marks["is_cut"].to_numpy() | pc.match_substring(texts, "?").to_numpy()
    marks["letters"] = pd.Series(letters_of(pc.if_else(is_damaged, texts, None)), dtype=object)
    return marks
