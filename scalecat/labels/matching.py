"""The one rule for which document a row of a sheet is.

A row is matched by its id and its text, as a spreadsheet may have changed them, and failing that by its text alone.
Workers shortlist the documents that some row may be, and the client pairs them off, the surest first.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.labels.marks import letters_of, marks_of, marks_of_rows
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, reduce_blocks

STAGE = "match sheets"
CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1259), 874, 932, 936, 949, 950, 437, 850)] + ["latin-1", "macroman"]
# What a row and a document must have in common, the surest first. With the first three the id agrees too.
BY_ID = (["id", "exact"], ["id", "text"], ["number", "text"])
BY_TEXT = (["exact"], ["text"])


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
    """The marks of the documents that some row may be. `text` and `number` are the row's, and `own` is their text."""
    marks = marks_of(documents)
    marks = marks.assign(position=place.start + np.arange(len(marks)), own=marks["text"])
    found = pd.concat([marks[marks["text"].isin(rows["text"])], _before_damage(marks, documents["text"], rows)])
    found = found.reset_index(drop=True)
    rows = rows[rows["text"].isin(found["text"])]
    return _shortlist(
        rows, found.assign(number=_rounded_ids(found, rows))[["position", "own", "id", "exact", "text", "number"]]
    )


def _before_damage(marks: pd.DataFrame, texts: pa.ChunkedArray, rows: pd.DataFrame) -> pd.DataFrame:
    """The documents of which a code page or a cut cell could have made a row's text, each with that text."""
    damaged, documents = rows[rows["letters"].notna()], marks.drop(columns="text").assign(at=marks.index)
    if len(damaged) == 0:
        return marks[:0]
    pairs = []
    for mine, theirs in (["outline"], ["outline"]), (["wide"], ["outline"]), (["id", "rough"], ["id", "rough"]):
        returned = damaged[[*theirs, "text", "letters", "is_cut"]].drop_duplicates([*theirs, "text"])
        pairs.append(documents.merge(returned.rename(columns=dict(zip(theirs, mine))), on=mine))
    found = pd.concat(pairs).drop_duplicates(["at", "text"])
    found = found[found["own"] != found["text"]]
    fits = np.ones(len(found), bool)
    doubtful = np.flatnonzero(found["letters"] != "")
    originals = letters_of(texts.cast(pa.large_string()).take(found["at"].to_numpy()[doubtful]))
    fits[doubtful] = list(map(_survived, originals, found["letters"].iloc[doubtful], found["is_cut"].iloc[doubtful]))
    return found.loc[fits, marks.columns]


def _survived(original: str, left: str, is_cut: bool) -> bool:
    """Whether saving in some encoding leaves just these letters. A real `?` in Korean stands for no Korean letter."""
    if not set(left) <= set(original):
        return False
    saved = (original.encode(page, "ignore").decode(page) for page in ["utf-8", *CODE_PAGES])
    return any(letters.startswith(left) if is_cut else letters == left for letters in saved)


def _rounded_ids(found: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """The number that a row with the same text has made of each document's id, or NaN."""
    documents = found[["text", "number"]].dropna().sort_values("number")
    returned = rows[["text", "number", "slack"]].dropna().sort_values("number").rename(columns={"number": "rounded"})
    nearest = pd.merge_asof(
        documents, returned, left_on="number", right_on="rounded", by="text", direction="nearest"
    ).set_index(documents.index)
    return nearest["rounded"].where((nearest["number"] - nearest["rounded"]).abs() <= nearest["slack"])


def _shortlist(rows: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Of documents that are alike to the rows, no more than the rows could take. Intact texts come first."""
    if len(found) <= 1:
        return found
    found = found.iloc[np.lexsort((found["position"], found["own"] != found["text"]))].reset_index(drop=True)
    rows = rows[rows["text"].isin(found["text"])]
    most = rows.groupby("text")["rivals"].max().reindex(found["text"]).to_numpy()
    keep = np.zeros(len(found), bool)
    for key in (*BY_ID, *BY_TEXT):
        asked = found[key].assign(at=found.index).merge(rows[key].dropna().drop_duplicates(), on=key).sort_values("at")
        at = asked["at"].to_numpy()
        keep[at[asked.groupby(key).cumcount().to_numpy() < most[at]]] = True
    keep[found.drop_duplicates(["text", "own"]).groupby("text").head(2).index] = True  # two show an ambiguity
    return found[keep]


def _joined(rows: pd.DataFrame, left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return _shortlist(rows, pd.concat([left, right]))


def _paired(rows: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    positions, by_id = np.full(len(rows), -1), np.zeros(len(rows), bool)
    rows, found = rows.assign(row=np.arange(len(rows))), found.reset_index(drop=True)
    # Without its id, `?? ???` may be any of several texts. Then it is none of them.
    is_clear = (found["own"] == found["text"]) | (found.groupby("text")["own"].transform("nunique") == 1)
    for key in (*BY_ID, *BY_TEXT):
        if len(found) == 0 or (positions >= 0).all():
            break
        free = found[~found["position"].isin(positions) & (is_clear | (key in BY_ID))]
        if "exact" in key:
            free = free[free["own"] == free["text"]]
        while len(pairs := _in_turn(rows[positions < 0], free, key)):
            pairs = pairs.drop_duplicates("position")  # an intact row and a damaged one may ask for one document
            positions[pairs["row"]], by_id[pairs["row"]] = pairs["position"], key in BY_ID
            free = free[~free["position"].isin(pairs["position"])]
    is_vague = (positions < 0) & rows["text"].isin(found.loc[~is_clear, "text"]).to_numpy()
    return pd.DataFrame({"position": positions, "by_id": by_id, "is_vague": is_vague})


def _in_turn(rows: pd.DataFrame, documents: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """The first row with each key beside the first such document, the second beside the second, and so on."""
    left, right = rows[[*key, "row"]].dropna(), documents[[*key, "position"]].dropna()
    left, right = (side.assign(turn=side.groupby(key).cumcount()) for side in (left, right))
    return left.merge(right, on=[*key, "turn"])
