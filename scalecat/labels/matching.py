"""The one rule for which document a row of a sheet is.

A row is matched by its id and its text, as a spreadsheet may have changed them, and failing that by its text alone.
Workers shortlist the documents that some row may be, and the client pairs them off, the surest first.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.linalg.compiling import compiled
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.store.groups import to_buffers
from scalecat.store.hashing import hash_strings
from scalecat.text.words import character_at

OUTLINED = 16_000  # characters, well within the 32,767 at which Excel cuts a cell
SHORTEST_CUT = 24_000  # characters of such a cell, once its line ends and spaces have changed too
EXCEL_DIGITS = 15
_NUMBER = r"^[+-]?\d{1,40}([.,]\d{1,40})?([Ee][+-]?\d{1,2})?$"
_SPACE, _APOSTROPHE, _QUESTION_MARK, _ASCII, _BEYOND_16_BITS = 0x20, 0x27, 0x3F, 0x80, 0x10000
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3001)])  # the last is the ideographic space
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
STAGE = "match sheets"
CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1259), 874, 932, 936, 949, 950, 437, 850)] + ["latin-1", "macroman"]
# What a row and a document must have in common, the surest first. With the first three the id agrees too.
BY_ID = (["id", "exact"], ["id", "text"], ["number", "text"])
BY_TEXT = (["exact"], ["text"])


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
            code, end = character_at(data, at, offsets[row + 1])
            if code < len(is_space) and is_space[code]:
                at, after_space = end, length > 0
                continue
            if after_space:  # one space stands for the run, and the character is read again
                code, end, after_space = _SPACE, at, False
            at = end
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


def _wordings(texts: pa.ChunkedArray) -> np.ndarray:
    """Hashes that ignore what retyping or autocorrection changes: case, punctuation and repeated spaces."""
    texts = pc.utf8_lower(pc.utf8_normalize(texts.cast(pa.large_string()).fill_null(""), "NFKD"))
    texts = pc.replace_substring_regex(texts, r"[\p{P}`ʼ]+", "")
    return hash_strings(pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"[\s\p{Z}]+", " ")))


def letters_of(texts: pa.ChunkedArray) -> list[str]:
    """The characters of each text that a code page may lack."""
    return pc.replace_substring_regex(texts, r"[\x00-\x7f\x{85}\p{Z}]+", "").to_pylist()


def marks_of_rows(rows: pa.Table) -> pd.DataFrame:
    """`marks_of` rows that came back, with what a spreadsheet may have done to each.

    slack     see `_slack`
    wording   see `_wordings`
    is_cut    whether the text may have lost its end
    letters   the characters outside ASCII that are left, if the text may have lost others or its end; otherwise null
    """
    marks = marks_of(rows)
    numbers = zip(rows["id"].cast(pa.large_string()).to_pylist(), marks["number"])
    marks["slack"] = np.array([0 if np.isnan(number) else _slack(id, number) for id, number in numbers], float)
    texts = rows["text"].cast(pa.large_string()).fill_null("")
    marks["wording"] = _wordings(texts)
    marks["is_cut"] = pc.utf8_length(texts).to_numpy() >= SHORTEST_CUT
    is_damaged = marks["is_cut"].to_numpy() | pc.match_substring(texts, "?").to_numpy()
    marks["letters"] = pd.Series(letters_of(pc.if_else(is_damaged, texts, None)), dtype=object)
    return marks


def find_rows(rows: pa.Table, records: Blocks[pa.Table]) -> np.ndarray:
    """For each row, the position of its document among the records, or -1. Both have `id` and `text`. One pass.

    No document is taken twice.
    """
    return find_marked(marks_of_rows(rows), records)["position"].to_numpy()


def match_rows(rows: pa.Table, documents: pa.Table) -> np.ndarray:
    """`find_rows` for documents in memory."""
    marks = _with_rivals(marks_of_rows(rows))
    return _paired(marks, _candidates(documents, marks, Place(0, 0)))["position"].to_numpy()


def find_marked(rows: pd.DataFrame, records: Blocks[pa.Table]) -> pd.DataFrame:
    """For each of the `marks_of_rows`, the `position` of its document, and whether that was found `by_id`.

    A row `is_vague` if it has none because it has lost so many letters that it could be several.
    """
    if len(rows) == 0 or sum(records.rows) == 0:
        return pd.DataFrame({"position": np.full(len(rows), -1), "by_id": False, "is_vague": False})
    rows = _with_rivals(rows)
    return _paired(rows, reduce_blocks(STAGE, _candidates, [records], rows, PLACE, combine=partial(_joined, rows)))


def _with_rivals(rows: pd.DataFrame) -> pd.DataFrame:
    """`rivals` is how many rows may ask for the same documents."""
    return rows.assign(rivals=rows.groupby("outline")["text"].transform("size"))


def _candidates(documents: pa.Table, rows: pd.DataFrame, place: Place) -> pd.DataFrame:
    """The marks of the documents that some row may be. `text` and `number` are the row's, `original` their text's."""
    marks = marks_of(documents)
    marks = marks.assign(position=place.start + np.arange(len(marks)), original=marks["text"])
    intact, texts = marks[marks["text"].isin(rows["text"])], documents["text"]
    candidates = pd.concat([intact, _before_damage(marks, texts, rows), _before_retyping(marks, texts, rows)])
    candidates = candidates.drop_duplicates(["position", "text"], ignore_index=True)
    rows = rows[rows["text"].isin(candidates["text"])]
    candidates["number"] = _rounded_ids(candidates, rows)
    return _shortlist(rows, candidates[["position", "original", "id", "exact", "text", "number"]])


def _before_retyping(marks: pd.DataFrame, texts: pa.ChunkedArray, rows: pd.DataFrame) -> pd.DataFrame:
    """The documents with a row's id and wording, each with that row's text. Another corpus may have the id alone."""
    has_id = marks["id"].isin(rows["id"]).to_numpy()
    documents = marks[has_id].drop(columns="text").assign(wording=_wordings(texts.filter(has_id)))
    return documents.merge(rows[["id", "wording", "text"]], on=["id", "wording"])[marks.columns]


def _before_damage(marks: pd.DataFrame, texts: pa.ChunkedArray, rows: pd.DataFrame) -> pd.DataFrame:
    """The documents of which a code page or a cut cell could have made a row's text, each with that text."""
    damaged, documents = rows[rows["letters"].notna()], marks.drop(columns="text").assign(at=marks.index)
    if len(damaged) == 0:
        return marks[:0]
    pairs = []
    for mine, theirs in (["outline"], ["outline"]), (["wide"], ["outline"]), (["id", "rough"], ["id", "rough"]):
        returned = damaged[[*theirs, "text", "letters", "is_cut"]].drop_duplicates([*theirs, "text"])
        pairs.append(documents.merge(returned.rename(columns=dict(zip(theirs, mine))), on=mine))
    candidates = pd.concat(pairs).drop_duplicates(["at", "text"])
    candidates = candidates[candidates["original"] != candidates["text"]]
    fits = np.ones(len(candidates), bool)
    doubtful = np.flatnonzero(candidates["letters"] != "")
    originals = letters_of(texts.cast(pa.large_string()).take(candidates["at"].to_numpy()[doubtful]))
    left = candidates.iloc[doubtful]
    fits[doubtful] = list(map(_survived, originals, left["letters"], left["is_cut"]))
    return candidates.loc[fits, marks.columns]


def _survived(original: str, left: str, is_cut: bool) -> bool:
    """Whether saving in some encoding leaves just these letters. A real `?` in Korean stands for no Korean letter."""
    if not set(left) <= set(original):
        return False
    saved = (original.encode(page, "ignore").decode(page) for page in ["utf-8", *CODE_PAGES])
    return any(letters.startswith(left) if is_cut else letters == left for letters in saved)


def _rounded_ids(candidates: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """The number that a row with the same text has made of each document's id, or NaN."""
    documents = candidates[["text", "number"]].dropna().sort_values("number")
    returned = rows[["text", "number", "slack"]].assign(rounded=rows["number"]).dropna().sort_values("number")
    nearest = pd.merge_asof(documents, returned, on="number", by="text", direction="nearest").set_index(documents.index)
    return nearest["rounded"].where((nearest["number"] - nearest["rounded"]).abs() <= nearest["slack"])


def _shortlist(rows: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """Of documents that are alike to the rows, no more than the rows could take. Intact texts come first."""
    if len(candidates) <= 1:
        return candidates
    order = np.lexsort((candidates["position"], candidates["original"] != candidates["text"]))
    candidates = candidates.iloc[order].reset_index(drop=True)
    rows = rows[rows["text"].isin(candidates["text"])]
    most = rows.groupby("text")["rivals"].max().reindex(candidates["text"]).to_numpy()
    # An id or an exact text that no row has tells no documents apart.
    asked = [candidates[name].where(candidates[name].isin(rows[name]), 0) for name in ("id", "exact")]
    keep = candidates.groupby(["text", "number", *asked], dropna=False).cumcount() < most
    keep[candidates.drop_duplicates(["text", "original"]).groupby("text").head(2).index] = True  # two show an ambiguity
    return candidates[keep]


def _joined(rows: pd.DataFrame, left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return _shortlist(rows, pd.concat([left, right]))


def _paired(rows: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    positions, by_id = np.full(len(rows), -1), np.zeros(len(rows), bool)
    rows, candidates = rows.assign(row=np.arange(len(rows))), candidates.reset_index(drop=True)
    # Without its id, `?? ???` may be any of several texts. Then it is none of them.
    is_only_text = candidates.groupby("text")["original"].transform("nunique") == 1
    is_clear = is_only_text | (candidates["original"] == candidates["text"])
    for key in (*BY_ID, *BY_TEXT):
        if len(candidates) == 0 or (positions >= 0).all():
            break
        free = candidates[~candidates["position"].isin(positions) & (is_clear | (key in BY_ID))]
        if "exact" in key:
            free = free[free["original"] == free["text"]]
        while len(pairs := _in_turn(rows[positions < 0], free, key)):
            pairs = pairs.drop_duplicates("position")  # an intact row and a damaged one may ask for one document
            positions[pairs["row"]], by_id[pairs["row"]] = pairs["position"], key in BY_ID
            free = free[~free["position"].isin(pairs["position"])]
    is_vague = (positions < 0) & rows["text"].isin(candidates.loc[~is_clear, "text"]).to_numpy()
    return pd.DataFrame({"position": positions, "by_id": by_id, "is_vague": is_vague})


def _in_turn(rows: pd.DataFrame, documents: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """The first row with each key beside the first such document, the second beside the second, and so on."""
    left, right = rows[[*key, "row"]].dropna(), documents[[*key, "position"]].dropna()
    left, right = (side.assign(turn=side.groupby(key).cumcount()) for side in (left, right))
    return left.merge(right, on=[*key, "turn"])
