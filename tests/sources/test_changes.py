"""A source that changes during a run, and what stands between a web source and its reader."""

import gzip
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import fsspec
import pytest

from scalecat import ScalecatError
from scalecat.cli import main
from scalecat.sources.ingest import Source, driver
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.records import Reading, ReadOptions
from tests.sources.test_urls import web  # noqa: F401

OLD = b"text\n" + b"".join(b"old row %03d\n" % i for i in range(200))
NEW = OLD.replace(b"old", b"new")
CHANGED = "changed while it was being read"


def texts(source, pieces=None):
    tables = (
        table for piece in pieces or source.pieces() for table in read_piece(piece, Reading(source.options, True))
    )
    return [text for table in tables for text in table["text"].to_pylist()]


def renamed(path):
    Path("next").write_bytes(NEW)
    os.replace("next", path)


def with_its_old_time(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the file system's clock moves in steps
        path.write_bytes(NEW)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "renamed": renamed,
    "rewritten": with_its_old_time,
    "appended": lambda path: path.write_bytes(OLD + b"more\n"),
    "truncated": lambda path: path.write_bytes(OLD[:100]),
    "damaged": lambda path: path.write_bytes(b'"' * 2000),
    "deleted": Path.unlink,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["in/a.csv", "in", "in/*.csv"])
def test_a_change_stops_planning_and_reading(folder, name, change):
    path = Path("in/a.csv")
    path.parent.mkdir()
    path.write_bytes(OLD)
    os.utime(path, (0, 0))
    source = Source(name, ReadOptions(block_size=1000))
    first, *others = source.pieces()
    assert texts(source, [first])[0] == "old row 000"
    CHANGES[change](path)
    for pieces in (others, None):
        with pytest.raises(ScalecatError, match=f"a.csv {CHANGED}"):
            texts(source, pieces)


def test_a_change_in_another_store(folder):
    fs, path = fsspec.filesystem("memory"), f"/{folder.name}/a.csv"
    fs.pipe(path, OLD)
    source = Source(f"memory:///{folder.name}", ReadOptions())
    assert len(texts(source)) == 200
    fs.pipe(path, NEW)
    with pytest.raises(ScalecatError, match=CHANGED):
        texts(source)
    fs.rm(path)


def test_predict_writes_nothing_and_the_next_run_reads_the_new_file(files, monkeypatch, capsys):
    Path("a.csv").write_bytes(OLD)
    os.utime("a.csv", (0, 0))
    read = []

    def changing(piece, *arguments):
        read.append(piece)
        if len(read) == 2:
            renamed("a.csv")
        return read_piece(piece, *arguments)

    monkeypatch.setattr(driver, "read_piece", changing)
    command = ["predict", "model", "a.csv", "-o", "out.csv", "--block-size", "1kB", "--keep-columns"]
    assert main(command) == 2
    assert CHANGED in capsys.readouterr().err and not Path("out.csv").exists()
    assert main(command) == 0
    assert Path("out.csv").read_text().count("new row") == 200


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("header", ["ETag", "Last-Modified"])
def test_a_change_on_a_web_server(web, header, ranges):  # noqa: F811
    Path("a.csv").write_bytes(OLD)
    web.ranges, web.headers = ranges, {header: "1"}
    source = Source(web.url("a.csv"), ReadOptions(block_size=1000))
    pieces = source.pieces()
    Path("a.csv").write_bytes(NEW)
    web.headers = {header: "2"}
    with pytest.raises(ScalecatError, match=CHANGED):
        texts(source, pieces)


def test_a_file_without_a_version_is_one_download(web):  # noqa: F811
    Path("a.csv").write_bytes(OLD)
    web.headers = {}
    source = Source(web.url("a.csv"), ReadOptions(block_size=1000))
    assert (len(source.pieces()), len(texts(source))) == (1, 200)


@pytest.mark.parametrize("name, times", [("a.csv.gz", 1), ("a.csv.gz", 2), ("a.csv", 1)])
def test_content_encoding(web, name, times):  # noqa: F811
    Path(name).write_bytes(gzip.compress(OLD if times == 1 else gzip.compress(OLD)))
    web.headers = {"ETag": "1", "Content-Encoding": "gzip"}
    assert texts(Source(web.url(name), ReadOptions())) == OLD.decode().splitlines()[1:]


def test_the_proxy_is_used_unless_the_host_is_exempt(web, monkeypatch):  # noqa: F811
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if "a.csv" in self.path else 407)
            self.end_headers()
            self.wfile.write(NEW)

    Path("a.csv").write_bytes(OLD)
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        assert texts(Source(web.url("a.csv"), ReadOptions()))[0] == "old row 000"
        monkeypatch.setenv("no_proxy", "")
        assert texts(Source(web.url("a.csv"), ReadOptions()))[0] == "new row 000"
        with pytest.raises(ScalecatError, match="The proxy for"):
            Source(web.url("b.csv"), ReadOptions())
        proxy.shutdown()


class Bucket(BaseHTTPRequestHandler):
    """Just enough of S3 to list and read the one object `in/a.csv`, whose content is the server's `body`."""

    def do_GET(self):
        body, tag = self.server.body, f'"{hash(self.server.body)}"'
        status = 200
        if "list-type" in self.path:
            entry = f"<Contents><Key>in/a.csv</Key><ETag>{tag}</ETag><Size>{len(body)}</Size></Contents>"
            body = f"<ListBucketResult><KeyCount>1</KeyCount>{entry}</ListBucketResult>".encode()
        elif not self.path.endswith("/in/a.csv") or not body:
            status, body = 404, b"<Error><Code>NoSuchKey</Code></Error>"
        self.send_response(status)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


def test_a_change_in_a_bucket(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        options = {"anon": True, "endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name, changed in (("in", NEW), ("in/a.csv", NEW), ("in/a.csv", b"")):
            server.body = OLD
            source = Source(f"s3://bucket/{name}", ReadOptions())
            assert len(texts(source)) == 200
            server.body = changed
            with pytest.raises(ScalecatError, match=CHANGED):
                texts(source)
        server.shutdown()
