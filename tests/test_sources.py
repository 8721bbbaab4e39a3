import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scalecat import ScalecatError, ScalecatWarning
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions
from tests.synthetic import read

RECORDS = [
    (f"d{i}", f'line one, "{i}"\nline two é' * (i % 4), [None, "a", "b"][i % 3 * (i % 4 > 0)]) for i in range(200)
]


def write(path, records, columns=("id", "text", "label")):
    rows = [dict(zip(columns, record)) for record in records]
    if path.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=20)
        return path
    with open(path, "w", newline="", encoding="utf-8") as file:
        if path.endswith(".csv"):
            csv.writer(file).writerows([columns, *records])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("block_size", [2000, 2**20])
def test_records_survive(folder, name, block_size):
    assert read(write(name, RECORDS), block_size=block_size) == RECORDS


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_large_file_is_shared_out_and_still_numbered_in_order(folder, name):
    write(name, [(text,) for _, text, _ in RECORDS if text], ["text"])
    assert len(Source(name, ReadOptions(block_size=1500)).pieces()) > 2
    assert [record[0] for record in read(name, block_size=1500)] == [f"{name}:{i}" for i in range(1, 151)]


def test_class_folders(folder):
    for name in ("news/a/1.txt", "news/b/1.txt", "news/b/.DS_Store", "news/.git/config"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    assert read("news") == [("a/1.txt", "news/a/1.txt", "a"), ("b/1.txt", "news/b/1.txt", "b")]


@pytest.mark.parametrize("block_size", [500, 2**20])
@pytest.mark.parametrize(
    ("name", "head", "good", "bad"),
    [("a.jsonl", "\n", '{"text": "fine"}\n', '{"text": \n'), ("a.csv", "text,label\n", "fine,a\n", "x,y,z\n")],
)
def test_a_malformed_record_is_placed(folder, name, head, good, bad, block_size):
    Path(name).write_text(head + good * 300 + bad + good * 50)
    with pytest.raises(ScalecatError, match=f"{name}, line 302: "):
        read(name, block_size=block_size)


def test_a_labelled_record_replaces_its_unlabeled_twin(folder):
    pool = write("pool.jsonl", [("1", "one", None), ("2", "two", None)])
    assert read(pool, write("sheet.csv", [("2", "two", "b")])) == [("1", "one", None), ("2", "two", "b")]


def test_other_repeats_are_kept_and_reported(folder):
    records = [("1", "one", "a"), ("1", "two", "a"), ("3", "two", "b")]
    with pytest.warns(ScalecatWarning) as caught:
        assert read(write("a.csv", records)) == records
    assert sorted(str(warning.message).split(":")[0] for warning in caught) == ["Conflicting labels", "Repeated ids"]
