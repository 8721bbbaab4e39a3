"""The labelling page in Chromium, against the real command, on synthetic tickets."""

import pytest
from playwright.sync_api import expect

from tests.browser import WIDE
from tests.labelling import Person, Server

expect.set_options(timeout=20_000)


@pytest.fixture
def serve(chromium, tmp_path):
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path, *flags, **options))
        return servers[-1]

    yield start
    for page in [page for context in chromium.contexts for page in context.pages]:
        page.close()  # or it would log that the server is gone
    for server in servers:
        server.kill()


@pytest.fixture(scope="module")
def running(chromium, tmp_path_factory):
    """One server for the tests that can start from any labels."""
    server = Server(tmp_path_factory.mktemp("tickets"), labelled=12)
    yield server
    server.kill()


@pytest.fixture
def person(tab, running):
    return Person(tab, running).open("label")


@pytest.fixture
def window(chromium):
    """For several tabs, and for requests that fail, which Chromium logs as errors."""
    context, errors = chromium.new_context(viewport={"width": WIDE, "height": 900}), []
    context.on("weberror", lambda error: errors.append(str(error.error)))
    yield context
    context.close()
    assert errors == []
