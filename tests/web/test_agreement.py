"""The page and the commands say the same of classes, labels and audits. The texts are synthetic."""

import operator
from pathlib import Path

import pytest

from scalecat import Categorizer
from scalecat.cli import main
from tests.web.served import IDS, QUICK, TEXTS, TRUTH, classes, finish, read, saved, start, teach, write
from tests.web.test_live import run

KEYWORDS = [("label", "text"), *((f"class{code}", f"topic{code}x1 topic{code}x2") for code in range(3))]


def audit_of(server, more=False):
    server.post("audit", more=more)
    return server.until(lambda audit: audit["status"] != "running", "audit")


def answer_audit(server, count):
    ids = []
    while len(ids) < count:
        batch = [document["id"] for document in server.get("audit")["documents"][: count - len(ids)]]
        server.post("audit/label", answers=[{"id": id, "labels": [TRUTH[id]]} for id in batch])
        ids += batch
    return ids


def figures(rows):
    return sorted(map(operator.itemgetter("label", "count", "low", "high"), rows))


def counted_by(audit):
    return figures(run(audit["command"])["totals"])


def test_train_follows_what_the_page_did_to_the_table_of_classes(pile):
    write("names.csv", [*KEYWORDS, ("spare", "topic1x3"), ("gone", "topic2x3")])
    write("labels.csv", [("id", "text", "label"), (IDS[0], TEXTS[IDS[0]], "class0")])
    changes = '{"added": [], "renamed": {"class0": "zero", "spare": "class1"}, "deleted": ["gone"]}'
    Path("labels.classes.json").write_text(changes)
    assert main(["train", "pile.csv", "labels.csv", "--classes", "names.csv", "-o", "model", *QUICK]) == 0
    model = Categorizer.load("model")
    assert model.classes_.tolist() == ["class0", "class1", "class2", "zero"]  # A label has taken up the old name.
    assert model.descriptions_["zero"] == "topic0x1 topic0x2"


def test_a_wrong_column_to_count_by_ends_the_command(pile, capsys, monkeypatch):
    monkeypatch.setattr("scalecat.web.page.LiveModel", lambda sample: pytest.fail("The page has started."))
    assert main(["label", "pile.csv", "--labels", "labels.csv", "--by", "month", *QUICK]) == 2
    assert "month" in capsys.readouterr().err


def test_rows_that_were_deleted_outside_come_back_with_their_own_columns(server):
    rows = [("note", "id", "text", "label"), *((f"about {id}", id, TEXTS[id], "a") for id in IDS[:3])]
    for kept in rows, rows[:2]:
        write("labels.csv", kept)
        assert server.get("state")["labelled"] == len(kept) - 1
    server.post("undo", undoes=server.get("history")["changes"][0]["id"])
    assert [tuple(row.values()) for row in read()] == rows[1:]


def test_classes_survive_a_code_page_that_lacks_their_script(server):
    labels = dict(zip(IDS, ["배송", "환불", "why?"]))
    for id, name in labels.items():
        server.post("label", id=id, labels=[name])
    Path("labels.csv").write_bytes(Path("labels.csv").read_text("utf-8-sig").encode("cp1252", "replace"))
    assert classes(server).items() >= dict.fromkeys(labels.values(), 1).items()
    assert saved() == labels


def test_a_parent_has_a_row_and_takes_its_classes_along(server):
    for id, name in zip(IDS, ["road > taxi", "road > bus"]):
        server.post("label", id=id, labels=[name])
    assert [(row["name"], row["labels"]) for row in server.get("state")["parents"]] == [("road", 2)]
    server.post("classes", rename="road", to="street")
    assert list(saved().values()) == ["street > taxi", "street > bus"]


def test_taking_back_a_merge_names_the_documents_that_keep_a_later_label(server):
    for id, name in zip(IDS, ["left", "left", "right"]):
        server.post("label", id=id, labels=[name])
    server.post("classes", rename="left", to="right", merge=True, change="the merge")
    server.post("label", id=IDS[1], labels=["later"], expected=["right"])
    server.post("undo", undoes="the merge")
    assert IDS[1] in server.get("history")["changes"][0]["what"]
    assert IDS[1] in server.get("state")["notices"][-1]["text"]


def test_a_search_is_for_whole_words_and_says_why_it_is_not_by_meaning(server):
    assert [server.get("search", q=word)["total"] for word in ("postrophe", "APOSTROPHE", "배송")] == [0, 1, 1]
    state = server.until(lambda state: not state["encoding"])
    assert "--embeddings" in state["meaning_note"]


@pytest.mark.slow
def test_awkward_names_outlive_a_restart_and_a_class_without_keywords_stops_nothing(pile):
    write("names.csv", [*KEYWORDS, ("unheard", "")])
    with start("pile.csv", "--classes", "names.csv") as server:
        teach(server)
        state = server.settled()
        assert state["fit_error"] is None and server.get("queue")["documents"][0]["suggested"]
        server.post("classes", rename="class0", to="class2 | set")
        server.post("classes", rename="class1", to="(none)")
        before = classes(server)
    with start("pile.csv", "--classes", "names.csv") as server:
        assert classes(server) == before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_finish_follows_renamings_of_the_sources_labels_and_their_undoing(folder):
    rows = [(id, TEXTS[id], TRUTH[id] if at < 30 else "", "ab"[at % 2]) for at, id in enumerate(IDS)]
    write("pile.csv", [("id", "text", "label", "shop"), *rows])
    write("names.csv", KEYWORDS)
    with start("pile.csv", "--classes", "names.csv", "--by", "shop") as server:
        server.post("classes", rename="class0", to="zero")
        server.post("classes", rename="class1", to="one", change="second")
        server.get("state")
        server.post("undo", undoes="second")
        commands = finish(server)["commands"]
    assert Categorizer.load("labels.model").classes_.tolist() == ["class1", "class2", "zero"]
    assert run(commands[2])["accuracy"] > 0.95
    assert "--classes names.csv" in commands[0] and not Path("labels.classes.csv").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(smaller audit|left out|newer|not cover)")
def test_an_audit_keeps_the_figures_of_count_as_it_grows_and_names_a_missing_answer(folder):
    def write_corpus(ids):
        write("pile.csv", [("id", "text"), *((id, TEXTS[id]) for id in ids)])

    write_corpus(IDS[:400])
    with start() as server:
        teach(server)
        audit_of(server)
        answered = answer_audit(server, 60)
    write_corpus(IDS)
    with start() as server:
        assert audit_of(server)["new"] == 200
        audit = audit_of(server, more=True)
        assert audit["counts"] and figures(audit["counts"]) == counted_by(audit)
        answer_audit(server, 12)
        audit = server.get("audit")
        assert figures(audit["counts"]) == counted_by(audit)

        server.post("audit/label", id=answered[20], labels=None, expected=[TRUTH[answered[20]]])
        audit = server.get("audit")
        assert answered[20] in audit["note"] and audit["documents"][0]["id"] == answered[20]
        answer_audit(server, 1)
        assert server.get("audit")["counts"]
