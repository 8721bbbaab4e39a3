"""The history behind the page, without a server or a model. The texts are synthetic."""

import json
import os
import random
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.corpora import write_jsonl
from scalecat.errors import ScalecatError
from scalecat.web.editing import Answer, Answers, Cells, ClassesFile, Conflict, Editor, Maker
from scalecat.web.history import LABELS, BrokenFile, History
from scalecat.web.labels_file import AuditSheet, LabelsFile
from tests.web.served import read, saved, write
from tests.web.test_live import sample_of

IDS = [str(number) for number in range(6)]
NAMES = ["apple", "pear", "plum", "fig"]


@pytest.fixture(scope="module")
def sample(tmp_path_factory, topics):
    path = tmp_path_factory.mktemp("history") / "pile.jsonl"
    return sample_of(write_jsonl(path, topics.texts[:60], [None] * 60))


@pytest.fixture
def start(sample, folder, monkeypatch):
    """Opens the page's files, as each start of the command does."""
    monkeypatch.setattr("scalecat.web.history.SETTLE_SECONDS", 0)

    def opened(multi_label=False):
        file, sheet, classes = LabelsFile("labels.csv"), AuditSheet("audit.csv"), ClassesFile("classes.json")
        history = History("history.jsonl", "labels.csv")
        no_model = SimpleNamespace(sample=sample, set_labels=lambda labels: None)
        return Editor(Answers(no_model, history, file, sheet, classes, Cells(multi_label, None)))

    return opened


def maker(editor, seen=None):
    return Maker(uuid.uuid4().hex, "tab", len(editor.history.changes) if seen is None else seen)


def give(editor, id, name, expected=None, seen=None):
    by = maker(editor, seen)
    editor.answer(by, LABELS, [Answer(id, name and [name], expected and [expected])])
    return by.change


def on_disk():
    return {id: set(cell.split("|")) for id, cell in saved().items() if cell} if os.path.exists("labels.csv") else {}


class Tab:
    """Acts on what it last saw."""

    def __init__(self, editor):
        self.made = []
        self.look(editor)

    def look(self, editor):
        self.seen = len(editor.history.changes)
        self.labels = {id: given.labels for id, given in editor.answers.labels.items()}

    def act(self, editor, generator):
        by, before = maker(editor, self.seen), on_disk()
        action = generator.choice(["answer"] * 5 + ["undo"] * 3 + ["rename", "any undo", "add", "delete", "skip"])
        old, new = generator.sample(NAMES, 2)
        if action == "answer":
            names = generator.choice([[new], [new], [old, new][: 1 + editor.answers.cells.multi_label], None])
            ids = generator.sample(IDS, generator.choice([1, 1, 3]))
            editor.answer(by, LABELS, [Answer(id, names, self.labels.get(id)) for id in ids])
            if not any(change.renaming for change in editor.history.changes[self.seen :]):
                after = on_disk()
                assert all(after.get(id) == (names and set(names)) for id in ids)
                replaced = [id for id in IDS if after.get(id) != before.get(id)]
                assert all(before.get(id, set()) == set(self.labels.get(id, ())) for id in replaced)
        elif action == "undo" and self.made:
            editor.undo(by, self.made.pop())
            return
        elif action == "any undo" and editor.history.changes:
            editor.undo(by, generator.choice(editor.history.changes).id)
        elif action == "rename":
            editor.rename(by, old, new, may_merge=generator.random() < 0.7)
        elif action == "add":
            editor.add_class(by, new)
        elif action == "delete":
            editor.delete(by, old)
        elif action == "skip":
            editor.skip(by, generator.choice(IDS), True)
        self.made.append(by.change)


def edit_outside(generator, sample, copies):
    """An editor changes a label, or saves a copy that it opened earlier."""
    rows = {row["id"]: row["label"] for row in read()} if os.path.exists("labels.csv") else {}
    copies.append(dict(rows))
    if generator.random() < 0.3:
        rows = generator.choice(copies)
    else:
        rows[generator.choice(IDS)] = generator.choice([*NAMES, ""])
    write("labels.csv", [("id", "text", "label"), *((id, sample.document(id).text, rows[id]) for id in rows)])


@pytest.mark.parametrize("seed", range(20))
def test_no_label_is_lost_that_cannot_be_got_back(start, sample, seed):
    generator, multi_label, copies = random.Random(seed), seed % 3 == 0, []
    editor = start(multi_label)
    tabs, states = [Tab(editor), Tab(editor)], {0: {}}
    for _ in range(60):
        chance, before = generator.random(), on_disk()
        if chance < 0.12:
            edit_outside(generator, sample, copies)
        if chance < 0.04 or chance > 0.94:  # so some of the edits are made while the server is down
            editor = start(multi_label)
        elif chance > 0.7:
            generator.choice(tabs).look(editor)
        elif chance >= 0.12:
            try:
                generator.choice(tabs).act(editor, generator)
            except (ScalecatError, Conflict):
                assert on_disk() == before
        editor.answers.sync(trust_stamp=False)
        assert states.setdefault(len(editor.history.changes), on_disk()) == on_disk()

    editor = start(multi_label)
    for length, change in reversed(list(enumerate(editor.history.changes))):
        if change.kind != "start":
            editor.undo(maker(editor), change.id)
            assert on_disk() == states[length], change


def test_a_change_that_is_sent_twice_is_made_once(start):
    editor = start()
    first = maker(editor)
    editor.answer(first, LABELS, [Answer("1", ["apple"], None)])
    give(editor, "1", "pear", expected="apple")
    start().answer(first, LABELS, [Answer("1", ["apple"], None)])
    assert saved() == {"1": "pear"}


def test_an_undo_leaves_a_later_answer_alone_even_if_it_is_the_same(start):
    editor = start()
    first = give(editor, "1", "apple")
    give(editor, "1", "apple")
    with pytest.raises(Conflict):
        editor.undo(maker(editor), first)
    assert saved() == {"1": "apple"}


def test_an_answer_from_before_a_renaming_gets_the_new_name(start):
    editor = start()
    give(editor, "1", "apple")
    seen = len(editor.history.changes)
    editor.rename(maker(editor), "apple", "pear", may_merge=False)
    give(editor, "2", "apple", seen=seen)
    assert (saved(), editor.answers.classes) == ({"1": "pear", "2": "pear"}, ["pear"])


def test_the_spelling_of_a_class_that_is_gone_is_forgotten(start):
    editor = start()
    editor.undo(maker(editor), give(editor, "1", "Apple"))
    give(editor, "1", "apple")
    editor.rename(maker(editor), "apple", "APPLE", may_merge=False)
    assert (saved(), editor.answers.classes) == ({"1": "APPLE"}, ["APPLE"])


def test_a_change_whose_line_a_kill_cut_short_is_found_again(start):
    editor = start()
    give(editor, "1", "apple")
    give(editor, "1", "pear", expected="apple")
    path = Path("history.jsonl")
    path.write_bytes(path.read_bytes()[:-20])
    editor = start()
    editor.undo(maker(editor), editor.history.changes[1].id)
    assert saved() == {"1": "apple"}
    kinds = [json.loads(line)["kind"] for line in path.read_text().splitlines()[1:]]
    assert kinds == ["page", "outside", "outside", "undo"]  # the label, and its new class


@pytest.mark.parametrize(
    "content, problem",
    [('{"scalecat": "history", "version": 2}\n', "Upgrade"), ('{"scalecat": "history", "version": 1}\n{\n', "line 2")],
)
def test_a_history_that_cannot_be_read_is_left_alone(start, content, problem):
    Path("history.jsonl").write_text(content)
    with pytest.raises(BrokenFile, match=problem):
        start()
    assert Path("history.jsonl").read_text() == content
