"""Views are made without labels, and a cache keeps them."""

import errno
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from dask_ml.cluster import KMeans
from dask_ml.preprocessing import StandardScaler
from dask_ml.wrappers import Incremental
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import adjusted_rand_score

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer, ScalecatError, Workspace
from scalecat.features import fitting
from scalecat.features.texts import fingerprint, first_copies
from scalecat.labels.reading import read_for_training
from scalecat.runtime.blocks import as_blocks
from scalecat.runtime.passes import gather
from scalecat.runtime.progress import watching
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions
from scalecat.store.files import children
from tests.synthetic import in_blocks

MAKING = {"count terms", "tf-idf", "PCA", "project"}
TWO_BLOCKS = 80_000  # bytes, for train.jsonl. Storing blocks is what takes the time here


@contextmanager
def stages_run():
    seen = set()
    with watching(lambda event: seen.add(event.get("stage"))):
        yield seen


def train(*paths, **settings):
    with Workspace() as work, stages_run() as stages:
        corpus = read_for_training([Source(path, ReadOptions(block_size=TWO_BLOCKS)) for path in paths], work)
        return Categorizer(**{"dims": 10, "embeddings": "none", **settings}).fit(corpus), stages


def assert_same(one, other, topics, tolerance=0):
    np.testing.assert_allclose(*(m.predict_proba(topics.test_texts) for m in (one, other)), atol=tolerance, rtol=0)


@pytest.mark.parametrize("rows", [7, 60, 500])
def test_first_copies_are_those_that_numpy_finds(rows):
    hashes = np.random.default_rng(0).integers(0, 200, 500).astype(np.uint64) * np.uint64(2**56 + 1)
    blocks = as_blocks(in_blocks(hashes, rows))
    kept = gather("test", first_copies(blocks).of(blocks))
    np.testing.assert_array_equal(kept, hashes[np.sort(np.unique(hashes, return_index=True)[1])])
    assert fingerprint(blocks) == fingerprint(as_blocks(hashes))
    assert fingerprint(blocks) != fingerprint(as_blocks(hashes[::-1].copy()))


def test_repeats_in_the_pool_count_once(topics, model, tmp_path):
    texts = np.concatenate([topics.texts, np.repeat(topics.texts[20:22], 400)])
    repeated = Categorizer(dims=10, embeddings="none").fit(texts, [*topics.draw(12, seed=0), *[None] * 800])
    assert (repeated.summary_["documents"], repeated.summary_["repeats"]) == (1400, 800)
    repeated.save(tmp_path / "model")
    assert_same(Categorizer.load(tmp_path / "model"), model, topics, 1e-4)


def test_labels_added_to_the_same_file_reuse_the_cache(files, topics):
    assert train("train.jsonl", cache="cache")[1] >= MAKING
    write_jsonl(Path("train.jsonl"), topics.texts, topics.draw(90, seed=0))
    cached, stages = train("train.jsonl", cache="cache")
    assert not stages & MAKING and cached.summary_["labelled"] == 90
    assert_same(cached, train("train.jsonl")[0], topics, 0.01)  # the labels moved the cuts between blocks


@pytest.mark.parametrize("order", [1, -1])
def test_a_returned_sheet_reuses_the_cache(files, topics, order):
    train("train.jsonl", cache="cache")
    write_jsonl(Path("sheet.jsonl"), topics.texts[:20], topics.labels[:20])
    paths = ["train.jsonl", "sheet.jsonl"][::order]
    cached, stages = train(*paths, cache="cache")
    assert not stages & MAKING and cached.summary_["labelled"] >= 20
    assert_same(cached, train(*paths)[0], topics)


def test_a_few_new_documents_beside_a_large_pile_reuse_the_cache(files, topics, monkeypatch):
    monkeypatch.setattr(fitting, "LARGE_CORPUS", 500)
    train("train.jsonl", cache="cache")
    write_jsonl(Path("new.jsonl"), topics.test_texts[:4], ["new"] * 4)
    cached, stages = train("new.jsonl", "train.jsonl", cache="cache")
    assert "PCA" not in stages and cached.summary_["classes"]["new"] == 4
    assert_same(cached, train("new.jsonl", "train.jsonl")[0], topics)
    assert cached.predict_proba(topics.test_texts[:4])[:, -1].mean() > cached.predict_proba(topics.texts)[:, -1].mean()


@pytest.mark.slow
@pytest.mark.parametrize("change", ["text", "dims", "seed", "stop words", "lost view"])
def test_a_stale_cache_is_not_used(files, topics, change):
    Path("stop.txt").write_text("w1")
    settings = {"stop_words": "stop.txt"}
    train("train.jsonl", cache="cache", **settings)
    if change == "text":
        Path("train.jsonl").write_text(Path("train.jsonl").read_text().replace("w2 ", "w3 ", 1))
    elif change == "stop words":
        Path("stop.txt").write_text("w2")
    elif change == "lost view":
        shutil.rmtree(next(Path("cache").glob("reduced-*")))
    else:
        settings[change] = 7
    cached, stages = train("train.jsonl", cache="cache", **settings)
    assert "PCA" in stages
    assert_same(cached, train("train.jsonl", **settings)[0], topics)


def test_predicting_uses_the_views_of_its_own_model(files, topics):
    for dims in (10, 4):
        Categorizer(dims=dims, cache="cache", embeddings="none").fit("train.jsonl").save("model")
        loaded = Categorizer.load("model")
        expected = loaded.predict_proba("train.jsonl")
        with stages_run() as stages:
            np.testing.assert_allclose(loaded.set_params(cache="cache").predict_proba("train.jsonl"), expected, 1e-5)
        assert not stages & MAKING


def test_a_folder_of_other_files_is_no_cache(files):
    with pytest.raises(ScalecatError, match="not a scalecat cache"):
        Categorizer(cache=".").fit("train.jsonl")


def test_the_views_go_into_dask_ml(files, topics):
    features = Categorizer(dims=2, cache="cache", reading={"block_size": 40_000}).features("train.jsonl")
    Path("train.jsonl").unlink()
    assert features.reduced.numblocks[0] > 2 and features.reduced.chunks[0] == features.ids.chunks[0]
    assert features.ids.compute().tolist() == [str(i) for i in range(600)]
    clusters = KMeans(3, random_state=0).fit(features.reduced).labels_.compute()
    assert adjusted_rand_score(topics.labels, clusters) > 0.9
    y = in_blocks(np.unique(topics.labels, return_inverse=True)[1], features.reduced.chunks[0])
    scaled = StandardScaler().fit_transform(features.reduced)  # one pass of SGD needs columns of unit variance
    learner = Incremental(SGDClassifier(random_state=0), random_state=0).fit(scaled, y, classes=[0, 1, 2])
    assert learner.score(scaled, y) > 0.9


def _with_other_last_digit(file):
    file.write_text(re.sub(r"\d(?=\D*$)", lambda digit: str(int(digit[0]) % 9 + 1), file.read_text()))


@pytest.mark.parametrize(
    "pattern, damage",
    [
        ("terms-*/1/data/c/0", Path.unlink),
        ("reduced-*/0/values/c/0/0", lambda file: file.write_bytes(bytes(file.stat().st_size))),
        ("*/0/zarr.json", Path.unlink),
        ("*/zarr.json", _with_other_last_digit),
        ("fitted-*/0/c/0", Path.unlink),
        ("**/zarr.json", lambda file: file.write_text("{")),
    ],
)
def test_a_damaged_entry_is_made_again(files, topics, pattern, damage):
    def spoil():
        assert [damage(file) for file in Path("cache").glob(pattern)]

    first = train("train.jsonl", cache="cache")[0].set_params(reading={"block_size": TWO_BLOCKS})
    expected = first.predict_proba("train.jsonl")
    spoil()
    assert_same(train("train.jsonl", cache="cache")[0], first, topics)
    spoil()
    np.testing.assert_allclose(first.predict_proba("train.jsonl"), expected, 1e-5)


def test_a_full_disk_is_blamed_on_the_cache(files, monkeypatch):
    def replace(draft, path, real=os.replace):
        if "/cache/terms-" in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(draft, path)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(ScalecatError, match="no space left for the cache .*/cache "):
        train("train.jsonl", cache="cache")


def test_two_first_users_share_a_cache(folder, monkeypatch):
    def children_after_the_other_run(url):
        monkeypatch.setattr("scalecat.store.files.children", children)
        fitting.open_cache(url)
        return children(url)

    monkeypatch.setattr("scalecat.store.files.children", children_after_the_other_run)
    assert fitting.open_cache("cache") == str(folder / "cache")
