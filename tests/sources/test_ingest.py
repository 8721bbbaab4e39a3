import csv
import json
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scalecat import ScalecatError, ScalecatWarning, Workspace
from scalecat.labels.reading import read_for_training, store_corpus
from scalecat.sources.ingest import Source, read_sources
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


def rows_of(corpus):
    return [tuple(row.values()) for block in corpus.blocks for row in block.read().to_pylist()]


@pytest.mark.filterwarnings("error::scalecat.ScalecatWarning")
def test_a_later_source_overrules_a_label(folder):
    first = [("1", "one", "typo"), ("2", "two", "a"), ("3", "three", "a"), ("4", "four", None)]
    sheet = [("1", "one", "b"), ("2", "two", None), ("3", "three", "a")]
    sources = [Source(write(name, records), ReadOptions()) for name, records in [("a.csv", first), ("b.csv", sheet)]]
    merged = [("2", "two", "a"), ("4", "four", None), ("1", "one", "b"), ("3", "three", "a")]
    summary = store_corpus(sources, "corpus").summary()
    assert (summary["corrected"], summary["replaced"], summary["classes"]) == (1, 1, {"a": 2, "b": 1})
    assert read("corpus") == merged
    assert read("corpus", write("c.csv", [("3", "three", "b")])) == [*merged[:3], ("3", "three", "b")]
    with Workspace() as work:
        assert read_sources(sources, work).labels()["row"].to_pylist() == [0, 1, 2, 4, 6]
        assert len(read_for_training([Source("a.csv", ReadOptions(), use_labels=False)], work).labels()) == 0


@pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")
@pytest.mark.parametrize("block_size", [300, 2**20])
def test_merging_agrees_with_a_plain_loop(folder, block_size):
    choice = random.Random(0).choice
    given = [
        [(str(choice(range(15))), choice(["", "x"]), choice(labels)) for _ in range(25)]
        for labels in ([None, "a", "b"], [None], [None, None, "a", "c"])
    ]
    last = {record[:2]: i for i, records in enumerate(given) for record in records if record[2]}
    expected = [record for i, records in enumerate(given) for record in records if record[2] and last[record[:2]] == i]
    corrected = {record[:2] for records in given for record in records if record[2] and record not in expected}

    options = ReadOptions(block_size=block_size)
    with Workspace() as work:
        corpus = read_for_training(
            [Source(write(f"{i}.jsonl", records), options) for i, records in enumerate(given)], work
        )
        rows = rows_of(corpus)
        assert [rows_of(source) for source in corpus.by_source()] == given
    labels = corpus.labels().select(["row", "id", "label"]).to_pylist()  # the blocks are gone: nothing is read again
    assert labels == [{"row": i, "id": r[0], "label": r[2]} for i, r in enumerate(rows) if r[2]]
    assert [row for row in rows if row[2]] == list(dict.fromkeys(expected))
    # Blank rows of the sources with labels vanish where another source has the document. The pile loses none.
    pool = {record for records in given for record in records if record[:2] not in last}
    assert {row for row in rows if not row[2]} == pool
    assert [row for row in rows if row in given[1]] == [record for record in given[1] if record in pool]
    assert corpus.corrected == len(corrected) > 0
    assert dict(corpus.classes) == Counter(label for _, _, label in set(expected))
    assert corpus.empty == sum(text == "" for _, text, _ in rows)
