"""Sources, corpora, the work folder and models on a real S3 server, which the test starts on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pytest
import s3fs

from scalecat.store import files as store_files

STALL_SECONDS = 180
ROOT = Path(__file__).parents[2]
TOOLS = f"{ROOT / '.cache' / 'tools' / 'bin'}{os.pathsep}{os.environ['PATH']}"
needs_weed = pytest.mark.skipif(not shutil.which("weed", path=TOOLS), reason="needs SeaweedFS's `weed` (see .ci/run)")


@pytest.fixture
def s3(tmp_path_factory):
    """The file system, and the environment in which a command reaches it."""
    with ExitStack() as held:
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}
    data, secret, endpoint = tmp_path_factory.mktemp("s3"), secrets.token_hex(), f"http://127.0.0.1:{ports['s3.port']}"
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
        **{"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": secret, "AWS_ENDPOINT_URL": endpoint},
        **{"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"},
    }
    flags = ["-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=40"]
    flags += ["-s3", "-s3.port.iceberg=0", f"-dir={data}", *(f"-{name}={port}" for name, port in ports.items())]
    with open(data / "log", "w") as log:
        server = subprocess.Popen([shutil.which("weed", path=TOOLS), "server", *flags], env=environment, stderr=log)
    try:
        for _ in range(300):
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                break
            time.sleep(0.2)
        fs = s3fs.S3FileSystem(key="test", secret=secret, endpoint_url=endpoint, use_listings_cache=False)
        fs.mkdir("bucket")
        yield fs, environment
    finally:
        server.kill()
        server.wait()


def run_or_show_stall(words, environment):
    """Errors go to a file, since reading a pipe would also wait for every process that inherited it."""
    command = [sys.executable, "-X", "faulthandler", "-m", "scalecat", *words.split()]
    with open("errors.txt", "w") as errors, subprocess.Popen(command, env=environment, stderr=errors) as process:
        try:
            process.wait(STALL_SECONDS)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGABRT)  # which prints where each thread is waiting
    return subprocess.CompletedProcess(command, process.returncode, stderr=Path("errors.txt").read_text())


@pytest.mark.slow
@needs_weed
def test_everything_on_s3(s3, files, monkeypatch):
    fs, environment = s3
    run = partial(run_or_show_stall, environment=environment)
    fs.put("train.jsonl", "bucket/in/train.jsonl")
    for words in (
        "ingest s3://bucket/in/*.jsonl -o s3://bucket/corpus.zarr --block-size 50kB",
        "train s3://bucket/corpus.zarr -o s3://bucket/model --method knn --neighbors 3 --work-dir s3://bucket/work",
        "predict s3://bucket/model s3://bucket/in -o s3://bucket/out.csv",
        "train train.jsonl -o local --method knn --neighbors 3 --block-size 50kB",
        "predict local train.jsonl -o out.csv",
    ):
        assert (done := run(words)).returncode == 0, done.stderr
    assert fs.cat("bucket/out.csv") == Path("out.csv").read_bytes()
    assert {path.split("/")[1] for path in fs.find("bucket")} == {
        "in",
        "corpus.zarr",
        "model",
        "out.csv",
        ".out.csv.scalecat",
    }

    fs.pipe({"bucket/folder/gone/0/chunk": b"1", "bucket/folder/kept/0/chunk": b"1", "bucket/folder/file": b"1"})
    with monkeypatch.context() as patch:
        patch.setattr(store_files, "locate", lambda url: (fs, url.removeprefix("s3://")))
        store_files.remove("s3://bucket/folder/gone")
        assert store_files.children("s3://bucket/folder") == ["file", "kept"]

    fs.pipe("bucket/.model.claim", f'{{"host": "another", "pid": 1, "time": {time.time()}}}'.encode())
    assert "Another run is writing" in run("train s3://bucket/corpus.zarr -o s3://bucket/model").stderr
