"""`predict` straight from its source, into a folder of parts, and on a few texts from Python."""

import gc
import gzip
import json
import pickle
import weakref
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import s3fs

from scalecat import Categorizer
from scalecat.cli import main
from scalecat.outputs import parts, scoring
from scalecat.sources.ingest import driver
from scalecat.text.counts import Lookup
from tests.store.test_s3 import needs_weed, s3  # noqa: F401

SMALL = ("--block-size", "20kB")


@pytest.fixture
def run(files, topics, capsys):
    """`predict` on threads, so that a test can see into the tasks. Every third record of pile.jsonl has an id."""
    records = [{"text": text, **({} if i % 3 else {"id": f"r{i}"})} for i, text in enumerate(topics.test_texts)]
    Path("pile.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))

    def predict(*words):
        return main(["predict", "model", *words, *SMALL]), *capsys.readouterr()

    return predict


def interrupt(*arguments, **keywords):
    raise KeyboardInterrupt


def fails_after(count, function):
    calls = iter(range(count))
    return lambda *arguments: interrupt() if next(calls, None) is None else function(*arguments)


@pytest.mark.parametrize("flags", [(), ("--top-k", "2", "--skip-bad"), ("--only", "0", "--skip-bad")])
def test_direct_reading_equals_the_stored_corpus_and_stores_no_text(run, model, monkeypatch, flags):
    flags = [str(model.classes_[0]) if flag == "0" else flag for flag in flags]
    with open("pile.jsonl", "a") as file:
        file.write('{broken\n{"text": "last"}\n')
    stored = run("pile.jsonl", "test.jsonl", "-o", "-", "--cache", "cache", *flags)
    monkeypatch.setattr(driver, "write_corpus_block", interrupt)
    assert run("pile.jsonl", "test.jsonl", "-o", "-", *flags) == stored
    assert stored[0] == (0 if flags else 2) and "pile.jsonl, line" in stored[2]
    assert ("pile.jsonl:" in stored[1]) == bool(flags)


def test_a_long_piece_is_stored_for_all_workers_to_score(run, monkeypatch):
    Path("long.jsonl.gz").write_bytes(gzip.compress(Path("pile.jsonl").read_bytes()))
    expected = run("long.jsonl.gz", "pile.jsonl", "-o", "-", "--cache", "cache")
    written, write = [], driver.write_corpus_block
    monkeypatch.setattr(driver, "write_corpus_block", lambda *block: written.append(block[1]) or write(*block))
    assert run("long.jsonl.gz", "pile.jsonl", "-o", "-") == expected
    assert len(written) > 2 and sum(map(len, written)) == len(Path("pile.jsonl").read_text().splitlines())


def test_a_rerun_keeps_the_scores_of_the_same_model_only(run, topics, monkeypatch):
    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr(scoring, "_read_rows", interrupt)
            assert run("pile.jsonl", "-o", "out.csv")[0] == 130

    interrupted()
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "write_arrow", interrupt)
        assert run("pile.jsonl", "-o", "out.csv")[0] == 0
    interrupted()
    other = Categorizer(method="linear").fit(topics.texts, [label and f"new {label}" for label in topics.draw(12, 0)])
    other.save("model")
    assert run("pile.jsonl", "-o", "out.csv")[0] == 0
    assert pd.read_csv("out.csv")["label"].tolist() == other.predict(topics.test_texts).tolist()


@pytest.mark.parametrize("flags", [("--top-k", "2"), ("--keep-columns",), ("--only",), ("--multi-label",)])
def test_parts_hold_the_table_in_input_order(run, cli, topics, model, flags):
    if flags == ("--only",):
        flags = ("--only", model.classes_[0])
    if flags == ("--multi-label",):
        labels = [label and [label] for label in topics.draw(12, 0)]
        Categorizer(dims=5, multi_label=True, embeddings="none").fit(topics.texts, labels).save("model")
    assert run("pile.jsonl", "-o", "one.parquet", *flags)[0] == 0
    expected = pd.read_parquet("one.parquet")
    result = cli("predict", "model", "pile.jsonl", "-o", "out/", "--json", *SMALL, *flags).json()
    assert result["documents"] == len(expected) > 0
    assert Path("out/_SUCCESS").exists() and len(list(Path("out").glob("part-*"))) > 2
    pd.testing.assert_frame_equal(pd.read_parquet("out"), expected)
    ids = "scalecat_id" if flags == ("--keep-columns",) else "id"
    assert dd.read_parquet("out")[ids].compute().tolist() == expected[ids].tolist()


def test_an_interrupted_folder_is_not_marked_and_leaves_no_stale_part(run, topics, monkeypatch):
    assert run("pile.jsonl", "test.jsonl", "-o", "out/")[0] == 0
    Path("bad.jsonl").write_text('{"text": "one"}\n{broken\n')
    assert run("bad.jsonl", "-o", "out/")[0] == 2
    assert Path("out/_SUCCESS").exists() and len(pd.read_parquet("out")) == 2 * len(topics.test_texts)
    with monkeypatch.context() as patch, dask.config.set(scheduler="sync"):
        patch.setattr(parts.PartFolder, "write", fails_after(2, parts.PartFolder.write))
        assert run("pile.jsonl", "-o", "out/", "--top-k", "2")[0] == 130
    assert not Path("out/_SUCCESS").exists() and len(list(Path("out").glob("part-*"))) == 2
    Path("one.jsonl").write_text('{"text": "one"}\n')
    assert run("one.jsonl", "-o", "out/")[0] == 0
    assert Path("out/_SUCCESS").exists() and pd.read_parquet("out")["id"].tolist() == ["one.jsonl:1"]


@pytest.mark.parametrize("name", ["part-00000.parquet", "part.7.parquet", "notes.txt"])
def test_a_persons_file_in_the_folder_needs_force(run, name):
    assert run("pile.jsonl", "-o", "out/")[0] == 0
    Path("out", name).write_text("mine")
    status, _, error = run("pile.jsonl", "-o", "out/")
    assert status == 2 and name in error and "--force" in error
    assert Path("out", name).read_text() == "mine" and Path("out/_SUCCESS").exists()
    status, _, warning = run("pile.jsonl", "-o", "out/", "--force")
    kept = [path.name for path in Path("out").iterdir() if path.read_bytes() == b"mine"]
    assert status == 0 and kept == (["notes.txt"] if name == "notes.txt" else [])
    assert ("left in place" in warning) == bool(kept)


def test_the_folder_is_neither_an_input_nor_a_file(run, topics):
    assert "also an input" in run("pile.jsonl", "-o", "./", "--force")[2]
    assert "is a file" in run("pile.jsonl", "-o", "train.jsonl/", "--force")[2]
    Path("docs").mkdir()
    Path("pile.jsonl").rename("docs/pile.jsonl")
    for _ in range(2):  # the second run finds the parts of the first inside its source
        assert run("docs", "-o", "docs/out/")[0] == 0
        assert len(pd.read_parquet("docs/out")) == len(topics.test_texts)


@pytest.mark.slow
@needs_weed
def test_parts_on_s3(s3, run, monkeypatch, request):  # noqa: F811
    fs, environment = s3
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    request.addfinalizer(s3fs.S3FileSystem.clear_instance_cache)
    assert run("pile.jsonl", "-o", "one.parquet")[0] == 0
    for sources in (["pile.jsonl", "test.jsonl"], ["pile.jsonl"]):
        assert run(*sources, "-o", "s3://bucket/out/")[0::2] == (0, "")
    assert fs.exists("bucket/out/_SUCCESS")
    pd.testing.assert_frame_equal(pd.read_parquet("bucket/out", filesystem=fs), pd.read_parquet("one.parquet"))
    fs.pipe("bucket/out/part-00001.parquet", b"mine")
    assert "has been changed" in run("pile.jsonl", "-o", "s3://bucket/out/")[2]
    assert run("pile.jsonl", "-o", "s3://bucket/out/", "--force")[0] == 0


def test_lookup_agrees_with_a_dict():
    hashes = np.random.default_rng(0).integers(0, 2**64, 3000, np.uint64)
    hashes[::7] |= np.uint64(2**20 - 1)  # these collide in the last slot, and wrap around
    for size in (0, 1, 1024):
        columns = {value: column for column, value in enumerate(hashes[:size].tolist())}
        assert Lookup(hashes[:size]).columns_of(hashes).tolist() == [columns.get(h, -1) for h in hashes.tolist()]


def test_a_few_texts_need_no_graph_and_nothing_is_rebuilt(model, topics, monkeypatch):
    texts = [*topics.test_texts[:5], ""]
    lazy = da.from_array(np.array(texts, object), chunks=-1)
    probabilities, labels = model.predict_proba(lazy).compute(), model.predict(lazy).compute()
    monkeypatch.setattr("scalecat.runtime.passes.execute", None)
    monkeypatch.setattr("scalecat.api.predicting.viewer_of", None)
    np.testing.assert_array_equal(model.predict_proba(texts), probabilities, strict=True)
    np.testing.assert_array_equal(model.predict(texts), labels, strict=True)
    assert model.predict([]).shape == (0,)


def test_nothing_prepared_is_stored_or_outlives_a_fit(topics):
    texts = topics.test_texts[:5]
    model = Categorizer(method="linear").fit(topics.texts, topics.draw(12, 0))
    size, before = len(pickle.dumps(model)), model.predict_proba(texts)
    assert len(pickle.dumps(model)) == size
    for refit in (
        lambda: model.fit(topics.texts, topics.draw(12, 1)),
        lambda: model.learner_.fit(model.tfidf_.transform(topics.texts), topics.draw(12, 2)),
    ):
        refit()
        after = model.predict_proba(texts)
        np.testing.assert_array_equal(after, pickle.loads(pickle.dumps(model)).predict_proba(texts))
        assert not np.array_equal(after, before)
        before = after
    learner, model = weakref.ref(model.learner_), None
    gc.collect()
    assert learner() is None
