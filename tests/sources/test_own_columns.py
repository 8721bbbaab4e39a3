"""A source's own columns line up with its corpus."""

import json

import pandas as pd
import pyarrow as pa
import pytest

from scalecat.errors import ScalecatError
from scalecat.labels.reading import read_for_training
from scalecat.runtime.blocks import realise
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import ReadOptions, Source
from scalecat.sources.ingest.columns import read_columns

ROWS = [{"code": f"{i:03}", "text": f"text\n{i}", "size": i, "share": i + 0.5} for i in range(60)]


def columns_of(paths, names=None, **options):
    sources = [Source(path, ReadOptions(**options)) for path in paths]
    with Workspace(None) as work:
        corpus = read_for_training(sources, work)
        blocks = read_columns(sources, corpus, work, names)
        tables = [realise(blocks.steps, source) for source in blocks.sources]
        assert tuple(map(len, tables)) == corpus.tables().rows
        return pa.concat_tables(tables).to_pylist()


@pytest.mark.parametrize("block_size", [700, 2**20])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "xlsx", "frame"])
def test_values_and_types_are_unchanged(tmp_path, suffix, block_size):
    frame, path = pd.DataFrame(ROWS), tmp_path / f"pile.{suffix}"
    {
        "csv": lambda: frame.to_csv(path, index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "json": lambda: frame.to_json(path, orient="records"),
        "parquet": lambda: frame.to_parquet(path, row_group_size=7),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "frame": lambda: None,
    }[suffix]()
    expected = [{name: str(value) for name, value in row.items()} for row in ROWS] if suffix == "csv" else ROWS
    assert columns_of([frame if suffix == "frame" else path], block_size=block_size) == expected


@pytest.mark.filterwarnings("ignore:Skipped")
def test_skipped_records_and_uneven_keys(tmp_path):
    lines = [json.dumps({"text": "a", "n": 2**70}), "{broken", json.dumps({"text": "b", "n": "x", "more": [1]})]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    assert columns_of([tmp_path / "a.jsonl"], skip_bad=str(tmp_path / "bad")) == [
        {"text": "a", "n": str(2**70), "more": None},
        {"text": "b", "n": "x", "more": [1]},
    ]


def test_documents_named_columns_and_a_missing_one(tmp_path):
    (tmp_path / "docs/x").mkdir(parents=True)
    (tmp_path / "docs/x/1.txt").write_text("one")
    (tmp_path / "a.csv").write_text("text,Shop\ntwo,007\n")
    paths = [tmp_path / "docs", tmp_path / "a.csv"]
    assert columns_of(paths[:1]) == [{"id": "x/1.txt", "text": "one", "label": "x"}]
    assert columns_of(paths, ["shop"]) == [{"shop": None}, {"shop": "007"}]
    with pytest.raises(ScalecatError, match=r"no column 'day'.*'Shop'"):
        columns_of(paths, ["day"])
