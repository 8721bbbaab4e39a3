import pytest

from tests.web.served import TEXTS, start, write


@pytest.fixture
def pile(folder):
    write("pile.csv", [("id", "text"), *TEXTS.items()])


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write(folder / "pile.csv", [("id", "text"), *TEXTS.items()])
    with start(cwd=folder) as server:
        yield server, folder
    assert server.process.returncode == 0 and "Traceback" not in server.errors()


@pytest.fixture
def server(running, monkeypatch):
    """One process for many tests, each of which begins without labels."""
    server, folder = running
    monkeypatch.chdir(folder)
    if server.get("state")["labelled"] or server.get("state")["file_error"]:
        write("labels.csv", [("id", "text", "label")])
    server.until(lambda state: state["labelled"] == 0, seconds=10)
    return server
