"""Unusual file names, and our own outputs among the inputs."""

import ntpath
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
from distributed import LocalCluster
from fsspec.implementations.local import LocalFileSystem

from scalecat import ScalecatError, ScalecatWarning
from scalecat.cli import main
from scalecat.features.fitting import open_cache
from scalecat.labels.reading import store_corpus
from scalecat.outputs.tables import table_kind
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import Source, listing
from scalecat.sources.records import ReadOptions
from scalecat.sources.spreadsheet import AUDIT_SHEET, SHEET
from scalecat.store.corpus import open_corpus
from scalecat.store.overwriting import FileKind, write_file
from tests.sources.test_formats import packed, saved
from tests.synthetic import read

LATIN = os.fsdecode(b"caf\xe9")
TABLE = "id,text,label\n1,one,a\n"
LOOPBACK = "127.0.0.1:0"


@pytest.mark.parametrize("name", ["std::map.csv", "zip::a.csv", "a::b/c.csv", f"{LATIN}.csv", f"{LATIN}/a.csv"])
def test_a_table_of_any_name(folder, name):
    assert read(saved(name, TABLE)) == read(name, block_size=10) == [("1", "one", "a")]


@pytest.mark.parametrize("name", ["a::b", LATIN])
def test_a_corpus_of_any_name(folder, name):
    store_corpus([Source(saved("a.csv", TABLE), ReadOptions())], name)
    assert open_corpus(name)[0].read()["text"].to_pylist() == ["one"]


def test_urls_and_chains(folder):
    fsspec.filesystem("memory").pipe("/names/a::b.csv", TABLE.encode())
    saved("a.zip", packed("zip", {"a.csv": TABLE}))
    assert read("memory://names") == read("memory://names/a::b.csv") == [("1", "one", "a")]
    assert listing.list_files("zip://a.csv::a.zip", None)[0][0].size == len(TABLE)


@pytest.mark.parametrize("source", ["in", "in.tar"])
def test_names_that_are_not_utf_8_stay_apart(folder, source):
    for name in (LATIN, os.fsdecode(b"caf\xe8"), "x::y"):
        saved(f"in/{name}/1.txt", ascii(name))
    shutil.make_archive("in", "tar", "in")
    assert sorted(label for *_, label in read(source)) == [r"caf\xe8", r"caf\xe9", "x::y"]
    with pytest.raises(ScalecatError, match=r"caf\\xe9.jsonl, line 1"):
        read(saved(f"{LATIN}.jsonl", "{broken\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_without_the_flag(folder, encoding):
    name = "café".encode(encoding)
    data = packed("zip", {"Q" * len(name) + "/1.txt": "one", "thé/2.txt": "two"}).replace(b"Q" * len(name), name)
    assert [label for *_, label in read(saved("a.zip", data))] == ["café", "thé"]


def test_windows_paths(monkeypatch):
    def walk(top, **how):
        yield top, ["pos", "neg"], []
        yield from ((ntpath.join(top, name), [], ["1.txt"]) for name in ("pos", "neg"))

    fs = LocalFileSystem(skip_instance_cache=True)
    fs.isdir = lambda path: True
    status = SimpleNamespace(st_size=1, st_mtime_ns=0, st_ctime_ns=0)
    monkeypatch.setattr(listing, "os", SimpleNamespace(path=ntpath, walk=walk, stat=lambda path: status))
    monkeypatch.setattr(listing, "locate", lambda source: (fs, "C:/data"))
    files, _ = listing.list_files(r"C:\data", None)
    assert [(file.name, file.label) for file in files] == [("neg/1.txt", "neg"), ("pos/1.txt", "pos")]


def output(name, kind, content):
    with write_file(name, kind) as file:
        file.write(content.encode())


@pytest.mark.parametrize("source", ["src", "src/*", "src/**/*.*", "src.zip", "src.tar"])
def test_our_outputs_are_passed_over_but_not_a_filled_sheet(folder, source):
    saved("src/a.csv", TABLE)
    store_corpus([Source("src", ReadOptions())], "src/deep/corpus")
    open_cache("src/cache")
    with Workspace("src", "run", keep=True):
        output("src/report.html", FileKind("report"), "<p>report</p>")
    output("src/predicted.csv", table_kind(["id", "label"]), "id,label\n1,b\n")
    sheet = ",".join(SHEET) + "\n2,two,{},a,0.5\n"
    for name in ("empty", "filled"):
        output(f"src/{name}.csv", table_kind(SHEET), sheet.format(""))
    saved("src/filled.csv", sheet.format("b"))
    for kind in ("zip", "tar"):
        shutil.make_archive("src", kind, "src")
    assert sorted(read(source)) == [("1", "one", "a"), ("2", "two", "b")]


def test_exports_are_read_where_there_is_nothing_else(folder):
    output("src/all.csv", table_kind(AUDIT_SHEET), TABLE)
    assert read("src") == [("1", "one", "a")]
    saved("src/more.csv", "id,text\n2,two\n")
    with pytest.warns(ScalecatWarning, match="1 exports"):
        assert read("src") == [("2", "two", None)]


def test_training_twice_into_the_source(folder):
    for i in range(6):
        saved(f"src/fruit/{i}.txt", f"apple pear plum number{i}")
        saved(f"src/{LATIN}/{i}.txt", f"coffee milk sugar number{i}")
    before = Source("src", ReadOptions()).key
    command = ["train", "src", "-o", "src/model", "--embeddings", "none", "--scheduler"]
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=LOOPBACK
    ) as cluster:
        assert [main([*command, cluster.scheduler_address]) for _ in range(2)] == [0, 0]
    assert Path("src/model/zarr.json").exists() and Source("src", ReadOptions()).key == before
