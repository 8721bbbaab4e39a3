"""A pass that ends early leaves no task behind to write into a folder that is being removed."""

import errno
import time
from pathlib import Path

import dask
import numpy as np
import pytest

from scalecat import ScalecatError
from scalecat.errors import ScalecatWarning
from scalecat.runtime import passes, workspace
from scalecat.runtime.blocks import as_blocks

BLOCKS = as_blocks(np.arange(40), (1,) * 40)
SLOW_SECONDS = 0.3


@pytest.fixture(params=["threads", "cluster"])
def two_workers(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
    with dask.config.set(num_workers=2):
        yield


def marked(folder, kind):
    return {path.stem for path in folder.glob(f"*.{kind}")}


def write_slowly(block, folder):
    (folder / f"{block[0]}.begun").touch()
    time.sleep(SLOW_SECONDS)
    (folder / f"{block[0]}.ended").touch()


def fail_once_beside_a_slow_block(block, folder, error):
    try:
        (folder / "first").touch(exist_ok=False)
    except FileExistsError:
        return write_slowly(block, folder)
    deadline = time.monotonic() + 60
    while not marked(folder, "begun") and time.monotonic() < deadline:
        time.sleep(0.01)
    raise error


def assert_nothing_runs(folder):
    ended = marked(folder, "ended")
    time.sleep(2 * SLOW_SECONDS)
    assert ended and marked(folder, "begun") == ended


def test_no_task_runs_on_after_another_has_failed(two_workers, tmp_path):
    with pytest.raises(ScalecatError, match="a bad record"):
        list(
            passes.map_blocks("write", fail_once_beside_a_slow_block, [BLOCKS], tmp_path, ScalecatError("a bad record"))
        )
    assert_nothing_runs(tmp_path)
    assert passes.reduce_blocks("list", list, [BLOCKS]) == list(range(40))


def test_no_task_runs_on_after_an_interrupt(tmp_path):
    with dask.config.set(num_workers=2), pytest.raises(KeyboardInterrupt):
        list(passes.map_blocks("write", fail_once_beside_a_slow_block, [BLOCKS], tmp_path, KeyboardInterrupt()))
    assert_nothing_runs(tmp_path)


def test_no_task_runs_on_after_the_caller_has_stopped(two_workers, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "SPANS_PER_BATCH", 2)
    for _ in passes.map_blocks("write", write_slowly, [BLOCKS], tmp_path):
        break
    assert_nothing_runs(tmp_path)
    assert marked(tmp_path, "ended") <= {"0", "1", "2", "3", "4", "5"}


def test_a_failure_to_tidy_up_does_not_hide_the_error_of_the_run(tmp_path, monkeypatch):
    def not_empty(url):
        raise OSError(errno.ENOTEMPTY, "Directory not empty")

    monkeypatch.setattr("scalecat.store.files.remove", not_empty)
    with (
        pytest.warns(ScalecatWarning, match="run.work could not be removed"),
        pytest.raises(ScalecatError, match="a bad record"),
        workspace.Workspace(tmp_path, "run") as work,
    ):
        Path(work.folder("stage", "key")).mkdir()
        raise ScalecatError("a bad record")
