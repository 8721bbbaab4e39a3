"""The labels file by itself. test_answers.py has it behind a real process."""

import csv
import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalecat.errors import ScalecatError
from scalecat.web.editing import Cells
from scalecat.web.history import BrokenFile
from scalecat.web.labels_file import FileHeader, FileRow, LabelsFile, as_csv, parse, restored

cells = st.text(st.sampled_from("a7 ,;\t\r\n\"'=+-@\0\ufeffé한"), max_size=6)


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr("scalecat.web.history.SETTLE_SECONDS", 0)


def answer(file, id, label):
    file.change(lambda rows: file.answered(rows, {(id, f"text {id}"): label}))


def on_disk(path="labels.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@given(st.lists(st.tuples(cells, cells, cells), max_size=4))
def test_any_cells_come_back(found):
    rows = [FileRow(id, text, "=x", (note,)) for id, text, note in found]
    header = FileHeader(("note", "label", "id", "text"), (2, 3, 1, 0))
    assert parse(as_csv(header, rows), "labels.csv") == (header, rows)


def test_the_bytes_are_synced_before_they_replace_the_file_and_the_folder_after(folder, monkeypatch):
    steps, fsync, rename = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda file: (steps.append(os.fstat(file).st_ino), fsync(file)))
    monkeypatch.setattr(os, "replace", lambda *paths: (steps.append("replace"), rename(*paths)))
    answer(LabelsFile("labels.csv"), "1", "a")
    assert steps == [os.stat("labels.csv").st_ino, "replace", folder.stat().st_ino]


def test_an_edit_in_the_middle_of_a_save_is_kept(folder):
    file, edits = LabelsFile("labels.csv"), ["2,text 2,b\n"]
    answer(file, "1", "a")

    def edit(rows):
        with open("labels.csv", "a") as outside:
            outside.write(edits.pop() if edits else "")
        return file.answered(rows, {("3", "text 3"): "c"})

    file.change(edit)
    assert [row[2] for row in on_disk()] == ["label", "a", "b", "c"]


def test_an_old_copy_saved_over_the_file_loses_no_answer(folder):
    file = LabelsFile("labels.csv")
    answer(file, "1", "a")
    old = (folder / "labels.csv").read_bytes()
    answer(file, "2", "b")
    (folder / "labels.csv").write_bytes(old)
    answer(file, "3", "c")
    assert [row[0] for row in on_disk()] == ["id", "1", "3"]
    assert on_disk("labels.replaced.csv")[1:] == [["2", "text 2", "b"]]
    assert "labels.replaced.csv" in file.notices[0][1]


def test_a_deleted_file_is_written_again(folder):
    file = LabelsFile("labels.csv")
    answer(file, "1", "a")
    os.remove("labels.csv")
    file.refresh()
    assert on_disk()[1:] == [["1", "text 1", "a"]]


def test_a_link_and_permissions_stay(folder):
    (folder / "real.csv").write_text("id,text,label\n")
    os.chmod("real.csv", 0o640)
    os.symlink("real.csv", "labels.csv")
    answer(LabelsFile("labels.csv"), "1", "a")
    assert os.path.islink("labels.csv") and len(on_disk("real.csv")) == 2
    assert os.stat("real.csv").st_mode & 0o777 == 0o640


def test_taking_a_label_back_keeps_the_notes(folder):
    (folder / "labels.csv").write_text("note,id,text,label\n=A1,1,text 1,a\n,2,text 2,b\n")
    file = LabelsFile("labels.csv")
    answer(file, "1", "")
    answer(file, "2", "")
    assert on_disk() == [["note", "id", "text", "label"], ["=A1", "1", "text 1", ""]]


@pytest.mark.parametrize(
    "content, problem",
    [
        ("id,label,confidence\n1,a,0.9\n", "needs the columns id, text and label"),
        ('id,text,label\n1,x,a\n2,"open,b\n', "line 3: a quoted field"),
        ("id,text,label\n1,x,y,a\n", "line 2: the record has 4 fields"),
        ("My labels\nid,text,label\n", "rows above its header"),
    ],
)
def test_a_file_that_would_lose_something_is_refused(folder, content, problem):
    (folder / "labels.csv").write_text(content)
    with pytest.raises(BrokenFile, match=problem):
        LabelsFile("labels.csv")


@pytest.mark.parametrize("encoding, delimiter", [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_what_a_spreadsheet_changed_is_mended(folder, encoding, delimiter):
    rows = [
        FileRow("007", "=the café\nis closed, and the crème brûlée is gone", "+1"),
        FileRow("1234567890123456789", "배송이 늦어요 again", "b"),
        FileRow("8", "long " * 8000, "c"),
    ]
    saved = [("7", f"'{rows[0].text}".replace("\n", "\r\n"), "'+1"), ("1.23457E+18", rows[1].text, "b")]
    saved += [("8", rows[2].text[:32767], "c"), ("7", "another document", "d")]
    with open("labels.csv", "w", encoding=encoding, errors="replace", newline="") as out:
        csv.writer(out, delimiter=delimiter).writerows([("id", "text", "label"), *saved])
    file = LabelsFile("labels.csv")
    file.match_to((row.id, row.text) for row in rows)
    assert file.rows == [*rows, FileRow("7", "another document", "d")]


def test_another_text_in_the_same_script_is_not_mended():
    row = FileRow("1", "환불해 주세요", "a")
    assert restored([row, replace(row, id="01")], [("1", "배송이 늦어요")]) == [row, replace(row, id="01")]


def test_a_copy_from_outside_the_sample_keeps_its_own_id():
    rows = [FileRow("2", "thanks", "a"), FileRow("3", "two spaces", "b")]
    assert restored(rows, [("1", "thanks"), ("03", "two  spaces")]) == [rows[0], FileRow("03", "two  spaces", "b")]


@pytest.mark.parametrize("name", ["", " ", "a\0b", "\ud800", "x" * 201, "(None)", "a;b", '["a"]', "a\\"])
def test_a_name_that_train_would_misread_is_refused(name):
    with pytest.raises(ScalecatError, match="Type another"):
        Cells(multi_label=True, separator=";").checked(name)
