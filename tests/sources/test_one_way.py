"""A source goes through `sources.ingest` one way, and once."""

import ast
from collections import Counter
from dataclasses import replace
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import realise
from scalecat.runtime.workspace import Workspace
from scalecat.sources import ingest
from scalecat.sources.ingest import ALL, ReadOptions, Source, driver, opening, read_sources
from scalecat.sources.ingest.columns import read_columns

ORDER = ["listing", "opening", "source", "reading", "driver", "columns"]
ROWS = [{"text": f"text {i}", "shop": f"shop {i % 7}", "day": f"day {i}"} for i in range(40)]


def test_each_step_imports_only_earlier_ones():
    paths = {path.stem: path for path in Path(ingest.__file__).parent.glob("*.py") if path.stem != "__init__"}
    assert set(paths) == set(ORDER)
    for name, path in paths.items():
        imported = []
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported += [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
        steps = {found.split(".")[3] for found in imported if found.startswith(f"{ingest.__name__}.")}
        assert steps <= set(ORDER[: ORDER.index(name)]), name


@pytest.fixture
def opens(tmp_path, monkeypatch):
    """How often each file has been opened."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS).to_csv("pile.csv", index=False)
    counts, locate = Counter(), opening.locate
    monkeypatch.setattr(opening, "locate", lambda url: counts.update([Path(url).name]) or locate(url))
    with dask.config.set(scheduler="sync"):
        yield counts


def rows_of(blocks):
    return pa.concat_tables(realise(blocks.steps, source) for source in blocks.sources).to_pylist()


@pytest.mark.parametrize("block_size", [400, 2**20])
@pytest.mark.parametrize(
    ("asked", "names", "reads"),
    [
        (ALL, None, 1),
        (["Shop"], ["Shop"], 1),
        ((), ["Shop"], 2),
        (["day"], None, 2),
    ],
)
def test_columns_asked_for_in_advance_cost_no_second_read(opens, block_size, asked, names, reads):
    with Workspace(None) as work:
        plain = read_sources([Source("pile.csv", ReadOptions(block_size=block_size))], work).tables().key
    once = opens.pop("pile.csv")
    with Workspace(None) as work:
        sources = [Source("pile.csv", ReadOptions(block_size=block_size), columns=asked)]
        corpus = read_sources(sources, work)
        assert corpus.tables().key == plain
        expected = ROWS if names is None else [{"Shop": row["shop"]} for row in ROWS]
        assert rows_of(read_columns(sources, corpus, work, names)) == expected
    assert opens["pile.csv"] == reads * once and (once == 1 or block_size == 400)


@pytest.mark.parametrize("asked", [(), ALL])
def test_columns_follow_the_rows_that_are_left(opens, asked):
    Path("labels.csv").write_text("text,label,note\ntext 1,a,sure\n")
    sources = [Source(path, ReadOptions(block_size=400), columns=asked) for path in ("labels.csv", "pile.csv")]
    with Workspace(None) as work:
        corpus = read_sources(sources, work)
        labels, _, second, third, *rest = corpus.blocks
        emptied = [block.without(np.arange(block.rows)) for block in (labels, second)]
        corpus = replace(corpus, blocks=[*emptied, third.without(np.array([0])), *rest])
        texts = [record["text"] for record in rows_of(corpus.tables())]
        assert texts and rows_of(read_columns(sources, corpus, work)) == [row for row in ROWS if row["text"] in texts]
        with pytest.raises(ScalecatError, match=r"^pile\.csv: there is no column 'note'"):
            read_columns(sources, corpus, work, ["note"])
    assert opens["labels.csv"] == 1


def test_a_resumed_run_has_the_columns_of_the_pieces_that_it_skips(opens, monkeypatch):
    sources = [Source("pile.csv", ReadOptions(block_size=400), columns=ALL)]
    read, read_piece = [], driver.read_piece

    def interrupted_once(piece, *arguments):
        read.append(piece)
        if len(read) == 3:
            raise KeyboardInterrupt
        return read_piece(piece, *arguments)

    monkeypatch.setattr(driver, "read_piece", interrupted_once)
    with Workspace(None) as work:
        with pytest.raises(KeyboardInterrupt):
            read_sources(sources, work)
        assert rows_of(read_columns(sources, read_sources(sources, work), work)) == ROWS
    assert len(read) == len(set(map(repr, read))) + 1


def test_a_named_column_is_null_in_a_file_that_lacks_it(opens):
    Path("more.csv").write_text("text\none\ntwo\n")
    sources = [Source("*.csv", ReadOptions(), columns=["day"])]
    with Workspace(None) as work:
        rows = rows_of(read_columns(sources, read_sources(sources, work), work, ["day"]))
    assert [row["day"] for row in rows] == [None, None, *(row["day"] for row in ROWS)]
