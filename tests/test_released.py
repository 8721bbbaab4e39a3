"""The two promises: a program written for a release keeps working, and what a release stored opens whole."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from benchmarks.label_client import Server
from scalecat import Categorizer
from scalecat.learn.sequel import constants
from tests import released_program
from tests.fixtures.corrected import expected_probabilities
from tests.fixtures.make import command
from tests.fixtures.make_sheets import SETTINGS
from tests.labelling import read_csv

FIXTURES = Path(__file__).with_name("fixtures")
INTERFACE = json.loads((FIXTURES / "interface-0.1.0.json").read_text())
RECORDED = {path.stem: json.loads(zipfile.Path(path, "expected.json").read_text()) for path in FIXTURES.glob("*.zip")}
# The first archive recorded only probabilities, which test_store.py compares.
ARCHIVES = sorted(archive for archive, recorded in RECORDED.items() if "models" in recorded)
MODELS = [(archive, name) for archive in ARCHIVES for name in RECORDED[archive]["models"]]

pytestmark = pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")


def losses(then, now, path=""):
    """What `then` had and `now` lacks or has changed. New keys are no loss, and neither is requiring less."""
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{path}/{key} is gone" for key in then if key not in now]
        return gone + [loss for key in then if key in now for loss in losses(then[key], now[key], f"{path}/{key}")]
    if then == now or (path.endswith("/required") and len(now) < len(then)):
        return []
    return [f"{path} was {then!r} and is {now!r}"]


@pytest.mark.parametrize("part", released_program.ALONE)
def test_the_released_program(part, folder):
    assert losses(INTERFACE[part.__name__], part()) == []


@pytest.mark.slow
@pytest.mark.parametrize("part", released_program.ON_A_CLUSTER)
def test_the_released_program_on_a_cluster(part, folder, cluster):
    assert losses(INTERFACE[part.__name__], part(cluster.scheduler_address)) == []


def unpack(archive, name):
    with zipfile.ZipFile(FIXTURES / f"{archive}.zip") as stores:
        stores.extractall("stores", [member for member in stores.namelist() if member.startswith(f"{name}/")])
    return f"stores/{name}"


def without_version(info):
    return {key: value for key, value in info.items() if key != "format_version"}


@pytest.mark.parametrize(("archive", "name"), MODELS)
def test_a_released_model_opens_whole(archive, name, folder):
    recorded, path = RECORDED[archive], unpack(archive, name)
    queries, then = recorded["queries"], recorded["models"][name]

    def check(model):
        np.testing.assert_allclose(
            model.predict_proba(queries), expected_probabilities(archive, name, recorded), atol=1e-4
        )
        assert model.classes_.tolist() == then["classes"]
        for estimator in (model, clone(model)):
            parameters = {key: repr(value) for key, value in estimator.get_params().items()}
            assert losses(then["parameters"], parameters) == []

    model = Categorizer.load(path)
    check(model)
    assert model.explain(queries) == then["explanations"]
    assert losses(without_version(then["info"]), command("info", path)) == []
    # The model remembers which texts it had labels for, and does not ask for them again.
    sheet = model.suggest([*then["labelled"], "goal bank compiler"], 5)
    assert sheet["text"].to_pylist() == ["goal bank compiler"]
    check(pickle.loads(pickle.dumps(model)))

    model.save("again")
    shutil.rmtree(path)
    check(Categorizer.load("again"))


@pytest.mark.parametrize("name", RECORDED["models-c9af7b4"]["models"])
def test_tuning_the_learner_changes_no_saved_model(name, folder, monkeypatch):
    recorded = RECORDED["models-c9af7b4"]
    for constant in filter(str.isupper, dir(constants)):
        monkeypatch.setattr(constants, constant, None)
    Categorizer.load(unpack("models-c9af7b4", name)).save("again")
    found = Categorizer.load("again").predict_proba(recorded["queries"])
    np.testing.assert_allclose(found, expected_probabilities("models-c9af7b4", name, recorded), atol=1e-4)


@pytest.mark.parametrize("archive", ARCHIVES)
def test_a_released_corpus_opens_whole(archive, folder):
    recorded, path = RECORDED[archive], unpack(archive, "corpus")
    assert losses(without_version(recorded["corpus"]), command("info", path)) == []
    command("export", path, "-o", "all.jsonl")
    records = map(json.loads, Path("all.jsonl").read_text("utf-8").splitlines())
    assert [[record["id"], record["text"], record["label"]] for record in records] == recorded["records"]

    _, texts, labels = zip(*recorded["records"])
    from_store, from_lists = Categorizer("linear").fit(path), Categorizer("linear").fit(list(texts), list(labels))
    np.testing.assert_allclose(from_store.predict_proba(path), from_lists.predict_proba(list(texts)), atol=1e-4)


def test_the_released_page_s_files_open_whole(folder):
    shutil.unpack_archive(FIXTURES / "page-c9af7b4.zip")
    then, sheets = RECORDED["page-c9af7b4"], ("labels.csv", "labels.replaced.csv", "labels.audit.csv")

    def answers(listed):
        return {document["id"]: (document["text"], document["labels"]) for document in listed["documents"]}

    def classes(state):
        return {row["name"]: row["labels"] for row in state["classes"]}

    def on_disk():
        return [{(row["id"], row["label"]) for row in read_csv(sheet) if row["label"]} for sheet in sheets]

    before = on_disk()
    with Server("pile.csv", "--labels", "labels.csv", "--classes", "classes.csv", *SETTINGS) as page:
        state = page.ready()
        assert state["file_error"] is None
        assert classes(state) == classes(then["state"])
        assert classes(state).keys() == {"billing", "shipping", "login", "returns"}
        assert answers(page.get("labels", n=500)) == answers(then["labels"])
        page.post("audit")
        audit = page.until(lambda audit: audit["status"] == "ready" or audit["error"], "audit", 120)
        assert (audit["error"], audit["answered"]) == (None, 30)
        assert audit["documents"][0]["id"] == then["audit"]["documents"][0]["id"]
        # The way to estimate may improve, so a count need only stay well within its recorded interval.
        counts = {row["label"]: row for row in audit["counts"]}
        for row in then["audit"]["counts"]:
            if row["count"]:
                assert abs(counts[row["label"]]["count"] - row["count"]) <= (row["high"] - row["low"]) / 4
    assert on_disk() == before


def test_a_released_history_can_still_be_taken_back(folder):
    shutil.unpack_archive(FIXTURES / "page-history-1.zip")
    then = RECORDED["page-history-1"]
    with Server("pile.csv", "--labels", "labels.csv", "--classes", "classes.csv", *SETTINGS) as page:
        state = page.ready()
        assert [row["name"] for row in state["classes"]] == ["billing", "delivery"]
        assert (state["seen"], state["skipped"]) == (then["state"]["seen"], 1)
        page.post("undo", undoes=state["undoable"][-1]["id"])
    before = {own["id"]: own["labels"][0] for own in then["labels before the merge"]["documents"]}
    assert {row["id"]: row["label"] for row in read_csv("labels.csv")} == before
