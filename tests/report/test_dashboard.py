"""scalecat's page on the dashboard: the running stage, the last update, and how a run ended."""

import re
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

import pytest
from distributed import Client
from playwright.sync_api import expect

from scalecat.report import dashboard
from scalecat.report.dashboard import Publisher
from scalecat.runtime.progress import Progress, watching

# A real command, whose counting of terms waits for a line on standard input.
HELD = """
import sys
from scalecat.cli import entry_point
from scalecat.errors import ScalecatError
from scalecat.runtime.progress import Progress

def held(self, *arguments, start=Progress.__init__):
    start(self, *arguments)
    if self.stage == "count terms" and sys.stdin.readline() == "fail\\n":
        raise ScalecatError("It was told to fail.")

Progress.__init__ = held
sys.exit(entry_point())
"""


def latest_run(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
        return response.read().decode().split("<hr>")[0].split("<script>")[0]


def wait_for(address, pattern):
    for _ in range(200):
        if found := re.search(pattern, html := latest_run(address), re.DOTALL):
            return found
        time.sleep(0.05)
    raise AssertionError(f"{pattern} is not in {html}")


def test_a_stage_shows_as_soon_as_it_starts(client, monkeypatch):
    monkeypatch.setattr(dashboard, "EVERY_SECONDS", 3600)
    page = Publisher(client, "<train>")
    wait_for(page.address, "&lt;train&gt; is starting")
    with watching(page):
        Progress("read", 10).advance(10)
        Progress("count terms", 10)
    wait_for(page.address, "is running: count terms")
    page.send(status="finished")
    assert "&lt;train&gt; has finished" in latest_run(page.address)


def test_the_page_moves_on_while_no_event_comes(client):
    page = Publisher(client, "train")
    with watching(page):
        progress = Progress("count terms", 10)
        progress.advance(4)
        first = wait_for(page.address, r"Last update: ([^<]*\d\d:\d\d:\d\d[^<]*)<.*4 of 10")[1]
        wait_for(page.address, f"Last update: (?!{re.escape(first)})")
        progress.advance(6)
    wait_for(page.address, "the step after count terms")


def test_a_run_that_is_silent_or_gone(cluster, monkeypatch):
    monkeypatch.setattr(dashboard, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(dashboard, "EVERY_SECONDS", 3600)
    with Client(cluster) as client:
        page = Publisher(client, "gone")
        wait_for(page.address, "gone is starting.*Nothing has been heard")
    wait_for(page.address, "gone has died")


@contextmanager
def held_train(tab, *flags):
    words = ["train", "train.jsonl", "-o", "new", "--dims", "10", "--embeddings", "none", *flags]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", HELD, *words], text=True, **pipes) as run:
        try:
            tab.goto(re.fullmatch(r"Dashboard: (http://127.0.0.1:\d+/scalecat)\n", run.stderr.readline())[1])
            expect(tab.locator("section").first).to_contain_text("train is running: count terms", timeout=60_000)
            yield run
        finally:
            run.kill()


@pytest.mark.browser
@pytest.mark.parametrize(
    ("ending", "words"),
    [("go", "has finished"), ("fail", "has failed"), (signal.SIGTERM, "was interrupted"), (signal.SIGKILL, "has died")],
)
def test_a_tab_outlives_the_local_cluster(tab, files, ending, words):
    with held_train(tab, "--workers", "1") as run:
        if isinstance(ending, str):
            assert "Traceback" not in run.communicate(f"{ending}\n", timeout=120)[1]
        else:
            run.send_signal(ending)
        expect(tab.locator("#link")).to_contain_text("Reload", timeout=60_000)
        expect(tab.locator("p").first).to_contain_text(f"train {words}")
        expect(tab.locator("section")).to_contain_text("Last update: ")


@pytest.mark.browser
def test_a_tab_sees_that_a_client_of_a_shared_scheduler_was_killed(tab, files, cluster):
    with held_train(tab, "--scheduler", cluster.scheduler_address) as run:
        run.kill()
        expect(tab.locator("section").first).to_contain_text("train has died: it left the scheduler", timeout=30_000)
        expect(tab.locator("#link")).to_have_text("Dask's status page")
